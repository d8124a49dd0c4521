package connect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// IsZtunnel reports whether a pod is a ztunnel's.
func IsZtunnel(pod *corev1.Pod) bool { return pod.Labels["app"] == "ztunnel" }

// WaypointManager is the value of [config.LabelGatewayManaged] on what is deployed for a waypoint.
const WaypointManager = "istio.io-mesh-controller"

// WaypointSelector selects the pods of waypoints.
const WaypointSelector = config.LabelGatewayManaged + "=" + WaypointManager

// IsWaypoint reports whether a pod is a waypoint's.
func IsWaypoint(pod *corev1.Pod) bool {
	return pod.Labels[config.LabelGatewayManaged] == WaypointManager
}

// HasEnvoy reports whether a pod runs Istio's Envoy, as a waypoint's or a gateway's does.
func HasEnvoy(pod *corev1.Pod) bool {
	isProxy := func(c corev1.Container) bool { return c.Name == "istio-proxy" }
	return !IsZtunnel(pod) && (pod.Labels[config.LabelGatewayManaged] != "" ||
		slices.ContainsFunc(pod.Spec.Containers, isProxy) || slices.ContainsFunc(pod.Spec.InitContainers, isProxy))
}

// Ztunnels returns the running ztunnels of one node, or of all, the ready ones first. They are looked for in the
// control plane's namespace, and then where GKE and OpenShift have them. It is an error if there are none.
func (c *Cluster) Ztunnels(ctx context.Context, node string) ([]corev1.Pod, error) {
	selector, place := fields.Set{"status.phase": string(corev1.PodRunning)}, "in "+c.System
	if node != "" {
		selector["spec.nodeName"], place = node, place+" on node "+node
	}
	for _, namespace := range []string{c.System, metav1.NamespaceSystem} {
		pods, err := c.Client.CoreV1().Pods(namespace).
			List(ctx, metav1.ListOptions{LabelSelector: "app=ztunnel", FieldSelector: selector.String()})
		if err != nil && namespace == c.System {
			return nil, fmt.Errorf("look for ztunnel: %w", err)
		}
		if err == nil && len(pods.Items) > 0 {
			return readyFirst(pods.Items), nil
		}
	}
	return nil, fmt.Errorf("no ztunnel is running %s", place)
}

func readyFirst(pods []corev1.Pod) []corev1.Pod {
	ready := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !IsReady(&pod) })
	return append(ready, slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return IsReady(&pod) })...)
}

// Pod finds the pod that [TYPE/]NAME[.NAMESPACE] names. Without a namespace, the first of the given ones that has
// it counts. A workload stands for one of its pods.
func (c *Cluster) Pod(ctx context.Context, argument string, namespaces []string) (*corev1.Pod, error) {
	pods, err := c.Pods(ctx, argument, namespaces)
	if err != nil {
		return nil, err
	}
	return &pods[0], nil
}

// Pods is [Cluster.Pod] for all the pods of a workload, the ready ones first. It is an error if there are none.
func (c *Cluster) Pods(ctx context.Context, argument string, namespaces []string) (pods []corev1.Pod, err error) {
	kind, name, typed := strings.Cut(argument, "/")
	if !typed {
		kind, name = "pod", argument
	}
	if dot := strings.LastIndex(name, "."); dot >= 0 {
		name, namespaces = name[:dot], []string{name[dot+1:]}
	}
	for _, namespace := range namespaces {
		pods, err = c.podsOf(ctx, strings.ToLower(kind), namespace, name)
		if !apierrors.IsNotFound(err) {
			return pods, err
		}
	}
	return nil, fmt.Errorf("%w in %s", err, strings.Join(slices.Compact(namespaces), " or "))
}

func (c *Cluster) podsOf(ctx context.Context, kind, namespace, name string) ([]corev1.Pod, error) {
	var selector *metav1.LabelSelector
	switch apps := c.Client.AppsV1(); kind {
	case "po", "pod", "pods":
		pod, err := c.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return []corev1.Pod{*pod}, nil
	case "svc", "service", "services":
		service, err := c.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if len(service.Spec.Selector) == 0 {
			return nil, fmt.Errorf("%s/%s.%s has no selector, so name one of its pods", kind, name, namespace)
		}
		selector = &metav1.LabelSelector{MatchLabels: service.Spec.Selector}
	case "gtw", "gateway", "gateways":
		selector = &metav1.LabelSelector{MatchLabels: map[string]string{config.LabelGatewayName: name}}
		if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
			return nil, fmt.Errorf("%q is not the name of a Gateway", name)
		}
	case "deploy", "deployment", "deployments":
		workload, err := apps.Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		selector = workload.Spec.Selector
	case "ds", "daemonset", "daemonsets":
		workload, err := apps.DaemonSets(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		selector = workload.Spec.Selector
	case "sts", "statefulset", "statefulsets":
		workload, err := apps.StatefulSets(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		selector = workload.Spec.Selector
	default:
		return nil, fmt.Errorf("%q is not pod, deployment, daemonset, statefulset, service or gateway", kind)
	}
	pods, err := c.Client.CoreV1().Pods(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	if err != nil {
		return nil, err
	}
	if len(pods.Items) == 0 && strings.HasPrefix(kind, "g") { // The Gateway may be in the next namespace.
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "pods of Gateway"}, name)
	} else if len(pods.Items) == 0 {
		return nil, fmt.Errorf("%s/%s.%s has no pods", kind, name, namespace)
	}
	return readyFirst(pods.Items), nil
}
