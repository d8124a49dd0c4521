package authz

import (
	"fmt"
	"iter"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Action is what a policy does with the calls that it matches.
type Action = securityapi.AuthorizationPolicy_Action

// The actions.
const (
	Allow  = securityapi.AuthorizationPolicy_ALLOW
	Deny   = securityapi.AuthorizationPolicy_DENY
	Audit  = securityapi.AuthorizationPolicy_AUDIT
	Custom = securityapi.AuthorizationPolicy_CUSTOM
)

// Policy is a parsed AuthorizationPolicy.
type Policy struct {
	Key        model.Key
	Attachment attach.Attachment
	// Action is Deny if not even that could be read.
	Action Action
	// Provider names the one that decides for a CUSTOM policy.
	Provider string
	DryRun   bool
	// BadDryRun is the dry-run annotation, if that is neither true nor false. The policy is then enforced.
	BadDryRun string
	// Unreadable says what in the spec is not understood. The policy then has no rules, and has to fail closed.
	Unreadable string
	// Rules match a call if any one of them does.
	Rules []Rule

	// The rest follows from these and from the fields above that are not lists.
	spec            *securityapi.AuthorizationPolicy
	trustDomains    []string
	normalizesPaths bool
}

// Rule matches if one of From does, one of To, and all of When. An empty list matches everything.
type Rule struct {
	// Path is as in "rules[0]".
	Path           string
	From, To, When []Clause
}

// NeedsHTTP reports whether the rule tests something that only a request has.
func (r Rule) NeedsHTTP() bool {
	return slices.ContainsFunc(slices.Concat(r.From, r.To, r.When), func(clause Clause) bool {
		return slices.ContainsFunc(clause.Conditions, func(c Condition) bool { return c.Attribute.NeedsHTTP() })
	})
}

// Clause is a source, an operation or an entry of "when". It matches if all its conditions do.
type Clause struct {
	// Path is as in "rules[0].from[1].source".
	Path       string
	Conditions []Condition
	// Empty means that it has no values at all. That has no meaning, so the enforcer has to fail closed.
	Empty bool
}

// Values yields the values of one of its conditions, negated ones included. Each comes with its path, such as
// spec.rules[0].to[0].operation.paths[1].
func (c Clause) Values(condition Condition) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		each := func(field string, values []Value) bool {
			for i, value := range values {
				if !yield("spec."+c.Path+"."+field+"["+strconv.Itoa(i)+"]", value) {
					return false
				}
			}
			return true
		}
		_ = each(condition.Field, condition.Values) && each(condition.NotField(), condition.NotValues)
	}
}

// Enforced is false for a policy that only logs.
func (p *Policy) Enforced() bool { return !p.DryRun && p.Action != Audit }

// Conditions yields each condition of each rule, with its clause.
func (p *Policy) Conditions(yield func(Clause, Condition) bool) {
	for _, rule := range p.Rules {
		for _, clause := range slices.Concat(rule.From, rule.To, rule.When) {
			for _, condition := range clause.Conditions {
				if !yield(clause, condition) {
					return
				}
			}
		}
	}
}

func (p *Policy) equal(other *Policy) bool {
	return p.DryRun == other.DryRun && p.BadDryRun == other.BadDryRun && p.Unreadable == other.Unreadable &&
		p.Attachment.Selector == other.Attachment.Selector && slices.Equal(p.trustDomains, other.trustDomains) &&
		p.normalizesPaths == other.normalizesPaths && proto.Equal(p.spec, other.spec)
}

// Parse never fails. What has no meaning stays in the result, marked as such.
func Parse(key model.Key, object *model.AuthorizationPolicy, mesh settings.Values) *Policy {
	spec := object.Spec
	p := &Policy{
		Key: key, Attachment: attach.Of(key.Namespace, spec, mesh.Root), Action: spec.GetAction(),
		Provider: spec.GetProvider().GetName(), Unreadable: object.Unreadable, spec: spec,
		trustDomains: mesh.TrustDomains(), normalizesPaths: mesh.PathNormalization != "NONE",
	}
	if text := object.Annotations.Get(config.AnnotationDryRun); text != "" {
		var err error
		if p.DryRun, err = strconv.ParseBool(text); err != nil {
			p.BadDryRun = text
		}
	}
	if p.Unreadable != "" {
		if proto.Size(spec) == 0 {
			p.Action = Deny
		}
		return p
	}
	for i, rule := range spec.GetRules() {
		p.Rules = append(p.Rules, p.parseRule(fmt.Sprintf("rules[%d]", i), rule))
	}
	return p
}

func (p *Policy) parseRule(path string, written *securityapi.Rule) Rule {
	rule := Rule{Path: path}
	for i, from := range written.GetFrom() {
		s := from.GetSource()
		rule.From = append(rule.From, p.parseFields(fmt.Sprintf("%s.from[%d].source", path, i), []field{
			{Principal, "principals", s.GetPrincipals(), s.GetNotPrincipals()},
			{Namespace, "namespaces", s.GetNamespaces(), s.GetNotNamespaces()},
			{ServiceAccount, "serviceAccounts", s.GetServiceAccounts(), s.GetNotServiceAccounts()},
			{TrustDomain, "trustDomains", s.GetTrustDomains(), s.GetNotTrustDomains()},
			{SourceIP, "ipBlocks", s.GetIpBlocks(), s.GetNotIpBlocks()},
			{RemoteIP, "remoteIpBlocks", s.GetRemoteIpBlocks(), s.GetNotRemoteIpBlocks()},
			{RequestPrincipal, "requestPrincipals", s.GetRequestPrincipals(), s.GetNotRequestPrincipals()},
		}))
	}
	for i, to := range written.GetTo() {
		o := to.GetOperation()
		rule.To = append(rule.To, p.parseFields(fmt.Sprintf("%s.to[%d].operation", path, i), []field{
			{DestinationPort, "ports", o.GetPorts(), o.GetNotPorts()},
			{Host, "hosts", o.GetHosts(), o.GetNotHosts()},
			{Method, "methods", o.GetMethods(), o.GetNotMethods()},
			{Path, "paths", o.GetPaths(), o.GetNotPaths()},
		}))
	}
	for i, when := range written.GetWhen() {
		c := parseKey(when.GetKey())
		c.Values, c.NotValues = p.parseValues(c.Attribute, when.GetValues()), p.parseValues(c.Attribute,
			when.GetNotValues())
		rule.When = append(rule.When, Clause{
			Path: fmt.Sprintf("%s.when[%d]", path, i), Conditions: []Condition{c},
			Empty: len(c.Values)+len(c.NotValues) == 0,
		})
	}
	return rule
}

// field is one of a source or an operation, with its negated twin.
type field struct {
	attribute         Attribute
	name              string
	values, notValues []string
}

func (p *Policy) parseFields(path string, fields []field) Clause {
	clause := Clause{Path: path}
	for _, f := range fields {
		if len(f.values)+len(f.notValues) > 0 {
			clause.Conditions = append(clause.Conditions, Condition{
				Attribute: f.attribute, Field: f.name,
				Values: p.parseValues(f.attribute, f.values), NotValues: p.parseValues(f.attribute, f.notValues),
			})
		}
	}
	clause.Empty = len(clause.Conditions) == 0
	return clause
}
