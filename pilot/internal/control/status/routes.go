package status

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// routeStatus is the status.parents to write on one version of a route. A condition whose status has changed has no
// time yet.
type routeStatus struct {
	version string
	parents []gatewayv1.RouteParentStatus
}

func (s *routeStatus) equal(other *routeStatus) bool {
	return s.version == other.version && equality.Semantic.DeepEqual(s.parents, other.parents)
}

// RegisterGatewayAPI adds the writers of routes' status, and of Gateways' warnings.
func RegisterGatewayAPI(writers *leader.Writers) {
	w := writer{Writers: writers}
	w.addGatewayWarnings()
	w.routeStatus("HTTPRoute", "httproutes", w.Mesh.HTTPRoutes, w.Mesh.Diagnostics.HTTPRoutes)
	w.routeStatus("GRPCRoute", "grpcroutes", w.Mesh.GRPCRoutes, w.Mesh.Diagnostics.GRPCRoutes)
}

func (w writer) routeStatus(
	kind, resource string, routes *krt.Input[model.Key, *model.Route], diagnostics *derive.ByObject,
) {
	todo := krt.Map(kind+" statuses to write", routes.Collection, (*routeStatus).equal,
		func(ctx *krt.Context, key model.Key, route *model.Route) (*routeStatus, bool) {
			found, _ := diagnostics.Fetch(ctx, key)
			current := route.State.Status().Parents
			wanted := mergeParents(current, route, found)
			return &routeStatus{route.State.Version, wanted}, !equality.Semantic.DeepEqual(wanted, current) &&
				w.Mesh.Settings.Discovers(ctx, key.Namespace)
		})
	client := w.Dynamic.Resource(schema.GroupVersion(gatewayv1.GroupVersion).WithResource(resource))
	w.Add(leader.Drain(w.Writers, "the status of "+kind, todo,
		func(ctx context.Context, key model.Key, s *routeStatus) error {
			var patch struct {
				Metadata metav1.ObjectMeta     `json:"metadata"`
				Status   gatewayv1.RouteStatus `json:"status"`
			}
			patch.Metadata.ResourceVersion, patch.Status.Parents = s.version, []gatewayv1.RouteParentStatus{}
			for _, parent := range s.parents {
				parent.Conditions = slices.Clone(parent.Conditions)
				for i := range parent.Conditions {
					if c := &parent.Conditions[i]; c.LastTransitionTime.IsZero() {
						c.LastTransitionTime = metav1.Now()
					}
				}
				patch.Status.Parents = append(patch.Status.Parents, parent)
			}
			text, err := json.Marshal(patch)
			if err != nil {
				return err
			}
			_, err = client.Namespace(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, text,
				metav1.PatchOptions{FieldManager: leader.FieldManager}, "status")
			return leader.IgnoreOutdated(err)
		}))
}

// mergeParents keeps each entry in its place, and those of other controllers as they are.
func mergeParents(
	current []gatewayv1.RouteParentStatus, route *model.Route, diagnostics []diag.Diagnostic,
) (merged []gatewayv1.RouteParentStatus) {
	var ours []gatewayv1.RouteParentStatus
	for i, ref := range route.References() {
		ours = append(ours, gatewayv1.RouteParentStatus{ParentRef: ref, ControllerName: model.RouteController})
		if i >= len(route.Parents) {
			ours[i].ControllerName = model.MeshController
		}
	}
	for _, f := range diag.Conditions(diagnostics) {
		c := metav1.Condition{
			Type: f.Type, Status: metav1.ConditionFalse, Reason: f.Reason, ObservedGeneration: route.State.Generation,
			Message: printable.Line(f.Message),
		}
		if f.Holds {
			c.Status = metav1.ConditionTrue
		}
		ours[f.Parent].Conditions = append(ours[f.Parent].Conditions, c)
	}
	// A Gateway of another controller has no diagnostics.
	ours = slices.DeleteFunc(ours, func(own gatewayv1.RouteParentStatus) bool { return own.Conditions == nil })
	for _, old := range current {
		at := slices.IndexFunc(ours, func(own gatewayv1.RouteParentStatus) bool {
			return equality.Semantic.DeepEqual(own.ParentRef, old.ParentRef)
		})
		if !model.IsMeshStatus(old) {
			merged = append(merged, old)
		} else if at >= 0 {
			for i := range ours[at].Conditions {
				c := &ours[at].Conditions[i]
				if before := meta.FindStatusCondition(old.Conditions, c.Type); before != nil &&
					before.Status == c.Status {
					c.LastTransitionTime = before.LastTransitionTime
				}
			}
			merged, ours = append(merged, ours[at]), slices.Concat(ours[:at], ours[at+1:])
		}
	}
	return append(merged, ours...)
}
