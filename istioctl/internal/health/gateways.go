package health

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	// ingressClass needs no GatewayClass object.
	ingressClass = "istio"
	// ingressManager is the value of [config.LabelGatewayManaged] on what is deployed for an ingress gateway.
	ingressManager = "istio.io-gateway-controller"
)

// Gateway is an ingress gateway.
type Gateway struct {
	*gatewayv1.Gateway
	// Pods has its proxies that are not stopping. They point into [Observation.Pods].
	Pods []*corev1.Pod
	// Manual means that it names the Services of proxies which its owner deploys.
	Manual bool
}

func (g Gateway) subject() string { return g.Name + "." + g.Namespace }

// listAll returns nothing for a kind of the Gateway API that is not installed.
func listAll[T any](ctx context.Context, client dynamic.Interface, resource string) ([]T, error) {
	list, err := client.Resource(schema.GroupVersion(gatewayv1.GroupVersion).WithResource(resource)).
		List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	all := make([]T, len(list.Items))
	for i, item := range list.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &all[i]); err != nil {
			return nil, fmt.Errorf("%s %s: %w", item.GetKind(), item.GetName(), err)
		}
	}
	return all, nil
}

// listGateways finds the ingress gateways, and their proxies among some pods.
func listGateways(ctx context.Context, c *connect.Cluster, pods []corev1.Pod) (gateways []Gateway, _ error) {
	client, err := dynamic.NewForConfig(c.Config())
	if err != nil {
		return nil, err
	}
	classes, err := listAll[gatewayv1.GatewayClass](ctx, client, "gatewayclasses")
	if err != nil {
		return nil, err
	}
	ours := map[string]bool{ingressClass: true}
	for _, class := range classes {
		ours[class.Name] = class.Spec.ControllerName == model.RouteController
	}
	all, err := listAll[gatewayv1.Gateway](ctx, client, "gateways")
	if err != nil {
		return nil, err
	}
	inNamespace := map[string][]*corev1.Pod{}
	for i := range pods {
		if pod := &pods[i]; pod.DeletionTimestamp == nil {
			inNamespace[pod.Namespace] = append(inNamespace[pod.Namespace], pod)
		}
	}
	for i := range all {
		if g := (Gateway{Gateway: &all[i]}); ours[string(g.Spec.GatewayClassName)] {
			if err := g.findPods(ctx, c, inNamespace); err != nil {
				return gateways, err
			}
			gateways = append(gateways, g)
		}
	}
	return gateways, nil
}

func (g *Gateway) findPods(ctx context.Context, c *connect.Cluster, inNamespace map[string][]*corev1.Pod) error {
	add := func(namespace string, set labels.Set) {
		selector := labels.SelectorFromValidatedSet(set)
		for _, pod := range inNamespace[namespace] {
			if len(set) > 0 && selector.Matches(labels.Set(pod.Labels)) && !slices.Contains(g.Pods, pod) {
				g.Pods = append(g.Pods, pod)
			}
		}
	}
	for _, address := range g.Spec.Addresses {
		if address.Type == nil || *address.Type != gatewayv1.HostnameAddressType || address.Value == "" {
			continue
		}
		g.Manual = true
		parts, namespace := strings.Split(address.Value, "."), g.Namespace
		if len(parts) > 2 && parts[2] == "svc" {
			namespace = parts[1]
		} else if len(parts) > 1 {
			continue
		}
		service, err := c.Client.CoreV1().Services(namespace).Get(ctx, parts[0], metav1.GetOptions{})
		if err == nil {
			add(namespace, service.Spec.Selector)
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	if !g.Manual {
		add(g.Namespace, labels.Set{config.LabelGatewayName: g.Name})
	}
	return nil
}

// gatewayPods has the proxies of all the Gateways, and those that users deploy. It leaves out the pods that have missed
// injection, which run no proxy.
func (o *Observation) gatewayPods() map[*corev1.Pod]bool {
	pods := map[*corev1.Pod]bool{}
	for _, g := range o.Gateways {
		for _, pod := range g.Pods {
			pods[pod] = true
		}
	}
	for i := range o.Pods {
		if pod := &o.Pods[i]; proxypod.HasAutoImage(&pod.Spec) {
			delete(pods, pod)
		} else if isUsersGateway(pod) {
			pods[pod] = true
		}
	}
	return pods
}

// uninjected reports the pods that try for ever to pull the image auto.
func (r *results) uninjected(o *Observation) {
	for i := range o.Pods {
		if pod := &o.Pods[i]; pod.DeletionTimestamp == nil && proxypod.HasAutoImage(&pod.Spec) {
			cause, fix := proxypod.Candidate{
				Namespace: pod.Namespace, NamespaceLabels: o.NamespaceLabels[pod.Namespace], Labels: pod.Labels,
				Annotations: pod.Annotations, HostNetwork: pod.Spec.HostNetwork,
			}.WhyMissed()
			r.add(Failure, checkGateways, pod.Name+"."+pod.Namespace, fix,
				"a pod cannot pull the image %s: it was not injected, because %s", proxypod.AutoImage, cause)
		}
	}
}

func (r *results) gateways(o *Observation) {
	if o.GatewaysError != nil {
		r.add(Warning, checkGateways, "",
			"this needs the right to list Gateways and GatewayClasses, and to get Services",
			"cannot check the ingress gateways: %v", o.GatewaysError)
	}
	deployed := map[string]bool{}
	for _, d := range o.Deployed {
		if d.isIngress() {
			deployed[d.subject()] = true
			r.redundancy(checkGateways, d, "gateway", "its clients get no answer")
		}
	}
	for _, g := range o.Gateways {
		r.conditions(g)
		if !slices.ContainsFunc(g.Pods, connect.IsReady) {
			r.add(Failure, checkGateways, g.subject(),
				"see kubectl describe gateway, and the Deployment of its proxies",
				"a gateway has no ready pod, so its clients get no answer")
		} else if len(g.Pods) == 1 && !deployed[g.subject()] {
			r.add(Warning, checkGateways, g.subject(), "run at least 2 of the pods that serve it",
				"a gateway has only one pod, so its clients get no answer while that pod is down")
		}
	}
	r.uninjected(o)
	r.usersGateways(o)
	pods := o.gatewayPods()
	for pod := range pods {
		if !connect.IsReady(pod) {
			r.unready(o, Warning, checkGateways, pod.Name+"."+pod.Namespace, "a gateway's pod", pod)
		}
	}
	r.gatewayCertificates(o)
	if len(o.Gateways) == 0 && len(pods) > 0 {
		r.okIfEmpty(checkGateways, "%s ready, with no certificate near its end",
			counted(len(pods), "gateway pod is", "gateway pods are"))
	} else if len(o.Gateways) == 0 {
		r.okIfEmpty(checkGateways, "there is no ingress gateway")
	}
	r.okIfEmpty(checkGateways, "%s programmed, with at least 2 pods and no certificate near its end",
		counted(len(o.Gateways), "gateway is", "gateways are"))
}

// conditions reports what the control plane has written of a Gateway and of its own listeners.
func (r *results) conditions(g Gateway) {
	const fix = "see istioctl analyze, and kubectl describe gateway"
	if state := (&waypoint.Waypoint{Gateway: *g.Gateway}).State(); state.Status != metav1.ConditionTrue {
		r.add(Failure, checkGateways, g.subject(), fix, "a gateway is not programmed (%s): %.300s", state.Reason,
			state.Message)
	}
	for _, l := range g.Status.Listeners {
		if !meta.IsStatusConditionFalse(l.Conditions, string(gatewayv1.ListenerConditionProgrammed)) {
			continue
		}
		// A listener that only waits for its Gateway has nothing to add.
		for _, name := range []gatewayv1.ListenerConditionType{
			gatewayv1.ListenerConditionResolvedRefs, gatewayv1.ListenerConditionAccepted,
		} {
			if c := meta.FindStatusCondition(l.Conditions, string(name)); c != nil &&
				c.Status == metav1.ConditionFalse {
				r.add(Failure, checkGateways, g.subject(), fix,
					"a gateway's listener %s is not programmed (%s): %.300s",
					l.Name, c.Reason, c.Message)
				break
			}
		}
	}
}
