package simulate

import (
	"maps"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds the pods that ingress gateways name as their proxies, whether or not they run.

// IngressSelectors returns the selectors of the proxies of each ingress gateway.
func (w *World) IngressSelectors() (gateways map[model.Key][]krt.Scoped) {
	gateways = map[model.Key][]krt.Scoped{}
	w.Graph.Read(func(ctx *krt.Context) {
		for key, site := range w.Ingresses.Sites.All(ctx) {
			gateways[key] = w.selectorsOf(ctx, site)
		}
	})
	return gateways
}

func (w *World) selectorsOf(ctx *krt.Context, site *gatewayapi.Site) (selectors []krt.Scoped) {
	if !site.Manual {
		labels := krt.NewLabels(map[string]string{config.LabelGatewayName: site.Key.Name})
		return []krt.Scoped{{Scope: site.Key.Namespace, Labels: labels}}
	}
	for _, key := range site.Services {
		if service, exists := w.Services.Fetch(ctx, key); exists && !service.Selector.Empty() {
			selectors = append(selectors, krt.Scoped{Scope: key.Namespace, Labels: service.Selector})
		}
	}
	return selectors
}

// ingressLabels returns the labels of the ingress gateways' pods, and those that a new pod is sure to have.
func (w *World) ingressLabels(ctx *krt.Context) (all []krt.Scoped) {
	for key, site := range w.Ingresses.Sites.All(ctx) {
		for _, selector := range w.selectorsOf(ctx, site) {
			for _, pod := range w.Cache.Selected(ctx, selector, true) {
				all = append(all, krt.Scoped{Scope: selector.Scope, Labels: pod.Labels})
			}
			labels := map[string]string{}
			if gateway, _ := w.Gateways.Fetch(ctx, key); !site.Manual {
				maps.Insert(labels, gateway.Labels.All())
			}
			maps.Insert(labels, selector.Labels.All())
			all = append(all, krt.Scoped{Scope: selector.Scope, Labels: krt.NewLabels(labels)})
		}
	}
	for p := range w.GatewayProxies().Samples.All(ctx) {
		all = append(all, krt.Scoped{Scope: p.Namespace, Labels: p.Labels})
	}
	return all
}
