package reach

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file follows a connection through an ingress gateway: its listener, its policies and its routes.

// monitoringPorts are those on which a gateway's pod answers probes and scrapes.
var monitoringPorts = []uint16{15020, 15021, 15090}

// noRoute is what a gateway does with a request that none of its routes matches.
var noRoute = ir.Route{Match: ir.AnyRequest, Status: http.StatusNotFound}

// edgeVisit is what an answer says of a hop to a gateway, beyond its decision.
type edgeVisit struct {
	// listener is nil if none takes the connection, or if it is not known which one does.
	listener *listener
	// port is nil if the connection does not get as far as one.
	port *edgePort
	// knowsClient says whether remoteIpBlocks can tell the caller.
	knowsClient bool
}

// throughGateway fills in what a gateway makes of a hop that has got as far as its pod.
func (a attempt) throughGateway(h *hop) {
	atPod, ports := h.decision, h.to.Ingress.portsAt(h.ip, h.port)
	if slices.Contains(monitoringPorts, h.port) {
		return
	}
	h.edge, h.request = &edgeVisit{}, a.request
	switch {
	case ports == nil && h.to.Ingress.ports[h.port] != nil:
		h.decision = because(no, "the gateway listens on port %d only at %s", h.port,
			h.to.Ingress.ports[h.port][0].Bind)
	case ports == nil:
		h.decision = because(no, "the gateway has no listener on port %d", h.port)
	case ports[0].when != yes:
		h.decision = because(maybe(topic{name: "the listener at the gateway's address", hint: unplacedHint}, admits,
			"the caller"), "a server is bound to %s, and the gateway's own address is not known", ports[0].Bind)
	case a.proxies >= maxProxies:
		h.decision = tooDeep()
	default:
		a.throughPort(ports[0].edgePort, h)
	}
	if h.to.Captured && h.ok != no {
		h.ok = and(h.ok, atPod.ok, capturedGateway(h.to))
		h.notes = append(h.notes, h.to.Group+" is in the mesh, so ztunnel captures the tunnels that the gateway "+
			"opens. This command cannot judge that. At ztunnel, "+atPod.reason()+".")
	}
}

func capturedGateway(pod *Workload) *cond {
	return maybe(topic{name: "the ztunnel of " + pod.Group}, verb{"passes on", "does not pass on"},
		"the gateway's connections")
}

func (a attempt) throughPort(port *edgePort, h *hop) {
	g, name := h.to.Ingress, a.request.serverName
	if !port.ByServerName {
		name = new("")
	}
	var groups routeGroups
	var decisions []decision
	var admitted, passes []*cond
	choices := port.chains.choices(name, a.request.serverTopic())
	for _, choice := range choices {
		chain := port.chains[choice.name]
		p, d := a.enterChain(h, port, chain, choice.name)
		if d.ok != no {
			d = d.and(a.trustsCertificate(g, chain.TLS)).and(g.assumptions(port, chain.TLS))
			passes = append(passes,
				and(choice.when, d.ok, p.unlessRerouted(p.routeAtEdge(g, chain, choice.when, &groups))))
		} else if d.unlisted && a.onePod && name != nil {
			var beyond routeGroups
			p.routeAtEdge(g, chain, yes, &beyond)
			h.beyond = beyond.next
		}
		if p.chain != nil {
			h.http, h.checksTokens = h.http || p.http != nil, h.checksTokens || filterOf[ir.JWT](p.chain).Tokens != nil
			h.edge.knowsClient = a.onePod && a.party.workload == nil && !a.party.anywhere &&
				p.client(a.party.address(h.ip.Is6())) == yes
		}
		decisions, admitted = append(decisions, d), append(admitted, and(choice.when, d.ok))
	}
	h.decision, h.next, h.onward = sumUp(decisions, or(admitted...).settled()), groups.next, or(passes...)
	if h.edge.port = port; name == nil {
		return
	}
	chain := port.chains[choices[0].name]
	if port.isPlain(chain) && (h.http || len(port.plain) > 1) {
		name = a.request.hostname()
	}
	if name != nil {
		h.edge.listener = port.ownerOf(chain, *name)
	}
}

// sumUp is the decision of a port, given those of the chains that the server name may pick.
func sumUp(decisions []decision, ok *cond) decision {
	for _, d := range decisions {
		if len(decisions) == 1 || d.ok.equal(ok) && (ok != no || d.ground != circumstance) {
			return d
		}
	}
	if ok == no {
		return decisions[0]
	}
	return because(ok, "depends on the listener that the TLS server name picks")
}

// and adds an earlier check to a decision. The check gives the reason only if the decision has no doubt of its own.
func (d decision) and(check decision) decision {
	notes, ok := slices.Concat(check.notes, d.notes), and(check.ok, d.ok)
	if check.ok == no || d.ok == yes && check.ok != yes {
		d = check
	}
	d.ok, d.notes = ok, notes
	return d
}

// enterChain decides a connection up to the choice of a route. The passage is zero if no filter gets to see it. h is
// the hop to the gateway's pod, and name is the chain's.
func (a attempt) enterChain(h *hop, port *edgePort, chain ir.EdgeChain, name string) (passage, decision) {
	g := h.to.Ingress
	switch {
	case a.request.scheme == report.SchemeHTTP && !port.isPlain(chain) && (chain.TCP == nil || chain.TLS != nil):
		return passage{}, because(no, "the gateway expects TLS on port %d, and the caller speaks plain HTTP", h.port)
	case chain.HTTP == nil && chain.TCP == nil:
		return passage{}, a.closes(port, chain, name)
	case a.request.encrypted() && chain.HTTP != nil && chain.TLS == nil:
		return passage{}, because(no, "the gateway expects plain HTTP on port %d, and the caller speaks TLS", h.port)
	}
	p := passage{
		proxy: g.proxy, chain: g.chainOf(chain), arrival: arrival{a.caller, false, h.ip, h.port},
		onward: a.onwardFrom(h.to),
	}
	origin := a.originAt(g, port, chain.HTTP != nil, h.ip.Is6())
	p.masked, p.client = origin.masked, origin.client
	p.request = a.request.arriving(port, chain, origin).normalised(p.http).withoutTokens(filterOf[ir.JWT](p.chain))
	if h.to.standsIn {
		return p, withoutPods(h.to)
	}
	d := p.authorize()
	if a.onePod {
		d.notes = append(d.notes, p.refusalNotes(d)...)
	}
	return p, d.and(a.request.showsCertificate(chain.TLS)).and(agreesOnVersion(chain.TLS)).and(origin.decision)
}

// closes says why a connection gets no chain, or one that serves nothing. name is the chain's.
func (a attempt) closes(port *edgePort, chain ir.EdgeChain, name string) decision {
	which := "that server name"
	if asked := a.request.serverName; asked != nil {
		name, which = *asked, "server name "+cmp.Or(*asked, `""`)
	}
	switch l := port.ownerOf(chain, name); {
	case l == nil:
		return because(no, "the gateway closes the connection, since no listener on port %d is for %s", port.Port,
			which)
	case l.usable():
		return because(no, "the gateway closes the connection, since %s has no route for it", l.name)
	case l.server != nil:
		return a.faultOf(l.server.Key.Gateway, "the gateway closes the connection, since %s cannot be used", l.name)
	default:
		d := because(no, "the gateway closes the connection, since %s cannot be used", l.name)
		if d.notes = []string{l.api.ResolvedRefs.Message}; !l.api.Accepted.Status.Holds {
			d.notes = []string{l.api.Accepted.Message}
		}
		return d
	}
}

// arriving returns a request as the filters of a chain see it.
func (r request) arriving(port *edgePort, chain ir.EdgeChain, from origin) request {
	e := r.edit(" at the gateway")
	if !port.ByServerName && chain.HTTP != nil {
		e.serverName = new("")
	}
	if chain.HTTP == nil {
		if chain.TLS != nil { // The scheme says nothing more of what is inside.
			e.scheme = map[string]string{report.SchemeHTTPS: report.SchemeHTTP}[e.scheme]
		}
		return e.request
	}
	for name := range r.headers {
		if strings.HasPrefix(name, "x-envoy-") {
			e.alter(name)
		}
	}
	e.alter("x-request-id")
	e.alter(headerForwardedFor)
	e.lastForwarded = from.peer
	const proto, certificate = headerForwardedProto, "x-forwarded-client-cert"
	if chain.HTTP.TrustedProxies == 0 && !from.unknown || e.has(proto) == no {
		e.set(proto, map[bool]string{false: report.SchemeHTTP, true: report.SchemeHTTPS}[chain.TLS != nil])
	}
	if chain.TLS == nil && chain.HTTP.ClientCertificates != ir.CertificateAlwaysForward && !from.unknown {
		e.remove(certificate)
	} else {
		e.alter(certificate)
	}
	return e.request
}

// routeAtEdge says whether the routes of a chain let a connection through. when and groups are as in
// [passage.firstMatch].
func (p passage) routeAtEdge(g *Ingress, chain ir.EdgeChain, when *cond, groups *routeGroups) *cond {
	if chain.HTTP == nil {
		return p.byServerName(when, groups)
	}
	var passes []*cond
	table := g.tables[chain.HTTP.Table]
	for _, host := range table.choices(p.request.hostname(), p.request.header(":authority")) {
		routes := append(slices.Clip(table[host.name]), noRoute)
		passes = append(passes, and(host.when, p.firstMatch(routes, and(when, host.when), groups)))
	}
	return or(passes...)
}

// origin is what a gateway takes for the addresses of a connection.
type origin struct {
	// decision says whether the connection starts as the listener expects.
	decision
	// masked is as in [caller], for the other end of the connection. unknown is [Ingress.UnknownTopology].
	masked, unknown bool
	// peer tests that end, or the address that a PROXY protocol header gives. client tests that of remoteIpBlocks.
	peer, client func(netip.Prefix) *cond
}

// originAt takes a gateway's settings at their word for a caller that comes from outside through its load balancer: the
// proxies that they speak of are there, and pass on the caller's address.
func (a attempt) originAt(g *Ingress, port *edgePort, isHTTP, v6 bool) origin {
	outside := a.balanced && !a.is(trait{attribute: isWorkload})
	at := func(masked bool) func(netip.Prefix) *cond {
		c := a.caller
		c.masked = false
		return func(block netip.Prefix) *cond {
			if masked && block.Bits() > 0 {
				return maybe(replacedClient, isIn, block.String())
			}
			return c.from(block, v6)
		}
	}
	unknown := func(about topic) func(netip.Prefix) *cond {
		return func(block netip.Prefix) *cond { return unsure.cond(about, block) }
	}
	o := origin{decision: decision{ok: yes}, masked: a.masked, peer: at(a.masked), unknown: g.UnknownTopology}
	switch {
	case o.unknown:
		o.masked, o.peer = true, unknown(topic{name: "the address that the gateway takes for the client's",
			hint: "The gateway's pod has a PROXY_CONFIG or a proxy.istio.io/config that this command cannot read."})
	case port.ProxyProtocol && outside:
		o.masked, o.peer = true, at(false)
		o.notes = []string{"The gateway expects the PROXY protocol. Its load balancer is assumed to send that."}
	case port.ProxyProtocol:
		o.decision = because(maybe(topic{name: "a PROXY protocol header"}, isSent, ""),
			"the gateway expects the PROXY protocol")
		o.peer = unknown(topic{name: "the address in the PROXY protocol header"})
	}
	o.client = o.peer
	trusted := int(g.trustedProxies)
	list, given := a.request.headers[headerForwardedFor]
	switch addresses := strings.Split(list, ","); {
	case !isHTTP || trusted == 0 || a.request.has(headerForwardedFor) == no || given && len(addresses) < trusted:
	case given:
		if ip, err := netip.ParseAddr(strings.TrimSpace(addresses[len(addresses)-trusted])); err == nil {
			o.client = func(block netip.Prefix) *cond { return known(block.Contains(ip)) }
		}
	case outside:
		o.masked, o.peer, o.client = true, at(true), at(false)
		o.notes = append(o.notes, fmt.Sprintf("The gateway has numTrustedProxies: %d. The proxies in front of it are "+
			"assumed to put the caller's address in X-Forwarded-For. To try another value, use --header.", trusted))
	default:
		about := a.request.header(headerForwardedFor)
		about.name = "the client's address by " + about.name
		o.client = unknown(about)
	}
	return o
}
