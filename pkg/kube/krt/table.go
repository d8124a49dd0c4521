package krt

import "iter"

// table holds distinct selectors, or distinct label sets, and finds those that match one of the other sort.
type table interface {
	add(Scoped)
	remove(Scoped)
	matches(Scoped) iter.Seq[Labels]
}

// posting is one encoded pair in a scope. With no pair, it is the scope as a whole.
type posting struct{ scope, pair string }

type postings = sets[posting, Labels]

// rarest is the pair of s with the fewest entries, or the whole scope if s has no pairs.
func rarest(p postings, s Scoped) posting {
	best, fewest := posting{scope: s.Scope}, -1
	for pair := range s.Labels.pairs {
		if n := p[posting{s.Scope, pair}].len(); fewest < 0 || n < fewest {
			best.pair, fewest = pair, n
		}
	}
	return best
}

// everyPosting yields the scope of s and each of its pairs.
func everyPosting(s Scoped) iter.Seq[posting] {
	return func(yield func(posting) bool) {
		if !yield(posting{scope: s.Scope}) {
			return
		}
		for pair := range s.Labels.pairs {
			if !yield(posting{s.Scope, pair}) {
				return
			}
		}
	}
}

func removeEverywhere(p postings, s Scoped) {
	for at := range everyPosting(s) {
		p.remove(at, s.Labels)
	}
}

// labelTable files a label set under every pair, so a selector need look only under its rarest.
type labelTable postings

func (t labelTable) add(labels Scoped) {
	for at := range everyPosting(labels) {
		postings(t).add(at, labels.Labels)
	}
}

func (t labelTable) remove(labels Scoped) { removeEverywhere(postings(t), labels) }

func (t labelTable) matches(selector Scoped) iter.Seq[Labels] {
	return func(yield func(Labels) bool) {
		for labels := range t[rarest(postings(t), selector)].all {
			if selector.Labels.Selects(labels) && !yield(labels) {
				return
			}
		}
	}
}

// selectorTable files a selector under one pair, since a label set that it matches has them all. Taking the rarest
// keeps a pair that many selectors share, such as a release name, from gathering them.
type selectorTable postings

func (t selectorTable) add(selector Scoped) {
	postings(t).add(rarest(postings(t), selector), selector.Labels)
}

func (t selectorTable) remove(selector Scoped) { removeEverywhere(postings(t), selector) }

func (t selectorTable) matches(labels Scoped) iter.Seq[Labels] {
	return func(yield func(Labels) bool) {
		if len(t) == 0 {
			return
		}
		for at := range everyPosting(labels) {
			for selector := range t[at].all {
				if selector.Selects(labels.Labels) && !yield(selector) {
					return
				}
			}
		}
	}
}
