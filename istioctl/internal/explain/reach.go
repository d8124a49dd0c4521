// Package explain writes the mesh's answers for people: as text, as Mermaid and as a page.
package explain

import (
	"cmp"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// maxListed is how many names a line of text holds. JSON has them all.
const maxListed = 8

func list(names []string) string {
	if len(names) > maxListed+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}

// lines gathers output.
type lines struct{ strings.Builder }

func (l *lines) add(format string, args ...any) {
	l.WriteString(printable.Line(fmt.Sprintf(format, args...)) + "\n")
}

// inWords writes "a, b and c".
func inWords(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}

// condition writes a sentence, or a list if there are several cases. The sentence begins with start and ends with end.
func (l *lines) condition(start string, c report.Condition, indent, end string) {
	word := map[bool]string{false: "if", true: "unless"}[c.Unless]
	switch len(c.Cases) {
	case 0:
		l.add("%s%sif %s%s", indent, start, c.When, end)
	case 1:
		l.add("%s%s%s %s%s", indent, start, word, c.Cases[0], end)
	default:
		l.add("%s%s%s one of these is true:", indent, start, word)
		for _, one := range c.Cases {
			l.add("%s  - %s", indent, one)
		}
	}
}

func hostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// Reach gives the verdict, then the path, and then what to do about it.
func Reach(r *report.Reach) string {
	var out lines
	verb := map[report.Verdict]string{
		report.Allowed: "can", report.Refused: "cannot", report.Unknown: "may or may not",
	}[r.Verdict]
	out.add("%s: %s %s reach %s", strings.ToUpper(string(r.Verdict)), r.Source, verb,
		strings.TrimSpace(asked(r.Query)))
	if r.When != "" {
		out.condition("It is allowed ", r.Condition, "", ".")
		if r.Flags != nil {
			out.add("To settle this, add %s.", inWords(r.Flags))
		}
		for _, hint := range r.Hints {
			out.add("%s", hint)
		}
	}
	for hops := r.Hops; len(hops) > 0; {
		n := 1
		for n < len(hops) && hops[n].From == hops[0].From {
			n++
		}
		out.add("")
		switch {
		case r.Gateway != "" && net.ParseIP(r.Destination) != nil:
			out.add("%s calls %s, which is assumed to lead to gateway %s", hops[0].From,
				hostPort(r.Destination, r.Port), r.Gateway)
		case r.Gateway != "":
			out.add("%s calls %s, which DNS is assumed to lead to gateway %s", hops[0].From,
				hostPort(r.Destination, r.Port), r.Gateway)
		case r.Service != "":
			out.add("%s calls service %s", hops[0].From, hostPort(r.Service, r.Port))
		default:
			out.add("%s calls %s", hops[0].From, hostPort(r.Destination, r.Port))
		}
		out.hops(hops[:n], "  ")
		hops = hops[n:]
	}
	if len(r.Notes) > 0 {
		out.add("")
	}
	for _, note := range r.Notes {
		out.add("Note: %s", note)
	}
	for _, fix := range r.Fixes {
		out.add("")
		out.add("%s", fix.Advice)
		if fix.Manifest != "" {
			out.WriteString("\n" + fix.Manifest)
		}
	}
	return out.String()
}

// asked writes the destination and the request.
func asked(q report.Query) string {
	destination := hostPort(q.Destination, q.Port)
	if q.Scheme != "" {
		destination = report.URL(q.Scheme, q.Destination, q.Port)
	}
	if q.Scheme == report.SchemeHTTP || q.Scheme == report.SchemeHTTPS {
		destination, q.Path = destination+q.Path, ""
	}
	return destination + " " + request(q)
}

func request(q report.Query) string {
	var parts []string
	if line := strings.TrimSpace(q.Method + " " + q.Path); line != "" {
		parts = append(parts, line)
	}
	if q.NoToken {
		parts = append(parts, "no token")
	}
	if parts == nil {
		return ""
	}
	return "with " + inWords(parts)
}

// hops groups the endpoints that have the same outcome.
func (l *lines) hops(hops []report.Hop, indent string) {
	for hops = slices.Clone(hops); len(hops) > 0; {
		h := hops[0]
		var endpoints []string
		hops = slices.DeleteFunc(hops, func(other report.Hop) bool {
			if !alike(h, other) {
				return false
			}
			if other.Address != "" && !strings.HasSuffix(other.To, other.Address) {
				other.To += " (" + other.Address + ")"
			}
			endpoints = append(endpoints, other.To)
			return true
		})
		role := ""
		if h.Waypoint {
			role = "waypoint "
		} else if h.Gateway {
			role = "gateway "
		}
		if h.Transport == "" {
			l.add("%s-> %s: %s", indent, h.Verdict, h.Reason)
		} else {
			l.add("%s-> %s%s, port %d", indent, role, list(endpoints), h.Port)
		}
		inner := indent + "   "
		if h.Route != "" {
			l.add("%sby %s", inner, h.Route)
		}
		if h.Subset != "" {
			l.add("%sin subset %s", inner, h.Subset)
		}
		if h.Via != "" {
			l.add("%sthrough %s", inner, h.Via)
		}
		if h.Listener != "" {
			l.add("%sto %s", inner, h.Listener)
		}
		switch h.Transport {
		case report.MutualTLS:
			l.add("%smTLS, as %s", inner, cmp.Or(h.Identity, "an identity that is not known"))
		case report.TLS:
			l.add("%sTLS, as a DestinationRule or a BackendTLSPolicy asks", inner)
		case report.Plaintext:
			if !h.Gateway {
				l.add("%sno mTLS, so no identity", inner)
			}
		default:
			continue
		}
		if strings.HasPrefix(h.Reason, string(h.Verdict)) {
			l.add("%s%s", inner, h.Reason)
		} else {
			l.add("%s%s: %s", inner, h.Verdict, h.Reason)
		}
		l.hops(h.Next, inner)
		if h.MoreRoutes > 0 {
			l.add("%s-> %s not shown. To follow one request, add --path, --method or --header", inner,
				Count(h.MoreRoutes, "more route"))
		}
	}
}

func alike(a, b report.Hop) bool {
	a.To, a.Address = b.To, b.Address
	onward := slices.EqualFunc(a.Next, b.Next, func(x, y report.Hop) bool { return x.To == y.To && alike(x, y) })
	a.From, a.Next = b.From, b.Next
	return onward && reflect.DeepEqual(a, b)
}
