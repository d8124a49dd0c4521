package reach

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file has the policies that neither allow nor deny by themselves: CUSTOM, AUDIT and dry runs.

// consultation is a provider that a call may be put to.
type consultation struct {
	ir.AuthorizationProvider
	when  *cond
	rules []report.Rule
}

func (p passage) consultations() (found []consultation) {
	for _, check := range filterOf[ir.Authorization](p.chain).Checks {
		var matched tally
		if p.count(&matched, check.Rules); matched.rules != nil {
			found = append(found, consultation{check.Provider, or(matched.matches...), matched.rules})
		}
	}
	return found
}

// consult is [passage.applyFilters] for a call that providers see first.
func (p passage) consult() decision {
	d, asked := p.applyFilters(), p.consultations()
	if asked == nil {
		return d
	}
	anyAsked := anyOf(asked, func(c consultation) *cond { return c.when })
	edited := p
	edited.request = p.afterProviders()
	if after := edited.applyFilters(); !after.ok.equal(d.ok) {
		after.ok = ifElse(anyAsked, after.ok, d.ok)
		d = after
	}
	if d.ok == no {
		d.notes = []string{
			fmt.Sprintf("The provider %s may answer first, but cannot lift this refusal.", asked[0].Name),
		}
		return d
	}
	out, clauses := decision{ok: d.ok}, []string{}
	for _, c := range asked {
		passes, clause := p.verdictOf(c)
		if out.rules = append(out.rules, c.rules...); c.when == yes && passes == no {
			return decision{ok: no, text: clause, rules: c.rules}
		}
		out.ok, clauses = and(out.ok, or(not(c.when), passes)), append(clauses, clause)
	}
	if d.ok != yes {
		out.rules, clauses = append(out.rules, d.rules...), append(clauses, "it also "+d.reason())
	}
	out.text = strings.Join(clauses, "; ")
	return out
}

// verdictOf says whether a provider lets a call pass, with a clause that explains it.
func (p passage) verdictOf(c consultation) (passes *cond, clause string) {
	by := c.rules[0].String()
	if more := len(c.rules) - 1; more > 0 {
		by += fmt.Sprintf(" and %d more", more)
	}
	var refusal *hop
	if p.onward.Mesh != nil {
		refusal = p.refusalAt(c.Upstream)
	}
	if refusal == nil {
		about := topic{name: "provider " + c.Name, hint: "can-reach does not ask a provider."}
		return maybe(about, admits, "the caller"), fmt.Sprintf("provider %s decides, for %s", c.Name, by)
	}
	clause = fmt.Sprintf("the %s cannot ask provider %s for %s, since %s refuses the %s (%s)", p.role, c.Name, by,
		refusal.to.Group, p.role, refusal.reason())
	if c.FailOpen {
		clause += ", and the provider has failOpen"
	}
	return known(c.FailOpen), clause
}

// afterProviders returns the request with the headers that providers may have set. A gRPC provider can set any.
func (p passage) afterProviders() request {
	asked := p.consultations()
	if asked == nil || p.http == nil {
		return p.request
	}
	maySet := func(name string) bool {
		return name != "host" && !strings.HasPrefix(name, ":") && slices.ContainsFunc(asked, func(c consultation) bool {
			return c.GRPC || slices.ContainsFunc(c.ToBackend, func(m ir.StringMatch) bool { return p.matches(m, name) })
		})
	}
	e := p.request.edit(" after the provider")
	names := slices.AppendSeq(slices.Clone(e.absent), maps.Keys(e.headers))
	for _, rule := range filterOf[ir.Authorization](p.chain).Enforced() {
		ir.Leaves(rule.Call, func(test ir.Predicate) {
			if h, is := test.(ir.Header); is {
				names = append(names, h.Name)
			} else if h, is := test.(ir.HasHeader); is {
				names = append(names, h.Name)
			}
		})
	}
	carriers := []string{"authorization"}
	for _, t := range filterOf[ir.JWT](p.chain).Tokens {
		for _, provider := range t.Providers {
			for _, h := range provider.FromHeaders {
				carriers = append(carriers, strings.ToLower(h.Name))
			}
			if provider.FromCookies != nil {
				carriers = append(carriers, "cookie")
			}
		}
	}
	if slices.ContainsFunc(carriers, maySet) {
		e.noToken = false
		e.alter(alteredTokens)
	}
	for _, name := range append(names, carriers...) {
		if maySet(name) {
			e.alter(name)
		}
	}
	return e.request
}

// policyNotes tells why a CUSTOM policy refuses, and what AUDIT policies and dry runs make of a call.
func (p passage) policyNotes(d decision) (notes []string) {
	all := filterOf[ir.Authorization](p.chain)
	// note takes a format with a rule, and then "would" or "might".
	note := func(rules []ir.Rule, format string) {
		var matched tally
		if p.count(&matched, rules); matched.rules != nil {
			notes = append(notes, fmt.Sprintf(format, matched.rules[0], wouldOrMight(matched.sure())))
		}
	}
	for _, rule := range all.Deny {
		if rule.Cause != "" && len(notes) < maxNamed && and(p.holds(rule.Caller), p.holds(rule.Call)) != no {
			notes = append(notes, fmt.Sprintf("%s denies what it matches, because %s.", originOf(rule), rule.Cause))
		}
	}
	seen := all.Observed
	note(seen.Audit, "%s is an AUDIT rule, and %s have this logged.")
	note(seen.Custom, "%s is a dry run. If it were enforced, its provider %s be asked.")
	note(seen.Deny, "%s is a dry run. If it were enforced, it %s deny this.")
	if d.unlisted {
		note(seen.Allow, "%s is a dry run. If it were enforced, it %s allow this.")
	} else if len(seen.Allowing) > 0 && !all.DefaultDeny {
		var allowed tally
		if p.count(&allowed, seen.Allow); !allowed.sure() {
			notes = append(notes, fmt.Sprintf("%s is a dry run. If it were enforced, this %s be refused for lack of "+
				"an ALLOW rule.", ruleOf(KindAuthorization, seen.Allowing[0]), wouldOrMight(allowed.rules == nil)))
		}
	}
	return notes
}

func wouldOrMight(sure bool) string {
	if sure {
		return "would"
	}
	return "might"
}
