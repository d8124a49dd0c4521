package derive

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/patch"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file patches a waypoint's listeners and route tables. Each service's chains are patched by themselves, with the
// EnvoyFilters of that service and those of the whole waypoint.

func (w *waypoints) patchedPart(ctx *krt.Context, s waypoint.Served) (listenerPart, bool) {
	own, has := w.ListenerPart(ctx, s)
	part := listenerPart{
		ListenerPart: own, written: envoy.NewDestinations(own.Destinations),
		set: w.patches.at(ctx, site(s), envoyfilter.Listeners),
	}
	var run patch.Run
	part.patched = run.Destinations(part.set, part.written)
	part.hits = run.Hits()
	return part, has
}

// patchMain takes the chains of all services as they were written, and the parts in which some patch has matched.
func (w *waypoints) patchMain(
	ctx *krt.Context, proxy ir.Proxy, written envoy.Destinations, parts []listenerPart,
	write func(envoy.Destinations) *resource.Resource,
) *resource.Resource {
	base, set := write(written), w.patches.at(ctx, site{Proxy: proxy}, envoyfilter.Listeners)
	if len(set)+len(parts) == 0 {
		return base
	}
	r, _ := patch.Apply(base, func(run *patch.Run) *resource.Resource {
		chains := maps.Clone(written)
		for _, part := range parts {
			if run.Include(part.hits...); !run.Whole() {
				part.patched = run.Destinations(part.set, part.written)
			}
			maps.Copy(chains, part.patched)
		}
		return run.AroundChains(set, patch.Services, write(chains))
	})
	return r
}

func (w *waypoints) patchedTable(
	ctx *krt.Context, proxy ir.Proxy, name string, u ir.Upstream,
) (*resource.Resource, []patch.Hit) {
	return w.patches.at(ctx, site{Proxy: proxy, Service: u.Service}, envoyfilter.Routes).
		Table(patch.WaypointTable(u), envoy.RouteTable(name, w.RouteTable(ctx, proxy, u)))
}

// recordPatches adds the clusters that patches add at some waypoints, and the hits at those that are foreseen.
func (w *waypoints) recordPatches(
	proxies *krt.Collection[ir.Proxy, struct{}], served *krt.Collection[servedKey, struct{}],
) {
	recordAdded(w.patches, "waypoints", proxies, func(p ir.Proxy) site { return site{Proxy: p} })
	recordAdded(w.patches, "services at waypoints", served, func(key servedKey) site { return site(key.Name) })
	recordHits(w.patches, "waypoints", krt.Map("patches at foreseen waypoints", proxies, slices.Equal, w.workloadHits),
		func(_ ir.Proxy, hits []hitKey) []hitKey { return hits })
	recordHits(w.patches, "services", krt.Map("patches of services at foreseen waypoints", served, slices.Equal,
		w.serviceHits), func(_ servedKey, hits []hitKey) []hitKey { return hits })
}

func (w *waypoints) workloadHits(ctx *krt.Context, proxy ir.Proxy, _ struct{}) ([]hitKey, bool) {
	if !proxy.Foreseen {
		return nil, false
	}
	_, all := w.patchedTable(ctx, proxy, envoy.Direct, ir.CalledWorkload)
	set := w.patches.at(ctx, site{Proxy: proxy}, envoyfilter.Listeners)
	for _, r := range envoy.FixedListeners(w.Tunnels(ctx, proxy), w.WorkloadListener(ctx, proxy)) {
		_, hits := set.Listener(patch.WaypointListener(r.Name), r)
		all = append(all, hits...)
	}
	return hitsOf(proxy, all), true
}

func (w *waypoints) serviceHits(ctx *krt.Context, key servedKey, _ struct{}) ([]hitKey, bool) {
	s := key.Name
	if !s.Foreseen {
		return nil, false
	}
	forRoutes := w.patches.at(ctx, site(s), envoyfilter.Routes) != nil
	if !forRoutes && w.patches.at(ctx, site(s), envoyfilter.Listeners) == nil {
		return nil, false
	}
	part, _ := w.patchedPart(ctx, s)
	for _, destination := range part.Destinations {
		for _, port := range destination.Ports {
			if port.HTTP != nil && forRoutes {
				_, hits := w.patchedTable(ctx, s.Proxy, envoy.RoutesName(port.HTTP.Routes), port.HTTP.Routes)
				part.hits = append(part.hits, hits...)
			}
		}
	}
	return hitsOf(s.Proxy, part.hits), true
}
