package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// converter converts one AuthorizationPolicy.
type converter struct {
	report
	deny bool
	// custom marks a CUSTOM policy, which counts as a DENY whose HTTP conditions always match.
	custom bool
}

const toWaypoint = "Give it targetRefs that name a Service with a waypoint, or a Gateway."

func convertAuthorization(policy *authz.Policy, options Options) *Converted {
	c := converter{deny: policy.Action != authz.Allow, custom: policy.Action == authz.Custom}
	if policy.Action == authz.Audit {
		c.add(diag.New(diag.NeedsWaypoint, diag.Warning,
			"This policy has no effect: ztunnel does not support the AUDIT action.").
			At("spec.action").WithRemedy(toWaypoint))
		return &Converted{Diagnostics: c.diagnostics(false)}
	}
	if c.custom && !policy.DryRun {
		c.add(diag.New(diag.NeedsWaypoint, diag.Error,
			"ztunnel cannot ask an external provider, so it takes this policy for a DENY.").
			At("spec.action").WithRemedy(toWaypoint).Lacking("a CUSTOM policy that ztunnel ignores"))
	}
	if policy.BadDryRun != "" {
		c.broken("metadata.annotations", "Annotation %s: %q is not true or false, so this policy is enforced.",
			config.AnnotationDryRun, policy.BadDryRun)
	}
	if policy.DryRun && !options.DryRun {
		c.unsupported("metadata.annotations",
			"This dry-run policy is neither enforced nor logged: AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY is off.")
		return &Converted{Diagnostics: c.diagnostics(false)}
	}

	converted := &Converted{}
	out := &security.Authorization{Name: policy.Key.Name, Namespace: policy.Key.Namespace, DryRun: policy.DryRun}
	if c.deny {
		out.Action = security.Action_DENY
	}
	if policy.Unreadable != "" && c.deny {
		c.broken("spec", "spec: %s. This policy therefore refuses every connection.", policy.Unreadable)
		out.Groups = []*security.Group{{}}
	} else if policy.Unreadable != "" {
		c.broken("spec", "spec: %s. This policy therefore allows no connection.", policy.Unreadable)
	}
	for i, rule := range policy.Rules {
		for _, group := range c.rule(rule) {
			out.Groups, converted.RuleOfGroup = append(out.Groups, group), append(converted.RuleOfGroup, i)
		}
	}
	for _, d := range policy.Unmatchable() {
		c.add(d)
	}

	switch selector := policy.Attachment.Selector; {
	case !selector.Labels.Empty():
		out.Scope = security.Scope_WORKLOAD_SELECTOR
		converted.listing = listing{name: policy.Key.String(), selector: selector}
	case selector.Scope == krt.Everywhere:
		out.Scope = security.Scope_GLOBAL
	default:
		out.Scope = security.Scope_NAMESPACE
	}
	converted.Resource, converted.Diagnostics = encode(out), c.diagnostics(!c.custom)
	return converted
}

// rule gives one Group, unless it can never match or one of its sources needs a Group to itself.
func (c *converter) rule(rule authz.Rule) (groups []*security.Group) {
	lists := [][]term{c.terms(rule.To...), c.terms(rule.From...)}
	for _, when := range rule.When {
		lists = append(lists, c.terms(when))
	}
	if !c.noteHTTP(rule.Path, lists) {
		return nil
	}
	groups = []*security.Group{{}}
	for _, list := range lists {
		var next []*security.Group
		for _, group := range groups {
			for _, rules := range alternatives(list) {
				next = append(next, &security.Group{Rules: slices.Concat(group.GetRules(), rules)})
			}
		}
		groups = next
	}
	return groups
}

// alternatives writes "any of these terms" as a choice of lists of Rules, each of which must all hold.
func alternatives(list []term) (choices [][]*security.Rules) {
	if len(list) == 0 || slices.ContainsFunc(list, term.always) {
		return [][]*security.Rules{nil}
	}
	shared := &security.Rules{}
	for _, t := range list {
		switch {
		case t.never:
		case t.also != nil:
			choices = append(choices,
				[]*security.Rules{{Matches: []*security.Match{t.match}}, {Matches: []*security.Match{t.also}}})
		default:
			shared.Matches = append(shared.Matches, t.match)
		}
	}
	if len(shared.Matches) > 0 {
		choices = append(choices, []*security.Rules{shared})
	}
	return choices
}

// noteHTTP says what becomes of a rule's fields that only a waypoint can check, and reports whether it is kept.
func (c *converter) noteHTTP(path string, lists [][]term) (keep bool) {
	var fields, inertTerms []string
	inert := false
	for _, list := range lists {
		before := len(inertTerms)
		for _, t := range list {
			fields = append(fields, t.http...)
			if t.inert() {
				inertTerms = append(inertTerms, t.path)
			}
		}
		inert = inert || len(list) > 0 && len(inertTerms)-before == len(list)
	}
	if len(fields) == 0 {
		return true
	}
	slices.Sort(fields)
	var outcome string
	switch {
	case !c.deny:
		outcome = path + " allows nothing"
	case inert:
		outcome = path + " is not enforced and denies nothing"
	case len(inertTerms) > 0:
		outcome = fmt.Sprintf("%s is not enforced, and the rest of %s denies whatever its other fields match",
			strings.Join(inertTerms, ", "), path)
	default:
		outcome = path + " denies whatever its other fields match, which is more than it says"
	}
	c.add(diag.New(diag.NeedsWaypoint, diag.Error, "%s: ztunnel cannot check %s, because that needs a waypoint.",
		outcome, strings.Join(slices.Compact(fields), ", ")).
		At("spec." + path).WithRemedy("Move the rule to a policy whose targetRefs name a Service with a waypoint."))
	return c.deny
}
