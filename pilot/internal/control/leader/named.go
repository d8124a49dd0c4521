package leader

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/internal/source/perkey"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// WatchByName returns a job that has one watch for each wanted object, and keeps its model in input. An object has no
// entry until it has been listed, and the zero V if it does not exist. The entries go when the job ends.
func WatchByName[L runtime.Object, O metav1.Object, V any](
	wanted *krt.Collection[model.Key, struct{}], input *krt.Input[model.Key, V], resource string,
	client func(namespace string) kube.Client[L], convert func(O) V,
) Job {
	runner := perkey.New(wanted)
	return func(ctx context.Context) {
		defer input.Replace(nil)
		runner.Run(ctx, func(ctx context.Context, key model.Key) {
			kube.Run(ctx, client(key.Namespace), kube.Watch[O, V]{
				Resource: resource, FieldSelector: kube.Named(key.Name).FieldSelector, Sink: namedSink[V]{input, key},
				Convert: func(object O) (V, bool) { return convert(object), true },
			})
		}, input.Delete)
	}
}

// namedSink is the sink for one object.
type namedSink[V any] struct {
	*krt.Input[model.Key, V]
	key model.Key
}

func (s namedSink[V]) Delete(model.Key)              { s.Replace(nil) }
func (s namedSink[V]) Replace(found map[model.Key]V) { s.Set(s.key, found[s.key]) }
