package rbac

import (
	"maps"
	"slices"
	"strconv"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	ipv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/ip/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/pilot/internal/matcher"
)

// Envoy's RBAC filter looks at a connection only once the client has sent something. Until then the server is
// connected, and may speak. So the rules for TCP are written a second time, for the choice of a filter chain.

type predicate = *xdsmatcherv3.Matcher_MatcherList_Predicate

var accepting = newLogic(hasText(&inputsv3.DestinationPortInput{}, matcher.Regex(".*")),
	func(p predicate) predicate {
		return &xdsmatcherv3.Matcher_MatcherList_Predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{NotMatcher: p}}
	},
	func(list []predicate) predicate {
		return &xdsmatcherv3.Matcher_MatcherList_Predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_AndMatcher{
			AndMatcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_PredicateList{Predicate: list},
		}}
	},
	func(list []predicate) predicate {
		return &xdsmatcherv3.Matcher_MatcherList_Predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_OrMatcher{
			OrMatcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_PredicateList{Predicate: list},
		}}
	})

// Refusal holds for the connections that rules without HTTP refuse. It is nil if there are none. The rules must
// not test the server's name.
func (r *Rules) Refusal() *xdsmatcherv3.Matcher_MatcherList_Predicate {
	matched := func(policies map[string]*rbacv3.Policy) predicate {
		var list []predicate
		for _, name := range slices.Sorted(maps.Keys(policies)) {
			list = append(list, accepting.allOf(fromPrincipal(policies[name].GetPrincipals()[0]), fromPermission(policies[name].GetPermissions()[0])))
		}
		return accepting.anyOf(list...)
	}
	refused := matched(r.Deny)
	if r.Allow != nil {
		refused = accepting.anyOf(refused, accepting.not(matched(r.Allow)))
	}
	if refused == accepting.never {
		return nil
	}
	return refused
}

func each[T any](list []T, convert func(T) predicate) (out []predicate) {
	for _, item := range list {
		out = append(out, convert(item))
	}
	return out
}

func fromPrincipal(p principal) predicate {
	switch state := p.GetFilterState(); {
	case p.GetNotId() != nil:
		return accepting.not(fromPrincipal(p.GetNotId()))
	case p.GetAndIds() != nil:
		return accepting.allOf(each(p.GetAndIds().GetIds(), fromPrincipal)...)
	case p.GetOrIds() != nil:
		return accepting.anyOf(each(p.GetOrIds().GetIds(), fromPrincipal)...)
	case state.GetAddressMatch() != nil:
		block := state.GetAddressMatch().GetRanges()[0]
		return inBlock(&inputsv3.SourceIPInput{}, &corev3.CidrRange{AddressPrefix: block.GetAddressPrefix(), PrefixLen: block.GetPrefixLen()})
	case state != nil:
		return hasText(&inputsv3.FilterStateInput{Key: state.GetKey()}, state.GetStringMatch())
	}
	return accepting.always
}

func fromPermission(p permission) predicate {
	switch rule := p.GetRule().(type) {
	case *rbacv3.Permission_NotRule:
		return accepting.not(fromPermission(rule.NotRule))
	case *rbacv3.Permission_AndRules:
		return accepting.allOf(each(rule.AndRules.GetRules(), fromPermission)...)
	case *rbacv3.Permission_OrRules:
		return accepting.anyOf(each(rule.OrRules.GetRules(), fromPermission)...)
	case *rbacv3.Permission_DestinationIp:
		return inBlock(&inputsv3.DestinationIPInput{}, rule.DestinationIp)
	case *rbacv3.Permission_DestinationPort:
		return hasText(&inputsv3.DestinationPortInput{}, matcher.Exact(strconv.Itoa(int(rule.DestinationPort))))
	}
	return accepting.always
}

func single(test *xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate) predicate {
	return &xdsmatcherv3.Matcher_MatcherList_Predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{SinglePredicate: test}}
}

func inBlock(input proto.Message, block *corev3.CidrRange) predicate {
	test := matcher.Extension(&ipv3.Ip{CidrRanges: []*corev3.CidrRange{block}, StatPrefix: "inbound"})
	return single(&xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
		Input: matcher.Extension(input), Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_CustomMatch{CustomMatch: test},
	})
}

func hasText(input proto.Message, m *matcherv3.StringMatcher) predicate {
	value := &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Exact{Exact: m.GetExact()}}
	if m.GetPrefix() != "" {
		value.MatchPattern = &xdsmatcherv3.StringMatcher_Prefix{Prefix: m.GetPrefix()}
	} else if m.GetSafeRegex() != nil {
		value.MatchPattern = &xdsmatcherv3.StringMatcher_SafeRegex{SafeRegex: &xdsmatcherv3.RegexMatcher{
			Regex: m.GetSafeRegex().GetRegex(), EngineType: &xdsmatcherv3.RegexMatcher_GoogleRe2{GoogleRe2: &xdsmatcherv3.RegexMatcher_GoogleRE2{}},
		}}
	}
	return single(&xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
		Input: matcher.Extension(input), Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_ValueMatch{ValueMatch: value},
	})
}
