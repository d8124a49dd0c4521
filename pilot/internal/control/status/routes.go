package status

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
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

// RegisterGatewayAPI adds the writers of the status of routes and BackendTLSPolicies, and of Gateways' warnings.
func RegisterGatewayAPI(writers *leader.Writers, gateways *deployer.Gateways) {
	w := writer{Writers: writers, gateways: gateways}
	m, found := w.Mesh, &w.Mesh.Diagnostics
	w.addGatewayWarnings()
	w.routeStatus(kinds.HTTPRoute, m.HTTPRoutes, found.HTTPRoutes)
	w.routeStatus(kinds.GRPCRoute, m.GRPCRoutes, found.GRPCRoutes)
	w.routeStatus(kinds.TLSRoute, m.TLSRoutes, found.TLSRoutes)
	w.routeStatus(kinds.TCPRoute, m.TCPRoutes, found.TCPRoutes)
	w.addBackendTLSStatus()
}

func (w writer) routeStatus(
	kind *kinds.Kind, routes *krt.Input[model.Key, *model.Route], diagnostics *derive.ByObject,
) {
	todo := krt.Map(kind.Name+" statuses to write", routes.Collection, (*routeStatus).equal,
		func(ctx *krt.Context, key model.Key, route *model.Route) (*routeStatus, bool) {
			found, _ := diagnostics.Fetch(ctx, key)
			current := route.State.Status().Parents
			wanted := mergeParents(current, w.parentsOf(ctx, route, found), func(old gatewayv1.RouteParentStatus) bool {
				return model.IsMeshStatus(old) ||
					old.ControllerName == model.RouteController && w.mayWriteFor(ctx, key.Namespace, old.ParentRef)
			})
			return &routeStatus{route.State.Version, wanted}, !equality.Semantic.DeepEqual(wanted, current) &&
				w.Mesh.Settings.Discovers(ctx, key.Namespace)
		})
	w.Add(leader.Drain(w.Writers, "the status of "+kind.Name, todo,
		func(ctx context.Context, key model.Key, s *routeStatus) error {
			return patchStatus(ctx, w, kind, key, s.version, gatewayv1.RouteStatus{Parents: stampedParents(s.parents)})
		}))
}

// stampedParents returns a copy, never nil, in which each condition has a time.
func stampedParents(parents []gatewayv1.RouteParentStatus) []gatewayv1.RouteParentStatus {
	parents = append([]gatewayv1.RouteParentStatus{}, parents...)
	for i := range parents {
		parents[i].Conditions = slices.Clone(parents[i].Conditions)
		for j := range parents[i].Conditions {
			if c := &parents[i].Conditions[j]; c.LastTransitionTime.IsZero() {
				c.LastTransitionTime = metav1.Now()
			}
		}
	}
	return parents
}

// patchStatus holds only for one version of an object, since it replaces a list that other controllers write too.
func patchStatus[S any](
	ctx context.Context, w writer, kind *kinds.Kind, key model.Key, version string, status S,
) error {
	text, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   S                 `json:"status"`
	}{metav1.ObjectMeta{ResourceVersion: version}, status})
	if err != nil {
		return err
	}
	_, err = w.Dynamic.Resource(w.Served(kind)).Namespace(key.Namespace).
		Patch(ctx, key.Name, types.MergePatchType, text,
			metav1.PatchOptions{FieldManager: leader.FieldManager}, "status")
	if kind.Recent && apierrors.IsNotFound(err) { // The cluster may have just stopped serving that version.
		return leader.ErrRequeue
	}
	return leader.IgnoreOutdated(err)
}

// mayWriteFor reports whether a reference in a namespace is to a Gateway or a ListenerSet that no other revision
// controls.
func (w writer) mayWriteFor(ctx *krt.Context, namespace string, ref gatewayv1.ParentReference) bool {
	id := model.ID{
		Kind: string(ptr.Deref(ref.Kind, gatewayapi.KindGateway)),
		Key: model.Key{
			Namespace: string(ptr.Deref(ref.Namespace, gatewayv1.Namespace(namespace))), Name: string(ref.Name),
		},
	}
	return ptr.Deref(ref.Group, gatewayv1.GroupName) == gatewayv1.GroupName &&
		(id.Kind == gatewayapi.KindGateway || id.Kind == gatewayapi.KindListenerSet) &&
		w.gateways.ControlOf(ctx, id) != deployer.Others
}

// parentsOf returns the entries that this revision has for a route.
func (w writer) parentsOf(
	ctx *krt.Context, route *model.Route, diagnostics []diag.Diagnostic,
) (ours []gatewayv1.RouteParentStatus) {
	for _, ref := range route.References() {
		ours = append(ours, gatewayv1.RouteParentStatus{ParentRef: ref, ControllerName: model.RouteController})
	}
	for _, f := range diag.Conditions(diagnostics) {
		ours[f.Parent].Conditions = append(ours[f.Parent].Conditions, conditionAt(f, route.State.Generation))
	}
	for i, parent := range route.OtherParents {
		own := &ours[len(route.Parents)+i]
		if _, ingress := w.Mesh.Ingresses.GatewayOf(ctx, parent.ID); !ingress {
			own.ControllerName = model.MeshController
		} else if w.gateways.ControlOf(ctx, parent.ID) != deployer.ThisRevision {
			own.Conditions = nil
		}
	}
	// A Gateway of another controller has no diagnostics.
	return slices.DeleteFunc(ours, func(own gatewayv1.RouteParentStatus) bool { return own.Conditions == nil })
}

func conditionAt(f diag.Condition, generation int64) metav1.Condition {
	c := metav1.Condition{
		Type: f.Type, Status: metav1.ConditionFalse, Reason: f.Reason, ObservedGeneration: generation,
		Message: printable.Line(f.Message),
	}
	if f.Holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// mergeParents replaces the current entries that are owned with ours. It keeps each entry in its place, and those of
// other controllers as they are.
func mergeParents(
	current, ours []gatewayv1.RouteParentStatus, owned func(gatewayv1.RouteParentStatus) bool,
) (merged []gatewayv1.RouteParentStatus) {
	for _, old := range current {
		at := slices.IndexFunc(ours, func(own gatewayv1.RouteParentStatus) bool {
			return equality.Semantic.DeepEqual(own.ParentRef, old.ParentRef)
		})
		if !owned(old) {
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
