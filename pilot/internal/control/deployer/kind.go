package deployer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Kind is a kind of object that runs a Gateway's proxies.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
	// patchKey is the key of its patch in a ConfigMap. An optional kind is made only if it has a patch.
	patchKey string
	optional bool
	empty    func() metav1.Object
}

var (
	serviceAccounts = &Kind{"ServiceAccount", corev1.SchemeGroupVersion.WithResource("serviceaccounts"),
		"serviceAccount", false,
		func() metav1.Object { return &corev1.ServiceAccount{} }}
	deployments = &Kind{"Deployment", appsv1.SchemeGroupVersion.WithResource("deployments"), "deployment", false,
		func() metav1.Object { return &appsv1.Deployment{} }}
	services = &Kind{"Service", corev1.SchemeGroupVersion.WithResource("services"), "service", false,
		func() metav1.Object { return &corev1.Service{} }}
	autoscalers = &Kind{"HorizontalPodAutoscaler",
		autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers"), "horizontalPodAutoscaler", true,
		func() metav1.Object { return &autoscalingv2.HorizontalPodAutoscaler{} }}
	budgets = &Kind{"PodDisruptionBudget", policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"),
		"podDisruptionBudget", true,
		func() metav1.Object { return &policyv1.PodDisruptionBudget{} }}

	// Kinds are in the order in which they are written.
	Kinds = []*Kind{serviceAccounts, deployments, services, autoscalers, budgets}
)

// merge applies a strategic merge patch, and returns the result both as JSON and decoded. It refuses unknown fields.
func (k *Kind) merge(object, patch []byte) (_ []byte, _ metav1.Object, err error) {
	defer func() { // The library panics on some patches, such as one with a mapping for a container's name.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("cannot be merged into a %s: %v", k.Name, cause)
		}
	}()
	typed := k.empty()
	merged, err := strategicpatch.StrategicMergePatch(object, patch, typed)
	if err != nil {
		return nil, nil, err
	}
	unknown, err := strictjson.UnmarshalStrict(merged, typed)
	return merged, typed, errors.Join(append(unknown, err)...)
}

// satisfies reports whether live has every field of wanted. What defaults and other writers have added is no
// difference. It reports false for an object that would cost too much to compare, which is applied once for each change
// to it.
func (k *Kind) satisfies(live Live, wanted string) bool {
	if live.items > maxLiveItems {
		return false
	}
	before, after := k.empty(), k.empty()
	merged, err := strategicpatch.StrategicMergePatch([]byte(live.object), []byte(wanted), after)
	return err == nil && json.Unmarshal([]byte(live.object), before) == nil && json.Unmarshal(merged, after) == nil &&
		equality.Semantic.DeepEqual(before, after)
}

// Live is an object as it is in the cluster.
type Live struct {
	uid string
	// gateway is the name of the Gateway that it belongs to, or empty.
	gateway string
	// object is its JSON, without what changes by itself.
	object string
	items  int // In all its lists.

	// For a Deployment: whether all its pods are new and available, and why it cannot make pods.
	rolledOut bool
	failure   string
}

// NewLive makes the model of an object of kind k. It takes the object over.
func (k *Kind) NewLive(object *unstructured.Unstructured) (Live, error) {
	live := Live{uid: string(object.GetUID()), gateway: Owner(object)}
	if k == deployments {
		var d appsv1.Deployment
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &d); err != nil {
			return live, fmt.Errorf("decode: %w", err)
		}
		s := &d.Status
		live.rolledOut = s.ObservedGeneration == d.Generation && s.Replicas > 0 && s.UpdatedReplicas == s.Replicas &&
			s.AvailableReplicas == s.Replicas
		if i := slices.IndexFunc(s.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentReplicaFailure
		}); i >= 0 {
			live.failure = s.Conditions[i].Message
		}
	}
	delete(object.Object, "status")
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	text, err := object.MarshalJSON()
	live.object, live.items = string(text), countItems(object.Object)
	return live, err
}

// Owner returns the name of the Gateway that an object was made for, by us or by istiod, or "". The labels count
// where there is no owner at all, as after a restore from a backup.
func Owner(object metav1.Object) string {
	owners := object.GetOwnerReferences()
	for _, owner := range owners {
		if owner.Kind == "Gateway" && schema.FromAPIVersionAndKind(owner.APIVersion, "").Group == gatewayv1.GroupName {
			return owner.Name
		}
	}
	if labels := object.GetLabels(); len(owners) == 0 &&
		slices.Contains([]string{attach.ManagedBy, attach.IngressManagedBy}, labels[config.LabelGatewayManaged]) {
		return labels[config.LabelGatewayName]
	}
	return ""
}
