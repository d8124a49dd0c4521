package reach

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// This file puts a formula into words, as a flat list of cases. A case is a conjunction of clauses. A clause is a fact,
// or a choice among the values of one fact: "the method is one of GET, HEAD".

const (
	// maxCases is how many cases are worked out before a formula is only summed up.
	maxCases = 48
	// maxShown is how many cases, clauses, values or flags one list has.
	maxShown = 5
)

// condition says when c holds. It is zero for a constant.
func (c *cond) condition() (out report.Condition) {
	if c.op == constant {
		return out
	}
	var topics, flags, hints distinct[string]
	c.eachFact(func(f *fact) {
		topics.add(f.name)
		flags.add(f.flag)
		hints.add(f.hint)
	})
	out.Flags, out.Hints = flags.first(maxShown), hints.first(maxShown)

	cases := casesOf(c)
	if len(cases) != 1 {
		if exceptions := casesOf(not(c)); exceptions != nil && (cases == nil || len(exceptions) < len(cases)) {
			cases, out.Unless = exceptions, true
		}
	}
	for _, one := range cases[:min(len(cases), maxShown)] {
		out.Cases = append(out.Cases, sentenceOf(one))
	}
	if more := len(cases) - maxShown; more > 0 {
		out.Cases = append(out.Cases, fmt.Sprintf("further cases, not listed here (%d)", more))
	}
	switch {
	case cases == nil:
		out.When = "the policies and routes accept " + enumerate(topics.items) + " (there are too many cases to list)"
	case out.Unless:
		out.When = "none of these is true: " + strings.Join(out.Cases, "; ")
	default:
		out.When = strings.Join(out.Cases, "; or ")
	}
	return out
}

// casesOf returns nil if there are too many cases.
func casesOf(c *cond) []*cond {
	s := newSolver(c)
	cases, ok := s.cases(s.simplify(c))
	if ok && len(cases) > 1 { // No case needs to say that another one fails.
		cases, ok = s.cases(not(s.simplify(not(or(cases...)))))
	}
	if !ok || slices.Contains(cases, yes) {
		return nil
	}
	for i := len(cases) - 1; i >= 0; i-- {
		if slices.ContainsFunc(cases, func(wider *cond) bool {
			return wider != cases[i] && s.spend(wider.size) && s.simplify(and(cases[i], not(wider))) == no
		}) {
			cases = slices.Delete(cases, i, i+1)
		}
	}
	return cases
}

func (s *solver) cases(c *cond) (found []*cond, ok bool) {
	switch {
	case c == no:
		return nil, true
	case c.isClause():
		return []*cond{c}, true
	case c.op == conjunction:
		return s.multiply(c.terms)
	}
	for _, group := range alike(c.terms, false) {
		more, ok := s.cases(or(group...))
		if found = append(found, more...); !ok || len(found) > maxCases {
			return nil, false
		}
	}
	return found, true
}

// multiply returns the cases of a conjunction.
func (s *solver) multiply(terms []*cond) (found []*cond, ok bool) {
	clauses := s.simplify(and(slices.DeleteFunc(slices.Clone(terms), func(t *cond) bool { return !t.isClause() })...))
	if clauses == no {
		return nil, true
	}
	found = []*cond{clauses}
	for _, term := range terms {
		if term.isClause() {
			continue
		}
		choices, ok := s.cases(term)
		var next []*cond
		for _, one := range found {
			for _, choice := range choices {
				if !s.spend(one.size + choice.size) {
					return nil, false
				}
				if both := s.simplify(and(one, choice)); both != no {
					next = append(next, both)
				}
			}
		}
		if found = next; !ok || len(found) > maxCases {
			return nil, false
		}
	}
	return found, true
}

func (c *cond) isClause() bool {
	return c.op < conjunction || c.op == disjunction && !slices.ContainsFunc(c.terms, func(term *cond) bool {
		return term.op != literal || term.denied || term.fact.opening() != c.terms[0].fact.opening()
	})
}

// opening is equal for the facts that can share a clause.
func (f *fact) opening() [2]string { return [...]string{f.name, f.verb.holds} }

// alike groups the literals of one sign that can share a clause. Each other term is a group by itself.
func alike(terms []*cond, denied bool) (groups [][]*cond) {
	index := map[[2]string]int{}
	for _, term := range terms {
		if term.op == literal && term.denied == denied {
			if at, seen := index[term.fact.opening()]; seen {
				groups[at] = append(groups[at], term)
				continue
			}
			index[term.fact.opening()] = len(groups)
		}
		groups = append(groups, []*cond{term})
	}
	return groups
}

func sentenceOf(one *cond) string {
	groups := alike(one.termsOf(conjunction), true)
	var clauses []string
	for _, group := range groups[:min(len(groups), maxShown+1)] {
		if group[0].op == disjunction {
			group = group[0].terms
		}
		clauses = append(clauses, clauseOf(group))
	}
	if len(groups) > len(clauses) {
		clauses[maxShown] = fmt.Sprintf("%d more conditions hold", len(groups)-maxShown)
	}
	return strings.Join(clauses, " and ")
}

// clauseOf takes literals that differ only in their values. One of them holds, or if they are denied, none.
func clauseOf(literals []*cond) string {
	f, denied := literals[0].fact, literals[0].denied
	if len(literals) == 1 && denied {
		return strings.TrimSpace(f.name + " " + f.verb.fails + " " + f.value)
	} else if len(literals) == 1 {
		return strings.TrimSpace(f.name + " " + f.verb.holds + " " + f.value)
	}
	var values []string
	for _, l := range literals[:min(len(literals), maxShown)] {
		values = append(values, l.fact.value)
	}
	text := f.name + " " + f.verb.holds + map[bool]string{false: " one of ", true: " none of "}[denied] +
		strings.Join(values, ", ")
	if more := len(literals) - maxShown; more > 0 {
		text += fmt.Sprintf(" (and %d more)", more)
	}
	return text
}

// enumerate writes "a, b and c", and cuts a long list short.
func enumerate(names []string) string {
	if len(names) > maxShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown-1], ", "), len(names)-maxShown+1)
	} else if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

// distinct is a list with no repeats and no zero item.
type distinct[T comparable] struct {
	items []T
	seen  map[T]bool
}

func (d *distinct[T]) add(items ...T) {
	var zero T
	for _, item := range items {
		if item != zero && !d.seen[item] {
			if d.seen == nil {
				d.seen = map[T]bool{}
			}
			d.seen[item], d.items = true, append(d.items, item)
		}
	}
}

func (d *distinct[T]) first(n int) []T { return d.items[:min(n, len(d.items))] }
