package reach

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
)

// This file says what a proxy's filters make of a connection or a request.

// cannotJudge is for a part of the IR that this package has no code for. That part may do anything.
func cannotJudge[T any](ok *cond, part T) decision {
	name := fmt.Sprintf("%T", part)
	return because(and(ok, maybe(topic{name: name}, admits, "the request")),
		"the proxy has %s, which this command cannot judge", name)
}

// refusesNothing tells the filters of a chain that neither refuse a request nor send it elsewhere than its route says.
func refusesNothing(filter ir.Filter) bool {
	switch f := filter.(type) {
	case ir.Fault:
		return f.AbortPerMillion == 0
	case ir.CORS:
		return f.Policy == nil
	case ir.RouteAgain, ir.GRPCWeb, ir.ForwardProxy, ir.Metrics, ir.Logs, ir.Tracing, ir.Extension, ir.Extended:
		return true
	}
	return false
}

// filterOf returns the chain's filter of one type, or zero.
func filterOf[F ir.Filter](c *chain) F { return lastOf[F](c.filters) }

func lastOf[F ir.Filter](filters []ir.Filter) (found F) {
	for _, filter := range filters {
		if f, is := filter.(F); is {
			found = f
		}
	}
	return found
}

func hasFilter[F ir.Filter](c *chain) bool {
	return slices.ContainsFunc(c.filters, func(filter ir.Filter) bool {
		_, is := filter.(F)
		return is
	})
}

// authorize applies the chain's filters.
func (p passage) authorize() decision {
	d := p.extend(p.consult())
	d.notes, d.role = append(d.notes, p.keyNotes(filterOf[ir.JWT](p.chain))...), p.role
	if p.onward.onePod {
		d.notes = append(d.notes, p.policyNotes(d)...)
	}
	if d.ok == no && p.http != nil && p.consultations() == nil { // A provider's answer can have any status.
		d.status = p.refusalStatus(d)
	}
	return d
}

// refusalStatus is 0 if it depends on a token.
func (p passage) refusalStatus(d decision) int {
	switch p.passesJWT(filterOf[ir.JWT](p.chain)).settled() {
	case no:
		return http.StatusUnauthorized
	case yes:
		if d.ground != circumstance {
			return http.StatusForbidden
		}
	}
	return 0
}

func (p passage) applyFilters() decision {
	var denied, allowed tally
	var rules ir.Authorization
	var unjudged ir.Filter
	for _, filter := range p.filters {
		switch f := filter.(type) {
		case ir.JWT:
			first := f.Tokens[0].Providers[0].Source
			denied.add(not(p.passesJWT(f)), func() report.Rule { return ruleOf(istioapi.KindAuthentication, first) })
		case ir.ExternalAuthorization: // Its rules are among the others.
		case ir.Authorization:
			rules = f
			p.count(&denied, f.Deny)
			p.count(&allowed, f.Allow)
		default:
			if !refusesNothing(f) {
				unjudged = f
			}
		}
	}
	allowing := p.allowPolicies(rules.Policies)
	if rules.DefaultDeny && allowing == nil {
		return because(no, "the waypoint has no route table for it")
	}
	switch d := decide(denied, allowed, len(rules.Deny) > 0, allowing); {
	case d.ground == deniedBy && d.rules[0].Name == "":
		return because(no, "the %s refuses what is not HTTP, since %s", p.role, d.rules[0].Kind)
	case unjudged != nil && d.ok != no:
		return cannotJudge(d.ok, unjudged)
	default:
		return d
	}
}

func (p passage) count(into *tally, rules []ir.Rule) {
	if len(rules) == 0 {
		return
	}
	for rule := range shortlisted(p.shortlists[&rules[0]], rules, p.caller) {
		if into.sure() {
			return
		}
		matches := p.holds(rule.Caller)
		if matches != no {
			matches = and(matches, p.holds(rule.Call))
		}
		into.add(matches, func() report.Rule { return originOf(rule) })
	}
}

func ruleOf(kind string, key model.Key) report.Rule {
	return report.Rule{Kind: kind, Namespace: key.Namespace, Name: key.Name}
}

// originOf has only a kind, which is a cause in words, if the rule comes from no object.
func originOf(rule ir.Rule) report.Rule {
	origin := ruleOf(cmp.Or(rule.Source.Kind, rule.Name), rule.Source.Key)
	if rule.Index >= 0 {
		origin.Index = &rule.Index
	}
	return origin
}
