package policy

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// term is one source, operation or condition.
type term struct {
	path  string
	match *security.Match
	also  *security.Match // A second Match that must hold too, where two fields need the same list.
	http  []string        // The fields that were left out because only a waypoint can check them.
	// A value that has no meaning makes a term of an ALLOW never match, or loosens one of a DENY.
	never, loosened bool
}

func (t term) blank() bool { return proto.Size(t.match) == 0 && t.also == nil }

// always reports that nothing is left to check. That has to be said by leaving the term's list out, since ztunnel
// takes a Match with no fields to match nothing.
func (t term) always() bool { return t.loosened && t.blank() }

// inert reports that only HTTP fields were set. The empty Match is then kept, as Istio keeps it.
func (t term) inert() bool { return len(t.http) > 0 && !t.loosened && t.blank() }

func (c *converter) terms(clauses ...authz.Clause) (terms []term) {
	for _, clause := range clauses {
		t := term{path: clause.Path, match: &security.Match{}}
		if clause.Empty {
			t.never, t.loosened = !c.deny, c.deny
			c.broken("spec."+t.path, "%s is empty, so %s", t.path, c.consequence())
		}
		for _, condition := range clause.Conditions {
			c.addCondition(&t, condition)
		}
		t.loosened = t.loosened || c.custom && len(t.http) > 0
		terms = append(terms, t)
	}
	return terms
}

func (c *converter) consequence() string {
	if c.deny {
		return "the rule denies more than it says."
	}
	return "the rule allows less than it says."
}

func (c *converter) addCondition(t *term, condition authz.Condition) {
	switch m := t.match; condition.Attribute {
	case authz.Principal:
		m.Principals, m.NotPrincipals = pair(c, t, condition, pattern)
	case authz.Namespace:
		m.Namespaces, m.NotNamespaces = pair(c, t, condition, pattern)
	case authz.ServiceAccount:
		m.ServiceAccounts, m.NotServiceAccounts = pair(c, t, condition, account)
	case authz.TrustDomain: // It comes after any principals, and needs the same lists.
		domains, notDomains := pair(c, t, condition, trustDomain)
		m.NotPrincipals = append(m.NotPrincipals, notDomains...)
		if len(m.Principals) == 0 {
			m.Principals = domains
		} else if len(domains) > 0 {
			t.also = &security.Match{Principals: domains}
		}
	case authz.SourceIP:
		m.SourceIps, m.NotSourceIps = pair(c, t, condition, block)
	case authz.DestinationIP:
		m.DestinationIps, m.NotDestinationIps = pair(c, t, condition, block)
	case authz.DestinationPort:
		m.DestinationPorts, m.NotDestinationPorts = pair(c, t, condition, port)
	default:
		t.http = append(t.http, writtenNames(condition)...)
	}
}

// writtenNames returns a condition's key, or those of its two fields that have values.
func writtenNames(condition authz.Condition) (names []string) {
	if condition.InWhen() {
		return []string{condition.Key}
	}
	if len(condition.Values) > 0 {
		names = append(names, condition.Field)
	}
	if len(condition.NotValues) > 0 {
		names = append(names, condition.NotField())
	}
	return names
}

// pair converts a condition's values and its negated ones. A value with no meaning could have meant anything, so it is
// read in the way that is worst for the caller. Under ALLOW it admits nobody and excludes everybody. Under DENY it
// names everybody and excepts nobody.
func pair[T any](
	c *converter, t *term, condition authz.Condition, convert func(authz.Value) ([]T, error),
) (in, out []T) {
	convertAll := func(field string, values []authz.Value) (list []T, faulty bool) {
		for i, value := range values {
			var converted []T
			err := value.Err
			if err == nil {
				converted, err = convert(value)
			}
			if err != nil {
				faulty = true
				path := fmt.Sprintf("%s.%s[%d]", t.path, field, i)
				c.broken("spec."+path, "%s: %q %v, so %s", path, value.Text, err, c.consequence())
			}
			list = append(list, converted...)
		}
		return list, faulty
	}
	in, faultyIn := convertAll(condition.Field, condition.Values)
	out, faultyOut := convertAll(condition.NotField(), condition.NotValues)
	if !c.deny {
		t.never = t.never || faultyOut || faultyIn && len(in) == 0
		return in, out
	}
	t.loosened = t.loosened || faultyIn || faultyOut
	if faultyIn {
		in = nil
	}
	return in, out
}

func port(v authz.Value) ([]uint32, error) { return []uint32{uint32(v.Port)}, nil }

func block(v authz.Value) ([]*security.Address, error) {
	return []*security.Address{{Address: v.Block.Addr().AsSlice(), Length: uint32(v.Block.Bits())}}, nil
}

func account(v authz.Value) ([]*security.ServiceAccountMatch, error) {
	return []*security.ServiceAccountMatch{
		{Namespace: v.Account.Namespace, ServiceAccount: v.Account.ServiceAccount},
	}, nil
}

func pattern(v authz.Value) ([]*security.StringMatch, error) {
	if v.InMesh != nil {
		return stringMatches(v.InMesh...), nil
	}
	return stringMatches(v.Pattern()), nil
}

func stringMatches(patterns ...authz.Pattern) (matches []*security.StringMatch) {
	for _, p := range patterns {
		m := &security.StringMatch{}
		switch p.Kind {
		case authz.Exact:
			m.MatchType = &security.StringMatch_Exact{Exact: p.Text}
		case authz.Prefix:
			m.MatchType = &security.StringMatch_Prefix{Prefix: p.Text}
		case authz.Suffix:
			m.MatchType = &security.StringMatch_Suffix{Suffix: p.Text}
		case authz.Present:
			m.MatchType = &security.StringMatch_Presence{Presence: &emptypb.Empty{}}
		}
		matches = append(matches, m)
	}
	return matches
}

var errDomainSuffix = errors.New("starts with a wildcard, which ztunnel cannot match a trust domain against")

// trustDomain uses the fact that a principal starts with its trust domain.
func trustDomain(v authz.Value) ([]*security.StringMatch, error) {
	switch kind := v.Pattern().Kind; {
	case kind == authz.Suffix:
		return nil, errDomainSuffix
	case kind == authz.Exact && v.InMesh == nil:
		return stringMatches(authz.Pattern{Kind: authz.Prefix, Text: v.Text + "/"}), nil
	}
	return pattern(v)
}
