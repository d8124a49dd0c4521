package kinds

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// either is the [Input] of a kind whose objects go to one of two collections. The fallback is offered those that the
// main one has no use for. Only the main one's changes are counted.
type either struct{ main, fallback Input }

// exclusive is a value of an [either]. Setting it deletes the object from the other collection.
type exclusive struct {
	Value
	key   model.Key
	other Input
}

func (v exclusive) Set(in *model.Inputs) {
	v.Value.Set(in)
	v.other.Delete(in, v.key)
}

func (v exclusive) Equal(other Value) bool {
	o, ok := other.(exclusive)
	return ok && v.Value.Equal(o.Value)
}

// first returns what try gives for the main collection, or else for the fallback.
func (e either) first(key model.Key, try func(Input) (Value, error)) (Value, error) {
	v, err := try(e.main)
	other := e.fallback
	if v == nil && err == nil {
		v, err = try(e.fallback)
		other = e.main
	}
	if v == nil {
		return nil, err
	}
	return exclusive{v, key, other}, err
}

func (e either) Parse(d Document) (Value, error) {
	return e.first(model.KeyOf(d.Meta), func(i Input) (Value, error) { return i.Parse(d) })
}

func (e either) Convert(object metav1.Object, install model.Install) (Value, error) {
	return e.first(model.KeyOf(object), func(i Input) (Value, error) { return i.Convert(object, install) })
}

func (e either) Get(in *model.Inputs, key model.Key) Value {
	v, _ := e.first(key, func(i Input) (Value, error) { return i.Get(in, key), nil })
	return v
}

func (e either) Replace(in *model.Inputs, values map[model.Key]Value) {
	main, fallback := make(map[model.Key]Value, len(values)), map[model.Key]Value{}
	for key, v := range values {
		if v := v.(exclusive); v.other == e.fallback {
			main[key] = v.Value
		} else {
			fallback[key] = v.Value
		}
	}
	e.fallback.Replace(in, fallback) // First, since the graph waits only for the main one.
	e.main.Replace(in, main)
}

func (e either) Delete(in *model.Inputs, key model.Key) {
	e.main.Delete(in, key)
	e.fallback.Delete(in, key)
}

func (e either) DeleteNamespace(in *model.Inputs, namespace string) {
	e.main.DeleteNamespace(in, namespace)
	e.fallback.DeleteNamespace(in, namespace)
}

func (e either) CountChanges(in *model.Inputs, count func(added, updated, deleted int)) {
	e.main.CountChanges(in, count)
}
