package krt

import "maps"

// catchUpRuns is how many keys of a paced collection one batch catches up on: some milliseconds of work.
const catchUpRuns = 256

// PacedMap is a [Map] in which a change to one item does not wait for a change that touches thousands.
//
// An item that has itself changed is always derived in its own batch. For those that only read something that has
// changed, allow is given their number. If it refuses, [Graph.Run] derives them in small batches of their own, between
// the others, and they keep their old outputs until then. If work keeps arriving, and the backlog has not emptied after
// twice as many runs as the collection has items, the rest is done at once.
//
// Only handlers may follow the result, and [Batch] tells them whether it lags.
func PacedMap[K comparable, In, Out any](
	name string, source *Collection[K, In], equal func(a, b Out) bool, derive func(*Context, K, In) (Out, bool),
	allow func(items int) bool,
) *Collection[K, Out] {
	c, r := newMap(name, source, equal, derive)
	p := &pacer[K]{runner: r, size: source.node.size, allow: allow}
	addDependent(source, func(change Change[K, In]) {
		if r.begun {
			p.changed = append(p.changed, change.Key)
		}
	})
	c.node.compute, c.node.paced = p.compute, true
	return c
}

// Barrier names the changes to c that must not leave behind what a later [PacedMap] has put off. A batch with such a
// change finishes all of that, and puts off nothing.
func (c *Collection[K, V]) Barrier(is func(Change[K, V]) bool) {
	addDependent(c, func(change Change[K, V]) {
		if graph := c.node.graph; graph.mode == putOff && is(change) {
			graph.mode = barrier
		}
	})
}

type pacer[K comparable] struct {
	*runner[K]
	size  func() int
	allow func(int) bool

	changed []K // In the source, in this batch.
	backlog map[K]struct{}
	worked  int // Keys taken from the backlog since it was last empty.
}

func (p *pacer[K]) compute() {
	graph := p.ctx.node.graph
	for _, key := range p.changed {
		delete(p.dirty, key)
		delete(p.backlog, key)
		runFor(p.runner, key)
	}
	p.changed = nil
	if graph.mode == putOff && len(p.dirty) > 0 && !p.allow(len(p.dirty)) {
		if len(p.dirty) > len(p.backlog) {
			p.dirty, p.backlog = p.backlog, p.dirty
		}
		maps.Copy(p.backlog, p.dirty)
		p.dirty = nil
	}
	for key := range p.dirty {
		delete(p.backlog, key)
	}
	compute(p.runner)

	switch {
	case graph.mode == doAll, graph.mode == barrier, graph.mode == catchUp && p.worked > 2*p.size():
		p.catchUp(len(p.backlog))
	case graph.mode == catchUp:
		p.catchUp(catchUpRuns)
	}
	if len(p.backlog) == 0 {
		p.backlog, p.worked = nil, 0
	} else {
		graph.behind = true
	}
}

func (p *pacer[K]) catchUp(most int) {
	for key := range p.backlog {
		most--
		if most < 0 {
			return
		}
		delete(p.backlog, key)
		runFor(p.runner, key)
		p.worked++
	}
}
