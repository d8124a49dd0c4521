package reach

import (
	"cmp"
	"net/netip"
	"slices"

	meshidentity "github.com/mizzen-mesh/mizzen/internal/identity"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// This file has the ways from a waypoint to an endpoint. In each, the attempt is the waypoint's own.

// tunnel opens one to an address. The waypoint completes it only if the server proves one of some identities.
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
			decision: because(no, "the waypoint accepts only %s at that address, and the server there is %s",
				cmp.Or(enumerate(identities), "its own namespace's workloads"), w.Principal())}
	}
	w = claimants[at]
	h := a.deliver(w, to.Addr(), to.Port(), true)
	if at = slices.IndexFunc(claimants, func(rival *Workload) bool {
		return rival.Namespace != w.Namespace && !expected(rival)
	}); at >= 0 && h.ok != no {
		h.decision = because(and(h.ok, maybe(topic{name: "the workload at " + to.Addr().String()}, is, w.Ref)),
			"%s has that address too, and the waypoint would refuse its identity", claimants[at].Ref)
	}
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
