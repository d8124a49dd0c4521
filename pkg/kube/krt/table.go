package krt

// table holds distinct selectors, or distinct label sets, and finds those that match one of the other sort.
type table interface {
	add(Scoped)
	remove(Scoped)
	// matches reports false if yield did.
	matches(other Scoped, yield func(Scoped) bool) bool
}

// postings files selectors or label sets by their scope, and then under an encoded pair or under wholeScope.
type postings map[string]sets[string, Labels]

const wholeScope = ""

func (p postings) add(s Scoped, pair string) {
	if p[s.Scope] == nil {
		p[s.Scope] = sets[string, Labels]{}
	}
	p[s.Scope].add(pair, s.Labels)
}

func (p postings) remove(s Scoped) {
	scope := p[s.Scope]
	for pair := range s.Labels.postings {
		scope.remove(pair, s.Labels)
	}
	if len(scope) == 0 {
		delete(p, s.Scope)
	}
}

// postings yields wholeScope and each pair.
func (l Labels) postings(yield func(string) bool) {
	if yield(wholeScope) {
		l.pairs(yield)
	}
}

// rarest is the pair of a selector with the fewest entries, or wholeScope if it has no pairs.
func rarest(scope sets[string, Labels], selector Labels) string {
	best, fewest := wholeScope, -1
	for pair := range selector.pairs {
		if n := scope[pair].len(); fewest < 0 || n < fewest {
			best, fewest = pair, n
		}
	}
	return best
}

// labelTable files a label set under every pair, so a selector need look only under its rarest.
type labelTable postings

func (t labelTable) add(labels Scoped) {
	for pair := range labels.Labels.postings {
		postings(t).add(labels, pair)
	}
}

func (t labelTable) remove(labels Scoped) { postings(t).remove(labels) }

func (t labelTable) matches(selector Scoped, yield func(Scoped) bool) bool {
	within := func(name string) bool {
		scope := t[name]
		for labels := range scope[rarest(scope, selector.Labels)].all {
			if selector.Labels.Selects(labels) && !yield(Scoped{name, labels}) {
				return false
			}
		}
		return true
	}
	if selector.Scope != Everywhere {
		return within(selector.Scope)
	}
	for name := range t {
		if !within(name) {
			return false
		}
	}
	return true
}

// selectorTable files a selector under one pair, since a label set that it matches has them all. Taking the rarest
// keeps a pair that many selectors share, such as a release name, from gathering them.
type selectorTable postings

func (t selectorTable) add(selector Scoped) {
	postings(t).add(selector, rarest(t[selector.Scope], selector.Labels))
}

func (t selectorTable) remove(selector Scoped) { postings(t).remove(selector) }

func (t selectorTable) matches(labels Scoped, yield func(Scoped) bool) bool {
	within := func(name string) bool {
		scope := t[name]
		if len(scope) == 0 {
			return true
		}
		for pair := range labels.Labels.postings {
			for selector := range scope[pair].all {
				if selector.Selects(labels.Labels) && !yield(Scoped{name, selector}) {
					return false
				}
			}
		}
		return true
	}
	return within(labels.Scope) && (labels.Scope == Everywhere || within(Everywhere))
}
