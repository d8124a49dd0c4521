package envoy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	matcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// This file puts into words which connections each filter chain gets.

// chainMatches has a text for each way to reach a chain.
func chainMatches(l *listenerv3.Listener) map[*listenerv3.FilterChain][]string {
	byName := ways{}
	byName.follow(l.GetFilterChainMatcher(), nil)
	matches := map[*listenerv3.FilterChain][]string{l.GetDefaultFilterChain(): {"UNMATCHED"}}
	for _, chain := range l.GetFilterChains() {
		if matches[chain] = byName[chain.GetName()]; l.GetFilterChainMatcher() == nil {
			matches[chain] = []string{ownMatch(chain.GetFilterChainMatch())}
		}
	}
	return matches
}

// ownMatch is for a listener without a tree of matches.
func ownMatch(m *listenerv3.FilterChainMatch) string {
	var tests []string
	add := func(name string, values ...string) {
		if text := strings.Join(values, ","); text != "" {
			tests = append(tests, name+"="+text)
		}
	}
	for _, block := range m.GetPrefixRanges() {
		add("ip", cidr(block.GetAddressPrefix(), block.GetPrefixLen().GetValue()))
	}
	if port := m.GetDestinationPort(); port != nil {
		add("port", portText(port.GetValue()))
	}
	add("sni", m.GetServerNames()...)
	add("transport", m.GetTransportProtocol())
	add("protocol", m.GetApplicationProtocols()...)
	return cmp.Or(strings.Join(tests, " "), "ALL")
}

func cidr(address string, bits uint32) string {
	if bits == 128 || bits == 32 && !strings.Contains(address, ":") {
		return address
	}
	return fmt.Sprintf("%s/%d", address, bits)
}

// ways has the paths through a tree of matches, by the name of the chain that each ends at.
type ways map[string][]string

func (w ways) follow(m *matcherv3.Matcher, before []string) {
	branch := func(then *matcherv3.Matcher_OnMatch, tests ...string) {
		path := slices.Concat(before, tests)
		var chain wrapperspb.StringValue
		if then.GetMatcher() != nil {
			w.follow(then.GetMatcher(), path)
		} else if then.GetAction().GetTypedConfig().UnmarshalTo(&chain) == nil {
			w[chain.Value] = append(w[chain.Value], cmp.Or(strings.Join(path, " "), "ALL"))
		}
	}
	tree := m.GetMatcherTree()
	input := inputName(tree.GetInput())
	for value, then := range tree.GetExactMatchMap().GetMap() {
		branch(then, input+"="+value)
	}
	for value, then := range tree.GetPrefixMatchMap().GetMap() {
		branch(then, input+"="+value+"*")
	}
	var byIP matcherv3.IPMatcher
	if tree.GetCustomMatch().GetTypedConfig().UnmarshalTo(&byIP) == nil {
		for _, match := range byIP.GetRangeMatchers() {
			var blocks []string
			for _, block := range match.GetRanges() {
				blocks = append(blocks, cidr(block.GetAddressPrefix(), block.GetPrefixLen().GetValue()))
			}
			branch(match.GetOnMatch(), input+"="+strings.Join(blocks, ","))
		}
	}
	for _, match := range m.GetMatcherList().GetMatchers() {
		branch(match.GetOnMatch(), predicate(match.GetPredicate()))
	}
	if m.GetMatcherType() == nil {
		branch(m.GetOnNoMatch())
	} else {
		branch(m.GetOnNoMatch(), "else")
	}
}

func predicate(p *matcherv3.Matcher_MatcherList_Predicate) string {
	list := func(of *matcherv3.Matcher_MatcherList_Predicate_PredicateList, word string) string {
		var parts []string
		for _, part := range of.GetPredicate() {
			parts = append(parts, predicate(part))
		}
		return "(" + strings.Join(parts, word) + ")"
	}
	switch {
	case p.GetOrMatcher() != nil:
		return list(p.GetOrMatcher(), " or ")
	case p.GetAndMatcher() != nil:
		return list(p.GetAndMatcher(), " and ")
	case p.GetNotMatcher() != nil:
		return "not " + predicate(p.GetNotMatcher())
	}
	test, value := p.GetSinglePredicate().GetValueMatch(), "?"
	switch test.GetMatchPattern().(type) {
	case *matcherv3.StringMatcher_Exact:
		value = test.GetExact()
	case *matcherv3.StringMatcher_Prefix:
		value = test.GetPrefix() + "*"
	case *matcherv3.StringMatcher_Suffix:
		value = "*" + test.GetSuffix()
	case *matcherv3.StringMatcher_Contains:
		value = "*" + test.GetContains() + "*"
	case *matcherv3.StringMatcher_SafeRegex:
		value = "~" + test.GetSafeRegex().GetRegex()
	}
	return inputName(p.GetSinglePredicate().GetInput()) + "=" + value
}

var inputNames = map[string]string{
	"DestinationIPInput": "ip", "DestinationPortInput": "port", "SourceIPInput": "source", "ServerNameInput": "sni",
	"TransportProtocolInput": "transport", "ApplicationProtocolInput": "protocol",
}

func inputName(input *xdscorev3.TypedExtensionConfig) string {
	var state inputsv3.FilterStateInput
	if input.GetTypedConfig().UnmarshalTo(&state) == nil {
		return state.GetKey()
	}
	return cmp.Or(inputNames[string(input.GetTypedConfig().MessageName().Name())], input.GetName())
}
