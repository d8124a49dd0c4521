package patch

import (
	"cmp"
	"net/http"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file marks the parts of the IR on which patches could change a verdict, for explaining a mesh.

// marks has one for each EnvoyFilter that has a matching patch with one of some effects. Opens lists the effects with
// which a refusal is in doubt too.
func (s Set) marks(effects, opens ir.PatchEffect, matches func(*ir.Patch) bool) (found []ir.Extended) {
	for _, f := range s {
		var all ir.PatchEffect
		for i := range f.Patches {
			switch p := &f.Patches[i]; {
			case !matches(p):
			case !f.Failed:
				all |= p.Effect
			case p.Effect.Has(ir.Guards):
				all |= ir.Refuses
			}
		}
		if all.Has(effects) {
			found = append(found, ir.Extended{
				Source: model.ID{Kind: "EnvoyFilter", Key: f.Key}, Opens: all.Has(opens),
				Rewrites: all.Has(ir.Rewrites),
			})
		}
	}
	return found
}

func withMarks(filters []ir.Filter, marks ...[]ir.Extended) []ir.Filter {
	filters = slices.Clip(filters)
	for _, mark := range slices.Concat(marks...) {
		filters = append(filters, mark)
	}
	return filters
}

func (s Set) onChain(l Listener, chain string, readsHTTP bool) []ir.Extended {
	inChain := l.chainMatcher(chain)
	return s.marks(ir.Refuses|ir.Opens, ir.Opens, func(p *ir.Patch) bool {
		switch p.Target {
		case ir.PatchListener, ir.PatchListenerFilter:
			return l.matches(&p.Match) || l.name == envoy.Main && terminating.matches(&p.Match)
		case ir.PatchChain, ir.PatchNetworkFilter, ir.PatchHTTPFilter:
			forHTTP := p.Target == ir.PatchHTTPFilter || p.Match.NetworkFilter == managerFilter
			return inChain(&p.Match) && (readsHTTP || !forHTTP) || l.name == envoy.Main && terminating.matches(&p.Match)
		}
		return false
	})
}

// opening has the patches of routes that could turn a policy off.
func (s Set) opening(t Table) []ir.Extended {
	return s.marks(ir.Opens, ir.Opens, func(p *ir.Patch) bool {
		return p.Target >= ir.PatchTable && p.Target <= ir.PatchRoute && t.matches(&p.Match)
	})
}

func (s Set) onCluster(u ir.Upstream) []ir.Extended {
	matches := clusterMatcher(u)
	return s.marks(ir.Refuses, 0, func(p *ir.Patch) bool { return p.Target == ir.PatchCluster && matches(&p.Match) })
}

func (s Set) markTCP(l Listener, name string, chain *ir.TCPChain) {
	chain.Extended = append(s.onChain(l, name, false), s.onCluster(chain.Upstream)...)
	for _, route := range append([]ir.NamedSplit{{Split: chain.Split}}, chain.ByServerName...) {
		if route.Split == nil {
			continue
		}
		for _, backend := range route.Backends {
			chain.Extended = append(chain.Extended, s.onCluster(backend.Upstream)...)
		}
	}
}

// MarkPort marks the chains of a port at a waypoint.
func (s Set) MarkPort(port ir.Port) {
	if chain := port.HTTP; chain != nil {
		chain.Filters = withMarks(chain.Filters, s.onChain(Services, envoy.RoutesName(chain.Routes)+"|http", true),
			s.opening(WaypointTable(chain.Routes)))
	}
	if port.TCP != nil {
		s.markTCP(Services, envoy.RoutesName(port.TCP.Upstream)+"|tcp", port.TCP)
	}
}

// MarkEdge marks the chains of a gateway's listener.
func (s Set) MarkEdge(from ir.EdgeListener, table func(name string) Table) {
	l := EdgeListener(envoy.EdgeListeners(from, true)[0].Name, from)
	for i, chain := range from.Chains {
		if name := envoy.EdgeChainName(chain); chain.HTTP != nil {
			own := *chain.HTTP // The chains of one server share it.
			own.Filters = withMarks(own.Filters, s.onChain(l, name, true), s.opening(table(own.Table)))
			from.Chains[i].HTTP = &own
		} else if chain.TCP != nil {
			s.markTCP(l, name, chain.TCP)
		}
	}
}

// MarkTable returns a table with marks on its routes. A route or a virtual host that a patch adds gets a route that has
// nothing but a mark.
func (s Set) MarkTable(t Table, table ir.RouteTable) ir.RouteTable {
	hosts := slices.Clone(table.VirtualHosts)
	isTaken, _ := new(Run).takenDomains(s, t)
	for i, host := range hosts {
		if t.host == "" {
			hosts[i].Hostnames = slices.DeleteFunc(slices.Clone(host.Hostnames), isTaken)
		}
		inHost := func(p *ir.Patch) bool { return t.hasHost(&p.Match, host.Name, host.Hostnames) }
		wide := func(p *ir.Patch) bool {
			if p.Target == ir.PatchVirtualHost && p.Operation.Adds() { // One that has failed has no value.
				return p.Value == "" && t.matches(&p.Match) && inherits(host.Hostnames, p)
			}
			return p.Target == ir.PatchTable && t.matches(&p.Match) || p.Target == ir.PatchVirtualHost && inHost(p)
		}
		hosts[i].Routes = s.unknownRoutes(func(p *ir.Patch) bool {
			return wide(p) || p.Target == ir.PatchRoute && p.Operation.Adds() && inHost(p)
		})
		for _, route := range host.Routes {
			route.Filters = withMarks(route.Filters,
				s.marks(ir.Refuses|ir.Reroutes, ir.Reroutes, func(p *ir.Patch) bool {
					return wide(p) || p.Target == ir.PatchRoute && !p.Operation.Adds() && inHost(p) &&
						picks(p.Match.Route, envoy.RouteName(route), actionOf(route))
				}))
			for u := range route.Upstreams {
				route.Filters = withMarks(route.Filters, s.onCluster(*u))
			}
			hosts[i].Routes = append(hosts[i].Routes, route)
		}
	}
	for step := range new(Run).steps(s, ir.PatchVirtualHost, t.matches) {
		if step.Operation.Adds() && !step.failed {
			hosts = append(hosts, ir.VirtualHost{
				Hostnames: decode[routev3.VirtualHost](step.Value).GetDomains(),
				Routes:    s.unknownRoutes(func(p *ir.Patch) bool { return p == step.Patch }),
			})
		}
	}
	return ir.RouteTable{VirtualHosts: hosts}
}

// unknownRoutes has one for each of some patches that could send requests elsewhere.
func (s Set) unknownRoutes(matches func(*ir.Patch) bool) (routes []ir.Route) {
	for _, f := range s {
		for i := range f.Patches {
			p, match := &f.Patches[i], ir.AnyRequest
			if !p.Effect.Has(ir.Reroutes) || !matches(p) {
				continue
			}
			if p.Target == ir.PatchRoute && !f.Failed {
				match.Path = pathOf(decode[routev3.Route](p.Value).GetMatch())
			}
			routes = append(routes, ir.Route{Match: match, Status: http.StatusServiceUnavailable, Filters: []ir.Filter{
				ir.Extended{Source: model.ID{Kind: "EnvoyFilter", Key: f.Key}, Opens: true},
			}})
		}
	}
	return routes
}

// pathOf holds for at least the paths that a match does.
func pathOf(m *routev3.RouteMatch) ir.StringMatch {
	path := ir.Prefix(cmp.Or(m.GetPrefix(), m.GetPathSeparatedPrefix()))
	if m.GetPath() != "" {
		path = ir.Exact(m.GetPath())
	}
	path.IgnoreCase = m.GetCaseSensitive() != nil && !m.GetCaseSensitive().GetValue()
	return path
}

func actionOf(route ir.Route) ir.RouteAction {
	switch {
	case route.Forward != nil:
		return ir.Forwards
	case route.Redirect != nil:
		return ir.Redirects
	}
	return ir.Answers
}
