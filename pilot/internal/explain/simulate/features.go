package simulate

import (
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"
	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds the objects that an earlier release ignored, for the plan of an upgrade.

// feature is one thing that some release did not do.
type feature struct {
	// name is stored in the inventories of installations, so it never changes.
	name report.Feature
	// effect says what now happens to the objects that find returns.
	effect string
	find   func(*World, *krt.Context) []model.ID
}

// features has a row for each thing that the first release lacked, and that changes what existing objects do.
var features = []feature{
	{"ingress-gateways", "Gateways that are now served, and deployed unless they name their own proxies",
		(*World).ingressGateways},
	{"listener-sets", "ListenerSets that now add listeners", (*World).listenerSets},
	{"ingress-routes", "Routes that now take traffic from outside", (*World).ingressRoutes},
	{"ingress-policies", "Policies that now apply at ingress gateways", (*World).ingressPolicies},
	{"stream-routes", "Routes that now steer connections at waypoints", (*World).streamRoutes},
	{"backend-tls", "Policies that now make gateways and waypoints use TLS", (*World).backendTLSPolicies},
	{"credential-name", "DestinationRules whose certificates are now read from Secrets", (*World).rulesWithSecrets},
	{"openid-discovery", "RequestAuthentications whose keys are now found by OpenID discovery",
		(*World).discoveringAuthentications},
	{"istio-gateways", "Istio's Gateways that now open ports on the gateway pods that they select",
		(*World).istioGateways},
	{"virtual-services", "VirtualServices that now route traffic", (*World).virtualServices},
	{"locality-load-balancing", "DestinationRules that can now make proxies prefer some localities",
		(*World).rulesWithLocality},
	{"envoy-filters", "EnvoyFilters that now patch gateways and waypoints", (*World).envoyFilters},
	{"kubernetes-ingress", "Ingresses that now take traffic from outside", (*World).kubeIngresses},
	{"telemetry", "Telemetries that now set what waypoints and gateways log, count and trace", (*World).telemetries},
	{"extensions", "WasmPlugins and TrafficExtensions that now run in waypoints and gateways", (*World).extensions},
	{"custom-authorization", "CUSTOM policies that now ask their providers, and that ztunnel now takes for a DENY",
		(*World).customPolicies},
}

// Features names those of this release.
func Features() (names []report.Feature) {
	for _, f := range features {
		names = append(names, f.name)
	}
	return names
}

// Effects lists the objects that take effect through some features.
func (w *World) Effects(added []report.Feature) (effects []report.Effect) {
	w.Graph.Read(func(ctx *krt.Context) {
		for _, f := range features {
			if !slices.Contains(added, f.name) {
				continue
			}
			var objects []string
			for _, id := range f.find(w, ctx) {
				objects = append(objects, id.String())
			}
			if slices.Sort(objects); len(objects) > 0 {
				effects = append(effects, report.Effect{What: f.effect, Objects: slices.Compact(objects)})
			}
		}
	})
	return effects
}

// matching returns the objects of a kind, in the namespaces that count, for which match holds.
func matching[V any](
	w *World, ctx *krt.Context, kind *kinds.Kind, all *krt.Input[model.Key, V], match func(model.ID, V) bool,
) (found []model.ID) {
	for key, object := range all.All(ctx) {
		if id := kind.ID(key); w.Settings.HeedsPolicies(ctx, key.Namespace) && match(id, object) {
			found = append(found, id)
		}
	}
	return found
}

func (w *World) ingressGateways(ctx *krt.Context) (found []model.ID) {
	for key := range w.Ingresses.Sites.All(ctx) {
		found = append(found, kinds.Gateway.ID(key))
	}
	return found
}

func (w *World) listenerSets(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.ListenerSet, w.ListenerSets, func(id model.ID, _ *model.ListenerSet) bool {
		return len(w.Ingresses.ListenersOf(ctx, id)) > 0
	})
}

func (w *World) ingressRoutes(ctx *krt.Context) []model.ID {
	isAttached := func(id model.ID, route *model.Route) (attached bool) {
		w.Ingresses.DiagnoseRoute(ctx, id, route, func(model.Key) []diag.Diagnostic { attached = true; return nil })
		return attached
	}
	return slices.Concat(
		matching(w, ctx, kinds.HTTPRoute, w.HTTPRoutes, isAttached),
		matching(w, ctx, kinds.GRPCRoute, w.GRPCRoutes, isAttached),
		matching(w, ctx, kinds.TLSRoute, w.TLSRoutes, isAttached),
		matching(w, ctx, kinds.TCPRoute, w.TCPRoutes, isAttached))
}

func (w *World) ingressPolicies(ctx *krt.Context) []model.ID {
	root, proxies := w.Settings.Fetch(ctx).Root, w.ingressLabels(ctx)
	applies := func(id model.ID, spec attach.Spec) bool {
		a := attach.Of(id.Key.Namespace, spec, root)
		if len(a.References) > 0 {
			return slices.ContainsFunc(a.Targets(), func(target attach.Target) bool {
				_, isIngress := w.Ingresses.Sites.Fetch(ctx, target.Key)
				return target.Kind == attach.KindGateway && isIngress
			})
		}
		return slices.ContainsFunc(proxies, func(pod krt.Scoped) bool {
			inScope := a.Selector.Scope == pod.Scope || a.Selector.Scope == krt.Everywhere
			return inScope && a.Selector.Labels.Selects(pod.Labels)
		})
	}
	return slices.Concat(
		matching(w, ctx, kinds.AuthorizationPolicy, w.AuthorizationPolicies,
			func(id model.ID, p *model.AuthorizationPolicy) bool { return applies(id, p.Spec) }),
		matching(w, ctx, kinds.RequestAuthentication, w.RequestAuthentications,
			func(id model.ID, p *model.RequestAuthentication) bool { return applies(id, p.Spec) }))
}

func (w *World) streamRoutes(ctx *krt.Context) []model.ID {
	onService := func(_ model.ID, route *model.Route) bool { return len(route.Parents) > 0 }
	return slices.Concat(matching(w, ctx, kinds.TLSRoute, w.TLSRoutes, onService),
		matching(w, ctx, kinds.TCPRoute, w.TCPRoutes, onService))
}

// backendTLSPolicies has them all, since any service may come to be called by a gateway or a waypoint.
func (w *World) backendTLSPolicies(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.BackendTLSPolicy, w.BackendTLSPolicies,
		func(model.ID, *model.BackendTLSPolicy) bool { return true })
}

func (w *World) rulesWithSecrets(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.DestinationRule, w.DestinationRules, func(_ model.ID, r *model.DestinationRule) bool {
		return namesSecret(r.Spec.GetTrafficPolicy()) || slices.ContainsFunc(r.Spec.GetSubsets(),
			func(subset *networkingapi.Subset) bool { return namesSecret(subset.GetTrafficPolicy()) })
	})
}

func (w *World) rulesWithLocality(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.DestinationRule, w.DestinationRules, func(_ model.ID, r *model.DestinationRule) bool {
		return slices.ContainsFunc(istioapi.Sections(r.Spec), func(s istioapi.Section) bool {
			return s.Policy.GetLoadBalancer().GetLocalityLbSetting() != nil || s.Policy.GetOutlierDetection() != nil
		})
	})
}

func namesSecret(policy *networkingapi.TrafficPolicy) bool {
	all := []*networkingapi.ClientTLSSettings{policy.GetTls()}
	for _, port := range policy.GetPortLevelSettings() {
		all = append(all, port.GetTls())
	}
	return slices.ContainsFunc(all, func(tls *networkingapi.ClientTLSSettings) bool {
		reads := tls.GetMode() == networkingapi.ClientTLSSettings_SIMPLE ||
			tls.GetMode() == networkingapi.ClientTLSSettings_MUTUAL
		return reads && tls.GetCredentialName()+tls.GetCaCertCredentialName() != ""
	})
}

func (w *World) discoveringAuthentications(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.RequestAuthentication, w.RequestAuthentications,
		func(_ model.ID, a *model.RequestAuthentication) bool {
			return slices.ContainsFunc(a.Spec.GetJwtRules(), func(rule *securityapi.JWTRule) bool {
				return rule.GetJwks()+rule.GetJwksUri() == "" && strings.HasPrefix(rule.GetIssuer(), "https://")
			})
		})
}

// istioGateways has them all, since a pod that one selects may start at any time.
func (w *World) istioGateways(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.IstioGateway, w.IstioGateways, func(model.ID, *model.IstioGateway) bool {
		return true
	})
}

func (w *World) virtualServices(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.VirtualService, w.VirtualServices,
		func(model.ID, *model.VirtualService) bool { return true })
}

func (w *World) envoyFilters(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.EnvoyFilter, w.EnvoyFilters, func(model.ID, *model.EnvoyFilter) bool { return true })
}

func (w *World) kubeIngresses(ctx *krt.Context) (found []model.ID) {
	for key := range w.KubeIngress.Ours.All(ctx) {
		found = append(found, kinds.Ingress.ID(key))
	}
	return found
}

func (w *World) telemetries(ctx *krt.Context) []model.ID {
	return matching(w, ctx, kinds.Telemetry, w.Telemetries, func(model.ID, *model.Telemetry) bool { return true })
}

func (w *World) extensions(ctx *krt.Context) []model.ID {
	return slices.Concat(
		matching(w, ctx, kinds.WasmPlugin, w.WasmPlugins, func(model.ID, *model.WasmPlugin) bool { return true }),
		matching(w, ctx, kinds.TrafficExtension, w.TrafficExtensions, func(model.ID, *model.TrafficExtension) bool {
			return true
		}))
}

func (w *World) customPolicies(ctx *krt.Context) (found []model.ID) {
	for key, policy := range w.Policies.Authorizations.All(ctx) {
		if policy.Action == authz.Custom && policy.Enforced() {
			found = append(found, kinds.AuthorizationPolicy.ID(key))
		}
	}
	return found
}
