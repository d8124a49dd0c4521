package ir

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Authorization refuses a request or a connection that a rule of Deny matches. If DefaultDeny is set, it also refuses
// one that no rule of Allow matches.
type Authorization struct {
	// Deny and Allow are sorted by name, which is the order in which proxies try them.
	Deny, Allow []Rule
	DefaultDeny bool
	// Policies lists the AuthorizationPolicies that it comes from, with or without a rule that can match.
	Policies []Policy
	// Checks has one for each provider that has to admit some calls, in order of name. They come before Deny and Allow.
	Checks   []Check
	Observed Observed

	// Apart, unless it is zero, stands for all the other fields.
	Apart EdgeRules
}

// Policy is an AuthorizationPolicy that is enforced.
type Policy struct {
	Key   model.Key
	Allow bool
}

// Rule matches if both its predicates hold.
type Rule struct {
	// Name is what a proxy's log calls it.
	Name string
	// Source is the object that it comes from. If that is zero, Name is a cause in words. Index is the rule's place in
	// an AuthorizationPolicy, or -1.
	Source model.ID
	Index  int
	// Caller tests who calls, and Call what is called.
	Caller, Call Predicate
	// Cause is set if the rule is a CUSTOM policy's, and refuses because its provider cannot be asked. It says why.
	Cause string
}

// Matched holds if any of some rules matches.
func Matched(rules []Rule) Predicate {
	each := make([]Predicate, len(rules))
	for i, rule := range rules {
		each[i] = And(rule.Caller, rule.Call)
	}
	return Or(each...)
}

// Refused holds for all that the rules refuse.
func (a Authorization) Refused() Predicate {
	if a.DefaultDeny {
		return Or(Matched(a.Deny), Negate(Matched(a.Allow)))
	}
	return Matched(a.Deny)
}

// Enforced lists all the rules that bear on whether a call passes.
func (a Authorization) Enforced() []Rule {
	rules := slices.Concat(a.Deny, a.Allow)
	for _, check := range a.Checks {
		rules = append(rules, check.Rules...)
	}
	return rules
}

// Checked holds for all that some provider is asked about.
func (a Authorization) Checked() Predicate {
	each := make([]Predicate, len(a.Checks))
	for i, check := range a.Checks {
		each[i] = Matched(check.Rules)
	}
	return Or(each...)
}

// Predicate is a test of a request or a connection. It is one of the types in this file.
type Predicate interface{ predicate() }

// The predicates that combine others. Make them with [And], [Or] and [Negate], which leave no constant inside.
type (
	// Constant is [Always] or [Never].
	Constant bool
	// AllOf has two or more.
	AllOf []Predicate
	// AnyOf has two or more.
	AnyOf []Predicate
	// Not holds if its predicate does not.
	Not struct{ Predicate Predicate }
)

// The constants.
const (
	Always Constant = true
	Never  Constant = false
)

// The predicates about the caller.
type (
	// PeerIdentity tests the SPIFFE URI in the caller's certificate, and fails if there is none.
	PeerIdentity struct{ Match StringMatch }
	// SourceIP tests the address that the connection comes from.
	SourceIP struct{ Block netip.Prefix }
	// ForwardedIP tests the last address in X-Forwarded-For or, with none, the source's. At an ingress gateway it tests
	// the client's address, as [Forwarding] and any PROXY protocol header give that.
	ForwardedIP struct{ Block netip.Prefix }
	// SocketIP tests the other end of the connection to an ingress gateway, whatever a PROXY protocol header says.
	SocketIP struct{ Block netip.Prefix }
	// ClientIdentity is [PeerIdentity] for the certificate that a client has shown to an ingress gateway.
	ClientIdentity struct{ Match StringMatch }
	// HasToken holds if the request has the valid token with that index in [JWT.Tokens].
	HasToken struct{ Token int }
	// Claim tests a text in a valid token. With OrInList, the claim may also be a list that has such a text.
	Claim struct {
		Token    int
		Path     []string
		Match    StringMatch
		OrInList bool
	}
)

// The predicates about what is called.
type (
	// DestinationPort holds for one port.
	DestinationPort struct{ Port uint16 }
	// DestinationIP tests the address that was called.
	DestinationIP struct{ Block netip.Prefix }
	// ServerName tests the server name in the TLS handshake.
	ServerName struct{ Match StringMatch }
	// Path tests the path without its query.
	Path struct{ Match StringMatch }
	// Header tests a header's value, and fails if the header is absent.
	Header NamedMatch
	// HasHeader holds if a header is sent, even an empty one.
	HasHeader struct{ Name string }
)

func (Constant) predicate()        {}
func (AllOf) predicate()           {}
func (AnyOf) predicate()           {}
func (Not) predicate()             {}
func (PeerIdentity) predicate()    {}
func (SourceIP) predicate()        {}
func (ForwardedIP) predicate()     {}
func (SocketIP) predicate()        {}
func (ClientIdentity) predicate()  {}
func (HasToken) predicate()        {}
func (Claim) predicate()           {}
func (DestinationPort) predicate() {}
func (DestinationIP) predicate()   {}
func (ServerName) predicate()      {}
func (Path) predicate()            {}
func (Header) predicate()          {}
func (HasHeader) predicate()       {}

// And holds if all of parts do.
func And(parts ...Predicate) Predicate { return fold[AllOf](parts, Always) }

// Or holds if any of parts does.
func Or(parts ...Predicate) Predicate { return fold[AnyOf](parts, Never) }

// Negate holds if p does not.
func Negate(p Predicate) Predicate {
	if constant, is := p.(Constant); is {
		return !constant
	}
	return Not{p}
}

func fold[List interface {
	~[]Predicate
	Predicate
}](parts []Predicate, neutral Constant) Predicate {
	parts = slices.DeleteFunc(slices.Clone(parts), func(p Predicate) bool { return p == neutral })
	switch {
	case slices.Contains(parts, Predicate(!neutral)):
		return !neutral
	case len(parts) == 0:
		return neutral
	case len(parts) == 1:
		return parts[0]
	}
	return List(parts)
}

// Leaves calls visit for each predicate in p that combines no others.
func Leaves(p Predicate, visit func(Predicate)) {
	var parts []Predicate
	switch p := p.(type) {
	case AllOf:
		parts = p
	case AnyOf:
		parts = p
	case Not:
		parts = []Predicate{p.Predicate}
	default:
		visit(p)
	}
	for _, part := range parts {
		Leaves(part, visit)
	}
}
