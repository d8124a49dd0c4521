package reach

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// This file finds the ingress gateway that a hostname leads to. Only DNS knows, so it goes by the gateways' listeners.

// anyCaller stands for one outside the mesh whose address is not known.
func (m *Mesh) anyCaller(public bool) *party {
	p := m.outsider(only(StandIns.Addr()))
	p.name, p.anywhere, p.public = report.Internet, true, public
	return p
}

// isOutsideName reports whether a destination is a hostname that the cluster has no address for.
func (m *Mesh) isOutsideName(name string) bool {
	_, err := netip.ParseAddr(name)
	return err != nil && !strings.Contains(name, "/") && name != "localhost" &&
		!strings.HasSuffix(name, "."+m.Install.Domain) && m.byBalancerHost[name] == nil &&
		m.Cluster.NodeNames[name] == nil
}

// isLoopback reports whether a destination is the caller's own machine.
func isLoopback(name string) bool {
	ip, _ := netip.ParseAddr(name)
	return name == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

// chooseGateway returns the one that a query names, or else the one that fits its destination best. That is nil if no
// gateway has a listener for the destination.
func (m *Mesh) chooseGateway(query report.Query, host, namespace string) (*Site, error) {
	candidates := m.Sites
	if query.Gateway != "" {
		if strings.Contains(host, "/") {
			return nil, fmt.Errorf("--gateway needs a URL or a hostname as the destination, and not %s", host)
		}
		isOther := func(site *Site) bool { return !site.goesBy(query.Gateway, namespace) }
		if candidates = slices.DeleteFunc(slices.Clone(candidates), isOther); len(candidates) == 0 {
			return nil, fmt.Errorf("--gateway: this control plane has no ingress gateway %s%s", query.Gateway,
				Suggest(query.Gateway, namesOf(m.Sites)))
		}
	}
	switch fitting := m.gatewaysFor(candidates, query, host); {
	case len(fitting) == 1:
		return fitting[0], nil
	case len(fitting) > 1:
		return nil, fmt.Errorf("the gateways %s each serve %s on port %d: choose one with --gateway",
			enumerate(namesOf(fitting)), host, query.Port)
	case query.Gateway != "":
		return candidates[0], nil
	case isLoopback(host):
		return nil, fmt.Errorf("no Gateway has a listener for %s on port %d: use a listener's hostname, or name "+
			"the gateway that is at that address with --gateway", host, query.Port)
	}
	return nil, nil
}

func namesOf(sites []*Site) (names []string) {
	for _, site := range sites {
		names = append(names, site.Name)
	}
	return names
}

// gatewaysFor lists those with a listener for a destination. A listener of the right protocol goes first, then a route
// for the hostname, and then an external address. Of gateways that share a Service, it has one.
func (m *Mesh) gatewaysFor(sites []*Site, query report.Query, host string) (best []*Site) {
	var bestRank []int
	for _, site := range sites {
		s := m.serviceFor(site, query.Port)
		pods := site.Configs()
		if s != nil {
			pods = s.members
		}
		ports, routed := []uint16{query.Port}, false
		for _, w := range pods {
			if target := query.Port; w.Ingress != nil {
				if s != nil {
					target = s.Target(w, query.Port)
				}
				ports, routed = appendNew(ports, target), routed || w.Ingress.hasRoute(target, host)
			}
		}
		listens := site.listens(query.Scheme, host, ports)
		if listens == 0 && (!routed || site.IstioGateways == nil) { // sniHosts can go beyond a server's hosts.
			continue
		}
		rank := []int{
			count(site.StandIn == nil || !m.AllPods), listens, count(routed), count(s != nil && m.exposureOf(s) != nil),
			count(site.StandIn == nil),
		}
		shares := func(other *Site) bool { return s != nil && m.serviceFor(other, query.Port) == s }
		switch order := slices.Compare(rank, bestRank); {
		case order > 0:
			best, bestRank = []*Site{site}, rank
		case order == 0 && !slices.ContainsFunc(best, shares):
			best = append(best, site)
		}
	}
	return best
}

// listens is 2 if the site has a listener for a URL, 1 if that has another protocol, and otherwise 0. The first of
// ports is the URL's. A server can also have one of the others, which that leads to on the pods.
func (s *Site) listens(scheme, host string, ports []uint16) (best int) {
	family := map[string]string{
		report.SchemeHTTP: gatewayapi.ProtocolHTTP, report.SchemeHTTPS: gatewayapi.ProtocolTLS,
		report.SchemeTLS: gatewayapi.ProtocolTLS, report.SchemeTCP: gatewayapi.ProtocolTCP,
	}[scheme]
	covers := func(name string) bool { return gatewayapi.Covers(name, host) }
	for _, l := range s.Listeners {
		if l.Port == ports[0] && covers(l.Host()) {
			best = max(best, 1+count(l.Family() == family))
		}
	}
	for _, gateway := range s.IstioGateways {
		for _, server := range gateway.Servers {
			if slices.Contains(ports, server.Port) &&
				(server.Mode == istiogateway.TCP || slices.ContainsFunc(server.ServerNames(), covers)) {
				best = max(best, 1+count(familyOf(server.Mode) == family))
			}
		}
	}
	return best
}

func familyOf(mode istiogateway.Mode) string {
	switch mode {
	case istiogateway.HTTP:
		return gatewayapi.ProtocolHTTP
	case istiogateway.TCP:
		return gatewayapi.ProtocolTCP
	default:
		return gatewayapi.ProtocolTLS
	}
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// exposureOf returns nil for a service that has only a cluster IP.
func (m *Mesh) exposureOf(s *Service) *Exposure {
	if s.Entry {
		return nil
	}
	return m.byService[model.Key{Namespace: s.Namespace, Name: s.Name}]
}

// serviceFor returns the Service of a gateway that callers use for a port, or nil if the gateway has no Service.
func (m *Mesh) serviceFor(site *Site, port uint16) (best *Service) {
	bestRank := -1
	for _, key := range site.Services {
		if s := m.kubernetesService(key); s != nil {
			if rank := 2*count(slices.Contains(s.TCPPorts(), port)) + count(m.exposureOf(s) != nil); rank > bestRank {
				best, bestRank = s, rank
			}
		}
	}
	return best
}

// toSite calls a gateway at its external address. A caller in the cluster falls back on the cluster IP. site is nil if
// no gateway has a listener for the host.
func (a attempt) toSite(site *Site, host string, port uint16) []*hop {
	if site == nil {
		return a.toNoSite(host, port)
	} else if site.StandIn != nil {
		return a.toStandIn(site, host, port)
	}
	s := a.serviceFor(site, port)
	if s == nil || a.exposureOf(s) == nil || !slices.Contains(s.TCPPorts(), port) {
		if hops := a.toNodesOf(site, port); hops != nil {
			return hops
		}
	}
	switch {
	case s == nil:
		return a.deadEnd(host, port, a.faultOf(model.ID{Kind: gatewayapi.KindGateway, Key: site.Key},
			"gateway %s has no Service, so it has no address", site))
	case a.exposureOf(s) != nil:
		return a.toExternal(a.exposureOf(s).Service, port)
	case a.is(trait{attribute: isWorkload}):
		return a.toService(s, port)
	default:
		return a.deadEnd(s.Ref(), port, because(no, "%s, the Service of gateway %s, has no load balancer, external IP "+
			"or node port", s.Ref(), site))
	}
}

func (a attempt) toNoSite(host string, port uint16) []*hop {
	for name := range gatewayapi.Widening(host) {
		for _, id := range a.ByRouteHost[name] {
			if needed, missing := a.Missing[id]; missing {
				about := topic{name: "the gateway of " + id.String(), hint: "Add " + needed.String() + " to the files."}
				return a.deadEnd(host, port, because(maybe(about, admits, "the caller"),
					"%s is for this host, and its %s is not in the input", id, needed))
			}
		}
	}
	if site, server := a.serverElsewhere(host); site != nil {
		return a.deadEnd(host, port, because(withoutPods(site.StandIn).ok,
			"%s is for this host on port %d. The gateway's Service is not in the input, and may lead there from port %d",
			server.Key, server.Port, port))
	}
	d := because(no, "no Gateway has a listener for %s on port %d", host, port)
	d.notes = append(a.hostNotes(host), "Only the ingress gateways of this control plane are considered. Another "+
		"controller's Gateway or Ingress may serve "+host+".")
	return a.deadEnd(host, port, d)
}

// serverElsewhere finds a server that could take the request on some port, and whose pods are not in the files.
func (a attempt) serverElsewhere(host string) (*Site, *istiogateway.Server) {
	covers := func(name string) bool { return gatewayapi.Covers(name, host) }
	for _, site := range a.Sites {
		if site.StandIn == nil || a.AllPods {
			continue
		}
		for _, gateway := range site.IstioGateways {
			for _, server := range gateway.Servers {
				mismatch := a.request.encrypted() && server.Mode == istiogateway.HTTP ||
					a.request.scheme == report.SchemeHTTP && !server.Mode.Plain()
				if !mismatch && (server.Mode == istiogateway.TCP || slices.ContainsFunc(server.ServerNames(), covers)) {
					return site, server
				}
			}
		}
	}
	return nil, nil
}

// toNodesOf calls the pods of a gateway that have a port on their nodes.
func (a attempt) toNodesOf(site *Site, port uint16) (hops []*hop) {
	for _, w := range site.Pods {
		if w.NetworkMode == api.NetworkMode_HOST_NETWORK {
			hops = append(hops, a.deliver(w, w.addressFor(netip.Addr{}, nil), port, false))
		} else {
			hops = append(hops, a.toHostPort(w, netip.Addr{}, port)...)
		}
	}
	return hops
}

// toStandIn shows what the routes in the input would do. They decide nothing, since the gateway may have others.
func (a attempt) toStandIn(site *Site, host string, port uint16) []*hop {
	if a.AllPods {
		return a.deadEnd(host, port, because(no, "there is a server for it, but no gateway's pod with %s is running",
			site.Name))
	}
	h := a.deliver(site.StandIn, netip.Addr{}, port, false)
	h.decision, h.onward = withoutPods(site.StandIn), nil
	return noting([]*hop{h},
		"The path is that of a gateway in namespace %s, with no other routes than those in the input.",
		site.StandIn.Namespace)
}
