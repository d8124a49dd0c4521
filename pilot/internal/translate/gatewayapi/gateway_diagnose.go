package gatewayapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// DiagnoseGateway reports what an ingress gateway does not do as written. The conditions of its status come from
// [Site] and [Listener], so none of these is in one.
func (g *Gateways) DiagnoseGateway(ctx *krt.Context, key model.Key, gateway *model.Gateway) []diag.Diagnostic {
	site, ours := g.Sites.Fetch(ctx, key)
	if !ours {
		return nil
	}
	list := append(slices.Clone(site.Refused), site.ResolvedRefs)
	if gateway.Ingress.Sets.UnusedSelector {
		const field = "spec.allowedListeners.namespaces.selector"
		list = append(list, diag.NoEffect(field, field+" has no effect, because from is not Selector."))
	}
	if slices.Contains(gateway.IngressFields, "spec.defaultScope") {
		list = append(list, diag.NoEffect("spec.defaultScope", "spec.defaultScope has no effect.").
			WithRemedy("Name this Gateway in the parentRefs of each route."))
	}
	if len(gateway.Ingress.Clients) > 0 {
		all, _ := g.Listeners.Fetch(ctx, key)
		list = append(list, diagnoseClientChecks(gateway.Ingress.Clients, all)...)
	}
	return problemsOnly(append(list, g.diagnoseListeners(ctx, model.ID{Kind: KindGateway, Key: key})...))
}

func diagnoseClientChecks(checks map[uint16]model.ClientValidation, all []*Listener) (list []diag.Diagnostic) {
	used := map[uint16]bool{}
	for _, l := range all {
		if _, own := checks[l.Port]; l.Family() == ProtocolTLS && !l.Passthrough {
			used[l.Port], used[0] = true, used[0] || !own
		}
	}
	for port, check := range checks {
		switch {
		case len(check.Roots) == 0:
		case !used[port]:
			list = append(list, diag.NoEffect(check.Field,
				"%s has no effect, because no listener that it is for terminates TLS.", check.Field))
		case check.Insecure:
			list = append(list, diag.New(diag.NotAsWritten, diag.Info, "%s admits clients with no valid certificate, "+
				"so policies take no identity from a certificate.", check.Field).At(check.Field).
				WithRemedy("To demand a certificate, use the mode AllowValidOnly.").Quietly())
		}
	}
	slices.SortFunc(list, func(a, b diag.Diagnostic) int { return strings.Compare(a.Field, b.Field) })
	return list
}

// DiagnoseSet is [Gateways.DiagnoseGateway] for a ListenerSet.
func (g *Gateways) DiagnoseSet(ctx *krt.Context, key model.Key, set *model.ListenerSet) []diag.Diagnostic {
	id := model.ID{Kind: KindListenerSet, Key: key}
	if _, ours := g.GatewayOf(ctx, id); ours {
		return problemsOnly(append(g.diagnoseListeners(ctx, id), g.AcceptanceOfSet(ctx, key)))
	}
	if gateway, exists := g.routes.in.Gateways.Fetch(ctx, set.Parent); exists &&
		attach.RoleOf(ctx, g.routes.in, gateway) == attach.OwnWaypoint {
		return []diag.Diagnostic{diag.NoEffect("spec.parentRef",
			"This ListenerSet has no effect, because Gateway %s is a waypoint.", set.Parent)}
	}
	return nil
}

func (g *Gateways) diagnoseListeners(ctx *krt.Context, parent model.ID) (list []diag.Diagnostic) {
	for _, l := range g.ListenersOf(ctx, parent) {
		list = append(append(list, l.Accepted, l.ResolvedRefs), l.Notes...)
		if l.Usable && g.AttachedRoutes(ctx, l.Key) == 0 {
			outcome := "refuses every connection"
			if slices.Contains(kindsByProtocol[l.Protocol], KindHTTP) {
				outcome = "answers every request with 404"
			}
			list = append(list, diag.New(diag.Ignored, diag.Info, "Listener %.253s %s, because no route is attached.",
				l.Name, outcome).At(l.field()).WithRemedy("Name this "+parent.Kind+" in a route's parentRefs.").
				Quietly())
		}
		list = append(list, g.diagnoseHostname(ctx, l)...)
	}
	return diag.Abridge(problemsOnly(list))
}

// diagnoseHostname reports a listener whose certificates are all for other hosts.
func (g *Gateways) diagnoseHostname(ctx *krt.Context, l *Listener) []diag.Diagnostic {
	if l.TLS == nil || len(l.TLS.Certificates) == 0 || l.Hostname == "" {
		return nil
	}
	fits := func(s ir.Secret) bool {
		c := credentials.Fetch(ctx, g.routes.in, s.KeyPair)
		return c == nil || slices.ContainsFunc(c.KeyPair.Hostnames, func(name string) bool {
			return intersect(strings.ToLower(name), l.Hostname) != ""
		})
	}
	if slices.ContainsFunc(l.TLS.Certificates, fits) {
		return nil
	}
	return []diag.Diagnostic{diag.Differs(l.field(), "Clients will refuse the certificate of listener %.253s, because "+
		"it is not for %s.", l.Name, l.Hostname).WithRemedy("Issue a certificate with that DNS name.")}
}

func problemsOnly(list []diag.Diagnostic) []diag.Diagnostic {
	list = slices.DeleteFunc(list, func(d diag.Diagnostic) bool { return d.Severity == diag.None })
	for i := range list {
		list[i].Status = diag.Status{}
	}
	return list
}

// DiagnoseRoute gives a route's conditions for each of its parents that is an ingress gateway or one of its
// ListenerSets. More adds diagnostics for a Gateway that the route is attached to.
func (g *Gateways) DiagnoseRoute(
	ctx *krt.Context, id model.ID, route *model.Route, more func(gateway model.Key) []diag.Diagnostic,
) (list []diag.Diagnostic) {
	r, ours := g.attached.Fetch(ctx, keyOfParent(id))
	if !ours {
		return nil
	}
	backends := g.routes.diagnoseBackends(ctx, id, route, model.ServiceRef{})
	for i, verdict := range r.verdicts {
		gateway, ours := g.GatewayOf(ctx, route.OtherParents[i].ID)
		if !ours {
			continue
		}
		if verdict.Status.Holds && g.pastLimit(ctx, r, gateway) {
			verdict = fails(accepted, reasonTooLarge,
				"This route has no effect on Gateway %s, because it and the older "+
					"routes of its namespace have more than the limit of %d matches there. "+
					"A match counts once for each "+
					"listener and hostname, and more in a large rule.", gateway, limit.GatewayMatches).
				Lacking(id.Kind + " past the limit on matches")
		}
		own := append([]diag.Diagnostic{verdict}, backends...)
		if verdict.Status.Holds {
			own = slices.Concat(own, diagnoseFlaws(route), diagnoseRules(id, route), diagnoseFilters(id, route),
				g.diagnoseHosts(ctx, r, gateway), more(gateway))
		}
		for _, d := range own {
			d.Status.Parent = len(route.Parents) + i
			list = append(list, d)
		}
	}
	return list
}

// DetachedRoute says why a gateway does not accept a route, which is its Object.
type DetachedRoute struct {
	diag.Diagnostic
	// Hostnames are the route's. It is nil for every host.
	Hostnames []string
}

// Detached lists, for each Gateway, the routes that name it or one of its ListenerSets in vain. It reads every route.
func (g *Gateways) Detached(ctx *krt.Context) map[model.Key][]DetachedRoute {
	in := g.routes.in
	inputs := map[string]*krt.Input[model.Key, *model.Route]{
		KindHTTP: in.HTTPRoutes, KindGRPC: in.GRPCRoutes, KindTLS: in.TLSRoutes, KindTCP: in.TCPRoutes,
	}
	found := map[model.Key][]DetachedRoute{}
	for _, r := range g.attached.All(ctx) {
		route, _ := inputs[r.kind].Fetch(ctx, r.age.Key)
		for i, verdict := range r.verdicts {
			if gateway, ours := g.GatewayOf(ctx, route.OtherParents[i].ID); ours && !verdict.Status.Holds {
				verdict.Object = r.id()
				found[gateway] = append(found[gateway], DetachedRoute{verdict, route.Hostnames})
			}
		}
	}
	for _, list := range found {
		slices.SortStableFunc(list, func(a, b DetachedRoute) int { return diag.Compare(a.Diagnostic, b.Diagnostic) })
	}
	return found
}

// diagnoseHosts reports the hostnames and matches of a route that get no traffic.
func (g *Gateways) diagnoseHosts(ctx *krt.Context, r *attachedRoute, gateway model.Key) (list []diag.Diagnostic) {
	if len(r.unmatched) > 0 {
		list = append(list, diag.New(diag.NeverMatches, diag.Warning, "This route gets no traffic for %s, because "+
			"the listeners that it is attached to are for %s.", diag.Some(r.unmatched),
			diag.Some(g.listenerHostnames(ctx, r))).At("spec.hostnames").Quietly())
	}
	for key, found := range g.shadows.Fetch(ctx, r.id()) {
		if key.Of.Gateway == gateway {
			list = append(list, found...)
		}
	}
	slices.SortFunc(list, func(a, b diag.Diagnostic) int { return strings.Compare(a.Message, b.Message) })
	return diag.Abridge(slices.Compact(list))
}

// listenerHostnames has the hostname of each listener that a route is attached to.
func (g *Gateways) listenerHostnames(ctx *krt.Context, r *attachedRoute) (hostnames []string) {
	seen := map[ListenerKey]bool{}
	for _, place := range r.places {
		if p, exists := g.parents.Fetch(ctx, keyOfParent(place.Listener.Parent)); exists && !seen[place.Listener] {
			seen[place.Listener] = true
			hostnames = append(hostnames, p.listeners[place.Listener.Index].Hostname)
		}
	}
	return hostnames
}

// findShadows has an entry for each route and hostname at which something else takes the route's traffic.
func (g *Gateways) findShadows() {
	owners := krt.Expand("listeners by hostname", g.Listeners, krt.Same,
		func(_ *krt.Context, _ model.Key, all []*Listener) map[portHost]hostOwner {
			owners := make(map[portHost]hostOwner, len(all))
			for _, l := range all {
				if l.Claims {
					owners[portHost{l.Port, l.Host()}] = hostOwner{l.Key, l.String()}
				}
			}
			return owners
		})
	shadows := krt.Expand("routes that are never reached", g.Hosts, slices.Equal,
		func(ctx *krt.Context, key HostKey, h Host) map[model.ID][]diag.Diagnostic {
			p, _ := g.parents.Fetch(ctx, keyOfParent(key.Listener.Parent))
			port := p.listeners[key.Listener.Index].Port
			for host := range Widening(key.Hostname) {
				if owner, claimed := owners.Fetch(ctx, krt.Part[model.Key, portHost]{
					Of: key.Gateway, Name: portHost{port, host},
				}); claimed && owner.key != key.Listener {
					return lostTo(h, key, owner)
				} else if claimed {
					break
				}
			}
			return shadowsAt(h, key.Hostname)
		})
	g.shadows = krt.NewIndex(shadows, func(key krt.Part[HostKey, model.ID], _ []diag.Diagnostic) []model.ID {
		return []model.ID{key.Name}
	})
}

// hostOwner is the listener that has a hostname on a port.
type hostOwner struct {
	key  ListenerKey
	name string
}

// lostTo reports the routes of a hostname that belongs to another listener, unless they are attached to that one too.
func lostTo(h Host, key HostKey, owner hostOwner) map[model.ID][]diag.Diagnostic {
	found := map[model.ID][]diag.Diagnostic{}
	for _, route := range h {
		if !slices.ContainsFunc(route.places, func(place HostKey) bool { return place.Listener == owner.key }) {
			found[route.id()] = []diag.Diagnostic{diag.New(diag.NeverMatches, diag.Warning,
				"This route gets no traffic for %s, because that hostname belongs to %s.", key.Hostname, owner.name).
				At("spec.hostnames").WithRemedy("Attach the route to that listener.").Quietly()}
		}
	}
	return found
}

func shadowsAt(h Host, hostname string) map[model.ID][]diag.Diagnostic {
	found := map[model.ID][]diag.Diagnostic{}
	where := ""
	if hostname != AnyHost {
		where = fmt.Sprintf("For %s, ", hostname)
	}
	if isStream(h[0].kind) {
		for _, route := range h[1:] {
			found[route.id()] = []diag.Diagnostic{olderStream(h[0].id(), hostname)}
		}
		return found
	}
	for _, name := range [...]string{KindHTTP, KindGRPC} {
		var routes []*spec
		for _, route := range h {
			if route.kind == name {
				routes = append(routes, route.spec)
			}
		}
		for key, list := range shadowsAmong(name, routes, func(*spec) []uint16 { return everyPort }) {
			for i := range list {
				list[i].Message = where + list[i].Message
			}
			found[model.ID{Kind: name, Key: key}] = list
		}
	}
	return found
}
