package upstream

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/locality"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// EndpointsKey is all that a cluster's endpoints depend on, beside the mesh's objects. Proxies with equal keys share
// them.
type EndpointsKey struct {
	Meter ir.Meter

	upstream            ir.Upstream
	subset              krt.Labels
	preference          locality.Preference
	tenant              tenant
	tunnelOnly, noAgent bool
	// target is set for a gateway that sends through the service's waypoint.
	target netip.AddrPort
}

// EndpointsKey reduces a proxy, and the pod that it runs in, to what matters for the endpoints of u.
func (t *Translator) EndpointsKey(ctx *krt.Context, w ir.Proxy, proxy ir.Client, u ir.Upstream) EndpointsKey {
	var place endpoints.Place
	if pod, known := t.from.Inputs.Pods.Fetch(ctx, model.Key{Namespace: proxy.Namespace, Name: proxy.Name}); known {
		place = t.from.Endpoints.PlaceOf(ctx, pod)
	}
	if target := t.ThroughWaypoint(ctx, w, u); target.IsValid() {
		pods := t.waypointService(ctx, t.from.Waypoints.ForService(ctx, u.Service).Address)
		return EndpointsKey{
			upstream: u, preference: locality.Preference{Origin: t.from.Endpoints.Origin(ctx, pods, place)},
			noAgent: w.Edge.NoAgent, target: target, Meter: w.Meter(),
		}
	}
	a := t.applied(ctx, w, u)
	if a.Undefined { // A cluster that is on its way out can still ask, and must not get the whole service.
		return EndpointsKey{}
	}
	return EndpointsKey{
		upstream: u, subset: a.Labels, tenant: t.tenantOf(ctx, w.Gateway(), u.Service),
		preference: locality.Prefer(ctx, t.from.Endpoints, t.from.Settings.Fetch(ctx).Mesh,
			t.from.Endpoints.Service(ctx, u.Service), a.Policy, locality.Caller{Place: place, Labels: w.Labels}),
		tunnelOnly: istioapi.NeedsTunnel(a.Policy), noAgent: w.Edge.NoAgent, Meter: w.Meter(),
	}
}

// Endpoints lists those of a cluster whose discovery is [ir.Listed].
func (t *Translator) Endpoints(ctx *krt.Context, key EndpointsKey) []ir.Locality {
	if key.target.IsValid() {
		return t.waypointEndpoints(ctx, key)
	}
	service, domains := t.from.Endpoints.Service(ctx, key.upstream.Service), t.from.Settings.Fetch(ctx).TrustDomains()
	found, others := t.readyEndpoints(ctx, key.tenant, service.Subset(key.subset), key.upstream)
	found = slices.DeleteFunc(found, func(e endpoints.Endpoint) bool {
		return (!e.Tunnel || key.noAgent) && (key.tunnelOnly || isProxyPort(e.Port))
	})
	return locality.Group(found, key.preference, func(e endpoints.Endpoint, listed *ir.Endpoint) {
		listed.Peer = t.peerAt(ctx, key.Meter, e)
		if e.Tunnel && !key.noAgent {
			listed.Tunnel = &ir.Tunnel{Identities: append(e.Account.URIs(domains), others.allowed...), UID: e.UID}
		}
	})
}
