package webhook

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// operation is a step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// jsonPatch returns the patch from one pod to another that has lost nothing, and whose lists have grown only at their
// start. It touches only what differs, so the fields of a later Kubernetes, which decoding dropped, stay in the pod.
func jsonPatch(before, after *corev1.Pod) ([]byte, error) {
	from, fromErr := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
	to, toErr := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return nil, err
	}
	return json.Marshal(appendChanges([]operation{}, "", from, to))
}

func appendChanges(patch []operation, path string, from, to any) []operation {
	switch from := from.(type) {
	case nil:
		if to != nil {
			patch = append(patch, operation{"add", path, to})
		}
		return patch
	case map[string]any:
		to, _ := to.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(to)) {
			patch = appendChanges(patch, path+"/"+pointerEscapes.Replace(key), from[key], to[key])
		}
		return patch
	case []any:
		to, _ := to.([]any)
		for i, item := range to {
			var old any
			if added := len(to) - len(from); i >= added {
				old = from[i-added]
			}
			patch = appendChanges(patch, path+"/"+strconv.Itoa(i), old, item)
		}
		return patch
	}
	if !reflect.DeepEqual(from, to) {
		patch = append(patch, operation{"replace", path, to})
	}
	return patch
}
