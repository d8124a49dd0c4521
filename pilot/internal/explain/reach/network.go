package reach

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// This file follows a plaintext connection through the cluster's network. There kube-proxy or a host port may change
// its destination, once.

// The range from which Kubernetes picks node ports by default.
const firstNodePort, lastNodePort = 30000, 32767

// exposed indexes [Cluster.Exposures] and the pods' host ports.
type exposed struct {
	byService      map[model.Key]*Exposure
	byExternalIP   map[netip.Addr][]*Exposure // With the IPs of load balancers.
	byBalancerHost map[string][]*Exposure
	byHostPort     map[uint16][]*Workload
	// onHost has the pods of ingress gateways that use their node's network.
	onHost []*Workload
	// unplacedIPv4 and unplacedIPv6 say whether some pod or Service has an address of that family that is not known.
	unplacedIPv4, unplacedIPv6 bool
}

func (m *Mesh) indexExposed() {
	m.exposed = exposed{
		byService: map[model.Key]*Exposure{}, byExternalIP: map[netip.Addr][]*Exposure{},
		byBalancerHost: map[string][]*Exposure{}, byHostPort: map[uint16][]*Workload{},
	}
	slices.SortFunc(m.Cluster.Exposures, func(a, b *Exposure) int { return a.Service.Compare(b.Service) })
	for _, e := range m.Cluster.Exposures {
		m.byService[e.Service] = e
		balancer := cmp.Or(e.Balancer, &Balancer{})
		for _, ip := range slices.Concat(e.ExternalIPs, balancer.IPs) {
			m.byExternalIP[ip] = append(m.byExternalIP[ip], e)
		}
		for _, name := range balancer.Hostnames {
			m.byBalancerHost[name] = append(m.byBalancerHost[name], e)
		}
	}
	for _, w := range m.Workloads {
		m.unplacedIPv4 = m.unplacedIPv4 || w.unplaced()
		if w.Ingress != nil && w.NetworkMode == api.NetworkMode_HOST_NETWORK {
			m.onHost = append(m.onHost, w)
		}
		for _, port := range w.Spec.HostPorts {
			m.byHostPort[port.Host] = append(m.byHostPort[port.Host], w)
		}
	}
	usesIPv6 := false
	for _, s := range m.Services {
		m.unplacedIPv4 = m.unplacedIPv4 || len(s.blocks) > 0 && StandIns.Contains(s.blocks[0].Addr())
		usesIPv6 = usesIPv6 || !s.Entry && len(s.blocks) > 0 &&
			(s.IpFamilies == api.IPFamilies_IPV6_ONLY || s.IpFamilies == api.IPFamilies_DUAL)
	}
	m.unplacedIPv6 = m.unplacedIPv4 && usesIPv6
}

func (w *Workload) unplaced() bool {
	return len(w.addresses) > 0 && StandIns.Contains(w.addresses[0].Addr())
}

// plaintext sends a connection with no tunnel. w is the workload that the sender takes to be at the address, or nil.
func (a attempt) plaintext(w *Workload, ip netip.Addr, port uint16) []*hop {
	if w != nil && w.Pod {
		return []*hop{a.deliver(w, ip, port, false)}
	}
	if s := a.clusterIPOwner(ip); s != nil {
		return a.byKubeProxy(s, s.LoadBalancing, ip, port, func(*Workload) bool { return true })
	}
	exposures, node := a.byExternalIP[ip], a.Cluster.Nodes[ip]
	if at := slices.IndexFunc(exposures, func(e *Exposure) bool { return a.serves(e, port) }); at >= 0 {
		if e := exposures[at]; slices.Contains(e.ExternalIPs, ip) {
			return a.enter(e, "an external IP of "+serviceRef(e.Service), ip, port, "")
		}
		return a.toBalancer(exposures[at], ip, port)
	}
	for _, pod := range a.onHost {
		onNode := slices.Contains(pod.addresses, only(ip)) || node != "" && pod.Node == node
		if onNode && pod.Ingress.portsAt(ip, port) != nil {
			return []*hop{a.deliver(pod, ip, port, false)}
		}
	}
	h := a.deliver(w, ip, port, false)
	switch {
	case node != "":
		if hops := a.toNode(node, ip, port); hops != nil {
			return hops
		}
		h.text = fmt.Sprintf("it is an address of node %s, and ztunnel enforces no policy on a node's own network",
			node)
		a.doubt(h, true)
	case exposures != nil:
		return a.deadEnd(ip.String(), port, because(no, "%s is an external address of %s, which has no TCP port %d",
			ip, serviceRef(exposures[0].Service), port))
	case h.to == nil && ip == a.dialled && !a.Cluster.UnwatchedPods[ip]:
		a.judgeStranger(h)
	}
	return []*hop{h}
}

func (m *Mesh) clusterIPOwner(ip netip.Addr) *Service {
	if at := slices.IndexFunc(m.byVIP[ip], func(s *Service) bool { return !s.Entry }); at >= 0 {
		return m.byVIP[ip][at]
	}
	return nil
}

// serves also holds for a Service whose ports the mesh does not know.
func (m *Mesh) serves(e *Exposure, port uint16) bool {
	s := m.kubernetesService(e.Service)
	return s == nil || slices.Contains(s.TCPPorts(), port)
}

// byKubeProxy sends a connection to each endpoint that kube-proxy may pick among those that are eligible.
func (a attempt) byKubeProxy(
	s *Service, balancing *api.LoadBalancing, called netip.Addr, port uint16, eligible func(*Workload) bool,
) []*hop {
	if slices.Contains(s.Datagram, port) {
		return calling(s, a.deadEnd(s.Ref(), port, because(no, "%s has no TCP port %d", s.Ref(), port)))
	}
	a.rerouted = true
	return calling(s, a.toEndpoints(s, choice{balancing, func(w *Workload) bool {
		return w.inKubernetes() && eligible(w)
	}}, called, port, func(w *Workload, ip netip.Addr, port uint16) []*hop {
		return []*hop{a.deliver(w, ip, port, false)}
	}))
}

// enter follows a connection into a Service at an external address, which via names. node is the node that was called,
// if one was.
func (a attempt) enter(e *Exposure, via string, called netip.Addr, port uint16, node string) []*hop {
	s := a.kubernetesService(e.Service)
	if s == nil {
		return a.toUnwatched(e.Service, port)
	}
	// internalTrafficPolicy does not apply here. A pod's call may go to any node's endpoint, whatever
	// externalTrafficPolicy says.
	oneNode := e.Local && node != "" && !a.is(trait{attribute: isWorkload})
	a.masked = a.masked || !e.Local
	hops := a.byKubeProxy(s, nil, called, port, func(w *Workload) bool {
		return !oneNode || w.Node == node || w.Node == ""
	})
	for _, h := range hops {
		h.via, h.masked = via, a.masked
		if oneNode && !h.sent {
			h.text += " on node " + node + ", and its externalTrafficPolicy is Local"
		} else if oneNode && h.to.Node == "" {
			h.ok = and(h.ok, maybe(topic{name: h.to.Ref, hint: unplacedHint}, runsOn, "node "+node))
		}
	}
	if a.is(trait{attribute: isCaptured}) {
		noting(hops, "ztunnel knows only a Service's cluster IPs. A call through %s leaves the mesh, and arrives in "+
			"plaintext.", via)
	}
	return hops
}

func balancerOf(e *Exposure) string { return "the load balancer of " + serviceRef(e.Service) }

// leavesNode is false if kube-proxy takes a call to the load balancer's IP straight to the pods.
func (b *Balancer) leavesNode() bool { return b.Proxies || len(b.IPs) == 0 && len(b.Hostnames) > 0 }

func (c caller) inSourceRanges(b *Balancer, v6 bool) *cond {
	if c.masked = b.leavesNode() && c.is(trait{attribute: isWorkload}); b.SourceRanges == nil {
		return yes
	}
	return anyOf(b.SourceRanges, func(block netip.Prefix) *cond { return c.from(block, v6) })
}

// toBalancer calls a Service's load balancer. ip is not valid if it is called by name.
func (a attempt) toBalancer(e *Exposure, ip netip.Addr, port uint16) []*hop {
	inRange := a.inSourceRanges(e.Balancer, ip.Is6())
	if inRange == no {
		return a.deadEnd(serviceRef(e.Service), port,
			because(no, "the caller's address is not in the loadBalancerSourceRanges of %s", serviceRef(e.Service)))
	}
	a.masked, a.balanced = e.Balancer.leavesNode(), true
	hops := a.enter(e, balancerOf(e), ip, port, "")
	for _, h := range hops {
		if h.ok == yes && inRange != yes {
			h.decision = because(yes, "depends on the loadBalancerSourceRanges of %s", serviceRef(e.Service))
		}
		h.ok = and(h.ok, inRange)
	}
	return hops
}

// toExternal calls a port of a Service at its load balancer, or else at an external IP or a node port. It returns nil
// if the Service has none of these.
func (a attempt) toExternal(service model.Key, port uint16) []*hop {
	switch e := a.byService[service]; {
	case e == nil:
		return nil
	case e.Balancer != nil:
		return a.toBalancer(e, netip.Addr{}, port)
	case e.ExternalIPs != nil:
		return a.enter(e, "an external IP of "+serviceRef(service), e.ExternalIPs[0], port, "")
	default:
		return a.enter(e, "a node port of "+serviceRef(service), netip.Addr{}, port, "")
	}
}

// toNode returns nil unless a node port or a host port surely takes the connection.
func (a attempt) toNode(node string, ip netip.Addr, port uint16) []*hop {
	for _, e := range a.Cluster.Exposures {
		for own, nodePort := range e.NodePorts {
			if nodePort == port {
				return a.enter(e, fmt.Sprintf("node port %d of %s", port, serviceRef(e.Service)), ip, own, node)
			}
		}
	}
	for _, w := range a.byHostPort[port] {
		if w.Node == node {
			if hops := a.toHostPort(w, ip, port); hops != nil {
				return hops
			}
		}
	}
	return nil
}

// toHostPort returns nil if the pod has that host port only at other addresses.
func (a attempt) toHostPort(w *Workload, ip netip.Addr, port uint16) []*hop {
	for _, p := range w.Spec.HostPorts {
		if p.Host == port && (!p.IP.IsValid() || p.IP == ip) {
			// A pod's address may be replaced on the way.
			a.rerouted, a.masked = true, a.is(trait{attribute: isWorkload})
			h := a.deliver(w, w.addressFor(ip, nil), p.Container, false)
			h.via, h.masked = fmt.Sprintf("host port %d of %s", port, w.Group), a.masked
			return []*hop{h}
		}
	}
	return nil
}

func (a attempt) toUnwatched(service model.Key, port uint16) []*hop {
	ref := serviceRef(service)
	return a.deadEnd(ref, port, because(maybe(topic{name: ref}, admits, "the caller"),
		"discoverySelectors leave namespace %s out of the mesh, so the endpoints of %s are not known",
		service.Namespace, ref))
}

var (
	// sharedSpace is the block of RFC 6598, which clusters use beside the private ones.
	sharedSpace = netip.MustParsePrefix("100.64.0.0/10")
	// reserved has the blocks that the mesh takes addresses from, and that no network routes.
	reserved = []Range{
		{netip.MustParsePrefix("240.0.0.0/4"), "in the range for ServiceEntries' automatic addresses"},
		{netip.MustParsePrefix("2001:2::/48"), "in the range for ServiceEntries' automatic addresses"},
	}
)

// judgeStranger decides a hop to an address that the user has named, and that nothing is known to have.
func (a attempt) judgeStranger(h *hop) {
	server := topic{name: "the server at " + h.ip.String()}
	for _, r := range slices.Concat(a.Cluster.Ranges, reserved) {
		if r.Block.Contains(h.ip) {
			h.decision = because(maybe(server, admits, "the caller"), "%s is %s, and what answers there is not known",
				h.ip, r.Owner)
			return
		}
	}
	if a.unplacedIPv4 && (h.ip.IsPrivate() || sharedSpace.Contains(h.ip)) || a.unplacedIPv6 && h.ip.Is6() {
		server.hint = "Name the destination as svc/NAME or deploy/NAME, or ask the cluster, without -f."
		h.decision = because(maybe(server, admits, "the caller"),
			"the files do not say which pod or Service has that address, if any")
	} else if !h.ip.IsLinkLocalUnicast() {
		a.doubt(h, !a.Cluster.AllNodes)
	}
}

// assumesOutside reports whether a hop ends outside the mesh only because an endpoint is taken at its word. A call to
// the same address would be unknown if no endpoint had the address.
func (m *Mesh) assumesOutside(h *hop) bool {
	if h.text != outsideMesh || !h.ip.IsValid() || h.to != nil && h.to.Pod || m.Cluster.UnwatchedPods[h.ip] ||
		m.Cluster.Nodes[h.ip] != "" {
		return false
	}
	direct := &hop{ip: h.ip, port: h.port, decision: decision{ok: yes}}
	attempt{Mesh: m, caller: caller{party: h.from}}.judgeStranger(direct)
	return direct.ok.settled() != yes
}

// doubt makes a hop depend on each way into the mesh whose address or port is not known, and may be the one called.
func (a attempt) doubt(h *hop, mayBeNode bool) {
	called, terms := netip.AddrPortFrom(h.ip, h.port), []*cond{h.ok}
	var suspects distinct[string]
	suspect := func(name, hint string, hops []*hop) {
		if passes := passAll(hops).settled(); passes != yes {
			suspects.add(name)
			terms = append(terms, or(not(maybe(topic{name: called.String(), hint: hint}, is, name)), passes))
		}
	}
	const hint = "The input does not have every address yet. To ask about a Service's load balancer or node port, " +
		"use external/NAME.NAMESPACE as the destination."
	for _, e := range a.Cluster.Exposures {
		// The addresses behind a hostname are not known either.
		if e.Balancer != nil && len(e.Balancer.IPs) == 0 && a.serves(e, h.port) {
			suspect(balancerOf(e), hint, a.toBalancer(e, h.ip, h.port))
		}
		for _, own := range slices.Sorted(maps.Keys(e.NodePorts)) {
			nodePort, name := e.NodePorts[own], "a node port of "+serviceRef(e.Service)
			if mayBeNode && (nodePort == h.port || nodePort == 0 && firstNodePort <= h.port && h.port <= lastNodePort) {
				suspect(name, hint, a.enter(e, name, h.ip, own, ""))
			}
		}
	}
	for _, w := range a.byHostPort[h.port] {
		if mayBeNode && (w.Node == "" || a.Cluster.Nodes[h.ip] == "") {
			suspect("a host port of "+w.Group, unplacedHint, a.toHostPort(w, h.ip, h.port))
		}
	}
	if suspects.items != nil {
		h.decision = because(and(terms...), "the input does not say whose address %s is. It may be %s, where the "+
			"caller may be refused", called, enumerate(suspects.items))
	}
}
