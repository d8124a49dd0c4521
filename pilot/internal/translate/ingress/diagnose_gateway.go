package ingress

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports the listeners that are valid, and that no client can use all the same.

// DiagnoseGateway reports what a Gateway's proxies do not serve, and the ports that policies close.
func (t *Translator) DiagnoseGateway(ctx *krt.Context, key model.Key) []diag.Diagnostic {
	list, _ := t.ofGateway.Fetch(ctx, key)
	return list
}

func (t *Translator) diagnoseFleet(ctx *krt.Context, key model.Key, f fleet) (list []diag.Diagnostic, _ bool) {
	site, _ := t.from.Gateways.Sites.Fetch(ctx, key)
	if gateway, _ := t.from.Inputs.Gateways.Fetch(ctx, key); site.Manual {
		list = t.diagnoseServices(ctx, site, f)
	} else if gateway.Ingress.Manual && f.foreseen {
		list = append(list, diag.Differs("spec.addresses", "No proxy is deployed for this Gateway, because "+
			"spec.addresses has several IP addresses.").Quietly().
			WithRemedy("Keep one of them, or name the Service of your own proxies in an address of type Hostname."))
	}
	if f.refusedAccount != "" {
		list = append(list, diag.Differs("metadata.annotations", "No pod serves this Gateway, because its pods have "+
			"the service account %s, and not %s.", f.refusedAccount, site.Account).Quietly().
			WithRemedy("Give them that account, or name theirs in the annotation "+config.AnnotationGatewayAccount+"."))
	}
	list = slices.Concat(list, t.diagnoseDisplaced(ctx, key, f), t.diagnoseClosed(ctx, key, f))
	return list, len(list) > 0
}

func (t *Translator) diagnoseDisplaced(ctx *krt.Context, gateway model.Key, f fleet) (list []diag.Diagnostic) {
	displaced := map[gatewayapi.ListenerKey]model.Key{}
	for _, p := range f.proxies {
		if len(t.Sites(ctx, p)) > 1 {
			maps.Copy(displaced, t.Layout(ctx, p).Displaced)
		}
	}
	listeners, _ := t.from.Gateways.Listeners.Fetch(ctx, gateway)
	for _, l := range listeners {
		if other, is := displaced[l.Key]; is {
			list = append(list,
				diag.NoEffect("spec.listeners", "Requests to %.600s get 404, because its proxies serve "+
					"that port for the older Gateway %s, and different policies target the two Gateways.", l, other).
					WithRemedy("Use HTTPS or another port, or name both Gateways in the targetRefs of each policy."))
		}
	}
	return diag.Abridge(list)
}

// diagnoseServices is for a Gateway whose owner deploys its proxies.
func (t *Translator) diagnoseServices(ctx *krt.Context, site *gatewayapi.Site, f fleet) (list []diag.Diagnostic) {
	const field = "spec.addresses"
	listeners, _ := t.from.Gateways.Listeners.Fetch(ctx, site.Key)
	exposed, usable := map[uint16]bool{}, []string(nil)
	for _, key := range site.Services {
		switch service, exists := t.from.Inputs.Services.Fetch(ctx, key); {
		case !exists:
			list = append(list, diag.New(diag.NotFound, diag.Error, field+": there is no Service %s, so that address "+
				"leads to no proxy.", key).At(field).Quietly())
		case service.Selector.Empty():
			list = append(list, diag.NoEffect(field, field+": Service %s leads to no proxy, because it has no "+
				"selector.", key).WithRemedy("Select the gateway's pods in the Service."))
		default:
			usable = append(usable, key.String())
			for _, port := range t.from.Endpoints.Service(ctx, model.ServiceRef{Key: key}).Ports {
				exposed[port.Number] = true
			}
		}
	}
	placed := map[gatewayapi.ListenerKey]bool{}
	for _, p := range f.proxies {
		for _, l := range slices.Concat(slices.Collect(maps.Values(t.Layout(ctx, p).Ports))...) {
			placed[l.Key] = true
		}
	}
	reported := map[uint16]bool{}
	for _, l := range listeners {
		switch {
		case usable == nil || !l.Claims || placed[l.Key] || reported[l.Port]:
			continue
		case !exposed[l.Port]:
			list = append(list,
				diag.NoEffect("spec.listeners", "Nothing listens for %.600s, because Service %s has no "+
					"TCP port %d.", l, diag.Some(usable), l.Port).WithRemedy("Add that port to the Service."))
		case !f.foreseen: // Only a pod can tell the number of a named port.
			list = append(list, diag.NoEffect("spec.listeners", "Nothing listens for %.600s, because the pods cannot "+
				"use the targetPort of port %d: they do not declare that name, or the proxy or another listener has "+
				"that port.", l, l.Port).WithRemedy("Give the Service's port another targetPort."))
		}
		reported[l.Port] = true
	}
	return diag.Abridge(list)
}
