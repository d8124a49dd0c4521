package explain

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

//go:generate go run ./gen

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/*.js
	scripts embed.FS
	//go:embed page/dagre/dagre.min.js
	dagreJS string
	//go:embed page/dagre/LICENSE
	dagreLicence string
)

// scriptOrder has each script after those that it needs.
var scriptOrder = []string{"model", "sketch", "draw", "network", "table", "tiles", "star", "panel", "page"}

// Page writes a graph as one HTML file. Its content security policy lets it load nothing, and run no script but its
// own.
func Page(out io.Writer, g *report.Graph) error {
	script := "/* The layout is dagre's.\n\n" + dagreLicence + "*/\n" + dagreJS + "\n"
	for _, name := range scriptOrder {
		text, err := scripts.ReadFile("page/" + name + ".js")
		if err != nil {
			return err
		}
		script += string(text)
	}
	// dagre has control characters in its strings. istioctl escapes those, so the digest must be of the result.
	var escaped strings.Builder
	_, _ = io.WriteString(printable.Writer{Raw: &escaped}, script) // It is in memory.
	script = escaped.String()
	digest := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return template.Must(template.New("").Parse(pageHTML)).Execute(out, struct {
		Policy string
		Style  template.CSS
		Script template.JS
		Graph  *report.Graph
	}{"default-src 'none'; script-src " + digest(script) + "; style-src " +
		digest(pageCSS), template.CSS(pageCSS), template.JS(script), g})
}
