package krt

import "slices"

// smallSet is the size up to which a set is a slice. Most hold one key or a few, and a map would be far larger.
const smallSet = 16

type set[K comparable] struct {
	few  []K
	many map[K]struct{}
}

func (s set[K]) len() int { return len(s.few) + len(s.many) }

func (s set[K]) all(yield func(K) bool) {
	for _, key := range s.few {
		if !yield(key) {
			return
		}
	}
	for key := range s.many {
		if !yield(key) {
			return
		}
	}
}

// sets is a set of K for each I. It holds no empty set.
type sets[I, K comparable] map[I]set[K]

func (m sets[I, K]) add(at I, key K) {
	s := m[at]
	switch {
	case s.many != nil:
		s.many[key] = struct{}{}
		return
	case slices.Contains(s.few, key):
		return
	case len(s.few) < smallSet:
		s.few = append(s.few, key)
	default:
		s.many = map[K]struct{}{key: {}}
		for _, k := range s.few {
			s.many[k] = struct{}{}
		}
		s.few = nil
	}
	m[at] = s
}

func (m sets[I, K]) remove(at I, key K) {
	s := m[at]
	delete(s.many, key)
	if i := slices.Index(s.few, key); i >= 0 {
		s.few = slices.Delete(s.few, i, i+1)
	}
	if s.len() == 0 {
		delete(m, at)
	} else {
		m[at] = s
	}
}
