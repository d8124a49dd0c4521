package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/inventory"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// hasGatewaysOnly reports whether an installation was made from a file of gateways alone.
func hasGatewaysOnly(inv *inventory.Inventory) bool {
	g := inv.Remembered()
	gateways := len(tree.Get[[]any](g.Input.Spec, "components", spec.IngressGateways)) +
		len(tree.Get[[]any](g.Input.Spec, "components", spec.EgressGateways))
	for _, object := range g.Objects {
		if spec.IsGateway(object.Component) {
			gateways++
		} else if object.Component != spec.Base {
			return false
		}
	}
	return gateways > 0
}

// isOfGateway reports whether one of Istio's gateway charts made an object, through Helm or as a component.
func isOfGateway(object *unstructured.Unstructured) bool {
	labels := object.GetLabels()
	return strings.HasPrefix(labels["helm.sh/chart"], "gateway-") || proxypod.IsGateway(labels, nil)
}

// checkSelectors says what to do about a gateway's selector that would change, which the API server would only refuse.
func (i *Installer) checkSelectors(ctx context.Context, p *Plan) error {
	selector := func(deployment *unstructured.Unstructured) labels.Set {
		set, _, _ := unstructured.NestedStringMap(deployment.Object, "spec", "selector", "matchLabels")
		return set
	}
	for _, write := range p.writes {
		if !spec.IsGateway(write.component) || write.ref.Kind != "Deployment" {
			continue
		}
		live, err := i.client.Get(ctx, write.ref)
		if err != nil {
			return err
		}
		if live != nil && !maps.Equal(selector(live), selector(write.desired)) {
			return fmt.Errorf("%s selects its pods by %s, and Kubernetes cannot change that to %s: put the former "+
				"into components.%s[name:%s].label, or install a gateway with another name", write.ref, selector(live),
				selector(write.desired), write.component, write.ref.Name)
		}
	}
	return nil
}

// exposureChanges lists how a step would change the address of a gateway's Service, or who can reach it there.
func exposureChanges(s *step) (changes []string) {
	before, after := exposure(s.live, installersAnnotations(s.live)), exposure(s.desired, s.desired.GetAnnotations())
	for _, field := range slices.Sorted(maps.Keys(before)) {
		if before[field] != after[field] {
			changes = append(changes,
				fmt.Sprintf("the %s of %s from %q to %q", field, s.ref, before[field], after[field]))
		}
	}
	return changes
}

func exposure(object *unstructured.Unstructured, annotations map[string]string) settings {
	service, _ := cluster.As[corev1.Service](object) // The API server has validated it.
	s := &service.Spec
	var ports []string
	for _, port := range s.Ports {
		target := cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
		// A port keeps its node port by its name.
		ports = append(ports, fmt.Sprintf("%s %d:%s", port.Name, port.Port, &target))
	}
	sorted := func(items []string) string { return strings.Join(slices.Sorted(slices.Values(items)), ", ") }
	found := settings{
		"type": string(cmp.Or(s.Type, corev1.ServiceTypeClusterIP)), "ports": sorted(ports),
		"loadBalancerIP": s.LoadBalancerIP, "loadBalancerSourceRanges": sorted(s.LoadBalancerSourceRanges),
		"externalIPs":           sorted(s.ExternalIPs),
		"externalTrafficPolicy": string(cmp.Or(s.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)),
	}
	for key, value := range annotations {
		found["annotation "+key] = value
	}
	return found
}

// installersAnnotations returns those that an object would lose with its installer's other fields. The annotations of
// a cloud's controller stay.
func installersAnnotations(live *unstructured.Unstructured) map[string]string {
	owned := map[string]string{}
	for _, entry := range live.GetManagedFields() {
		var fields tree.Map
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil ||
			tree.Get[any](fields, "f:metadata", "f:labels", "f:"+labelPartOf) == nil {
			continue
		}
		for key, value := range live.GetAnnotations() {
			if tree.Get[any](fields, "f:metadata", "f:annotations", "f:"+key) != nil &&
				!strings.HasPrefix(key, "meta.helm.sh/") && key != corev1.LastAppliedConfigAnnotation {
				owned[key] = value
			}
		}
	}
	return owned
}

// replacesGatewayTemplate reports whether an object has the values of Istio's injector, with the user's own template
// for gateways among them.
func replacesGatewayTemplate(object *unstructured.Unstructured) bool {
	if object.GetKind() != "ConfigMap" || !strings.HasPrefix(object.GetName(), "istio-sidecar-injector") {
		return false
	}
	var values tree.Map
	// What does not parse, Istio could not have used either.
	_ = document.Unmarshal([]byte(tree.Get[string](object.Object, "data", "values")), &values)
	return tree.Get[any](values, "sidecarInjectorWebhook", "templates", proxypod.GatewayTemplate) != nil
}

// injectedGateways lists the pods that a webhook has injected, but for those of the plan's own gateways.
func (i *Installer) injectedGateways(ctx context.Context, p *Plan) (pods []string, err error) {
	err = i.client.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("pods"), unfinished,
		func(pod *metav1.ObjectMeta) {
			described, _ := model.NewPod(&corev1.Pod{ObjectMeta: *pod})
			owner := cluster.Ref{Group: "apps", Kind: "Deployment", Namespace: pod.Namespace, Name: described.Owner}
			if proxypod.AsksForGateway(pod.Annotations) && find(p.prunes, owner) == nil {
				pods = append(pods, pod.Namespace+"/"+pod.Name)
			}
		})
	return pods, err
}
