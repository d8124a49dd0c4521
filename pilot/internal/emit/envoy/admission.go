package envoy

import (
	"net/netip"
	"strconv"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	ipv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/ip/v3"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Envoy's RBAC filter looks at a connection only once the client has sent something. Until then the server is
// connected, and may speak. So the rules for TCP are written a second time, for the choice of a filter chain.

type (
	predicate       = xdsmatcherv3.Matcher_MatcherList_Predicate
	singlePredicate = xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate
)

// unlessRefused closes the connections that some rules refuse, and leaves the others to next.
func unlessRefused(rules ir.Authorization, next *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	refusal := rules.Refused()
	if refusal == ir.Never {
		return next
	}
	return choose(connectionTest(refusal), toChain(refused), next)
}

// connectionTest writes a predicate that needs neither HTTP nor the end of a handshake.
func connectionTest(p ir.Predicate) *predicate {
	list := func(parts []ir.Predicate) *xdsmatcherv3.Matcher_MatcherList_Predicate_PredicateList {
		return &xdsmatcherv3.Matcher_MatcherList_Predicate_PredicateList{
			Predicate: xdsproto.Each(parts, connectionTest),
		}
	}
	switch p := p.(type) {
	case ir.Constant:
		if p == ir.Never {
			return connectionTest(ir.Not{Predicate: ir.Always})
		}
		return hasText(&inputsv3.DestinationPortInput{}, textMatch(ir.Regex(".*")))
	case ir.Not:
		return &predicate{
			MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{NotMatcher: connectionTest(p.Predicate)},
		}
	case ir.AllOf:
		return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_AndMatcher{AndMatcher: list(p)}}
	case ir.AnyOf:
		return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_OrMatcher{OrMatcher: list(p)}}
	case ir.PeerIdentity:
		return hasText(&inputsv3.FilterStateInput{Key: peerIdentity}, textMatch(p.Match))
	case ir.SourceIP:
		return inBlock(&inputsv3.SourceIPInput{}, p.Block)
	case ir.ForwardedIP:
		return inBlock(&inputsv3.SourceIPInput{}, p.Block)
	case ir.SocketIP:
		return inBlock(&inputsv3.DirectSourceIPInput{}, p.Block)
	case ir.ServerName:
		return hasText(&inputsv3.ServerNameInput{}, textMatch(p.Match))
	case ir.DestinationIP:
		return inBlock(&inputsv3.DestinationIPInput{}, p.Block)
	case ir.DestinationPort:
		return hasText(&inputsv3.DestinationPortInput{}, textMatch(ir.Exact(strconv.Itoa(int(p.Port)))))
	}
	panic(xdsproto.Unwritable(p))
}

func single(test *singlePredicate) *predicate {
	return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{SinglePredicate: test}}
}

func inBlock(input proto.Message, block netip.Prefix) *predicate {
	test := typedExtension(&ipv3.Ip{CidrRanges: []*corev3.CidrRange{xdsproto.Block(block)}, StatPrefix: "inbound"})
	return single(&singlePredicate{
		Input:   typedExtension(input),
		Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_CustomMatch{CustomMatch: test},
	})
}

func hasText(input proto.Message, value *xdsmatcherv3.StringMatcher) *predicate {
	return single(&singlePredicate{
		Input:   typedExtension(input),
		Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_ValueMatch{ValueMatch: value},
	})
}

// textMatch is [xdsproto.StringMatch] for the matcher API, which has a type of its own for that.
func textMatch(m ir.StringMatch) *xdsmatcherv3.StringMatcher {
	out := &xdsmatcherv3.StringMatcher{IgnoreCase: m.IgnoreCase}
	switch m.Kind {
	case ir.MatchExact:
		out.MatchPattern = &xdsmatcherv3.StringMatcher_Exact{Exact: m.Value}
	case ir.MatchPrefix:
		out.MatchPattern = &xdsmatcherv3.StringMatcher_Prefix{Prefix: m.Value}
	case ir.MatchSuffix:
		out.MatchPattern = &xdsmatcherv3.StringMatcher_Suffix{Suffix: m.Value}
	case ir.MatchRegex:
		engine := &xdsmatcherv3.RegexMatcher_GoogleRe2{GoogleRe2: &xdsmatcherv3.RegexMatcher_GoogleRE2{}}
		out.MatchPattern = &xdsmatcherv3.StringMatcher_SafeRegex{
			SafeRegex: &xdsmatcherv3.RegexMatcher{Regex: m.Value, EngineType: engine},
		}
	case ir.MatchNotEmpty:
		return textMatch(ir.Regex(xdsproto.NotEmpty))
	default:
		panic(xdsproto.Unwritable(m))
	}
	return out
}
