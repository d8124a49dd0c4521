package reach

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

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

// plaintext connects to an address with no tunnel, by the cluster's own routing.
func (a attempt) plaintext(ip netip.Addr, port uint16) []*hop {
	direct := func(w *Workload, ip netip.Addr, port uint16) []*hop { return []*hop{a.deliver(w, ip, port, false)} }
	if i := slices.IndexFunc(a.byVIP[ip], func(s *Service) bool { return !s.Entry }); i >= 0 {
		return a.toEndpoints(a.byVIP[ip][i], ip, port, direct)
	}
	return direct(a.workloadAt(ip), ip, port)
}

// lookUp connects to a name with no tunnel. It knows the names that the cluster's DNS gives to Services and pods.
func (a attempt) lookUp(hostname string, port uint16) (hops []*hop) {
	name, domain := strings.ToLower(hostname), "."+a.Install.Domain
	for _, full := range [...]string{
		strings.TrimSuffix(name, "."), name + "." + a.party.identity.namespace + ".svc" + domain,
		name + ".svc" + domain, name + domain,
	} {
		for _, ip := range a.clusterAddresses(full) {
			hops = append(hops, a.plaintext(ip, port)...)
		}
		if hops != nil {
			return hops
		}
	}
	return []*hop{
		{from: a.party, name: hostname, port: port, sent: true,
			decision: because(yes, "its address comes from DNS, and is taken to be outside the mesh")},
	}
}

func (a attempt) clusterAddresses(name string) (ips []netip.Addr) {
	label, rest, _ := strings.Cut(name, ".")
	if ip, err := netip.ParseAddr(strings.ReplaceAll(label, "-", ".")); err == nil &&
		strings.HasSuffix(rest, "."+a.Install.Domain) {
		return []netip.Addr{ip}
	}
	service := func(name string) *Service {
		key, _ := a.Install.ServiceAt(name)
		if s := a.byKey[key.Namespace+"/"+name]; s != nil && !s.Entry {
			return s
		}
		return nil
	}
	s, pod := service(name), ""
	if s == nil {
		s, pod = service(rest), label
	} else if len(s.blocks) > 0 {
		return []netip.Addr{a.callable(s.blocks)}
	}
	if s == nil {
		return nil
	}
	for _, w := range s.members {
		if len(w.addresses) > 0 && w.Status == api.WorkloadStatus_HEALTHY && (pod == "" || pod == w.Name) {
			ips = append(ips, a.callable(w.addresses))
		}
	}
	return ips
}
