package reach

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// The kinds of a policy's origin.
const (
	KindAuthorization = authz.KindAuthorization
	KindPeer          = authz.KindPeer
)

// guard is the policies that ztunnel enforces at a workload.
type guard struct {
	deny, allow           []*Policy
	allowing              []report.Rule // The origins of allow.
	ports                 []uint16      // Those that the policies name.
	denyRules, allowRules groupList
}

// groupList is the groups of some policies, in order.
type groupList struct {
	groups    []groupOf
	shortlist *shortlist
}

type groupOf struct {
	policy *Policy
	index  int
}

func newGroupList(policies []*Policy) (l groupList) {
	for _, p := range policies {
		for i := range p.Groups {
			l.groups = append(l.groups, groupOf{p, i})
		}
	}
	l.shortlist = newShortlist(l.groups, func(g groupOf) []string { return namedByGroup(g.policy.Groups[g.index]) })
	return l
}

func (m *Mesh) newGuard(w *Workload, policies []*Policy) *guard {
	var listed []*Policy
	for _, name := range w.AuthorizationPolicies {
		if p := m.Policies[name]; p != nil { // ztunnel skips one that it lacks.
			listed = append(listed, p)
		}
	}
	g := &guard{}
	for _, p := range append(listed, policies...) {
		switch {
		case p.DryRun:
			continue
		case p.Action == security.Action_DENY:
			g.deny = append(g.deny, p)
		default:
			g.allow, g.allowing = append(g.allow, p), append(g.allowing, p.Origin)
		}
		for match := range p.matches {
			for _, port := range slices.Concat(match.DestinationPorts, match.NotDestinationPorts) {
				g.ports = append(g.ports, uint16(port))
			}
		}
	}
	g.denyRules, g.allowRules = newGroupList(g.deny), newGroupList(g.allow)
	return g
}

// matches yields each Match of the policy.
func (p *Policy) matches(yield func(*security.Match) bool) {
	for _, group := range p.Groups {
		for _, rules := range group.Rules {
			for _, match := range rules.Matches {
				if !yield(match) {
					return
				}
			}
		}
	}
}

// arrival is a connection as the receiving proxy sees it.
type arrival struct {
	caller
	mutual bool
	ip     netip.Addr // Not valid if only DNS knows it.
	port   uint16
}

// decision is what one hop makes of a connection.
type decision struct {
	ok     *cond
	ground ground
	rules  []report.Rule
	text   string // For the ground circumstance.
	// unlisted means that no ALLOW rule matches, whatever the ground.
	unlisted bool
	// role is that of the proxy that decides, and status its own answer. Both are zero for ztunnel.
	role   string
	status int
	// notes are sentences that help to understand the decision.
	notes []string
}

type ground uint8

const (
	circumstance ground = iota
	unguarded
	undenied
	allowedBy
	deniedBy
	unlisted
	undecided
)

func because(ok *cond, format string, args ...any) decision {
	return decision{ok: ok, text: fmt.Sprintf(format, args...)}
}

// answering is a refusal with an HTTP status.
func (d decision) answering(status int) decision {
	d.status = status
	return d
}

// maxNamed is how many rules a reason names, and maxCited how many an answer lists as data.
const (
	maxNamed = 3
	maxCited = 50
)

func (d decision) cited() []report.Rule { return d.rules[:min(len(d.rules), maxCited)] }

func (d decision) reason() string {
	var names []string
	for i, rule := range d.rules[:min(len(d.rules), maxNamed)] {
		if i > 0 && rule.Kind == d.rules[i-1].Kind {
			names = append(names, rule.Short())
		} else {
			names = append(names, rule.String())
		}
	}
	list := strings.Join(names, ", ")
	if more := len(d.rules) - maxNamed; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	switch d.ground {
	case unguarded:
		return "no policy applies"
	case undenied:
		return "no DENY rule matches, and no ALLOW policy applies"
	case allowedBy:
		return "allowed by " + list
	case deniedBy:
		if d.rules[0].Kind == KindPeer {
			return list + " requires mTLS"
		}
		if d.rules[0].Kind == istioapi.KindAuthentication {
			return list + " requires a valid token, so the " + d.role + " answers 401"
		}
		return "denied by " + list
	case unlisted:
		return "no rule allows it in " + list
	case undecided:
		if d.ok.settled() == no {
			return "no request gets past all of " + list
		}
		return "depends on " + list
	}
	return d.text
}

// tally gathers the rules of one action that match.
type tally struct {
	// matches and rules have the one rule that surely matches, or else all that may.
	matches []*cond
	rules   []report.Rule
}

func (t *tally) sure() bool { return len(t.matches) == 1 && t.matches[0] == yes }

// add reports whether it is worth going on.
func (t *tally) add(matches *cond, rule func() report.Rule) bool {
	if matches == yes {
		*t = tally{}
	}
	if matches != no {
		t.matches, t.rules = append(t.matches, matches), append(t.rules, rule())
	}
	return !t.sure()
}

// decide is the order that all the proxies share: any DENY refuses; then, if there are ALLOW policies, one of
// them has to match.
func decide(denied, allowed tally, anyDeny bool, allowing []report.Rule) decision {
	isDenied, isAllowed := or(denied.matches...), yes
	if len(allowing) > 0 {
		isAllowed = or(allowed.matches...)
	}
	d := decision{ok: and(not(isDenied), isAllowed), unlisted: isAllowed == no}
	switch {
	case isDenied == yes:
		d.ground, d.rules = deniedBy, denied.rules
	case d.unlisted:
		d.ground, d.rules = unlisted, allowing
	case d.ok != yes && isAllowed == yes:
		d.ground, d.rules = undecided, denied.rules
	case d.ok != yes:
		d.ground, d.rules = undecided, slices.Concat(denied.rules, allowed.rules)
	case len(allowing) > 0:
		d.ground, d.rules = allowedBy, allowed.rules
	case anyDeny:
		d.ground = undenied
	default:
		d.ground = unguarded
	}
	return d
}

// admit applies the workload's policies as ztunnel does.
func (w *Workload) admit(a arrival) decision {
	count := func(l groupList) (t tally) {
		for g := range shortlisted(l.shortlist, l.groups, a.caller) {
			if !t.add(a.inGroup(g.policy.Groups[g.index]), func() report.Rule { return w.origin(g.policy, g.index) }) {
				break
			}
		}
		return t
	}
	return decide(count(w.guard.denyRules), count(w.guard.allowRules), len(w.guard.deny) > 0, w.guard.allowing)
}

func (w *Workload) origin(p *Policy, group int) report.Rule {
	rule := p.Origin
	if rule.Name == "" {
		rule.Namespace, rule.Name = w.Strict.Namespace, w.Strict.Name
	}
	if group < len(p.RuleOf) {
		rule.Index = &p.RuleOf[group]
	}
	return rule
}

func (a arrival) inGroup(group *security.Group) *cond {
	return allOf(group.Rules, func(rules *security.Rules) *cond {
		if len(rules.Matches) == 0 {
			return yes
		}
		return anyOf(rules.Matches, a.inMatch)
	})
}

func (a arrival) inMatch(m *security.Match) *cond {
	identities := len(m.Principals) + len(m.NotPrincipals) + len(m.Namespaces) + len(m.NotNamespaces) +
		len(m.ServiceAccounts) + len(m.NotServiceAccounts)
	blocks := len(m.SourceIps) + len(m.NotSourceIps) + len(m.DestinationIps) + len(m.NotDestinationIps)
	switch {
	case identities+blocks+len(m.DestinationPorts)+len(m.NotDestinationPorts) == 0, // An empty Match matches nothing.
		!listed(m.DestinationPorts, m.NotDestinationPorts, func(port uint32) bool { return uint16(port) == a.port }),
		identities > 0 && a.mutual && !a.is(identified{m}),
		identities > 0 && !a.mutual && !(identity{}).in(m):
		return no
	case blocks == 0:
		return yes
	}
	from := func(block *security.Address) *cond { return a.from(prefixOf(block), a.ip.Is6()) }
	to := func(block *security.Address) *cond { return a.to(prefixOf(block)) }
	return and(mayBeListed(m.SourceIps, m.NotSourceIps, from), mayBeListed(m.DestinationIps, m.NotDestinationIps, to))
}

func (a arrival) to(block netip.Prefix) *cond {
	return within(only(a.ip), block).cond(calledAddress, block)
}

func prefixOf(block *security.Address) netip.Prefix {
	ip, _ := netip.AddrFromSlice(block.Address)
	return netip.PrefixFrom(ip, int(block.Length)).Masked()
}

func listed[T any](in, out []T, test func(T) bool) bool {
	return (len(in) == 0 || slices.ContainsFunc(in, test)) && !slices.ContainsFunc(out, test)
}

func mayBeListed[T any](in, out []T, test func(T) *cond) *cond {
	if len(in) == 0 {
		return not(anyOf(out, test))
	}
	return and(anyOf(in, test), not(anyOf(out, test)))
}

// identified asks whether a party's certificate passes the fields of a Match that are about identity.
type identified struct{ match *security.Match }

func (i identified) ask(p *party) outcome { return outcomeOf(p.identity.in(i.match)) }

func (id identity) in(m *security.Match) bool {
	return listed(m.Principals, m.NotPrincipals, func(s *security.StringMatch) bool {
		return id.principal != "" && matchText(s, id.principal)
	}) &&
		listed(m.Namespaces, m.NotNamespaces, func(s *security.StringMatch) bool {
			return matchText(s, id.namespace)
		}) &&
		listed(m.ServiceAccounts, m.NotServiceAccounts, func(s *security.ServiceAccountMatch) bool {
			return id.principal != "" && s.Namespace == id.namespace && s.ServiceAccount == id.account
		})
}

func matchText(s *security.StringMatch, text string) bool {
	switch s := s.MatchType.(type) {
	case *security.StringMatch_Exact:
		return text == s.Exact
	case *security.StringMatch_Prefix:
		return strings.HasPrefix(text, s.Prefix)
	case *security.StringMatch_Suffix:
		return strings.HasSuffix(text, s.Suffix)
	}
	return text != ""
}
