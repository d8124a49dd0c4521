package analyze

import (
	"fmt"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds the policies that have the wrong one of a Service's two ports.

// mappings returns, for some workloads, the ports that services lead to, and a service that leads from each other port.
func (a *analyzer) mappings(
	workloads []*reach.Workload,
) (targets map[uint16]bool, fronts map[uint16]string, leadsTo map[uint16]uint16) {
	targets, fronts, leadsTo = map[uint16]bool{}, map[uint16]string{}, map[uint16]uint16{}
	for _, w := range workloads {
		for key := range w.Services {
			s := a.mesh.Service(key)
			for _, port := range s.TCPPorts() {
				target := s.Target(w, port)
				targets[target] = true
				if target != 0 && (fronts[port] == "" || s.Ref() < fronts[port]) {
					fronts[port], leadsTo[port] = s.Ref(), target
				}
			}
		}
	}
	return targets, fronts, leadsTo
}

func (a *analyzer) ztunnelPorts(id model.ID, workloads []*reach.Workload, lists []portList) {
	if len(lists) == 0 {
		return
	}
	targets, fronts, leadsTo := a.mappings(workloads)
	for _, ports := range lists {
		for port, field := range ports {
			// A list that has the target port too does its job.
			if fronts[port] != "" && !targets[port] && ports[leadsTo[port]] == "" {
				a.report(place{id, field}, diag.New(diag.WrongPort, diag.Error,
					"%d is the port of %s, but ztunnel sees the pod's port.", port, fronts[port]).
					WithRemedy(fmt.Sprintf("Use the target port, %d.", leadsTo[port])))
			}
		}
	}
}

// servicePorts are the ports of some services, and for each of their target ports a port that leads to it.
type servicePorts struct {
	own    map[uint16]bool
	fronts map[uint16]front
}

type front struct {
	port    uint16
	service string
}

// portsAt returns those of a Service, or of a waypoint's services. It has none for a waypoint that serves workloads,
// since calls to those do have the pods' own ports.
func (a *analyzer) portsAt(target attach.Target) servicePorts {
	if a.targetPorts != nil {
		return a.targetPorts[target]
	}
	a.targetPorts = map[attach.Target]servicePorts{}
	for _, s := range a.mesh.Services {
		id := serviceID(s)
		targets := []attach.Target{attach.Target(id)}
		for _, gateway := range a.Bindings.ForService(a.ctx, model.ServiceRef{Key: id.Key, Entry: s.Entry}).Gateways() {
			targets = append(targets, attach.Target(kinds.Gateway.ID(gateway)))
		}
		for _, at := range targets {
			if a.targetPorts[at].own == nil {
				a.targetPorts[at] = servicePorts{map[uint16]bool{}, map[uint16]front{}}
			}
			for _, port := range s.TCPPorts() {
				a.targetPorts[at].own[port] = true
				for _, member := range firstOf(s.Members()) {
					a.targetPorts[at].fronts[s.Target(member, port)] = front{port, s.Ref()}
				}
			}
		}
	}
	for _, w := range a.labelled[label{scope: krt.Everywhere}] {
		if w.Waypoint != nil {
			binding, _ := a.Bindings.ForWorkload(a.ctx, w.Namespace, w.Labels)
			delete(a.targetPorts, attach.Target(kinds.Gateway.ID(binding.Gateway)))
		}
	}
	return a.targetPorts[target]
}

func (a *analyzer) waypointPorts(id model.ID, served servicePorts, lists []portList) {
	for _, ports := range lists {
		for port, field := range ports {
			if front, isTarget := served.fronts[port]; isTarget && !served.own[port] && ports[front.port] == "" {
				a.report(place{id, field}, diag.New(diag.WrongPort, diag.Error,
					"%d is the target port of %s, but the waypoint sees the Service's port.", port, front.service).
					WithRemedy(fmt.Sprintf("Use %d.", front.port)))
			}
		}
	}
}
