package reach

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file has the filters of a route that may answer a request before the route's action does.

// interceptions has a decision for each filter that may, in their order. Only the last can be sure to.
func (p passage) interceptions(route *ir.Route) (found []decision) {
	for _, filter := range route.Filters {
		switch filter.(type) {
		case ir.Fault, ir.CORS:
		default:
			if !refusesNothing(filter) {
				return []decision{cannotJudge(yes, filter)}
			}
		}
	}
	for _, judge := range [...]func(*ir.Route) decision{p.passesFault, p.passesCORS} {
		d := judge(route)
		if d.ok != yes {
			found = append(found, d)
		}
		if d.ok == no {
			break
		}
	}
	return found
}

// filtersKey is equal for routes that have the same interceptions.
func filtersKey(route ir.Route) (key []byte) {
	for _, filter := range route.Filters {
		if e, is := filter.(ir.Extended); is {
			key = fmt.Append(key, e)
		} else if !refusesNothing(filter) {
			key = fmt.Append(key, ruleName(route))
		}
	}
	return key
}

func (p passage) passesFault(route *ir.Route) decision {
	const all = 1_000_000
	fault := lastOf[ir.Fault](route.Filters)
	if fault.AbortPerMillion == 0 || !hasFilter[ir.Fault](p.chain) {
		return decision{ok: yes}
	}
	answer, status := fmt.Sprint(fault.Status), int(fault.Status)
	if fault.GRPC {
		answer, status = "gRPC status "+answer, 0
	}
	if fault.AbortPerMillion >= all {
		return because(no, "the %s answers %s, since a fault aborts every request", p.role, answer).answering(status)
	}
	share := fmt.Sprintf("%g%%", float64(fault.AbortPerMillion)*100/all)
	aborted := maybe(topic{name: "the request", hint: "A fault picks the requests that it aborts at random."},
		verb{"is among", "is not among"}, "the "+share+" that a fault aborts")
	return because(not(aborted), "the %s answers %s to %s of the requests, since a fault aborts them", p.role, answer,
		share)
}

// passesCORS takes a request for a preflight only if its method or its Access-Control-Request-Method suggests that.
func (p passage) passesCORS(route *ir.Route) decision {
	const asks = "access-control-request-method"
	policy := lastOf[ir.CORS](route.Filters).Policy
	if _, given := p.request.headers[asks]; policy == nil || route.Forward == nil || !hasFilter[ir.CORS](p.chain) ||
		!given && p.request.headers[":method"] != http.MethodOptions {
		return decision{ok: yes}
	}
	header := func(name string, m ir.StringMatch) *cond {
		return p.hasHeader(ir.NamedMatch{Name: name, StringMatch: m})
	}
	answered := and(header(":method", ir.Exact(http.MethodOptions)), header("origin", ir.NotEmpty),
		header(asks, ir.NotEmpty))
	isAny := func(origin ir.StringMatch) bool { return p.matches(origin, "*") }
	if policy.ForwardUnmatched && !slices.ContainsFunc(policy.Origins, isAny) {
		answered = and(answered, anyOf(policy.Origins, func(m ir.StringMatch) *cond { return header("origin", m) }))
	}
	d := because(not(answered), "the %s answers a CORS preflight by itself, and calls no endpoint", p.role)
	if answered == yes {
		d.status = http.StatusOK
	}
	return d
}
