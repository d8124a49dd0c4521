package reach

import (
	"fmt"
	"net/netip"
	"slices"

	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// TunnelPort is where HBONE arrives.
const TunnelPort = 15008

// ztunnelPorts are those that ztunnel listens on in a pod, and lets nobody call.
var ztunnelPorts = []uint16{15001, 15006, TunnelPort}

const (
	toItself    = "a pod's calls to its own address are not captured"
	outsideMesh = "it is outside the mesh, so no policy applies"
)

// hop is one leg of a connection, or the place where it ends without one.
type hop struct {
	from *party
	to   *Workload // If it is nil, name says where the hop leads.
	name string
	ip   netip.Addr
	port uint16
	// sent is false if the caller's side finds nowhere to send it.
	sent, mutual, waypoint bool
	// encrypted marks the TLS that a proxy adds on the way to an endpoint with no tunnel.
	encrypted bool
	// service is the one that was called, at a first hop. Route is the one that was taken, behind a proxy.
	service *Service
	route   *routeGroup
	// subset is the one that the route has picked the endpoint from.
	subset string
	decision
	// unresolved marks a hostname that only DNS can explain, and noSuchName one that the cluster's DNS does not have.
	unresolved, noSuchName bool
	// canonical names the Service whose hostname was called, at the first of a call's hops.
	canonical string
	// via is the external address that leads to the hop. masked is as in [caller].
	via    string
	masked bool

	// called is the address that a waypoint is asked for, and http whether it reads requests there.
	called netip.AddrPort
	http   bool
	// checksTokens means that a RequestAuthentication applies at the waypoint.
	checksTokens bool
	// standing is set at a waypoint, for an attempt with pastRefusals.
	standing Standing
	// request is as it arrives at a waypoint or a gateway.
	request request
	// edge is set if an ingress gateway decides the hop.
	edge *edgeVisit
	// skips is the service whose waypoint a gateway skips with this hop.
	skips *Service
	next  []*hop
	// beyond has the hops that would be next if a policy admitted the request. It is set only at or behind a gateway.
	beyond []*hop
	// onward says whether what follows a proxy lets the connection through.
	onward *cond
}

// target names where the hop leads.
func (h *hop) target() string {
	if h.to != nil {
		return h.to.Ref
	}
	return h.name
}

// passes says whether the connection gets through this hop and all that follow it.
func (h *hop) passes() *cond {
	if h.onward == nil {
		return h.ok
	}
	return and(h.ok, h.onward)
}

// passAll is the verdict on a connection that may take any of the hops.
func passAll(hops []*hop) *cond { return allOf(hops, (*hop).passes) }

// attempt is one caller's attempt at a connection.
type attempt struct {
	*Mesh
	caller
	request request
	// forwarded keeps what waypoints do with the request, for other callers' attempts. It may be nil.
	forwarded map[forwardingKey]forwarding

	// onePod means that the caller does not stand for a class of callers.
	onePod bool
	// dialled is an address that may be anyone's, since nothing in the mesh has led to it.
	dialled netip.Addr
	// byProxy means that a waypoint, a gateway or ztunnel makes the connection, so that nothing captures it.
	byProxy bool
	// rerouted means that the network has changed the destination.
	rerouted bool
	// balanced means that the connection has come through a Service's load balancer.
	balanced bool
	// pastRefusals follows a call through a waypoint that refuses it.
	pastRefusals bool
	// proxies counts the waypoints and gateways that the connection has passed.
	proxies int
}

// noting adds a note to some hops, of which there is at least one.
func noting(hops []*hop, format string, args ...any) []*hop {
	hops[0].notes = slices.Insert(slices.Clip(hops[0].notes), 0, fmt.Sprintf(format, args...))
	return hops
}

// dial is [attempt.toAddress], with what depends on the very pod that calls. meant is the workload that was named.
func (a attempt) dial(ip netip.Addr, port uint16, meant ...*Workload) []*hop {
	if d, local := a.staysLocal(ip, port); local {
		return []*hop{{
			from: a.party, to: a.workloadAt(ip), name: ip.String(), ip: ip, port: port, sent: d.ok == yes, decision: d,
		}}
	} else if len(meant) > 0 {
		return a.toWorkload(meant[0], port)
	}
	a.dialled = ip
	return a.toAddress(ip, port)
}

// staysLocal decides a connection that does not leave the caller's pod or node.
func (a attempt) staysLocal(ip netip.Addr, port uint16) (_ decision, local bool) {
	from, to, loopback := a.party.workload, a.workloadAt(ip), ip.IsLoopback() || ip.IsUnspecified()
	onHost := a.onePod && from != nil && from.Pod && from.NetworkMode == api.NetworkMode_HOST_NETWORK
	switch {
	case ip.IsMulticast():
		return because(no, "%s is a multicast address, which TCP cannot connect to", ip), true
	case loopback && onHost:
	case loopback && slices.Contains(ztunnelPorts, port) && a.is(trait{attribute: isCaptured}):
		return because(no, "port %d is ztunnel's own", port), true
	case loopback:
		return because(yes, "a loopback connection stays with the caller, so no policy applies"), true
	case !a.onePod || a.byProxy || from == nil:
	case to != nil && a.is(itself{to}):
		return because(yes, toItself), true
	case to != nil && onHost && to.Captured && to.Node != "" && a.is(trait{onNode, to.Node}):
		return because(yes, "a connection from a pod's own node bypasses policy, as kubelet's probes do"), true
	case !from.Pod || from.unplaced() || StandIns.Contains(ip) || onHost:
	case ip.Is6() && !a.is(trait{attribute: hasIPv6}):
		return because(no, "%s has no IPv6 address, so it cannot call %s", from.Ref, ip), true
	case ip.Is4() && !a.is(trait{attribute: hasIPv4}):
		return because(no, "%s has no IPv4 address, so it cannot call %s", from.Ref, ip), true
	}
	return decision{}, false
}

// itself asks whether a party is the very pod that is called.
type itself struct{ workload *Workload }

func (i itself) ask(p *party) outcome {
	return outcomeOf(p.workload == i.workload && !i.workload.Template)
}

func (a attempt) deadEnd(name string, port uint16, d decision) []*hop {
	return []*hop{{from: a.party, name: name, port: port, decision: d}}
}

func calling(s *Service, hops []*hop) []*hop {
	for _, h := range hops {
		h.service = s
	}
	return hops
}

// toWorkload calls a workload at its own address.
func (a attempt) toWorkload(w *Workload, port uint16) []*hop {
	hops := a.toAddress(a.callable(w.addresses), port)
	if h := hops[0]; h.to == nil && h.sent { // It shares its node's address.
		h.to = w
	}
	return hops
}

// toAddress follows the caller's ztunnel, or the cluster's own routing if it has none.
func (a attempt) toAddress(ip netip.Addr, port uint16) []*hop {
	w := a.workloadAt(ip)
	if a.byProxy || !a.is(trait{attribute: isCaptured}) {
		if a.byProxy || !a.is(trait{attribute: isWaypoint}) {
			return a.plaintext(w, ip, port)
		} else if s := a.clusterIPOwner(ip); s != nil {
			return calling(s, a.toEndpoints(s, s.choice(), ip, port, a.send))
		}
		return a.send(w, ip, port)
	}

	// ztunnel looks for a waypoint with workloads first, and for an upstream with services first.
	s, called := a.serviceAt(a.caller, ip), netip.AddrPortFrom(ip, port)
	direct := func(to *Workload, ip netip.Addr, port uint16) []*hop {
		switch {
		case !a.is(trait{onNetwork, to.Network}):
			return a.acrossNetworks(to, port)
		case w != nil && to.Waypoint != nil && !a.behind(to.Waypoint):
			return a.toWaypoint(to.Waypoint, called)
		}
		return a.send(to, ip, port)
	}
	switch {
	case w == nil && s != nil && len(s.Waypoints()) > 0:
		var hops []*hop
		for _, waypoint := range s.Waypoints() {
			hops = append(hops, a.toWaypoint(waypoint, called)...)
		}
		return calling(s, hops)
	case s != nil && s.passthrough():
		return calling(s, a.plaintext(w, ip, port))
	case s != nil:
		return calling(s, a.toEndpoints(s, s.choice(), ip, port, direct))
	case w != nil:
		return direct(w, ip, port)
	}
	return a.plaintext(nil, ip, port)
}

// choice is ztunnel's.
func (s *Service) choice() choice {
	return choice{s.LoadBalancing, func(*Workload) bool { return true }}
}

// send connects to a workload as a proxy does: through a tunnel, if the workload takes one. w may be nil.
func (a attempt) send(w *Workload, ip netip.Addr, port uint16) []*hop {
	switch {
	case w != nil && w.tunnels():
		return []*hop{a.deliver(w, ip, port, true)}
	case w == nil || ip.IsValid():
		return a.plaintext(w, ip, port)
	}
	if hops := a.lookUp(w.Hostname, a.Install.Namespace, port); !hops[0].unresolved {
		return hops
	}
	return []*hop{a.deliver(w, ip, port, false)}
}

// workloadAt returns the workload that has an address on the caller's network, or nil.
func (a attempt) workloadAt(ip netip.Addr) *Workload {
	for _, network := range a.networks {
		if w := a.byAddress[networkAddress{network, ip}]; w != nil &&
			(len(a.networks) == 1 || a.is(trait{onNetwork, network})) {
			return w
		}
	}
	return nil
}

// behind reports whether the caller is itself the waypoint, running behind a ztunnel.
func (a attempt) behind(waypoint *api.GatewayAddress) bool {
	s := a.gatewayService(waypoint)
	return s != nil && a.is(memberOf{s.Key()})
}

func (a attempt) toEndpoints(
	s *Service, how choice, vip netip.Addr, port uint16, send func(*Workload, netip.Addr, uint16) []*hop,
) (hops []*hop) {
	if findPort(s.Ports, port) == nil {
		return a.deadEnd(s.Ref(), port, because(no, "%s has no TCP port %d", s.Ref(), port))
	}
	endpoints, placed := s.endpoints(a.caller, choice{how.balancing, func(w *Workload) bool {
		return s.Target(w, port) != 0 && how.usable(w)
	}})
	if len(endpoints) == 0 && how.balancing.GetMode() == api.LoadBalancing_STRICT {
		return a.deadEnd(s.Ref(), port,
			because(no, "%s has no ready endpoint for port %d on the caller's node", s.Ref(), port))
	} else if len(endpoints) == 0 {
		return a.deadEnd(s.Ref(), port, because(no, "%s has no ready endpoint for port %d", s.Ref(), port))
	}
	for _, w := range endpoints {
		ip := w.addressFor(vip, s)
		if !ip.IsValid() && w.Hostname == "" && w.NetworkGateway == nil {
			hops = append(hops, a.deadEnd(w.Ref, port, because(no, "%s has no address of the service's IP family",
				w.Ref))...)
		} else {
			hops = append(hops, send(w, ip, s.Target(w, port))...)
		}
	}
	for _, h := range hops {
		h.ok = and(h.ok, placed)
	}
	return hops
}

func (a attempt) acrossNetworks(w *Workload, port uint16) []*hop {
	if w.NetworkGateway == nil {
		return a.deadEnd(w.Ref, port, because(no, "%s is on network %q, which has no gateway", w.Ref, w.Network))
	}
	return []*hop{{from: a.party, to: w, port: port, sent: true, mutual: true, decision: because(
		maybe(foreign("network "+w.Network), admits, "the caller"),
		"it goes through the gateway of network %q, which this control plane does not configure", w.Network)}}
}

// deliver sends a connection to an address. W is the workload that the sender takes to be there, or nil.
func (a attempt) deliver(w *Workload, ip netip.Addr, port uint16, mutual bool) *hop {
	// An entry or a slice may give a pod's address, and it is then the pod's ztunnel that answers.
	if w != nil && !w.Pod {
		if pod := a.byAddress[networkAddress{w.Network, ip}]; pod != nil && pod.Pod &&
			(pod.Captured || pod.Ingress != nil) {
			w = pod
		}
	}
	h := &hop{from: a.party, to: w, ip: ip, port: port, sent: true, mutual: mutual}
	switch {
	case w == nil:
		h.name, h.decision = ip.String(), decision{ok: yes, text: outsideMesh}
	case w.Captured && !mutual && !a.rerouted && a.is(trait{attribute: isCaptured}) && a.is(itself{w}):
		h.decision = because(yes, toItself)
	case w.Captured && slices.Contains(ztunnelPorts, port):
		h.decision = because(no, "port %d is ztunnel's own", port)
	case w.Captured:
		h.decision = w.admit(arrival{a.caller, mutual, ip, port})
	case mutual:
		h.decision = because(maybe(foreign(w.Group), admits, "the caller"),
			"%s terminates HBONE itself, so ztunnel enforces no policy for it", w.Group)
	default:
		h.decision = decision{ok: yes, text: outsideMesh}
	}
	if w != nil && w.Ingress != nil && h.ok != no && (w.Captured || !mutual) {
		a.throughGateway(h)
	}
	return h
}

// toWaypoint tunnels a connection to each pod of a waypoint that the caller's ztunnel may pick.
func (a attempt) toWaypoint(gateway *api.GatewayAddress, called netip.AddrPort) (hops []*hop) {
	pods, port := a.GatewayPods(gateway), uint16(gateway.HboneMtlsPort)
	if own := a.gatewayService(gateway); own != nil {
		pods, _ = own.endpoints(a.caller, choice{own.LoadBalancing, func(w *Workload) bool {
			return own.Target(w, port) != 0 || w.ApplicationTunnel != nil
		}})
	}
	if len(pods) == 0 {
		return a.deadEnd(gatewayName(gateway), port, because(no, "waypoint %s has no ready pod", gatewayName(gateway)))
	}
	for _, w := range pods {
		if !a.is(trait{onNetwork, w.Network}) {
			hops = append(hops, a.acrossNetworks(w, port)...)
			continue
		}
		hops = append(hops, a.toWaypointPod(w, gatewayName(gateway), port, called))
	}
	return hops
}

func (a attempt) toWaypointPod(w *Workload, name string, port uint16, called netip.AddrPort) *hop {
	h := &hop{
		from: a.party, to: w, ip: w.addressFor(called.Addr(), nil), port: port, sent: true, mutual: true,
		waypoint: true, called: called, request: a.request,
	}
	if config := a.Waypoints[w.Gateway]; config != nil && !w.Captured {
		a.through(config, h)
	} else {
		h.decision = because(maybe(foreign("waypoint "+name), admits, "the caller"),
			"this control plane does not configure the waypoint")
	}
	return h
}
