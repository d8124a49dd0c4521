package kinds

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// apiObject is a pointer to T, the Go type of a kind's objects.
type apiObject[T any] interface {
	*T
	metav1.Object
}

// gatewayAPI is the codec of a Gateway API kind. An object for which newModel returns the zero V is left out. The
// objects of every revision are read, since traffic has to find a waypoint whichever revision deployed it.
func gatewayAPI[T any, O apiObject[T], V comparable](newModel func(O) (V, error), equal func(a, b V) bool) codec[V] {
	var zero V
	parse := func(d Document) (V, error) {
		// Unknown fields of the spec are refused: a route or a grant would match more without a misspelt field.
		object, err := decode.Object[T](d.JSON, d.Warn, "spec")
		if err != nil {
			return zero, err
		}
		O(object).SetNamespace(d.Meta.Namespace)
		v, err := newModel(object)
		if err == nil && v == zero {
			err = errSkip
		}
		return v, err
	}
	convert := func(object metav1.Object, _ model.Install) (V, bool, error) {
		typed, content := new(T), object.(*unstructured.Unstructured).Object
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed); err != nil {
			return zero, false, err
		}
		v, err := newModel(typed)
		return v, v != zero, err
	}
	return codec[V]{parse: parse, convert: convert, equal: equal}
}

// aged is the codec of a Gateway API kind whose conflicts are resolved by creation time.
func aged[T any, O apiObject[T], V interface {
	comparable
	Metadata() model.Meta
}](newModel func(O) (V, error), equal func(a, b V) bool) codec[V] {
	c := gatewayAPI(newModel, equal)
	c.created = func(v V) int64 { return v.Metadata().Created }
	return c
}

// route is the codec of a Gateway API kind whose model is a [model.Route].
func route[T any, O apiObject[T]](newModel func(O) (*model.Route, error)) codec[*model.Route] {
	return aged(newModel, (*model.Route).Equal)
}
