// Package spec reads IstioOperator input and resolves it into the values of each chart. It touches no cluster.
package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/schema"
)

const (
	apiVersion = "install.istio.io/v1alpha1"
	kind       = "IstioOperator"
	// maxFileSize is the most that a ConfigMap holds. The inventory could not store a larger input.
	maxFileSize = 1 << 20
)

// Input is what the user asked for, without any profile or default. It is part of the stored inventory.
type Input struct {
	// Name tells apart installations of one revision. Most have none.
	Name string   `json:"name,omitempty"`
	Spec tree.Map `json:"spec"`
}

// Layer is a part of the input. A later one wins over an earlier.
type Layer struct {
	// origin names the file or flag, for errors.
	origin string
	name   string
	edit   func(spec tree.Map) (tree.Map, error)
}

type document struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     tree.Map          `json:"spec"`
	Status   any               `json:"status"`
}

// File reads an IstioOperator from a file.
func File(name string, content io.Reader) (Layer, error) {
	root, err := readDocument(name, content)
	if err != nil {
		return Layer{}, fmt.Errorf("%s: %w", name, err)
	}
	checked := schema.Conform(root, reflect.TypeFor[document]())
	if len(checked.Problems) > 0 {
		return Layer{}, fmt.Errorf("%s: %w", name, checked.Problems[0])
	}
	return Layer{
		origin: name, name: tree.Get[string](checked.Tree, "metadata", "name"),
		edit: func(spec tree.Map) (tree.Map, error) { return tree.Merge(spec, tree.Get[tree.Map](root, "spec")), nil },
	}, nil
}

func readDocument(name string, content io.Reader) (tree.Map, error) {
	text, err := io.ReadAll(io.LimitReader(content, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, errors.New("is larger than 1 MiB")
	}
	documents, err := tree.Parse(name, text)
	if err != nil {
		return nil, err
	}
	var objects []any
	for _, document := range documents {
		root, _ := document.(tree.Map)
		if items, ok := root["items"].([]any); (ok || root["items"] == nil) &&
			strings.HasSuffix(fmt.Sprint(root["kind"]), "List") {
			objects = append(objects, items...)
		} else {
			objects = append(objects, document)
		}
	}
	if len(objects) != 1 {
		return nil, fmt.Errorf("has %d objects, but must have exactly one %s", len(objects), kind)
	}
	root, isMap := objects[0].(tree.Map)
	if !isMap {
		return nil, fmt.Errorf("is not an %s", kind)
	}
	for _, field := range [][2]string{{"kind", kind}, {"apiVersion", apiVersion}} {
		if got, given := root[field[0]]; given && fmt.Sprint(got) != field[1] {
			return nil, fmt.Errorf("%s: must be %s, not %v", field[0], field[1], got)
		}
	}
	return root, checkPlacement(root)
}

// checkPlacement detects two common mistakes: a spec that has lost its indentation, and a file of Helm's values.
func checkPlacement(root tree.Map) error {
	for _, key := range slices.Sorted(maps.Keys(root)) {
		if len(conform(tree.Nest(nil, key)).Problems) == 0 {
			return fmt.Errorf("%s: belongs under spec", key)
		} else if len(conform(tree.Nest(nil, "values", key)).Problems) == 0 {
			return fmt.Errorf("%s: belongs under spec.values, in an %s", key, kind)
		}
	}
	return nil
}

// Assignment reads the argument of --set. The value null takes a setting out.
func Assignment(text string) (Layer, error) {
	left, right, found := strings.Cut(text, "=")
	left, right = strings.TrimSpace(left), strings.TrimSpace(right)
	if !found {
		return Layer{}, fmt.Errorf("--set %s: must have the form PATH=VALUE", text)
	}
	path, err := tree.ParsePath(left)
	if err != nil {
		return Layer{}, fmt.Errorf("--set: %w", err)
	}
	// The origin leaves out the value, which may be a secret.
	return Layer{origin: "--set " + left, edit: func(spec tree.Map) (tree.Map, error) {
		if right != "null" {
			return spec, path.Set(spec, tree.Literal(strings.ReplaceAll(right, `\,`, ",")))
		}
		if err := path.Delete(spec); !errors.Is(err, tree.ErrNoMatch) {
			return spec, err
		}
		// What is already unset stays so, or an upgrade could not be run twice. A misspelt name is still an error.
		probe := tree.Map{}
		if path.Set(probe, nil) == nil {
			if problems := conform(probe).Problems; len(problems) > 0 {
				return nil, problems[0]
			}
		}
		return spec, nil
	}}, nil
}

// Field sets one field of the spec, as a flag does.
func Field(flag, field, value string) Layer {
	return Layer{origin: flag, edit: func(spec tree.Map) (tree.Map, error) {
		return tree.Merge(spec, tree.Map{field: value}), nil
	}}
}

// With merges more layers over in. Each fault names the layer that caused it; with force it is a warning.
func (in Input) With(layers []Layer, force bool) (out Input, warnings []string, err error) {
	checked := conform(in.Spec)
	known := map[schema.Problem]bool{}
	for _, problem := range checked.Problems {
		known[problem] = true
		warnings = append(warnings, "the saved settings: "+problem.Error())
	}
	var faults []error
	for _, layer := range layers {
		edited, err := layer.edit(checked.Tree)
		if err != nil {
			return Input{}, nil, fmt.Errorf("%s: %w", layer.origin, err)
		}
		if layer.name != "" {
			in.Name = layer.name
		}
		checked = conform(edited)
		for _, problem := range checked.Problems {
			if !known[problem] {
				known[problem] = true
				faults = append(faults, fmt.Errorf("%s: %w", layer.origin, problem))
			}
		}
	}
	if len(faults) > 0 && !force {
		return Input{}, nil, errors.Join(faults...)
	}
	for _, fault := range faults {
		warnings = append(warnings, fault.Error())
	}
	for _, path := range checked.Ignored {
		warnings = append(warnings, ignored(path))
	}
	return Input{Name: in.Name, Spec: checked.Tree}, warnings, nil
}

func conform(spec tree.Map) schema.Result {
	return schema.Conform(spec, reflect.TypeFor[operatorSpec]())
}

// Complete returns the paths of settings that continue prefix.
func Complete(prefix string) []string {
	return schema.Complete(reflect.TypeFor[operatorSpec](), prefix)
}

func ignored(path string) string {
	return path + " is a setting of Istio's that Mizzen does not implement, and is ignored"
}

// Revision returns the revision that the input names, and whether it names one. The default revision is "".
func (in Input) Revision() (revision string, named bool) {
	revision = cmp.Or(in.value("revision"), tree.Get[string](in.Spec, "revision"))
	if revision == "default" {
		return "", true
	}
	return revision, revision != ""
}

// Namespace returns the Istio namespace that the input names, or nothing.
func (in Input) Namespace() string { return in.value("global", "istioNamespace") }

// Tag returns the image tag that the input names, or nothing.
func (in Input) Tag() string {
	return cmp.Or(in.value("global", "tag"), tree.Get[string](in.Spec, "tag"))
}

func (in Input) value(keys ...string) string { return tree.Get[string](in.values(), keys...) }

func (in Input) values() tree.Map {
	return tree.Merge(tree.Get[tree.Map](in.Spec, "values"), tree.Get[tree.Map](in.Spec, "unvalidatedValues"))
}
