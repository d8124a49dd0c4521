package envoy

import (
	"net/netip"
	"strconv"
	"strings"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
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

// refusal is one way in which some rules close a connection. It has a chain of its own, with no filters, whose name
// tells the listener's log which policy decided.
type refusal struct {
	chain string
	test  ir.Predicate
}

func refusalsOf(rules ir.Authorization) (all []refusal) {
	for _, rule := range rules.Deny {
		all = append(all, refusal{refused + "|" + rule.Name, ir.And(rule.Caller, rule.Call)})
	}
	unmatched := ir.Authorization{Allow: rules.Allow, DefaultDeny: rules.DefaultDeny}.Refused()
	if unmatched != ir.Never {
		all = append(all, refusal{refused + "|" + allowingNames(rules.Policies), unmatched})
	}
	return all
}

// allowingNames lists the ALLOW policies, for the log of a call that none of them matches.
func allowingNames(policies []ir.Policy) string {
	const most = 5
	var names []string
	for _, policy := range policies {
		if policy.Allow {
			names = append(names, policy.Key.String())
		}
	}
	if len(names) > most {
		names = append(names[:most], "...")
	}
	return strings.Join(names, ",")
}

// unlessRefused closes the connections that some rules refuse, and leaves the others to next.
func unlessRefused(rules ir.Authorization, next *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	list := xdsproto.Each(refusalsOf(rules), func(r refusal) *xdsmatcherv3.Matcher_MatcherList_FieldMatcher {
		return &xdsmatcherv3.Matcher_MatcherList_FieldMatcher{
			Predicate: connectionTest(r.test), OnMatch: toChain(r.chain),
		}
	})
	if len(list) == 0 {
		return next
	}
	return toMatcher(&xdsmatcherv3.Matcher{
		MatcherType: &xdsmatcherv3.Matcher_MatcherList_{MatcherList: &xdsmatcherv3.Matcher_MatcherList{Matchers: list}},
		OnNoMatch:   next,
	})
}

// matchedRules lists the rules that some ports of a waypoint give to [unlessRefused].
func matchedRules(ports ...ir.Port) (rules []ir.Authorization) {
	for _, port := range ports {
		if port.TCP != nil {
			rules = append(rules, port.TCP.Authorization)
		}
	}
	return rules
}

// addRefusalChains adds, once each, those that [unlessRefused] names for some rules. If one were missing, Envoy would
// still close the connection.
func addRefusalChains(l *listenerv3.Listener, rules []ir.Authorization) {
	added := map[string]bool{}
	for _, each := range rules {
		for _, r := range refusalsOf(each) {
			if !added[r.chain] {
				l.FilterChains, added[r.chain] = append(l.FilterChains, &listenerv3.FilterChain{Name: r.chain}), true
			}
		}
	}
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
