package reach

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// Leg is a hop between pods, for those who know more about the network than the mesh does. From is nil outside the
// cluster.
type Leg struct {
	From, To *Workload
	// FromIP is not valid if it is not known.
	FromIP netip.Addr
	// Tunnel says that it travels to [TunnelPort], and not to Port.
	Tunnel bool
	Port   uint16
}

// Check answers a query. Namespace is that of a name that gives none. Remark adds notes about each leg.
func (m *Mesh) Check(query report.Query, namespace string, remark func(Leg) []string) (*report.Reach, error) {
	if query.Port == 0 {
		return nil, errors.New("the destination needs a port")
	}
	given := namespace
	sources, err := m.source(query.Source, namespace)
	if err != nil {
		return nil, err
	}
	if w := sources[0].workload; w != nil {
		if !strings.Contains(query.Destination, "/") {
			namespace = w.Namespace // A short hostname is looked up from the caller.
		}
		query.Source = w.Ref
		if len(sources) > 1 {
			query.Source = w.Group
		}
	}
	call, name, err := m.destination(query.Destination, namespace, query.Port)
	if err != nil {
		return nil, err
	}
	outside := sources[0].workload == nil
	// A caller outside that asks for a loopback address means a gateway on its own machine, or a forwarded port.
	toGateway := query.Gateway != "" || outside && isLoopback(name) ||
		outside && (query.Scheme != "" || sources[0].anywhere) && m.isOutsideName(name)
	if toGateway {
		site, err := m.chooseGateway(query, name, given)
		if err != nil {
			return nil, err
		} else if site != nil {
			query.Gateway = site.Name
		}
		call = func(a attempt) []*hop { return a.toSite(site, name, query.Port) }
	}
	request := newRequest(query)

	// A replica that answers an earlier one's probes alike has its fate, and is not shown.
	var hops []*hop
	var tried [][]answered
	forwarded := map[forwardingKey]forwarding{}
	for _, p := range sources {
		if slices.ContainsFunc(tried, func(probes []answered) bool { return p.answersAlike(probes) }) {
			continue
		}
		var probes []answered
		from := caller{party: p, record: func(q probe, o outcome) { probes = append(probes, answered{q, o}) }}
		a := attempt{Mesh: m, caller: from, request: request, forwarded: forwarded, onePod: true}
		hops = append(hops, call(a)...)
		tried = append(tried, probes)
	}
	if hops[0].noSuchName && hops[0].name == name && m.byHost[name] == nil {
		return nil, m.noSuchName(name)
	}
	switch {
	case !toGateway && query.Scheme == "":
		query.Destination = cmp.Or(hops[0].canonical, name)
	case strings.HasSuffix(query.Destination, "."): // A client leaves the dot in the Host.
		query.Destination = name + "."
	default:
		query.Destination = name
	}
	if hops[0].unresolved && hops[0].name == name && hops[0].notes == nil {
		if sites := m.gatewaysFor(m.Sites, query, name); sites != nil {
			noting(hops, "Gateway %s has a listener for %s. If DNS leads there, add --gateway %s.", sites[0], name,
				sites[0].Name)
		} else if best := m.closestService(name, namespace); best != "" {
			noting(hops, "The cluster has no Service called %s. Did you mean %s?", name, best)
		}
	}

	return m.answer(query, request, hops, remark), nil
}

// answer puts the hops of a query into words.
func (m *Mesh) answer(query report.Query, request request, hops []*hop, remark func(Leg) []string) *report.Reach {
	ok := passAll(hops).settled()
	answer := &report.Reach{
		Query: query, Verdict: ok.verdict(), Condition: ok.condition(), Reason: deciding(hops, ok).reason(),
		Hops: describe(hops),
	}
	if s := hops[0].service; s != nil && hops[0].via == "" {
		answer.Service = s.Hostname
	}
	var notes distinct[string]
	var fixes fixList
	walk(hops, func(h *hop) {
		if len(notes.items) < maxNotes {
			notes.add(m.notes(h, query)...)
		}
		if h.sent && h.to != nil && h.to.Pod && !h.from.standsIn {
			leg := Leg{From: h.from.workload, To: h.to, Tunnel: h.mutual, Port: h.port}
			if address := h.from.address(h.ip.Is6()); address.IsSingleIP() && !StandIns.Contains(address.Addr()) &&
				!h.masked {
				leg.FromIP = address.Addr()
			}
			notes.add(remark(leg)...)
		}
		if h.ok != no || ok == yes {
			return
		}
		h.walkBeyond(func(h *hop) { // A default-deny also refuses each proxy at its next hop.
			notes.add(h.skipNotes()...)
			if h.ok == no && len(fixes.items) < maxNotes {
				fixes.addFor(h, m.fixes(h, request))
			}
		})
	})
	answer.Notes, answer.Fixes = notes.first(maxNotes), fixes.headed()
	return answer
}

// walkBeyond visits a hop that is refused, and all that would follow if policies admitted the request at each.
func (h *hop) walkBeyond(visit func(*hop)) {
	visit(h)
	walk(h.beyond, func(next *hop) { next.walkBeyond(visit) })
}

// maxNotes is how many notes an answer has, and how many fixes. maxRoutes is for how many groups of routes it shows
// the hops behind a waypoint.
const (
	maxNotes  = 12
	maxRoutes = 8
)

type answered struct {
	probe   probe
	outcome outcome
}

func (p *party) answersAlike(probes []answered) bool {
	return !slices.ContainsFunc(probes, func(a answered) bool { return a.probe.ask(p) != a.outcome })
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func walk(hops []*hop, visit func(*hop)) {
	for _, h := range hops {
		visit(h)
		walk(h.next, visit)
	}
}

// deciding returns the hop that best explains a verdict.
func deciding(hops []*hop, ok *cond) (best *hop) {
	score := func(h *hop) int {
		switch {
		case ok == no && h.ok == no, ok.op != constant && h.ok.op != constant:
			return 3
		case ok != yes && h.ok != yes:
			return 2
		case h.ground == allowedBy:
			return 1
		}
		return 0
	}
	walk(hops, func(h *hop) {
		if best == nil || score(h) > score(best) {
			best = h
		}
	})
	return best
}

// abridge keeps the hops of a few groups of routes, and counts the routes that it leaves out. The groups that refuse
// are the first to be kept.
func abridge(hops []*hop) (kept []*hop, routes int) {
	var groups distinct[*routeGroup]
	for _, h := range hops {
		groups.add(h.route)
	}
	if len(groups.items) <= maxRoutes {
		return hops, 0
	}
	rank := map[report.Verdict]int{report.Unknown: 1, report.Allowed: 2}
	slices.SortStableFunc(groups.items, func(a, b *routeGroup) int {
		return rank[a.passes.verdict()] - rank[b.passes.verdict()]
	})
	for _, g := range groups.items[maxRoutes:] {
		routes += len(g.matches)
	}
	return slices.DeleteFunc(slices.Clone(hops), func(h *hop) bool {
		return h.route != nil && !slices.Contains(groups.first(maxRoutes), h.route)
	}), routes
}

func describe(hops []*hop) []report.Hop {
	var out []report.Hop
	routes := map[*routeGroup]string{}
	for _, h := range hops {
		if _, named := routes[h.route]; !named {
			routes[h.route] = h.route.String()
		}
		next, moreRoutes := abridge(h.next)
		d := report.Hop{
			From: h.from.name, To: h.target(), Port: h.port, Waypoint: h.waypoint, Route: routes[h.route], Via: h.via,
			Verdict: h.ok.settled().verdict(), Reason: h.reason(), Rules: h.cited(), Next: describe(next),
			MoreRoutes: moreRoutes, Gateway: h.edge != nil, Status: h.status, Subset: h.subset,
		}
		if h.edge != nil && h.edge.listener != nil {
			d.Listener = h.edge.listener.name
		}
		if h.ip.IsValid() && !StandIns.Contains(h.ip) {
			d.Address = h.ip.String()
		}
		switch {
		case h.mutual:
			d.Transport, d.Identity = report.MutualTLS, h.from.identity.principal
		case h.encrypted:
			d.Transport = report.TLS
		case h.sent:
			d.Transport = report.Plaintext
		}
		out = append(out, d)
	}
	return out
}

// notes says what a user may not expect of a hop.
func (m *Mesh) notes(h *hop, query report.Query) (notes []string) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	notes = append(h.skipNotes(), h.notes...)
	from, to := h.from.workload, h.to
	if from != nil && from.IsProxy() && h.mutual && h.ok == no && h.ground != circumstance {
		note("%s sees the identity of the %s, not that of the caller. Its policies must allow %s.", to.Group,
			from.role(),
			from.Principal())
	}
	if h.edge != nil {
		return append(notes, m.edgeNotes(h)...)
	}
	first := from == nil || !from.IsProxy()
	if first && !h.from.captured && h.sent && !h.from.anywhere {
		if from == nil {
			note("%s is not the address of a known workload, so the caller has no identity. "+
				"A load balancer or a node on the way may replace its address.", h.from.name)
		} else {
			note("%s is not in the mesh, so it sends plaintext and has no identity.", from.Group)
		}
	}
	if from != nil && from.Pod && from.NetworkMode == api.NetworkMode_HOST_NETWORK && to != nil && to.Captured &&
		h.ground != circumstance {
		note("%s uses its node's network. This answer is for destinations on other nodes. "+
			"On the same node it bypasses policy, as kubelet's probes do.", from.Group)
	}
	if s := h.service; s != nil && len(s.Waypoints()) > 0 && !h.waypoint && h.sent {
		note("This connection does not pass through the waypoint of %s, so that waypoint's policies and routes do "+
			"not apply.", s.Ref())
	}
	if s := h.service; s != nil && len(s.blocks) == 0 && h.via == "" {
		note("%s is headless: DNS gives its endpoints' own addresses, so the port is not mapped.", s.Ref())
	}
	if first && !h.waypoint && h.sent && (query.Method != "" || query.Path != "" || len(query.Headers) > 0 ||
		query.NoToken) {
		note("No waypoint is on this path, so nothing looks at the method, path, headers or token.")
	}
	if m.assumesOutside(h) {
		note("The endpoint %s is assumed to be outside the mesh. If that address leads to a pod in the mesh, the "+
			"pod's policies apply.", h.ip)
	}
	if to == nil || !h.sent {
		return notes
	}
	if to.Hostname != "" && !h.ip.IsValid() {
		note("The address of %s comes from DNS, and is assumed to be outside the mesh.", to.Hostname)
	}
	if to.Status != api.WorkloadStatus_HEALTHY {
		note("%s is not ready.", to.Ref)
	}
	if h.waypoint {
		return notes
	}
	if policies := slices.Concat(to.guard.deny, to.guard.allow); !to.Captured && len(policies) > 0 && to.Pod {
		note("%s is not in the mesh, so %s is not enforced for it.", to.Group,
			to.origin(policies[0], len(policies[0].Groups)))
	} else if to.Captured {
		for _, p := range policies {
			for _, text := range p.Notes {
				note("%s: %s", p.Origin, text)
			}
		}
	}
	return notes
}
