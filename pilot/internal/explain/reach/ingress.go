package reach

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
)

// Site is an ingress gateway, whether or not it has a pod.
type Site struct {
	Key model.Key
	// Services lead to its pods.
	Services  []model.Key
	Listeners []*gatewayapi.Listener
	// Detached has the routes that name it and that it does not accept.
	Detached []gatewayapi.DetachedRoute
}

func siteName(key model.Key) string { return key.Name + "." + key.Namespace }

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

	trustedProxies uint32
	ports          map[uint16]*edgePort
	tables         map[string]hostnames[[]ir.Route]
	rules          map[ir.EdgeRules]ir.Authorization
}

// edgePort is one port of a gateway's pod.
type edgePort struct {
	ir.EdgeListener
	chains hostnames[ir.EdgeChain]
	// owners has the users' listeners, whether or not they can be used. They only give words to an answer.
	owners hostnames[*gatewayapi.Listener]
}

// NewIngress indexes the configuration of a proxy. withheld says why a cluster does not have some ready endpoints.
func NewIngress(p ir.Proxy, config ingress.Config, withheld map[ir.Upstream][]upstream.Withheld) *Ingress {
	g := &Ingress{
		proxy: newProxy(roleGateway, config.Clusters, config.Endpoints, withheld), rules: config.Rules,
		Certificates: map[model.ID]Certificate{}, Roots: map[model.ID]bool{}, trustedProxies: p.Edge.TrustedProxies,
		ports: map[uint16]*edgePort{}, tables: map[string]hostnames[[]ir.Route]{},
	}
	for _, l := range config.Listeners {
		port := &edgePort{l, hostnames[ir.EdgeChain]{}, hostnames[*gatewayapi.Listener]{}}
		for _, chain := range l.Chains {
			port.chains[chain.ServerName] = chain
		}
		for _, owner := range config.Layout.Ports[l.Port] {
			port.owners[owner.Host()] = owner
		}
		g.ports[l.Port] = port
	}
	for name, table := range config.Routes {
		g.tables[name] = hostnames[[]ir.Route]{}
		for _, host := range table.VirtualHosts {
			routes := slices.Clone(host.Routes)
			for i := range routes { // A filter of the host is judged with each of its routes.
				routes[i].Filters = slices.Concat(host.Filters, routes[i].Filters)
			}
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

// chainOf puts in the rules that are sent apart from the listener.
func (g *Ingress) chainOf(from ir.EdgeChain) *chain {
	if from.HTTP == nil {
		return tcpChain(from.TCP)
	}
	c := &chain{filters: slices.Clone(from.HTTP.Filters), http: &ir.HTTPChain{Paths: from.HTTP.Paths}}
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
	port := g.ports[number]
	if port == nil {
		return false
	}
	chain := port.chains.at(host)
	return chain.TCP != nil || chain.HTTP != nil && isRouted(g.tables[chain.HTTP.Table].at(host))
}

func isRouted(routes []ir.Route) bool { return len(routes) > 0 && routes[0].Source != model.ID{} }
