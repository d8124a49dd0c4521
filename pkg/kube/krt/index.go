package krt

import (
	"iter"
	"slices"
)

// Index finds a collection's items by something other than their key.
type Index[I, K comparable, V any] struct {
	source  *Collection[K, V]
	keys    sets[I, K]
	readers topics[I]
}

// NewIndex files each item of source under all that extract returns for it. Extract must be a pure function.
func NewIndex[I, K comparable, V any](source *Collection[K, V], extract func(K, V) []I) *Index[I, K, V] {
	x := &Index[I, K, V]{source: source, keys: sets[I, K]{}}
	addDependent(source, func(c Change[K, V]) {
		var before, after []I
		if c.Had {
			before = extract(c.Key, c.Old)
		}
		if c.Has {
			after = extract(c.Key, c.New)
		}
		if !slices.Equal(before, after) {
			for _, at := range before {
				x.keys.remove(at, c.Key)
				x.readers.notify(at)
			}
			for _, at := range after {
				x.keys.add(at, c.Key)
			}
		}
		for _, at := range after {
			x.readers.notify(at)
		}
	})
	return x
}

// Fetch yields the items filed under at. The caller runs again when one joins, changes or leaves.
func (x *Index[I, K, V]) Fetch(ctx *Context, at I) iter.Seq2[K, V] {
	x.readers.record(ctx, x.source.node, at)
	return lookup(x.source, x.keys[at].all)
}
