package attach

import (
	"fmt"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/networks"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Missing is the type of the condition on a ServiceEntry that needs a waypoint to work, and has none.
const Missing = "istio.io/WaypointMissing"

// Diagnostics has the condition [model.WaypointBound], or nothing if no waypoint was asked for.
func (b Binding) Diagnostics() []diag.Diagnostic {
	if b == (Binding{}) {
		return nil
	}
	if failure := b.failure(); failure != nil {
		return failure
	}
	list := []diag.Diagnostic{
		diag.Holds(model.WaypointBound, reasonAccepted, "Traffic passes through waypoint "+b.Gateway.String()+"."),
	}
	switch {
	case b.canaryRefused.cause != "":
		list = append(list, diag.Differs("metadata.labels",
			"Canary %s gets no traffic, since it %s.", b.CanaryGateway, b.canaryRefused.cause))
	case b.Canary == networks.Address{}:
	case !b.weighted:
		list = append(list, diag.NoEffect("metadata.labels", "Canary %s gets no traffic, since it has no weight.",
			b.CanaryGateway).WithRemedy("Set the annotation "+config.AnnotationCanaryWeight+" to a percentage."))
	default:
		list = append(list, diag.Diagnostic{
			Message: fmt.Sprintf("Canary %s takes %d%% of it.", b.CanaryGateway, b.CanaryWeight),
		})
	}
	return diag.In(model.WaypointBound, list...)
}

func (b Binding) failure() []diag.Diagnostic {
	if b.refused == (refusal{}) {
		return nil
	}
	d := diag.New(diag.Unbound, diag.Error,
		"Waypoint %s %s. Traffic skips the waypoint, and none of the waypoint's policies or routes apply to it.",
		b.Gateway, b.refused.cause)
	return []diag.Diagnostic{d.At("metadata.labels").Sets(model.WaypointBound, false, b.refused.reason)}
}

// DiagnoseNamespace reports a namespace whose label leads nowhere.
func (w *Waypoints) DiagnoseNamespace(ctx *krt.Context, key model.Key) []diag.Diagnostic {
	b, _ := w.defaults.Fetch(ctx, key)
	return b.failure()
}

// DiagnosePod reports a pod whose own label leads nowhere.
func (w *Waypoints) DiagnosePod(ctx *krt.Context, key model.Key, pod *model.Pod) []diag.Diagnostic {
	if !pod.Labels.Has(config.LabelUseWaypoint) || pod.Phase == model.Finished ||
		!w.mesh.Discovers(ctx, key.Namespace) {
		return nil
	}
	b, _ := w.forWorkload(ctx, key.Namespace, pod.Labels, false)
	return b.failure()
}

// DiagnoseWorkloadEntry says how a WorkloadEntry is bound, by its own label or its namespace's.
func (w *Waypoints) DiagnoseWorkloadEntry(ctx *krt.Context, key model.Key, entry *entries.Workload) []diag.Diagnostic {
	b, _ := w.forWorkload(ctx, key.Namespace, entry.Labels, true)
	list := b.Diagnostics()
	if b.Bound() && !entry.Tunnel() {
		list = append(list, diag.In(model.WaypointBound, NeedsTunnel(b.Gateway))...)
	}
	return list
}

// NeedsTunnel says that a workload is bound to a waypoint, which cannot reach it.
func NeedsTunnel(gateway model.Key) diag.Diagnostic {
	return diag.Differs("metadata.labels", "Calls to this workload's own address fail: they go to waypoint %s, "+
		"which forwards them only to workloads in the mesh.", gateway).
		WithRemedy("Put the workload in the mesh, or label it " + config.LabelUseWaypoint + "=" + optOut + ".").
		Quietly()
}

// DiagnoseService says how a Service is bound.
func (w *Waypoints) DiagnoseService(ctx *krt.Context, key model.Key, s *model.Service) []diag.Diagnostic {
	return w.diagnoseBinding(ctx, model.ServiceRef{Key: key}, !s.Labels.Has(config.LabelUseWaypoint))
}

// DiagnoseServiceEntry says how a ServiceEntry and its inline endpoints are bound, and whether it can work unbound.
// Called means that some waypoint or gateway routes to it.
func (w *Waypoints) DiagnoseServiceEntry(ctx *krt.Context, s *entries.Service, called bool) []diag.Diagnostic {
	ref := model.ServiceRef{Key: s.Key, Entry: true}
	list := w.diagnoseBinding(ctx, ref, !s.Labels.Has(config.LabelUseWaypoint))
	switch {
	case w.ForService(ctx, ref).Bound():
	case s.Races() && !called:
		d := diag.New(diag.NeedsWaypoint, diag.Warning, "The annotation %s has no effect without a waypoint.",
			config.AnnotationConnectStrategy)
		list = append(list, d.At("metadata.annotations").Sets(Missing, true, "NoWaypointForRacingConnectStrategy"))
	case slices.ContainsFunc(s.Spec.GetHosts(), entries.IsWildcard):
		d := diag.New(diag.NeedsWaypoint, diag.Warning,
			"A wildcard host needs a waypoint to tell which name is meant, and this entry has none.")
		list = append(list, d.At("spec.hosts").Sets(Missing, true, "NoWaypointForWildcardService"))
	}
	list = append(list, w.diagnoseAddresses(ctx, s)...)
	for i, endpoint := range s.Spec.GetEndpoints() {
		own, _ := w.forWorkload(ctx, s.Key.Namespace, krt.NewLabels(endpoint.GetLabels()), false)
		if failure := own.failure(); failure != nil {
			d := failure[0].At(fmt.Sprintf("spec.endpoints[%d].labels", i))
			d.Message, d.Status.Type = fmt.Sprintf("endpoints[%d]: %s", i, d.Message), ""
			return append(list, d)
		}
	}
	return list
}
