package reach

import (
	"net/netip"
	"slices"

	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// TunnelPort is where HBONE arrives.
const TunnelPort = 15008

// ztunnelPorts are those that ztunnel listens on in a pod, and lets nobody call.
var ztunnelPorts = []uint16{15001, 15006, TunnelPort}

const toItself = "a pod's calls to its own address are not captured"

// hop is one leg of a connection, or the place where it ends without one.
type hop struct {
	from *party
	to   *Workload // If it is nil, name says where the hop leads.
	name string
	ip   netip.Addr
	port uint16
	// sent is false if the caller's side finds nowhere to send it.
	sent, mutual, waypoint bool
	// encrypted marks the TLS that a waypoint adds on the way to an endpoint with no tunnel.
	encrypted bool
	// service is the one that was called, at a first hop. Route is the one that was taken, behind a waypoint.
	service *Service
	route   *routeGroup
	decision
	// unresolved marks a hostname that only DNS can explain.
	unresolved bool

	// called is the address that a waypoint is asked for, and http whether it reads requests there.
	called netip.AddrPort
	http   bool
	next   []*hop
	// onward says whether what follows a waypoint lets the connection through.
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
	// forwarded keeps what waypoints do with the request, for other callers' attempts.
	forwarded map[forwardingKey]forwarding
}

func (a attempt) deadEnd(name string, port uint16, d decision) []*hop {
	return []*hop{{from: a.party, name: name, port: port, decision: d}}
}

// toHost calls a hostname, which is a service's if the mesh knows it.
func (a attempt) toHost(hostname string, port uint16) []*hop {
	rivals := a.byHost[hostname]
	if !a.is(trait{attribute: isCaptured}) { // The cluster's DNS knows no ServiceEntry.
		rivals = slices.DeleteFunc(slices.Clone(rivals), func(s *Service) bool { return s.Entry })
	}
	s := a.choose(rivals)
	if _, inCluster := a.Install.ServiceAt(hostname); s == nil && inCluster {
		return a.deadEnd(hostname, port, because(no, "there is no such Service"))
	}
	var hops []*hop
	switch {
	case s == nil, s.Entry && len(s.blocks) == 0 && s.passthrough():
		hops = a.deadEnd(hostname, port,
			because(maybe(topic{
				name: "the server that DNS gives for " + hostname,
				hint: "can-reach makes no DNS queries. Look the name up, and ask about the IP address.",
			}, admits, "the caller"),
				"the mesh has no address for it, so it goes wherever DNS says, and no policy applies outside the mesh"))
		hops[0].unresolved = true
		return hops
	case len(s.blocks) > 0:
		hops = a.toAddress(a.callable(s.blocks), port)
	default:
		hops = a.toHeadless(s, port)
	}
	return hops
}

// toHeadless follows DNS, which gives the members' own addresses. So the port is not mapped.
func (a attempt) toHeadless(s *Service, port uint16) (hops []*hop) {
	for _, w := range s.members {
		if len(w.addresses) > 0 && (w.Status == api.WorkloadStatus_HEALTHY ||
			s.LoadBalancing.GetHealthPolicy() == api.LoadBalancing_ALLOW_ALL) {
			hops = append(hops, a.toWorkload(w, port)...)
		}
	}
	if hops == nil {
		hops = a.deadEnd(s.Ref(), port, because(no, "%s has no ready endpoint", s.Ref()))
	}
	return calling(s, hops)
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
	if !a.is(trait{attribute: isCaptured}) {
		tunnels := a.is(trait{attribute: isWaypoint})
		if i := slices.IndexFunc(a.byVIP[ip], func(s *Service) bool { return !s.Entry }); i >= 0 {
			return calling(a.byVIP[ip][i],
				a.toEndpoints(a.byVIP[ip][i], ip, port, func(w *Workload, ip netip.Addr, port uint16) []*hop {
					return []*hop{a.deliver(w, ip, port, tunnels && w.tunnels())}
				}))
		}
		return []*hop{a.deliver(w, ip, port, tunnels && w != nil && w.tunnels())}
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
		return []*hop{a.deliver(to, ip, port, to.tunnels())}
	}
	switch {
	case w == nil && s != nil && len(s.Waypoints()) > 0:
		var hops []*hop
		for _, waypoint := range s.Waypoints() {
			hops = append(hops, a.toWaypoint(waypoint, called)...)
		}
		return calling(s, hops)
	case s != nil && s.passthrough():
		return calling(s, []*hop{a.deliver(w, ip, port, false)})
	case s != nil:
		return calling(s, a.toEndpoints(s, ip, port, direct))
	case w != nil:
		return direct(w, ip, port)
	}
	return []*hop{a.deliver(nil, ip, port, false)}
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
	s *Service, vip netip.Addr, port uint16, send func(*Workload, netip.Addr, uint16) []*hop,
) (hops []*hop) {
	if findPort(s.Ports, port) == nil || slices.Contains(s.Datagram, port) && !a.is(trait{attribute: isCaptured}) {
		return a.deadEnd(s.Ref(), port, because(no, "%s has no TCP port %d", s.Ref(), port))
	}
	endpoints, placed := s.endpoints(a.caller, func(w *Workload) bool { return s.Target(w, port) != 0 })
	if len(endpoints) == 0 && s.LoadBalancing.GetMode() == api.LoadBalancing_STRICT {
		return a.deadEnd(s.Ref(), port,
			because(no, "%s has no ready endpoint for port %d on the caller's node", s.Ref(), port))
	} else if len(endpoints) == 0 {
		return a.deadEnd(s.Ref(), port, because(no, "%s has no ready endpoint for port %d", s.Ref(), port))
	}
	for _, w := range endpoints {
		ip := w.addressFor(vip, s)
		if !ip.IsValid() && w.Hostname == "" && w.NetworkGateway == nil {
			hops = append(hops, a.deadEnd(w.Ref, port, because(no, "it has no address of the service's IP family"))...)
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
		return a.deadEnd(w.Ref, port, because(no, "it is on network %q, which has no gateway", w.Network))
	}
	return []*hop{{from: a.party, to: w, port: port, sent: true, mutual: true, decision: because(
		maybe(foreign("network "+w.Network), admits, "the caller"),
		"it goes through the gateway of network %q, which this control plane does not configure", w.Network)}}
}

// deliver sends a connection to an address. W is the workload that the sender takes to be there, or nil.
func (a attempt) deliver(w *Workload, ip netip.Addr, port uint16, mutual bool) *hop {
	// An entry or a slice may give a pod's address, and it is then the pod's ztunnel that answers.
	if w != nil && !w.Pod {
		if pod := a.byAddress[networkAddress{w.Network, ip}]; pod != nil && pod.Pod && pod.Captured {
			w = pod
		}
	}
	h := &hop{from: a.party, to: w, ip: ip, port: port, sent: true, mutual: mutual}
	switch {
	case w == nil:
		h.name, h.decision = ip.String(), decision{ok: yes, text: "it is outside the mesh, so no policy applies"}
	case w.Captured && !mutual && a.is(trait{attribute: isCaptured}) && a.is(itself{w}):
		h.decision = because(yes, toItself)
	case w.Captured && slices.Contains(ztunnelPorts, port):
		h.decision = because(no, "port %d is ztunnel's own", port)
	case w.Captured:
		h.decision = w.admit(arrival{a.caller, mutual, ip, port})
	case mutual:
		h.decision = because(maybe(foreign(w.Group), admits, "the caller"),
			"it ends the tunnel itself, so ztunnel enforces no policy for it")
	default:
		h.decision = decision{ok: yes, text: "it is outside the mesh, so no policy applies"}
	}
	return h
}

// toWaypoint tunnels a connection to each pod of a waypoint that the caller's ztunnel may pick.
func (a attempt) toWaypoint(gateway *api.GatewayAddress, called netip.AddrPort) (hops []*hop) {
	pods, port := a.GatewayPods(gateway), uint16(gateway.HboneMtlsPort)
	if own := a.gatewayService(gateway); own != nil {
		pods, _ = own.endpoints(a.caller, func(w *Workload) bool {
			return own.Target(w, port) != 0 || w.ApplicationTunnel != nil
		})
	}
	if len(pods) == 0 {
		return a.deadEnd(gatewayName(gateway), port, because(no, "waypoint %s has no ready pod", gatewayName(gateway)))
	}
	for _, w := range pods {
		if !a.is(trait{onNetwork, w.Network}) {
			hops = append(hops, a.acrossNetworks(w, port)...)
			continue
		}
		h := &hop{
			from: a.party, to: w, ip: w.addressFor(called.Addr(), nil), port: port, sent: true, mutual: true,
			waypoint: true, called: called,
		}
		if config := a.Waypoints[w.Gateway]; config != nil && !w.Captured {
			a.through(config, h)
		} else {
			h.decision = because(maybe(foreign("waypoint "+gatewayName(gateway)), admits, "the caller"),
				"this control plane does not configure the waypoint")
		}
		hops = append(hops, h)
	}
	return hops
}
