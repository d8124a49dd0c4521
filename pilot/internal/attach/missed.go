package attach

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds the services whose callers miss the waypoint that they are bound to. ztunnel picks a service's
// waypoint by the address that was called, and looks for a workload at that address first.

// miss is why some calls to a service do not reach its waypoint.
type miss struct {
	// cause ends a sentence about the service. All means that no call reaches the waypoint.
	cause, remedy string
	all           bool
}

func (w *Waypoints) findMisses(cache *podcache.Cache) {
	w.serviceMisses = krt.Map("Services that miss their waypoints", w.Services, krt.Same,
		func(ctx *krt.Context, key model.Key, b Binding) (miss, bool) {
			s, exists := w.in.Services.Fetch(ctx, key)
			switch {
			case !exists || !b.Bound():
				return miss{}, false
			case !hasTCP(s.Ports):
				return noTCP, true
			}
			return miss{
				"is headless, so callers connect to its pods' own addresses",
				"Give the Service a cluster IP, or bind its pods to a waypoint whose " + config.LabelWaypointFor +
					" is workload or all.", true,
			}, len(s.VIPs) == 0
		})
	workloadsByIP := krt.NewIndex(w.entries.Workloads, func(_ model.Key, entry *entries.Workload) []netip.Addr {
		if ip, isIP := entries.ParseIP(entry.Spec.GetAddress()); isIP {
			return []netip.Addr{ip}
		}
		return nil
	})
	w.entryMisses = krt.Map("ServiceEntries that miss their waypoints", w.Entries, krt.Same,
		func(ctx *krt.Context, key model.Key, b Binding) (miss, bool) {
			s, served := w.entries.Services.Fetch(ctx, key)
			if !served || !b.Bound() {
				return miss{}, false
			}
			return w.entryMiss(ctx, s, func(ip netip.Addr) bool {
				for _, pod := range cache.ByIP.Fetch(ctx, ip) {
					if !pod.HostNetwork {
						return true
					}
				}
				for range workloadsByIP.Fetch(ctx, ip) {
					return true
				}
				return false
			})
		})
}

var noTCP = miss{"has no TCP port, and the mesh carries only TCP", "Add a TCP port, or do not bind it.", true}

func hasTCP(ports []model.ServicePort) bool {
	return slices.ContainsFunc(ports, func(p model.ServicePort) bool { return p.Protocol == corev1.ProtocolTCP })
}

func (w *Waypoints) entryMiss(ctx *krt.Context, s *entries.Service, isWorkload func(netip.Addr) bool) (miss, bool) {
	if !hasTCP(s.Ports) {
		return noTCP, true
	}
	if bare, all := w.entries.Addressless(ctx, s); len(bare) > 0 {
		cause := "has no address for " + diag.Some(bare) + ", so ztunnel cannot tell which calls are for it"
		return miss{cause, entries.AddressRemedy(s), all}, true
	}
	own := map[netip.Addr]bool{}
	for _, endpoint := range s.Spec.GetEndpoints() {
		if ip, isIP := entries.ParseIP(endpoint.GetAddress()); isIP {
			own[ip] = true
		}
	}
	var taken []string
	for _, block := range s.Addresses {
		if block.IsSingleIP() && (own[block.Addr()] || isWorkload(block.Addr())) {
			taken = append(taken, block.Addr().String())
		}
	}
	return miss{
		"shares " + diag.Some(taken) + " in spec.addresses with an endpoint or a pod, so ztunnel sends those calls " +
			"straight there",
		"Remove spec.addresses to get an automatic address, or use resolution NONE with no endpoints.",
		len(taken) == len(s.Addresses),
	}, len(taken) > 0
}

func (w *Waypoints) missOf(ctx *krt.Context, service model.ServiceRef) (miss, bool) {
	if service.Entry {
		return w.entryMisses.Fetch(ctx, service.Key)
	}
	return w.serviceMisses.Fetch(ctx, service.Key)
}

// Missed says why no call to a bound service reaches its waypoint, as the end of a sentence about the service, and what
// to do about that. Both are empty if calls do reach it.
func (w *Waypoints) Missed(ctx *krt.Context, service model.ServiceRef) (cause, remedy string) {
	if m, found := w.missOf(ctx, service); found && m.all {
		return m.cause, m.remedy
	}
	return "", ""
}

// diagnoseBinding has the condition [model.WaypointBound] of a service. Inherited means that the binding comes from the
// label of a namespace, which may well have a headless Service beside others.
func (w *Waypoints) diagnoseBinding(ctx *krt.Context, service model.ServiceRef, inherited bool) []diag.Diagnostic {
	b := w.ForService(ctx, service)
	list := b.Diagnostics()
	m, missed := w.missOf(ctx, service)
	if !missed {
		return list
	}
	which := "Some calls"
	if m.all {
		which, list[0].Message = "Calls", "It is bound to waypoint "+b.Gateway.String()+"."
	}
	d := diag.NoEffect("metadata.labels", "%s to this %s do not pass through waypoint %s, because it %s.", which,
		ServiceID(service).Kind, b.Gateway, m.cause).WithRemedy(m.remedy).Quietly()
	if inherited && !service.Entry {
		d.Severity = diag.None
	}
	return append(list, diag.In(model.WaypointBound, d)...)
}
