package reach

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
)

// Certificate is what a client checks of a gateway's.
type Certificate struct {
	Hostnames []string
	Expired   bool
}

// Ingress is the IR of an ingress gateway's proxy, prepared for questions.
type Ingress struct {
	*proxy
	// Certificates has those of the listeners' Secrets that could be read.
	Certificates map[model.ID]Certificate
	// Roots has the objects with the CAs of clients that could be read.
	Roots map[model.ID]bool
	// UnknownTopology means that the pod's numTrustedProxies and proxyProtocol could not be read.
	UnknownTopology bool

	// Site is the name of the one that its pods belong to, as far as they serve Istio's Gateways.
	Site string

	trustedProxies uint32
	// ports has those with each number. The one on all addresses is first.
	ports  map[uint16][]*edgePort
	tables map[string]hostnames[[]ir.Route]
	rules  map[ir.EdgeRules]ir.Authorization
}

// edgePort is one socket of a gateway's pod.
type edgePort struct {
	ir.EdgeListener
	chains hostnames[ir.EdgeChain]
	// secure and plain have the users' listeners with and without TLS, whether or not they can be used. They only give
	// words to an answer.
	secure, plain hostnames[*listener]
	// hasServers means that some of those are servers.
	hasServers bool
}

// listener is one of the Gateway API's, or a server of Istio's Gateway. One of the two fields is set.
type listener struct {
	name   string
	api    *gatewayapi.Listener
	server *ingress.Server
}

func (l *listener) usable() bool {
	return l.api != nil && l.api.Usable || l.server != nil && !l.server.Closed
}

// NewIngress indexes the configuration of a proxy. withheld says why a cluster does not have some ready endpoints.
func NewIngress(p ir.Proxy, config ingress.Config, withheld map[ir.Upstream][]upstream.Withheld) *Ingress {
	g := &Ingress{
		proxy: newProxy(roleGateway, config.Clusters, config.Endpoints, withheld), rules: config.Rules,
		Certificates: map[model.ID]Certificate{}, Roots: map[model.ID]bool{}, trustedProxies: p.Edge.TrustedProxies,
		ports: map[uint16][]*edgePort{}, tables: map[string]hostnames[[]ir.Route]{},
	}
	sockets := config.Layout.Sockets()
	for _, l := range config.Listeners {
		g.ports[l.Port] = append(g.ports[l.Port], newEdgePort(l, sockets[netip.AddrPortFrom(l.Bind, l.Port)]))
	}
	for name, table := range config.Routes {
		g.tables[name] = hostnames[[]ir.Route]{}
		for _, host := range table.VirtualHosts {
			routes := routesOf(host)
			for _, hostname := range host.Hostnames {
				g.tables[name][hostname] = routes
			}
		}
	}
	for _, rules := range config.Rules {
		g.indexRules(rules)
	}
	return g
}

func newEdgePort(l ir.EdgeListener, socket ingress.Socket) *edgePort {
	port := &edgePort{
		EdgeListener: l, chains: hostnames[ir.EdgeChain]{}, secure: hostnames[*listener]{},
		plain:      hostnames[*listener]{},
		hasServers: len(socket.Servers) > 0,
	}
	for _, chain := range l.Chains {
		port.chains[chain.ServerName] = chain
	}
	own := func(owner *listener, secure bool, names ...string) {
		owners := port.plain
		if secure {
			owners = port.secure
		}
		for _, name := range names {
			owners[name] = cmp.Or(owners[name], owner)
		}
	}
	for _, l := range socket.Listeners {
		own(&listener{name: l.String(), api: l}, l.Family() == gatewayapi.ProtocolTLS, l.Host())
	}
	for _, s := range socket.Servers {
		names := s.ServerNames()
		if s.Mode == istiogateway.TCP {
			names = []string{gatewayapi.AnyHost}
		}
		own(&listener{name: s.Key.String(), server: s}, !s.Mode.Plain(), names...)
	}
	return port
}

// isPlain reports whether the clients of a chain speak no TLS to the gateway. Beside chains for TLS, a port can have
// one such chain, which takes the connections with no server name of theirs.
func (port *edgePort) isPlain(chain ir.EdgeChain) bool {
	return !port.ByServerName || chain.ServerName == gatewayapi.AnyHost && chain.TLS == nil &&
		(chain.HTTP != nil || len(port.plain) > 0)
}

// ownerOf returns the listener that has a hostname on a chain, or nil.
func (port *edgePort) ownerOf(chain ir.EdgeChain, name string) *listener {
	if port.isPlain(chain) {
		return port.plain.at(name)
	}
	return port.secure.at(name)
}

// schemeOf is that of a URL that leads to a chain.
func (port *edgePort) schemeOf(chain ir.EdgeChain) string {
	switch plain := port.isPlain(chain); {
	case chain.HTTP != nil && plain:
		return report.SchemeHTTP
	case chain.HTTP != nil:
		return report.SchemeHTTPS
	case plain:
		return report.SchemeTCP
	}
	return report.SchemeTLS
}

// portChoice is a socket, and the condition on which a connection comes to it.
type portChoice struct {
	*edgePort
	when *cond
}

// portsAt returns the socket for a port of one of the pod's addresses, if there is one. If the address is not known,
// that may be each that is bound to one address.
func (g *Ingress) portsAt(ip netip.Addr, number uint16) (found []portChoice) {
	others := yes
	for _, port := range slices.Backward(g.ports[number]) {
		switch {
		case !port.Bind.IsValid():
			found = append(found, portChoice{port, others})
		case port.Bind == ip:
			return []portChoice{{port, yes}}
		case !port.Bind.IsLoopback() && (!ip.IsValid() || StandIns.Contains(ip)):
			at := maybe(topic{name: "the gateway's address", hint: unplacedHint}, is, port.Bind.String())
			found, others = append(found, portChoice{port, at}), and(others, not(at))
		}
	}
	return found
}

// chainOf puts in the rules that are sent apart from the listener.
func (g *Ingress) chainOf(from ir.EdgeChain) *chain {
	if from.HTTP == nil {
		return tcpChain(from.TCP)
	}
	c := &chain{
		filters: slices.Clone(from.HTTP.Filters), http: &ir.HTTPChain{Paths: from.HTTP.Paths}, secure: from.TLS != nil,
	}
	for i, filter := range c.filters {
		if f, is := filter.(ir.Authorization); is && f.Apart != (ir.EdgeRules{}) {
			rules, sent := g.rules[f.Apart]
			rules.DefaultDeny = rules.DefaultDeny || !sent
			c.filters[i] = rules
		}
	}
	return c
}

// hasRoute reports whether some route of a user has a hostname on a port.
func (g *Ingress) hasRoute(number uint16, host string) bool {
	return slices.ContainsFunc(g.ports[number], func(port *edgePort) bool {
		chain, rest := port.chains.at(host), port.chains[gatewayapi.AnyHost]
		return g.routes(chain, host) || port.isPlain(rest) && g.routes(rest, host)
	})
}

// routes reports whether some route of a user has a hostname on a chain.
func (g *Ingress) routes(chain ir.EdgeChain, host string) bool {
	return chain.TCP != nil || chain.HTTP != nil && isRouted(g.tables[chain.HTTP.Table].at(host))
}

func isRouted(routes []ir.Route) bool {
	return len(routes) > 0 && routes[len(routes)-1].Source != model.ID{}
}

// Calls yields the upstreams that the gateway sends to, each with the route that names it. It may repeat itself.
func (g *Ingress) Calls(yield func(model.ID, ir.Upstream) bool) {
	for _, table := range g.tables {
		for _, routes := range table {
			for _, route := range routes {
				for u := range route.Upstreams {
					if !yield(route.Source, *u) {
						return
					}
				}
			}
		}
	}
	for _, port := range slices.Concat(slices.Collect(maps.Values(g.ports))...) {
		for _, chain := range port.Chains {
			if chain.TCP == nil {
				continue
			}
			for _, backend := range chain.TCP.Split.Backends {
				if !backend.Invalid && !yield(chain.TCP.Split.Source, backend.Upstream) {
					return
				}
			}
		}
	}
}

// SendsTo reports whether a workload is among the gateway's endpoints for an upstream.
func (g *Ingress) SendsTo(u ir.Upstream, w *Workload) bool {
	return slices.ContainsFunc(nearest(g.endpoints[u]), func(e ir.Endpoint) bool {
		return slices.Contains(w.addresses, only(e.IPs[0]))
	})
}
