package waypoint

import (
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// servicePort has no chain for a port that cannot be served.
func (t *Translator) servicePort(
	ctx *krt.Context, s Served, service endpoints.Service, host string, port model.ServicePort,
) ir.Port {
	out, traffic := ir.Port{Number: port.Number}, port.Traffic()
	u := ir.Upstream{Service: s.Service, Hostname: host, Port: port.Number}
	if service.Entry != nil && upstream.ReachesProxy(port) {
		return out
	}
	if upstream.ResolvesRequests(service) {
		if !traffic.Opaque() && upstream.FixesPort(host) {
			// The route table limits the hosts to the entry's.
			out.HTTP = t.httpChain(ctx, s, u, port,
				ir.ForwardProxy{Port: port.TargetNumber, Cache: upstream.DNSCache(s.Proxy, s.Service)})
		}
		return out
	}
	if !traffic.Opaque() {
		out.HTTP = t.httpChain(ctx, s, u, port)
	}
	if traffic.Opaque() || traffic == model.Undeclared {
		out.TCP = t.routedTCPChain(ctx, s, service, u, port)
	}
	return out
}

// routedTCPChain takes a port's TCPRoutes and TLSRoutes or, if it has none, its VirtualServices.
func (t *Translator) routedTCPChain(
	ctx *krt.Context, s Served, service endpoints.Service, u ir.Upstream, port model.ServicePort,
) *ir.TCPChain {
	rest, named := t.splits(ctx, s.Service, port)
	ruled := u // A chain has one set of timeouts. As in Istio, a VirtualService's first destination decides them.
	if rest == nil && named == nil {
		rest, named = t.routing(ctx, s, service, u.Hostname).splits(port)
		if rest != nil && len(rest.Backends) > 0 && !rest.Backends[0].Invalid {
			ruled = rest.Backends[0].Upstream
		}
	}
	policy, _ := t.from.Upstreams.TrafficPolicy(ctx, s.Proxy, ruled)
	chain := t.tcpChain(ctx, s, u, port, policy)
	chain.Split, chain.ByServerName, chain.ReadsServerName = rest, named, chain.ReadsServerName || len(named) > 0
	return chain
}

// httpChain leaves routes and policies to the route table of u.
func (t *Translator) httpChain(
	ctx *krt.Context, s Served, u ir.Upstream, port model.ServicePort, filters ...ir.Filter,
) *ir.HTTPChain {
	mesh := t.from.Settings.Fetch(ctx)
	// This admits nothing, until the route table says otherwise.
	filters = append(filters, ir.Authorization{DefaultDeny: true}, ir.CORS{})
	tokens := istioapi.JWTFilters(t.jwtRules(ctx, s.use()))
	filters = slices.Concat(filters, tokens, t.providerFilters(ctx, s.use()))
	if u.Service != (model.ServiceRef{}) {
		// This is there with no VirtualService too, so that adding a fault drains no connection.
		filters = append(filters, ir.Fault{})
		if len(tokens) == 1 &&
			t.routing(ctx, s, t.from.Endpoints.Service(ctx, s.Service), u.Hostname).testsClaims(u.Port) {
			filters = append(filters, ir.RouteAgain{})
		}
	}
	filters = append(filters, extension.ForRequests(t.from.Extensions.At(ctx, s.Place(), port.Number), false)...)
	if port.Traffic() == model.GRPCWeb {
		filters = append(filters, ir.GRPCWeb{})
	}
	if metrics := t.from.Telemetry.Metrics(ctx, t.observed(ctx, s, u)); metrics != nil {
		filters = append(filters, *metrics)
	}
	filters = append(filters, t.from.Telemetry.Filters(ctx, t.observed(ctx, s, u))...)
	return &ir.HTTPChain{
		Routes: u, Filters: ir.InOrder(filters), Paths: istioapi.Paths(mesh.PathNormalization),
		CloseDelay: mesh.WaypointFlushTimeout,
	}
}

func (t *Translator) tcpChain(
	ctx *krt.Context, s Served, u ir.Upstream, port model.ServicePort, policy *networkingapi.TrafficPolicy,
) *ir.TCPChain {
	authorizer := t.authorize(ctx, s.use(), enforcerOn(port), port.Number)
	// A server that goes by the headers from a token must not get a request that was not taken for HTTP.
	needsToken := func(rule istioapi.JWTRule) bool {
		return rule.Required || rule.SetsHeaders() && !port.Traffic().Opaque()
	}
	if slices.ContainsFunc(t.jwtRules(ctx, s.use()), needsToken) {
		authorizer.Refuse("a token is needed", model.ID{}, ir.Always)
	}
	extensions := t.from.Extensions.At(ctx, s.Place(), port.Number)
	extension.RefuseConnections(extensions, authorizer)
	chain := istioapi.TCPChain(policy)
	chain.Extensions = extension.ForConnections(extensions)
	chain.Upstream, chain.Metrics = u, t.from.Telemetry.Metrics(ctx, t.observed(ctx, s, u))
	chain.AccessLogs = t.from.Telemetry.Logs(ctx, t.observed(ctx, s, u)).Access
	chain.Authorization, chain.ReadsServerName = authorizer.Result(), authorizer.ReadsServerName
	return chain
}
