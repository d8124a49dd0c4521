package ingress

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Host is what a gateway does for one hostname of one listener.
type Host struct {
	Seat     Seat
	Listener gatewayapi.ListenerKey
	Hostname string
	// Split is set for a listener that reads no HTTP.
	Routes []ir.Route
	Split  *ir.Split
	// Upstreams has all that those send to, each once.
	Upstreams []ir.Upstream
}

// Owns reports whether a hostname belongs to a listener, which it does unless a narrower listener covers it. So one
// listener's routes never get the requests of another. Owner looks up [Layout.Owners].
func Owns(key gatewayapi.HostKey, port uint16, owner func(PortHost) (gatewayapi.ListenerKey, bool)) bool {
	for host := range gatewayapi.Widening(key.Hostname) {
		if listener, claimed := owner(PortHost{port, host}); claimed {
			return listener == key.Listener
		}
	}
	return false
}

// Host translates the routes of a hostname. As in Istio, a request that none of them matches gets 404, and does not
// fall to the routes of a wider hostname.
func (t *Translator) Host(
	ctx *krt.Context, p ir.Proxy, seat Seat, key gatewayapi.HostKey, routes gatewayapi.Host,
) *Host {
	h := &Host{Seat: seat, Listener: key.Listener, Hostname: key.Hostname}
	usable := func(u ir.Upstream) bool { return t.mayRouteTo(ctx, p, u) }
	seen := map[ir.Upstream]bool{}
	use := func(u *ir.Upstream) {
		if u.Outbound = true; !seen[*u] {
			h.Upstreams, seen[*u] = append(h.Upstreams, *u), true
		}
	}
	if seat.Table == "" {
		h.Split = t.from.Routes.Split(ctx, routes.Stream(), model.ServiceRef{}, usable)
		for i := range h.Split.Backends {
			if backend := &h.Split.Backends[i]; !backend.Invalid {
				use(&backend.Upstream)
			}
		}
		return h
	}
	for _, choice := range routes.Table() {
		route := t.from.Routes.Route(ctx, choice, seat.Called, usable)
		if route.Forward != nil {
			t.from.Upstreams.AddHashKeys(ctx, p, route.Forward)
		}
		for u := range route.Upstreams {
			use(u)
		}
		h.Routes = append(h.Routes, route)
	}
	return h
}

func (t *Translator) mayRouteTo(ctx *krt.Context, p ir.Proxy, u ir.Upstream) bool {
	return t.from.Upstreams.MayRouteTo(ctx, u) || t.from.Upstreams.ThroughWaypoint(ctx, p, u).IsValid()
}

// Rest has the virtual hosts of a table that come from no route. Routed tells the hostnames that have routes.
func (t Table) Rest(routed func(hostname string) bool) (hosts []ir.VirtualHost) {
	add := func(name string, hostnames []string, status uint32) {
		if len(hostnames) > 0 {
			hosts = append(hosts, ir.VirtualHost{
				Name: fmt.Sprint(name, ":", t.Port), Hostnames: slices.Sorted(slices.Values(hostnames)),
				Routes: []ir.Route{{Match: ir.AnyRequest, Status: status}},
			})
		}
	}
	// A listener's hostname has to be there even with no routes, or its requests would go to a wider listener's.
	add("blackhole", slices.DeleteFunc(slices.Clone(t.Own), routed), http.StatusNotFound)
	add("misdirected", t.Misdirected, http.StatusMisdirectedRequest)
	return hosts
}
