package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// sourceWords spells out the names that stand for many callers.
var sourceWords = map[string]string{
	report.InMesh: "everyone in the mesh", report.OutsideMesh: "everyone outside the mesh",
	report.OtherAddresses: "other addresses", report.Internet: "the internet",
}

func callers(names []string) string {
	words := make([]string, len(names))
	for i, name := range names {
		if namespace, is := strings.CutPrefix(name, report.NamespacePrefix); is {
			name = "all of namespace " + namespace
		} else if word, has := sourceWords[name]; has {
			name = word
		}
		words[i] = name
	}
	return list(words)
}

func sources(s report.Sources) string {
	if len(s.Except) == 0 {
		return callers(s.Names)
	}
	return callers(s.Names) + ", except " + callers(s.Except)
}

func ports(f report.Flow) string {
	numbers := make([]string, len(f.Ports))
	for i, port := range f.Ports {
		numbers[i] = strconv.Itoa(int(port))
	}
	switch {
	case f.AllBut && len(numbers) == 0:
		return "all ports"
	case f.AllBut:
		return "all ports except " + list(numbers)
	case len(numbers) == 1:
		return "port " + numbers[0]
	}
	return "ports " + list(numbers)
}

// Count writes a number with its noun.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// exposures counts the flows with a change that come in through a gateway.
func exposures(p *report.Preview, change report.Change) (n int) {
	for _, target := range p.Targets {
		for _, f := range target.Flows {
			if f.Entrance != nil && f.Change == change {
				n++
			}
		}
	}
	return n
}

// Preview gives the totals, the flows to each workload, and the pods that move.
func Preview(p *report.Preview) string {
	var out lines
	pods := func(moves []report.Move) (n int) {
		for _, move := range moves {
			n += len(move.Pods)
		}
		return n
	}
	out.add("This change closes %s and opens %d. It brings %s into the mesh and takes %d out.",
		Count(p.Count(report.Closed), "flow"), p.Count(report.Opened), Count(pods(p.Entering), "pod"), pods(p.Leaving))
	if opened, closed := exposures(p, report.Opened), exposures(p, report.Closed); opened+closed > 0 {
		out.add("Of those flows, %d closed and %d opened come in through an ingress gateway.", closed, opened)
	}
	var heading string
	var flags []string
	for _, target := range p.Targets {
		if next := cmp.Or(target.Workload, target.Name); next != heading {
			heading = next
			out.add("")
			out.add("To %s", heading)
		}
		for _, f := range target.Flows {
			way := ""
			if target.Name != heading {
				way = " of " + target.Name
			} else if target.Pods != nil {
				way = " of " + list(target.Pods)
			}
			if f.Entrance != nil {
				way += " as " + f.Entrance.URL() + " through gateway " + f.Entrance.Gateway
			}
			if f.Via != "" && f.Entrance != nil {
				way += " and " + f.Via
			} else if f.Via != "" {
				way += " through " + f.Via
			}
			if f.Plaintext && f.Change == report.Opened {
				way += " without mTLS"
			}
			out.add("  %s  %s%s, from %s", f.Change, ports(f), way, sources(f.From))
			if f.When != "" {
				out.condition("", f.Condition, "          ", "")
				flags = append(flags, f.Flags...)
			}
			out.add("          %s", f.Reason)
		}
	}
	for i, moves := range [][]report.Move{p.Entering, p.Leaving} {
		if len(moves) > 0 {
			out.add("")
			out.add("%s the mesh", [...]string{"Entering", "Leaving"}[i])
		}
		for _, move := range moves {
			if move.Pods[0] == move.Workload {
				out.add("  %s", move.Workload)
			} else {
				out.add("  %s: %s", move.Workload, list(move.Pods))
			}
		}
	}
	if flags != nil {
		slices.Sort(flags)
		flags = slices.Compact(flags)
		out.add("")
		out.add("Some flows depend on the request. To check one request, run istioctl x can-reach with %s.",
			inWords(flags[:min(len(flags), maxListed)]))
	}
	return out.String()
}
