package status

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// maxAncestors is the limit in the CRD.
const maxAncestors = 16

// addBackendTLSStatus adds the writer of status.ancestors, which has the Gateways whose proxies send to a policy's
// targets. An ancestor has the same fields as a route's parent, and is merged as one.
func (w writer) addBackendTLSStatus() {
	kind := kinds.BackendTLSPolicy
	todo := krt.Map(kind.Name+" statuses to write", w.Mesh.BackendTLSPolicies.Collection, (*routeStatus).equal,
		func(ctx *krt.Context, key model.Key, policy *model.BackendTLSPolicy) (*routeStatus, bool) {
			var current []gatewayv1.RouteParentStatus
			for _, a := range policy.State.Status().Ancestors {
				current = append(current, gatewayv1.RouteParentStatus{
					ParentRef: a.AncestorRef, ControllerName: a.ControllerName, Conditions: a.Conditions,
				})
			}
			wanted := mergeParents(current, w.ancestorsOf(ctx, key, policy),
				func(old gatewayv1.RouteParentStatus) bool {
					// istiod also names the targets themselves. Such an entry stays for as long as it is up to date.
					outdated := len(old.Conditions) > 0 &&
						old.Conditions[0].ObservedGeneration < policy.State.Generation &&
						old.ParentRef.Kind != nil && *old.ParentRef.Kind != gatewayapi.KindGateway
					return (old.ControllerName == model.RouteController ||
						old.ControllerName == model.MeshController) &&
						(outdated || w.mayWriteFor(ctx, key.Namespace, old.ParentRef))
				})
			wanted = wanted[:min(len(wanted), maxAncestors)]
			return &routeStatus{policy.State.Version, wanted}, !equality.Semantic.DeepEqual(wanted, current) &&
				w.Mesh.Settings.Discovers(ctx, key.Namespace)
		})
	w.Add(leader.Drain(w.Writers, "the status of "+kind.Name, todo,
		func(ctx context.Context, key model.Key, s *routeStatus) error {
			status := gatewayv1.PolicyStatus{Ancestors: []gatewayv1.PolicyAncestorStatus{}}
			for _, p := range stampedParents(s.parents) {
				status.Ancestors = append(status.Ancestors, gatewayv1.PolicyAncestorStatus{
					AncestorRef: p.ParentRef, ControllerName: p.ControllerName, Conditions: p.Conditions,
				})
			}
			return patchStatus(ctx, w, kind, key, s.version, status)
		}))
}

// ancestorsOf returns the entries that this revision has for a policy. If a Gateway sends to several of the targets, a
// condition that is false for one of them is false for the Gateway.
func (w writer) ancestorsOf(
	ctx *krt.Context, key model.Key, policy *model.BackendTLSPolicy,
) (ours []gatewayv1.RouteParentStatus) {
	found, _ := w.Mesh.Diagnostics.BackendTLSPolicies.Fetch(ctx, key)
	byGateway := map[model.Key][]metav1.Condition{}
	for _, f := range diag.Conditions(found) {
		for _, gateway := range w.Mesh.Callers(ctx, policy.Targets[f.Parent].Service) {
			c := conditionAt(f, policy.State.Generation)
			if earlier := meta.FindStatusCondition(byGateway[gateway], f.Type); earlier == nil {
				byGateway[gateway] = append(byGateway[gateway], c)
			} else if earlier.Status == metav1.ConditionTrue && !f.Holds {
				*earlier = c
			}
		}
	}
	for _, gateway := range slices.SortedFunc(maps.Keys(byGateway), model.Key.Compare) {
		id, controller := kinds.Gateway.ID(gateway), gatewayv1.GatewayController(model.MeshController)
		if _, ingress := w.Mesh.Ingresses.GatewayOf(ctx, id); ingress {
			controller = model.RouteController
		}
		if w.gateways.ControlOf(ctx, id) == deployer.ThisRevision {
			ours = append(ours, gatewayv1.RouteParentStatus{
				ControllerName: controller, Conditions: byGateway[gateway], ParentRef: gatewayv1.ParentReference{
					Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: new(gatewayv1.Kind(id.Kind)),
					Namespace: new(gatewayv1.Namespace(gateway.Namespace)), Name: gatewayv1.ObjectName(gateway.Name),
				},
			})
		}
	}
	return ours
}
