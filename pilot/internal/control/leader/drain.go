package leader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	writeTimeout = 30 * time.Second
	requeueDelay = 2 * time.Second
	// Another revision, or istiod, may want something else of the same object. So that the two do not fight at full
	// speed, an object that has been written rewriteBurst times in a row is then written once each rewriteSpacing.
	rewriteBurst   = 10
	rewriteSpacing = 5 * time.Second
)

// ErrRequeue is how a write asks to be run again shortly, if it is still pending then. It is not a failure.
var ErrRequeue = errors.New("requeue")

// Drain returns a job that calls write for each entry of todo, and again when one changes or its write has failed.
func Drain[V any](
	w *Writers, what string, todo *krt.Collection[model.Key, V], write func(context.Context, model.Key, V) error,
) Job {
	return drain(w, what, todo, rewriteBurst, rewriteSpacing, write)
}

// DrainCounts is [Drain] for numbers that change with each of many other objects. It writes an object once a second at
// most, so that the changes of that second share a write.
func DrainCounts[V any](
	w *Writers, what string, todo *krt.Collection[model.Key, V], write func(context.Context, model.Key, V) error,
) Job {
	return drain(w, what, todo, 1, time.Second, write)
}

func drain[V any](
	w *Writers, what string, todo *krt.Collection[model.Key, V], burst int, spacing time.Duration,
	write func(context.Context, model.Key, V) error,
) Job {
	var active atomic.Pointer[workqueue.TypedRateLimitingInterface[model.Key]]
	todo.Subscribe(func(changes []krt.Change[model.Key, V]) {
		queue := active.Load()
		for _, c := range changes {
			if queue != nil && c.Has {
				(*queue).Add(c.Key)
			}
		}
	})
	return func(ctx context.Context) {
		queue := workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[model.Key](50*time.Millisecond, 30*time.Second))
		context.AfterFunc(ctx, queue.ShutDown)
		active.Store(&queue)
		defer active.Store(nil)
		w.Mesh.Graph.Read(func(ctx *krt.Context) {
			for key := range todo.All(ctx) {
				queue.Add(key)
			}
		})
		limiter, failures := rate.NewLimiter(rate.Limit(w.Rate), w.Burst), rate.Sometimes{Interval: 10 * time.Second}
		rewrites := cache.NewExpiring() // A limiter for each key that was written recently.
		attempt := func(key model.Key) error {
			var value V
			var wanted bool
			w.Mesh.Graph.Read(func(ctx *krt.Context) { value, wanted = todo.Fetch(ctx, key) })
			if !wanted {
				return nil
			}
			own, known := rewrites.Get(key)
			if !known {
				own = rate.NewLimiter(rate.Every(spacing), burst)
			}
			rewrites.Set(key, own, time.Duration(burst)*spacing)
			if !own.(*rate.Limiter).Allow() {
				queue.AddAfter(key, spacing)
				return nil
			}
			ctx, cancel := context.WithTimeout(ctx, writeTimeout)
			defer cancel()
			if err := limiter.Wait(ctx); err != nil {
				return err
			}
			return write(ctx, key, value)
		}
		for key, stopped := queue.Get(); !stopped && ctx.Err() == nil; key, stopped = queue.Get() {
			if err := attempt(key); err == nil {
				queue.Forget(key)
			} else if errors.Is(err, ErrRequeue) {
				queue.Forget(key)
				queue.AddAfter(key, requeueDelay)
			} else if ctx.Err() == nil {
				failures.Do(func() {
					slog.Warn(fmt.Sprintf("cannot write %s %s, and will try again: %v", what, key, err))
				})
				queue.AddRateLimited(key)
			}
			queue.Done(key)
		}
	}
}

// IgnoreOutdated returns nil for an error that means that the object has changed since it was read. The watch will
// bring its new state.
func IgnoreOutdated(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
