package reach

import (
	"cmp"
	"net/netip"
	"slices"

	meshidentity "github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// This file has the ways from a waypoint or a gateway to an endpoint. In each, the attempt is the proxy's own.

// tunnel opens one to an address. The proxy completes it only if the server proves one of some identities.
func (a attempt) tunnel(to netip.AddrPort, identities []string) *hop {
	w := a.workloadAt(to.Addr())
	if w == nil {
		return a.deliver(nil, to.Addr(), to.Port(), true)
	}
	expected := func(w *Workload) bool { return slices.Contains(identities, meshidentity.Scheme+w.Principal()) }
	claimants := a.claimants(w, to.Addr())
	at := slices.IndexFunc(claimants, expected)
	if at < 0 {
		return &hop{from: a.party, to: w, ip: to.Addr(), port: to.Port(), sent: true, mutual: true,
			decision: because(no, "the %s accepts only %s at that address, and the server there is %s",
				a.party.workload.role(),
				cmp.Or(enumerate(identities), "its own namespace's workloads"), w.Principal())}
	}
	w = claimants[at]
	h := a.deliver(w, to.Addr(), to.Port(), true)
	if at = slices.IndexFunc(claimants, func(rival *Workload) bool {
		return rival.Namespace != w.Namespace && !expected(rival)
	}); at >= 0 && h.ok != no {
		h.decision = because(and(h.ok, maybe(topic{name: "the workload at " + to.Addr().String()}, is, w.Ref)),
			"%s has that address too, and the %s would refuse its identity", claimants[at].Ref,
			a.party.workload.role())
	}
	return h
}

// tunnelToWaypoint opens a gateway's tunnel for a service to one pod of the service's waypoint.
func (a attempt) tunnelToWaypoint(e ir.Endpoint, s *Service) *hop {
	w := a.workloadAt(e.IPs[0])
	if w == nil {
		return a.deadEnd(e.IPs[0].String(), e.Port, because(maybe(foreign("the waypoint"), admits, "the caller"),
			"the waypoint at %s is not known", e.IPs[0]))[0]
	}
	h := a.toWaypointPod(w, w.Group, e.Port, e.Tunnel.Target)
	h.service = s
	return h
}

// claimants lists the workloads that may really be at an address, which ztunnel takes to mean w. Ready pods rule out
// other pods, and pods rule out entries.
func (m *Mesh) claimants(w *Workload, ip netip.Addr) []*Workload {
	all := append([]*Workload{w}, m.outranked[networkAddress{w.Network, ip}]...)
	for _, likely := range []func(*Workload) bool{
		func(w *Workload) bool { return w.Pod },
		func(w *Workload) bool { return w.Status == api.WorkloadStatus_HEALTHY },
		(*Workload).tunnels,
	} {
		if slices.ContainsFunc(all, likely) {
			all = slices.DeleteFunc(all, func(w *Workload) bool { return !likely(w) })
		}
	}
	return all
}
