package reach

import (
	"hash/maphash"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// cond is a truth that may depend on facts that are not known. It is [yes], [no], or a formula over such facts. Only
// facts are negated, and no term of a conjunction or a disjunction has its parent's operator.
//
// Joining costs as much as the joined terms, so join a list at once, and never term by term.
type cond struct {
	op operator
	// id is a hash of the formula, whatever the order of its terms. The id of the formula's negation is ^id.
	id uint64
	// size counts the facts in the formula.
	size int

	fact   *fact
	denied bool
	terms  []*cond

	opposite *cond // Set by the first call of not.
}

type operator uint8

const (
	constant operator = iota
	literal
	conjunction
	disjunction
)

var (
	yes, no = &cond{id: 1}, &cond{id: ^uint64(1)}
	seed    = maphash.MakeSeed()
)

func known(holds bool) *cond {
	if holds {
		return yes
	}
	return no
}

// maybe is a fact that is not known. Equal words mean the same fact.
func maybe(about topic, v verb, value string) *cond {
	return (&fact{topic: about, verb: v, value: value}).cond()
}

func (f *fact) cond() *cond {
	words := [...]string{f.name, f.verb.holds, f.value}
	return &cond{op: literal, size: 1, fact: f, id: maphash.Comparable(seed, words)}
}

func not(c *cond) *cond {
	if c.op == constant {
		return known(c == no)
	}
	if c.opposite == nil {
		o := &cond{op: literal, id: ^c.id, size: c.size, fact: c.fact, denied: !c.denied, opposite: c}
		if c.op != literal {
			o.op, o.terms = conjunction+disjunction-c.op, make([]*cond, len(c.terms))
			for i, term := range c.terms {
				o.terms[i] = not(term)
			}
		}
		c.opposite = o
	}
	return c.opposite
}

func and(terms ...*cond) *cond { return allOf(terms, itsOwn) }
func or(terms ...*cond) *cond  { return anyOf(terms, itsOwn) }

func itsOwn(c *cond) *cond { return c }

// anyOf stops at the first item that surely passes the test, and allOf at the first that surely fails it.
func anyOf[T any](items []T, test func(T) *cond) *cond { return joinEach(disjunction, items, test) }
func allOf[T any](items []T, test func(T) *cond) *cond { return joinEach(conjunction, items, test) }

func joinEach[T any](op operator, items []T, test func(T) *cond) *cond {
	neutral, open := known(op == conjunction), make([]*cond, 0, 4)
	for _, item := range items {
		if c := test(item); c.op != constant {
			open = append(open, c)
		} else if c != neutral {
			return c
		}
	}
	switch len(open) {
	case 0:
		return neutral
	case 1:
		return open[0]
	}
	return join(op, open)
}

// join takes no constants.
func join(op operator, sides []*cond) *cond {
	joined, seen := &cond{op: op}, map[uint64]bool{}
	var flip, sum uint64 // A disjunction is hashed as the negation of a conjunction.
	if op == disjunction {
		flip = ^flip
	}
	for _, side := range sides {
		for _, term := range side.termsOf(op) {
			if seen[^term.id] || seen[^side.id] {
				return known(op == disjunction)
			}
			if !seen[term.id] {
				seen[term.id], joined.terms, joined.size = true, append(joined.terms, term), joined.size+term.size
				sum += maphash.Comparable(seed, term.id^flip)
			}
		}
		seen[side.id] = true
	}
	if len(joined.terms) == 1 {
		return joined.terms[0]
	}
	joined.id = maphash.Comparable(seed, sum) ^ flip
	return joined
}

// termsOf reads c as a conjunction or a disjunction, which may have c as its only term.
func (c *cond) termsOf(op operator) []*cond {
	if c.op == op {
		return c.terms
	}
	return []*cond{c}
}

// ifElse is then where test holds, and otherwise elsewhere.
func ifElse(test, then, otherwise *cond) *cond {
	switch {
	case then.equal(otherwise):
		return then
	case then == yes:
		return or(test, otherwise)
	case otherwise == yes:
		return or(not(test), then)
	}
	return or(and(test, then), and(not(test), otherwise))
}

func (c *cond) equal(other *cond) bool { return c.id == other.id }

// eachFact visits the facts of the formula in the order in which they were joined.
func (c *cond) eachFact(visit func(*fact)) {
	if c.op == literal {
		visit(c.fact)
	}
	for _, term := range c.terms {
		term.eachFact(visit)
	}
}

func (c *cond) verdict() report.Verdict {
	switch c {
	case yes:
		return report.Allowed
	case no:
		return report.Refused
	}
	return report.Unknown
}
