package kube

import (
	"context"
	"sync"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Edits of several objects are not atomic. A default-deny and the ALLOW that goes with it should still reach
// proxies together, so policy changes wait until they have stopped for settleQuiet, or for settleLongest in all.
const (
	settleQuiet   = 100 * time.Millisecond
	settleLongest = 500 * time.Millisecond
	// settleMost keeps a flood of changes from making one batch that holds up every pod.
	settleMost = 200
)

// settler holds back changes to several inputs, and then queues them as one batch.
type settler struct {
	graph   *krt.Graph
	changed chan struct{}

	mu   sync.Mutex
	held []func()
}

func newSettler(graph *krt.Graph) *settler {
	return &settler{graph: graph, changed: make(chan struct{}, 1)}
}

// pass lets a change through that is no edit. It only keeps its place behind any that are held.
func (s *settler) pass(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.held) == 0 {
		change()
	} else {
		s.held = append(s.held, change)
	}
}

func (s *settler) hold(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held = append(s.held, change); len(s.held) >= settleMost {
		s.releaseLocked()
		return
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *settler) run(ctx context.Context) {
	var due <-chan time.Time
	var latest time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
			if due == nil {
				latest = time.Now().Add(settleLongest)
			}
			due = time.After(min(settleQuiet, time.Until(latest)))
		case <-due:
			due = nil
			s.release()
		}
	}
}

func (s *settler) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseLocked()
}

func (s *settler) releaseLocked() {
	s.graph.Atomically(func() {
		for _, change := range s.held {
			change()
		}
	})
	s.held = nil
}

// edited is a model whose metadata changes with each edit, and not with a write of its status.
type edited interface{ Metadata() model.Meta }

// settled returns a sink whose changes reach sink through s. Our own writes of status come back through it, and must
// not prolong the wait.
func settled[V edited](s *settler, sink Sink[V]) Sink[V] {
	return settledSink[V]{s, sink, map[model.Key]model.Meta{}}
}

type settledSink[V edited] struct {
	settler *settler
	sink    Sink[V]
	seen    map[model.Key]model.Meta
}

func (s settledSink[V]) Set(key model.Key, v V) {
	queue := s.settler.hold
	if before, known := s.seen[key]; known && before == v.Metadata() {
		queue = s.settler.pass
	}
	s.seen[key] = v.Metadata()
	queue(func() { s.sink.Set(key, v) })
}

func (s settledSink[V]) Delete(key model.Key) {
	delete(s.seen, key)
	s.settler.hold(func() { s.sink.Delete(key) })
}

func (s settledSink[V]) Replace(contents map[model.Key]V) {
	clear(s.seen)
	for key, v := range contents {
		s.seen[key] = v.Metadata()
	}
	s.settler.hold(func() { s.sink.Replace(contents) })
}
