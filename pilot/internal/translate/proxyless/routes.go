package proxyless

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// RoutesKey is all that a client's route table depends on, beside the mesh's objects.
type RoutesKey struct {
	upstream ir.Upstream
	// author is the namespace whose routes apply.
	author string
	// caller is zero unless a VirtualService has rules for it.
	caller krt.Scoped
}

// RoutesKey reduces a client to what matters for the routes of u.
func (t *Translator) RoutesKey(ctx *krt.Context, client ir.Client, u ir.Upstream) RoutesKey {
	key := RoutesKey{upstream: u, author: t.from.Routes.Author(ctx, t.parent(ctx, u), client.Namespace)}
	if caller := t.Identify(ctx, client).caller(); u.Service != (model.ServiceRef{}) &&
		len(t.virtualServices(ctx, u, caller)) > 0 {
		key.caller = caller
	}
	return key
}

func (t *Translator) parent(ctx *krt.Context, u ir.Upstream) gatewayapi.Port {
	port, _ := t.from.Endpoints.Service(ctx, u.Service).Port(u.Port)
	return gatewayapi.Port{Service: u.Service, Number: u.Port, Name: port.Name}
}

// RouteTable has the routes of one port, cut down to what gRPC can apply. The Gateway API's go before a
// VirtualService. It serves every host, since the listener has already chosen the service.
func (t *Translator) RouteTable(ctx *krt.Context, key RoutesKey) (_ ir.RouteTable, notes []diag.Diagnostic) {
	parent := t.parent(ctx, key.upstream)
	table, routed := t.from.Routes.Table(ctx, parent, key.author)
	var routes []ir.Route
	for _, choice := range table {
		written := t.from.Routes.Route(ctx, choice, parent, func(ir.Upstream) bool { return true })
		match, possible := callMatch(written.Match)
		if !possible {
			continue
		}
		route := ir.Route{Source: written.Source, Match: match, Status: http.StatusServiceUnavailable}
		skipped, fatal := diagnoseFilters(choice)
		if written.Forward != nil && !fatal {
			route.Forward, route.Status = callForward(written.Forward), 0
		}
		routes, notes = append(routes, route), append(notes, skipped...)
	}
	if key.caller != (krt.Scoped{}) {
		if found := t.virtualServices(ctx, key.upstream, key.caller); routed {
			notes = append(notes, passedOver(found, key.upstream, "an HTTPRoute or a GRPCRoute")...)
		} else if len(found) > 0 {
			routes, notes = t.virtualRoutes(ctx, found[0], key)
			routed, notes = true, append(notes, passedOver(found[1:], key.upstream, found[0].Key.String())...)
		}
	}
	rest := ir.Route{Match: ir.AnyRequest, Status: http.StatusNotFound}
	if !routed {
		rest = ir.Route{Match: ir.AnyRequest, Forward: ir.ForwardTo(key.upstream)}
	}
	return ir.RouteTable{
		VirtualHosts: []ir.VirtualHost{{Hostnames: []string{"*"}, Routes: append(routes, rest)}},
	}, notes
}

// skippableFilters leave a call's destination and admission as they are.
var skippableFilters = []string{"RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror", "CORS"}

// diagnoseFilters reports a rule's filters, none of which gRPC applies, and whether its calls must fail for that.
func diagnoseFilters(choice gatewayapi.Choice) (notes []diag.Diagnostic, fatal bool) {
	const cannot = "Proxyless gRPC cannot apply the %s filter, "
	for _, filter := range choice.Rule.Filters.Types {
		if !slices.Contains(skippableFilters, filter) {
			return append(notes,
				warning(choice.Source, cannot+"so the calls that its rule matches fail.", filter)), true
		}
		notes = append(notes, warning(choice.Source, cannot+"and sends calls on without it.", filter))
	}
	return notes, false
}

func callForward(written *ir.Forward) *ir.Forward {
	out := &ir.Forward{
		Backends: callBackends(written.Backends), Timeout: written.Timeout,
		InvalidStatus: http.StatusServiceUnavailable,
	}
	if written.Retry != nil { // Nothing is retried, so the limit on one attempt limits the call too.
		out.Timeout = cmp.Or(written.Retry.AttemptTimeout, written.Timeout)
	}
	return out
}

// callBackends has each upstream once. Not every client adds up the weights of a cluster that is listed twice.
func callBackends(written []ir.Backend) (backends []ir.Backend) {
	places := map[ir.Upstream]int{}
	for _, backend := range written {
		if i, listed := places[backend.Upstream]; listed {
			backends[i].Weight += backend.Weight
		} else {
			backend.Headers, places[backend.Upstream] = nil, len(backends)
			backends = append(backends, backend)
		}
	}
	return backends
}

// methodPath is a path that names one method, so that nothing lies below it.
var methodPath = regexp.MustCompile(`^/[^/]+/[^/]+$`)

// callMatch reports false if m holds for no call. Each is a POST to /<service>/<method>, with no query.
func callMatch(m ir.RouteMatch) (ir.RouteMatch, bool) {
	out := ir.RouteMatch{Path: m.Path}
	for _, header := range m.Headers {
		if header.Name != ":method" {
			out.Headers = append(out.Headers, header)
		} else if header.Value != http.MethodPost {
			return out, false
		}
	}
	switch {
	case m.Path.Kind != ir.MatchPathPrefix:
	case methodPath.MatchString(m.Path.Value):
		out.Path = ir.Exact(m.Path.Value)
	default:
		out.Path = ir.Prefix(m.Path.Value + "/")
	}
	return out, len(m.Query) == 0
}
