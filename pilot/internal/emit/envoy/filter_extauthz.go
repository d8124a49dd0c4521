package envoy

import (
	"net/http"
	"strconv"

	"github.com/cespare/xxhash/v2"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	extauthzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	headersv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	httpstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	networkauthzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/ext_authz/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkrbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	tcpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// For each provider, an RBAC filter marks the requests that its rules match, and ext_authz asks it about those.
//
// That alone would let two kinds of request pass unchecked. The rules travel apart from the listener, so a chain that
// is draining may lack the provider's filters. And ext_authz skips a request that has no route, though a later filter
// may give it one. So a filter between the two writes a receipt, which the filter for DENY rules demands:
//
//	RULE|ROUTED|VERSION
//
// RULE is the one that matched, if any. It starts with the provider's name, and may be left from an earlier provider.
// ROUTED says whether the request had a route. VERSION is a hash of the rules, since at a gateway the two RBAC filters
// do not change at the same instant.

const (
	// stageDryCustom has the dry runs of CUSTOM policies. It asks no provider.
	stageDryCustom rbacStage = "CUSTOM"

	routed, unrouted = "routed|", "unrouted|"
	// stillUnrouted ends the name of the rule for a request that was skipped, and has no route yet. Code that runs
	// after the DENY rules could give it one, so it is refused there, with the 404 that it would otherwise get.
	stillUnrouted = ":no-route"
)

func stageOf(p ir.AuthorizationProvider) rbacStage { return stageDryCustom + rbacStage("-"+p.ID) }

func receiptKey(p ir.AuthorizationProvider) string { return "mizzen.provider." + p.ID }

// ownRule holds for the name of one of a provider's rules, and for a receipt that has one.
func ownRule(p ir.AuthorizationProvider) ir.StringMatch { return ir.Prefix(p.Name + ":") }

func addExternalAuthorization(f ir.ExternalAuthorization, c *httpChain) {
	rules := ir.Authorization{Apart: f.Apart}
	if f.DryRuns {
		c.addStage(stageDryCustom, rules)
	}
	for _, p := range f.Providers {
		c.addStage(stageOf(p), rules)
		c.add("provider_receipt", &httpstatev3.Config{OnRequestHeaders: []*statev3.FilterStateValue{
			state(receiptKey(p), "envoy.string", httpCustom+"|"+httpVerdict+customPrefix+enforcedRule+")%"),
		}})
		if len(p.Removed) > 0 {
			c.add("provider_headers", removeForged(p))
		}
		c.add("envoy.filters.http.ext_authz", requestCheck(p))
		if p.RouteAgain && len(p.Removed) > 0 { // ext_authz does so only if the provider has set some header.
			addRouteAgain(ir.RouteAgain{}, c)
		}
	}
	if len(f.Providers) > 0 && f.Apart != (ir.EdgeRules{}) { // At a waypoint, every request has a route.
		c.LocalReplyConfig = &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
			Filter:     logIf("response.code_details.endsWith('" + stillUnrouted + "]')"),
			StatusCode: wrapperspb.UInt32(http.StatusNotFound), Body: inline(""),
		}}}
	}
}

func rulesVersion(check ir.Check) string {
	return strconv.FormatUint(xxhash.Sum64(resource.Marshal(nil, matching(rbacv3.RBAC_DENY, check.Rules))), 16)
}

// circumstances admits every request. The name of the rule that does so is the end of the receipt.
func circumstances(check ir.Check) *rbacv3.RBAC {
	version := rulesVersion(check)
	return &rbacv3.RBAC{Policies: map[string]*rbacv3.Policy{
		routed + version: onEveryCall(hasRoute()), unrouted + version: onEveryCall(negated(hasRoute())),
	}}
}

// refuseUnchecked adds to the DENY rules, which may be nil, those that demand receipts.
func refuseUnchecked(deny *rbacv3.RBAC, checks []ir.Check) *rbacv3.RBAC {
	if deny == nil && len(checks) > 0 {
		deny = xdsproto.Rules(rbacv3.RBAC_DENY, nil, callerTest)
	}
	for _, check := range checks {
		p := check.Provider
		receipt := func(m *matcherv3.StringMatcher) *rbacv3.Principal {
			inState := &matcherv3.FilterStateMatcher{
				Key: receiptKey(p), Matcher: &matcherv3.FilterStateMatcher_StringMatch{StringMatch: m},
			}
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_FilterState{FilterState: inState}}
		}
		marked := receipt(xdsproto.StringMatch(ownRule(p)))
		current := receipt(xdsproto.StringMatch(ir.Suffix("|" + rulesVersion(check))))
		skipped := receipt(&matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Contains{
			Contains: "|" + unrouted,
		}})
		deny.Policies[p.Name+":routed-after-the-check"] = onEveryCall(allOf(marked, skipped, hasRoute()))
		deny.Policies[p.Name+stillUnrouted] = onEveryCall(allOf(marked, skipped, negated(hasRoute())))
		for name, rule := range matching(rbacv3.RBAC_DENY, check.Unchecked).GetPolicies() {
			rule.Principals[0] = allOf(negated(current), negated(marked), rule.GetPrincipals()[0])
			deny.Policies[name+"/unchecked"] = rule
		}
	}
	return deny
}

// hasRoute tests for metadata that no route has. Inverted, that fails only if there is no route at all.
func hasRoute() *rbacv3.Principal {
	lacksKey := inMetadata("mizzen", "none",
		&matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}})
	lacksKey.Invert = true
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_SourcedMetadata{
		SourcedMetadata: &rbacv3.SourcedMetadata{
			MetadataMatcher: lacksKey, MetadataSource: rbacv3.MetadataSource_ROUTE,
		},
	}}
}

func negated(p *rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: p}}
}

func allOf(parts ...*rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: parts}}}
}

func onEveryCall(test *rbacv3.Principal) *rbacv3.Policy {
	return &rbacv3.Policy{
		Principals:  []*rbacv3.Principal{test},
		Permissions: []*rbacv3.Permission{{Rule: &rbacv3.Permission_Any{Any: true}}},
	}
}

func inMetadata(namespace, key string, value *matcherv3.ValueMatcher) *matcherv3.MetadataMatcher {
	return &matcherv3.MetadataMatcher{Filter: namespace, Value: value, Path: []*matcherv3.MetadataMatcher_PathSegment{
		{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key}},
	}}
}

// isMarked holds if one of a provider's rules has matched.
func isMarked(verdicts string, p ir.AuthorizationProvider) *matcherv3.MetadataMatcher {
	return inMetadata(verdicts, customPrefix+shadowRule, &matcherv3.ValueMatcher{
		MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: xdsproto.StringMatch(ownRule(p))},
	})
}

// removeForged takes the provider's own headers out of the requests that it is about to be asked about.
func removeForged(p ir.AuthorizationProvider) *matchingv3.ExtensionWithMatcher {
	removals := xdsproto.Each(p.Removed, func(name ir.StringMatch) *mutationv3.HeaderMutation {
		return &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_RemoveOnMatch_{
			RemoveOnMatch: &mutationv3.HeaderMutation_RemoveOnMatch{KeyMatcher: xdsproto.StringMatch(name)},
		}}
	})
	unmarked := &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{
		NotMatcher: hasText(&inputsv3.FilterStateInput{Key: receiptKey(p)}, textMatch(ownRule(p))),
	}}
	skip := &xdsmatcherv3.Matcher_OnMatch{
		OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{Action: typedExtension(&actionv3.SkipFilter{})},
	}
	return &matchingv3.ExtensionWithMatcher{
		XdsMatcher: asMatcher(choose(unmarked, skip, nil)),
		ExtensionConfig: &corev3.TypedExtensionConfig{
			Name: "envoy.filters.http.header_mutation",
			TypedConfig: resource.Pack(&headersv3.HeaderMutation{
				Mutations: &headersv3.Mutations{RequestMutations: removals},
			}),
		},
	}
}

func requestCheck(p ir.AuthorizationProvider) *extauthzv3.ExtAuthz {
	out := &extauthzv3.ExtAuthz{
		TransportApiVersion: corev3.ApiVersion_V3, FilterEnabledMetadata: isMarked(httpVerdicts, p),
		FailureModeAllow: p.FailOpen, StatusOnError: &typev3.HttpStatus{Code: typev3.StatusCode(p.StatusOnError)},
		ClearRouteCache: p.RouteAgain, AllowedHeaders: headerNames(p.Sent),
	}
	if p.Body.MaxBytes > 0 {
		out.WithRequestBody = &extauthzv3.BufferSettings{
			MaxRequestBytes: p.Body.MaxBytes, AllowPartialMessage: p.Body.Partial, PackAsBytes: p.Body.AsBytes,
		}
	}
	if p.GRPC {
		out.Services = &extauthzv3.ExtAuthz_GrpcService{GrpcService: providerService(p)}
		return out
	}
	added := xdsproto.Each(p.Added, func(h ir.AddedHeader) *corev3.HeaderValue {
		return &corev3.HeaderValue{Key: h.Name, Value: h.Value}
	})
	out.Services = &extauthzv3.ExtAuthz_HttpService{HttpService: &extauthzv3.HttpService{
		ServerUri: &corev3.HttpUri{
			Uri: "http://" + p.Upstream.Hostname, Timeout: durationpb.New(p.Timeout),
			HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: ClusterName(p.Upstream)},
		},
		PathPrefix: p.PathPrefix, AuthorizationRequest: &extauthzv3.AuthorizationRequest{HeadersToAdd: added},
		AuthorizationResponse: &extauthzv3.AuthorizationResponse{
			AllowedUpstreamHeaders: headerNames(p.ToBackend), AllowedClientHeaders: headerNames(p.ToCallerOnDeny),
			AllowedClientHeadersOnSuccess: headerNames(p.ToCallerOnAllow),
		},
	}}
	return out
}

// headerNames is nil for none.
func headerNames(names []ir.StringMatch) *matcherv3.ListStringMatcher {
	if len(names) == 0 {
		return nil
	}
	return &matcherv3.ListStringMatcher{Patterns: xdsproto.Each(names, xdsproto.StringMatch)}
}

func providerService(p ir.AuthorizationProvider) *corev3.GrpcService {
	service := grpcTo(p.Upstream)
	service.Timeout = durationpb.New(p.Timeout)
	return service
}

// connectionChecks has the network filters that ask providers. They act once the client has sent something.
func connectionChecks(statPrefix string, checks []ir.Check) (filters []*listenerv3.Filter) {
	for _, check := range checks {
		p := check.Provider
		filters = append(filters,
			xdsproto.NetworkFilter(tcpVerdicts, &networkrbacv3.RBAC{
				StatPrefix: statPrefix, ShadowRulesStatPrefix: customPrefix,
				ShadowRules: matching(rbacv3.RBAC_DENY, check.Rules),
			}),
			xdsproto.NetworkFilter("envoy.filters.network.ext_authz", &networkauthzv3.ExtAuthz{
				StatPrefix: statPrefix, TransportApiVersion: corev3.ApiVersion_V3, GrpcService: providerService(p),
				FailureModeAllow: p.FailOpen, FilterEnabledMetadata: isMarked(tcpVerdicts, p),
			}))
	}
	return filters
}

// maxEarlyData is how much of a client's bytes a proxy reads while it connects to the server.
const maxEarlyData = 64 << 10

// awaitChecks has a proxy connect to the server only when the client's first bytes have passed the filters. Otherwise
// the server could speak to a client that no provider has admitted.
func awaitChecks(proxy *tcpv3.TcpProxy, checks []ir.Check) {
	if len(checks) > 0 {
		proxy.UpstreamConnectMode = tcpv3.UpstreamConnectMode_ON_DOWNSTREAM_DATA
		proxy.MaxEarlyDataBytes = wrapperspb.UInt32(maxEarlyData)
	}
}

// checkedChains is [tcpFilterChains], with chains of their own for the connections that no provider is asked about. On
// those the server can still speak first.
func checkedChains(
	chain *ir.TCPChain, first []*listenerv3.Filter,
) ([]*listenerv3.FilterChain, *xdsmatcherv3.Matcher_OnMatch) {
	checked, toChecked := tcpFilterChains(chain, first)
	asks := chain.Authorization.Checked()
	if _, settled := asks.(ir.Constant); settled {
		return checked, toChecked
	}
	plain := *chain
	plain.Authorization.Checks = nil
	others, toOthers := tcpFilterChains(&plain, first)
	return append(checked, others...), choose(connectionTest(asks), toChecked, toOthers)
}
