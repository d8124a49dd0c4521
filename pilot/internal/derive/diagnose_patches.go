package derive

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/patch"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file says what EnvoyFilters do at foreseen proxies: in their diagnostics, and in the IR that explains a mesh.

// foreseen takes a proxy to have Istio's image, with its filters for metrics.
func foreseen(proxy ir.Proxy) ir.Proxy {
	proxy.Foreseen, proxy.Telemetry = true, true
	return proxy
}

// sitesOf lists the gateways that an EnvoyFilter is attached to. As in Istio, a targetRef reaches only the pods that
// have the label of its Gateway.
func (g *gateways) sitesOf(ctx *krt.Context, f *envoyfilter.Filter) (sites []site) {
	for _, gateway := range g.Enforcers(ctx, f.Attachment).Gateways {
		proxies, _ := g.Proxies(ctx, gateway)
		for _, p := range proxies {
			if s := (site{Proxy: foreseen(p)}); g.patches.IsAttached(ctx, f, s) {
				sites = append(sites, s)
			}
		}
	}
	return sites
}

// sitesOf lists the waypoints, and the services at waypoints, that an EnvoyFilter is attached to.
func (w *waypoints) sitesOf(ctx *krt.Context, f *envoyfilter.Filter) (sites []site) {
	for _, target := range f.Attachment.Targets() {
		gateways := w.bindings.Enforcers(ctx, target)
		if target.Kind == attach.KindGatewayClass {
			gateways = w.bindings.Own(ctx)
		}
		for _, gateway := range gateways {
			s := site{Proxy: foreseen(waypoint.Sample(gateway))}
			if service, is := target.Service(); is {
				s.Service = service
			}
			if w.bindings.IsOwn(ctx, gateway) && w.patches.IsAttached(ctx, f, s) {
				sites = append(sites, s)
			}
		}
	}
	return sites
}

func (m *Mesh) sitesOf(ctx *krt.Context, f *envoyfilter.Filter) []site {
	return append(m.gateways.sitesOf(ctx, f), m.waypoints.sitesOf(ctx, f)...)
}

// summarizePatches has a summary for each site that some EnvoyFilter is attached to.
func (m *Mesh) summarizePatches() *krt.Collection[site, envoyfilter.Summary] {
	each := krt.Expand("sites of each EnvoyFilter", m.patches.All, krt.Same,
		func(ctx *krt.Context, _ model.Key, f *envoyfilter.Filter) map[site]struct{} {
			found := map[site]struct{}{}
			for _, s := range m.sitesOf(ctx, f) {
				found[s] = struct{}{}
			}
			return found
		})
	return m.patches.Summaries(anyByName("sites of EnvoyFilters", each, krt.Same))
}

func (m *Mesh) diagnoseEnvoyFilter(ctx *krt.Context, key model.Key, object *model.EnvoyFilter) []diag.Diagnostic {
	f, counts := m.patches.All.Fetch(ctx, key)
	if !counts {
		return nil
	}
	found := envoyfilter.Findings{
		Sites: m.sitesOf(ctx, f), Summaries: m.patches.summaries,
		Matched: func(index int) bool { return m.patches.matched(ctx, hitKey{key, index}) },
		Missing: func(proxy ir.Proxy, name string) string {
			_, cause := m.patches.resolve(ctx, proxy, name)
			if _, exists := m.clusters.all.Fetch(ctx,
				resource.Key{TypeURL: resource.ClusterType, Name: name, Proxy: proxy}); exists {
				return ""
			}
			return cause
		},
	}
	unattached := m.waypoints.DiagnoseAttachment(ctx, f.Attachment)
	if len(unattached)+len(found.Sites) == 0 {
		unattached = append(unattached, diag.NoEffect("spec.targetRefs", "This object has no effect: no proxy has the "+
			"label %s with the name of a Gateway that it targets.", config.LabelGatewayName).
			WithRemedy("Select the gateway's pods with workloadSelector.").Quietly())
	}
	return slices.Concat(envoyfilter.DiagnoseRefusal(object), unattached, m.patches.Diagnose(ctx, f, found))
}

// effective has the patches for a site, without those that match nothing anywhere.
func (p *patches) effective(ctx *krt.Context, s site) (set patch.Set) {
	s.Proxy = foreseen(s.Proxy)
	for class := range envoyfilter.Classes {
		for _, f := range p.at(ctx, s, class) {
			f.Patches = slices.DeleteFunc(f.Patches, func(own ir.Patch) bool {
				return !p.matched(ctx, hitKey{f.Key, own.Index})
			})
			set = append(set, f)
		}
	}
	return set
}

// markGateway marks the parts on which an EnvoyFilter could change a verdict.
func (p *patches) markGateway(ctx *krt.Context, proxy ir.Proxy, c ingress.Config) ingress.Config {
	set := p.effective(ctx, site{Proxy: proxy})
	if set == nil {
		return c
	}
	called := c.Layout.CalledPorts()
	table := func(name string) patch.Table { return patch.EdgeTable(name, called[name]) }
	for _, l := range c.Listeners {
		set.MarkEdge(l, table)
	}
	for name, routes := range c.Routes {
		c.Routes[name] = set.MarkTable(table(name), routes)
	}
	return c
}

// markWaypoint is [patches.markGateway] for a waypoint.
func (p *patches) markWaypoint(ctx *krt.Context, proxy ir.Proxy, c waypoint.Config) waypoint.Config {
	ports := []ir.Port{*c.Workloads.Default}
	for _, destination := range c.Services.Destinations {
		ports = append(ports, destination.Ports...)
	}
	for _, port := range ports {
		var u ir.Upstream
		if port.HTTP != nil {
			u = port.HTTP.Routes
		} else if port.TCP != nil {
			u = port.TCP.Upstream
		}
		set := p.effective(ctx, site{Proxy: proxy, Service: u.Service})
		if set == nil {
			continue
		}
		if set.MarkPort(port); port.HTTP != nil {
			c.Routes[u] = set.MarkTable(patch.WaypointTable(u), c.Routes[u])
		}
	}
	return c
}
