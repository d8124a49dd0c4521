package upstream

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/networks"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/locality"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file has an ingress gateway send through a service's waypoint, as the label istio.io/ingress-use-waypoint asks.

// ThroughWaypoint returns the address that a gateway asks a service's waypoint for. It is zero if the proxy goes to
// the service's endpoints itself, as it does for a service with no address.
func (t *Translator) ThroughWaypoint(ctx *krt.Context, w ir.Proxy, u ir.Upstream) netip.AddrPort {
	if !w.Ingress || !t.from.Waypoints.ForService(ctx, u.Service).Ingress {
		return netip.AddrPort{}
	}
	if entry := t.from.Endpoints.Service(ctx, u.Service).Entry; entry != nil {
		for _, block := range t.from.Entries.Addresses(ctx, entry, u.Hostname) {
			if block.IsSingleIP() {
				return netip.AddrPortFrom(block.Addr(), u.Port)
			}
		}
	} else if service, exists := t.from.Inputs.Services.Fetch(ctx, u.Service.Key); exists && len(service.VIPs) > 0 {
		return netip.AddrPortFrom(service.VIPs[0], u.Port)
	}
	return netip.AddrPort{}
}

// AlwaysThroughWaypoint reports whether [Translator.ThroughWaypoint] holds for every host of a service.
func (t *Translator) AlwaysThroughWaypoint(ctx *krt.Context, w ir.Proxy, service model.ServiceRef) bool {
	return w.Ingress && t.from.Waypoints.ForService(ctx, service).Ingress &&
		!slices.ContainsFunc(t.Hostnames(ctx, t.from.Endpoints.Service(ctx, service)), func(host string) bool {
			return !t.ThroughWaypoint(ctx, w, ir.Upstream{Service: service, Hostname: host}).IsValid()
		})
}

func (t *Translator) waypointService(ctx *krt.Context, address networks.Address) endpoints.Service {
	var ref model.ServiceRef
	if address.IP.IsValid() {
		ref.Key, _ = t.from.Entries.ServiceWithIP(ctx, only(address.IP))
	} else if address.Hostname != "" {
		ref, _ = t.from.Entries.Resolve(ctx, address.Hostname, address.Namespace)
	}
	return t.from.Endpoints.Service(ctx, ref)
}

// waypointEndpoints is empty while the waypoint has no ready pod. To go direct then would skip its policies.
func (t *Translator) waypointEndpoints(ctx *krt.Context, key EndpointsKey) []ir.Locality {
	if key.noAgent {
		return nil
	}
	pods := func(address networks.Address) []endpoints.Endpoint {
		found := t.from.Endpoints.Ready(ctx, t.waypointService(ctx, address), address.Hostname, address.Port)
		return slices.DeleteFunc(found, func(e endpoints.Endpoint) bool { return !e.Pod })
	}
	b := t.from.Waypoints.ForService(ctx, key.upstream.Service)
	var main, canary []endpoints.Endpoint
	if b.CanaryWeight < 100 {
		main = pods(b.Address)
	}
	if b.CanaryWeight > 0 {
		canary = pods(b.Canary)
	}
	if len(main) > 0 && len(canary) > 0 {
		for i := range main {
			main[i] = main[i].Weighing((100 - b.CanaryWeight) * uint32(len(canary)))
		}
		for i := range canary {
			canary[i] = canary[i].Weighing(b.CanaryWeight * uint32(len(main)))
		}
		key.preference = locality.Preference{} // A preference for near pods would undo the weights.
	}
	domains := t.from.Settings.Fetch(ctx).TrustDomains()
	return locality.Group(append(main, canary...), key.preference, func(e endpoints.Endpoint, listed *ir.Endpoint) {
		listed.Peer = t.peerAt(ctx, key.Meter, e)
		listed.Tunnel = &ir.Tunnel{Identities: e.Account.URIs(domains), UID: e.UID, Target: key.target}
	})
}
