package krt

import (
	"iter"
	"maps"
)

// runner runs a derived collection's function for the keys that need it.
type runner[K comparable] struct {
	keys iter.Seq[K] // Every key that the function has to run for.
	run  func(*Context, K)
	// dirty has the keys to run for. Until the first batch is over that is every key, and none is noted.
	dirty   map[K]struct{}
	begun   bool
	tasks   map[K]*task // Only keys whose last run read a topic.
	current K
	ctx     Context
}

func newRunner[K comparable](n *node, keys iter.Seq[K], run func(*Context, K)) *runner[K] {
	r := &runner[K]{keys: keys, run: run, tasks: map[K]*task{}}
	r.ctx = Context{runner: r, node: n}
	n.compute = func() {
		if len(r.dirty) > 0 || !r.begun { // Most collections are idle in most batches.
			compute(r)
		}
	}
	return r
}

// follow makes the runner run for each key that changes in source.
func follow[K comparable, V any](r *runner[K], source *Collection[K, V]) {
	r.ctx.node.use(source.node)
	source.readers.siblings = append(source.readers.siblings, r)
}

func (r *runner[K]) invalidate(key K) {
	if !r.begun {
		return
	}
	if r.dirty == nil {
		r.dirty = map[K]struct{}{}
	}
	r.dirty[key] = struct{}{}
}

func (r *runner[K]) invalidateAll() {
	for key := range r.keys {
		r.invalidate(key)
	}
}

func compute[K comparable](r *runner[K]) {
	keys := maps.Keys(r.dirty)
	if !r.begun {
		keys = r.keys
	}
	// The map is not reused: ranging over one costs as much as the most that it ever held.
	r.dirty, r.begun = nil, true
	for key := range keys {
		runFor(r, key)
	}
}

func runFor[K comparable](r *runner[K], key K) {
	graph := r.ctx.node.graph
	graph.runs++
	r.ctx.node.working()
	r.current, r.ctx.run, r.ctx.topics = key, graph.runs, r.ctx.topics[:0]
	r.run(&r.ctx, key)
	remember(r, key, r.ctx.topics)
}

func remember[K comparable](r *runner[K], key K, topics []*topic) {
	t := r.tasks[key]
	switch {
	case t == nil && len(topics) == 0:
		return
	case t == nil:
		t = newTask(r, key)
	case len(topics) == 0:
		delete(r.tasks, key)
	}
	t.relink(topics)
}

func newTask[K comparable](r *runner[K], key K) *task {
	t := &task{invalidate: func() { r.invalidate(key) }}
	r.tasks[key] = t
	return t
}
