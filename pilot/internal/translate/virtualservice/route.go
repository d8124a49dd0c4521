package virtualservice

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Place is where a VirtualService's rules are applied.
type Place struct {
	// Gateway is one that the VirtualService names, or [Mesh].
	Gateway model.ID
	// Caller is what sourceLabels and sourceNamespace test. At a gateway that is the proxy itself.
	Caller krt.Scoped
	// Port is the one that was called. Secure means that a redirect takes https for the request's scheme.
	Port   uint16
	Secure bool

	// Resolve returns what a destination in an object leads to, and reports false if it cannot be used.
	Resolve func(source model.ID, d Destination) (ir.Upstream, bool)
	// AddHashKeys, unless it is nil, gives a route what its backends are balanced by.
	AddHashKeys func(*ir.Forward)
}

// Matches yields those of the rules under http that apply at a place, in order. It ends with the first that catches
// all requests.
func (s *Service) Matches(at Place) func(yield func(*Rule, *Match) bool) {
	return func(yield func(*Rule, *Match) bool) {
		for i := range s.HTTP {
			for j := range s.HTTP[i].Matches {
				if m := &s.HTTP[i].Matches[j]; m.Admits(at) && (!yield(&s.HTTP[i], m) || m.CatchesAll()) {
					return
				}
			}
		}
	}
}

// Routes has one for each of [Service.Matches].
func (s *Service) Routes(at Place) (routes []ir.Route) {
	for rule, match := range s.Matches(at) {
		routes = append(routes, rule.Route(match, at))
	}
	return routes
}

// Route translates one match of a rule. The caller may change the result's Forward.
func (r *Rule) Route(m *Match, at Place) ir.Route {
	route := r.Action
	switch {
	case m.Broken:
		route = failing
	case route.Forward != nil:
		route.Forward = r.forward(at)
	case route.Redirect != nil && r.fixesPort:
		route.Redirect = r.redirect(at)
	}
	route.Source, route.Field, route.Match, route.Name, route.StatPrefix = r.Source, r.Field, m.RouteMatch, r.Name,
		m.StatPrefix
	if m.Name != "" {
		route.Name += "." + m.Name
	}
	return route
}

func (r *Rule) forward(at Place) *ir.Forward {
	f := *r.Action.Forward
	f.Backends = at.shares(r.Source, r.Backends)
	for _, mirror := range r.Mirrors {
		if u, valid := at.Resolve(r.Source, mirror.Destination); valid {
			f.Mirrors = append(f.Mirrors, ir.Mirror{Upstream: u, PerMillion: mirror.PerMillion})
		}
	}
	if at.AddHashKeys != nil {
		at.AddHashKeys(&f)
	}
	// A retry elsewhere would take a request away from the endpoint that its hash has picked.
	if f.Retry != nil && len(f.Backends) == 1 && len(f.HashKeys) > 0 && !r.choosesEndpoint {
		f.Retry = new(*f.Retry)
		f.Retry.SameEndpoint = true
	}
	return &f
}

func (at Place) shares(source model.ID, backends []Backend) (shares []ir.Backend) {
	for _, backend := range backends {
		share := backend.Share
		if u, valid := at.Resolve(source, backend.Destination); valid {
			share.Upstream = u
		} else {
			share.Invalid = true
		}
		shares = append(shares, share)
	}
	return shares
}

// redirect leaves out a port that is the usual one for the scheme.
func (r *Rule) redirect(at Place) *ir.Redirect {
	out := *r.Action.Redirect
	if r.portOfRequest {
		out.Port = at.Port
	}
	secure := out.Scheme == "https" || out.Scheme == "" && at.Secure
	if secure && out.Port == 443 || !secure && (out.Scheme == "" || out.Scheme == "http") && out.Port == 80 {
		out.Port = 0
	}
	return &out
}
