package reach

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// Refusals lists where ztunnel surely turns away a caller with a service account, among some workloads. Each is tried
// on the target ports of its services, or on every port if it has none.
func (m *Mesh) Refusals(domain string, account model.Key, workloads []*Workload) (refusals []report.Refusal) {
	from := caller{party: &party{identity: newIdentity(domain, account.Namespace, account.Name)}}
	for _, w := range workloads {
		if !w.Captured {
			continue
		}
		try := func(port uint16) decision { return w.admit(arrival{from, true, w.addressFor(netip.Addr{}, nil), port}) }
		refuse := func(port uint16, d decision) {
			refusals = append(refusals,
				report.Refusal{Workload: w.Group, Port: port, Reason: d.reason(), Rules: d.rules})
		}
		targets := m.TargetPorts(w)
		for _, port := range targets {
			if d := try(port); d.ok == no {
				refuse(port, d)
			}
		}
		if d := try(otherPort(w.guard.ports)); len(targets) == 0 && d.ok == no &&
			!slices.ContainsFunc(w.guard.ports, func(port uint16) bool { return try(port).ok != no }) {
			refuse(0, d)
		}
	}
	order := func(a, b report.Refusal) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Port, b.Port))
	}
	slices.SortStableFunc(refusals, order)
	return slices.CompactFunc(refusals, func(a, b report.Refusal) bool { return order(a, b) == 0 })
}

// RefusesAccount is [Workload.Refuses] for a caller of which only the service account is known.
func (w *Workload) RefusesAccount(domain string, account model.Key, port uint16) (reason string, rules []report.Rule) {
	return w.Refuses(&Workload{party: party{identity: newIdentity(domain, account.Namespace, account.Name)}}, port)
}

// TargetPorts lists the ports of a workload that its services lead to.
func (m *Mesh) TargetPorts(w *Workload) (ports []uint16) {
	for key, list := range w.Services {
		for _, port := range list.Ports {
			if s := m.byKey[key]; s != nil && !slices.Contains(s.Datagram, uint16(port.ServicePort)) {
				ports = append(ports, uint16(port.TargetPort))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// otherPort returns a port that stands for all those that are not named.
func otherPort(named []uint16) (port uint16) {
	for port = 1; port != 0 && (slices.Contains(named, port) || slices.Contains(ztunnelPorts, port)); {
		port++
	}
	return port
}

// WaypointRefuses returns why a waypoint's policies turn away every call that a service account makes to a port of a
// service, or nothing. pod is one of the waypoint's.
func (m *Mesh) WaypointRefuses(
	pod *Workload, account model.Key, s *Service, port uint16,
) (reason string, rules []report.Rule) {
	w := m.Waypoints[pod.Gateway]
	if w == nil || len(s.blocks) == 0 {
		return "", nil
	}
	from := caller{party: &party{identity: newIdentity(m.TrustDomain, account.Namespace, account.Name)}}
	called := netip.AddrPortFrom(s.blocks[0].Addr(), port)
	for _, b := range w.accept(from, called, speaksHTTP()) {
		p := passage{proxy: w.proxy, chain: b.chain, arrival: arrival{from, true, called.Addr(), port}}
		d := p.authorize()
		if d.ok.settled() != no {
			return "", nil
		}
		if rules == nil && len(d.rules) > 0 && d.rules[0].Name != "" {
			reason, rules = d.reason(), d.rules
		}
	}
	return reason, rules
}
