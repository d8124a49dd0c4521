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

// passage is a connection on its way through one chain of a waypoint.
type passage struct {
	*Waypoint
	*chain
	arrival
	request request
	// onward is the waypoint's own attempt, whose caller is the same whoever called it.
	onward attempt
}

// through fills in what a waypoint makes of a hop that arrives at it.
func (a attempt) through(w *Waypoint, h *hop) {
	isHTTP := speaksHTTP()
	if a.request.given {
		isHTTP = yes
	}
	branches := w.accept(a.caller, h.called, isHTTP)
	if h.onward = no; branches == nil {
		h.decision = a.faultOf(a.serviceAt(a.caller, h.called.Addr()).id(),
			"the waypoint serves nothing at that address on port %d", h.called.Port())
	}
	onward := a
	onward.caller, onward.byProxy = caller{party: &h.to.party}, true
	for i, b := range branches {
		p := passage{
			w, b.chain, arrival{a.caller, true, h.called.Addr(), h.called.Port()},
			a.request.normalised(b.http).withoutTokens(filterOf[ir.JWT](b.chain)), onward,
		}
		d := p.authorize()
		if d.ok != no {
			f := p.forward()
			h.onward = or(h.onward, and(b.when, d.ok, f.passes))
			if h.next == nil {
				h.next = f.next
			} else if slices.ContainsFunc(h.next, (*hop).isRouted) || slices.ContainsFunc(f.next, (*hop).isRouted) {
				h.next = slices.Concat(h.next, f.next)
			}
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
	a := p.onward
	if u == ir.CalledWorkload {
		return []*hop{a.tunnel(netip.AddrPortFrom(p.ip, p.port), p.bound[p.ip])}
	}
	cluster, exists := p.config.Clusters[u]
	if !exists {
		return p.endsHere(because(no,
			"the waypoint answers with an error, since a backend of the route cannot be used"))
	}
	hops, withheld := p.toEndpoints(cluster), p.withheld[u]
	for _, h := range hops {
		h.encrypted = cluster.TLS != nil && h.sent && !h.mutual
	}
	if hops == nil {
		hops = a.deadEnd(u.Hostname, p.port, a.noEndpoint(u, withheld))
		withheld = withheld[min(1, len(withheld)):] // The reason has the first.
	}
	for _, w := range withheld[:min(len(withheld), maxShown)] {
		hops[0].notes = append(hops[0].notes, "The waypoint leaves out an endpoint of "+u.Hostname+": "+w.Cause+".")
	}
	return hops
}

// noEndpoint says why a waypoint's cluster is empty.
func (a attempt) noEndpoint(u ir.Upstream, withheld []upstream.Withheld) decision {
	s := a.choose(a.byHost[u.Hostname])
	switch {
	case withheld != nil:
		d := because(no, "the waypoint sends nothing to %s: %s", u.Hostname, withheld[0].Cause)
		d.rules = []report.Rule{ruleOf(withheld[0].By.Kind, withheld[0].By.Key)}
		return d
	case s != nil && s.LoadBalancing.GetMode() == api.LoadBalancing_STRICT:
		local := maybe(topic{name: "an endpoint of " + s.Ref(), hint: "The answer differs from node to node."},
			verb{"on the waypoint's node admits", "on the waypoint's node does not admit"}, "the waypoint")
		return because(local, "%s has internalTrafficPolicy: Local, so traffic stays on the waypoint's node", s.Ref())
	case s != nil && len(s.members) > 0 &&
		!slices.ContainsFunc(s.members, func(w *Workload) bool { return w.Network == a.Network }):
		return because(no, "every endpoint of %s is on another network, such as %q, and a waypoint uses only its own",
			u.Hostname, s.members[0].Network)
	}
	return because(no, "the waypoint has no ready endpoint of %s for port %d", u.Hostname, u.Port)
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
		for _, e := range nearest(p.config.Endpoints[cluster.Upstream]) {
			if e.Tunnel != nil {
				hops = append(hops, a.tunnel(netip.AddrPortFrom(e.IPs[0], e.Port), e.Tunnel.Identities))
			} else {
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
