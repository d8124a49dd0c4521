package reach

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// This file surveys the ways to a Service that ztunnel does not know: its external addresses, and ExternalNames.

// exposedService returns nil for a Service whose flows are not listed.
func (m *Mesh) exposedService(e *Exposure) *Service {
	if s := m.kubernetesService(e.Service); s != nil && !s.isProxy() {
		return s
	}
	return nil
}

func (s *survey) externalTargets() (targets []report.Target) {
	latest, ports := map[model.Key]*Service{}, map[model.Key][]uint16{}
	for _, m := range s.sides {
		for _, e := range m.Cluster.Exposures {
			if service := m.exposedService(e); service != nil {
				latest[e.Service], ports[e.Service] = service, append(ports[e.Service], service.TCPPorts()...)
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(latest), model.Key.Compare) {
		dial := func(_ int, a attempt, port uint16) []*hop { return a.toExternal(key, port) }
		targets = append(targets, report.Target{
			Name: externalRef(key), Namespace: key.Namespace, Workload: latest[key].soleGroup(),
			Flows: s.flows(dial, ports[key], false, -1),
		})
	}
	return targets
}

// aliasTargets leaves out the ExternalNames whose hostname is a service's on some side, since those are surveyed.
func (s *survey) aliasTargets(surveyed map[string][]*Service) (targets []report.Target) {
	aliases := map[string]string{}
	for _, m := range s.sides {
		maps.Copy(aliases, m.Cluster.Aliases)
	}
	for _, host := range slices.Sorted(maps.Keys(aliases)) {
		if surveyed[host] != nil {
			continue
		}
		was, openBefore := s.sides[before].aliasPorts(host)
		now, openAfter := s.sides[after].aliasPorts(host)
		key, _ := s.sides[after].Install.ServiceAt(host)
		targets = append(targets, report.Target{Name: serviceRef(key), Namespace: key.Namespace,
			Flows: s.flows(func(_ int, a attempt, port uint16) []*hop {
				if !a.hasService(host) {
					return nil
				}
				return a.toHost(host, port)
			}, slices.Concat(was, now), openBefore || openAfter, -1)})
	}
	return targets
}

// aliasPorts lists the ports that matter at the target of an ExternalName. others says that further ports may be open.
func (m *Mesh) aliasPorts(host string) (ports []uint16, others bool) {
	if m.Cluster.Aliases[host] == "" {
		return nil, false
	}
	// A port that nothing has shows where the name leads.
	hops := attempt{Mesh: m, caller: caller{party: &party{network: m.Network}}}.toAlias(host, 0)
	for _, h := range hops {
		if h.service != nil {
			ports = append(ports, h.service.TCPPorts()...)
		}
		if h.to != nil {
			ports = append(ports, m.portsNamed(h.to)...)
		}
		others = others || h.sent || h.ok != no
	}
	return ports, others
}
