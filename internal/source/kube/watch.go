// Package kube fills [model.Inputs] from the Kubernetes API server, with a watch for each row of package kinds. A
// client-go Reflector writes straight into that kind's input, with no informer cache behind it: an object becomes its
// model on arrival and is not kept.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// retryBackoff waits a second at most between attempts, jitter included. client-go's default grows to a minute, so
// the mesh could stay stale for that long after the API server came back.
var retryBackoff = wait.Backoff{
	Duration: 100 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 4, Cap: 500 * time.Millisecond,
}

// absentPoll is how often to look for a custom resource whose definition is absent.
const absentPoll = 2 * time.Second

var errNotAPIServer = errors.New("the answer is damaged, or comes from a proxy in front of the Kubernetes API server")

// Sink is where a watch puts what it sees. A krt.Input is one.
type Sink[V any] interface {
	Set(model.Key, V)
	Delete(model.Key)
	Replace(map[model.Key]V)
}

// Client is the part of a typed, metadata or dynamic client that a watch needs. L is its list type.
type Client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Watch describes one resource to keep a Sink filled from. O is the type of its objects and V their model.
type Watch[O metav1.Object, V any] struct {
	// Resource names what is watched, in messages.
	Resource                     string
	LabelSelector, FieldSelector string
	// Absent is set for a custom resource, whose CRD may not be installed. It is called after a NotFound. If it returns
	// nil, the resource counts as empty until the CRD appears. It is usually a [Definition.ConfirmAbsent].
	Absent func(ctx context.Context, hadObjects bool) error
	// Convert makes the model of an object, or reports false to leave it out.
	Convert func(O) (V, bool)
	Sink    Sink[V]
	// Health, if set, is told the result of each request.
	Health *Health

	progress *progress // Set for a policy kind.
}

// Run lists and watches through client until ctx ends. Failures are logged and retried without limit, and leave
// the sink as it was.
func Run[L runtime.Object, O metav1.Object, V any](ctx context.Context, client Client[L], w Watch[O, V]) {
	if w.Health == nil {
		w.Health = &Health{}
	}
	var target cache.ReflectorStore = store[O, V]{w.Convert, w.Sink}
	if w.Absent != nil {
		w.progress = cmp.Or(w.progress, &progress{})
		w.progress.store, target = target, w.progress
	}
	quiet := logr.Discard() // Health reports each failure once; the Reflector would on every attempt.
	warnOfAbsence := sync.OnceFunc(func() {
		slog.Warn("the cluster does not serve " + w.Resource +
			" in the API version that Mizzen reads, so Mizzen sees no objects of that kind until " +
			"a CRD with that version is installed")
	})
	var lastExpiry, confirmed time.Time
	for ctx.Err() == nil {
		attempt, restart := context.WithCancel(ctx)
		if w.progress != nil {
			w.progress.begin(restart)
		}
		reflector := cache.NewReflectorWithOptions(listWatch(attempt, client, w), nil, target,
			cache.ReflectorOptions{Name: w.Resource, Logger: &quiet, Backoff: new(retryBackoff)})
		err := reflector.ListAndWatchWithContext(klog.NewContext(attempt, quiet))
		if w.progress != nil {
			w.progress.end()
		}
		pause := wait.Jitter(retryBackoff.Cap, retryBackoff.Jitter)
		switch {
		case attempt.Err() != nil:
		case w.Absent != nil && apierrors.IsNotFound(err):
			if hadObjects := w.progress.hasObjects(); hadObjects || time.Since(confirmed) > maxBehind {
				if err := w.Absent(attempt, hadObjects); err != nil {
					w.observe(attempt, err)
					break
				}
				confirmed = time.Now()
			}
			w.observe(attempt, nil)
			_ = target.Replace(nil, "") // It cannot fail with no items.
			warnOfAbsence()
			pause = absentPoll
		case err == nil, apierrors.IsResourceExpired(err): // The Reflector returns nil after a watch's error event.
			w.Health.expired(w.Resource)
			if time.Since(lastExpiry) > maxBehind {
				pause = 0
			}
			lastExpiry = time.Now()
		}
		sleep(attempt, pause)
		restart()
	}
}

// observe records the result of a request in Health, except for a custom resource's NotFound, which [Run] handles.
func (w Watch[O, V]) observe(ctx context.Context, err error) {
	if ctx.Err() == nil && (w.Absent == nil || !apierrors.IsNotFound(err)) {
		w.Health.observe(w.Resource, err)
	}
}

// markNotAPIServer wraps an error that the API server never gives for a built-in kind, such as a 404.
func (w Watch[O, V]) markNotAPIServer(err error) error {
	_, isStatus := errors.AsType[*apierrors.StatusError](err)
	if err != nil && w.Absent == nil && !unreachable(err) && (!isStatus || apierrors.IsNotFound(err)) {
		return fmt.Errorf("%w: %w", errNotAPIServer, err)
	}
	return err
}

// listWatch makes the requests of a Reflector that runs until ctx ends.
func listWatch[L runtime.Object, O metav1.Object, V any](
	ctx context.Context, client Client[L], w Watch[O, V],
) cache.ListerWatcher {
	return listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			// The Reflector's options would accept any cached list, however old, so a restart could undo changes that
			// proxies already have. With no resourceVersion we get the latest state. With no limit the API server
			// can serve that from its cache, whereas pages may have to come from etcd.
			//
			// The Reflector's context is not used either, since it is never cancelled.
			options := metav1.ListOptions{LabelSelector: w.LabelSelector, FieldSelector: w.FieldSelector}
			list, err := List(ctx, client, options)
			if err != nil {
				w.observe(ctx, w.markNotAPIServer(err))
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = w.LabelSelector, w.FieldSelector
			// Retry here. The Reflector resumes a watch only after a refused connection, and otherwise relists.
			backoff := retryBackoff
			for interrupted := false; ; interrupted = true {
				events, err := openWatch(ctx, client, options)
				// A custom kind is relisted after an outage: it may hold policies, and its list is small. Nothing shows
				// when a resumed watch has caught up, and on a busy API server that can take many seconds.
				if err == nil && interrupted && w.Absent != nil {
					events.Stop()
					return nil, apierrors.NewResourceExpired("the watch was interrupted")
				}
				err = w.markNotAPIServer(err)
				w.observe(ctx, err)
				if !unreachable(err) {
					return events, err
				}
				if !sleep(ctx, backoff.Step()) {
					return nil, err
				}
			}
		},
	}}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// listThenWatch turns off the Reflector's WatchList mode. Streaming the first list as watch events costs more for each
// object, and the Reflector would hold every full object until the stream had ended.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// converted is a list item that its Client has already made into a model.
type converted[V any] struct {
	runtime.Object
	key   model.Key
	value V
}

// store passes what a Reflector sees on to a Sink.
type store[O metav1.Object, V any] struct {
	convert func(O) (V, bool)
	sink    Sink[V]
}

func (s store[O, V]) model(item any) (key model.Key, value V, keep bool, err error) {
	switch item := item.(type) {
	case *converted[V]:
		return item.key, item.value, true, nil
	case O:
		value, keep = s.convert(item)
		return model.KeyOf(item), value, keep, nil
	}
	return key, value, false, unexpected(item)
}

func (s store[O, V]) Add(item any) error { return s.Update(item) }

func (s store[O, V]) Update(item any) error {
	key, value, keep, err := s.model(item)
	switch {
	case err != nil:
		return err
	case keep:
		s.sink.Set(key, value)
	default:
		s.sink.Delete(key)
	}
	return nil
}

func (s store[O, V]) Delete(item any) error {
	object, ok := item.(O)
	if !ok {
		return unexpected(item)
	}
	s.sink.Delete(model.KeyOf(object))
	return nil
}

func (s store[O, V]) Replace(items []any, _ string) error {
	contents := make(map[model.Key]V, len(items))
	for _, item := range items {
		key, value, keep, err := s.model(item)
		if err != nil {
			return err
		}
		if keep {
			contents[key] = value
		}
	}
	s.sink.Replace(contents)
	return nil
}

func (store[O, V]) Resync() error { return nil }

func unexpected(item any) error { return fmt.Errorf("unexpected object of type %T", item) }
