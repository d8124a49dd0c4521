package istioapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file has the policies that neither allow nor deny by themselves: CUSTOM, AUDIT and dry runs.

// Providers finds the provider of a CUSTOM policy by name.
type Providers func(name string) (ir.AuthorizationProvider, ProviderFault)

// ProviderFault says why a provider cannot be asked. It is zero if it can.
type ProviderFault struct {
	// Cause goes on from the provider's name, as in "is not in the mesh setting extensionProviders".
	Cause string
	// Feature is set if Istio could ask it.
	Feature string
}

func byName(a, b ir.AuthorizationProvider) int { return strings.Compare(a.Name, b.Name) }

// Filters has the filter that an HTTP chain needs for some CUSTOM policies, if it needs one. It does not depend on
// their rules, so that an edit of those drains no connection.
func (find Providers) Filters(policies []*authz.Policy, apart ir.EdgeRules) []ir.Filter {
	f, seen := ir.ExternalAuthorization{Apart: apart}, map[string]bool{}
	for _, policy := range policies {
		if f.DryRuns = f.DryRuns || policy.DryRun; policy.DryRun || seen[policy.Provider] {
			continue
		}
		seen[policy.Provider] = true
		if provider, fault := find(policy.Provider); fault.Cause == "" {
			f.Providers = append(f.Providers, provider)
		}
	}
	if f.Providers == nil && !f.DryRuns {
		return nil
	}
	slices.SortFunc(f.Providers, byName)
	return []ir.Filter{f}
}

// delegate puts in an enforced CUSTOM policy. If its provider cannot be asked, it refuses what it matches.
func (a *Authorizer) delegate(policy *authz.Policy) []diag.Diagnostic {
	c := &converter{Authorizer: a, deny: true, verb: "asks its provider about", beforeTokens: true}
	provider, cause := a.provider(policy.Provider)
	if a.Enforcer == GRPCServer {
		c.verb, c.notes = "", []diag.Diagnostic{diag.New(diag.NotAsWritten, diag.Warning,
			"The calls that this policy's rules match are denied, because %s.", cause).At("spec.action")}
	}
	rules := c.rules(policy)
	// DENY rules are tested after the filter for tokens, which removes some headers and sets others.
	late := (&converter{Authorizer: a, deny: true, beforeTokens: true, headersChanged: true}).rules(policy)
	if cause != "" {
		if a.Tokens > 0 {
			rules = late
		}
		for _, rule := range rules {
			rule.Name, rule.Cause = rule.Name+"/no-provider", cause
			a.put(true, rule)
		}
		return c.notes
	}
	if len(rules) == 0 {
		return c.notes
	}
	at := slices.IndexFunc(a.result.Checks, func(check ir.Check) bool { return check.Provider.Name == provider.Name })
	if at < 0 {
		at, a.result.Checks = len(a.result.Checks), append(a.result.Checks, ir.Check{Provider: provider})
	}
	check := &a.result.Checks[at]
	check.Rules = append(check.Rules, withProvider(rules, provider.Name)...)
	if a.Enforcer == HTTP { // A chain for connections holds its own rules.
		check.Unchecked = append(check.Unchecked, late...)
	}
	return c.notes
}

// provider returns one that the enforcer can ask, or says why there is none.
func (a *Authorizer) provider(name string) (_ ir.AuthorizationProvider, cause string) {
	if a.Providers == nil {
		return ir.AuthorizationProvider{}, a.enforcer() + " cannot ask an external provider"
	}
	provider, fault := a.Providers(name)
	if fault.Cause == "" && a.Enforcer != HTTP && !provider.GRPC {
		fault.Cause = "is asked in HTTP, and cannot judge a connection that carries none"
	}
	if fault.Cause != "" {
		return provider, fmt.Sprintf("the provider %.63q %s", name, fault.Cause)
	}
	return provider, ""
}

func withProvider(rules []ir.Rule, provider string) []ir.Rule {
	for i := range rules {
		rules[i].Name = fmt.Sprintf("%.63s:%s", provider, rules[i].Name)
	}
	return rules
}

// observe puts in an AUDIT policy or a dry run. An AUDIT policy changes nothing, so its dry run is the same.
func (a *Authorizer) observe(policy *authz.Policy) []diag.Diagnostic {
	// This has the same means, but what its rules need does not get among the ones that are enforced.
	apart := &Authorizer{Enforcer: a.Enforcer, Port: a.Port, Tokens: a.Tokens, Edge: a.Edge, Verified: a.Verified}
	c := &converter{Authorizer: apart, deny: policy.Action != authz.Allow, beforeTokens: policy.Action == authz.Custom}
	if policy.Action == authz.Audit || policy.Action == authz.Custom {
		c.verb = "logs"
	}
	rules, into := c.rules(policy), &a.result.Observed
	a.ReadsServerName = a.ReadsServerName || apart.ReadsServerName
	switch policy.Action {
	case authz.Audit:
		into.Audit = append(into.Audit, rules...)
	case authz.Custom:
		into.Custom = append(into.Custom, withProvider(rules, policy.Provider)...)
	case authz.Allow:
		into.Allow, into.Allowing = append(into.Allow, withIstioNames(rules)...), append(into.Allowing, policy.Key)
	default:
		into.Deny = append(into.Deny, withIstioNames(rules)...)
	}
	return c.notes
}

// withIstioNames is for dry runs, whose verdicts users read from metadata.
func withIstioNames(rules []ir.Rule) []ir.Rule {
	for i, rule := range rules {
		key := rule.Source.Key
		rules[i].Name = fmt.Sprintf("ns[%s]-policy[%s]-rule[%d]", key.Namespace, key.Name, max(rule.Index, 0))
	}
	return rules
}

// Remark is for the status of a policy, if it may meet connections that are not HTTP and treats those differently.
func (a *Authorizer) Remark(policy *authz.Policy) []diag.Diagnostic {
	differs := len(a.Add(policy)) > 0
	switch {
	case policy.Action == authz.Custom && len(a.result.Deny) > 0:
		return []diag.Diagnostic{{Message: "A connection that is not HTTP is refused if the rules match it, since " +
			"its provider cannot judge one. There an HTTP condition always matches."}}
	case !differs:
		return nil
	case policy.Action == authz.Custom || policy.Action == authz.Audit:
		return []diag.Diagnostic{{Message: "On a connection that is not HTTP, an HTTP condition always matches."}}
	}
	return []diag.Diagnostic{{Message: "On a connection that is not HTTP, an HTTP condition never matches in an " +
		"ALLOW policy, and always matches in a DENY policy."}}
}

// Diagnose reports a CUSTOM policy whose provider cannot be asked.
func (find Providers) Diagnose(policy *authz.Policy) []diag.Diagnostic {
	if policy.Action != authz.Custom || policy.Unreadable != "" {
		return nil
	}
	_, fault := find(policy.Provider)
	if fault.Cause == "" {
		return nil
	}
	outcome, severity := "are", diag.Error
	if policy.DryRun {
		outcome, severity, fault.Feature = "would be", diag.Warning, ""
	}
	return []diag.Diagnostic{diag.New(diag.NotFound, severity,
		"The calls that this policy's rules match %s denied, because the provider %.63q %s.", outcome, policy.Provider,
		fault.Cause).At("spec.provider.name").Lacking(fault.Feature).
		WithRemedy("Correct the name, or the provider in the mesh setting extensionProviders.")}
}

// ClosesPort reports whether a CUSTOM policy refuses connections to the authorizer's port, which carries no HTTP,
// only because its provider is asked in HTTP.
func (a *Authorizer) ClosesPort(policy *authz.Policy) bool {
	if policy.Action != authz.Custom || policy.DryRun || a.Providers.Diagnose(policy) != nil {
		return false
	}
	a.Add(policy)
	return slices.ContainsFunc(a.result.Deny, func(rule ir.Rule) bool { return rule.Cause != "" })
}

// ClosedPorts reports the ports for which [Authorizer.ClosesPort] holds. Istio lets their connections pass.
func ClosedPorts(policy *authz.Policy, ports []string) []diag.Diagnostic {
	if ports == nil {
		return nil
	}
	return []diag.Diagnostic{diag.New(diag.NotAsWritten, diag.Warning, "The connections to port %s that this policy's "+
		"rules match are refused, because that port carries no HTTP, and the provider %q is asked in HTTP. "+
		"An HTTP condition always matches there.", diag.Some(ports), policy.Provider).At("spec.rules").
		WithRemedy("Limit each rule to the HTTP ports with to.operation.ports, or use a gRPC provider.").
		Lacking("a CUSTOM policy whose HTTP provider is skipped on a port without HTTP")}
}

// EnforcedBy starts the sentence that says where a policy applies.
const EnforcedBy = "Enforced by "

// Effect is [EnforcedBy], or what stands in its place for a policy that only logs.
func Effect(policy *authz.Policy) string {
	if policy.Enforced() {
		return EnforcedBy
	}
	return "Logged, and not enforced, by "
}
