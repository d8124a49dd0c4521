package waypoint

import (
	"maps"
	"net/http"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// RouteTable has the routes and the policies of one port of a service, or those of [ir.CalledWorkload]. For any other
// upstream it admits nothing.
func (t *Translator) RouteTable(ctx *krt.Context, w ir.Proxy, u ir.Upstream) ir.RouteTable {
	s := Served{w, u.Service}
	// The policies of a namespace that has left the mesh no longer count, and its waypoint may still have connections.
	if !t.from.Settings.Discovers(ctx, w.Namespace) || u.Subset != "" || !t.tablesFit(ctx, s.use()) {
		return ir.RouteTable{}
	}
	service := t.from.Endpoints.Service(ctx, s.Service)
	host := ir.VirtualHost{Hostnames: []string{"*"}}
	switch port, exists := service.Port(u.Port); {
	case exists:
		host.Routes = t.routes(ctx, s, service, u, port)
	case u == ir.CalledWorkload:
		host.Routes = []ir.Route{{Match: ir.AnyRequest, Forward: ir.ForwardTo(u)}}
	default:
		return ir.RouteTable{}
	}
	if upstream.ResolvesRequests(service) {
		host.Hostnames = []string{u.Hostname}
	}
	host.Filters = []ir.Filter{t.authorize(ctx, s.use(), istioapi.HTTP, u.Port).Result()}
	return ir.RouteTable{VirtualHosts: []ir.VirtualHost{host}}
}

// noRoute answers the requests that no rule matches.
var noRoute = ir.Route{Match: ir.AnyRequest, Status: http.StatusNotFound}

// routesRequests reports whether a port has HTTPRoutes or GRPCRoutes, which shut out VirtualServices.
func (t *Translator) routesRequests(ctx *krt.Context, service model.ServiceRef, port model.ServicePort) bool {
	return t.from.Routes.Has(ctx, gatewayapi.PortOf(service, port), service.Key.Namespace)
}

// routes takes the Gateway API's from the service's own namespace alone. A caller's could rewrite a request after
// policy had let it in, or send it elsewhere under the waypoint's identity.
func (t *Translator) routes(
	ctx *krt.Context, s Served, service endpoints.Service, own ir.Upstream, port model.ServicePort,
) []ir.Route {
	parent := gatewayapi.PortOf(s.Service, port)
	table, routed := t.from.Routes.Table(ctx, parent, s.Service.Key.Namespace)
	if !routed {
		if routes := t.routing(ctx, s, service, own.Hostname).routes(port.Number); len(routes) > 0 {
			return append(routes, noRoute)
		}
		forward := ir.ForwardTo(own)
		forward.Retry = gatewayapi.DefaultRetry()
		t.from.Upstreams.AddHashKeys(ctx, s.Proxy, forward)
		return []ir.Route{{Match: ir.AnyRequest, Forward: forward}}
	}
	routes := make([]ir.Route, 0, len(table)+1)
	for _, choice := range table {
		route := t.from.Routes.Route(ctx, choice, parent, func(backend ir.Upstream) bool {
			// A cluster that looks up each request's host goes wherever that says, which only its own route table
			// limits.
			limited := backend.Service == s.Service && choice.Rule.Filters.Rewrite.Hostname == ""
			return limited || !upstream.ResolvesRequests(t.from.Endpoints.Service(ctx, backend.Service))
		})
		if route.Forward != nil {
			t.from.Upstreams.AddHashKeys(ctx, s.Proxy, route.Forward)
		}
		routes = append(routes, route)
	}
	return append(routes, noRoute)
}

// splits translates the TCPRoutes and TLSRoutes on a port.
func (t *Translator) splits(
	ctx *krt.Context, service model.ServiceRef, port model.ServicePort,
) (rest *ir.Split, named []ir.NamedSplit) {
	choices := t.from.Routes.Streams(ctx, service, port)
	for _, host := range slices.Sorted(maps.Keys(choices)) {
		split := t.from.Routes.Split(ctx, choices[host], service, func(backend ir.Upstream) bool {
			return backend.Service == service || t.from.Upstreams.MayRouteTo(ctx, backend)
		})
		if host == gatewayapi.AnyHost {
			rest = split
		} else {
			named = append(named, ir.NamedSplit{ServerName: host, Split: split})
		}
	}
	return rest, named
}

// Upstreams has all that a waypoint needs a cluster for on behalf of a service, or of its workloads.
func (t *Translator) Upstreams(ctx *krt.Context, s Served) map[ir.Upstream]struct{} {
	if t.excess(ctx, s.use()) != "" {
		return nil
	}
	found := map[ir.Upstream]struct{}{}
	for _, u := range ir.UpstreamsOf(t.httpChain(ctx, s, ir.Upstream{}, model.ServicePort{}).Filters) {
		found[u] = struct{}{}
	}
	service := t.from.Endpoints.Service(ctx, s.Service)
	hosts := t.from.Upstreams.Hostnames(ctx, service)
	// Many rules have the same backends, and every route here is of one namespace.
	type reference struct {
		kind string
		model.BackendRef
	}
	resolved := map[reference]bool{}
	for _, host := range hosts {
		r := t.routing(ctx, s, service, host)
		for _, port := range service.Ports {
			found[ir.Upstream{Service: s.Service, Hostname: host, Port: port.Number}] = struct{}{}
			for to := range r.destinations(port) {
				if to.Cause == "" {
					found[to.Upstream] = struct{}{}
				}
			}
		}
	}
	for _, port := range service.Ports {
		table := slices.Collect(maps.Values(t.from.Routes.Streams(ctx, s.Service, port)))
		if !port.Traffic().Opaque() {
			requests, _ := t.from.Routes.Table(ctx, gatewayapi.PortOf(s.Service, port), s.Service.Key.Namespace)
			table = append(table, requests...)
		}
		for _, choice := range table {
			for _, ref := range gatewayapi.References(choice.Rule) {
				if resolved[reference{choice.Source.Kind, ref}] {
					continue
				}
				resolved[reference{choice.Source.Kind, ref}] = true
				if b := t.from.Routes.Backend(ctx, choice.Source, s.Service, ref); b.Reason == "" {
					found[b.Upstream] = struct{}{}
				}
			}
		}
	}
	return found
}
