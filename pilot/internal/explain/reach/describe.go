package reach

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// This file reads from the proxies' configuration which objects bear on one service.

// FindService returns what NAME[.NAMESPACE] or a hostname stands for. Entries in several namespaces can have one host.
func (m *Mesh) FindService(text, namespace string) ([]*Service, error) {
	text = strings.TrimSuffix(strings.ToLower(text), ".")
	if found := m.byHost[text]; found != nil {
		return found, nil
	}
	_, key, err := parseName("svc/"+strings.TrimSuffix(text, ".svc"), namespace)
	if err != nil {
		return nil, err
	}
	switch hostname := m.Install.Hostname(key); {
	case m.byHost[hostname] != nil:
		return m.byHost[hostname], nil
	case m.Cluster.Aliases[hostname] != "":
		return nil, fmt.Errorf("%s is an ExternalName Service, and so only another name for %s", serviceRef(key),
			m.Cluster.Aliases[hostname])
	case m.Cluster.UnwatchedServices[hostname]:
		return nil, fmt.Errorf("%s is in a namespace that discoverySelectors leave out", serviceRef(key))
	}
	return nil, fmt.Errorf("the mesh has no %s%s", serviceRef(key), Suggest(serviceRef(key), m.serviceRefs()))
}

// Origin is the object that defines the service.
func (s *Service) Origin() model.ServiceRef {
	return model.ServiceRef{Key: model.Key{Namespace: s.Namespace, Name: s.Name}, Entry: s.Entry}
}

func (s *Service) is(u ir.Upstream) bool { return u.Service == s.Origin() && u.Hostname == s.Hostname }

// Handling is what a waypoint does with the calls to one service, or to its workloads.
type Handling struct {
	// Objects has the routes, RequestAuthentications and extensions, in order of their names.
	Objects []model.ID
	// Protocols has a value of [report.ServicePort.Protocol] for each port.
	Protocols map[uint16]string
}

// Handling takes nil for the waypoint's workloads. The result is empty for a nil waypoint.
func (w *Waypoint) Handling(s *Service) Handling {
	h := Handling{Protocols: map[uint16]string{}}
	if w == nil {
		return h
	}
	ports := []ir.Port{*w.config.Workloads.Default}
	if s != nil {
		ports = nil
		for _, destination := range w.config.Services.Destinations {
			ports = append(ports, destination.Ports...)
		}
	}
	objects := map[model.ID]bool{}
	for _, port := range ports {
		for _, b := range w.branches(&port, speaksHTTP()) {
			if s != nil && !s.is(b.upstream) {
				continue
			}
			b.addSources(objects)
			switch {
			case port.HTTP == nil:
				h.Protocols[port.Number] = "TCP"
			case port.TCP == nil:
				h.Protocols[port.Number] = "HTTP"
			default:
				h.Protocols[port.Number] = "detected"
			}
		}
	}
	delete(objects, model.ID{})
	h.Objects = slices.SortedFunc(maps.Keys(objects), func(a, b model.ID) int {
		return strings.Compare(a.String(), b.String())
	})
	return h
}

// addSources leaves out AuthorizationPolicies, of which a chain does not name those that only log.
func (c *chain) addSources(into map[model.ID]bool) {
	for _, filter := range c.filters {
		switch filter := filter.(type) {
		case ir.JWT:
			for _, token := range filter.Tokens {
				for _, provider := range token.Providers {
					into[model.ID{Kind: "RequestAuthentication", Key: provider.Source}] = true
				}
			}
		case ir.Extension:
			into[filter.Source] = true
		case ir.Extended:
			into[filter.Source] = true
		}
	}
	for _, host := range c.hosts {
		for _, route := range host.Routes {
			into[route.Source] = true
		}
	}
	if c.tcp == nil {
		return
	}
	if c.tcp.Split != nil {
		into[c.tcp.Split.Source] = true
	}
	for _, split := range c.tcp.ByServerName {
		into[split.Source] = true
	}
}

// GatewayRoutes lists the routes by which ingress gateways send to a service.
func (m *Mesh) GatewayRoutes(s *Service) (found []report.GatewayRoute) {
	pods := slices.Clone(m.Workloads)
	for _, site := range m.Sites {
		if site.StandIn != nil {
			pods = append(pods, site.StandIn)
		}
	}
	seen := map[*Ingress]bool{nil: true}
	for _, pod := range pods {
		if seen[pod.Ingress] {
			continue
		}
		seen[pod.Ingress] = true
		gateway, routes := pod.Group, map[model.ID]bool{}
		if name := pod.Labels.Get(config.LabelGatewayName); name != "" {
			gateway = "Gateway " + pod.Namespace + "/" + name
		}
		for route, u := range pod.Ingress.Calls {
			if s.is(u) && !routes[route] {
				routes[route] = true
				found = append(found, report.GatewayRoute{
					Gateway: gateway, Route: route.String(), Hostnames: pod.Ingress.hostnamesOf(route),
				})
			}
		}
	}
	compare := func(a, b report.GatewayRoute) int {
		return cmp.Or(strings.Compare(a.Gateway, b.Gateway), strings.Compare(a.Route, b.Route))
	}
	slices.SortStableFunc(found, compare)
	return slices.CompactFunc(found, func(a, b report.GatewayRoute) bool { return compare(a, b) == 0 })
}

func (g *Ingress) hostnamesOf(source model.ID) (names []string) {
	for _, table := range g.tables {
		for name, routes := range table {
			if slices.ContainsFunc(routes, func(r ir.Route) bool { return r.Source == source }) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
