package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds the matches that no request reaches, since one with precedence takes all their requests. That can
// happen in two ways under the Gateway API's order: the two are the same, or a path prefix covers a regular expression.

// matchKey is the same for matches that take the same requests on the same ports.
type matchKey struct {
	// port is 0 for all of a service's ports.
	port   uint16
	path   model.TextMatch
	method string
	fields string
}

func keyOf(match *model.RouteMatch, port uint16) matchKey {
	var fields []string
	for kind, list := range [...][]model.FieldMatch{match.Headers, match.Query} {
		for _, field := range list {
			fields = append(fields, fmt.Sprintf("%d %s %d %q", kind, field.Name, field.Kind, field.Value))
		}
	}
	slices.Sort(fields)
	return matchKey{port, match.Path, match.Method, strings.Join(fields, " ")}
}

// matchPlace is where a match is written.
type matchPlace struct {
	route       *spec
	rule, match int
}

func (p matchPlace) field() string { return fmt.Sprintf("spec.rules[%d].matches[%d]", p.rule, p.match) }

// each yields the matches of a route.
func (s *spec) each(yield func(matchPlace, *model.RouteMatch) bool) {
	for i := range s.rules {
		for j := range s.rules[i].Matches {
			if match := &s.rules[i].Matches[j]; !yield(matchPlace{s, i, match.Index}, match) {
				return
			}
		}
	}
}

// httpPorts has the number of each of a service's ports that carry HTTP, under each way to name that port.
type httpPorts struct {
	service model.ServiceRef
	count   int
	numbers map[section]uint16
}

func httpPortsOf(service endpoints.Service) httpPorts {
	p := httpPorts{service: service.Ref, numbers: map[section]uint16{}}
	for _, port := range service.Ports {
		if !port.Traffic().Opaque() {
			p.count++
			for _, way := range [...]section{{number: port.Number}, {name: port.Name}, {port.Number, port.Name}} {
				p.numbers[way] = port.Number
			}
		}
	}
	return p
}

// of lists those that a route is on, or just 0 if it is on them all.
func (p httpPorts) of(route *spec) (ports []uint16) {
	for _, parent := range route.parents {
		if named := (section{parent.Port, parent.PortName}); parent.Service == p.service && named == (section{}) {
			return everyPort
		} else if number, has := p.numbers[named]; parent.Service == p.service && has {
			ports = append(ports, number)
		}
	}
	slices.Sort(ports)
	if ports = slices.Compact(ports); len(ports) == p.count {
		return everyPort
	}
	return ports
}

var everyPort = []uint16{0}

// findShadows has an entry for each route with such matches, so that an edit disturbs only the routes that it affects.
func (k *kind) findShadows(services *endpoints.Endpoints) {
	k.shadows = krt.Expand(k.name+" matches that are never reached", k.admitted, slices.Equal,
		func(ctx *krt.Context, at attachment, a admission) map[model.Key][]diag.Diagnostic {
			if isStream(k.name) {
				return streamShadows(k.name, a.routes, services.Service(ctx, at.service))
			}
			return shadowsAmong(k.name, a.routes, httpPortsOf(services.Service(ctx, at.service)).of)
		})
}

// shadowsAmong takes some routes of one kind, oldest first.
func shadowsAmong(kind string, routes []*spec, portsOf func(*spec) []uint16) map[model.Key][]diag.Diagnostic {
	ports, first := make([][]uint16, len(routes)), make(map[matchKey]matchPlace, len(routes))
	for i, route := range slices.Backward(routes) {
		ports[i] = portsOf(route)
		for place, match := range route.each {
			for _, port := range ports[i] {
				if key := keyOf(match, port); first[key].route != route {
					first[key] = place
				}
			}
		}
	}
	found := map[model.Key][]diag.Diagnostic{}
	for i, route := range routes {
		var list []diag.Diagnostic
		for place, match := range route.each {
			if d, shadowed := shadowOf(kind, first, place, match, ports[i]); shadowed {
				list = append(list, d)
			}
		}
		if list != nil {
			found[route.age.Key] = diag.Abridge(list)
		}
	}
	return found
}

// shadowOf reports a match that others take the requests of, on all its ports.
func shadowOf(
	kind string, first map[matchKey]matchPlace, own matchPlace, match *model.RouteMatch, ports []uint16,
) (d diag.Diagnostic, shadowed bool) {
	for _, port := range ports {
		key := keyOf(match, port)
		winner, cause := first[key], "has the same conditions, and comes first"
		if wider := first[keyOf(match, 0)]; winner == own && wider.route != nil && wider.route.compare(own.route) < 0 {
			winner = wider
		}
		if winner == own && kind == KindHTTP {
			cause = "matches a prefix of the same paths, and a prefix goes before a regular expression"
			winner = cmp.Or(prefixOver(first, key), own)
		}
		if winner == own {
			return d, false
		}
		other := winner.field()
		if winner.route != own.route {
			other += " of " + kind + " " + winner.route.age.Key.String()
		}
		d = diag.New(diag.NeverMatches, diag.Warning, "%s gets no requests, because %s %s.", own.field(), other, cause)
	}
	return d.At(own.field()).WithRemedy("Make one of the two more specific, or remove one.").Quietly(), len(ports) > 0
}

// prefixOver finds a match of a path prefix that takes every request of a regular expression.
func prefixOver(first map[matchKey]matchPlace, key matchKey) matchPlace {
	if key.path.Kind != model.MatchRegex {
		return matchPlace{}
	}
	start := "/" + strings.TrimPrefix(literalStart(key.path.Value), "/")
	for end, letter := range start {
		if letter != '/' {
			continue
		}
		prefix := model.TextMatch{Kind: model.MatchSegments, Value: start[:end]}
		for _, port := range [...]uint16{key.port, 0} {
			alike, bare := matchKey{port, prefix, key.method, key.fields}, matchKey{port: port, path: prefix}
			if winner := cmp.Or(first[alike], first[bare]); winner.route != nil {
				return winner
			}
		}
	}
	return matchPlace{}
}

// literalStart returns text that all matches of an expression start with. It reads only as far as the first operator,
// since it runs for every expression of a service when one route changes.
func literalStart(expression string) string {
	expression = strings.TrimPrefix(expression, "^")
	end := strings.IndexAny(expression, `\.+*?()[{^$`)
	switch {
	case strings.Contains(expression, "|"):
		return ""
	case end < 0:
		return expression
	case strings.ContainsRune("*?{", rune(expression[end])):
		end = max(end-1, 0)
	}
	return expression[:end]
}
