package kinds

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Input ties a kind to its collection in [model.Inputs]. It hides the type of the model, so that one loop can handle
// every kind.
type Input interface {
	// Parse validates an object that no API server has checked, and converts it. The Value is nil if the mesh has no
	// use for the object.
	Parse(Document) (Value, error)
	// Convert converts an object from a cluster's watch. The Value is nil if the mesh has no use for the object. An
	// error describes what was left out, and may come with a Value.
	Convert(metav1.Object, model.Install) (Value, error)

	// Replace queues values, which must be of this kind, as all that the collection holds, and marks it synced.
	Replace(in *model.Inputs, values map[model.Key]Value)
	// Delete queues the deletion of an object.
	Delete(in *model.Inputs, key model.Key)
	// DeleteNamespace queues the deletion of every object in a namespace.
	DeleteNamespace(in *model.Inputs, namespace string)

	// Get returns an object as of the last batch, or nil.
	Get(in *model.Inputs, key model.Key) Value
	// CountChanges calls count after each batch that changes the collection.
	CountChanges(in *model.Inputs, count func(added, updated, deleted int))
}

// Document is one object from a file or an admission request.
type Document struct {
	// Meta has the namespace defaulted.
	Meta    *metav1.ObjectMeta
	JSON    []byte
	Install model.Install
	// Warn is told of each part that is accepted and has no effect.
	Warn func(string)
	// Admission means that the webhook asks. It refuses some objects that a file may have.
	Admission bool
}

// codec makes and compares the models of one kind, which have type V.
type codec[V any] struct {
	// parse returns errSkip to leave an object out.
	parse   func(Document) (V, error)
	convert converter[V]
	equal   func(a, b V) bool
	// metadata is needed for [Kind.Policy], and created for [Kind.OldestWins].
	metadata func(V) model.Meta
	created  func(V) int64
}

// converter makes the model of an object from a watch, and reports whether the mesh has a use for it.
type converter[V any] func(metav1.Object, model.Install) (v V, keep bool, err error)

var errSkip = errors.New("of no use to the mesh")

type input[V any] = krt.Input[model.Key, V]

// binding is the [Input] of a kind whose model has type V.
type binding[V any] struct {
	codec[V]
	field func(*model.Inputs) *input[V]
}

func bind[V any](c codec[V], field func(*model.Inputs) *input[V]) Input { return &binding[V]{c, field} }

func (b *binding[V]) Parse(d Document) (Value, error) {
	v, err := b.parse(d)
	switch {
	case errors.Is(err, errSkip):
		return nil, nil
	case errors.Is(err, model.ErrUnknownDistribution):
		d.Warn(err.Error())
	case err != nil:
		return nil, err
	}
	return value[V]{b, model.KeyOf(d.Meta), v}, nil
}

func (b *binding[V]) Convert(object metav1.Object, install model.Install) (Value, error) {
	v, keep, err := b.convert(object, install)
	if !keep {
		return nil, err
	}
	return value[V]{b, model.KeyOf(object), v}, err
}

func (b *binding[V]) Replace(in *model.Inputs, values map[model.Key]Value) {
	models := make(map[model.Key]V, len(values))
	for key, v := range values {
		models[key] = v.(value[V]).model
	}
	b.field(in).Replace(models)
}

func (b *binding[V]) Delete(in *model.Inputs, key model.Key) { b.field(in).Delete(key) }

func (b *binding[V]) DeleteNamespace(in *model.Inputs, namespace string) {
	in.Graph.Read(func(ctx *krt.Context) {
		for key := range b.field(in).All(ctx) {
			if key.Namespace == namespace {
				b.field(in).Delete(key)
			}
		}
	})
}

func (b *binding[V]) Get(in *model.Inputs, key model.Key) (found Value) {
	in.Graph.Read(func(ctx *krt.Context) {
		if v, has := b.field(in).Fetch(ctx, key); has {
			found = value[V]{b, key, v}
		}
	})
	return found
}

func (b *binding[V]) CountChanges(in *model.Inputs, count func(added, updated, deleted int)) {
	b.field(in).Subscribe(func(changes []krt.Change[model.Key, V]) {
		var added, updated, deleted int
		for _, c := range changes {
			switch {
			case !c.Had:
				added++
			case c.Has:
				updated++
			default:
				deleted++
			}
		}
		count(added, updated, deleted)
	})
}
