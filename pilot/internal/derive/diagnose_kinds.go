package derive

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/validation"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/kubeingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/telemetry"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file joins, for each kind, what the stages of the derivation have to say of an object.

// addDiagnostics lists, for each kind, the stages that have something to say of it.
func (m *Mesh) addDiagnostics(from waypoint.Sources) {
	d, bindings := &m.Diagnostics, m.Bindings
	m.selections = attach.NewSelections(m.Policies.Selectors(), m.Cache, m.Entries, m.gateways)
	d.Namespaces = diagnose(d, kinds.Namespace, m.Settings.Namespaces, m.diagnoseNamespace)
	d.Pods = diagnose(d, kinds.Pod, m.Pods.Collection, bindings.DiagnosePod)
	d.Services = diagnose(d, kinds.Service, m.Services.Collection, m.diagnoseService)
	d.ServiceEntries = diagnose(d, kinds.ServiceEntry, m.ServiceEntries.Collection, m.diagnoseServiceEntry)
	d.WorkloadEntries = diagnose(d, kinds.WorkloadEntry, m.WorkloadEntries.Collection, m.diagnoseWorkloadEntry)
	d.AuthorizationPolicies = diagnose(d, kinds.AuthorizationPolicy, m.Policies.Authorizations, m.diagnoseAuthorization)
	d.HTTPRoutes = diagnose(d, kinds.HTTPRoute, m.HTTPRoutes.Collection, m.diagnoseRoute(kinds.HTTPRoute, from.Routes))
	d.GRPCRoutes = diagnose(d, kinds.GRPCRoute, m.GRPCRoutes.Collection, m.diagnoseRoute(kinds.GRPCRoute, from.Routes))
	d.TLSRoutes = diagnose(d, kinds.TLSRoute, m.TLSRoutes.Collection, m.diagnoseRoute(kinds.TLSRoute, from.Routes))
	d.TCPRoutes = diagnose(d, kinds.TCPRoute, m.TCPRoutes.Collection, m.diagnoseRoute(kinds.TCPRoute, from.Routes))
	d.ListenerSets = diagnose(d, kinds.ListenerSet, m.ListenerSets.Collection, m.Ingresses.DiagnoseSet)
	d.BackendTLSPolicies = diagnose(d, kinds.BackendTLSPolicy, m.BackendTLSPolicies.Collection, m.diagnoseBackendTLS)
	d.Gateways = diagnose(d, kinds.Gateway, m.Gateways.Collection, m.diagnoseGateway)
	d.VirtualServices = diagnose(d, kinds.VirtualService, m.VirtualServices.Collection, m.diagnoseVirtualService)
	d.IstioGateways = diagnose(d, kinds.IstioGateway, m.IstioGateways.Collection,
		func(ctx *krt.Context, key model.Key, object *model.IstioGateway) []diag.Diagnostic {
			return m.withAdvice(ctx, key, m.gateways.DiagnoseServers(ctx, kinds.IstioGateway.ID(key)),
				validation.GatewayWarnings(object.Spec))
		})
	d.EnvoyFilters = diagnose(d, kinds.EnvoyFilter, m.EnvoyFilters.Collection, m.diagnoseEnvoyFilter)
	diagnose(d, kinds.GatewayClass, m.GatewayClasses.Collection, attach.DiagnoseClass)
	diagnose(d, kinds.Ingress, m.KubeIngresses.Collection,
		func(ctx *krt.Context, key model.Key, object model.KubeIngress) []diag.Diagnostic {
			return m.KubeIngress.Diagnose(ctx, key, object, m.gateways)
		})
	diagnose(d, kinds.IngressClass, m.IngressClasses.Collection, kubeingress.DiagnoseClass)
	d.DestinationRules = diagnose(d, kinds.DestinationRule, m.DestinationRules.Collection,
		m.diagnoseRule(istioapi.NewMerges(m.Inputs, m.Settings)))
	d.RequestAuthentications = diagnose(d, kinds.RequestAuthentication, from.Authentications.Collection,
		m.waypoints.DiagnoseAuthentication)
	d.PeerAuthentications = diagnose(d, kinds.PeerAuthentication, m.Policies.PeerAuthentications, m.diagnosePeer)

	d.Telemetries = diagnose(d, kinds.Telemetry, from.Telemetry.All, m.waypoints.DiagnoseTelemetry)
	d.WasmPlugins = diagnoseByID(d, kinds.WasmPlugin, m.WasmPlugins.Collection, m.waypoints.DiagnoseExtension)
	d.TrafficExtensions = diagnoseByID(d, kinds.TrafficExtension, m.TrafficExtensions.Collection,
		m.waypoints.DiagnoseExtension)
	m.diagnoseSettings(from.Telemetry)
	include(d, krt.Map("diagnostics of unimplemented kinds", m.Unimplemented.Collection, slices.Equal,
		m.diagnoseUnimplemented), asIs)
	ofResource := func(g generated) []diag.Diagnostic { return g.diagnostics }
	include(d, m.forGRPC.generated, ofResource)
	include(d, m.forExtensions.generated, ofResource)
}

func (m *Mesh) diagnoseNamespace(ctx *krt.Context, key model.Key, namespace model.Namespace) []diag.Diagnostic {
	return append(m.Bindings.DiagnoseNamespace(ctx, key), settings.DiagnoseDistribution(namespace.Distribution)...)
}

func (m *Mesh) diagnoseService(ctx *krt.Context, key model.Key, s *model.Service) []diag.Diagnostic {
	list := append(m.waypoints.DiagnoseAffinity(ctx, key, s), settings.DiagnoseDistribution(s.Distribution)...)
	if _, asks := m.Bindings.Services.Fetch(ctx, key); !asks {
		return list
	}
	return slices.Concat(m.Bindings.DiagnoseService(ctx, key, s),
		m.waypoints.DiagnoseService(ctx, model.ServiceRef{Key: key}), list)
}

func (m *Mesh) diagnoseGateway(ctx *krt.Context, key model.Key, gateway *model.Gateway) []diag.Diagnostic {
	return slices.Concat(m.Bindings.DiagnoseGateway(ctx, key, gateway), m.waypoints.DiagnoseGateway(ctx, key, gateway),
		m.Ingresses.DiagnoseGateway(ctx, key, gateway), m.gateways.DiagnoseGateway(ctx, key))
}

func (m *Mesh) diagnoseVirtualService(ctx *krt.Context, key model.Key, object *model.VirtualService) []diag.Diagnostic {
	found := slices.Concat(
		m.IstioRoutes.Diagnose(ctx, key, object),
		m.waypoints.DiagnoseVirtualService(ctx, key),
		m.gateways.DiagnoseAttached(ctx, virtualservice.Key{ID: kinds.VirtualService.ID(key)}),
	)
	return m.withAdvice(ctx, key, found, validation.VirtualServiceWarnings(object.Spec))
}

// withAdvice adds the warnings that Istio's webhook gives too, unless the derivation has more to say of the same field.
func (m *Mesh) withAdvice(ctx *krt.Context, key model.Key, found, advice []diag.Diagnostic) []diag.Diagnostic {
	return append(found, slices.DeleteFunc(advice, func(a diag.Diagnostic) bool {
		return !m.Settings.Discovers(ctx, key.Namespace) || slices.ContainsFunc(found, func(d diag.Diagnostic) bool {
			return d.Standalone && strings.HasPrefix(d.Field, a.Field)
		})
	})...)
}

func (m *Mesh) diagnoseBackendTLS(ctx *krt.Context, key model.Key, policy *model.BackendTLSPolicy) []diag.Diagnostic {
	called := func(service model.ServiceRef) bool { return len(m.Callers(ctx, service)) > 0 }
	return append(m.BackendTLS.Diagnose(ctx, key, policy, called), m.waypoints.DiagnoseBackendTLS(ctx, policy)...)
}

// Callers lists the Gateways, of waypoints and of ingress gateways, whose proxies send to a service. They are in order.
func (m *Mesh) Callers(ctx *krt.Context, service model.ServiceRef) []model.Key {
	return m.waypoints.Callers(ctx, service)
}

func (m *Mesh) diagnoseRule(
	merges *istioapi.Merges,
) func(*krt.Context, model.Key, *model.DestinationRule) []diag.Diagnostic {
	return func(ctx *krt.Context, key model.Key, rule *model.DestinationRule) []diag.Diagnostic {
		if !m.Settings.HeedsPolicies(ctx, key.Namespace) {
			return nil
		}
		list, givesWay := merges.Diagnose(ctx, key, rule)
		policyCounts := !givesWay && rule.Spec.GetTrafficPolicy() != nil // Or else the list says so already.
		return append(list, m.waypoints.DiagnoseRule(ctx, key, rule, policyCounts)...)
	}
}

func (m *Mesh) diagnoseServiceEntry(ctx *krt.Context, key model.Key, object *model.ServiceEntry) []diag.Diagnostic {
	if !m.Settings.Discovers(ctx, key.Namespace) {
		return nil
	}
	list := m.Entries.Diagnose(ctx, key, object)
	s, served := m.Entries.Services.Fetch(ctx, key)
	if !served {
		return list
	}
	ref := model.ServiceRef{Key: key, Entry: true}
	return slices.Concat(list, m.Bindings.DiagnoseServiceEntry(ctx, s, m.waypoints.IsCalled(ctx, ref)),
		m.waypoints.DiagnoseServiceEntry(ctx, key), m.waypoints.DiagnoseService(ctx, ref),
		m.waypoints.DiagnoseEntryUse(ctx, s),
		m.networks.DiagnoseEndpoints(ctx, s.Spec.GetEndpoints()...))
}

func (m *Mesh) diagnoseWorkloadEntry(ctx *krt.Context, key model.Key, object *model.WorkloadEntry) []diag.Diagnostic {
	entry, served := m.Entries.Workloads.Fetch(ctx, key)
	if !served {
		return nil
	}
	list := slices.Concat(entries.DiagnoseWorkload(object), m.Bindings.DiagnoseWorkloadEntry(ctx, key, entry),
		m.waypoints.DiagnoseWorkloadEntry(ctx, key, entry.Spec), m.networks.DiagnoseEndpoints(ctx, entry.Spec))
	if m.addresses == nil {
		return list
	}
	return append(list, m.addresses.DiagnoseMembership(ctx, key, entry)...)
}

func (m *Mesh) diagnoseRoute(
	kind *kinds.Kind, routes *gatewayapi.Routes,
) func(*krt.Context, model.Key, *model.Route) []diag.Diagnostic {
	return func(ctx *krt.Context, key model.Key, route *model.Route) []diag.Diagnostic {
		id := kind.ID(key)
		return slices.Concat(routes.Diagnose(ctx, id, route, m.Bindings), m.waypoints.DiagnoseBackends(ctx, id, route),
			m.Ingresses.DiagnoseRoute(ctx, id, route, func(gateway model.Key) []diag.Diagnostic {
				return m.gateways.DiagnoseBackends(ctx, id, route, gateway)
			}))
	}
}

// diagnoseSettings reports the mesh settings in force that have no effect.
func (m *Mesh) diagnoseSettings(observed *telemetry.Translator) {
	ignored := func(ctx *krt.Context, mesh *config.Mesh) []diag.Diagnostic {
		const egress = "outboundTrafficPolicy"
		var list []diag.Diagnostic
		if slices.Contains(mesh.Ignored, egress) {
			list = append(list,
				diag.NoEffect("", "The mesh setting %s has no effect: ztunnel lets pods call any address, "+
					"even under REGISTRY_ONLY.", egress).WithRemedy("See docs/tasks/control-egress.md.").Quietly())
		}
		if len(mesh.Ignored) > 0 {
			list = append(list, diag.New(diag.Ignored, diag.Info, "These mesh settings have no effect: %s.",
				strings.Join(mesh.Ignored, ", ")).WithRemedy("You can remove them."))
		}
		for _, fault := range mesh.Observability.Faults {
			list = append(list, diag.NoEffect("", "The mesh setting %s has no effect: %s.", fault.Field, fault.Cause))
		}
		list = slices.Concat(list, observed.DiagnoseSettings(ctx), m.upstreams.DiagnoseProviders(ctx))
		for i := range list {
			list[i].Object = kinds.ConfigMap.ID(m.Settings.MeshConfigMap())
		}
		return list
	}
	found := krt.NewInput[struct{}](m.Graph, "the one key of the mesh settings", krt.Same[struct{}])
	found.Replace(map[struct{}]struct{}{{}: {}})
	include(&m.Diagnostics, krt.Map("mesh settings diagnostics", found.Collection, slices.Equal,
		func(ctx *krt.Context, _, _ struct{}) ([]diag.Diagnostic, bool) {
			return ignored(ctx, m.Settings.Fetch(ctx).Mesh), true
		}), asIs)
}

func (m *Mesh) diagnoseUnimplemented(ctx *krt.Context, id model.ID, _ struct{}) ([]diag.Diagnostic, bool) {
	kind := cmp.Or(kinds.OfID(id), &kinds.Kind{Name: id.Kind}) // The webhook can be sent a kind that has no row.
	d := diag.New(diag.Ignored, diag.Warning, "Mizzen does not implement %s, so this object has no effect.", kind.Name).
		WithRemedy(cmp.Or(kind.Remedy, "Delete it, unless another control plane reads it."))
	d.Object = id
	if !kind.OnlyForWaypoints || m.Bindings.AnyIn(ctx, metav1.NamespaceAll) || m.gateways.Any(ctx) {
		d = d.Lacking(kind.MissingFeature())
	}
	return diag.Standalone(d), true
}
