package attach

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/networks"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// DiagnoseGateway reports a Gateway of one of Istio's other classes, and settings of a waypoint that have no meaning.
func (w *Waypoints) DiagnoseGateway(ctx *krt.Context, key model.Key, gateway *model.Gateway) (list []diag.Diagnostic) {
	if !w.mesh.Discovers(ctx, key.Namespace) {
		return nil
	}
	if found, _ := w.gateways.Fetch(ctx, key); found.fault.Message != "" {
		list = append(list, found.fault)
	}
	switch controller := ControllerOf(ctx, w.in, gateway.Class); {
	case controller == Controller:
		return append(list, diagnoseWaypointSpec(gateway)...)
	case controller == "" && RoleOf(ctx, w.in, gateway) == ForeignWaypoint:
		d := diag.New(diag.NotFound, diag.Warning,
			"There is no GatewayClass %.100q, so nothing deploys this waypoint.", gateway.Class)
		return append(list,
			d.At("spec.gatewayClassName").WithRemedy("Use the class "+config.WaypointClass+".").Quietly())
	case !w.Unserved(ctx, gateway):
		return list
	}
	d := diag.NoEffect("spec.gatewayClassName", "Mizzen deploys and configures no proxy for a Gateway of class %s.",
		gateway.Class).
		WithRemedy("Use the class of another Gateway controller, unless another control plane serves this Gateway.")
	if gateway.Class == networks.RemoteClass {
		d = diagnoseRemote(gateway)
	}
	return append(list, d.Lacking("Gateways of the class "+gateway.Class))
}

// Unserved reports whether a Gateway is of one of Istio's classes that Mizzen runs no proxy for.
func (w *Waypoints) Unserved(ctx *krt.Context, gateway *model.Gateway) bool {
	controller := ControllerOf(ctx, w.in, gateway.Class)
	// istiod can be given another controller name for its own classes.
	return controller != Controller && controller != IngressController &&
		(strings.HasPrefix(controller, istioControllers) ||
			gateway.Class != config.WaypointClass && BuiltInController(gateway.Class) != "")
}

func diagnoseRemote(gateway *model.Gateway) diag.Diagnostic {
	isHBONE := func(l model.Listener) bool { return l.Protocol == protocolHBONE }
	if gateway.Labels.Get(config.LabelNetwork) == "" || len(gateway.Addresses) == 0 ||
		!slices.ContainsFunc(gateway.Listeners, isHBONE) {
		return diag.NoEffect("spec.gatewayClassName", "This Gateway is not the gateway of any network.").
			WithRemedy("Give it the label " + config.LabelNetwork + ", an HBONE listener and status.addresses.")
	}
	return diag.New(diag.Ignored, diag.Info,
		"Mizzen reads no other cluster, so only entries can put workloads behind this Gateway.").
		At("spec.gatewayClassName").WithRemedy("Describe those workloads with WorkloadEntries or ServiceEntries.").
		Quietly()
}

func diagnoseWaypointSpec(gateway *model.Gateway) (list []diag.Diagnostic) {
	const needed = "A waypoint has one listener, with protocol HBONE on port 15008."
	listens := false
	for i, l := range gateway.Listeners {
		field, isTunnel := fmt.Sprintf("spec.listeners[%d]", i), l.Protocol == protocolHBONE && l.Port == portHBONE
		switch {
		case l.Protocol == protocolProxy: // It is for a waypoint that runs behind ztunnel.
		case !isTunnel || listens:
			list = append(list, diag.NoEffect(field, "%s has no effect.", field).WithRemedy(needed))
		case l.UnusedSelector:
			field += ".allowedRoutes.namespaces"
			list = append(list, diag.NoEffect(field, "%s.selector has no effect.", field).
				WithRemedy("Set from: Selector beside it."))
		}
		listens = listens || isTunnel
	}
	if !listens {
		list = append(list, diag.NoEffect("spec.listeners",
			"No waypoint is deployed for this Gateway, because it has no HBONE listener.").WithRemedy(needed))
	}
	if fields := gateway.IngressFields; len(fields) > 0 {
		list = append(list, diag.NoEffect(fields[0], "A waypoint ignores %s.", diag.Some(fields)).
			WithRemedy("Remove what it ignores. Routes and policies attach to the services behind a waypoint."))
	}
	return diag.Abridge(list)
}

// DiagnoseClass reports parameters on a class of waypoints or of ingress gateways.
func DiagnoseClass(_ *krt.Context, _ model.Key, class model.GatewayClass) []diag.Diagnostic {
	if class.Controller != Controller && class.Controller != IngressController || !class.HasParameters {
		return nil
	}
	return []diag.Diagnostic{diag.NoEffect("spec.parametersRef", "spec.parametersRef has no effect.").WithRemedy(
		"Put the class's defaults in a ConfigMap of the system namespace, labelled " + LabelClassDefaults + ".")}
}
