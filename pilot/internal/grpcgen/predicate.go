package grpcgen

import (
	"net/netip"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A predicate is a test of a call. RBAC's principals can make every test that we need but one, that of the address
// called, which gets a permission of its own. The port is the listener's, and so is known beforehand.
type predicate = *rbacv3.Principal

// always and never are told by their pointers, so that the rest can fold them away.
var (
	always predicate = &rbacv3.Principal{Identifier: &rbacv3.Principal_Any{Any: true}}
	never  predicate = &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: always}}
)

func constant(holds bool) predicate {
	if holds {
		return always
	}
	return never
}

func not(p predicate) predicate {
	if p == always || p == never {
		return constant(p == never)
	}
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: p}}
}

func allOf(parts ...predicate) predicate {
	return fold(parts, always, never, func(set *rbacv3.Principal_Set) predicate {
		return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: set}}
	})
}

func anyOf(parts ...predicate) predicate {
	return fold(parts, never, always, func(set *rbacv3.Principal_Set) predicate {
		return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: set}}
	})
}

func fold(parts []predicate, neutral, decisive predicate, combine func(*rbacv3.Principal_Set) predicate) predicate {
	parts = slices.DeleteFunc(slices.Clone(parts), func(p predicate) bool { return p == neutral })
	switch {
	case slices.Contains(parts, decisive):
		return decisive
	case len(parts) == 0:
		return neutral
	case len(parts) == 1:
		return parts[0]
	}
	return combine(&rbacv3.Principal_Set{Ids: parts})
}

// peer tests the identity in the caller's certificate. It fails for a caller without one.
func peer(name *matcherv3.StringMatcher) predicate {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Authenticated_{Authenticated: &rbacv3.Principal_Authenticated{PrincipalName: name}}}
}

func fromBlock(block netip.Prefix) predicate {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_DirectRemoteIp{DirectRemoteIp: cidr(block)}}
}

func hasHeader(header *routev3.HeaderMatcher) predicate {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Header{Header: header}}
}

func hasPath(path *matcherv3.StringMatcher) predicate {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_UrlPath{UrlPath: &matcherv3.PathMatcher{Rule: &matcherv3.PathMatcher_Path{Path: path}}}}
}

func cidr(block netip.Prefix) *corev3.CidrRange {
	return &corev3.CidrRange{AddressPrefix: block.Masked().Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(block.Bits()))}
}

// toBlocks tests whether the address called is in one of the blocks or, if inside is false, in none.
func toBlocks(blocks []netip.Prefix, inside bool) *rbacv3.Permission {
	set := &rbacv3.Permission_Set{}
	for _, block := range blocks {
		set.Rules = append(set.Rules, &rbacv3.Permission{Rule: &rbacv3.Permission_DestinationIp{DestinationIp: cidr(block)}})
	}
	within := &rbacv3.Permission{Rule: &rbacv3.Permission_OrRules{OrRules: set}}
	if inside {
		return within
	}
	return &rbacv3.Permission{Rule: &rbacv3.Permission_NotRule{NotRule: within}}
}

// rbacPolicy matches the calls for which p and all of destination hold.
func rbacPolicy(p predicate, destination ...*rbacv3.Permission) *rbacv3.Policy {
	permission := &rbacv3.Permission{Rule: &rbacv3.Permission_Any{Any: true}}
	if len(destination) > 0 {
		permission.Rule = &rbacv3.Permission_AndRules{AndRules: &rbacv3.Permission_Set{Rules: destination}}
	}
	return &rbacv3.Policy{Principals: []*rbacv3.Principal{p}, Permissions: []*rbacv3.Permission{permission}}
}
