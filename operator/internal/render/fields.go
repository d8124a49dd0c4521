package render

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// fieldTarget says where a k8s field goes in an object of one kind.
type fieldTarget struct {
	kind string
	keys []string
	// container means that the keys lead from the pod's first container.
	container bool
}

func inWorkload(container bool, keys ...string) []fieldTarget {
	return []fieldTarget{{"Deployment", keys, container}, {"DaemonSet", keys, container}}
}

func inPod(key string) []fieldTarget { return inWorkload(false, "spec", "template", "spec", key) }

var places = map[string][]fieldTarget{
	"affinity":          inPod("affinity"),
	"nodeSelector":      inPod("nodeSelector"),
	"priorityClassName": inPod("priorityClassName"),
	"securityContext":   inPod("securityContext"),
	"tolerations":       inPod("tolerations"),
	"volumes":           inPod("volumes"),
	"podAnnotations":    inWorkload(false, "spec", "template", "metadata", "annotations"),
	"env":               inWorkload(true, "env"),
	"imagePullPolicy":   inWorkload(true, "imagePullPolicy"),
	"readinessProbe":    inWorkload(true, "readinessProbe"),
	"resources":         inWorkload(true, "resources"),
	"volumeMounts":      inWorkload(true, "volumeMounts"),
	"replicaCount":      {{kind: "Deployment", keys: []string{"spec", "replicas"}}},
	"strategy": {{kind: "Deployment", keys: []string{"spec", "strategy"}},
		{kind: "DaemonSet", keys: []string{"spec", "updateStrategy"}}},
	"hpaSpec":             {{kind: "HorizontalPodAutoscaler", keys: []string{"spec"}}},
	"podDisruptionBudget": {{kind: "PodDisruptionBudget", keys: []string{"spec"}}},
	"service":             {{kind: "Service", keys: []string{"spec"}}},
	"serviceAnnotations":  {{kind: "Service", keys: []string{"metadata", "annotations"}}},
}

// applyFields merges each of a component's k8s fields into the object that it is for, as a strategic merge patch.
func applyFields(objects []Object, component spec.Component) (warnings []string, err error) {
	for _, field := range slices.Sorted(maps.Keys(component.K8s)) {
		path, value := fmt.Sprintf("components.%s.k8s.%s", component.Path(), field), component.K8s[field]
		if value == nil || places[field] == nil {
			continue
		}
		applied := false
		for _, fieldTarget := range places[field] {
			if object := ofKind(objects, fieldTarget.kind); object != nil {
				if err := fieldTarget.merge(object, removeExclusiveFields(field, value)); err != nil {
					return nil, fmt.Errorf("%s: %w", path, err)
				}
				applied = true
			}
		}
		switch {
		case !applied:
			warnings = append(warnings, fmt.Sprintf("%s is ignored: with these values, %s has no %s", path,
				component.Path(), places[field][0].kind))
		case field == "replicaCount" && ofKind(objects, "HorizontalPodAutoscaler") != nil:
			values := "values.pilot"
			if component.Gateway != nil {
				values = component.Gateway.ValuesPath
			}
			warnings = append(warnings,
				path+" lasts only until the autoscaler acts: set "+values+".autoscaleEnabled=false")
		}
	}
	return warnings, nil
}

func ofKind(objects []Object, kind string) *unstructured.Unstructured {
	if i := slices.IndexFunc(objects, func(o Object) bool { return o.Content.GetKind() == kind }); i >= 0 {
		return objects[i].Content
	}
	return nil
}

// removeExclusiveFields adds to a patch the removal of the chart's fields that may not stand beside the user's.
func removeExclusiveFields(field string, value any) any {
	fields, _ := value.(tree.Map)
	switch {
	case field == "podDisruptionBudget" && fields["maxUnavailable"] != nil:
		return tree.Merge(tree.Map{"minAvailable": nil}, fields)
	case field == "strategy" && fields["type"] != nil && fields["type"] != "RollingUpdate":
		return tree.Merge(tree.Map{"rollingUpdate": nil}, fields)
	}
	return tree.Copy(value)
}

func (p fieldTarget) merge(object *unstructured.Unstructured, value any) error {
	patch := tree.Nest(value, p.keys...)
	if p.container {
		containers := tree.Get[[]any](object.Object, "spec", "template", "spec", "containers")
		if len(containers) == 0 {
			return fmt.Errorf("%s %s has no container", p.kind, object.GetName())
		}
		main, _ := containers[0].(tree.Map)
		patch["name"] = main["name"]
		patch = tree.Nest([]any{patch}, "spec", "template", "spec", "containers")
	}
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil {
		return err
	}
	object.Object, err = strategicpatch.StrategicMergeMapPatch(object.Object, patch, typed)
	return err
}
