package istioapi

import (
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
)

// Issuers is what is known of the tokens that some proxies check, for the diagnostics of rules about tokens. It is zero
// if they check none.
type Issuers struct {
	// unknown means that names may leave out an issuer.
	unknown bool
	names   []string
}

// AnyIssuers stands for tokens of which nothing is known.
func AnyIssuers() *Issuers { return &Issuers{unknown: true} }

// maxIssuers bounds the cost of testing one value against them, and how often an edit changes them.
const maxIssuers = 16

// Add puts in those of a RequestAuthentication.
func (i *Issuers) Add(a *Authentication) {
	for _, rule := range a.Rules {
		i.add(rule.Issuer)
	}
}

// Merge puts in all that another has.
func (i *Issuers) Merge(other *Issuers) {
	if other.unknown {
		*i = *other
	}
	for _, name := range other.names {
		i.add(name)
	}
}

func (i *Issuers) add(name string) {
	at, known := slices.BinarySearch(i.names, name)
	switch {
	case i.unknown || known:
	case name == "" || len(i.names) == maxIssuers:
		*i = Issuers{unknown: true}
	default:
		i.names = slices.Insert(i.names, at, name)
	}
}

// Equal reports whether the two are the same in every field.
func (i *Issuers) Equal(other *Issuers) bool {
	return i.unknown == other.unknown && slices.Equal(i.names, other.names)
}

// Diagnose reports a condition on tokens, or those of its values, that no token of theirs can match.
func (i *Issuers) Diagnose(clause authz.Clause, condition authz.Condition) (list []diag.Diagnostic) {
	if field := "spec." + clause.Path; !i.unknown && len(i.names) == 0 {
		return []diag.Diagnostic{diag.New(diag.NeverMatches, diag.Warning, "%s tests %s, but no request has a valid "+
			"token, because no RequestAuthentication applies to the policy's targets.", field, condition.Name()).
			At(field).WithRemedy("Add a RequestAuthentication with the same targetRefs or selector.").Quietly()}
	}
	for field, value := range clause.Values(condition) {
		if value.Err == nil && i.ruleOut(condition, value.Pattern()) {
			list = append(list, diag.New(diag.NeverMatches, diag.Warning, "%s: %.100q never matches, because the "+
				"policy's targets accept tokens only from %.300s.", field, value.Text, diag.Some(i.names)).At(field).
				WithRemedy("Write the issuer exactly as it is in the RequestAuthentication.").Quietly())
		}
	}
	return list
}

func (i *Issuers) ruleOut(condition authz.Condition, pattern authz.Pattern) bool {
	switch {
	case i.unknown:
		return false
	case slices.Equal(condition.Claim, []string{"iss"}):
		return !slices.ContainsFunc(i.names, pattern.Matches)
	case condition.Attribute != authz.RequestPrincipal || pattern.Kind == authz.Suffix ||
		!strings.Contains(pattern.Text, "/"):
		return false
	}
	return !slices.ContainsFunc(i.names, func(issuer string) bool {
		return strings.HasPrefix(pattern.Text, issuer+"/") || pattern.Matches(issuer+"/")
	})
}
