package limit

import (
	"iter"
	"slices"
)

// FirstPast finds the oldest of some objects from which on they cost more than most. It passes over one that is too
// large by itself, so that it shuts no other out.
func FirstPast[K, V any](most int, all iter.Seq2[K, V], cost func(V) int, compare func(a, b V) int) (_ V, past bool) {
	var counted []V
	total := 0
	for _, object := range all {
		if own := cost(object); own <= most {
			counted, total = append(counted, object), total+own
		}
	}
	if total <= most {
		return *new(V), false
	}
	slices.SortFunc(counted, compare)
	for total -= cost(counted[len(counted)-1]); total > most; {
		counted = counted[:len(counted)-1]
		total -= cost(counted[len(counted)-1])
	}
	return counted[len(counted)-1], true
}
