package render

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// This file finds the mistakes in gateways that show only once the fields and the overlays are applied.

const firstUnprivilegedPort = 1024

// checkGateway looks at the objects of one gateway.
func checkGateway(objects []Object, component spec.Component) (warnings []string, err error) {
	scaling := typedOfKind[autoscalingv2.HorizontalPodAutoscaler](objects, "HorizontalPodAutoscaler").Spec
	if least := scaling.MinReplicas; least != nil && *least > scaling.MaxReplicas {
		return nil, fmt.Errorf("components.%s.k8s.hpaSpec: minReplicas is %d, which is more than the maxReplicas "+
			"of %d: raise maxReplicas", component.Path(), *least, scaling.MaxReplicas)
	}
	pod := typedOfKind[appsv1.Deployment](objects, "Deployment").Spec.Template.Spec
	if envValue(container(&pod, istiorelease.ProxyContainer), "ISTIO_META_UNPRIVILEGED_POD", "") != "true" {
		return nil, nil
	}
	for _, port := range typedOfKind[corev1.Service](objects, "Service").Spec.Ports {
		target := cmp.Or(port.TargetPort, intstr.FromInt32(port.Port)).IntVal // Zero for a name.
		if target > 0 && target < firstUnprivilegedPort {
			warnings = append(warnings, fmt.Sprintf("components.%s.k8s.service.ports: port %d leads to port %d of "+
				"the pod, which the proxy cannot bind: give it a targetPort of %d or more", component.Path(),
				port.Port, target, firstUnprivilegedPort))
		}
	}
	return warnings, nil
}

// typedOfKind is zero if there is no such object, or if it has a field of the wrong type, which the API server refuses.
func typedOfKind[T any](objects []Object, kind string) (zero T) {
	var typed T
	object := ofKind(objects, kind)
	if object == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed) != nil {
		return zero
	}
	return typed
}

// sharedPods warns of each gateway whose selector also matches the pods of another.
func sharedPods(objects []Object) (warnings []string) {
	var gateways []Object
	for _, object := range objects {
		if spec.IsGateway(object.Component) && object.Content.GetKind() == "Deployment" {
			gateways = append(gateways, object)
		}
	}
	selects := func(a, b *unstructured.Unstructured) bool {
		selector, _, _ := unstructured.NestedStringMap(a.Object, "spec", "selector", "matchLabels")
		pod, _, _ := unstructured.NestedStringMap(b.Object, "spec", "template", "metadata", "labels")
		return a.GetNamespace() == b.GetNamespace() && labels.SelectorFromValidatedSet(selector).Matches(labels.Set(pod))
	}
	for n, later := range gateways {
		for _, earlier := range gateways[:n] {
			if a, b := earlier.Content, later.Content; selects(a, b) || selects(b, a) {
				warnings = append(warnings, fmt.Sprintf("components.%s[name:%s].label: the gateways %s and %[2]s in "+
					"namespace %[4]s share pods, because the labels of one select both: give each its own value of the "+
					"label istio", later.Component, b.GetName(), a.GetName(), a.GetNamespace()))
			}
		}
	}
	return warnings
}
