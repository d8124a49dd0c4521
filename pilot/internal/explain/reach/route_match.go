package reach

import (
	"net/http"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file says whether a request matches a route.

const headerForwardedProto = "x-forwarded-proto"

// matcher tests one request against routes. Its passage has the request as the routes see it.
type matcher struct {
	passage
	// verified has it as it was when its tokens were read. It is nil if the route is chosen before that.
	verified *passage
}

// matcher forgets the headers that providers and the JWT filter may have changed, if the route is chosen after those.
func (p passage) matcher() matcher {
	if !hasFilter[ir.RouteAgain](p.chain) {
		return matcher{passage: p}
	}
	e := p.afterProviders().edit(" after the token is checked")
	for i := range filterOf[ir.JWT](p.chain).Tokens {
		t := p.token(i)
		sent := p.carries(t) != no
		for _, provider := range t.Providers {
			places, _ := placesOf(provider)
			for _, place := range places {
				if name := strings.ToLower(place.Name); sent && !provider.Forward && e.has(name) != no {
					e.alter(name)
				}
			}
			for _, name := range headersFromClaims(provider) {
				if sent || e.has(name) != no {
					e.alter(name)
				}
			}
		}
	}
	m := matcher{passage: p, verified: &p}
	m.request = e.request
	return m
}

func (m matcher) inRoute(match ir.RouteMatch) *cond {
	path := m.hasPath(match.Path)
	if path == no {
		return no
	}
	return and(path, allOf(match.Headers, m.withHeader), allOf(match.WithoutHeaders, m.withoutHeader),
		allOf(match.Query, m.hasParameter), allOf(match.Claims, m.withClaim))
}

func (m matcher) withHeader(test ir.NamedMatch) *cond {
	switch test.Name {
	case ":scheme":
		return m.withScheme(test.StringMatch)
	case ":authority", "host":
		return m.withAuthority(test.StringMatch)
	}
	return m.hasHeader(test)
}

func (m matcher) withoutHeader(test ir.NamedMatch) *cond {
	if test.Kind == ir.MatchPresent || test.Name == "host" || !m.matches(test.StringMatch, "") {
		return not(m.withHeader(test))
	}
	return and(m.request.has(test.Name), not(m.withHeader(test)))
}

// withScheme follows Envoy, which takes the scheme of an HTTP/1 request from X-Forwarded-Proto. An HTTP/2 client sends
// that of its connection.
func (m matcher) withScheme(test ir.StringMatch) *cond {
	own, other := report.SchemeHTTP, report.SchemeHTTPS
	if m.secure {
		own, other = other, own
	}
	ifOwn, ifOther := known(m.matches(test, own)), known(m.matches(test, other))
	claimsOther := m.hasHeader(ir.NamedMatch{
		Name: headerForwardedProto, StringMatch: ir.StringMatch{Kind: ir.MatchExact, Value: other, IgnoreCase: true},
	})
	overHTTP1 := maybe(topic{name: "the request to the " + m.role}, verb{"uses", "does not use"}, "HTTP/1")
	return ifElse(and(claimsOther, overHTTP1), ifOther, ifOwn)
}

// withAuthority tests the Host as it is written. That has a topic of its own, since a virtual host is picked without
// the port and in any case.
func (m matcher) withAuthority(test ir.StringMatch) *cond {
	r := m.request
	whole, given := r.headers[":authority"]
	if test.Kind == ir.MatchPresent || given && !r.anyPort {
		return known(m.matches(test, whole))
	}
	switch name, _, _ := strings.Cut(strings.ToLower(test.Value), ":"); {
	case given && test.Kind == ir.MatchExact && name != whole,
		given && test.Kind == ir.MatchPrefix && !strings.HasPrefix(whole, name):
		return no
	case given && test.Kind == ir.MatchPrefix && strings.HasPrefix(whole, test.Value):
		return yes
	}
	return r.about(":authority", topic{name: "the Host header", flag: theHost.flag, single: true}).matching(test)
}

func (m matcher) withClaim(test ir.ClaimMatch) *cond {
	has := no
	if m.verified != nil {
		has = m.verified.hasClaim(ir.Claim{Path: test.Path, Match: test.StringMatch, OrInList: true})
	}
	if test.Inverted {
		return not(has)
	}
	return has
}

// toHTTPS is what [ir.VirtualHost.RequireTLS] does, as a route that goes before the others.
var toHTTPS = ir.Route{
	Match: ir.RouteMatch{Path: ir.Prefix(""), WithoutHeaders: []ir.NamedMatch{
		{Name: headerForwardedProto, StringMatch: ir.Exact(report.SchemeHTTPS)},
	}},
	Redirect: &ir.Redirect{Status: http.StatusMovedPermanently, Scheme: report.SchemeHTTPS},
}

// routesOf puts the settings of a gateway's virtual host into its routes.
func routesOf(host ir.VirtualHost) (routes []ir.Route) {
	if host.RequireTLS {
		routes = append(routes, toHTTPS)
	}
	for _, route := range host.Routes {
		route.Filters = slices.Concat(host.Filters, route.Filters)
		routes = append(routes, route)
	}
	return routes
}
