package krt

import (
	"iter"
	"maps"
	"slices"
)

// Map derives at most one output from each item of source, under the item's key.
func Map[K comparable, In, Out any](
	name string, source *Collection[K, In], equal func(a, b Out) bool, derive func(*Context, K, In) (Out, bool),
) *Collection[K, Out] {
	c, _ := newMap(name, source, equal, derive)
	return c
}

func newMap[K comparable, In, Out any](
	name string, source *Collection[K, In], equal func(a, b Out) bool, derive func(*Context, K, In) (Out, bool),
) (*Collection[K, Out], *runner[K]) {
	c := newCollection[K](source.node.graph, name, equal)
	r := newRunner(c.node, keysOf(source), func(ctx *Context, key K) {
		var out Out
		in, has := source.items[key]
		if has {
			out, has = derive(ctx, key, in)
		}
		put(c, key, out, has)
	})
	follow(r, source)
	return c, r
}

// Part is the key of one output of [Expand]. Since it includes the source's key, two items never claim the same
// output. To settle rival claims to one Name, index the parts by it and [Group] them.
type Part[K, N comparable] struct {
	Of   K
	Name N
}

// Expand derives any number of named outputs from each item of source.
func Expand[K, N comparable, In, Out any](
	name string, source *Collection[K, In], equal func(a, b Out) bool, derive func(*Context, K, In) map[N]Out,
) *Collection[Part[K, N], Out] {
	c := newCollection[Part[K, N]](source.node.graph, name, equal)
	names := map[K][]N{}
	follow(newRunner(c.node, keysOf(source), func(ctx *Context, key K) {
		var outs map[N]Out
		if in, has := source.items[key]; has {
			outs = derive(ctx, key, in)
		}
		for _, name := range names[key] {
			if _, kept := outs[name]; !kept {
				drop(c, Part[K, N]{key, name})
			}
		}
		delete(names, key)
		for name, out := range outs {
			names[key] = append(names[key], name)
			put(c, Part[K, N]{key, name}, out, true)
		}
	}), source)
	return c
}

// Group derives at most one output from all the items under each key of index. A group is never empty.
func Group[I, K comparable, In, Out any](
	name string, index *Index[I, K, In], equal func(a, b Out) bool,
	derive func(*Context, I, iter.Seq2[K, In]) (Out, bool),
) *Collection[I, Out] {
	c := newCollection[I](index.source.node.graph, name, equal)
	r := newRunner(c.node, maps.Keys(index.keys), func(ctx *Context, key I) {
		var out Out
		members, has := index.keys[key]
		if has {
			out, has = derive(ctx, key, lookup(index.source, members.all))
		}
		put(c, key, out, has)
	})
	c.node.use(index.source.node)
	index.readers.siblings = append(index.readers.siblings, r)
	return c
}

// Join holds every key of its sources. Where several have a key, the earliest argument's value wins.
func Join[K comparable, V any](name string, first *Collection[K, V], others ...*Collection[K, V]) *Collection[K, V] {
	c := newCollection[K](first.node.graph, name, first.equal)
	sources := append([]*Collection[K, V]{first}, others...)
	everyKey := func(yield func(K) bool) {
		for i, source := range sources {
			for key := range source.items {
				if !slices.ContainsFunc(sources[:i], func(earlier *Collection[K, V]) bool {
					_, has := earlier.items[key]
					return has
				}) && !yield(key) {
					return
				}
			}
		}
	}
	r := newRunner(c.node, everyKey, func(_ *Context, key K) {
		for _, source := range sources {
			if value, has := source.items[key]; has {
				put(c, key, value, true)
				return
			}
		}
		drop(c, key)
	})
	for _, source := range sources {
		follow(r, source)
	}
	return c
}

// Singleton is a single derived value. It is meant for settings that most items read: no record is kept of which
// did, so a change recomputes the whole of each collection that has ever fetched it.
type Singleton[V any] struct {
	value   *Collection[struct{}, V]
	readers []reader
}

// NewSingleton adds a single derived value to g.
func NewSingleton[V any](g *Graph, name string, equal func(a, b V) bool, derive func(*Context) V) *Singleton[V] {
	s := &Singleton[V]{value: newCollection[struct{}](g, name, equal)}
	newRunner(s.value.node, slices.Values([]struct{}{{}}), func(ctx *Context, key struct{}) {
		put(s.value, key, derive(ctx), true)
	})
	addDependent(s.value, func(Change[struct{}, V]) {
		for _, r := range s.readers {
			r.invalidateAll()
		}
	})
	return s
}

// Fetch returns the value, which is V's zero until the graph has synced. The caller runs again when it changes.
func (s *Singleton[V]) Fetch(ctx *Context) V {
	if ctx.tracks(s.value.node) && !slices.Contains(s.readers, ctx.runner) {
		s.readers = append(s.readers, ctx.runner)
	}
	return s.value.items[struct{}{}]
}

// Subscribe calls handle with the first value and each later one, as [Collection.Subscribe] does.
func (s *Singleton[V]) Subscribe(handle func(V)) {
	s.value.Subscribe(func(changes []Change[struct{}, V]) { handle(changes[0].New) })
}
