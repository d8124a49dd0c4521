package reach

import (
	"fmt"
	"hash/fnv"
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file says which requests each action of a route table gets. A route loses requests only to the earlier routes
// that it overlaps, and an index by path finds those, so that the work stays near linear.

// action is the routes that forward requests alike, and the requests that each is the first to match.
type action struct {
	route   *ir.Route
	sources distinct[string]
	matches []*cond
}

// rival is a route that comes before others.
type rival struct {
	ir.RouteMatch
	matches *cond
	action  *action
}

// pathIndex finds the routes whose paths may overlap another's.
type pathIndex struct {
	// at has the routes for each path, and below those for longer paths that start so. loose has those that match
	// otherwise.
	at, below  map[string][]*rival
	loose, all []*rival
}

func isPlain(path ir.StringMatch) bool { return !path.IgnoreCase && path.Kind != ir.MatchRegex }

func (x *pathIndex) add(r *rival) {
	if x.all = append(x.all, r); !isPlain(r.Path) {
		x.loose = append(x.loose, r)
		return
	}
	path := r.Path.Value
	x.at[path] = append(x.at[path], r)
	for i := range len(path) {
		x.below[path[:i]] = append(x.below[path[:i]], r)
	}
}

// extends reports whether a match holds for a longer path that starts with its own.
func extends(match ir.StringMatch, longer string) bool {
	return match.Kind == ir.MatchPrefix || match.Kind == ir.MatchPathPrefix && longer[len(match.Value)] == '/'
}

func (x *pathIndex) overlapping(path ir.StringMatch) iter.Seq[*rival] {
	if !isPlain(path) {
		return slices.Values(x.all)
	}
	return func(yield func(*rival) bool) {
		lists := [][]*rival{x.loose, x.at[path.Value], x.below[path.Value]}
		for i := range len(path.Value) {
			lists = append(lists, x.at[path.Value[:i]])
		}
		for _, list := range lists {
			for _, r := range list {
				short, long := r.Path, path
				if len(short.Value) > len(long.Value) {
					short, long = long, short
				}
				if (!isPlain(r.Path) || short.Value == long.Value || extends(short, long.Value)) && !yield(r) {
					return
				}
			}
		}
	}
}

// disagree reports whether two lists demand different values of one name.
func disagree(a, b []ir.NamedMatch) bool {
	for _, one := range a {
		for _, other := range b {
			if one.Kind == ir.MatchExact && other.Kind == ir.MatchExact && !one.IgnoreCase && !other.IgnoreCase &&
				one.Value != other.Value && one.Name == other.Name {
				return true
			}
		}
	}
	return false
}

// actions lists those that forward. A table whose routes nearly all overlap, as expressions may, would have conditions
// of quadratic size. Past a budget, one fact therefore stands for all the earlier routes.
func (p passage) actions(routes []ir.Route) (found []*action) {
	index := pathIndex{at: map[string][]*rival{}, below: map[string][]*rival{}}
	byKey, budget, earlier := map[string]*action{}, 4096+8*len(routes), fnv.New32a()
	matcher := p.matcher()
	for i, route := range routes {
		key := actionKey(route)
		if byKey[key] == nil {
			if byKey[key] = (&action{route: &routes[i]}); route.Forward != nil {
				found = append(found, byKey[key])
			}
		}
		r := &rival{route.Match, matcher.inRoute(route.Match), byKey[key]}
		if route.Forward != nil {
			terms := []*cond{r.matches}
			if budget <= 0 {
				terms = append(terms, maybe(topic{name: "the request", flag: thePath.flag},
					verb{"passes", "does not pass"}, fmt.Sprintf("the %d earlier routes (%08x)", i, earlier.Sum32())))
			} else {
				for other := range index.overlapping(route.Match.Path) {
					if other.action != r.action && !disagree(r.Headers, other.Headers) &&
						!disagree(r.Query, other.Query) {
						terms, budget = append(terms, not(other.matches)), budget-1
					}
				}
			}
			r.action.matches = append(r.action.matches, and(terms...))
			r.action.sources.add(ruleName(route))
		}
		index.add(r)
		fmt.Fprint(earlier, route.Match)
	}
	return found
}
