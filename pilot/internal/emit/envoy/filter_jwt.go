package envoy

import (
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	httpstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// jwtFilter checks tokens, and puts the claims of each valid one in the request's metadata under its own name.
const jwtFilter = "envoy.filters.http.jwt_authn"

// payloadKey is where the filter puts the claims of one of a request's tokens, which are counted from 0.
func payloadKey(token int) string {
	if token == 0 {
		return "payload"
	}
	return fmt.Sprint("payload-", token+1)
}

// inPayload tests a claim, or with no path the whole payload.
func inPayload(token int, path []string, value *matcherv3.ValueMatcher) *matcherv3.MetadataMatcher {
	m := &matcherv3.MetadataMatcher{Filter: jwtFilter, Value: value}
	for _, key := range append([]string{payloadKey(token)}, path...) {
		m.Path = append(m.Path, &matcherv3.MetadataMatcher_PathSegment{
			Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key},
		})
	}
	return m
}

// routeClaim is a route's test of a claim.
func routeClaim(c ir.ClaimMatch) *matcherv3.MetadataMatcher {
	one := &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}}
	if c.Kind != ir.MatchPresent {
		one.MatchPattern = &matcherv3.ValueMatcher_StringMatch{StringMatch: xdsproto.StringMatch(c.StringMatch)}
	}
	list := &matcherv3.ListMatcher{MatchPattern: &matcherv3.ListMatcher_OneOf{OneOf: one}}
	either := &matcherv3.OrMatcher{ValueMatchers: []*matcherv3.ValueMatcher{
		one, {MatchPattern: &matcherv3.ValueMatcher_ListMatch{ListMatch: list}},
	}}
	m := inPayload(0, c.Path, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_OrMatch{OrMatch: either}})
	m.Invert = c.Inverted
	return m
}

func addJWT(f ir.JWT, c *httpChain) {
	providers := map[string]*jwtv3.JwtProvider{}
	var required []*jwtv3.JwtRequirement
	for i, token := range f.Tokens {
		var choices []*jwtv3.JwtRequirement
		for _, p := range token.Providers {
			name := fmt.Sprintf("%s/%d", p.Source, p.Rule)
			providers[name] = jwtProvider(p, payloadKey(i))
			choices = append(choices,
				&jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: name}})
		}
		if !token.Required {
			missing := &jwtv3.JwtRequirement_AllowMissing{AllowMissing: &emptypb.Empty{}}
			choices = append(choices, &jwtv3.JwtRequirement{RequiresType: missing})
		}
		requirement := choices[0]
		if len(choices) > 1 {
			anyOf := &jwtv3.JwtRequirementOrList{Requirements: choices}
			requirement = &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAny{RequiresAny: anyOf}}
		}
		required = append(required, requirement)
	}
	all := required[0]
	if len(required) > 1 {
		allOf := &jwtv3.JwtRequirementAndList{Requirements: required}
		all = &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAll{RequiresAll: allOf}}
	}
	rule := &jwtv3.RequirementRule{
		Match: xdsproto.PathPrefix(""), RequirementType: &jwtv3.RequirementRule_Requires{Requires: all},
	}
	c.add(jwtFilter, &jwtv3.JwtAuthentication{
		Providers: providers, BypassCorsPreflight: true, Rules: []*jwtv3.RequirementRule{rule},
	})
}

func jwtProvider(p ir.JWTProvider, payload string) *jwtv3.JwtProvider {
	out := &jwtv3.JwtProvider{
		Issuer: p.Issuer, Audiences: p.Audiences, FromParams: p.FromParams, FromCookies: p.FromCookies,
		Forward: p.Forward, ForwardPayloadHeader: p.PayloadHeader, PayloadInMetadata: payload,
		NormalizePayloadInMetadata: &jwtv3.JwtProvider_NormalizePayload{SpaceDelimitedClaims: p.SpaceDelimitedClaims},
		JwksSourceSpecifier:        &jwtv3.JwtProvider_LocalJwks{LocalJwks: inline(p.Keys)},
	}
	for _, h := range p.FromHeaders {
		out.FromHeaders = append(out.FromHeaders, &jwtv3.JwtHeader{Name: h.Name, ValuePrefix: h.Prefix})
	}
	for _, h := range p.ClaimHeaders {
		out.ClaimToHeaders = append(out.ClaimToHeaders, &jwtv3.JwtClaimToHeader{HeaderName: h.Name, ClaimName: h.Claim})
	}
	if remote := p.Remote; remote != nil {
		out.JwksSourceSpecifier = &jwtv3.JwtProvider_RemoteJwks{RemoteJwks: &jwtv3.RemoteJwks{
			CacheDuration: durationpb.New(remote.CacheFor),
			HttpUri: &corev3.HttpUri{
				Uri: remote.URL, Timeout: durationpb.New(remote.Timeout),
				HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: ClusterName(remote.Upstream)},
			},
		}}
	}
	return out
}

// addRouteAgain uses a filter that can clear the route cache. The state that it has to set means nothing.
func addRouteAgain(_ ir.RouteAgain, c *httpChain) {
	c.add("route_again", &httpstatev3.Config{
		ClearRouteCache: true, OnRequestHeaders: []*statev3.FilterStateValue{
			state("mizzen.claims", "envoy.string", "set"),
		},
	})
}
