package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds the ingress gateways that serve Istio's Gateways, and the Gateways that have none.

// addIstioSites names each as the derivation's diagnostics do: for the Gateway in its labels, or else for its workload.
func (w *World) addIstioSites(ctx *krt.Context, m *reach.Mesh, pods map[gatewayPod][]*reach.Workload) {
	ofAPI, own, served := map[model.Key]*reach.Site{}, map[model.Key]*reach.Site{}, map[model.ID]bool{}
	for _, site := range m.Sites {
		ofAPI[site.Key] = site
	}
	for like, workloads := range pods {
		gateways, _ := w.GatewayProxies().IstioGateways(ctx, like.proxy)
		site := ofAPI[like.proxy.Gateway()]
		if gateways == nil && (site != nil || w.GatewaysOf(ctx, like.proxy) != nil) {
			continue
		}
		if key := w.siteKey(ctx, like.proxy, workloads); site == nil {
			if own[key] == nil {
				own[key] = &reach.Site{Name: reach.SiteName(key), Key: key}
				m.Sites = append(m.Sites, own[key])
			}
			site = own[key]
		}
		site.Pods, workloads[0].Ingress.Site = append(site.Pods, workloads...), site.Name
		site.IstioGateways = inOrder(append(site.IstioGateways, gateways...))
		for _, gateway := range gateways {
			served[gateway.ID] = true
		}
	}
	w.addStandIns(ctx, m, served)
}

func inOrder(gateways []*istiogateway.Gateway) []*istiogateway.Gateway {
	slices.SortFunc(gateways, func(a, b *istiogateway.Gateway) int { return a.Compare(b.Age) })
	return slices.Compact(gateways)
}

func (w *World) siteKey(ctx *krt.Context, p ir.Proxy, pods []*reach.Workload) model.Key {
	names := make([]string, len(pods))
	for i, workload := range pods {
		pod, _ := w.Pods.Fetch(ctx, model.Key{Namespace: workload.Namespace, Name: workload.Name})
		names[i] = cmp.Or(p.Name, pod.Owner, workload.Name)
	}
	return model.Key{Namespace: p.Namespace, Name: slices.Min(names)}
}

// addStandIns adds a site for each selector that finds no pod to serve its Gateways.
func (w *World) addStandIns(ctx *krt.Context, m *reach.Mesh, served map[model.ID]bool) {
	unserved := map[krt.Scoped][]*istiogateway.Gateway{}
	for id, gateway := range w.IstioServers.All.All(ctx) {
		at := krt.Scoped{Labels: gateway.Selector}
		if w.Settings.GatewaysSelectLocally {
			at.Scope = gateway.Name.Namespace
		}
		if !served[id] && len(gateway.Servers) > 0 {
			unserved[at] = append(unserved[at], gateway)
		}
	}
	for at, gateways := range unserved {
		gateways = inOrder(gateways)
		p := ir.Proxy{
			Has:       ir.AllFeatures,
			Namespace: cmp.Or(at.Scope, w.likelyNamespace(m, gateways)), Labels: at.Labels, Ingress: true, IPv4: true,
		}
		if p.Labels.Empty() {
			p.Labels = krt.NewLabels(map[string]string{"istio": "ingressgateway"})
		}
		var pairs []string
		for key, value := range p.Labels.All() {
			pairs = append(pairs, key+"="+value)
		}
		g := w.ingress(ctx, p)
		if g.Site = strings.Join(pairs, ","); at.Scope != "" {
			g.Site += "." + at.Scope
		}
		m.Sites = append(m.Sites,
			&reach.Site{Name: g.Site, IstioGateways: gateways, StandIn: reach.NewStandIn(p.Namespace, g)})
	}
}

// likelyNamespace is that of a Gateway with no workloads beside it, or else the system namespace.
func (w *World) likelyNamespace(m *reach.Mesh, gateways []*istiogateway.Gateway) string {
	empty := map[string]bool{}
	for _, gateway := range gateways {
		empty[gateway.Name.Namespace] = true
	}
	for _, workload := range m.Workloads {
		delete(empty, workload.Namespace)
	}
	return cmp.Or(append(slices.Sorted(maps.Keys(empty)), w.install.Namespace)...)
}

// routeHosts is [reach.Mesh.ByRouteHost].
func (w *World) routeHosts(ctx *krt.Context) map[string][]model.ID {
	found := map[string][]model.ID{}
	for _, service := range w.IstioRoutes.All.All(ctx) {
		for _, host := range service.Hosts {
			found[strings.ToLower(host)] = append(found[strings.ToLower(host)], service.Key.ID)
		}
	}
	for key, ingress := range w.KubeIngresses.All(ctx) {
		if _, ours := w.KubeIngress.Ours.Fetch(ctx, key); ours || w.lacksClass(ctx, ingress) {
			for _, rule := range ingress.Spec().Rules {
				host := cmp.Or(rule.Host, "*")
				found[host] = append(found[host], kinds.Ingress.ID(key))
			}
		}
	}
	for host, ids := range found {
		slices.SortFunc(ids, virtualservice.CompareNames)
		found[host] = slices.Compact(ids)
	}
	return found
}

// lacksClass reports whether an Ingress in files names the mesh's usual class, which they do not have.
func (w *World) lacksClass(ctx *krt.Context, ingress model.KubeIngress) bool {
	class := model.Key{Name: ingress.Class}
	_, exists := w.IngressClasses.Fetch(ctx, class)
	return !exists && !ingress.Annotated && ingress.Class == w.Settings.Fetch(ctx).Ingress.Class &&
		w.mayBeElsewhere(kinds.IngressClass.ID(class))
}

// mayBeElsewhere reports whether an object that the input lacks may exist all the same.
func (w *World) mayBeElsewhere(id model.ID) bool { return !w.Live() && !w.deleted[id] }

// missing is [reach.Mesh.Missing].
func (w *World) missing(ctx *krt.Context) map[model.ID]model.ID {
	found := map[model.ID]model.ID{}
	for _, service := range w.IstioRoutes.All.All(ctx) {
		for _, id := range service.Gateways {
			if _, exists := w.IstioServers.All.Fetch(ctx, id); !exists && id != virtualservice.Mesh &&
				w.mayBeElsewhere(id) {
				found[service.Key.ID] = id
			}
		}
	}
	for key, ingress := range w.KubeIngresses.All(ctx) {
		if _, ours := w.KubeIngress.Ours.Fetch(ctx, key); !ours && w.lacksClass(ctx, ingress) {
			found[kinds.Ingress.ID(key)] = kinds.IngressClass.ID(model.Key{Name: ingress.Class})
		}
	}
	return found
}

// Unattached describes the VirtualServices and Ingresses in files whose effect at a gateway is not known.
func (w *World) Unattached() (warnings []string) {
	w.Graph.Read(func(ctx *krt.Context) {
		for id, needed := range w.missing(ctx) {
			warnings = append(warnings,
				fmt.Sprintf("%s: %s: the input has no %s, so what it exposes is not known", w.Places[id], id, needed))
		}
	})
	slices.Sort(warnings)
	return warnings
}
