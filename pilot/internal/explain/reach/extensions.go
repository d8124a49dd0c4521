package reach

import (
	"net/http"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// extend makes a decision unknown if users' own code or settings on the chain could change it.
func (p passage) extend(d decision) decision {
	var names []string
	for _, filter := range p.filters {
		e, is := filter.(ir.Extended)
		if code, runs := filter.(ir.Extension); runs && code.Refusal != "" {
			return because(no, "the %s refuses all requests there, since %s %s", p.role, code.Source, code.Refusal).
				answering(http.StatusForbidden)
		} else if runs {
			e, is = ir.Extended{Source: code.Source, Opens: code.Phase != ir.KindAfterAuthorization}, true
		}
		if is && (e.Opens || d.ok != no) {
			names = append(names, e.Source.String())
		}
	}
	if names == nil {
		return d
	}
	name := diag.Some(names)
	passes := maybe(topic{name: name}, admits, "the request")
	if d.ok == no {
		return because(passes, "%s, but %s could change that", d.reason(), name)
	}
	return because(and(d.ok, passes), "the %s runs %s, which this command cannot judge", p.role, name)
}

// unlessRerouted takes the condition on which the routes and the hops behind a chain let a request through. Users' code
// can rewrite the request in any phase, and so can have it take another route.
func (p passage) unlessRerouted(passes *cond) *cond {
	var names []string
	for _, filter := range p.filters {
		if code, runs := filter.(ir.Extension); runs && !code.Network {
			names = append(names, code.Source.String())
		} else if e, is := filter.(ir.Extended); is && (e.Opens || e.Rewrites) {
			names = append(names, e.Source.String())
		}
	}
	for _, c := range p.consultations() {
		if c.RouteAgain && p.http != nil {
			names = append(names, "provider "+c.Name)
		}
	}
	if names == nil {
		return passes
	}
	return or(passes, maybe(topic{name: diag.Some(names)}, verb{"rewrites", "does not rewrite"}, "the request"))
}

// patchedRoute says whether the patches of a route let a request through. Replaced means that the route may do
// something else than it says.
func (p passage) patchedRoute(route ir.Route) (_ decision, replaced bool) {
	var names []string
	for _, filter := range route.Filters {
		if e, is := filter.(ir.Extended); is {
			names, replaced = append(names, e.Source.String()), replaced || e.Opens
		}
	}
	if names == nil {
		return decision{ok: yes}, false
	}
	name := diag.Some(names)
	return because(maybe(topic{name: name}, admits, "the request"),
		"%s patches the %s's route, which this command cannot judge", name, p.role), replaced
}
