package envoy

import (
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// The keys of filter state under which a waypoint keeps what it knows of a caller. Its rules apply on a connection from
// within Envoy, which has neither the caller's certificate nor its address.
const (
	peerIdentity = "io.istio.peer_principal"
	peerAddress  = "envoy.filters.listener.original_dst.remote_ip"
)

// addAuthorization adds both filters even if one has no rules, so that a route table can give it some.
func addAuthorization(f ir.Authorization, c *httpChain) {
	if f.Apart != (ir.EdgeRules{}) {
		c.HttpFilters = append(c.HttpFilters, rulesApart(RulesName{f.Apart, true}),
			rulesApart(RulesName{f.Apart, false}))
		return
	}
	deny, allow := xdsproto.RBAC(f, callerTest)
	c.add(xdsproto.RBACName(rbacv3.RBAC_DENY), &httprbacv3.RBAC{Rules: deny})
	c.add(xdsproto.RBACName(rbacv3.RBAC_ALLOW), &httprbacv3.RBAC{Rules: allow})
}

// overrideAuthorization leaves in force any DENY rules of the chain, unless it has some of its own.
func overrideAuthorization(f ir.Authorization, into overrides) {
	into[xdsproto.RBACName(rbacv3.RBAC_ALLOW)] = resource.Pack(&httprbacv3.RBACPerRoute{}) // This turns the filter off.
	for _, stage := range xdsproto.RBACStages(f, callerTest) {
		into[xdsproto.RBACName(stage.GetAction())] = resource.Pack(&httprbacv3.RBACPerRoute{
			Rbac: &httprbacv3.RBAC{Rules: stage},
		})
	}
}

func callerTest(p ir.Predicate) *rbacv3.Principal {
	inState := func(m *matcherv3.FilterStateMatcher) *rbacv3.Principal {
		return &rbacv3.Principal{Identifier: &rbacv3.Principal_FilterState{FilterState: m}}
	}
	switch p := p.(type) {
	case ir.PeerIdentity:
		name := &matcherv3.FilterStateMatcher_StringMatch{StringMatch: xdsproto.StringMatch(p.Match)}
		return inState(&matcherv3.FilterStateMatcher{Key: peerIdentity, Matcher: name})
	case ir.SourceIP:
		within := &matcherv3.FilterStateMatcher_AddressMatch{
			AddressMatch: &matcherv3.AddressMatcher{Ranges: cidrRanges(p.Block)},
		}
		return inState(&matcherv3.FilterStateMatcher{Key: peerAddress, Matcher: within})
	case ir.ForwardedIP:
		return &rbacv3.Principal{Identifier: &rbacv3.Principal_RemoteIp{RemoteIp: xdsproto.Block(p.Block)}}
	case ir.SocketIP:
		return &rbacv3.Principal{Identifier: &rbacv3.Principal_DirectRemoteIp{DirectRemoteIp: xdsproto.Block(p.Block)}}
	case ir.ClientIdentity:
		return &rbacv3.Principal{Identifier: &rbacv3.Principal_Authenticated_{
			Authenticated: &rbacv3.Principal_Authenticated{PrincipalName: xdsproto.StringMatch(p.Match)},
		}}
	case ir.HasToken:
		return claim(p.Token, nil,
			&matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}})
	case ir.Claim:
		text := &matcherv3.ValueMatcher{
			MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: xdsproto.StringMatch(p.Match)},
		}
		if !p.OrInList {
			return claim(p.Token, p.Path, text)
		}
		oneOf := &matcherv3.ListMatcher{MatchPattern: &matcherv3.ListMatcher_OneOf{OneOf: text}}
		list := &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_ListMatch{ListMatch: oneOf}}
		either := []*rbacv3.Principal{claim(p.Token, p.Path, text), claim(p.Token, p.Path, list)}
		return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: either}}}
	}
	panic(xdsproto.Unwritable(p))
}

func claim(token int, path []string, value *matcherv3.ValueMatcher) *rbacv3.Principal {
	m := inPayload(token, path, value)
	return &rbacv3.Principal{
		Identifier: &rbacv3.Principal_SourcedMetadata{SourcedMetadata: &rbacv3.SourcedMetadata{MetadataMatcher: m}},
	}
}
