package ingress

import (
	"maps"
	"net/netip"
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
	parts := t.partsOf(ctx, p, c.Layout)
	c.addRoutes(parts.pieces)
	sockets := c.Layout.Sockets()
	for _, at := range slices.SortedFunc(maps.Keys(sockets), netip.AddrPort.Compare) {
		l := t.Listener(ctx, p, at, sockets[at], parts.streams[at])
		c.Listeners = append(c.Listeners, l)
		for _, chain := range l.Chains {
			if chain.HTTP == nil {
				continue
			}
			for _, filter := range chain.HTTP.Filters {
				rules, is := filter.(ir.Authorization)
				if _, done := c.Rules[rules.Apart]; is && !done {
					c.Rules[rules.Apart] = t.Authorization(ctx, p, rules.Apart, sockets[at].Listeners)
				}
			}
		}
	}
	for _, u := range append(parts.upstreams, t.FilterUpstreams(ctx, p)...) {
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

// parts has what the server derives one by one.
type parts struct {
	pieces    map[TableHost][]*Piece[[]ir.Route]
	streams   map[netip.AddrPort]Streams
	upstreams []ir.Upstream
}

func (t *Translator) partsOf(ctx *krt.Context, p ir.Proxy, layout *Layout) parts {
	all := parts{pieces: map[TableHost][]*Piece[[]ir.Route]{}, streams: map[netip.AddrPort]Streams{}}
	add := func(at TableHost, piece *Piece[[]ir.Route]) { all.pieces[at] = append(all.pieces[at], piece) }
	for at, port := range layout.Redirected {
		add(at, &Piece[[]ir.Route]{Port: port, Redirect: true})
	}
	for _, h := range t.allHosts(ctx, p, layout) {
		if all.upstreams = append(all.upstreams, h.Upstreams...); h.Split == nil {
			add(TableHost{h.Seat.Table, h.Hostname}, NewPiece(nil, h.Seat.Called.Number, h.Routes, slices.Clip))
			continue
		}
		streams := all.streams[AllAddresses(h.Seat.Port)]
		streams.Hosts = append(streams.Hosts, h)
		all.streams[AllAddresses(h.Seat.Port)] = streams
	}
	for _, s := range t.allShares(ctx, p, layout) {
		all.upstreams = append(all.upstreams, s.Upstreams...)
		for _, hostname := range s.Hostnames {
			add(TableHost{s.Seat.Table, hostname}, NewPiece(&s.Standing, s.Called, s.Routes, slices.Clip))
		}
		if streams := all.streams[s.Seat.Socket]; s.Streams != nil {
			streams.Shares = append(streams.Shares, s)
			all.streams[s.Seat.Socket] = streams
		}
	}
	return all
}

func (c Config) addRoutes(pieces map[TableHost][]*Piece[[]ir.Route]) {
	hosts := map[string][]ir.VirtualHost{}
	for at, own := range pieces {
		host, routes := VirtualHost(at.Hostname, own)
		host.Routes = slices.Concat(routes...)
		hosts[at.Table] = append(hosts[at.Table], host)
	}
	for name, table := range c.Layout.Tables {
		slices.SortFunc(hosts[name], func(a, b ir.VirtualHost) int { return slices.Compare(a.Hostnames, b.Hostnames) })
		rest := table.Rest(func(hostname string) bool { return pieces[TableHost{name, hostname}] != nil })
		c.Routes[name] = ir.RouteTable{VirtualHosts: append(hosts[name], rest...)}
	}
}

func (t *Translator) allShares(ctx *krt.Context, p ir.Proxy, layout *Layout) (shares []*Share) {
	served, _ := t.IstioGateways(ctx, p)
	for _, gateway := range served {
		for _, a := range t.attached.Fetch(ctx, gateway.ID) {
			for _, place := range a.Places {
				if seat, seated := layout.ServerSeats[place.Server]; seated && place.Server.Gateway == gateway.ID {
					if share := t.Share(ctx, p, a, place, seat); share != nil {
						shares = append(shares, share)
					}
				}
			}
		}
	}
	return shares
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
