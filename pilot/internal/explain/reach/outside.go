package reach

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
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
	var names []string
	if query.Gateway != "" {
		if strings.Contains(host, "/") {
			return nil, fmt.Errorf("--gateway needs a URL or a hostname as the destination, and not %s", host)
		}
		for i, site := range m.Sites {
			name := siteName(site.Key)
			if slices.Contains([]string{query.Gateway, query.Gateway + "." + namespace}, name) ||
				query.Gateway == site.Key.String() {
				return &m.Sites[i], nil
			}
			names = append(names, name)
		}
		return nil, fmt.Errorf("--gateway: this control plane has no ingress gateway %s%s", query.Gateway,
			Suggest(query.Gateway, names))
	}
	fitting := m.gatewaysFor(query, host)
	switch len(fitting) {
	case 0:
		if isLoopback(host) {
			return nil, fmt.Errorf("no Gateway has a listener for %s on port %d: use a listener's hostname, or name "+
				"the gateway that is at that address with --gateway", host, query.Port)
		}
		return nil, nil
	case 1:
		return fitting[0], nil
	}
	for _, site := range fitting {
		names = append(names, siteName(site.Key))
	}
	return nil, fmt.Errorf("the Gateways %s each serve %s on port %d: choose one with --gateway", enumerate(names),
		host, query.Port)
}

// gatewaysFor lists those with a listener for a destination. A listener of the right protocol goes first, then a route
// for the hostname, and then an external address. Of Gateways that share a Service, it has one.
func (m *Mesh) gatewaysFor(query report.Query, host string) (best []*Site) {
	family := map[string]string{
		report.SchemeHTTP: gatewayapi.ProtocolHTTP, report.SchemeHTTPS: gatewayapi.ProtocolTLS,
		report.SchemeTLS: gatewayapi.ProtocolTLS, report.SchemeTCP: gatewayapi.ProtocolTCP,
	}[query.Scheme]
	bestRank := []int{0}
	for i := range m.Sites {
		site, listens := &m.Sites[i], 0
		for _, l := range site.Listeners {
			if l.Port == query.Port && gatewayapi.Covers(l.Host(), host) {
				listens = max(listens, 1+count(l.Family() == family))
			}
		}
		if listens == 0 {
			continue
		}
		s := m.serviceFor(site, query.Port)
		routed := s != nil && slices.ContainsFunc(s.members, func(w *Workload) bool {
			return w.Ingress != nil && w.Ingress.hasRoute(s.Target(w, query.Port), host)
		})
		rank := []int{listens, count(routed), count(s != nil && m.exposureOf(s) != nil)}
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
		return noting(a.deadEnd(host, port, because(no, "no Gateway has a listener for %s on port %d", host, port)),
			"Only the ingress gateways of this control plane are considered. Another controller's Gateway or an "+
				"Ingress may serve %s.", host)
	}
	switch s := a.serviceFor(site, port); {
	case s == nil:
		return a.deadEnd(host, port, a.faultOf(model.ID{Kind: gatewayapi.KindGateway, Key: site.Key},
			"Gateway %s has no Service, so it has no address", site.Key))
	case a.exposureOf(s) != nil:
		return a.toExternal(a.exposureOf(s).Service, port)
	case a.is(trait{attribute: isWorkload}):
		return a.toService(s, port)
	default:
		return a.deadEnd(s.Ref(), port, because(no, "%s, the Service of Gateway %s, has no load balancer, external IP "+
			"or node port", s.Ref(), site.Key))
	}
}
