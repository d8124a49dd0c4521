// Package perkey runs one goroutine for each key of a collection. It is for sources that fetch only what the derivation
// wants, such as the Secrets that Gateways name.
package perkey

import (
	"context"
	"maps"
	"sync"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Runner follows a set of wanted keys. The graph never waits for its goroutines.
type Runner[K comparable] struct {
	wake chan struct{}

	mu      sync.Mutex
	wanted  map[K]struct{}
	changed map[K]struct{}           // The keys that Run has yet to look at. Nil unless it is running.
	stops   map[K]context.CancelFunc // The keys that have a goroutine, even one that is stopping.
}

// New subscribes to wanted. Call it before the graph first runs.
func New[K comparable](wanted *krt.Collection[K, struct{}]) *Runner[K] {
	r := &Runner[K]{wake: make(chan struct{}, 1), wanted: map[K]struct{}{}, stops: map[K]context.CancelFunc{}}
	wanted.Subscribe(func(changes []krt.Change[K, struct{}]) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, c := range changes {
			if delete(r.wanted, c.Key); c.Has {
				r.wanted[c.Key] = struct{}{}
			}
			r.markLocked(c.Key)
		}
	})
	return r
}

func (r *Runner[K]) markLocked(key K) {
	if r.changed == nil {
		return
	}
	r.changed[key] = struct{}{}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Run calls follow in a goroutine for each wanted key, with a context that ends when the key is no longer wanted. Then,
// once follow has returned, it calls forget. The calls for one key never overlap, even if it is wanted again at once.
//
// When ctx ends, Run waits for the goroutines, and forgets nothing. It may be called again after that.
func (r *Runner[K]) Run(ctx context.Context, follow func(context.Context, K), forget func(K)) {
	var running sync.WaitGroup
	defer running.Wait()
	start := func(key K) {
		own, stop := context.WithCancel(ctx)
		r.stops[key] = stop
		running.Go(func() {
			follow(own, key)
			if <-own.Done(); ctx.Err() == nil {
				forget(key)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.stops, key)
			r.markLocked(key)
		})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.changed = maps.Clone(r.wanted); ctx.Err() == nil; {
		for key := range r.changed {
			if _, wanted := r.wanted[key]; wanted && r.stops[key] == nil {
				start(key)
			} else if !wanted && r.stops[key] != nil {
				r.stops[key]()
			}
		}
		r.changed = map[K]struct{}{}
		r.mu.Unlock()
		select {
		case <-r.wake:
		case <-ctx.Done():
		}
		r.mu.Lock()
	}
	r.changed = nil
}
