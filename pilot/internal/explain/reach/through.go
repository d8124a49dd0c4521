package reach

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// passage is a connection on its way through one chain of a waypoint or a gateway.
type passage struct {
	*proxy
	*chain
	arrival
	request request
	// onward is the proxy's own attempt, whose caller is the same whoever called it.
	onward attempt
	// bound is as in [Waypoint]. client is set at a gateway, and tests the address that it takes for the client's.
	bound  map[netip.Addr][]string
	client func(netip.Prefix) *cond
	// taken and share are the route and its backend, once a request has been given those.
	taken *ir.Route
	share ir.Backend
}

// through fills in what a waypoint makes of a hop that arrives at it.
func (a attempt) through(w *Waypoint, h *hop) {
	if a.proxies >= maxProxies {
		h.decision = tooDeep()
		return
	}
	isHTTP := speaksHTTP()
	if a.request.given || a.request.scheme != "" {
		isHTTP = known(!a.request.encrypted())
	}
	branches := w.accept(a.caller, h.called, isHTTP)
	if h.onward = no; branches == nil {
		h.decision = a.faultOf(a.serviceAt(a.caller, h.called.Addr()).id(),
			"the waypoint serves nothing at that address on port %d", h.called.Port())
	}
	for i, b := range branches {
		p := passage{
			proxy: w.proxy, chain: b.chain, arrival: arrival{a.caller, true, h.called.Addr(), h.called.Port()},
			request: a.request.normalised(b.http).withoutTokens(filterOf[ir.JWT](b.chain)),
			onward:  a.onwardFrom(h.to), bound: w.bound,
		}
		d := p.authorize()
		if b.http != nil && a.request.encrypted() {
			d = because(no, "the waypoint expects plain HTTP on port %d, and the caller speaks TLS", p.port)
		}
		if i == 0 && a.pastRefusals {
			h.standing = p.standing(d)
		}
		if d.ok != no || a.pastRefusals {
			f := p.forward()
			h.onward = or(h.onward, and(b.when, d.ok, p.unlessRerouted(f.passes)))
			if h.next == nil {
				h.next = f.next
			} else if slices.ContainsFunc(h.next, (*hop).isRouted) || slices.ContainsFunc(f.next, (*hop).isRouted) {
				h.next = slices.Concat(h.next, f.next)
			}
		} else if d.unlisted && a.onePod && a.proxies > 0 {
			h.beyond = append(h.beyond, p.forward().next...)
		}
		h.http = h.http || b.http != nil
		h.checksTokens = h.checksTokens || len(filterOf[ir.JWT](b.chain).Tokens) > 0
		switch ok := and(b.when, d.ok); {
		case i == 0:
			h.decision, h.ok = d, ok
		case !or(h.ok, ok).settled().equal(d.ok): // HTTP and the rest fare differently.
			h.decision = decision{ok: or(h.ok, ok), ground: undecided, rules: appendRules(h.rules, d.rules),
				notes: h.notes}
		default:
			h.ok = d.ok
		}
	}
}

// isRouted reports whether a user's route leads to the hop.
func (h *hop) isRouted() bool { return h.route != nil && h.route.sources.items != nil }

func appendRules(list, more []report.Rule) []report.Rule {
	seen := map[[2]string]bool{}
	for _, rule := range list {
		seen[[...]string{rule.Namespace, rule.Name}] = true
	}
	list = slices.Clip(list)
	for _, rule := range more {
		if key := [...]string{rule.Namespace, rule.Name}; !seen[key] && rule.Name != "" {
			seen[key], list = true, append(list, rule)
		}
	}
	return list
}

// faultOf is a refusal that the control plane's warnings about an object explain.
func (m *Mesh) faultOf(id model.ID, format string, args ...any) decision {
	d := because(no, format, args...)
	for _, problem := range m.Problems[id] {
		d.notes = append(d.notes, id.String()+": "+problem)
	}
	return d
}

func (p passage) endsHere(d decision) []*hop { return p.onward.deadEnd("", p.port, d) }

func (p passage) toCluster(u ir.Upstream) []*hop {
	cluster, exists := p.clusters[u]
	// What the next proxy does depends on how this one has changed the request, so that is not kept.
	p.onward.request, p.onward.forwarded = p.leaving(cluster), nil
	a := p.onward
	if u == ir.CalledWorkload {
		return []*hop{a.tunnel(netip.AddrPortFrom(p.ip, p.port), p.bound[p.ip])}
	}
	if !exists {
		return p.endsHere(because(no,
			"the %s answers with an error, since a backend of the route cannot be used", p.role))
	}
	hops, withheld := p.toEndpoints(cluster), p.withheld[u]
	for _, h := range hops {
		h.encrypted, h.subset = cluster.TLS != nil && h.sent && !h.mutual, u.Subset
		if a.party.standsIn && (h.waypoint || h.mutual && h.ground != unguarded) {
			h.decision, h.next, h.onward = withoutPods(a.party.workload), nil, nil
		}
	}
	if hops == nil {
		hops = a.deadEnd(u.Hostname, p.port, p.noEndpoint(u, withheld))
		withheld = withheld[min(1, len(withheld)):] // The reason has the first.
	}
	for _, w := range withheld[:min(len(withheld), maxShown)] {
		hops[0].notes = append(hops[0].notes, "The "+p.role+" leaves out an endpoint of "+u.Hostname+": "+w.Cause+".")
	}
	if s := a.serviceOf(u); p.role == roleGateway && s != nil && len(s.Waypoints()) > 0 && hops[0].sent &&
		!hops[0].waypoint {
		for _, h := range hops {
			h.skips = s
		}
	}
	return hops
}

// serviceOf returns nil if ztunnel is not told of the upstream's service.
func (m *Mesh) serviceOf(u ir.Upstream) *Service {
	return m.byKey[u.Service.Key.Namespace+"/"+u.Hostname]
}

// noEndpoint says why a cluster is empty.
func (p passage) noEndpoint(u ir.Upstream, withheld []upstream.Withheld) decision {
	a, the := p.onward, "the "+p.role
	s := a.choose(a.byHost[u.Hostname])
	switch {
	case withheld != nil:
		d := because(no, "%s sends nothing to %s: %s", the, u.Hostname, withheld[0].Cause)
		d.rules = []report.Rule{ruleOf(withheld[0].By.Kind, withheld[0].By.Key)}
		return d
	case s != nil && p.role == roleGateway && s.IngressUseWaypoint && s.Waypoint != nil:
		return because(no, "the gateway sends to %s through waypoint %s, which has no ready pod", s.Ref(),
			gatewayName(s.Waypoint))
	case s != nil && s.LoadBalancing.GetMode() == api.LoadBalancing_STRICT:
		local := maybe(topic{name: "an endpoint of " + s.Ref(), hint: "The answer differs from node to node."},
			verb{"on " + the + "'s node admits", "on " + the + "'s node does not admit"}, the)
		return because(local, "%s has internalTrafficPolicy: Local, so traffic stays on %s's node", s.Ref(), the)
	case u.Subset != "":
		return because(no, "%s has no ready endpoint in subset %s of %s for port %d", the, u.Subset, u.Hostname, u.Port)
	case s != nil && len(s.members) > 0 &&
		!slices.ContainsFunc(s.members, func(w *Workload) bool { return w.Network == a.Network }):
		return because(no, "every endpoint of %s is on another network, such as %q, and a %s uses only its own",
			u.Hostname, s.members[0].Network, p.role)
	}
	return because(no, "%s has no ready endpoint of %s for port %d", the, u.Hostname, u.Port)
}

func (p passage) toEndpoints(cluster ir.Cluster) (hops []*hop) {
	a := p.onward
	namespace := a.party.identity.namespace
	plaintext := func(ip netip.Addr, port uint16) []*hop { return a.plaintext(a.workloadAt(ip), ip, port) }
	switch discovery := cluster.Discovery.(type) {
	case nil:
	case ir.OriginalDestination:
		return plaintext(p.ip, cmp.Or(discovery.Port, p.port))
	case ir.RequestHost:
		asked, _, _ := strings.Cut(p.request.headers[":authority"], ":")
		return a.lookUp(cmp.Or(asked, cluster.Upstream.Hostname), namespace,
			cmp.Or(filterOf[ir.ForwardProxy](p.chain).Port, p.port))
	case ir.DNS:
		for _, h := range discovery.Hosts {
			hops = append(hops, a.lookUp(h.Host, namespace, h.Port)...)
		}
	case ir.Listed:
		for _, e := range nearest(p.endpoints[cluster.Upstream]) {
			switch {
			case e.Tunnel != nil && e.Tunnel.Target.IsValid():
				hops = append(hops, a.tunnelToWaypoint(e, a.serviceOf(cluster.Upstream)))
			case e.Tunnel != nil:
				hops = append(hops, a.tunnel(netip.AddrPortFrom(e.IPs[0], e.Port), e.Tunnel.Identities))
			default:
				hops = append(hops, plaintext(e.IPs[0], e.Port)...)
			}
		}
		slices.SortStableFunc(hops, func(a, b *hop) int { return strings.Compare(a.target(), b.target()) })
	default:
		return p.endsHere(cannotJudge(yes, discovery))
	}
	return hops
}

// nearest returns the endpoints of the first priority.
func nearest(localities []ir.Locality) (found []ir.Endpoint) {
	for _, locality := range localities {
		if locality.Priority == 0 {
			found = append(found, locality.Endpoints...)
		}
	}
	return found
}
