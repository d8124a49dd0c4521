package explain

import (
	"fmt"
	"slices"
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

// Mermaid draws a graph as a flowchart, with a box for each namespace and a dotted line for plaintext.
func Mermaid(g *report.Graph) string {
	var out lines
	out.add("flowchart LR")
	ids := map[string]string{}
	nodes := slices.Clone(g.Nodes)
	slices.SortStableFunc(nodes, func(a, b report.Node) int { return strings.Compare(a.Namespace, b.Namespace) })
	for i, node := range nodes {
		if i == 0 || node.Namespace != nodes[i-1].Namespace {
			out.add("  subgraph s%d[%s]", i, quoted(node.Namespace))
		}
		id, label := fmt.Sprint("n", i), strings.TrimSuffix(node.Name, "."+node.Namespace)
		for _, name := range append(node.Pods, node.Name) {
			ids[name] = id
		}
		switch {
		case node.Service:
			out.add("    %s{{%s}}", id, quoted(label))
		case node.Enrolled:
			out.add("    %s[%s]", id, quoted(label))
		default:
			out.add("    %s[%s]", id, quoted(label+", outside the mesh"))
		}
		if i == len(nodes)-1 || node.Namespace != nodes[i+1].Namespace {
			out.add("  end")
		}
	}
	links, changed := 0, map[report.Change][]string{}
	for _, target := range g.Targets {
		for _, f := range target.Flows {
			arrow, parts := "-->", []string{ports(f)}
			if f.Entrance != nil {
				parts = append([]string{f.Entrance.URL() + " at gateway " + f.Entrance.Gateway}, parts...)
			}
			if f.Change != report.Kept {
				parts = append([]string{string(f.Change)}, parts...)
			}
			if f.Plaintext {
				arrow, parts = "-.->", append(parts, "plaintext")
			}
			if f.When != "" {
				parts = append(parts, "conditional")
			}
			if f.From.Except != nil {
				parts = append(parts, "except "+callers(f.From.Except))
			}
			label, drawn := quoted(strings.Join(append(parts, decider(f)), ", ")), map[string]bool{}
			for _, name := range f.From.Names {
				if ids[name] == "" {
					ids[name] = fmt.Sprint("c", len(ids))
					out.add("  %s([%s])", ids[name], quoted(callers([]string{name})))
				}
				if !drawn[ids[name]] {
					out.add("  %s %s|%s| %s", ids[name], arrow, label, ids[target.Name])
					drawn[ids[name]], changed[f.Change], links = true, append(changed[f.Change],
						fmt.Sprint(links)), links+1
				}
			}
		}
	}
	for _, node := range nodes {
		for _, backend := range node.Backends {
			out.add("  %s --- %s", ids[node.Name], ids[backend])
		}
	}
	for _, style := range [][2]string{{string(report.Opened), "#1a7f37"}, {string(report.Closed), "#cf222e"}} {
		if numbers := changed[report.Change(style[0])]; numbers != nil {
			out.add("  linkStyle %s stroke:%s,stroke-width:3px", strings.Join(numbers, ","), style[1])
		}
	}
	return out.String()
}
