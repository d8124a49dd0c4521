package krt

import "iter"

// Scoped is a label set or a selector together with where it applies, such as a namespace. A selector matches only
// within its own scope, unless that is [Everywhere].
type Scoped struct {
	Scope  string
	Labels Labels
}

// Everywhere is the scope of a selector that matches in every scope.
const Everywhere = "*"

// SelectorIndex finds the items whose selector matches a label set: the Services of a pod, say.
type SelectorIndex[K comparable, V any] struct{ *matchIndex[K, V] }

// NewSelectorIndex files each item of source under its selector, or not at all if selector reports false. An empty
// selector matches everything in its scope. Selector must be a pure function.
func NewSelectorIndex[K comparable, V any](
	source *Collection[K, V], selector func(K, V) (Scoped, bool),
) *SelectorIndex[K, V] {
	return &SelectorIndex[K, V]{newMatchIndex(source, selector, selectorTable{}, labelTable{})}
}

// Fetch yields the items that select labels. The caller runs again when one starts to, changes or stops.
func (x *SelectorIndex[K, V]) Fetch(ctx *Context, labels Scoped) iter.Seq2[K, V] {
	return x.fetch(ctx, labels)
}

// LabelIndex finds the items whose labels a selector matches: the pods of a Service, say.
type LabelIndex[K comparable, V any] struct{ *matchIndex[K, V] }

// NewLabelIndex files each item of source under its labels, or not at all if labels reports false. Labels must be
// a pure function.
func NewLabelIndex[K comparable, V any](source *Collection[K, V], labels func(K, V) (Scoped, bool)) *LabelIndex[K, V] {
	return &LabelIndex[K, V]{newMatchIndex(source, labels, labelTable{}, selectorTable{})}
}

// Fetch yields the items that selector matches. The caller runs again when one starts to match, changes or stops.
func (x *LabelIndex[K, V]) Fetch(ctx *Context, selector Scoped) iter.Seq2[K, V] {
	return x.fetch(ctx, selector)
}

// matchIndex holds items on one side of the selector relation and the queries made of them on the other. A fetch
// searches the first table, and a changed item searches the second for those that must hear of it.
type matchIndex[K comparable, V any] struct {
	source  *Collection[K, V]
	keys    sets[Scoped, K]
	items   table
	topics  map[Scoped]*topic
	queries table
}

func newMatchIndex[K comparable, V any](
	source *Collection[K, V], extract func(K, V) (Scoped, bool), items, queries table,
) *matchIndex[K, V] {
	x := &matchIndex[K, V]{
		source: source, keys: sets[Scoped, K]{}, items: items, topics: map[Scoped]*topic{}, queries: queries,
	}
	addDependent(source, func(c Change[K, V]) {
		var before, after Scoped
		was, is := c.Had, c.Has
		if was {
			before, was = extract(c.Key, c.Old)
		}
		if is {
			after, is = extract(c.Key, c.New)
		}
		stays := was && is && before == after
		if was && !stays {
			x.remove(before, c.Key)
			x.notify(before)
		}
		if is && !stays {
			x.add(after, c.Key)
		}
		if is {
			x.notify(after)
		}
	})
	return x
}

func (x *matchIndex[K, V]) add(at Scoped, key K) {
	if x.keys[at].len() == 0 {
		x.items.add(at)
	}
	x.keys.add(at, key)
}

func (x *matchIndex[K, V]) remove(at Scoped, key K) {
	x.keys.remove(at, key)
	if x.keys[at].len() == 0 {
		x.items.remove(at)
	}
}

func (x *matchIndex[K, V]) notify(item Scoped) {
	x.queries.matches(item, func(query Scoped) bool {
		x.topics[query].notify()
		return true
	})
}

func (x *matchIndex[K, V]) fetch(ctx *Context, query Scoped) iter.Seq2[K, V] {
	if ctx.tracks(x.source.node) {
		ctx.record(x.topic(query))
	}
	return func(yield func(K, V) bool) {
		x.items.matches(query, func(item Scoped) bool {
			for key := range x.keys[item].all {
				if !yield(key, x.source.items[key]) {
					return false
				}
			}
			return true
		})
	}
}

func (x *matchIndex[K, V]) topic(query Scoped) *topic {
	t := x.topics[query]
	if t == nil {
		t = &topic{release: func() {
			delete(x.topics, query)
			x.queries.remove(query)
		}}
		x.topics[query] = t
		x.queries.add(query)
	}
	return t
}
