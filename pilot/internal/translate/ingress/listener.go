package ingress

import (
	"maps"
	"net/netip"
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Streams has what reads no HTTP on a socket: the hosts of listeners, and the shares of servers.
type Streams struct {
	Hosts  []*Host
	Shares []*Share
}

// chains gathers those of one socket, by server name.
type chains struct {
	*Translator

	ctx       *krt.Context
	proxy     ir.Proxy
	port      uint16
	socket    Socket
	hasTLS    bool
	byName    map[string]ir.EdgeChain
	byGateway map[model.Key]*guards
}

// Listener puts together one socket.
func (t *Translator) Listener(
	ctx *krt.Context, p ir.Proxy, at netip.AddrPort, socket Socket, streams Streams,
) ir.EdgeListener {
	c := &chains{
		Translator: t, ctx: ctx, proxy: p, port: at.Port(), socket: socket,
		hasTLS: len(socket.Listeners) > 0 && socket.Listeners[0].Family() == gatewayapi.ProtocolTLS ||
			slices.ContainsFunc(socket.Servers, func(s *Server) bool { return !s.Mode.Plain() }),
		byName: map[string]ir.EdgeChain{}, byGateway: map[model.Key]*guards{},
	}
	c.addListeners(streams.Hosts)
	c.addServers(streams.Shares)
	out := ir.EdgeListener{
		Port: at.Port(), Bind: at.Addr(), IPv4: p.IPv4, IPv6: p.IPv6, ProxyProtocol: p.Edge.ProxyProtocol,
		NoAgent: p.Edge.NoAgent, ByServerName: c.hasTLS,
	}
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		out.Chains = append(out.Chains, c.byName[name])
	}
	out.Logs = t.listenerLogs(ctx, p, out.Chains)
	return out
}

func (c *chains) guardsOf(gateway model.Key) *guards {
	if c.byGateway[gateway] == nil {
		c.byGateway[gateway] = c.guards(c.ctx, c.proxy, gateway)
	}
	return c.byGateway[gateway]
}

func (c *chains) addListeners(streams []*Host) {
	byKey := map[gatewayapi.ListenerKey]*gatewayapi.Listener{}
	possible := func(l *gatewayapi.Listener) bool { return !l.TLS.NeedsAgent() || !c.proxy.Edge.NoAgent }
	for _, l := range c.socket.Listeners {
		chain := ir.EdgeChain{ServerName: gatewayapi.AnyHost}
		var server *Server // One that has its routes in the same table.
		switch {
		case c.hasTLS:
			chain.ServerName = l.Host()
		case len(c.byName) > 0: // The first listener's chain serves the others.
			continue
		case len(c.socket.Servers) > 0:
			server = c.socket.Servers[0]
		}
		table := c.socket.Tables[l.Key]
		if server != nil {
			table = server.Seat.Table
		}
		if table != "" && possible(l) {
			c.shareDryRuns(c.guardsOf(l.Gateway))
			chain.TLS, chain.HTTP = l.TLS, c.guardsOf(l.Gateway).http(table, rulesOf(l, c.port), server)
		}
		c.byName[chain.ServerName], byKey[l.Key] = chain, l
	}
	for _, h := range streams {
		if l := byKey[h.Listener]; l != nil && possible(l) {
			chain := c.stream(h.Split, l.Gateway, rulesOf(l, c.port))
			c.byName[h.Hostname] = ir.EdgeChain{ServerName: h.Hostname, TLS: l.TLS, TCP: chain}
		}
	}
}

// shareDryRuns gives the one chain of a port without TLS a filter for the dry runs of any Gateway that it serves.
func (c *chains) shareDryRuns(first *guards) {
	if c.hasTLS {
		return
	}
	for _, l := range c.socket.Listeners {
		custom := c.guardsOf(l.Gateway).custom
		if at := slices.IndexFunc(custom, func(p *authz.Policy) bool { return p.DryRun }); at >= 0 {
			first.custom = append(slices.Clip(first.custom), custom[at])
			return
		}
	}
}

func (c *chains) addServers(shares []*Share) {
	add := func(names []string, chain ir.EdgeChain) {
		for _, chain.ServerName = range names {
			if _, taken := c.byName[chain.ServerName]; !taken {
				c.byName[chain.ServerName] = chain
			}
		}
	}
	byKey := map[istiogateway.ServerKey]*Server{}
	for _, s := range c.socket.Servers {
		switch byKey[s.Key] = s; {
		case s.Mode == istiogateway.HTTP || s.Mode == istiogateway.HTTPS && !s.Closed:
			add(chainNames(s), ir.EdgeChain{
				TLS: s.TLS, HTTP: c.guardsOf(c.proxy.Gateway()).http(s.Seat.Table, s.rules(), s),
			})
		case s.Closed:
			add(chainNames(s), ir.EdgeChain{})
		}
	}
	slices.SortFunc(shares, func(a, b *Share) int { return a.Compare(&b.Standing) })
	contest := newContest(c.socket.Servers)
	for _, share := range shares {
		for _, stream := range share.Streams {
			s := byKey[share.Server]
			if names, _ := contest.enter(s, stream.Split.Source, stream); names != nil {
				add(names, ir.EdgeChain{TLS: s.TLS, TCP: c.stream(stream.Split, c.proxy.Gateway(), s.rules())})
			}
		}
	}
}

// stream takes its timeouts from the DestinationRule of the first backend.
func (c *chains) stream(split *ir.Split, gateway model.Key, rules ir.EdgeRules) *ir.TCPChain {
	var policy *networkingapi.TrafficPolicy
	if at := slices.IndexFunc(split.Backends, func(b ir.Backend) bool { return !b.Invalid }); at >= 0 {
		policy, _ = c.from.Upstreams.TrafficPolicy(c.ctx, c.proxy, split.Backends[at].Upstream)
	}
	chain := istioapi.TCPChain(policy)
	chain.Split, chain.Metrics = split, c.guardsOf(gateway).metrics()
	chain.Extensions = extension.ForConnections(c.guardsOf(gateway).extensions(c.port))
	chain.AccessLogs = c.connectionLogs(gateway)
	chain.Authorization = c.guardsOf(gateway).connections(c.hasTLS, rules)
	return chain
}
