package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/mizzen-mesh/mizzen/internal/printable"
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// progress shows a run: on a terminal with one line that is redrawn, and elsewhere with a line for each change.
type progress struct {
	out, errOut io.Writer
	// width gives the terminal's columns. It is nil if out is no terminal.
	width func() int

	stage, detail string
	began         time.Time
	frame         int
}

func newProgress(out, errOut io.Writer) *progress {
	if guarded, is := out.(printable.Writer); is { // Redrawing takes control characters.
		out = guarded.Raw
	}
	p := &progress{out: out, errOut: errOut}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.width = func() int {
			if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
				return width
			}
			return 80
		}
	}
	return p
}

func (p *progress) Waiting(stage, detail string) {
	changed := stage != p.stage || detail != p.detail
	if stage != p.stage {
		p.began = time.Now()
	}
	p.stage, p.detail = stage, detail
	line := printable.Line(strings.TrimSuffix(stage+": "+strings.Join(strings.Fields(detail), " "), ": "))
	if p.width != nil {
		p.frame++
		// A line that wrapped could not be redrawn.
		fmt.Fprintf(p.out, "\r\x1b[K%c %.*s", spinner[p.frame%len(spinner)], max(p.width()-3, 0), line)
	} else if changed && detail != "" {
		fmt.Fprintln(p.out, "  "+line)
	}
}

func (p *progress) Finished(stage string, err error) {
	p.clear()
	if elapsed := time.Since(p.began).Round(100 * time.Millisecond); err != nil {
		fmt.Fprintf(p.out, "✘ %s failed (%s)\n", stage, elapsed)
	} else {
		fmt.Fprintf(p.out, "✔ %s (%s)\n", stage, elapsed)
	}
}

func (p *progress) NotBegun(stage string) { fmt.Fprintf(p.out, "- %s was not started\n", stage) }

func (p *progress) Warn(text string) {
	p.clear()
	fmt.Fprintln(p.errOut, "Warning:", printable.Line(text))
}

// clear takes away the line that is being redrawn.
func (p *progress) clear() {
	if p.width != nil {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
