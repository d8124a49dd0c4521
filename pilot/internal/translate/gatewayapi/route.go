// Package gatewayapi translates the Gateway API into parts of the IR, and gives each object its conditions. It does not
// know which proxy the parts are for.
//
// [Routes] has the routes on services' ports, in the API's order of precedence. [Gateways], in the files gateway*.go,
// has the listeners of ingress gateways and the routes on those. [BackendTLS] has the BackendTLSPolicies.
package gatewayapi

import (
	"cmp"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Table holds the choices for a request in order: the first that matches takes it, and with none it fails.
type Table []Choice

// Choice is one match of one rule.
type Choice struct {
	Source model.ID
	Match  model.RouteMatch
	Rule   *model.RouteRule
}

// The kinds of route.
const (
	KindHTTP = "HTTPRoute"
	KindGRPC = "GRPCRoute"
	KindTLS  = "TLSRoute"
	KindTCP  = "TCPRoute"
)

// Port is one port of a service or, if that is zero, of a Gateway.
type Port struct {
	Service model.ServiceRef
	Number  uint16
	Name    string
	// Secure means that requests come to it by HTTPS.
	Secure bool
}

// PortOf names a port of service.
func PortOf(service model.ServiceRef, port model.ServicePort) Port {
	return Port{Service: service, Number: port.Number, Name: port.Name}
}

func covers(p model.RouteParent, port Port) bool {
	return p.Service == port.Service && cmp.Or(p.Port, port.Number) == port.Number &&
		cmp.Or(p.PortName, port.Name) == port.Name
}

// Routes finds the routes on services.
type Routes struct {
	in        *model.Inputs
	mesh      *settings.Settings
	entries   *entries.Entries
	endpoints *endpoints.Endpoints
	grants    *attach.Grants
	// kinds is in order of precedence: on one port, routes of an earlier kind shut out those of a later one.
	kinds [2]kind
	// grpcSections has where GRPCRoutes shut out HTTPRoutes.
	grpcSections *krt.Collection[attachment, sections]
	tls, tcp     kind
	tlsByService *krt.Index[model.ServiceRef, model.Key, *model.BackendTLSPolicy]
}

// New adds the routes to the inputs' graph.
func New(
	in *model.Inputs, mesh *settings.Settings, external *entries.Entries, services *endpoints.Endpoints,
	grants *attach.Grants,
) *Routes {
	grpc, http := newKind(KindGRPC, in.GRPCRoutes.Collection, services), newKind(KindHTTP, in.HTTPRoutes.Collection,
		services)
	return &Routes{
		in, mesh, external, services, grants, [...]kind{grpc, http}, grpc.sections(),
		newKind(KindTLS, in.TLSRoutes.Collection, services), newKind(KindTCP, in.TCPRoutes.Collection, services),
		krt.NewIndex(in.BackendTLSPolicies.Collection, targetedServices),
	}
}

func (r *Routes) kindOf(route model.ID) kind {
	kinds := [...]kind{r.kinds[0], r.kinds[1], r.tls, r.tcp}
	return kinds[slices.IndexFunc(kinds[:], func(k kind) bool { return k.name == route.Kind })]
}

// Author returns the namespace whose routes govern the calls from one namespace to a port. Routes in the caller's
// namespace are for its calls alone, and replace those in the service's, which are for everyone.
func (r *Routes) Author(ctx *krt.Context, port Port, caller string) string {
	if _, own := r.attached(ctx, port, caller); len(own) > 0 {
		return caller
	}
	return port.Service.Key.Namespace
}

// Has reports whether a namespace has routes on a port.
func (r *Routes) Has(ctx *krt.Context, port Port, author string) bool {
	_, routes := r.attached(ctx, port, author)
	return len(routes) > 0
}

// Table merges the routes that one namespace has on a port. It reports false if there are none, and requests then
// go to the service itself.
func (r *Routes) Table(ctx *krt.Context, port Port, author string) (table Table, routed bool) {
	kind, routes := r.attached(ctx, port, author)
	// A choice is large, so it is their places that are sorted.
	type place struct {
		route *spec
		rule  *model.RouteRule
		match *model.RouteMatch
		order int
	}
	var places []place
	for _, route := range routes {
		for i := range route.rules {
			for j := range route.rules[i].Matches {
				places = append(places, place{route, &route.rules[i], &route.rules[i].Matches[j], len(places)})
			}
		}
	}
	// Ties stay with the older route, and then with the earlier rule.
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(slices.Compare(b.match.Rank[:], a.match.Rank[:]), a.order-b.order)
	})
	table = slices.Grow(table, len(places))
	for _, p := range places {
		table = append(table, Choice{model.ID{Kind: kind, Key: p.route.age.Key}, *p.match, p.rule})
	}
	return table, len(routes) > 0
}

// attached returns the routes that count on a port, oldest first.
func (r *Routes) attached(ctx *krt.Context, port Port, namespace string) (kind string, routes []*spec) {
	if !r.mesh.Discovers(ctx, namespace) {
		return "", nil
	}
	for _, k := range r.kinds {
		admitted, _ := k.admitted.Fetch(ctx, attachment{port.Service, namespace})
		for _, route := range admitted.routes {
			if route.covers(port) {
				routes = append(routes, route)
			}
		}
		if len(routes) > 0 {
			return k.name, routes
		}
	}
	return "", nil
}
