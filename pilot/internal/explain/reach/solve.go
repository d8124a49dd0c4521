package reach

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// solver reasons about one formula. Its work is bounded in proportion to the formula's size.
type solver struct{ steps int }

func newSolver(c *cond) *solver { return &solver{steps: 20_000 + 16*c.size} }

// spend reports whether any steps are left.
func (s *solver) spend(steps int) bool {
	s.steps -= steps
	return s.steps > 0
}

// settled turns a formula that holds always, or never, into a constant. If that is too hard to tell, the formula stays.
func (c *cond) settled() *cond {
	switch {
	case c.op == constant:
	case !newSolver(c).possible(c):
		return no
	case !newSolver(c).possible(not(c)):
		return yes
	}
	return c
}

// possible reports whether c can hold. It errs only towards true.
func (s *solver) possible(c *cond) bool {
	if c = s.simplify(c); c.op == constant {
		return c == yes
	}
	terms, fewest := slices.Clone(c.termsOf(conjunction)), -1
	for i, term := range terms {
		if term.op == disjunction && (fewest < 0 || len(term.terms) < len(terms[fewest].terms)) {
			fewest = i
		}
	}
	return fewest < 0 || slices.ContainsFunc(terms[fewest].terms, func(choice *cond) bool {
		terms[fewest] = choice
		return !s.spend(len(terms)) || s.possible(and(terms...))
	})
}

// simplify takes out of each term of a conjunction what the other terms settle.
func (s *solver) simplify(c *cond) *cond {
	for c.op == conjunction && s.spend(len(c.terms)) {
		given := assume(c.terms)
		next := allOf(c.terms, func(term *cond) *cond { return s.inside(term, given) })
		if next.equal(c) {
			break
		}
		c = next
	}
	return c
}

// assumptions are formulas that are taken to hold.
type assumptions struct {
	ids map[uint64]bool
	// facts has those that say which value a topic has, by the topic's name.
	facts map[string][]*fact
}

func assume(terms []*cond) assumptions {
	a := assumptions{make(map[uint64]bool, len(terms)), map[string][]*fact{}}
	for _, term := range terms {
		a.ids[term.id] = true
		if term.op == literal && !term.denied && term.fact.texts != nil {
			a.facts[term.fact.name] = append(a.facts[term.fact.name], term.fact)
		}
	}
	return a
}

// inside applies assumptions to the parts of c. That c may be among the assumptions does not count.
func (s *solver) inside(c *cond, given assumptions) *cond {
	if c.op == literal {
		return given.judge(c)
	}
	if !s.spend(len(c.terms)) {
		return c
	}
	return joinEach(c.op, c.terms, func(term *cond) *cond {
		if given.ids[term.id] || given.ids[^term.id] {
			return known(given.ids[term.id])
		}
		return s.inside(term, given)
	})
}

// judge settles a literal by the other facts about its topic, if they do.
func (a assumptions) judge(c *cond) *cond {
	f := c.fact
	for _, other := range a.facts[f.name] {
		if follows := other.settles(f); follows != nil {
			return known((follows == yes) != c.denied)
		}
	}
	if f.verb == isUnder && a.ids[^f.matching(ir.Exact(f.value)).id] && a.ids[^f.matching(ir.Prefix(f.value+"/")).id] {
		return known(c.denied)
	}
	return c
}
