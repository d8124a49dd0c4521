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

// Deployed is the Deployment of a waypoint or an ingress gateway, with the objects that decide how many of its pods
// stay up.
type Deployed struct {
	Deployment *appsv1.Deployment
	// Autoscaler is nil if it has none.
	Autoscaler *autoscalingv2.HorizontalPodAutoscaler
	// Budgets names the PodDisruptionBudgets that select its pods.
	Budgets []string
}

func (w Deployed) isIngress() bool {
	return w.Deployment.Labels[config.LabelGatewayManaged] == ingressManager
}

// subject names its Gateway.
func (w Deployed) subject() string {
	return w.Deployment.Labels[config.LabelGatewayName] + "." + w.Deployment.Namespace
}

func listDeployed(ctx context.Context, c *connect.Cluster) (all []Deployed, err error) {
	selector := config.LabelGatewayManaged + " in (" + connect.WaypointManager + ", " + ingressManager + ")"
	deployments, err := c.Client.AppsV1().Deployments("").List(ctx, metav1.ListOptions{LabelSelector: selector})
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
		w := Deployed{Deployment: &d, Autoscaler: autoscalerOf[model.KeyOf(&d)]}
		for _, budget := range budgetsIn[d.Namespace] {
			selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			if err == nil && selector.Matches(labels.Set(d.Spec.Template.Labels)) {
				w.Budgets = append(w.Budgets, budget.Name)
			}
		}
		all = append(all, w)
	}
	return all, nil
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
	if o.DeployedError != nil {
		r.add(Warning, checkWaypoints, "",
			"this needs the right to list Deployments, PodDisruptionBudgets and HorizontalPodAutoscalers",
			"cannot check the replicas and disruption budgets of waypoints and gateways: %v", o.DeployedError)
	}
	count := 0
	for _, w := range o.Deployed {
		if !w.isIngress() {
			count++
			r.redundancy(checkWaypoints, w, "waypoint", "its services are unreachable")
		}
	}
	for i := range o.Pods {
		if pod := &o.Pods[i]; connect.IsWaypoint(pod) && !connect.IsReady(pod) && pod.DeletionTimestamp == nil {
			r.unready(o, Warning, checkWaypoints, pod.Name+"."+pod.Namespace, "a waypoint's pod", pod)
		}
	}
	if count == 0 {
		r.okIfEmpty(checkWaypoints, "no waypoint is deployed")
	}
	r.okIfEmpty(checkWaypoints, "every waypoint has at least 2 replicas and a PodDisruptionBudget")
}

// redundancy reports a Deployment that one pod's end would take down. Proxy is the word for it, and outage a clause that
// says what happens then.
func (r *results) redundancy(check string, w Deployed, proxy, outage string) {
	if fault, fix := w.tooFewReplicas(proxy, outage); fault != "" {
		r.add(Warning, check, w.subject(), fix, "%s", fault)
	}
	switch gateway := w.Deployment.Labels[config.LabelGatewayName]; len(w.Budgets) {
	case 0:
		r.add(Warning, check, w.subject(),
			fmt.Sprintf("create a PodDisruptionBudget, for example: kubectl create pdb -n %s %s-pdb "+
				"--max-unavailable=1 --selector=%s=%s", w.Deployment.Namespace, gateway, config.LabelGatewayName, gateway),
			"a %s has no PodDisruptionBudget, so a node drain can evict all its pods at once", proxy)
	case 1:
	default:
		r.add(Warning, check, w.subject(), "delete all but one",
			"a %s has several PodDisruptionBudgets (%s), so Kubernetes refuses to evict its pods", proxy,
			strings.Join(w.Budgets, ", "))
	}
}

// tooFewReplicas gives the fix that lasts, which depends on who sets the number of replicas.
func (w Deployed) tooFewReplicas(proxy, outage string) (fault, fix string) {
	const (
		patch = "set spec.%s to 2 or more under the key %s of the ConfigMap that the Gateway names in " +
			"spec.infrastructure.parametersRef, or of its class's defaults"
		scale = "run at least 2 replicas, for example: kubectl scale deployment -n %s %s --replicas=2"
	)
	single := "a " + proxy + " has only one replica, so " + outage + " while that pod is down"
	d, autoscaler := w.Deployment, w.Autoscaler
	switch {
	case d.Spec.Replicas != nil && *d.Spec.Replicas == 0:
		fault = "a " + proxy + " is scaled to 0, so " + outage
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
