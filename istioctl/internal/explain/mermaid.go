package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// quoted writes text as a Mermaid label. Whatever Mermaid or HTML could take for markup becomes an entity.
func quoted(text string) string {
	var out strings.Builder
	for _, r := range printable.Line(text) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ./,-", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return `"` + out.String() + `"`
}

func decider(f report.Flow) string {
	var names []string
	for _, rule := range f.Rules {
		names = append(names, rule.Namespace+"/"+rule.Name)
	}
	if names == nil && f.Change == report.Closed {
		return f.Reason
	} else if names == nil {
		return "no policy"
	}
	return list(slices.Compact(names))
}

// linkStyle is empty for a plain link.
type linkStyle string

const (
	openedLink  linkStyle = "stroke:#1a7f37,stroke-width:3px"
	closedLink  linkStyle = "stroke:#cf222e,stroke-width:3px"
	unusedLink  linkStyle = "stroke:#8250df,stroke-width:1px"
	allowedLink linkStyle = "stroke:#0969da,stroke-width:4px"
	refusedLink linkStyle = "stroke:#a40e26,stroke-width:4px"
	failedLink  linkStyle = "stroke:#24292f,stroke-width:4px"
)

// chart is a flowchart as it is written.
type chart struct {
	lines
	// ids has the box of each name, and styled the numbers of the links of each style.
	ids    map[string]string
	styled map[linkStyle][]string
	links  int
}

// Mermaid draws a graph as a flowchart, with a box for each namespace and a dotted line for plaintext.
func Mermaid(g *report.Graph) string {
	c := &chart{ids: map[string]string{}, styled: map[linkStyle][]string{}}
	c.add("flowchart LR")
	nodes := slices.Clone(g.Nodes)
	slices.SortStableFunc(nodes, func(a, b report.Node) int { return strings.Compare(a.Namespace, b.Namespace) })
	c.nodes(nodes)
	for _, target := range g.Targets {
		for _, f := range target.Flows {
			c.flow(f, c.ids[target.Name])
		}
	}
	if g.Observed != nil {
		c.traffic(g.Observed)
	}
	for _, node := range nodes {
		for _, backend := range node.Backends {
			c.add("  %s --- %s", c.ids[node.Name], c.ids[backend])
		}
	}
	for _, style := range []linkStyle{openedLink, closedLink} {
		if numbers := c.styled[style]; numbers != nil {
			c.add("  linkStyle %s %s", strings.Join(numbers, ","), style)
		}
	}
	c.trafficStyles()
	return c.String()
}

// nodes takes them in the order of their namespaces.
func (c *chart) nodes(nodes []report.Node) {
	for i, node := range nodes {
		if i == 0 || node.Namespace != nodes[i-1].Namespace {
			c.add("  subgraph s%d[%s]", i, quoted(node.Namespace))
		}
		id, label := fmt.Sprint("n", i), strings.TrimSuffix(node.Name, "."+node.Namespace)
		for _, name := range append(node.Pods, node.Name) {
			c.ids[name] = id
		}
		switch {
		case node.Service:
			c.add("    %s{{%s}}", id, quoted(label))
		case node.Enrolled:
			c.add("    %s[%s]", id, quoted(label))
		default:
			c.add("    %s[%s]", id, quoted(label+", outside the mesh"))
		}
		if i == len(nodes)-1 || node.Namespace != nodes[i+1].Namespace {
			c.add("  end")
		}
	}
}

// box returns the id for a name, and first draws a round box if the name is no node's.
func (c *chart) box(name string) string {
	if c.ids[name] == "" {
		label := callers([]string{name})
		if name == report.CalledAddresses {
			label = "addresses outside the mesh"
		}
		c.ids[name] = fmt.Sprint("c", len(c.ids))
		c.add("  %s([%s])", c.ids[name], quoted(label))
	}
	return c.ids[name]
}

func (c *chart) flow(f report.Flow, to string) {
	parts := []string{ports(f)}
	if f.Entrance != nil {
		parts = append([]string{f.Entrance.URL() + " at gateway " + f.Entrance.Gateway}, parts...)
	}
	if f.Change != report.Kept {
		parts = append([]string{string(f.Change)}, parts...)
	}
	if f.Plaintext {
		parts = append(parts, "plaintext")
	}
	if f.When != "" {
		parts = append(parts, "conditional")
	}
	if f.From.Except != nil {
		parts = append(parts, "except "+callers(f.From.Except))
	}
	parts = append(parts, decider(f))
	style := map[report.Change]linkStyle{report.Opened: openedLink, report.Closed: closedLink}[f.Change]
	marks, drawn := c.marks(f), map[string]bool{}
	for _, name := range f.From.Names {
		from := c.box(name)
		if drawn[from] {
			continue
		}
		drawn[from] = true
		if m, marked := marks[from]; marked {
			c.link(from, to, append([]string{m.words}, parts...), f.Plaintext, cmp.Or(style, m.style))
		} else {
			c.link(from, to, parts, f.Plaintext, style)
		}
	}
}

func (c *chart) link(from, to string, label []string, plaintext bool, style linkStyle) {
	arrow := "-->"
	if plaintext {
		arrow = "-.->"
	}
	c.add("  %s %s|%s| %s", from, arrow, quoted(strings.Join(label, ", ")), to)
	c.styled[style] = append(c.styled[style], strconv.Itoa(c.links))
	c.links++
}
