package istioapi

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file turns one value of an AuthorizationPolicy's condition into a predicate.

// segment is a character within one part of an identity or a path.
const segment = "[^/]"

// expression writes a pattern as a regular expression, in which the wildcard stands for a run of class.
func expression(p authz.Pattern, class string) string {
	switch p.Kind {
	case authz.Present:
		return class + "+"
	case authz.Suffix:
		return class + "*" + regexp.QuoteMeta(p.Text)
	case authz.Prefix:
		return regexp.QuoteMeta(p.Text) + class + "*"
	}
	return regexp.QuoteMeta(p.Text)
}

// stringMatch is for text that a caller chooses. An expression would not match bytes that are not UTF-8.
func stringMatch(p authz.Pattern) ir.StringMatch {
	switch p.Kind {
	case authz.Present:
		return ir.NotEmpty
	case authz.Suffix:
		return endsWith(p.Text)
	case authz.Prefix:
		return startsWith(p.Text)
	}
	return ir.Exact(p.Text)
}

func startsWith(text string) ir.StringMatch {
	if text == "" {
		return ir.NotEmpty
	}
	return ir.Prefix(text)
}

func endsWith(text string) ir.StringMatch {
	if text == "" {
		return ir.NotEmpty
	}
	return ir.Suffix(text)
}

func ignoringCase(p authz.Pattern) ir.StringMatch {
	match := stringMatch(p)
	match.IgnoreCase = p.Kind != authz.Present
	return match
}

// otherSpellings holds for a host with a port or a final dot. A gateway routes such a request as it does the plain
// host, so a rule that refuses a host has to refuse these too.
func otherSpellings(host authz.Pattern) ir.Predicate {
	if host.Kind == authz.Present || host.Kind == authz.Prefix {
		return ir.Never
	}
	return header(":authority", ir.Regex("(?i)"+expression(host, ".")+`\.?(?::.*)?`))
}

// peer tests the identity of whoever calls.
func (c *converter) peer(match ir.StringMatch) ir.Predicate {
	switch {
	case !c.Edge:
		return ir.PeerIdentity{Match: match}
	case c.Verified:
		return ir.ClientIdentity{Match: match}
	}
	return ir.Never
}

func (c *converter) peerMatching(expression string) ir.Predicate {
	return c.peer(ir.Regex(identity.Scheme + expression))
}

func (c *converter) testCaller(condition authz.Condition, value authz.Value) (ir.Predicate, error) {
	if value.InMesh != nil {
		forms := make([]ir.Predicate, len(value.InMesh))
		for i, form := range value.InMesh {
			form.Text = identity.Scheme + form.Text
			forms[i] = c.peer(stringMatch(form))
		}
		return ir.Or(forms...), nil
	}
	switch condition.Attribute {
	case authz.Principal:
		return c.peerMatching(expression(value.Pattern(), ".")), nil
	case authz.Namespace:
		return c.peerMatching(segment + "+/ns/" + expression(value.Pattern(), segment) + "/.*"), nil
	case authz.ServiceAccount:
		path := "/ns/" + value.Account.Namespace + "/sa/" + value.Account.ServiceAccount
		return c.peerMatching(segment + "+" + regexp.QuoteMeta(path)), nil
	case authz.TrustDomain:
		return c.peerMatching(expression(value.Pattern(), segment) + "/.*"), nil
	case authz.RequestPrincipal:
		return c.requestPrincipal(value)
	case authz.Claim:
		return c.anyToken(func(token int) ir.Predicate {
			return ir.Claim{Token: token, Path: condition.Claim, Match: stringMatch(value.Pattern()), OrInList: true}
		}), nil
	}
	if condition.Attribute == authz.RemoteIP && (c.Enforcer == HTTP || c.Edge) {
		return ir.ForwardedIP{Block: value.Block.Masked()}, nil
	} else if c.Edge {
		return ir.SocketIP{Block: value.Block.Masked()}, nil
	}
	return ir.SourceIP{Block: value.Block.Masked()}, nil
}

// anyToken holds if test does for one of a request's tokens. Negated, it therefore holds if test does for none.
func (c *converter) anyToken(test func(token int) ir.Predicate) ir.Predicate {
	count := max(c.Tokens, 1)
	if !c.testsTokens {
		// The JWT filter is in a listener, and these rules are in a route table. A connection that is draining from an
		// earlier listener can therefore bring more tokens than the rules test, and a DENY would miss the others.
		c.Refuse("a token that the rules do not test", model.ID{}, ir.HasToken{Token: count})
		c.testsTokens = true
	}
	tests := make([]ir.Predicate, count)
	for token := range tests {
		tests[token] = test(token)
	}
	return ir.Or(tests...)
}

// maxSlashes bounds the size of a request principal's test, which repeats the value for each slash in it.
const maxSlashes = 64

// requestPrincipal tests ISSUER/SUBJECT as one text. A token has the two claims apart, and either may have slashes of
// its own, so the value is split at each slash in turn. A wildcard may also end within one claim.
func (c *converter) requestPrincipal(value authz.Value) (ir.Predicate, error) {
	if strings.Count(value.Text, "/") > maxSlashes {
		return nil, fmt.Errorf("has more than %d slashes", maxSlashes)
	}
	both := func(issuer, subject ir.StringMatch) ir.Predicate {
		return c.anyToken(func(token int) ir.Predicate { // Both claims have to be the same token's.
			return ir.And(ir.Claim{Token: token, Path: []string{"iss"}, Match: issuer},
				ir.Claim{Token: token, Path: []string{"sub"}, Match: subject})
		})
	}
	pattern, issuer, subject := value.Pattern(), ir.Exact, ir.Exact
	var forms []ir.Predicate
	switch pattern.Kind {
	case authz.Present, authz.Suffix:
		issuer, forms = endsWith, append(forms, both(ir.NotEmpty, endsWith(pattern.Text)))
	case authz.Prefix:
		subject, forms = startsWith, append(forms, both(startsWith(pattern.Text), ir.NotEmpty))
	}
	for at, letter := range pattern.Text {
		if letter == '/' {
			forms = append(forms, both(issuer(pattern.Text[:at]), subject(pattern.Text[at+1:])))
		}
	}
	return ir.Or(forms...), nil
}

func (c *converter) testCall(condition authz.Condition, value authz.Value) ir.Predicate {
	pattern := value.Pattern()
	switch condition.Attribute {
	case authz.DestinationPort:
		if c.Port != 0 {
			return ir.Constant(value.Port == c.Port)
		}
		return ir.DestinationPort{Port: value.Port}
	case authz.DestinationIP:
		return ir.DestinationIP{Block: value.Block.Masked()}
	case authz.ServerName:
		c.ReadsServerName = true
		return ir.ServerName{Match: ignoringCase(pattern)}
	case authz.Host:
		return header(":authority", ignoringCase(pattern))
	case authz.Method:
		return c.method(pattern)
	case authz.Path:
		return requestPath(pattern)
	}
	return header(condition.Header, stringMatch(pattern))
}

func header(name string, match ir.StringMatch) ir.Predicate {
	if match == ir.NotEmpty {
		return ir.HasHeader{Name: name}
	}
	return ir.Header{Name: name, StringMatch: match}
}

// method ignores case. HTTP/2 carries "post" as it is written, and many servers take that for POST.
func (c *converter) method(pattern authz.Pattern) ir.Predicate {
	pattern.Text = strings.ToUpper(pattern.Text)
	if c.Enforcer == GRPCServer {
		return ir.Constant(pattern.Matches(http.MethodPost)) // Every call is a POST.
	}
	return header(":method", ignoringCase(pattern))
}

var pathTemplate = strings.NewReplacer(regexp.QuoteMeta("{*}"), segment+"+", regexp.QuoteMeta("{**}"), ".*")

func requestPath(pattern authz.Pattern) ir.Predicate {
	switch {
	case pattern.Kind == authz.Present:
		return ir.Always
	case strings.Contains(pattern.Text, "{*}") || strings.Contains(pattern.Text, "{**}"):
		return ir.Path{Match: ir.Regex(pathTemplate.Replace(expression(pattern, ".")))}
	}
	return ir.Path{Match: stringMatch(pattern)}
}
