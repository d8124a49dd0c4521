// Package patch applies EnvoyFilters to what package envoy has written, with Istio's rules for matching and merging.
//
// Patches name things as istiod does. Where our names or filters differ, [Listener], [Table] and [Cluster] give
// istiod's. A patch of an EnvoyFilter that has failed changes nothing, unless it is a guard. Then it closes what it
// matches.
package patch

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Set is some EnvoyFilters, in the order in which they apply.
type Set []*ir.EnvoyFilter

// Equal reports whether the two would do the same.
func (s Set) Equal(other Set) bool {
	return slices.EqualFunc(s, other, func(a, b *ir.EnvoyFilter) bool { return a.Key == b.Key && a.Digest == b.Digest })
}

// Hit is a patch that has matched something.
type Hit struct {
	resource.Patcher
	Index int
}

// Run is one application of patches, to a resource or to a part of one. The zero value applies them all.
type Run struct {
	failed []resource.Patcher
	hits   map[Hit]struct{}
	// closer is the last EnvoyFilter that has closed or removed something.
	closer resource.Patcher
}

// cause is for the refusal log's line about what has just been closed.
func (r *Run) cause() string { return "EnvoyFilter " + r.closer.Namespace + "/" + r.closer.Name }

// Whole reports whether the run applies all that a zero one does, so that it can use the parts that one has patched.
func (r *Run) Whole() bool { return r.failed == nil }

// Include counts the hits in such a part.
func (r *Run) Include(hits ...Hit) {
	for _, hit := range hits {
		if r.hits == nil {
			r.hits = map[Hit]struct{}{}
		}
		r.hits[hit] = struct{}{}
	}
}

// Hits returns them in a fixed order.
func (r *Run) Hits() []Hit {
	return slices.SortedFunc(maps.Keys(r.hits), func(a, b Hit) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name),
			cmp.Compare(a.Digest, b.Digest), a.Index-b.Index)
	})
}

// Apply returns what write makes of a resource, or that resource if no patch has matched. The server calls write again,
// later and from any goroutine, if Envoy refuses the result.
func Apply(base *resource.Resource, write func(*Run) *resource.Resource) (*resource.Resource, []Hit) {
	var run Run
	patched := write(&run)
	hits := run.Hits()
	if len(hits) == 0 {
		return base, nil
	}
	var by []resource.Patcher
	for _, hit := range hits {
		by = append(by, hit.Patcher)
	}
	return resource.NewPatched(patched, base, slices.Compact(by), func(failed []resource.Patcher) *resource.Resource {
		return write(&Run{failed: failed})
	}), hits
}

// step is a patch within a run.
type step struct {
	*ir.Patch
	run    *Run
	by     resource.Patcher
	failed bool
}

// steps yields, in order, the patches for one target that match.
func (r *Run) steps(set Set, target ir.PatchTarget, matches func(*ir.PatchMatch) bool) iter.Seq[step] {
	return func(yield func(step) bool) {
		for _, f := range set {
			by := resource.Patcher{
				Namespace: f.Key.Namespace, Name: f.Key.Name, Generation: f.Generation, Digest: f.Digest,
				Checked: f.Checked, Failed: f.Failed,
			}
			for i := range f.Patches {
				if p := &f.Patches[i]; p.Target == target && matches(&p.Match) &&
					!yield(step{p, r, by, f.Failed || slices.Contains(r.failed, by)}) {
					return
				}
			}
		}
	}
}

// hitIf counts the patch as a hit if it has applied.
func (s step) hitIf(applied bool) {
	if applied {
		s.run.Include(Hit{s.by, s.Index})
	}
}

// closes reports whether the patch is a guard that has failed, and counts it as a hit if so.
func (s step) closes() bool {
	closes := s.failed && s.Effect.Has(ir.Guards)
	if closes {
		s.shut()
	}
	return closes
}

// shut counts the patch as a hit, and as the cause of what is closed next.
func (s step) shut() {
	s.hitIf(true)
	s.run.closer = s.by
}

type message[T any] interface {
	*T
	proto.Message
}

// decode reads bytes that this program has encoded.
func decode[T any, M message[T]](encoded string) M {
	m := M(new(T))
	must(proto.Unmarshal([]byte(encoded), m))
	return m
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// isOr reports whether a field of a match is unset, or has a value.
func isOr[T comparable](wanted, value T) bool {
	var unset T
	return wanted == unset || wanted == value
}

// isOrIn is [isOr] for any of some values.
func isOrIn[T comparable](wanted T, values []T) bool {
	var unset T
	return wanted == unset || slices.Contains(values, wanted)
}
