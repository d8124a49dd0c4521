package reach

import (
	"cmp"
	"net/netip"
	"slices"

	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

func (c caller) sees(s *Service) bool {
	return s.Visibility != api.Service_NAMESPACE || c.is(trait{inNamespace, s.Namespace})
}

// choose picks among services that share a hostname or an address: the caller's namespace first, then the canonical.
func (c caller) choose(rivals []*Service) (best *Service) {
	for _, s := range rivals {
		switch {
		case !c.sees(s):
		case len(rivals) > 1 && c.is(trait{inNamespace, s.Namespace}):
			return s
		case best == nil || s.Canonical:
			best = s
		}
	}
	return best
}

// serviceAt returns the service that the caller's ztunnel takes an address to mean, or nil.
func (m *Mesh) serviceAt(c caller, ip netip.Addr) *Service {
	if s := c.choose(m.byVIP[ip]); s != nil {
		return s
	}
	var best *Service
	bestRank := -1
	for _, s := range m.ranged {
		for _, block := range s.blocks {
			if !block.Contains(ip) || StandIns.Contains(ip) || !c.sees(s) {
				continue
			}
			rank := block.Bits() * 2
			if s.Canonical {
				rank++
			}
			if c.is(trait{inNamespace, s.Namespace}) {
				rank += 1 << 10
			}
			if rank > bestRank {
				best, bestRank = s, rank
			}
		}
	}
	return best
}

func (s *Service) passthrough() bool {
	return s.LoadBalancing.GetMode() == api.LoadBalancing_PASSTHROUGH
}

func findPort(ports []*api.Port, number uint16) *api.Port {
	// Of two entries with one number, ztunnel keeps the last.
	for _, port := range slices.Backward(ports) {
		if uint16(port.ServicePort) == number {
			return port
		}
	}
	return nil
}

// Target returns the port of a member that a port of the service leads to, or 0.
func (s *Service) Target(w *Workload, port uint16) uint16 {
	return uint16(cmp.Or(findPort(w.Services[s.Key()].GetPorts(), port).GetTargetPort(),
		findPort(s.Ports, port).GetTargetPort()))
}

// choice is how a proxy picks among the members of a service.
type choice struct {
	balancing *api.LoadBalancing
	usable    func(*Workload) bool
}

// endpoints returns the members that the caller may be sent to. The condition says whether one is near enough.
func (s *Service) endpoints(c caller, how choice) ([]*Workload, *cond) {
	var nearest []*Workload
	balancing, best, placed := how.balancing, 0, yes
	for _, w := range s.members {
		if !s.publishes(w) || !how.usable(w) {
			continue
		}
		if len(w.addresses) == 0 && w.Hostname == "" && (w.NetworkGateway == nil || c.is(trait{onNetwork, w.Network})) {
			continue
		}
		rank, whole := nearness(c, w, balancing.GetRoutingPreference())
		if balancing.GetMode() == api.LoadBalancing_STRICT && (w.Pod && w.Node == "" || c.is(trait{onNode, ""})) {
			rank, placed = 0, maybe(topic{name: "an endpoint of " + s.Ref(), hint: unplacedHint},
				runsOn, "the caller's node")
		} else if balancing.GetMode() == api.LoadBalancing_STRICT && !whole {
			continue
		}
		if rank > best {
			nearest, best = nil, rank
		}
		if rank == best {
			nearest = append(nearest, w)
		}
	}
	return nearest, placed
}

// nearness counts the leading scopes that the two share. A first scope of network outweighs all the others, which
// then count across networks too.
func nearness(c caller, w *Workload, scopes []api.LoadBalancing_Scope) (rank int, whole bool) {
	whole = true
	for i, scope := range scopes {
		var same bool
		switch scope {
		case api.LoadBalancing_NETWORK:
			same = c.is(trait{onNetwork, w.Network})
		case api.LoadBalancing_REGION:
			same = c.is(trait{inRegion, w.locality.Region})
		case api.LoadBalancing_ZONE:
			same = c.is(trait{inZone, w.locality.Zone})
		case api.LoadBalancing_SUBZONE:
			same = c.is(trait{inSubzone, w.locality.Subzone})
		case api.LoadBalancing_NODE:
			same = c.is(trait{onNode, w.Node})
		default: // There is one cluster.
			same = true
		}
		switch network := i == 0 && scope == api.LoadBalancing_NETWORK; {
		case same && network:
			rank += len(scopes)
		case same:
			rank++
		case network:
			whole = false
		default:
			return rank, false
		}
	}
	return rank, whole
}

// addressFor picks one of a member's IPs as ztunnel does, given the address that was called. S may be nil.
func (w *Workload) addressFor(called netip.Addr, s *Service) (chosen netip.Addr) {
	if slices.Contains(w.addresses, only(called)) {
		return called
	}
	families := api.IPFamilies_AUTOMATIC
	if s != nil {
		families = s.IpFamilies
	}
	for _, address := range w.addresses {
		switch ip := address.Addr(); {
		case StandIns.Contains(ip):
			return ip
		case families == api.IPFamilies_IPV4_ONLY && ip.Is6(), families == api.IPFamilies_IPV6_ONLY && ip.Is4():
		case ip.Is6() == called.Is6():
			return ip
		case !chosen.IsValid():
			chosen = ip
		}
	}
	return chosen
}

// callable picks the address that a caller would use: the first of a family that it has.
func (c caller) callable(addresses []netip.Prefix) netip.Addr {
	for _, address := range addresses {
		family := hasIPv4
		if address.Addr().Is6() {
			family = hasIPv6
		}
		if len(addresses) == 1 || c.is(trait{attribute: family}) {
			return address.Addr()
		}
	}
	return addresses[0].Addr()
}

// Waypoints lists the waypoints that get some of the service's connections.
func (s *Service) Waypoints() (waypoints []*api.GatewayAddress) {
	for _, weighted := range s.WeightedWaypoints {
		if weighted.Weight > 0 {
			waypoints = append(waypoints, weighted.Destination)
		}
	}
	if len(waypoints) == 0 && s.Waypoint != nil {
		waypoints = append(waypoints, s.Waypoint)
	}
	return waypoints
}

// gatewayService returns the service that leads to a gateway, or nil.
func (m *Mesh) gatewayService(gateway *api.GatewayAddress) *Service {
	if host := gateway.GetHostname(); host != nil {
		return m.byKey[host.Namespace+"/"+host.Hostname]
	}
	ip, _ := netip.AddrFromSlice(gateway.GetAddress().GetAddress())
	if services := m.byVIP[ip]; len(services) > 0 {
		return services[0]
	}
	return nil
}

// GatewayPods returns the workloads at a gateway's address, healthy or not.
func (m *Mesh) GatewayPods(gateway *api.GatewayAddress) []*Workload {
	if s := m.gatewayService(gateway); s != nil {
		return s.members
	}
	ip, _ := netip.AddrFromSlice(gateway.GetAddress().GetAddress())
	if w := m.byAddress[networkAddress{gateway.GetAddress().GetNetwork(), ip}]; w != nil {
		return []*Workload{w}
	}
	return nil
}

func gatewayName(gateway *api.GatewayAddress) string {
	if ip, is := netip.AddrFromSlice(gateway.GetAddress().GetAddress()); is {
		return ip.String()
	}
	return gateway.GetHostname().GetHostname()
}
