package describe

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Service describes the service that NAME[.NAMESPACE] or a hostname names.
func Service(w *simulate.World, extras *simulate.Extras, name string) (*report.Description, error) {
	found, err := w.Snapshot().FindService(name, w.Namespace)
	if err != nil {
		return nil, err
	}
	return describe(w, extras, func(d *describer, result *report.Description) {
		for _, s := range found {
			facts := d.service(s)
			for _, member := range s.Members() {
				facts.Endpoints = append(facts.Endpoints, d.member(member))
				facts.Policies = append(facts.Policies, d.guarding(member)...)
				if member.Pod {
					d.name(d.Origin(model.Key{Namespace: member.Namespace, Name: member.Name}))
				}
			}
			facts.Policies = sorted(facts.Policies)
			d.name(kinds.Namespace.ID(model.Key{Name: s.Namespace}))
			result.Services = append(result.Services, facts)
		}
	}), nil
}

func sorted(list []report.Applied) []report.Applied {
	slices.SortFunc(list, func(a, b report.Applied) int { return strings.Compare(a.Object, b.Object) })
	return slices.Compact(list)
}

// service leaves out the endpoints.
func (d *describer) service(s *reach.Service) report.ServiceFacts {
	facts := report.ServiceFacts{
		Object: d.name(attach.ServiceID(s.Origin())), Hostname: s.Hostname, Addresses: addresses(s),
		Gateways: d.mesh.GatewayRoutes(s), Total: len(s.Members()),
	}
	for _, route := range facts.Gateways {
		d.named[route.Route] = true
	}
	for _, member := range s.Members() {
		if isReady(member) {
			facts.Ready++
		}
	}
	binding := d.Bindings.ForService(d.ctx, s.Origin())
	if binding.Gateway != (model.Key{}) {
		facts.Waypoints = append(facts.Waypoints, d.waypoint(binding.Gateway, binding.Bound(), s))
	}
	if binding.CanaryGateway != (model.Key{}) {
		canary := d.waypoint(binding.CanaryGateway, slices.Contains(binding.Gateways()[1:], binding.CanaryGateway), s)
		canary.Percent = &binding.CanaryWeight
		facts.Waypoints = append(facts.Waypoints, canary)
	}
	facts.Ports = ports(s, d.mesh.Waypoints[binding.Gateway].Handling(s).Protocols)
	if !binding.Bound() || d.mesh.Waypoints[binding.Gateway] != nil {
		facts.Unused = d.unused(s, facts)
	}
	return facts
}

// addresses leaves out those that only stand for what a cluster would choose.
func addresses(s *reach.Service) (list []string) {
	for _, address := range s.Addresses {
		if ip, _ := netip.AddrFromSlice(address.Address); address.Length != nil {
			list = append(list, netip.PrefixFrom(ip, int(address.GetLength())).String())
		} else if !reach.StandIns.Contains(ip) {
			list = append(list, ip.String())
		}
	}
	return list
}

func ports(s *reach.Service, protocols map[uint16]string) (list []report.ServicePort) {
	for _, number := range s.TCPPorts() {
		port := report.ServicePort{Port: number, Protocol: protocols[number]}
		for _, member := range s.Members() {
			if target := s.Target(member, number); target != 0 && !slices.Contains(port.Targets, target) {
				port.Targets = append(port.Targets, target)
			}
		}
		slices.Sort(port.Targets)
		list = append(list, port)
	}
	slices.SortFunc(list, func(a, b report.ServicePort) int { return cmp.Compare(a.Port, b.Port) })
	return list
}

// unused lists the policies and routes that name a service, less those that facts shows at work.
func (d *describer) unused(s *reach.Service, facts report.ServiceFacts) []report.Applied {
	naming := d.onTargets([]attach.Target{attach.Target(attach.ServiceID(s.Origin()))})
	for kind, routes := range map[*kinds.Kind]*krt.Input[model.Key, *model.Route]{
		kinds.HTTPRoute: d.HTTPRoutes, kinds.GRPCRoute: d.GRPCRoutes, kinds.TLSRoute: d.TLSRoutes,
		kinds.TCPRoute: d.TCPRoutes,
	} {
		for key, route := range routes.All(d.ctx) {
			if slices.ContainsFunc(route.Parents, func(p model.RouteParent) bool { return p.Service == s.Origin() }) {
				naming = append(naming, d.applied(kind.ID(key)))
			}
		}
	}
	for _, id := range d.mesh.ByRouteHost[s.Hostname] {
		naming = append(naming, d.applied(id))
	}
	return sorted(slices.DeleteFunc(naming, func(a report.Applied) bool {
		return slices.ContainsFunc(facts.Gateways, func(e report.GatewayRoute) bool { return e.Route == a.Object }) ||
			slices.ContainsFunc(facts.Waypoints, func(w report.WaypointFacts) bool {
				return slices.Contains(w.Applies, a)
			})
	}))
}
