package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// gatewayController is the field manager of what the control plane deploys.
const gatewayController = "istio.io/gateway-controller"

// Waypoint is the Deployment of a waypoint, with the objects that decide how many of its pods stay up.
type Waypoint struct {
	Deployment *appsv1.Deployment
	// Autoscaler is nil if it has none.
	Autoscaler *autoscalingv2.HorizontalPodAutoscaler
	// Budgets names the PodDisruptionBudgets that select its pods.
	Budgets []string
}

func listWaypoints(ctx context.Context, c *connect.Cluster) (waypoints []Waypoint, err error) {
	deployments, err := c.Client.AppsV1().Deployments("").
		List(ctx, metav1.ListOptions{LabelSelector: connect.WaypointSelector})
	if err != nil || len(deployments.Items) == 0 {
		return nil, err
	}
	budgets, budgetsErr := c.Client.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	autoscalers, err := c.Client.AutoscalingV2().HorizontalPodAutoscalers("").List(ctx, metav1.ListOptions{})
	if err := errors.Join(budgetsErr, err); err != nil {
		return nil, err
	}
	budgetsIn, autoscalerOf := map[string][]policyv1.PodDisruptionBudget{},
		map[model.Key]*autoscalingv2.HorizontalPodAutoscaler{}
	for _, budget := range budgets.Items {
		budgetsIn[budget.Namespace] = append(budgetsIn[budget.Namespace], budget)
	}
	for _, autoscaler := range autoscalers.Items {
		if target := autoscaler.Spec.ScaleTargetRef; target.Kind == "Deployment" {
			autoscalerOf[model.Key{Namespace: autoscaler.Namespace, Name: target.Name}] = &autoscaler
		}
	}
	for _, d := range deployments.Items {
		w := Waypoint{Deployment: &d, Autoscaler: autoscalerOf[model.KeyOf(&d)]}
		for _, budget := range budgetsIn[d.Namespace] {
			selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			if err == nil && selector.Matches(labels.Set(d.Spec.Template.Labels)) {
				w.Budgets = append(w.Budgets, budget.Name)
			}
		}
		waypoints = append(waypoints, w)
	}
	return waypoints, nil
}

// controllerSets reports whether the Gateway controller has applied a field of an object's spec. The controller would
// undo a change to that field.
func controllerSets(object metav1.Object, field string) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == gatewayController && entry.FieldsV1 != nil &&
			strings.Contains(entry.FieldsV1.String(), `"f:`+field+`"`)
	})
}

func (r *results) waypoints(o *Observation) {
	if o.WaypointsError != nil {
		r.add(Warning, checkWaypoints, "",
			"this needs the right to list Deployments, PodDisruptionBudgets and HorizontalPodAutoscalers",
			"cannot check the replicas and disruption budgets of waypoints: %v", o.WaypointsError)
	}
	for _, w := range o.Waypoints {
		d := w.Deployment
		gateway := d.Labels[config.LabelGatewayName]
		subject := gateway + "." + d.Namespace
		if fault, fix := w.tooFewReplicas(); fault != "" {
			r.add(Warning, checkWaypoints, subject, fix, "%s", fault)
		}
		switch len(w.Budgets) {
		case 0:
			r.add(Warning, checkWaypoints, subject,
				fmt.Sprintf(
					"create a PodDisruptionBudget, for example: kubectl create pdb -n %s %s-pdb --max-unavailable=1 "+
						"--selector=%s=%s", d.Namespace, gateway, config.LabelGatewayName, gateway),
				"a waypoint has no PodDisruptionBudget, so a node drain can evict all its pods at once")
		case 1:
		default:
			r.add(Warning, checkWaypoints, subject, "delete all but one",
				"a waypoint has several PodDisruptionBudgets (%s), so Kubernetes refuses to evict its pods",
				strings.Join(w.Budgets, ", "))
		}
	}
	for i := range o.Pods {
		if pod := &o.Pods[i]; connect.IsWaypoint(pod) && !connect.IsReady(pod) && pod.DeletionTimestamp == nil {
			r.unready(o, Warning, checkWaypoints, pod.Name+"."+pod.Namespace, "a waypoint's pod", pod)
		}
	}
	if len(o.Waypoints) == 0 {
		r.okIfEmpty(checkWaypoints, "no waypoint is deployed")
	}
	r.okIfEmpty(checkWaypoints, "every waypoint has at least 2 replicas and a PodDisruptionBudget")
}

// tooFewReplicas gives the fix that lasts, which depends on who sets the number of replicas.
func (w Waypoint) tooFewReplicas() (fault, fix string) {
	const (
		single = "a waypoint has only one replica, so its services are unreachable while that pod is down"
		patch  = "set spec.%s to 2 or more under the key %s of the ConfigMap that the Gateway names in " +
			"spec.infrastructure.parametersRef, or of its class's defaults"
		scale = "run at least 2 replicas, for example: kubectl scale deployment -n %s %s --replicas=2"
	)
	d, autoscaler := w.Deployment, w.Autoscaler
	switch {
	case d.Spec.Replicas != nil && *d.Spec.Replicas == 0:
		fault = "a waypoint is scaled to 0, so its services are unreachable"
	case d.Spec.Replicas == nil || *d.Spec.Replicas == 1:
		fault = single
	default:
		return "", ""
	}
	switch {
	case controllerSets(d, "replicas"):
		return fault + ". A patch sets that number", fmt.Sprintf(patch, "replicas", "deployment")
	case autoscaler == nil || fault != single: // An autoscaler leaves a Deployment at 0 alone.
		return fault, fmt.Sprintf(scale, d.Namespace, d.Name)
	case controllerSets(autoscaler, "maxReplicas"):
		return fault + ". A patch sets its autoscaler",
			fmt.Sprintf(patch, "minReplicas and spec.maxReplicas", "horizontalPodAutoscaler")
	}
	return fault + ". An autoscaler sets that number",
		"set spec.minReplicas and spec.maxReplicas of its HorizontalPodAutoscaler to 2 or more"
}
