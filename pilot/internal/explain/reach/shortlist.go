package reach

import (
	"iter"
	"slices"
	"strings"

	spiffe "github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// shortlist finds, in a long list of rules, those that may match a caller. Without it, a thousand rules for a thousand
// callers would take a million tests.
type shortlist struct {
	// byName has the indexes of the rules that name their callers, under each of [identity.names]. open has the others.
	byName map[string][]int
	open   []int
}

// minShortlisted is the length from which a list is worth indexing.
const minShortlisted = 16

// newShortlist returns nil for a short list. callers returns nil for a rule that does not list its callers by name.
func newShortlist[R any](rules []R, callers func(R) []string) *shortlist {
	if len(rules) < minShortlisted {
		return nil
	}
	s := &shortlist{byName: map[string][]int{}}
	for i, rule := range rules {
		names := callers(rule)
		if names == nil {
			s.open = append(s.open, i)
		}
		for _, name := range names {
			s.byName[name] = append(s.byName[name], i)
		}
	}
	return s
}

// shortlisted yields, in order, the rules that may match a caller. s is their shortlist, and may be nil.
func shortlisted[R any](s *shortlist, rules []R, c caller) iter.Seq[R] {
	return func(yield func(R) bool) {
		if s == nil {
			slices.Values(rules)(yield)
			return
		}
		found := slices.Clone(s.open)
		for which, name := range c.party.identity.names() {
			// The probes record what was read of the caller.
			if c.is(shortlistHas{s, which}) && c.is(hasName{which, name}) {
				found = append(found, s.byName[name]...)
			}
		}
		slices.Sort(found)
		for _, i := range slices.Compact(found) {
			if !yield(rules[i]) {
				return
			}
		}
	}
}

// names are the ways in which a rule can name the identity: as a principal, a namespace and NAMESPACE/ACCOUNT.
func (id identity) names() [3]string {
	return [...]string{id.principal, id.namespace, id.namespace + "/" + id.account}
}

// shortlistHas and hasName ask about one of a party's [identity.names].
type (
	shortlistHas struct {
		list  *shortlist
		which int
	}
	hasName struct {
		which int
		name  string
	}
)

func (s shortlistHas) ask(p *party) outcome {
	return outcomeOf(s.list.byName[p.identity.names()[s.which]] != nil)
}

func (h hasName) ask(p *party) outcome { return outcomeOf(p.identity.names()[h.which] == h.name) }

// namedBy returns the [identity.names] outside which a probe surely fails, or nil if it has no such list. Most rules
// name their callers, and then the others need not be asked.
func namedBy(p probe) (names []string) {
	switch p := p.(type) {
	case hasName:
		names = []string{p.name}
	case certified:
		if principal, found := strings.CutPrefix(p.matcher.Value, spiffe.Scheme); found &&
			p.matcher == ir.Exact(p.matcher.Value) {
			names = []string{principal}
		}
	case identified:
		for _, account := range p.match.ServiceAccounts {
			names = append(names, account.Namespace+"/"+account.ServiceAccount)
		}
		isPattern := func(m *security.StringMatch) bool { return m.GetExact() == "" }
		for _, list := range [...][]*security.StringMatch{p.match.Principals, p.match.Namespaces} {
			if names == nil && !slices.ContainsFunc(list, isPattern) {
				for _, m := range list {
					names = append(names, m.GetExact())
				}
			}
		}
	}
	return names
}

// namedByAny is for tests of which one has to pass, and namedByAll for tests that all have to.
func namedByAny[T any](tests []T, named func(T) []string) (all []string) {
	for _, test := range tests {
		names := named(test)
		if names == nil {
			return nil
		}
		all = append(all, names...)
	}
	return all
}

func namedByAll[T any](tests []T, named func(T) []string) []string {
	for _, test := range tests {
		if names := named(test); names != nil {
			return names
		}
	}
	return nil
}

func namedByPredicate(predicate ir.Predicate) []string {
	switch test := predicate.(type) {
	case ir.PeerIdentity:
		return namedBy(certified{matcher: test.Match})
	case ir.AnyOf:
		return namedByAny(test, namedByPredicate)
	case ir.AllOf:
		return namedByAll(test, namedByPredicate)
	}
	return nil
}

func namedByGroup(group *security.Group) []string {
	return namedByAll(group.Rules, func(rules *security.Rules) []string {
		return namedByAny(rules.Matches, func(m *security.Match) []string { return namedBy(identified{m}) })
	})
}
