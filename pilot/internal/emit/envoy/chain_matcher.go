package envoy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file writes the tree of matches that picks a connection's filter chain.

func toChain(name string) *xdsmatcherv3.Matcher_OnMatch {
	action := typedExtension(wrapperspb.String(name))
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{Action: action}}
}

func toMatcher(m *xdsmatcherv3.Matcher) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{Matcher: m}}
}

// choose matches nothing if the test fails and otherwise is nil. Envoy then goes on with the match that came before.
func choose(test *predicate, then, otherwise *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	list := &xdsmatcherv3.Matcher_MatcherList{
		Matchers: []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher{{Predicate: test, OnMatch: then}},
	}
	return toMatcher(&xdsmatcherv3.Matcher{
		MatcherType: &xdsmatcherv3.Matcher_MatcherList_{MatcherList: list}, OnNoMatch: otherwise,
	})
}

func byValue(
	input proto.Message, cases map[string]*xdsmatcherv3.Matcher_OnMatch, otherwise *xdsmatcherv3.Matcher_OnMatch,
) *xdsmatcherv3.Matcher_OnMatch {
	tree := &xdsmatcherv3.Matcher_MatcherTree{
		Input: typedExtension(input),
		TreeType: &xdsmatcherv3.Matcher_MatcherTree_ExactMatchMap{
			ExactMatchMap: &xdsmatcherv3.Matcher_MatcherTree_MatchMap{Map: cases},
		},
	}
	return toMatcher(&xdsmatcherv3.Matcher{
		MatcherType: &xdsmatcherv3.Matcher_MatcherTree_{MatcherTree: tree}, OnNoMatch: otherwise,
	})
}

// byAddress tries the longest block of a lookup first, equal ones in order, and then next, which may be nil.
func byAddress(lookup []ir.AddressMatch, written Destinations, next *xdsmatcherv3.Matcher) *xdsmatcherv3.Matcher {
	ranges := xdsproto.Each(lookup, func(match ir.AddressMatch) *xdsmatcherv3.IPMatcher_IPRangeMatcher {
		choice := written[match.Destination].choice
		if match.Destination == nil {
			choice = toChain(refused)
		}
		if match.CallerNamespace != "" {
			part := &xdsmatcherv3.StringMatcher_Contains{Contains: "/ns/" + match.CallerNamespace + "/sa/"}
			inNamespace := hasText(&inputsv3.FilterStateInput{Key: peerIdentity},
				&xdsmatcherv3.StringMatcher{MatchPattern: part})
			choice = choose(inNamespace, choice, nil)
		}
		return &xdsmatcherv3.IPMatcher_IPRangeMatcher{Ranges: cidrRanges(match.Blocks...), OnMatch: choice}
	})
	m := &xdsmatcherv3.Matcher{
		MatcherType: &xdsmatcherv3.Matcher_MatcherTree_{MatcherTree: &xdsmatcherv3.Matcher_MatcherTree{
			Input: typedExtension(&inputsv3.DestinationIPInput{}),
			TreeType: &xdsmatcherv3.Matcher_MatcherTree_CustomMatch{
				CustomMatch: typedExtension(&xdsmatcherv3.IPMatcher{RangeMatchers: ranges}),
			},
		}},
	}
	if next != nil {
		m.OnNoMatch = toMatcher(next)
	}
	return m
}

// byServerName tries the exact names first, then the wildcards from the longest, and then "*". It closes the rest.
func byServerName(cases map[string]*xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	choice, exact := cmp.Or(cases["*"], toChain(refused)), map[string]*xdsmatcherv3.Matcher_OnMatch{}
	var wildcards []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(cases), longestFirst) {
		if suffix, wild := strings.CutPrefix(name, "*"); !wild {
			exact[name] = cases[name]
		} else if suffix != "" {
			wildcards = append(wildcards, &xdsmatcherv3.Matcher_MatcherList_FieldMatcher{
				Predicate: hasText(&inputsv3.ServerNameInput{}, textMatch(ir.Suffix(suffix))), OnMatch: cases[name],
			})
		}
	}
	if wildcards != nil {
		list := &xdsmatcherv3.Matcher_MatcherList_{MatcherList: &xdsmatcherv3.Matcher_MatcherList{Matchers: wildcards}}
		choice = toMatcher(&xdsmatcherv3.Matcher{MatcherType: list, OnNoMatch: choice})
	}
	if len(exact) == 0 {
		return choice
	}
	return byValue(&inputsv3.ServerNameInput{}, exact, choice)
}

// asMatcher is a tree that makes one choice.
func asMatcher(choice *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher {
	return cmp.Or(choice.GetMatcher(), &xdsmatcherv3.Matcher{OnNoMatch: choice})
}
