package gatewayapi

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file has what is particular to TLSRoutes and TCPRoutes, which pass whole connections on.

func isStream(kind string) bool { return kind == KindTLS || kind == KindTCP }

func streamChoice(kind string, route *spec) Choice {
	choice := Choice{Source: model.ID{Kind: kind, Key: route.age.Key}, Rule: &model.RouteRule{}}
	if len(route.rules) > 0 {
		choice.Rule = &route.rules[0]
	}
	return choice
}

// Split translates a TLSRoute or a TCPRoute on a service, or on a Gateway if parent is zero. Usable is as in
// [Routes.Route].
func (r *Routes) Split(
	ctx *krt.Context, choice Choice, parent model.ServiceRef, usable func(ir.Upstream) bool,
) *ir.Split {
	split := &ir.Split{Source: choice.Source}
	for _, backend := range choice.Rule.Backends {
		share := ir.Backend{Invalid: true, Weight: backend.Weight}
		if b := r.Backend(ctx, choice.Source, parent, backend.BackendRef); b.Reason == "" && usable(b.Upstream) {
			share.Upstream, share.Invalid = b.Upstream, false
		}
		split.Backends = append(split.Backends, share)
	}
	return split
}

func olderStream(older model.ID, hostname string) diag.Diagnostic {
	which := "connections"
	if hostname != AnyHost {
		which += " for " + hostname
	}
	return diag.New(diag.NeverMatches, diag.Warning, "This route gets no %s, because the older %s takes them all.",
		which, older).At("spec.parentRefs").WithRemedy("Put the backends in one route, with weights.").Quietly()
}

// chainWeight is how many matches a filter chain counts for.
const chainWeight = 16

// carries reports whether a kind of route can apply to a service's port.
func carries(port model.ServicePort, kind string) bool {
	switch traffic := port.Traffic(); kind {
	case KindTLS:
		return traffic == model.TLS
	case KindTCP:
		return traffic.Opaque() || traffic == model.Undeclared
	default:
		return !traffic.Opaque()
	}
}

// Streams returns the routes that a service's own namespace has for the connections to one of its ports: a TLSRoute for
// each server name, and under [AnyHost] the route for the rest, if there is one.
func (r *Routes) Streams(
	ctx *krt.Context, service model.ServiceRef, port model.ServicePort,
) (choices map[string]Choice) {
	for _, k := range [...]kind{r.tls, r.tcp} {
		admitted, _ := k.admitted.Fetch(ctx, attachment{service, service.Key.Namespace})
		for host, route := range streamWinners(k.name, admitted.routes, service, port) {
			if choices == nil {
				choices = map[string]Choice{}
			}
			if _, taken := choices[host]; !taken {
				choices[host] = streamChoice(k.name, route)
			}
		}
	}
	return choices
}

// streamWinners has the oldest route for each hostname on a port.
func streamWinners(kind string, routes []*spec, service model.ServiceRef, port model.ServicePort) map[string]*spec {
	if len(routes) == 0 || !carries(port, kind) {
		return nil
	}
	winners := map[string]*spec{}
	for _, route := range slices.Backward(routes) {
		if route.covers(PortOf(service, port)) {
			for _, host := range orAnyHost(route.hostnames) {
				winners[host] = route
			}
		}
	}
	return winners
}

func orAnyHost(hostnames []string) []string {
	if hostnames == nil {
		return []string{AnyHost}
	}
	return hostnames
}

// streamShadows reports the routes on a service that lose a hostname to an older one.
func streamShadows(kind string, routes []*spec, service endpoints.Service) map[model.Key][]diag.Diagnostic {
	found := map[model.Key][]diag.Diagnostic{}
	for _, port := range service.Ports[:min(len(service.Ports), limit.WaypointPorts)] {
		winners := streamWinners(kind, routes, service.Ref, port)
		for _, route := range routes {
			if winners == nil || found[route.age.Key] != nil || !route.covers(PortOf(service.Ref, port)) {
				continue
			}
			for _, host := range orAnyHost(route.hostnames) {
				if older := winners[host]; older != route {
					found[route.age.Key] = []diag.Diagnostic{
						olderStream(model.ID{Kind: kind, Key: older.age.Key}, host),
					}
					break
				}
			}
		}
	}
	return found
}
