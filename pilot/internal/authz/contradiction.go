package authz

import (
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/identity"
)

// maxComparisons ends the search of one policy, which compares each value with those beside it. Only warnings are lost
// by that.
const maxComparisons = 100_000

// contradictions finds conditions that cannot all hold. It reports only what it can prove.
type contradictions struct{ budget int }

// in reports each source, operation and entry of "when" that contradicts itself or the rule's "when".
func (s *contradictions) in(rule Rule) (list []diag.Diagnostic) {
	var when []Condition
	for _, clause := range rule.When {
		when = append(when, clause.Conditions...)
	}
	for _, clause := range slices.Concat(rule.From, rule.To, rule.When) {
		for _, condition := range clause.Conditions {
			other, found := s.excluder(condition, clause.Conditions)
			if !found {
				other, found = s.excluder(condition, when)
			}
			if !found {
				continue
			}
			d := diag.New(diag.NeverMatches, diag.Warning,
				"spec.%s never matches, because %s rules out every value of %s.", clause.Path, other, condition.Name())
			list = append(list, d.At("spec."+clause.Path).WithRemedy(
				"All the fields of a source or an operation must match together. Put alternatives in separate items."))
			break
		}
	}
	return list
}

// excluder names the first of others that admits none of a condition's values.
func (s *contradictions) excluder(c Condition, others []Condition) (name string, found bool) {
	for _, other := range others {
		s.budget -= 1 + len(c.Values)*(len(other.Values)+len(other.NotValues))
		if s.budget < 0 || len(c.Values) == 0 {
			break
		}
		// A token can have several values for a claim, and a request several tokens.
		plural := c.Attribute == Claim || c.Attribute == RequestPrincipal
		negated := false
		survives := func(v Value) bool {
			v, related := v.as(c, other)
			if !related {
				return true
			}
			if slices.ContainsFunc(other.NotValues, func(not Value) bool { return not.includes(v, other.Attribute) }) {
				negated = true
				return false
			}
			return plural || len(other.Values) == 0 ||
				slices.ContainsFunc(other.Values, func(w Value) bool { return w.overlaps(v, other.Attribute) })
		}
		switch {
		case slices.ContainsFunc(c.Values, survives):
		case negated && other.InWhen():
			return "notValues of " + other.Key, true
		case negated:
			return other.NotField(), true
		default:
			return other.Name(), true
		}
	}
	return "", false
}

// as returns what a value of one condition implies for the attribute of another, if anything.
func (v Value) as(from, to Condition) (Value, bool) {
	if v.Err != nil || from.Attribute == Unknown {
		return v, false
	}
	if from.Attribute == to.Attribute {
		return v, from.Header == to.Header && slices.Equal(from.Claim, to.Claim)
	}
	account := v.Account
	if parts := principalForm.FindStringSubmatch(v.Text); from.Attribute == Principal && parts != nil {
		account = identity.Account{Namespace: parts[1], ServiceAccount: parts[2]}
	}
	switch {
	case account.Namespace == "" || strings.Contains(account.Namespace, "*"):
	case to.Attribute == Namespace:
		return Value{Text: account.Namespace}, true
	case to.Attribute == ServiceAccount:
		return Value{Account: account}, !strings.Contains(account.ServiceAccount, "*")
	}
	return v, false
}

// includes reports whether v surely matches all that other does.
func (v Value) includes(other Value, attribute Attribute) bool {
	switch {
	case v.Err != nil:
		return false
	case v.Block.IsValid():
		return v.Block.Bits() <= other.Block.Bits() && v.Block.Overlaps(other.Block)
	case attribute == DestinationPort || attribute == ServiceAccount:
		return v.Port == other.Port && v.Account == other.Account
	}
	wide, narrow := v.canonical(attribute), other.canonical(attribute)
	return wide.Kind == Present || (narrow.Kind == Exact || narrow.Kind == wide.Kind) && wide.Matches(narrow.Text)
}

// overlaps reports whether the two may both match one call.
func (v Value) overlaps(other Value, attribute Attribute) bool {
	mine, theirs := v.canonical(attribute), other.canonical(attribute)
	isTemplate := attribute == Path && strings.Contains(v.Text+other.Text, "{*")
	atOppositeEnds := mine.Kind != theirs.Kind && mine.Kind != Exact && theirs.Kind != Exact
	return v.Err != nil || isTemplate || atOppositeEnds || v.includes(other, attribute) || other.includes(v, attribute)
}

// canonical is the pattern in a form in which equal meanings have equal texts.
func (v Value) canonical(attribute Attribute) Pattern {
	switch {
	case v.InMesh != nil && attribute == Principal:
		return v.InMesh[0]
	case v.InMesh != nil:
		return Pattern{Kind: Present} // Every caller is in the mesh's trust domain, under one of its names.
	case attribute == Host || attribute == Method || attribute == ServerName:
		return ParsePattern(strings.ToLower(v.Text))
	}
	return v.Pattern()
}
