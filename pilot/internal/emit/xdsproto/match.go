package xdsproto

import (
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// NotEmpty is the expression for [ir.NotEmpty].
const NotEmpty = "(?s).+"

// StringMatch writes any test of a text but a route's path prefix and [ir.MatchPresent].
func StringMatch(m ir.StringMatch) *matcherv3.StringMatcher {
	out := &matcherv3.StringMatcher{IgnoreCase: m.IgnoreCase}
	switch m.Kind {
	case ir.MatchExact:
		out.MatchPattern = &matcherv3.StringMatcher_Exact{Exact: m.Value}
	case ir.MatchPrefix:
		out.MatchPattern = &matcherv3.StringMatcher_Prefix{Prefix: m.Value}
	case ir.MatchSuffix:
		out.MatchPattern = &matcherv3.StringMatcher_Suffix{Suffix: m.Value}
	case ir.MatchRegex:
		out.MatchPattern = &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: m.Value}}
	case ir.MatchNotEmpty:
		return StringMatch(ir.Regex(NotEmpty))
	default:
		panic(Unwritable(m))
	}
	return out
}

func header(m ir.NamedMatch) *routev3.HeaderMatcher {
	if m.Kind == ir.MatchPresent {
		present := &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}
		return &routev3.HeaderMatcher{Name: m.Name, HeaderMatchSpecifier: present}
	}
	value := &routev3.HeaderMatcher_StringMatch{StringMatch: StringMatch(m.StringMatch)}
	return &routev3.HeaderMatcher{Name: m.Name, HeaderMatchSpecifier: value}
}

func withoutHeader(m ir.NamedMatch) *routev3.HeaderMatcher {
	out := header(m)
	out.InvertMatch, out.TreatMissingHeaderAsEmpty = true, m.Kind != ir.MatchPresent
	return out
}

func queryParameter(m ir.NamedMatch) *routev3.QueryParameterMatcher {
	if m.Kind == ir.MatchPresent {
		present := &routev3.QueryParameterMatcher_PresentMatch{PresentMatch: true}
		return &routev3.QueryParameterMatcher{Name: m.Name, QueryParameterMatchSpecifier: present}
	}
	value := &routev3.QueryParameterMatcher_StringMatch{StringMatch: StringMatch(m.StringMatch)}
	return &routev3.QueryParameterMatcher{Name: m.Name, QueryParameterMatchSpecifier: value}
}

// PathPrefix holds for each request whose path starts so.
func PathPrefix(prefix string) *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: prefix}}
}

// RouteMatch writes a route's test of a request, apart from its claims.
func RouteMatch(m ir.RouteMatch) *routev3.RouteMatch {
	out := &routev3.RouteMatch{Headers: Each(m.Headers, header), QueryParameters: Each(m.Query, queryParameter)}
	out.Headers = append(out.Headers, Each(m.WithoutHeaders, withoutHeader)...)
	if m.Path.IgnoreCase {
		out.CaseSensitive = wrapperspb.Bool(false)
	}
	switch path := m.Path.Value; {
	case m.Path.Kind == ir.MatchRegex:
		out.PathSpecifier = &routev3.RouteMatch_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: path}}
	case m.Path.Kind == ir.MatchExact:
		out.PathSpecifier = &routev3.RouteMatch_Path{Path: path}
	case m.Path.Kind == ir.MatchPrefix:
		out.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: path}
	case m.Path.Kind != ir.MatchPathPrefix:
		panic(Unwritable(m.Path))
	case path == "":
		out.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: "/"}
	default:
		out.PathSpecifier = &routev3.RouteMatch_PathSeparatedPrefix{PathSeparatedPrefix: path}
	}
	return out
}

// Block holds for the addresses in a range.
func Block(block netip.Prefix) *corev3.CidrRange {
	return &corev3.CidrRange{AddressPrefix: block.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(block.Bits()))}
}
