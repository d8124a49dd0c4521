package gatewayapi

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file attaches routes to listeners, and groups them by hostname. An edit touches only the route's own hostnames.

// routeKey has a route's key and its kind.
type routeKey = krt.Part[model.Key, string]

// HostKey is one hostname at a listener. It may be a wildcard, or [AnyHost].
type HostKey struct {
	Gateway  model.Key
	Listener ListenerKey
	Hostname string
}

// Use is a service that the proxies of a Gateway send traffic to.
type Use struct {
	Gateway model.Key
	Service model.ServiceRef
}

// tenancy is one namespace's use of a Gateway.
type tenancy struct {
	gateway   model.Key
	namespace string
}

// attachedRoute is a route that names an ingress gateway.
type attachedRoute struct {
	*spec
	kind   string
	places []HostKey
	// verdicts has the condition Accepted for each of the route's OtherParents. It is zero for one that is not ours.
	verdicts []diag.Diagnostic
	// unmatched has the route's hostnames that none of its listeners has.
	unmatched []string
}

func (r *attachedRoute) equal(other *attachedRoute) bool {
	return r.spec.equal(other.spec) && slices.Equal(r.places, other.places) &&
		slices.Equal(r.verdicts, other.verdicts) && slices.Equal(r.unmatched, other.unmatched)
}

func (r *attachedRoute) id() model.ID { return model.ID{Kind: r.kind, Key: r.age.Key} }

// cost counts a route's matches once for each hostname that it has at a Gateway.
func (r *attachedRoute) cost(gateway model.Key) (total int) {
	for _, place := range r.places {
		if place.Gateway == gateway {
			total += r.weight
		}
	}
	return total
}

// Host is the routes for one hostname, oldest first.
type Host []*attachedRoute

// Table merges the HTTPRoutes and GRPCRoutes.
func (h Host) Table() Table {
	var table Table
	mixed := false
	for _, route := range h {
		mixed = mixed || route.kind != h[0].kind
		for i := range route.rules {
			for _, match := range route.rules[i].Matches {
				table = append(table, Choice{route.id(), match, &route.rules[i]})
			}
		}
	}
	rank := func(c *Choice) [5]int {
		if mixed { // Each kind has its own ranks, so a GRPCRoute is ranked as the HTTPRoute that it amounts to.
			return c.Match.HTTPRank()
		}
		return c.Match.Rank
	}
	slices.SortStableFunc(table, func(a, b Choice) int {
		first, second := rank(&a), rank(&b)
		return slices.Compare(second[:], first[:])
	})
	return table
}

// Stream returns the oldest TLSRoute or TCPRoute, which takes every connection.
func (h Host) Stream() Choice { return streamChoice(h[0].kind, h[0].spec) }

func (g *Gateways) findRoutes() {
	in := g.routes.in
	ofKind := func(kind string, routes *krt.Input[model.Key, *model.Route]) *krt.Collection[routeKey, *attachedRoute] {
		return krt.Expand(kind+"s on ingress gateways", routes.Collection, (*attachedRoute).equal,
			func(ctx *krt.Context, key model.Key, route *model.Route) map[string]*attachedRoute {
				if attached := g.attach(ctx, model.ID{Kind: kind, Key: key}, route); attached != nil {
					return map[string]*attachedRoute{kind: attached}
				}
				return nil
			})
	}
	g.attached = krt.Join("routes on ingress gateways", ofKind(KindHTTP, in.HTTPRoutes),
		ofKind(KindGRPC, in.GRPCRoutes), ofKind(KindTLS, in.TLSRoutes), ofKind(KindTCP, in.TCPRoutes))
	g.counts = krt.Group("routes by listener",
		indexPlaces(g.attached, func(_ routeKey, place HostKey) ListenerKey { return place.Listener }), krt.Same,
		func(_ *krt.Context, _ ListenerKey, routes iter.Seq2[routeKey, *attachedRoute]) (count int, _ bool) {
			for range routes {
				count++
			}
			return count, true
		})
	g.cutoffs = krt.Group("routes past a gateway's limit", indexPlaces(g.attached,
		func(key routeKey, place HostKey) tenancy {
			return tenancy{place.Gateway, key.Of.Namespace}
		}), krt.Same, cutoff)
	type placed = krt.Part[routeKey, HostKey]
	admitted := krt.Expand("routes by hostname", g.attached, krt.Same,
		func(ctx *krt.Context, _ routeKey, route *attachedRoute) map[HostKey]*attachedRoute {
			places, past := make(map[HostKey]*attachedRoute, len(route.places)), map[model.Key]bool{}
			for _, place := range route.places {
				if _, judged := past[place.Gateway]; !judged {
					past[place.Gateway] = g.pastLimit(ctx, route, place.Gateway)
				}
				if !past[place.Gateway] {
					places[place] = route
				}
			}
			return places
		})
	g.Hosts = krt.Group("hostnames at ingress gateways",
		krt.NewIndex(admitted, func(key placed, _ *attachedRoute) []HostKey { return []HostKey{key.Name} }),
		slices.Equal, func(_ *krt.Context, _ HostKey, routes iter.Seq2[placed, *attachedRoute]) (h Host, _ bool) {
			for _, route := range routes {
				h = append(h, route)
			}
			slices.SortFunc(h, compareRoutes)
			return h, true
		})
	g.findUses()
	g.findShadows()
}

func compareRoutes(a, b *attachedRoute) int {
	return cmp.Or(a.age.Compare(b.age), strings.Compare(a.kind, b.kind))
}

// indexPlaces files each route under something of each of its places.
func indexPlaces[I comparable](
	routes *krt.Collection[routeKey, *attachedRoute], of func(routeKey, HostKey) I,
) *krt.Index[I, routeKey, *attachedRoute] {
	return krt.NewIndex(routes, func(key routeKey, route *attachedRoute) (list []I) {
		seen := map[I]bool{}
		for _, place := range route.places {
			if at := of(key, place); !seen[at] {
				list, seen[at] = append(list, at), true
			}
		}
		return list
	})
}

// cutoff finds the age from which a namespace's routes are past its limit at a Gateway.
func cutoff(_ *krt.Context, t tenancy, routes iter.Seq2[routeKey, *attachedRoute]) (model.Age, bool) {
	cost := func(route *attachedRoute) int { return route.cost(t.gateway) }
	if first, past := limit.FirstPast(limit.GatewayMatches, routes, cost, compareRoutes); past {
		return first.age, true
	}
	return model.Age{}, false
}

func (g *Gateways) pastLimit(ctx *krt.Context, route *attachedRoute, gateway model.Key) bool {
	from, limited := g.cutoffs.Fetch(ctx, tenancy{gateway, route.age.Key.Namespace})
	return route.cost(gateway) > limit.GatewayMatches || limited && route.age.Compare(from) >= 0
}

// attach returns nil for a route that names none of our gateways.
func (g *Gateways) attach(ctx *krt.Context, id model.ID, route *model.Route) (r *attachedRoute) {
	places, matched := map[HostKey]bool{}, map[string]bool{}
	for i, ref := range route.OtherParents {
		p, ours := g.parents.Fetch(ctx, keyOfParent(ref.ID))
		if !ours || !g.routes.mesh.Discovers(ctx, id.Key.Namespace) {
			continue
		}
		if r == nil {
			r = &attachedRoute{
				spec: newSpec(id.Key, route), kind: id.Kind, verdicts: make([]diag.Diagnostic, len(route.OtherParents)),
			}
		}
		r.verdicts[i] = g.attachTo(ctx, id, route, ref, p, func(place HostKey, written string) {
			matched[written] = true
			if !places[place] && len(places) <= limit.GatewayMatches {
				r.places, places[place] = append(r.places, place), true
			}
		}).At("spec.parentRefs")
	}
	if r != nil && len(r.places) > 0 {
		r.unmatched = slices.DeleteFunc(slices.Clone(route.Hostnames), func(host string) bool { return matched[host] })
	}
	return r
}

// attachTo calls add with each place that a route gets by one reference, and the hostname of the route that gave it.
func (g *Gateways) attachTo(
	ctx *krt.Context, id model.ID, route *model.Route, ref model.OtherParent, p *parent, add func(HostKey, string),
) diag.Diagnostic {
	fail := func(reason gatewayv1.RouteConditionReason, cause, remedy string) diag.Diagnostic {
		return fails(accepted, reason, "This route has no effect on %s, because %s.", p.id, cause).WithRemedy(remedy)
	}
	if p.refused {
		return fail(gatewayv1.RouteReasonNoMatchingParent, "Gateway "+p.gateway.String()+" does not allow that set",
			"Allow the set's namespace in the Gateway's spec.allowedListeners.")
	}
	var named, ofKind, attached bool
	var allowed []string // The hostnames of the listeners that allow the route.
	for i := range p.listeners {
		l := &p.listeners[i]
		if cmp.Or(ref.Listener, l.Name) != l.Name || cmp.Or(ref.Port, l.Port) != l.Port {
			continue
		}
		named = true
		if kinds, _ := kindsOf(l); !slices.Contains(kinds, id.Kind) {
			continue
		}
		if ofKind = true; !g.admits(ctx, l.Namespaces, p.id.Key.Namespace, id.Key.Namespace) {
			continue
		}
		allowed = append(allowed, cmp.Or(l.Hostname, AnyHost))
		for _, written := range orAnyHost(route.Hostnames) {
			if common := intersect(cmp.Or(l.Hostname, AnyHost), written); common != "" {
				add(HostKey{p.gateway, ListenerKey{p.id, i}, common}, written)
				attached = true
			}
		}
	}
	switch {
	case !named:
		return fail(gatewayv1.RouteReasonNoMatchingParent, g.noSuchListener(ctx, id, ref, p),
			"Correct sectionName or port in spec.parentRefs.")
	case !ofKind:
		return fail(gatewayv1.RouteReasonNotAllowedByListeners, "no listener that it names takes the kind "+id.Kind,
			"Check the listener's protocol and allowedRoutes.kinds.")
	case allowed == nil:
		return fail(gatewayv1.RouteReasonNotAllowedByListeners,
			"no listener that it names allows routes from namespace "+id.Key.Namespace,
			"Allow the namespace in the listener's allowedRoutes.namespaces.")
	case !attached:
		return fail(gatewayv1.RouteReasonNoMatchingListenerHostname, fmt.Sprintf("it is for %s, and the listeners "+
			"that it names are for %s", cmp.Or(diag.Some(route.Hostnames), "no valid hostname"), diag.Some(allowed)),
			"Correct spec.hostnames, or add a listener.")
	}
	return holds(accepted, "The route is attached to "+p.id.String()+".")
}

// noSuchListener is the cause for a reference that names no listener. It lists only those that the route's namespace
// may use, since the route's owner may not be allowed to read the Gateway.
func (g *Gateways) noSuchListener(ctx *krt.Context, route model.ID, ref model.OtherParent, p *parent) string {
	cause := "there is no listener"
	if ref.Listener != "" {
		cause += fmt.Sprintf(" called %.253q", ref.Listener)
	}
	if ref.Port != 0 {
		cause += fmt.Sprint(" on port ", ref.Port)
	}
	var usable []string
	for i := range p.listeners {
		if l := &p.listeners[i]; g.admits(ctx, l.Namespaces, p.id.Key.Namespace, route.Key.Namespace) {
			usable = append(usable, fmt.Sprintf("%.253s (port %d)", l.Name, l.Port))
		}
	}
	return fmt.Sprintf("%s. Namespace %s may use %s", cause, route.Key.Namespace,
		cmp.Or(diag.Some(usable), "none of its listeners"))
}

// intersect returns the narrower of two hostnames, or nothing if neither covers the other.
func intersect(a, b string) string {
	switch {
	case Covers(a, b):
		return b
	case Covers(b, a):
		return a
	}
	return ""
}

func (g *Gateways) findUses() {
	type use = krt.Part[routeKey, Use]
	uses := krt.Expand("backends of routes on ingress gateways", g.attached, krt.Same,
		func(ctx *krt.Context, _ routeKey, route *attachedRoute) map[Use]struct{} {
			found := map[Use]struct{}{}
			for gateway, u := range g.upstreamsOf(ctx, route) {
				found[Use{gateway, u.Service}] = struct{}{}
			}
			return found
		})
	g.Uses = krt.Group("services behind ingress gateways",
		krt.NewIndex(uses, func(key use, _ struct{}) []Use { return []Use{key.Name} }), krt.Same,
		func(*krt.Context, Use, iter.Seq2[use, struct{}]) (struct{}, bool) { return struct{}{}, true })
}

func (g *Gateways) upstreamsOf(ctx *krt.Context, route *attachedRoute) iter.Seq2[model.Key, ir.Upstream] {
	var gateways []model.Key
	for _, place := range route.places {
		if !slices.Contains(gateways, place.Gateway) {
			gateways = append(gateways, place.Gateway)
		}
	}
	return func(yield func(model.Key, ir.Upstream) bool) {
		seen := map[model.BackendRef]bool{}
		for i := range route.rules {
			for _, ref := range References(&route.rules[i]) {
				if seen[ref] {
					continue
				}
				seen[ref] = true
				b := g.routes.Backend(ctx, route.id(), model.ServiceRef{}, ref)
				for _, gateway := range gateways {
					if b.Reason == "" && !yield(gateway, b.Upstream) {
						return
					}
				}
			}
		}
	}
}

// UpstreamsOf yields each Gateway that a route is attached to, with each port that the route has it send to.
func (g *Gateways) UpstreamsOf(ctx *krt.Context, id model.ID) iter.Seq2[model.Key, ir.Upstream] {
	if route, attached := g.attached.Fetch(ctx, keyOfParent(id)); attached {
		return g.upstreamsOf(ctx, route)
	}
	return func(func(model.Key, ir.Upstream) bool) {}
}
