package krt

import (
	"iter"
	"maps"
)

// Collection is a set of values by key.
type Collection[K comparable, V any] struct {
	node       *node
	equal      func(a, b V) bool
	items      map[K]V
	readers    topics[K]
	dependents []func(Change[K, V]) // Indexes and derived collections; told at once, in the middle of a batch.
	handlers   []func([]Change[K, V])
	changes    []Change[K, V]
}

// Change is what one batch did to one key.
type Change[K comparable, V any] struct {
	Key      K
	Old, New V
	// Had and Has say whether Old and New hold a value. An addition lacks the first, a deletion the second.
	Had, Has bool
}

// Same is the equality of values that == can compare.
func Same[V comparable](a, b V) bool { return a == b }

func newCollection[K comparable, V any](g *Graph, name string, equal func(a, b V) bool) *Collection[K, V] {
	g.mustBeIdle(name)
	c := &Collection[K, V]{equal: equal, items: map[K]V{}}
	c.node = &node{
		graph: g, name: name, rank: len(g.nodes), reads: make([]bool, len(g.nodes)),
		size: func() int { return len(c.items) }, deliver: func() { deliver(c) },
	}
	g.nodes = append(g.nodes, c.node)
	return c
}

// Fetch returns the value under key. The caller runs again when it appears, changes or goes.
func (c *Collection[K, V]) Fetch(ctx *Context, key K) (V, bool) {
	c.readers.record(ctx, c.node, key)
	value, ok := c.items[key]
	return value, ok
}

// All yields every item. The caller runs again on any change to the collection, so this suits [Graph.Read] and
// small collections.
func (c *Collection[K, V]) All(ctx *Context) iter.Seq2[K, V] {
	if ctx.tracks(c.node) {
		ctx.record(&c.readers.all)
	}
	return maps.All(c.items)
}

// Subscribe calls handle on the writer's goroutine after each batch that changed the collection, with one Change
// for each key. The first batch reports every item as added. A handler may queue changes and call [Graph.Read];
// while it runs, the graph waits.
func (c *Collection[K, V]) Subscribe(handle func([]Change[K, V])) {
	c.node.graph.mustBeIdle("a handler of " + c.node.name)
	c.handlers = append(c.handlers, handle)
}

// What follows is not methods, because the compiler builds every method of a generic type again in each package from
// which the type can be reached, called or not. For a mesh's hundred collections, that is seconds for each package.

func addDependent[K comparable, V any](c *Collection[K, V], apply func(Change[K, V])) {
	c.node.graph.mustBeIdle("a reader of " + c.node.name)
	c.dependents = append(c.dependents, apply)
}

// put stores value under key, or deletes the key if has is false.
func put[K comparable, V any](c *Collection[K, V], key K, value V, has bool) {
	old, had := c.items[key]
	if had == has && (!has || c.equal(old, value)) {
		return
	}
	change := Change[K, V]{Key: key, Old: old, Had: had, Has: has}
	if has {
		c.items[key], change.New = value, value
	} else {
		delete(c.items, key)
	}
	announce(c, change)
}

func announce[K comparable, V any](c *Collection[K, V], change Change[K, V]) {
	c.readers.notify(change.Key)
	for _, apply := range c.dependents {
		apply(change)
	}
	if len(c.handlers) > 0 {
		c.changes = append(c.changes, change)
	}
}

func drop[K comparable, V any](c *Collection[K, V], key K) {
	var none V
	put(c, key, none, false)
}

func deliver[K comparable, V any](c *Collection[K, V]) {
	changes := c.changes
	if len(changes) == 0 {
		return
	}
	c.changes = nil
	c.node.working()
	for _, handle := range c.handlers {
		handle(changes)
	}
}

// keysOf yields the keys that c has at that time.
func keysOf[K comparable, V any](c *Collection[K, V]) iter.Seq[K] {
	return func(yield func(K) bool) { maps.Keys(c.items)(yield) }
}

// lookup yields the items under keys.
func lookup[K comparable, V any](c *Collection[K, V], keys iter.Seq[K]) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key := range keys {
			if !yield(key, c.items[key]) {
				return
			}
		}
	}
}
