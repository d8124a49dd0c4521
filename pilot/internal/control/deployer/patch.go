package deployer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// annotationHash has the hash of what was applied. Without it, a field that is no longer wanted would not count as a
// difference.
const annotationHash = "gateway.mizzen.io/applied-hash"

// pauseBeforeDrain returns a patch that lets callers hear that a pod is terminating before it turns them away.
func (b *blueprint) pauseBeforeDrain() []byte {
	seconds := proxypod.PauseSeconds(b.gateway.ingress)
	return fmt.Appendf(nil, `{"spec": {"template": {"spec": {"containers": [
		{"name": %q, "lifecycle": {"preStop": {"sleep": {"seconds": %d}}}}]}}}}`, proxypod.Container, seconds)
}

// parametersOf returns the ConfigMap that a Gateway names, or the zero Key.
func parametersOf(gateway *gatewayv1.Gateway) (model.Key, error) {
	switch ref := infrastructureOf(gateway).ParametersRef; {
	case ref == nil:
		return model.Key{}, nil
	case ref.Group != "" || ref.Kind != "ConfigMap":
		return model.Key{},
			fmt.Errorf(`spec.infrastructure.parametersRef: expected group "" and kind ConfigMap, not %q and %s`,
				ref.Group, ref.Kind)
	default:
		return model.Key{Namespace: gateway.Namespace, Name: ref.Name}, nil
	}
}

func checkKeys(patches *corev1.ConfigMap) error {
	var known []string
	for _, kind := range Kinds {
		known = append(known, kind.patchKey)
	}
	for _, key := range slices.Sorted(maps.Keys(patches.Data)) {
		if !slices.Contains(known, key) {
			return fmt.Errorf("ConfigMap %s: data.%s: is not one of %s", model.KeyOf(patches), key,
				strings.Join(known, ", "))
		}
	}
	return nil
}

// build makes a Gateway's objects, with each ConfigMap's patches applied in turn.
func (b *blueprint) build(patches []*corev1.ConfigMap) (objects []Object, err error) {
	for _, configMap := range patches {
		if err := checkKeys(configMap); err != nil {
			return nil, err
		}
	}
	for _, kind := range Kinds {
		text, meta, err := b.base(kind)
		if err != nil {
			return nil, err
		}
		var patched metav1.Object
		for _, configMap := range patches {
			if patch, has := configMap.Data[kind.patchKey]; has {
				if text, patched, err = applyPatch(kind, text, &meta, patch); err != nil {
					return nil, fmt.Errorf("ConfigMap %s: data.%s: %w", model.KeyOf(configMap), kind.patchKey, err)
				}
			}
		}
		if kind.optional && patched == nil {
			continue
		}
		// This comes last because a hook of the user's could not be merged with it.
		if kind == deployments && !hasPreStop(patched) {
			if text, _, err = kind.merge(text, b.pauseBeforeDrain()); err != nil {
				return nil, err
			}
		}
		stamp := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%016x"}}}`, annotationHash, xxhash.Sum64(text))
		if text, _, err = kind.merge(text, stamp); err != nil {
			return nil, err
		}
		// istiod lets an ingress gateway's owner supply the account or the Service, and some do.
		borrowable := kind == serviceAccounts && b.gateway.Annotations[config.AnnotationGatewayAccount] != "" ||
			b.gateway.ingress && (kind == serviceAccounts || kind == services)
		objects = append(objects, Object{Kind: kind, Name: meta.Name, JSON: string(text), Borrowable: borrowable})
	}
	return objects, nil
}

func hasPreStop(object metav1.Object) bool {
	d, patched := object.(*appsv1.Deployment)
	return patched && slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == proxypod.Container && c.Lifecycle != nil && c.Lifecycle.PreStop != nil
	})
}

// applyPatch refuses a patch that would change the object's identity, or its link to the Gateway.
func applyPatch(kind *Kind, text []byte, base *metav1.ObjectMeta, written string) ([]byte, metav1.Object, error) {
	tooLong := fmt.Errorf("a patch may have %d KiB at most", maxPatch>>10)
	if len(written) > maxPatch {
		return nil, nil, tooLong
	}
	patch, err := document.ToJSONWithin([]byte(written), maxPatch)
	switch {
	case err != nil:
		return nil, nil, err
	case len(patch) > maxPatch: // YAML aliases can expand a small text.
		return nil, nil, tooLong
	case string(patch) == "null":
		patch = []byte("{}")
	case patch[0] != '{':
		return nil, nil, errors.New("expected a part of a " + kind.Name + `, such as "spec: {...}"`)
	}
	if err := checkLists(patch); err != nil {
		return nil, nil, err
	}
	text, object, err := kind.merge(text, patch)
	if err != nil {
		return nil, nil, err
	}
	meta := object.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
	allowed := *base
	allowed.Labels, allowed.Annotations = meta.Labels, meta.Annotations
	if !equality.Semantic.DeepEqual(meta, &allowed) ||
		object.(runtime.Object).GetObjectKind().GroupVersionKind() != kind.Resource.GroupVersion().WithKind(kind.Name) {
		return nil, nil,
			errors.New("a patch may not change apiVersion, kind, or any metadata other than labels and annotations")
	}
	labelSets := map[string]map[string]string{"metadata.labels": meta.Labels}
	if d, ok := object.(*appsv1.Deployment); ok {
		labelSets["spec.template.metadata.labels"] = d.Spec.Template.Labels
	}
	for _, path := range slices.Sorted(maps.Keys(labelSets)) {
		for _, key := range []string{config.LabelGatewayName, config.LabelGatewayManaged} {
			if labelSets[path][key] != base.Labels[key] {
				return nil, nil, fmt.Errorf("%s: a patch may not change %s", path, key)
			}
		}
	}
	return text, object, nil
}
