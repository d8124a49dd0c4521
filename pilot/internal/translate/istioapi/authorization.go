package istioapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Enforcer is what applies authorization rules, and so decides which tests can be made.
type Enforcer uint8

// The enforcers. The last three are the filter chains of a waypoint or an ingress gateway.
const (
	GRPCServer Enforcer = iota
	HTTP
	TCP
	// TLS is TCP on which the server name can be read.
	TLS
)

func (e Enforcer) String() string {
	return [...]string{"a proxyless gRPC server", "a waypoint", "a waypoint without HTTP", "a waypoint without HTTP"}[e]
}

// Authorizer gathers the AuthorizationPolicies of one port into an [ir.Authorization].
//
// A test that the enforcer cannot make has the outcome that is worst for the caller: an ALLOW admits less, and a DENY
// refuses more. Each such case gets a diagnostic.
type Authorizer struct {
	Enforcer Enforcer
	// Port is 0 if it can be any.
	Port uint16
	// Tokens is how many valid tokens a request can have. 0 counts as 1.
	Tokens int
	// Edge marks an ingress gateway. Its clients have an identity only if it is Verified, as in [ir.EdgeRules].
	Edge, Verified bool
	// ReadsServerName is set once a rule needs the server name to be read.
	ReadsServerName bool
	// Providers finds those of CUSTOM policies. If it is nil, such a policy refuses what it matches.
	Providers Providers

	result      ir.Authorization
	testsTokens bool
}

// Add puts in a policy, and reports each way in which its rules are then tested other than as written.
func (a *Authorizer) Add(policy *authz.Policy) []diag.Diagnostic {
	if !policy.Enforced() {
		return a.observe(policy)
	}
	allow := policy.Action == authz.Allow
	a.result.DefaultDeny = a.result.DefaultDeny || allow
	a.result.Policies = append(a.result.Policies, ir.Policy{Key: policy.Key, Allow: allow})
	if policy.Action == authz.Custom && policy.Unreadable == "" {
		return a.delegate(policy)
	}
	c := &converter{Authorizer: a, deny: !allow}
	for _, rule := range c.rules(policy) {
		a.put(c.deny, rule)
	}
	return c.notes
}

// AddAll puts in all the policies of one place, with what its RequestAuthentications mean for them.
func (a *Authorizer) AddAll(policies []*authz.Policy, authentications []*Authentication) {
	var rules []JWTRule
	for _, authentication := range authentications {
		rules = append(rules, authentication.Rules...)
	}
	tokens := GroupTokens(rules)
	if a.Tokens = len(tokens); a.Tokens > limit.MaxTokens {
		excess := tokens[limit.MaxTokens].Providers[0]
		source := model.ID{Kind: KindAuthentication, Key: excess.Source}
		a.Refuse(fmt.Sprintf("%s/%d", source, excess.Rule), source, ir.Always)
		return
	}
	for _, policy := range policies {
		a.Add(policy) // The policy's own diagnostics have what this returns.
	}
	for _, authentication := range authentications {
		if source := (model.ID{Kind: KindAuthentication, Key: authentication.Key}); authentication.Broken {
			a.Refuse(source.String(), source, ir.Always)
		}
	}
}

// enforcer names it in a message.
func (a *Authorizer) enforcer() string {
	if a.Edge {
		return strings.Replace(a.Enforcer.String(), "waypoint", "gateway", 1)
	}
	return a.Enforcer.String()
}

// Refuse adds a rule that refuses some callers, whatever they call. Source is zero if the name is a cause in words.
func (a *Authorizer) Refuse(name string, source model.ID, callers ir.Predicate) {
	a.put(true, ir.Rule{Name: name, Source: source, Index: -1, Caller: callers, Call: ir.Always})
}

// RefusePlaintext adds a rule that refuses callers that have no identity.
func (a *Authorizer) RefusePlaintext() {
	a.Refuse("plaintext", model.ID{}, ir.Negate(ir.PeerIdentity{Match: ir.Regex(identity.Scheme + ".+")}))
}

func (a *Authorizer) put(deny bool, rule ir.Rule) {
	switch {
	case rule.Caller == ir.Never || rule.Call == ir.Never:
	case deny:
		a.result.Deny = append(a.result.Deny, rule)
	default:
		a.result.Allow = append(a.result.Allow, rule)
	}
}

// Result returns the rules that have been gathered.
func (a *Authorizer) Result() ir.Authorization {
	r, seen := a.result, a.result.Observed
	lists := [][]ir.Rule{r.Deny, r.Allow, seen.Audit, seen.Deny, seen.Allow, seen.Custom}
	for _, check := range r.Checks {
		lists = append(lists, check.Rules, check.Unchecked)
	}
	for _, rules := range lists {
		slices.SortFunc(rules, func(a, b ir.Rule) int { return strings.Compare(a.Name, b.Name) })
	}
	slices.SortFunc(r.Checks, func(a, b ir.Check) int { return byName(a.Provider, b.Provider) })
	return r
}

// converter converts the rules of one AuthorizationPolicy.
type converter struct {
	*Authorizer
	// deny is the outcome of a test that cannot be made. It is false only for an ALLOW.
	deny bool
	// verb is what the policy does with a call that matches, if it neither allows nor denies that.
	verb string
	// beforeTokens means that no token has been checked yet. headersChanged means that other filters may have changed
	// the headers that the rules are about.
	beforeTokens, headersChanged bool
	notes                        []diag.Diagnostic
}

// rules leaves out those that cannot match.
func (c *converter) rules(policy *authz.Policy) (rules []ir.Rule) {
	source := model.ID{Kind: authz.KindAuthorization, Key: policy.Key}
	if policy.Unreadable != "" {
		caller := c.untestable("spec", "spec", errors.New("is not understood: "+policy.Unreadable))
		rules = []ir.Rule{{Name: policy.Key.String(), Source: source, Index: -1, Caller: caller, Call: ir.Always}}
	}
	for i, rule := range policy.Rules {
		caller, call := c.rule(rule)
		name := fmt.Sprintf("%s/%d", policy.Key, i)
		rules = append(rules, ir.Rule{Name: name, Source: source, Index: i, Caller: caller, Call: call})
	}
	return slices.DeleteFunc(rules, func(r ir.Rule) bool { return r.Caller == ir.Never || r.Call == ir.Never })
}

// maxValue keeps every expression within what Envoy takes. It would refuse a listener that other services share.
const maxValue = 1024

var errEmpty = errors.New("is empty")

// untestable stands for a test that cannot be made. What is the subject of its diagnostic.
func (c *converter) untestable(field, what string, cause error) ir.Predicate {
	outcome := "allows fewer"
	if c.deny {
		outcome = cmp.Or(c.verb, "denies") + " more"
	}
	c.notes = append(c.notes, diag.New(diag.NotAsWritten, diag.Warning,
		"%s %v, so the policy %s calls than it says.", what, cause, outcome).At(field))
	return ir.Constant(c.deny)
}

func (c *converter) rule(rule authz.Rule) (caller, call ir.Predicate) {
	callers, calls := []ir.Predicate{c.anyClause(rule.From)}, []ir.Predicate{c.anyClause(rule.To)}
	for _, when := range rule.When {
		if !when.Empty && when.Conditions[0].Attribute.OfCaller() {
			callers = append(callers, c.clause(when))
		} else {
			calls = append(calls, c.clause(when))
		}
	}
	return ir.And(callers...), ir.And(calls...)
}

func (c *converter) anyClause(clauses []authz.Clause) ir.Predicate {
	each := make([]ir.Predicate, len(clauses))
	for i, clause := range clauses {
		each[i] = c.clause(clause)
	}
	return anyUnlessEmpty(each)
}

func anyUnlessEmpty(parts []ir.Predicate) ir.Predicate {
	if len(parts) == 0 {
		return ir.Always
	}
	return ir.Or(parts...)
}

func (c *converter) clause(clause authz.Clause) ir.Predicate {
	if clause.Empty {
		return c.untestable("spec."+clause.Path, clause.Path, errEmpty)
	}
	each := make([]ir.Predicate, len(clause.Conditions))
	for i, condition := range clause.Conditions {
		path := clause.Path
		if !condition.InWhen() {
			path += "." + condition.Field
		}
		wanted, unwanted := c.values(path, condition, false), c.values(path, condition, true)
		each[i] = ir.And(anyUnlessEmpty(wanted), ir.Negate(ir.Or(unwanted...)))
	}
	return ir.And(each...)
}

// values has a test for each of a condition's values, or for each of its negated ones.
func (c *converter) values(path string, condition authz.Condition, negated bool) (tests []ir.Predicate) {
	values := condition.Values
	if negated {
		values = condition.NotValues
	}
	for _, value := range values {
		test, err := c.value(condition, value)
		if err != nil {
			test = c.untestable("spec."+path, fmt.Sprintf("%s: %.100q", path, value.Text), err)
		}
		if err != nil && negated {
			test = ir.Negate(test)
		}
		if err == nil && c.Edge && condition.Attribute == authz.Host && c.deny != negated {
			test = ir.Or(test, otherSpellings(value.Pattern()))
		}
		tests = append(tests, test)
	}
	return tests
}

func (c *converter) value(condition authz.Condition, value authz.Value) (ir.Predicate, error) {
	switch {
	case value.Text == "":
		return nil, literal.CheckNotEmpty(value.Text)
	case len(value.Text) > maxValue:
		return nil, fmt.Errorf("is longer than %d bytes", maxValue)
	case c.beforeTokens && condition.Attribute.OfToken():
		return nil, errors.New("cannot be checked, because a CUSTOM policy runs before tokens are verified")
	case !c.canTest(condition):
		return nil, fmt.Errorf("cannot be checked by %v", c.enforcer())
	case value.Err != nil:
		return nil, value.Err
	case condition.Attribute.OfCaller():
		return c.testCaller(condition, value)
	}
	return c.testCall(condition, value), nil
}

func (c *converter) canTest(condition authz.Condition) bool {
	grpc := c.Enforcer == GRPCServer
	switch condition.Attribute {
	case authz.Principal, authz.Namespace, authz.ServiceAccount, authz.TrustDomain, authz.SourceIP,
		authz.DestinationPort, authz.DestinationIP:
		return true
	case authz.RemoteIP:
		return !grpc
	case authz.RequestPrincipal, authz.Claim:
		return c.Enforcer == HTTP
	case authz.ServerName:
		return c.Enforcer == TLS || c.Edge && c.Enforcer == HTTP
	case authz.Host, authz.Method, authz.Path:
		return c.Enforcer == HTTP || grpc
	case authz.Header:
		// gRPC refuses a whole listener that tests one of its own headers.
		own := condition.Header == ":scheme" || strings.HasPrefix(condition.Header, "grpc-")
		return c.Enforcer == HTTP && !c.headersChanged || grpc && !own
	}
	return false
}
