package manifest

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Document is one object of any kind that has not been read yet, for callers that complete objects as a cluster would.
type Document struct {
	Place string
	metav1.TypeMeta
	Meta metav1.ObjectMeta
	JSON []byte

	metadata []byte
}

// Split returns the objects of a file, with lists taken apart, and warnings of what else it holds.
func Split(name string, text []byte) (documents []Document, warnings []string, err error) {
	file, err := (&parser{keep: func(d Document) (err error) {
		if d.Meta, err = readMeta(d.metadata); err != nil {
			return fmt.Errorf("%s: %s: %w", d.Place, strings.TrimSpace(d.Kind+" "+d.Meta.Name), err)
		}
		documents = append(documents, d)
		return nil
	}}).parse(name, text)
	return documents, file.Warnings, err
}

// Read reads the document as [Parse] would, with the metadata of d.Meta.
func (d Document) Read(install model.Install) (File, error) {
	metadata, err := json.Marshal(d.Meta)
	if err != nil {
		return File{}, err
	}
	p := parser{install: install}
	err = p.object(d.Place, d.TypeMeta, metadata, d.JSON)
	return p.file, err
}

// Remove queues the deletion of an object of a kind that the mesh reads, and reports whether the last batch held it.
func Remove(in *model.Inputs, group, kind string, key model.Key) bool {
	k := kinds[kindOf(group, kind)]
	if k.clusterWide {
		key.Namespace = ""
	}
	return k.remove(in, key)
}

// RemoveAll queues the deletion of every object in a namespace.
func RemoveAll(in *model.Inputs, namespace string) {
	for _, k := range kinds {
		k.remove(in, model.Key{Namespace: namespace})
	}
}

// remove takes a key with no name for its whole namespace.
func remove[V any](graph *krt.Graph, input *krt.Input[model.Key, V], key model.Key) (held bool) {
	graph.Read(func(ctx *krt.Context) {
		if key.Name != "" {
			_, held = input.Fetch(ctx, key)
			input.Delete(key)
			return
		}
		for other := range input.All(ctx) {
			if other.Namespace == key.Namespace {
				input.Delete(other)
			}
		}
	})
	return held
}
