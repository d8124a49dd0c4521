package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kubejson "sigs.k8s.io/json"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Object is the model of one object, and where it was read.
type Object struct {
	ID    model.ID
	Place string
	value kinds.Value // Nil for an unimplemented kind.
}

// Implemented reports whether the mesh reads the object's kind. If not, its input is [model.Inputs.Unimplemented].
func (o Object) Implemented() bool { return o.value != nil }

// Set queues the object in its input.
func (o Object) Set(in *model.Inputs) {
	if o.Implemented() {
		o.value.Set(in)
	} else {
		in.Unimplemented.Set(o.ID, struct{}{})
	}
}

// Delete queues the object's deletion from its input.
func (o Object) Delete(in *model.Inputs) {
	if o.Implemented() {
		o.value.Delete(in)
	} else {
		in.Unimplemented.Delete(o.ID)
	}
}

// Equal reports whether the two give the same model, wherever they were read.
func (o Object) Equal(other Object) bool {
	if !o.Implemented() {
		return !other.Implemented()
	}
	return o.value.Equal(other.value)
}

// Settings returns the mesh settings if the object is their ConfigMap, and otherwise nil.
func (o Object) Settings() *config.Mesh { return kinds.ModelOf[*config.Mesh](o.value) }

// Clear empties every input that objects are set in, and marks it synced.
func Clear(in *model.Inputs) {
	for k := range kinds.Implemented() {
		k.Input.Replace(in, nil)
	}
	in.Credentials.Replace(nil)
	in.Unimplemented.Replace(nil)
}

func (p *parser) object(place string, typeMeta metav1.TypeMeta, metadata, document []byte) error {
	gvk := typeMeta.GroupVersionKind()
	kind := kinds.Find(func(k *kinds.Kind) bool {
		return k.Implemented() && k.Group() == gvk.Group && strings.EqualFold(k.Name, gvk.Kind)
	})
	if kind == nil {
		return p.unreadObject(place, gvk, metadata, document)
	}
	meta, err := readMeta(metadata)
	if err != nil {
		return metaError(place, gvk.Kind, meta.Name, err)
	}
	if meta.Name == "" {
		return nameRequired(place, gvk.Kind)
	}
	meta.Namespace = cmp.Or(meta.Namespace, metav1.NamespaceDefault)
	if kind.ClusterScoped {
		meta.Namespace = ""
	}

	id := kind.ID(model.KeyOf(&meta))
	prefix := place + ": " + id.String()
	if gvk.Kind != kind.Name || !slices.Contains(kind.Versions, gvk.Version) {
		return fmt.Errorf("%s: expected kind %s in version %s", prefix, kind.Name, strings.Join(kind.Versions, " or "))
	}
	if err := checkMeta(&meta); err != nil {
		return fmt.Errorf("%s: %w", prefix, err)
	}
	warn := func(text string) { p.warn(prefix, text) }
	value, err := kind.Input.Parse(kinds.Document{Meta: &meta, JSON: document, Install: p.install, Warn: warn})
	if err != nil {
		return fmt.Errorf("%s: %w", prefix, err)
	}
	if value != nil {
		p.file.Objects = append(p.file.Objects, Object{id, place, value})
	} else {
		p.credential(place, gvk, &meta, document)
	}
	return nil
}

// credential keeps the certificates of an object, if its kind holds any.
func (p *parser) credential(place string, gvk schema.GroupVersionKind, meta *metav1.ObjectMeta, document []byte) {
	kind := kinds.Lookup(gvk.GroupKind())
	if kind == nil || !kind.HoldsCertificates || meta.Name == "" {
		return
	}
	key := model.Key{Namespace: cmp.Or(meta.Namespace, metav1.NamespaceDefault), Name: meta.Name}
	if value := kind.ParseCredential(key, document); value != nil {
		p.file.Objects = append(p.file.Objects, Object{kind.ID(key), place, value})
	}
}

// readMeta returns what it could read even with an error.
func readMeta(metadata []byte) (meta metav1.ObjectMeta, err error) {
	if metadata != nil {
		err = decode.FieldError("metadata", metadata, kubejson.UnmarshalCaseSensitivePreserveInts(metadata, &meta))
	}
	return meta, err
}

func metaError(place, kind, name string, err error) error {
	return fmt.Errorf("%s: %s: %w", place, strings.TrimSpace(kind+" "+name), err)
}

func nameRequired(place, kind string) error {
	return fmt.Errorf("%s: %s: metadata.name is required", place, kind)
}

func checkMeta(meta *metav1.ObjectMeta) error {
	if causes := validation.IsDNS1123Subdomain(meta.Name); len(causes) > 0 {
		return fmt.Errorf("metadata.name: %s", causes[0])
	}
	if causes := validation.IsDNS1123Label(meta.Namespace); meta.Namespace != "" && len(causes) > 0 {
		return fmt.Errorf("metadata.namespace: %s", causes[0])
	}
	return metavalidation.ValidateLabels(meta.Labels, field.NewPath("metadata.labels")).ToAggregate()
}
