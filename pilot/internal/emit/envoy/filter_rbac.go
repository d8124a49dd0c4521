package envoy

import (
	"slices"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	networkrbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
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

// rbacStage is one of the RBAC filters of an HTTP chain. Its text ends the filter's name, and has no dot.
type rbacStage string

// Every chain has these, in this order. The others are in filter_extauthz.go.
const (
	stageAudit rbacStage = "LOG"
	stageDeny  rbacStage = "DENY"
	stageAllow rbacStage = "ALLOW"
)

func (s rbacStage) filterName() string { return httpVerdicts + "." + string(s) }

// addAuthorization adds each filter even if it has no rules, so that a route table can give it some.
func addAuthorization(f ir.Authorization, c *httpChain) {
	for _, stage := range []rbacStage{stageAudit, stageDeny, stageAllow} {
		c.addStage(stage, f)
	}
}

func (c *httpChain) addStage(stage rbacStage, f ir.Authorization) {
	if f.Apart != (ir.EdgeRules{}) {
		c.HttpFilters = append(c.HttpFilters, rulesApart(RulesName{f.Apart, stage}))
		return
	}
	settings := stage.settings(f)
	// The names of statistics come from here, and those of metadata from the route table.
	settings.RulesStatPrefix, settings.ShadowRulesStatPrefix = stage.prefixes()
	c.add(stage.filterName(), settings)
}

// overrideAuthorization leaves alone the filters that it has no rules for, except the one for ALLOW. It turns that off.
func overrideAuthorization(f ir.Authorization, into overrides) {
	into[stageAllow.filterName()] = resource.Pack(&httprbacv3.RBACPerRoute{})
	stages := []rbacStage{stageDryCustom, stageAudit, stageDeny, stageAllow}
	for _, check := range f.Checks {
		stages = append(stages, stageOf(check.Provider))
	}
	for _, stage := range stages {
		if settings := stage.settings(f); settings.GetRules() != nil || settings.GetShadowRules() != nil {
			into[stage.filterName()] = resource.Pack(&httprbacv3.RBACPerRoute{Rbac: settings})
		}
	}
}

// prefixes are those of the verdicts of its rules, and of its shadow rules.
func (s rbacStage) prefixes() (enforced, shadow string) {
	switch s {
	case stageAudit:
		return auditPrefix, allowingPrefix
	case stageDeny:
		return "", dryDenyPrefix
	case stageAllow:
		return "", dryAllowPrefix
	case stageDryCustom:
		return "", dryCustomPrefix
	}
	return customPrefix, customPrefix
}

func (s rbacStage) settings(f ir.Authorization) *httprbacv3.RBAC {
	out := &httprbacv3.RBAC{}
	switch s {
	case stageAudit:
		out.Rules, out.ShadowRules = matching(rbacv3.RBAC_LOG, f.Observed.Audit), allowingPolicies(f.Policies)
	case stageDeny:
		out.Rules = refuseUnchecked(matching(rbacv3.RBAC_DENY, f.Deny), f.Checks)
		out.ShadowRules = matching(rbacv3.RBAC_DENY, f.Observed.Deny)
	case stageAllow:
		if out.ShadowRules = dryAllow(f); f.DefaultDeny {
			out.Rules = xdsproto.Rules(rbacv3.RBAC_ALLOW, f.Allow, callerTest)
		}
	case stageDryCustom:
		out.ShadowRules = matching(rbacv3.RBAC_DENY, f.Observed.Custom)
	default:
		for _, check := range f.Checks {
			if stageOf(check.Provider) == s {
				out.Rules, out.ShadowRules = circumstances(check), matching(rbacv3.RBAC_DENY, check.Rules)
			}
		}
	}
	enforced, shadow := s.prefixes()
	if out.GetRules() != nil {
		out.RulesStatPrefix = enforced
	}
	if out.GetShadowRules() != nil {
		out.ShadowRulesStatPrefix = shadow
	}
	return out
}

// matching is nil for no rules.
func matching(action rbacv3.RBAC_Action, rules []ir.Rule) *rbacv3.RBAC {
	if len(rules) == 0 {
		return nil
	}
	return xdsproto.Rules(action, rules, callerTest)
}

// dryAllow is what the ALLOW rules would be, if the dry runs among them were enforced. It is nil if there are none.
func dryAllow(f ir.Authorization) *rbacv3.RBAC {
	if len(f.Observed.Allowing) == 0 {
		return nil
	}
	return xdsproto.Rules(rbacv3.RBAC_ALLOW, slices.Concat(f.Observed.Allow, f.Allow), callerTest)
}

// allowingPolicies has one rule, which always matches, and whose name lists the ALLOW policies. Envoy has no name to
// give for a request that none of them matches.
func allowingPolicies(policies []ir.Policy) *rbacv3.RBAC {
	names := allowingNames(policies)
	if names == "" {
		return nil
	}
	return matching(rbacv3.RBAC_ALLOW, []ir.Rule{{Name: names, Caller: ir.Always, Call: ir.Always}})
}

// connectionRules has the network filters for all but CUSTOM policies. A filter for connections reports only the
// verdicts of its shadow rules, so AUDIT has its rules twice.
func connectionRules(statPrefix string, f ir.Authorization) (filters []*listenerv3.Filter) {
	deny, allow := xdsproto.RBAC(f, callerTest)
	audit := matching(rbacv3.RBAC_LOG, f.Observed.Audit)
	for _, stage := range []struct {
		rules, shadow *rbacv3.RBAC
		prefix        string
	}{
		{nil, matching(rbacv3.RBAC_DENY, f.Observed.Custom), dryCustomPrefix},
		{audit, audit, auditPrefix},
		{nil, allowingPolicies(f.Policies), allowingPrefix},
		{deny, matching(rbacv3.RBAC_DENY, f.Observed.Deny), dryDenyPrefix},
		{allow, dryAllow(f), dryAllowPrefix},
	} {
		settings := &networkrbacv3.RBAC{StatPrefix: statPrefix, Rules: stage.rules, ShadowRules: stage.shadow}
		if stage.shadow != nil {
			settings.ShadowRulesStatPrefix = stage.prefix
		} else if stage.rules == nil {
			continue
		}
		filters = append(filters, xdsproto.NetworkFilter(tcpVerdicts, settings))
	}
	return filters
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
