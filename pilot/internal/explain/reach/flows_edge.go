package reach

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// This file surveys what ingress gateways expose: for each hostname and port, the backends that a request can get to.
// A gateway sees no identity, so one caller stands for all, and a rule about addresses becomes a condition.

// servicePort is a port of a Service that leads to gateways' pods.
type servicePort struct {
	service string
	port    uint16
}

// door is one way in: a Service's port, and a pod that stands for those behind it with the same configuration.
type door struct {
	servicePort
	exposure *Exposure // Nil if the Service has only a cluster IP, and for a stand-in.
	pod      *Workload
	target   portChoice
}

// doors leaves out a stand-in for pods that the other side of a change has.
func (m *Mesh) doors(other *Mesh) (doors []door) {
	add := func(at servicePort, e *Exposure, pod *Workload, target uint16) {
		for _, port := range pod.Ingress.portsAt(pod.addressFor(netip.Addr{}, nil), target) {
			doors = append(doors, door{at, e, pod, port})
		}
	}
	for _, s := range m.Services {
		seen := map[*Ingress]bool{}
		for _, w := range s.members {
			if w.Ingress == nil || seen[w.Ingress] || !s.publishes(w) || s.Entry {
				continue
			}
			seen[w.Ingress] = true
			for _, port := range s.TCPPorts() {
				add(servicePort{s.Key(), port}, m.exposureOf(s), w, s.Target(w, port))
			}
		}
	}
	for _, site := range m.Sites {
		if site.StandIn != nil && !m.AllPods && !other.hasPodsFor(site.IstioGateways[0]) {
			for _, port := range slices.Sorted(maps.Keys(site.StandIn.Ingress.ports)) {
				add(servicePort{site.Name, port}, nil, site.StandIn, port)
			}
		}
	}
	return doors
}

// hasPodsFor reports whether some pod serves a Gateway of that name and selector.
func (m *Mesh) hasPodsFor(gateway *istiogateway.Gateway) bool {
	isSame := func(g *istiogateway.Gateway) bool { return g.ID == gateway.ID && g.Selector == gateway.Selector }
	return slices.ContainsFunc(m.Sites, func(site *Site) bool {
		return site.StandIn == nil && slices.ContainsFunc(site.IstioGateways, isSame)
	})
}

// addHostnames adds those that have routes.
func (d door) addHostnames(names map[string]bool) {
	for name, chain := range d.target.chains {
		if chain.TCP != nil {
			names[name] = true
		} else if chain.HTTP != nil {
			for host, routes := range d.pod.Ingress.tables[chain.HTTP.Table] {
				if isRouted(routes) {
					names[host] = true
				}
			}
		}
	}
}

// entranceKey tells an entrance from outside the cluster from one that only its pods have.
type entranceKey struct {
	report.Entrance
	internal bool
}

// opening is what an entrance leads to, on one side of a change.
type opening struct {
	// decision is the gateway's, before it picks a route.
	decision
	backends map[backendKey]*delivery
}

type backendKey struct {
	name string
	port uint16
}

// delivery is the requests of an entrance that get to one backend.
type delivery struct {
	service *Service
	when    []*cond
	hops    []*hop
	routes  distinct[string]
}

// open adds what a hostname at a door leads to. A client can also send the hostname as the Host alone, on the chain of
// a wider server name or on the one for plain HTTP.
func (m *Mesh) open(d door, name string, into map[entranceKey]*opening) {
	own := d.target.chains.find(name)
	for serverName := range gatewayapi.Widening(own) {
		chain := d.target.chains[serverName]
		if serverName == own && (chain.HTTP != nil || chain.TCP != nil) ||
			chain.HTTP != nil && d.pod.Ingress.routes(chain, name) {
			m.openChain(d, chain, name, into)
		}
	}
}

func (m *Mesh) openChain(d door, chain ir.EdgeChain, name string, into map[entranceKey]*opening) {
	site := d.pod.Ingress.Site
	if l := d.target.ownerOf(chain, name); l != nil && l.api != nil {
		site = SiteName(l.api.Gateway)
	} else if !d.target.hasServers {
		return
	}
	key := entranceKey{
		report.Entrance{Gateway: site, Scheme: d.target.schemeOf(chain), Hostname: name, Port: d.port},
		d.exposure == nil && !d.pod.standsIn,
	}
	p, gate := m.knock(d, chain, name)
	o := into[key]
	if o == nil {
		o = &opening{gate, map[backendKey]*delivery{}}
		into[key] = o
	} else if o.ok == no && gate.ok != no {
		o.decision = gate
	}
	switch {
	case gate.ok == no:
	case chain.HTTP == nil:
		split := chain.TCP.Split
		o.share(p, split.Backends, []string{split.Source.String()}, gate.ok)
	default:
		for _, action := range p.actions(d.pod.Ingress.tables[chain.HTTP.Table].at(name)) {
			o.follow(p, action, gate.ok)
		}
	}
}

// follow adds where an action sends its requests, and their copies.
func (o *opening) follow(p passage, action *action, admitted *cond) {
	p.taken = action.route
	when := and(admitted, or(action.matches...),
		allOf(p.interceptions(action.route), func(d decision) *cond { return d.ok }))
	o.share(p, action.route.Forward.Backends, action.sources.items, when)
	for _, mirror := range action.route.Forward.Mirrors {
		o.deliver(p, mirror.Upstream, p.toCluster(mirror.Upstream), when).routes.
			add("a mirror of " + enumerate(action.sources.items))
	}
}

// share adds the backends of one route. If one of them cannot be used or is an empty subset, the others get only some
// of what matches.
func (o *opening) share(p passage, backends []ir.Backend, sources []string, when *cond) {
	hops, fails := make([][]*hop, len(backends)), false
	for i, backend := range backends {
		if p.share = backend; !backend.Invalid {
			hops[i] = p.toCluster(backend.Upstream)
		}
		fails = fails || backend.Invalid || backend.Upstream.Subset != "" && anyOf(hops[i], (*hop).passes) == no
	}
	if fails {
		when = and(when, not(maybe(topic{name: "the traffic"}, verb{"falls to", "does not fall to"},
			"a backend of the route that fails")))
	}
	for i, backend := range backends {
		if !backend.Invalid {
			o.deliver(p, backend.Upstream, hops[i], when).routes.add(sources...)
		}
	}
}

func (o *opening) deliver(p passage, u ir.Upstream, hops []*hop, when *cond) *delivery {
	s := p.onward.serviceOf(u)
	if s == nil { // Its namespace is not in the mesh, so nothing more is known of it.
		s = &Service{Service: &api.Service{Namespace: u.Service.Key.Namespace, Hostname: u.Hostname}, Entry: true}
	}
	at := backendKey{s.Ref(), u.Port}
	if o.backends[at] == nil {
		o.backends[at] = &delivery{service: s}
	}
	b := o.backends[at]
	// One endpoint that admits the gateway is enough to expose a service.
	b.when, b.hops = append(b.when, and(when, anyOf(hops, (*hop).passes))), append(b.hops, hops...)
	for _, d := range p.interceptions(cmp.Or(p.taken, &ir.Route{})) {
		b.hops = append(b.hops, p.endsHere(d)...)
	}
	return b
}

// knock is [attempt.enterChain] for any caller and any request to a hostname.
func (m *Mesh) knock(d door, chain ir.EdgeChain, name string) (passage, decision) {
	a, before := attempt{Mesh: m, caller: caller{party: m.anyCaller(false)}}, decision{ok: yes}
	if e := d.exposure; e != nil && e.Balancer != nil {
		before = because(a.inSourceRanges(e.Balancer, false), "depends on the loadBalancerSourceRanges of %s",
			serviceRef(e.Service))
		a.masked, a.balanced = !e.Local || e.Balancer.leavesNode(), true
	} else if e != nil {
		a.masked = !e.Local
	}
	if d.pod.Captured {
		before = before.and(because(capturedGateway(d.pod), "%s is in the mesh", d.pod.Group))
	}
	if d.target.when != yes {
		before = before.and(because(d.target.when, "depends on the bind of a server"))
	}
	h, port := &hop{to: d.pod, ip: d.pod.addressFor(netip.Addr{}, nil), port: d.target.Port}, d.target.edgePort
	serverName := &name
	if chain.ServerName != port.chains.find(name) && !port.isPlain(chain) {
		serverName, before = nil, before.and(because(not(theServer.matching(ir.Exact(name))),
			"a client can ask for it under another TLS server name, of %s", chain.ServerName))
	}
	if domain, wild := strings.CutPrefix(name, gatewayapi.AnyHost); wild {
		a.request.domain = domain
		p, gate := a.enterChain(h, port, chain, name)
		return p, gate.and(before)
	}
	// A policy may name the host with or without the port, and a caller can send either.
	a.request = request{
		serverName: serverName, anyPort: true, headers: map[string]string{":authority": fmt.Sprint(name, ":", d.port)},
	}
	_, withPort := a.enterChain(h, port, chain, name)
	a.request.headers = map[string]string{":authority": name}
	p, gate := a.enterChain(h, port, chain, name)
	ok := or(gate.ok, withPort.ok)
	if gate.ok == no {
		gate = withPort
	}
	gate.ok = ok
	return p, gate.and(before)
}

// openings finds those of each side. Each is asked for the hostnames of both, since a new one takes requests from a
// wildcard.
func (s *survey) openings() (found [2]map[entranceKey]*opening) {
	doors := [2][]door{s.sides[before].doors(s.sides[after]), s.sides[after].doors(s.sides[before])}
	names := map[servicePort]map[string]bool{}
	for _, d := range slices.Concat(doors[:]...) {
		if names[d.servicePort] == nil {
			names[d.servicePort] = map[string]bool{}
		}
		d.addHostnames(names[d.servicePort])
	}
	for side, m := range s.sides {
		if found[side] = found[before]; side == after && m == s.sides[before] {
			break
		}
		found[side] = map[entranceKey]*opening{}
		for _, d := range doors[side] {
			for name := range names[d.servicePort] {
				m.open(d, name, found[side])
			}
		}
	}
	return found
}

// withExposures adds to some targets the flows that come in through gateways.
func (s *survey) withExposures(targets []report.Target) []report.Target {
	openings, index, keys := s.openings(), map[string]int{}, map[entranceKey]bool{}
	for i, target := range targets {
		index[target.Name] = i
	}
	for _, side := range openings {
		for key := range side {
			keys[key] = true
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(keys), func(a, b entranceKey) int {
		return cmp.Or(strings.Compare(a.Hostname, b.Hostname), cmp.Compare(a.Port, b.Port),
			strings.Compare(a.Scheme, b.Scheme), strings.Compare(a.Gateway, b.Gateway))
	}) {
		if key.internal && keys[entranceKey{key.Entrance, false}] {
			continue
		}
		sides, backends := [2]*opening{openings[before][key], openings[after][key]}, map[backendKey]*Service{}
		for _, o := range sides {
			for at, b := range cmp.Or(o, &opening{}).backends {
				backends[at] = b.service
			}
		}
		for _, at := range slices.SortedFunc(maps.Keys(backends), func(a, b backendKey) int {
			return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.port, b.port))
		}) {
			if _, has := index[at.name]; !has {
				service := backends[at]
				index[at.name], targets = len(targets), append(targets,
					report.Target{Name: at.name, Namespace: service.Namespace, Workload: service.soleGroup()})
			}
			target := &targets[index[at.name]]
			target.Flows = append(target.Flows, s.exposureFlows(key, at, sides)...)
		}
	}
	return targets
}

// exposureFlows compares what gets from an entrance to a backend on the two sides. An opening may be nil.
func (s *survey) exposureFlows(key entranceKey, at backendKey, sides [2]*opening) (flows []report.Flow) {
	var deliveries [2]*delivery
	ok := [2]*cond{no, no}
	for side, o := range sides {
		if o != nil && o.backends[at] != nil {
			deliveries[side], ok[side] = o.backends[at], or(o.backends[at].when...)
		}
	}
	add := func(change report.Change, when *cond, side int) {
		words := s.condition(when)
		if words == nil {
			return
		}
		f := report.Flow{
			Change: change, From: report.Sources{Names: []string{report.Internet}}, Ports: []uint16{at.port},
			Condition: *words, Entrance: &key.Entrance,
		}
		if key.internal {
			f.From.Names = []string{report.Everyone}
		}
		f.Reason, f.Rules = sides[after].explain(deliveries[after], change)
		walk(deliveries[side].hops, func(h *hop) {
			f.Plaintext = f.Plaintext || h.sent && !h.mutual && !h.encrypted && change != report.Closed
			if h.waypoint {
				f.Via = h.to.Group
			}
		})
		flows = append(flows, f)
	}
	if !ok[before].equal(ok[after]) {
		add(report.Closed, and(ok[before], not(ok[after])), before)
		add(report.Opened, and(ok[after], not(ok[before])), after)
	}
	if s.kept {
		add(report.Kept, and(ok[before], ok[after]), after)
	}
	return flows
}

// explain gives the reason for a flow, from how things are after the change. Both o and b may be nil.
func (o *opening) explain(b *delivery, change report.Change) (string, []report.Rule) {
	switch {
	case o == nil:
		return "the gateway no longer takes this hostname and port from these callers", nil
	case o.ok == no:
		return "at the gateway, " + o.reason(), o.cited()
	case b == nil:
		return "no route leads there any more", nil
	}
	reason, rules := "by "+enumerate(b.routes.items), []report.Rule(nil)
	if o.ok != yes || o.rules != nil {
		reason, rules = reason+"; at the gateway, "+o.reason(), o.cited()
	}
	ok := passAll(b.hops)
	if ok == no && change != report.Closed { // The flow is the requests that get through.
		ok = yes
	}
	if h := deciding(b.hops, ok); (h.ok != yes || h.rules != nil) && (!h.from.standsIn || !h.ok.equal(o.ok)) {
		reason, rules = reason+"; behind it, "+h.reason(), slices.Concat(rules, h.cited())
	}
	return reason, rules
}
