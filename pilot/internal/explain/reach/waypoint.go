package reach

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
)

// Waypoint is the IR of a waypoint, prepared for questions.
type Waypoint struct {
	*proxy
	config waypoint.Config
	// bound has the addresses of its workloads, each with the identities that the server there may prove.
	bound map[netip.Addr][]string
	// guarded has the services for which it enforces some AuthorizationPolicy.
	guarded map[model.ServiceRef]bool
	// listing has those for which one of these is an ALLOW policy.
	listing map[model.ServiceRef]bool
	// blocks and ports are those that its policies name. They tell callers and destinations apart.
	blocks []netip.Prefix
	ports  []uint16
}

// NewWaypoint indexes a waypoint's configuration. withheld says why a cluster does not have some ready endpoints.
func NewWaypoint(config waypoint.Config, withheld map[ir.Upstream][]upstream.Withheld) *Waypoint {
	w := &Waypoint{
		config: config, bound: map[netip.Addr][]string{}, guarded: map[model.ServiceRef]bool{},
		listing: map[model.ServiceRef]bool{},
		proxy:   newProxy(roleWaypoint, config.Clusters, config.Endpoints, withheld),
	}
	for _, workload := range config.Bound {
		w.bound[workload.IP] = workload.Identities
	}
	ports := []ir.Port{*config.Workloads.Default}
	for _, destination := range config.Services.Destinations {
		ports = append(ports, destination.Ports...)
	}
	for _, port := range ports {
		for _, b := range w.branches(&port, speaksHTTP()) {
			w.index(b.chain)
		}
	}
	return w
}

func (w *Waypoint) index(c *chain) {
	for _, filter := range c.filters {
		rules, is := filter.(ir.Authorization)
		if !is {
			continue
		}
		w.guarded[c.upstream.Service] = w.guarded[c.upstream.Service] || len(rules.Policies) > 0
		for _, rule := range rules.Enforced() {
			ir.Leaves(ir.AllOf{rule.Caller, rule.Call}, w.noteAddress)
		}
		w.indexRules(rules)
		w.listing[c.upstream.Service] = w.listing[c.upstream.Service] || w.allowPolicies(rules.Policies) != nil
	}
}

func (w *Waypoint) noteAddress(p ir.Predicate) {
	switch p := p.(type) {
	case ir.SourceIP:
		w.blocks = append(w.blocks, p.Block)
	case ir.ForwardedIP:
		w.blocks = append(w.blocks, p.Block)
	case ir.DestinationIP:
		w.blocks = append(w.blocks, p.Block)
	case ir.DestinationPort:
		w.ports = append(w.ports, p.Port)
	}
}

// Guards reports whether a waypoint's pod enforces any policy for a service.
func (m *Mesh) Guards(s *Service, pod *Workload) bool {
	w := m.Waypoints[pod.Gateway]
	return w != nil && w.guarded[s.object()]
}

// HasAllowPolicy is [Mesh.Guards] for ALLOW policies alone.
func (m *Mesh) HasAllowPolicy(s *Service, pod *Workload) bool {
	w := m.Waypoints[pod.Gateway]
	return w != nil && w.listing[s.object()]
}

// chain is a filter chain, together with its route table.
type chain struct {
	upstream ir.Upstream
	// filters have the settings of the virtual host, where that has some.
	filters []ir.Filter
	// Either http or tcp is set.
	http  *ir.HTTPChain
	tcp   *ir.TCPChain
	hosts []ir.VirtualHost
	// secure means that it terminates the client's own TLS.
	secure bool
}

func (w *Waypoint) httpChain(http *ir.HTTPChain) *chain {
	c := &chain{
		upstream: http.Routes, filters: http.Filters, http: http, hosts: w.config.Routes[http.Routes].VirtualHosts,
	}
	if len(c.hosts) == 0 {
		return c
	}
	c.filters = slices.Clone(c.filters)
	for _, own := range c.hosts[0].Filters {
		if at := slices.IndexFunc(c.filters, func(f ir.Filter) bool { return f.Kind() == own.Kind() }); at >= 0 {
			c.filters[at] = own
		}
	}
	return c
}

func tcpChain(tcp *ir.TCPChain) *chain {
	c := &chain{upstream: tcp.Upstream, filters: []ir.Filter{tcp.Authorization}, tcp: tcp}
	for _, e := range tcp.Extensions { // None sees a connection that the rules refuse.
		c.filters = append(c.filters, ir.Extended{Source: e.Source})
	}
	for _, e := range tcp.Extended {
		c.filters = append(c.filters, e)
	}
	return c
}

// branch is a chain, and the condition on which a connection takes it.
type branch struct {
	when *cond
	*chain
}

// branches has none for a nil port.
func (w *Waypoint) branches(port *ir.Port, isHTTP *cond) (found []branch) {
	if port == nil {
		return nil
	}
	if port.HTTP == nil || port.TCP == nil {
		isHTTP = known(port.HTTP != nil)
	}
	if isHTTP != no {
		found = append(found, branch{isHTTP, w.httpChain(port.HTTP)})
	}
	if isHTTP != yes {
		found = append(found, branch{not(isHTTP), tcpChain(port.TCP)})
	}
	return found
}

// accept returns the chains that may get a connection. IsHTTP says whether the caller speaks HTTP.
func (w *Waypoint) accept(from caller, called netip.AddrPort, isHTTP *cond) []branch {
	l := w.config.Services
	if w.bound[called.Addr()] != nil {
		l = w.config.Workloads
	}
	if slices.Contains(l.NoHTTPDetection, called.Port()) {
		isHTTP = no
	}
	for _, lookup := range l.Lookups {
		if port, matched := lookUpAddress(lookup, from, called); matched {
			return w.branches(port, isHTTP)
		}
	}
	return w.branches(l.Default, isHTTP)
}

// lookUpAddress follows one of [ir.Listener.Lookups]. The port is nil if the connection is closed.
func lookUpAddress(lookup []ir.AddressMatch, from caller, called netip.AddrPort) (found *ir.Port, matched bool) {
	longest := -1
	for _, match := range lookup {
		for _, block := range match.Blocks {
			if !block.Contains(called.Addr()) || block.Bits() <= longest {
				continue
			}
			if match.CallerNamespace != "" && !from.is(trait{inNamespace, match.CallerNamespace}) {
				continue
			}
			if port, decided := portOf(match.Destination, called.Port()); decided {
				found, longest = port, block.Bits()
			}
		}
	}
	return found, longest >= 0
}

func portOf(d *ir.Destination, number uint16) (_ *ir.Port, decided bool) {
	if d == nil {
		return nil, true
	}
	if at := slices.IndexFunc(d.Ports, func(p ir.Port) bool { return p.Number == number }); at >= 0 {
		return &d.Ports[at], true
	}
	return nil, d.Exclusive
}
