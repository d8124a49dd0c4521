package reach

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
)

// This file has a proxy's tests of a request's tokens. It never reads one: what a token says counts only if its
// signature holds.

// token is one that a request may have. Any of its providers can accept it.
type token struct {
	ir.Token
	// name is "the token" if a request can have only one, and otherwise "token 1", "token 2" and so on.
	name string
}

const (
	onlyToken = "the token"
	tokenHint = "can-reach does not verify tokens or read their claims. " +
		"To ask about a request without a token, use --no-token."
)

// token has no providers if the chain checks none with that index.
func (p passage) token(index int) token {
	t, all := token{name: onlyToken}, filterOf[ir.JWT](p.chain).Tokens
	if len(all) > 1 {
		t.name = fmt.Sprint("token ", index+1)
	}
	t.name += p.request.altered[alteredTokens]
	if index < len(all) {
		t.Token = all[index]
	}
	return t
}

// carries says whether there is something in any place where the proxy looks for a token.
func (p passage) carries(t token) *cond {
	inQuery := func(name string) *cond {
		if slices.Contains(p.request.stripped, tokenPlace{parameter: name}) {
			return no
		}
		_, present := p.parameter(name)
		return present
	}
	inHeader := func(h ir.TokenHeader) *cond {
		name := strings.ToLower(h.Name)
		if slices.Contains(p.request.stripped, tokenPlace{header: ir.TokenHeader{Name: name, Prefix: h.Prefix}}) {
			return no
		}
		if value, given := p.request.headers[name]; given {
			return known(strings.Contains(value, h.Prefix))
		}
		return p.request.has(name)
	}
	inCookie := func(name string) *cond {
		cookies, given := p.request.headers["cookie"]
		if !given {
			return p.request.has("cookie")
		}
		return known(slices.ContainsFunc(strings.FieldsFunc(cookies, func(r rune) bool { return r == ';' || r == ',' }),
			func(cookie string) bool { return strings.HasPrefix(strings.TrimSpace(cookie), name+"=") }))
	}
	somewhere := anyOf(t.Providers, func(provider ir.JWTProvider) *cond {
		headers, parameters := placesOf(provider)
		return or(anyOf(headers, inHeader), anyOf(parameters, inQuery), anyOf(provider.FromCookies, inCookie))
	})
	switch {
	case somewhere.op == constant:
		return somewhere
	case p.request.noToken:
		return no
	case t.name == onlyToken:
		return maybe(topic{name: "a token", hint: tokenHint}, isSent, "")
	}
	return maybe(topic{name: t.name, hint: tokenHint}, isSent, "")
}

// placesOf says where a provider looks, apart from cookies.
func placesOf(provider ir.JWTProvider) (headers []ir.TokenHeader, parameters []string) {
	if len(provider.FromHeaders)+len(provider.FromParams)+len(provider.FromCookies) == 0 {
		return []ir.TokenHeader{{Name: "authorization", Prefix: "Bearer "}}, []string{"access_token"}
	}
	return provider.FromHeaders, provider.FromParams
}

// withoutTokens adds to the absent headers those that can hold nothing but a token, if the request has no token.
func (r request) withoutTokens(f ir.JWT) request {
	for _, t := range f.Tokens {
		for _, provider := range t.Providers {
			for _, h := range provider.FromHeaders {
				name := strings.ToLower(h.Name)
				if _, given := r.headers[name]; r.noToken && h.Prefix == "" && !given {
					r.absent = append(slices.Clip(r.absent), name)
				}
			}
		}
	}
	return r
}

// keyless says why the proxy has no key to check a provider's tokens with. It is empty if it may have one.
func (p passage) keyless(provider ir.JWTProvider) string {
	if istioapi.HasNoKeys(provider) {
		return "has no usable keys"
	} else if provider.Remote == nil {
		return ""
	}
	if cluster, exists := p.clusters[provider.Remote.Upstream]; exists && cluster.Discovery == nil {
		return "has a jwksUri that the " + p.role + " may not connect to"
	}
	if h := p.refusalAt(provider.Remote.Upstream); h != nil {
		return fmt.Sprintf("has a jwksUri at %s, which refuses the %s (%s)", h.to.Group, p.role, h.reason())
	}
	return ""
}

// refusalAt returns a hop to a server that a filter calls, if each of its endpoints refuses the proxy. A server that is
// merely missing from the input does not count.
func (p passage) refusalAt(server ir.Upstream) *hop {
	p.request = request{}
	hops := p.toCluster(server)
	if slices.ContainsFunc(hops, func(h *hop) bool { return h.ok != no || h.to == nil }) {
		return nil
	}
	return hops[0]
}

// keyNotes tells of the issuers whose tokens are all refused.
func (p passage) keyNotes(f ir.JWT) (notes []string) {
	for _, t := range f.Tokens {
		for _, provider := range t.Providers {
			if cause := p.keyless(provider); cause != "" {
				notes = append(notes, fmt.Sprintf("%s jwtRules[%d] %s, so the %s refuses every token of %s.",
					ruleOf(istioapi.KindAuthentication, provider.Source), provider.Rule, cause, p.role,
					issuerOf(provider)))
			}
		}
	}
	return notes
}

func issuerOf(provider ir.JWTProvider) string {
	return "issuer " + cmp.Or(provider.Issuer, "*")
}

func (p passage) passesJWT(f ir.JWT) *cond {
	var all []*cond
	for i := range f.Tokens {
		t := p.token(i)
		valid := anyOf(t.Providers, func(provider ir.JWTProvider) *cond {
			if p.keyless(provider) != "" {
				return no
			}
			return maybe(topic{name: t.name, hint: tokenHint}, verb{"is valid for", "is not valid for"},
				issuerOf(provider))
		})
		all = append(all, ifElse(p.carries(t), valid, known(!t.Required)))
	}
	return or(p.preflight(), and(all...))
}

// preflight says whether the request is one of CORS, which the JWT filter lets by. Only a known method counts, or every
// condition would have to say so.
func (p passage) preflight() *cond {
	if p.request.headers[":method"] != "OPTIONS" {
		return no
	}
	return and(p.request.has("origin"), p.request.has("access-control-request-method"))
}

func (p passage) hasClaim(claim ir.Claim) *cond {
	t, isIssuer := p.token(claim.Token), slices.Equal(claim.Path, []string{"iss"})
	// A provider with no issuer takes any.
	mayVouch := func(provider ir.JWTProvider) bool {
		return (!isIssuer || provider.Issuer == "" || p.matches(claim.Match, provider.Issuer)) &&
			p.keyless(provider) == ""
	}
	if !slices.ContainsFunc(t.Providers, mayVouch) {
		return no
	}
	about := topic{name: t.name + "'s claim " + strings.Join(claim.Path, "."), hint: tokenHint}
	return and(p.carries(t), about.matching(claim.Match))
}
