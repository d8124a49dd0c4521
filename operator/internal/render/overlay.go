package render

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/schema"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

func applyOverlays(objects []Object, component spec.Component) error {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.Content.GetKind() + " " + object.Content.GetName()
	}
	for i, overlay := range component.Overlays {
		path, name := fmt.Sprintf("components.%s.k8s.overlays[%d]", component.Path(), i), overlay.Kind+" "+overlay.Name
		target := slices.Index(names, name)
		if target < 0 {
			return fmt.Errorf("%s: %s has no %s%s", path, component.Path(), name, tree.Suggest(name, names))
		}
		for j, patch := range overlay.Patches {
			if err := applyPatch(objects[target].Content, patch); err != nil {
				return fmt.Errorf("%s.patches[%d]: %s: %w", path, j, name, err)
			}
		}
	}
	return nil
}

func applyPatch(object *unstructured.Unstructured, patch spec.Patch) error {
	path, err := tree.ParsePath(patch.Path)
	if err != nil {
		return err
	}
	if patch.Value == nil {
		return path.Delete(object.Object)
	}
	typed, unknownKind := scheme.Scheme.New(object.GroupVersionKind())
	// set tries one reading of the value. A path makes the maps that it lacks, so only the kind's own type can show
	// that it is misspelt.
	set := func(value any) error {
		edited := tree.Merge(object.Object)
		if err := path.Set(edited, value); err != nil {
			return err
		}
		if unknownKind == nil {
			checked := schema.Conform(edited, reflect.TypeOf(typed))
			if len(checked.Problems) > 0 {
				return checked.Problems[0]
			}
			edited = checked.Tree
		}
		object.Object, _ = tree.Guess(edited).(tree.Map)
		return nil
	}
	err = set(patch.Value)
	// Overlays written for Istio often give a map as a block of YAML text.
	if text, isText := patch.Value.(string); isText && err != nil {
		if documents, _ := tree.Parse("", []byte(text)); len(documents) == 1 {
			if fields, isMap := documents[0].(tree.Map); isMap {
				return set(fields)
			}
		}
	}
	return err
}

// updateChecksums makes pods roll for a ConfigMap as overlays left it, and not only as the chart rendered it.
func updateChecksums(objects []Object) error {
	const annotation = "checksum/config"
	sum := sha256.New()
	for _, object := range objects {
		if object.Content.GetKind() == "ConfigMap" {
			if err := json.NewEncoder(sum).Encode(object.Content.Object["data"]); err != nil {
				return err
			}
		}
	}
	for _, object := range objects {
		annotations := tree.Get[tree.Map](object.Content.Object, "spec", "template", "metadata", "annotations")
		if annotations[annotation] != nil {
			annotations[annotation] = fmt.Sprintf("%x", sum.Sum(nil))
		}
	}
	return nil
}
