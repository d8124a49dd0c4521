package derive

import (
	"maps"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/patch"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// waypoints wires package waypoint to package envoy. A waypoint is sent all its listeners and clusters, so those are
// derived while it is connected. Its route tables and its list of workloads are derived by name, as a [generator].
type waypoints struct {
	*waypoint.Translator
	names    clusterNames
	patches  *patches
	bindings *attach.Waypoints

	connected *krt.Input[ir.Proxy, struct{}]
	fixed     *krt.Collection[krt.Part[ir.Proxy, resource.Key], *resource.Resource]
	main      *krt.Collection[ir.Proxy, *resource.Resource]
	used      *krt.Collection[resource.Key, ir.Upstream]
}

// servedKey is a bound service's key, and that service at one connected waypoint.
type servedKey = krt.Part[model.Key, waypoint.Served]

func newWaypoints(patches *patches, sources waypoint.Sources) *waypoints {
	w := &waypoints{
		Translator: waypoint.New(sources), names: clusterNames{sources.Settings, sources.Entries},
		patches: patches, bindings: sources.Waypoints,
		connected: krt.NewInput[ir.Proxy](sources.Inputs.Graph, "connected waypoints", krt.Same[struct{}]),
	}
	w.connected.Replace(nil)
	proxies := patches.withForeseen("waypoints", w.connected.Collection, w.sitesOf)
	served := servedServices(proxies, sources.Waypoints)
	w.recordPatches(proxies, served)
	w.main = w.mainListeners(served)
	w.fixed = krt.Expand("other waypoint listeners", w.connected.Collection, (*resource.Resource).Equal,
		w.fixedResources)
	uses := func(ctx *krt.Context, s waypoint.Served) upstreamUses {
		return patches.called(ctx, site(s), usesOf(s.Proxy, maps.Keys(w.Upstreams(ctx, s))))
	}
	w.used = krt.Join("upstreams of waypoints",
		upstreamsOf("services", served, func(ctx *krt.Context, key servedKey, _ struct{}) upstreamUses {
			return uses(ctx, key.Name)
		}),
		upstreamsOf("workloads", proxies,
			func(ctx *krt.Context, proxy ir.Proxy, _ struct{}) upstreamUses {
				return uses(ctx, waypoint.Served{Proxy: proxy})
			}))
	return w
}

// servedServices pairs each bound service with the connected waypoints that it is bound to.
func servedServices(
	connected *krt.Collection[ir.Proxy, struct{}], bindings *attach.Waypoints,
) *krt.Collection[servedKey, struct{}] {
	byGateway := krt.NewIndex(connected, func(proxy ir.Proxy, _ struct{}) []model.Key {
		return []model.Key{proxy.Gateway()}
	})
	pair := func(entry bool) func(*krt.Context, model.Key, attach.Binding) map[waypoint.Served]struct{} {
		return func(ctx *krt.Context, key model.Key, b attach.Binding) map[waypoint.Served]struct{} {
			served := map[waypoint.Served]struct{}{}
			for _, gateway := range b.Gateways() {
				for proxy := range byGateway.Fetch(ctx, gateway) {
					served[waypoint.Served{
						Proxy: proxy, Service: model.ServiceRef{Key: key, Entry: entry},
					}] = struct{}{}
				}
			}
			return served
		}
	}
	return krt.Join("served services",
		krt.Expand("served Services", bindings.Services, krt.Same, pair(false)),
		krt.Expand("served ServiceEntries", bindings.Entries, krt.Same, pair(true)))
}

// listenerPart is one service's part of the listener for services, with its filter chains.
type listenerPart struct {
	*waypoint.ListenerPart
	written envoy.Destinations
	// patched is what set makes of written.
	set     patch.Set
	patched envoy.Destinations
	hits    []patch.Hit
}

func (w *waypoints) mainListeners(
	served *krt.Collection[servedKey, struct{}],
) *krt.Collection[ir.Proxy, *resource.Resource] {
	equal := func(a, b listenerPart) bool { return a.Equal(b.ListenerPart) && a.set.Equal(b.set) }
	parts := krt.Map("waypoint filter chains", served, equal,
		func(ctx *krt.Context, key servedKey, _ struct{}) (listenerPart, bool) {
			if key.Name.Foreseen {
				return listenerPart{}, false
			}
			return w.patchedPart(ctx, key.Name)
		})
	byWaypoint := krt.NewIndex(parts, func(key servedKey, _ listenerPart) []ir.Proxy {
		return []ir.Proxy{key.Name.Proxy}
	})
	return krt.Map("waypoint listeners for services", w.connected.Collection, (*resource.Resource).Equal,
		func(ctx *krt.Context, proxy ir.Proxy, _ struct{}) (*resource.Resource, bool) {
			var all []*waypoint.ListenerPart
			var patchable []listenerPart
			written := envoy.Destinations{}
			for _, part := range byWaypoint.Fetch(ctx, proxy) {
				all = append(all, part.ListenerPart)
				maps.Copy(written, part.written)
				if part.hits != nil {
					patchable = append(patchable, part)
				}
			}
			services := w.ServiceListener(ctx, proxy, all)
			return w.patchMain(ctx, proxy, written, patchable, func(chains envoy.Destinations) *resource.Resource {
				return envoy.MainListener(services, chains)
			}), true
		})
}

func (w *waypoints) fixedResources(
	ctx *krt.Context, proxy ir.Proxy, _ struct{},
) map[resource.Key]*resource.Resource {
	tunnels, out := w.Tunnels(ctx, proxy), map[resource.Key]*resource.Resource{}
	set := w.patches.at(ctx, site{Proxy: proxy}, envoyfilter.Listeners)
	for _, r := range envoy.FixedListeners(tunnels, w.WorkloadListener(ctx, proxy)) {
		r, _ = set.Listener(patch.WaypointListener(r.Name), r)
		out[resource.Key{TypeURL: resource.ListenerType, Name: r.Name, Proxy: proxy}] = r
	}
	for _, r := range append(envoy.FixedClusters(tunnels), envoy.MeterClusters(tunnels.Meter)...) {
		out[resource.Key{TypeURL: resource.ClusterType, Name: r.Name, Proxy: proxy}] = r
	}
	return withRefusalRelay(out, proxy)
}

// withRefusalRelay adds to a proxy's fixed resources. They stay if its log is turned off, since some service or some
// connection that is draining may still use them.
func withRefusalRelay(fixed map[resource.Key]*resource.Resource, proxy ir.Proxy) map[resource.Key]*resource.Resource {
	if !proxy.Edge.NoAgent {
		listener, cluster := envoy.RefusalRelay()
		fixed[resource.Key{TypeURL: resource.ListenerType, Name: listener.Name, Proxy: proxy}] = listener
		fixed[resource.Key{TypeURL: resource.ClusterType, Name: cluster.Name, Proxy: proxy}] = cluster
	}
	return fixed
}

// onOwned calls set for each listener and fixed cluster that a batch changed. A nil resource is a removal.
func (w *waypoints) onOwned(set func(resource.Key, *resource.Resource)) {
	follow(w.fixed, set, func(key krt.Part[ir.Proxy, resource.Key]) resource.Key { return key.Name })
	follow(w.main, set, func(proxy ir.Proxy) resource.Key {
		return resource.Key{TypeURL: resource.ListenerType, Name: envoy.Main, Proxy: proxy}
	})
}

func follow[K comparable](
	c *krt.Collection[K, *resource.Resource], set func(resource.Key, *resource.Resource), keyOf func(K) resource.Key,
) {
	c.Subscribe(func(changes []krt.Change[K, *resource.Resource]) {
		for _, c := range changes {
			set(keyOf(c.Key), c.New)
		}
	})
}

// waypointVariant is a route table, or the list of workloads.
type waypointVariant struct {
	typeURL, name string
	proxy         ir.Proxy
	upstream      ir.Upstream
}

func (w *waypoints) variant(ctx *krt.Context, key resource.Key) waypointVariant {
	return waypointVariant{key.TypeURL, key.Name, key.Proxy, w.names.upstream(ctx, key)}
}

// generate answers every name, even one that means nothing any more, since Envoy ignores the removal of these types.
func (w *waypoints) generate(ctx *krt.Context, v waypointVariant) generated {
	if v.typeURL == resource.ExtensionType {
		return generated{resource: resource.NewMissing(v.name)}
	}
	if v.typeURL == resource.RouteType {
		table, _ := w.patchedTable(ctx, v.proxy, v.name, v.upstream)
		return generated{resource: table}
	}
	return generated{resource: envoy.Workloads(w.Workloads(ctx, v.proxy))}
}

// Waypoint returns the IR of a Gateway's proxy, whether or not one is connected.
func (m *Mesh) Waypoint(ctx *krt.Context, gateway model.Key) waypoint.Config {
	proxy := waypoint.Sample(gateway)
	return m.patches.markWaypoint(ctx, proxy, m.waypoints.Config(ctx, proxy))
}
