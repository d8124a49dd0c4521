package ingress

import (
	"slices"
	"sync"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/telemetry"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file gathers the policies that apply at a listener: those that target its Gateway, and those that apply to the
// proxy's pod by their namespace and selector. One that targets another Gateway on the same proxy does not. At a server
// of Istio's Gateway, the Gateway that counts is the one in the pod's labels, if there is one.

// guards has those of one Gateway on one proxy.
type guards struct {
	proxy           ir.Proxy
	paths           ir.PathNormalization
	authentications []*istioapi.Authentication
	tokens          []istioapi.JWTRule
	// policies is read only when it is needed, so that an edit of a policy does not touch an HTTP listener.
	policies func() []*authz.Policy
	// custom has the CUSTOM ones among them.
	custom    []*authz.Policy
	providers istioapi.Providers
	// observe returns the logs and the tracing of a chain, which may have verified its client.
	observe func(verified bool) []ir.Filter
	// extensions returns those of a port of the pod.
	extensions func(port uint16) []ir.Extension
	// metrics is nil if nothing is counted.
	metrics func() *ir.Metrics
	streams map[ir.EdgeRules]ir.Authorization
}

func asTarget(gateway model.Key) []attach.Target {
	return []attach.Target{{Kind: attach.KindGateway, Key: gateway}}
}

// placeOf is where one Gateway is served on a proxy.
func placeOf(p ir.Proxy, gateway model.Key) attach.Place {
	return attach.Place{Pod: krt.Scoped{Scope: p.Namespace, Labels: p.Labels}, Gateway: gateway}
}

// guardedAlike reports whether the same policies target two Gateways, so that one chain can serve both.
func (t *Translator) guardedAlike(ctx *krt.Context, a, b model.Key) bool {
	return a == b || t.from.Extensions.SameOn(ctx, a, b) &&
		slices.Equal(t.from.Policies.OnTargets(ctx, asTarget(a)), t.from.Policies.OnTargets(ctx, asTarget(b))) &&
		slices.Equal(t.from.Authentications.OnTargets(ctx, asTarget(a)),
			t.from.Authentications.OnTargets(ctx, asTarget(b)))
}

func (t *Translator) guards(ctx *krt.Context, p ir.Proxy, gateway model.Key) *guards {
	targets, pod := asTarget(gateway), placeOf(p, gateway).Pod
	g := &guards{
		proxy: p, paths: istioapi.Paths(t.from.Settings.Fetch(ctx).PathNormalization),
		authentications: t.from.Authentications.AtGateway(ctx, targets, pod),
		policies: sync.OnceValue(func() []*authz.Policy {
			return append(t.from.Policies.AtGateway(ctx, targets, pod),
				t.from.Policies.Observed.AtGateway(ctx, targets, pod)...)
		}),
		custom: t.from.Policies.Custom.AtGateway(ctx, targets, pod), providers: t.from.Upstreams.Authorizers(ctx),
		extensions: func(port uint16) []ir.Extension { return t.from.Extensions.At(ctx, placeOf(p, gateway), port) },
		streams:    map[ir.EdgeRules]ir.Authorization{},
	}
	g.tokens = t.from.Upstreams.JWTRules(ctx, p.Gateway(), g.authentications)
	g.observe = func(verified bool) []ir.Filter {
		return t.from.Telemetry.Filters(ctx,
			telemetry.Chain{Proxy: p, Place: placeOf(p, gateway), JWTRules: g.tokens, Verified: verified})
	}
	for _, rule := range g.tokens {
		if rule.Remote != nil {
			rule.Remote.Upstream.Outbound = true
		}
	}
	g.metrics = sync.OnceValue(func() *ir.Metrics {
		return t.from.Telemetry.Metrics(ctx, telemetry.Chain{Proxy: p, Place: placeOf(p, gateway), JWTRules: g.tokens})
	})
	return g
}

// http takes a server if VirtualServices can add to the table, and otherwise nil. The chain then has the filters that
// any of their routes may need, so that no edit of a route changes the listener.
func (g *guards) http(table string, rules ir.EdgeRules, server *Server) *ir.EdgeHTTP {
	filters := istioapi.JWTFilters(g.tokens)
	if server != nil && len(filters) == 1 {
		filters = append(filters, ir.RouteAgain{})
	}
	filters = append(filters, ir.Authorization{Apart: rules}, ir.CORS{})
	filters = append(filters, g.providers.Filters(g.custom, rules)...)
	filters = append(filters, extension.ForRequests(g.extensions(rules.Port), true)...)
	if server != nil {
		filters = append(filters, ir.Fault{})
	}
	if server != nil && server.GRPCWeb {
		filters = append(filters, ir.GRPCWeb{})
	}
	if metrics := g.metrics(); metrics != nil {
		filters = append(filters, *metrics)
	}
	filters = append(filters, g.observe(rules.Verified)...)
	return &ir.EdgeHTTP{Table: table, Filters: ir.InOrder(filters), Paths: g.paths, Forwarding: g.proxy.Edge.Forwarding}
}

func (g *guards) authorizer(enforcer istioapi.Enforcer, key ir.EdgeRules) *istioapi.Authorizer {
	a := &istioapi.Authorizer{
		Enforcer: enforcer, Port: key.Port, Edge: true, Verified: key.Verified, Providers: g.providers,
	}
	a.AddAll(g.policies(), g.authentications)
	return a
}

// connections returns the rules of a chain that reads no HTTP. The chains of one port all have TLS, or none does.
func (g *guards) connections(hasTLS bool, key ir.EdgeRules) ir.Authorization {
	if rules, done := g.streams[key]; done {
		return rules
	}
	enforcer := istioapi.TCP
	if hasTLS {
		enforcer = istioapi.TLS
	}
	a := g.authorizer(enforcer, key)
	if slices.ContainsFunc(g.tokens, func(rule istioapi.JWTRule) bool { return rule.Required }) {
		a.Refuse("a token is needed", model.ID{}, ir.Always)
	}
	extension.RefuseConnections(g.extensions(key.Port), a)
	g.streams[key] = a.Result()
	return g.streams[key]
}

// Authorization returns the rules that [ir.Authorization.Apart] stands for, given the listeners on their port. Rules
// that no listener has any more admit nothing, on the connections that are still draining.
func (t *Translator) Authorization(
	ctx *krt.Context, p ir.Proxy, key ir.EdgeRules, listeners []*gatewayapi.Listener,
) ir.Authorization {
	if key.OfProxy {
		return t.guards(ctx, p, p.Gateway()).authorizer(istioapi.HTTP, key).Result()
	}
	var served []attach.Target
	for _, l := range listeners {
		if rulesOf(l, key.Port).Gateway == key.Gateway && !slices.Contains(served, asTarget(l.Gateway)[0]) {
			served = append(served, asTarget(l.Gateway)...)
		}
	}
	if served == nil {
		return ir.Authorization{DefaultDeny: true}
	}
	a := t.guards(ctx, p, served[0].Key).authorizer(istioapi.HTTP, key)
	// Gateways that share a chain enforce the same policies. Each may have its own that only log.
	observed := t.from.Policies.Observed
	for _, policy := range observed.OnTargets(ctx, served)[len(observed.OnTargets(ctx, served[:1])):] {
		a.Add(policy)
	}
	return a.Result()
}

func rulesOf(l *gatewayapi.Listener, port uint16) ir.EdgeRules {
	key := ir.EdgeRules{Port: port, Verified: l.TLS.Verifies()}
	if l.Family() == gatewayapi.ProtocolTLS {
		key.Gateway = l.Gateway
	}
	return key
}

func (s *Server) rules() ir.EdgeRules {
	return ir.EdgeRules{OfProxy: true, Port: s.Seat.Socket.Port(), Verified: s.TLS.Verifies()}
}

// gatewaysOn lists the Gateways whose policies apply somewhere on a proxy.
func (t *Translator) gatewaysOn(ctx *krt.Context, p ir.Proxy) (gateways []model.Key) {
	if served, _ := t.IstioGateways(ctx, p); len(served) > 0 {
		gateways = append(gateways, p.Gateway())
	}
	for _, site := range t.Sites(ctx, p) {
		gateways = append(gateways, site.Key)
	}
	return gateways
}

// FilterUpstreams has those that the filters of a gateway call, such as key servers.
func (t *Translator) FilterUpstreams(ctx *krt.Context, p ir.Proxy) (servers []ir.Upstream) {
	for _, gateway := range t.gatewaysOn(ctx, p) {
		servers = append(servers, ir.UpstreamsOf(t.guards(ctx, p, gateway).http("", ir.EdgeRules{}, nil).Filters)...)
	}
	return append(servers, t.listenerLogs(ctx, p, nil).Upstreams()...)
}
