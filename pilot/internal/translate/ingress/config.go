package ingress

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Config is all the parts of one gateway's configuration. It is for explaining a mesh: the server never derives one.
type Config struct {
	Layout *Layout
	// Listeners is in order of ports.
	Listeners []ir.EdgeListener
	Routes    map[string]ir.RouteTable
	Rules     map[ir.EdgeRules]ir.Authorization
	Clusters  map[ir.Upstream]ir.Cluster
	// Endpoints are those of the clusters whose discovery is [ir.Listed], for a proxy in no particular locality.
	Endpoints map[ir.Upstream][]ir.Locality
}

// Config derives the whole of a gateway's configuration, by the functions that the server derives its parts with.
func (t *Translator) Config(ctx *krt.Context, p ir.Proxy) Config {
	c := Config{
		Layout: t.Layout(ctx, p), Routes: map[string]ir.RouteTable{}, Rules: map[ir.EdgeRules]ir.Authorization{},
		Clusters: map[ir.Upstream]ir.Cluster{}, Endpoints: map[ir.Upstream][]ir.Locality{},
	}
	upstreams, streams, routed := t.KeyServers(ctx, p), map[uint16][]*Host{}, map[string]map[string]*Host{}
	for _, h := range t.allHosts(ctx, p, c.Layout) {
		upstreams = append(upstreams, h.Upstreams...)
		switch {
		case h.Routes == nil:
			streams[h.Seat.Port] = append(streams[h.Seat.Port], h)
		case routed[h.Seat.Table] == nil:
			routed[h.Seat.Table] = map[string]*Host{h.Hostname: h}
		default:
			routed[h.Seat.Table][h.Hostname] = h
		}
	}
	for name, table := range c.Layout.Tables {
		var hosts []ir.VirtualHost
		for _, hostname := range slices.Sorted(maps.Keys(routed[name])) {
			hosts = append(hosts, *routed[name][hostname].Routes)
		}
		rest := table.Rest(func(hostname string) bool { return routed[name][hostname] != nil })
		c.Routes[name] = ir.RouteTable{VirtualHosts: append(hosts, rest...)}
	}
	for _, port := range slices.Sorted(maps.Keys(c.Layout.Ports)) {
		l := t.Listener(ctx, p, port, c.Layout.Ports[port], streams[port], func(key gatewayapi.ListenerKey) string {
			return c.Layout.Seats[key].Table
		})
		c.Listeners = append(c.Listeners, l)
		for _, listener := range c.Layout.Ports[port] {
			key := rulesOf(listener, port)
			if _, done := c.Rules[key]; !done && c.Layout.Seats[listener.Key].Table != "" {
				c.Rules[key] = t.Authorization(ctx, p, key, c.Layout.Ports[port])
			}
		}
	}
	for _, u := range upstreams {
		if _, done := c.Clusters[u]; done {
			continue
		}
		c.Clusters[u] = t.Cluster(ctx, p, u)
		if _, listed := c.Clusters[u].Discovery.(ir.Listed); listed {
			c.Endpoints[u] = t.from.Upstreams.Endpoints(ctx, t.from.Upstreams.EndpointsKey(ctx, p, ir.Client{}, u))
		}
	}
	return c
}

func (t *Translator) allHosts(ctx *krt.Context, p ir.Proxy, layout *Layout) (hosts []*Host) {
	owner := func(at PortHost) (gatewayapi.ListenerKey, bool) {
		listener, claimed := layout.Owners[at]
		return listener, claimed
	}
	for listener, seat := range layout.Seats {
		for key, routes := range t.hosts.Fetch(ctx, listener) {
			if Owns(key, seat.Port, owner) {
				hosts = append(hosts, t.Host(ctx, p, seat, key, routes))
			}
		}
	}
	return hosts
}
