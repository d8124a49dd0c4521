package reach

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file follows a request through a proxy's routes. The work is linear in their number.

// forwarding is what follows a waypoint's filters: the hops that may be next, and whether the one that is taken lets
// the connection through. It does not depend on who called the waypoint.
type forwarding struct {
	next   []*hop
	passes *cond
}

// forwardingKey is all that a forwarding depends on, beside the request.
type forwardingKey struct {
	pod      *Workload
	upstream ir.Upstream
	http     bool
	called   netip.AddrPort
}

// routeGroup is the routes that do the same with a request.
type routeGroup struct {
	forwarding
	sources distinct[string]
	matches []*cond
	// alone means that every request ends in this group.
	alone bool
}

// String names the routes, and says which requests they match if that takes few words.
func (g *routeGroup) String() string {
	if g == nil || g.sources.items == nil {
		return ""
	}
	names, match := enumerate(g.sources.items), or(g.matches...)
	if g.alone {
		return names
	} else if match == yes {
		return names + " if no other route matches"
	}
	if c := match.condition(); len(c.Cases) == 1 && !c.Unless {
		return names + " if " + c.When
	}
	return names
}

func (p passage) forward() forwarding {
	key := forwardingKey{p.onward.party.workload, p.upstream, p.http != nil, netip.AddrPortFrom(p.ip, p.port)}
	f, done := p.onward.forwarded[key]
	switch {
	case done:
	case p.http == nil:
		f = p.stream()
	case len(p.hosts) != 1:
		f = forwardTo(p.endsHere(cannotJudge(yes, p.hosts)))
	default:
		f = p.route(p.hosts[0])
	}
	if p.onward.forwarded != nil {
		p.onward.forwarded[key] = f
	}
	return f
}

func forwardTo(next []*hop) forwarding { return forwarding{next, passAll(next)} }

func (p passage) route(host ir.VirtualHost) forwarding {
	inHost := anyOf(host.Hostnames, p.inDomain)
	if inHost == no {
		return forwardTo(p.endsHere(because(no, "the waypoint answers 404, since the request is for another host")))
	}
	var groups routeGroups
	passes := p.firstMatch(host.Routes, yes, &groups)
	return forwarding{groups.next, and(inHost, passes)}
}

// firstMatch says whether the first route that matches lets a request through. The last one has to match every
// request. It adds the routes to groups, with the condition on which a request comes to them at all.
func (p passage) firstMatch(routes []ir.Route, when *cond, groups *routeGroups) *cond {
	// A run is some routes in a row that let a request through on the same condition.
	type run struct {
		matches []*cond
		passes  *cond
	}
	var runs []run
	tried, matcher := map[uint64]bool{}, p.matcher()
	for _, route := range routes {
		match := matcher.inRoute(route.Match)
		if match == no || tried[match.id] || slices.ContainsFunc(match.termsOf(conjunction), func(part *cond) bool {
			return tried[part.id] // An earlier route takes every request that this one would.
		}) {
			continue
		}
		tried[match.id] = true
		g := groups.add(actionKey(route), ruleName(route), and(when, match), func() []*hop { return p.toAction(route) })
		if len(runs) == 0 || !runs[len(runs)-1].passes.equal(g.passes) {
			runs = append(runs, run{passes: g.passes})
		}
		runs[len(runs)-1].matches = append(runs[len(runs)-1].matches, match)
		if match == yes {
			break
		}
	}
	passes := no
	for _, r := range slices.Backward(runs) {
		passes = ifElse(or(r.matches...), r.passes, passes)
	}
	return passes
}

// routeGroups gathers routes into groups, and the hops of all the groups.
type routeGroups struct {
	byKey map[string]*routeGroup
	next  []*hop
}

// add calls follow only for the first route with a key. source is empty unless a user has written the route.
func (gs *routeGroups) add(key, source string, match *cond, follow func() []*hop) *routeGroup {
	g := gs.byKey[key]
	if g == nil {
		g = &routeGroup{forwarding: forwardTo(follow())}
		for _, h := range g.next {
			h.route = g
		}
		if gs.byKey == nil {
			gs.byKey = map[string]*routeGroup{}
		}
		gs.byKey[key], gs.next = g, append(gs.next, g.next...)
	}
	g.matches = append(g.matches, match)
	g.sources.add(source)
	g.alone = match == yes && len(gs.byKey) == 1
	return g
}

// ruleName names the user's route, and the rule in it if that is known. It is empty for a route of the proxy's own.
func ruleName(route ir.Route) string {
	if route.Source == (model.ID{}) {
		return ""
	}
	return strings.TrimSpace(route.Source.String() + " " + route.Field)
}

// actionKey is equal for routes for which [passage.toAction] gives the same, and that have the same mirrors.
func actionKey(route ir.Route) string {
	key, f := filtersKey(route), route.Forward
	switch {
	case route.Redirect != nil:
		return string(key) + describeRedirect(route.Redirect)
	case f == nil:
		return string(fmt.Append(key, route.Status, ruleName(route)))
	}
	for _, backend := range f.Backends {
		if key = fmt.Append(key, backend.Upstream, backend.Headers, backend.Hostname); backend.Invalid {
			key = fmt.Append(key, ruleName(route))
		}
	}
	if f.Path != nil && f.Path.Regex == "" {
		key = fmt.Append(key, route.Match.Path)
	}
	return string(fmt.Append(key, route.Headers, f.Hostname, f.Path, f.Mirrors))
}

// describeRedirect gives the status, and the parts of the URL that change.
func describeRedirect(r *ir.Redirect) string {
	var parts []string
	if r.Scheme != "" {
		parts = append(parts, "scheme "+r.Scheme)
	}
	if r.Hostname != "" {
		parts = append(parts, "host "+r.Hostname)
	}
	if r.Path != nil || r.Target != "" {
		parts = append(parts, "another path")
	}
	return fmt.Sprint(r.Status, " to ", cmp.Or(enumerate(parts), "the same URL or another port"))
}

func (p passage) toAction(route ir.Route) (hops []*hop) {
	if d, replaced := p.patchedRoute(route); replaced {
		return p.endsHere(d)
	} else if d.ok != yes {
		hops = p.endsHere(d)
	}
	for _, d := range p.interceptions(&route) {
		if hops = append(hops, p.endsHere(d)...); d.ok == no {
			return hops
		}
	}
	return append(hops, p.pastFilters(route)...)
}

func (p passage) pastFilters(route ir.Route) (hops []*hop) {
	answer := func(status uint32, cause string) []*hop {
		return p.endsHere(p.onward.faultOf(route.Source, "the %s answers %d, since %s", p.role, status, cause).
			answering(int(status)))
	}
	switch {
	case route.Redirect != nil:
		return p.endsHere(because(no, "the %s answers with a redirect, and calls no endpoint: %s", p.role,
			describeRedirect(route.Redirect)).answering(route.Redirect.Status))
	case route.Forward == nil && route.Field != "":
		return answer(route.Status, ruleName(route)+" sends it to no backend")
	case route.Status == http.StatusNotFound:
		return answer(route.Status, "no route matches")
	case route.Status == http.StatusMisdirectedRequest:
		return answer(route.Status, "the host belongs to another listener than the TLS server name does")
	case route.Forward == nil:
		return answer(route.Status, route.Source.String()+" has no usable backend or filter")
	}
	for _, backend := range route.Forward.Backends {
		if p.taken, p.share = &route, backend; backend.Invalid {
			hops = append(hops,
				answer(route.Forward.InvalidStatus, "a backend of "+ruleName(route)+" cannot be used")...)
		} else {
			hops = append(hops, p.toCluster(backend.Upstream)...)
		}
	}
	return hops
}
