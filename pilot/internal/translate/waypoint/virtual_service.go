package waypoint

import (
	"iter"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// routing is the VirtualServices that a waypoint applies to one host of a service. It lasts for one derivation.
type routing struct {
	*Translator
	ctx     *krt.Context
	served  Served
	service endpoints.Service
	host    string
	// applied is in the order of their rules. The waypoint's namespace wrote those in foreign for another service.
	applied, foreign []*virtualservice.Service
	resolved         map[destinationKey]virtualservice.Resolved
}

// authors lists the namespaces whose VirtualServices count, as in Istio. A caller's could rewrite a request after
// policy had let it in, or send it elsewhere under the waypoint's identity.
func (u serviceUse) authors() []string {
	return slices.Compact([]string{u.service.Key.Namespace, u.gateway.Namespace})
}

func (t *Translator) routing(ctx *krt.Context, s Served, service endpoints.Service, host string) *routing {
	r := &routing{Translator: t, ctx: ctx, served: s, service: service, host: host}
	for _, namespace := range s.use().authors() {
		for _, v := range t.from.Hosts.On(ctx, namespace, host) {
			switch {
			case !v.Exports.Cover(s.Namespace):
			case namespace != s.Service.Key.Namespace && !r.isMeantBy(v):
				r.foreign = append(r.foreign, v)
			default:
				r.applied = append(r.applied, v)
			}
		}
	}
	slices.SortFunc(r.applied, func(a, b *virtualservice.Service) int {
		return a.RankFor(s.Namespace).Compare(b.RankFor(s.Namespace))
	})
	return r
}

// isMeantBy reports whether a guest's host is what a VirtualService of the waypoint's namespace names. A guest could
// otherwise claim a host with a ServiceEntry, and get the rules and the headers that were written for someone else's.
func (r *routing) isMeantBy(v *virtualservice.Service) bool {
	meant, _ := r.from.Entries.Resolve(r.ctx, r.host, v.Key.Key.Namespace)
	return meant == r.served.Service &&
		slices.ContainsFunc(v.Hosts, func(own string) bool { return virtualservice.Covers(own, r.host) })
}

// place has the waypoint's namespace as the caller's, as in Istio.
func (r *routing) place(port uint16) virtualservice.Place {
	return virtualservice.Place{Gateway: virtualservice.Mesh, Caller: krt.Scoped{Scope: r.served.Namespace}, Port: port}
}

// takesRequests reports whether a match under http counts at a place. A waypoint does not know its callers' labels.
func takesRequests(m *virtualservice.Match, at virtualservice.Place) bool {
	return m.Source.Labels.Empty() && m.Admits(at)
}

func takesConnections(m virtualservice.StreamMatch, at virtualservice.Place) bool {
	return m.Source == krt.Scoped{} && m.Reaches(at)
}

// choice is one match of one rule under http.
type choice struct {
	root  *virtualservice.Service
	rule  *virtualservice.Rule
	match *virtualservice.Match
}

// choices yields all that count on a port, in order. Unlike at a gateway, Istio leaves a catch-all where it is.
func (r *routing) choices(port uint16) iter.Seq[choice] {
	at := r.place(port)
	return func(yield func(choice) bool) {
		for _, v := range r.applied {
			for i := range v.HTTP {
				for j := range v.HTTP[i].Matches {
					if m := &v.HTTP[i].Matches[j]; takesRequests(m, at) && !yield(choice{v, &v.HTTP[i], m}) {
						return
					}
				}
			}
		}
	}
}

// reachable is [routing.choices] up to the first that catches all requests.
func (r *routing) reachable(port uint16) iter.Seq[choice] {
	return func(yield func(choice) bool) {
		for c := range r.choices(port) {
			if !yield(c) || c.match.CatchesAll() {
				return
			}
		}
	}
}

// testsClaims is rare, since a webhook refuses such a match for the mesh.
func (r *routing) testsClaims(port uint16) bool {
	for c := range r.reachable(port) {
		if len(c.match.Claims) > 0 {
			return true
		}
	}
	return false
}

// routes is empty if no rule is left for a port.
func (r *routing) routes(port uint16) (routes []ir.Route) {
	at := r.place(port)
	at.AddHashKeys = func(f *ir.Forward) { r.from.Upstreams.AddHashKeys(r.ctx, r.served.Proxy, f) }
	for c := range r.reachable(port) {
		at.Resolve = r.resolver(port, rewritesHost(c.rule))
		routes = append(routes, c.rule.Route(c.match, at))
	}
	return routes
}

// streamChoice is one match of one rule under tls or tcp.
type streamChoice struct {
	root  *virtualservice.Service
	rule  *virtualservice.StreamRule
	match virtualservice.StreamMatch
	// rest means that it takes connections whatever their server name.
	rest bool
}

// streamChoices yields all that count on a port, those under tls first. Istio reads no server name at a waypoint: it
// takes a match for the service's own host to hold for every connection, and ignores the others. Here those count too,
// where the port is declared as TLS.
func (r *routing) streamChoices(port model.ServicePort) iter.Seq[streamChoice] {
	at := r.place(port.Number)
	return func(yield func(streamChoice) bool) {
		for _, underTLS := range [...]bool{true, false} {
			for _, v := range r.applied {
				rules := v.TCP
				if underTLS {
					rules = v.TLS
				}
				for i := range rules {
					for _, m := range rules[i].Matches {
						c := streamChoice{v, &rules[i], m, !underTLS || slices.Equal(m.ServerNames, []string{r.host})}
						if takesConnections(m, at) && (c.rest || port.Traffic() == model.TLS) && !yield(c) {
							return
						}
					}
				}
			}
		}
	}
}

// anyName stands for the connections whose server name has no rule of its own.
const anyName = "*"

// names lists what a match competes for.
func (c streamChoice) names() []string {
	if c.rest {
		return append(slices.Clip(c.match.ServerNames), anyName)
	}
	return c.match.ServerNames
}

// streams has the first choice for each server name.
func (r *routing) streams(port model.ServicePort) (first map[string]streamChoice) {
	for c := range r.streamChoices(port) {
		for _, name := range c.names() {
			if first == nil {
				first = map[string]streamChoice{}
			}
			if _, taken := first[name]; !taken {
				first[name] = c
			}
		}
	}
	return first
}

// splits is as [Translator.splits].
func (r *routing) splits(port model.ServicePort) (rest *ir.Split, named []ir.NamedSplit) {
	at, choices := r.place(port.Number), r.streams(port)
	at.Resolve = r.resolver(port.Number, false)
	if c, has := choices[anyName]; has {
		rest = c.rule.Split(at)
	}
	// While one rule takes every connection, the waypoint need not wait for a server name.
	if !slices.ContainsFunc(slices.Collect(maps.Values(choices)),
		func(c streamChoice) bool { return c.rule != choices[anyName].rule }) || port.Traffic() != model.TLS {
		return rest, nil
	}
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		if name != anyName {
			named = append(named, ir.NamedSplit{ServerName: name, Split: choices[name].rule.Split(at)})
		}
	}
	return rest, named
}

// sending is a destination that a port's traffic can go to.
type sending struct {
	root   *virtualservice.Service
	source model.ID
	virtualservice.Destination
	virtualservice.Resolved
}

// destinations yields those of the rules that get traffic on a port.
func (r *routing) destinations(port model.ServicePort) iter.Seq[sending] {
	return func(yield func(sending) bool) {
		if len(r.applied) == 0 {
			return
		}
		if r.hasHTTP(port) && !r.routesRequests(r.ctx, r.served.Service, port) {
			var last *virtualservice.Rule
			for c := range r.reachable(port.Number) {
				if c.rule == last || c.match.Broken {
					continue
				}
				last = c.rule
				rewrites := rewritesHost(c.rule)
				for d := range c.rule.Destinations {
					if !yield(sending{c.root, c.rule.Source, d, r.resolve(c.rule.Source, d, port.Number, rewrites)}) {
						return
					}
				}
			}
		}
		if !r.hasTCP(port) || len(r.from.Routes.Streams(r.ctx, r.served.Service, port)) > 0 {
			return
		}
		for _, c := range r.streams(port) {
			for _, b := range c.rule.Backends {
				if !yield(sending{c.root, c.rule.Source, b.Destination,
					r.resolve(c.rule.Source, b.Destination, port.Number, false)}) {
					return
				}
			}
		}
	}
}
