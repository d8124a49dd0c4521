package observe

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// This file decides what a flow through a waypoint is evidence for.

// onwardHop leads from a waypoint to a port of a workload's group, or of the workloads of a service.
type onwardHop struct {
	waypoint, to string
	port         uint16
}

func pairOf(c flow.Call) flow.Call { return flow.Call{Caller: c.Caller, Destination: c.Destination} }

// index notes what the flows say of each other.
func (s *Suggestion) index(flows []flow.Flow) {
	s.onward, s.turnedAway, s.served = map[onwardHop]bool{}, map[flow.Call]bool{}, map[flow.Call]bool{}
	for _, f := range flows {
		switch {
		case f.IsHidden() && f.Via == "":
			s.onward[onwardHop{f.Caller.Name, f.Workload, f.WorkloadPort}] = true
			for _, pod := range s.mesh.Pods(f.Workload) {
				for service := range pod.Services {
					s.onward[onwardHop{f.Caller.Name, service, f.WorkloadPort}] = true
				}
			}
		case f.Verdict == flow.Refused:
			s.turnedAway[pairOf(f.Call)] = true
		case f.Status != 0:
			s.served[pairOf(f.Call)] = true
		}
	}
}

// leadsTo reports whether a call is evidence for a checkpoint behind a waypoint. It is for what was called. A route's
// other backends need a ztunnel's word, since a route can name any Service, and may never have been taken.
func (s *Suggestion) leadsTo(c flow.Call, at reach.Checkpoint) bool {
	if called := s.mesh.ServiceNamed(c.Destination); at.At.Group == c.Destination.Name || called != nil &&
		called.Namespace == at.At.Namespace && at.At.Services[called.Key()] != nil &&
		(c.Port == 0 || called.Target(at.At, c.Port) == at.Port) {
		return true
	}
	names := slices.AppendSeq([]string{at.At.Group}, maps.Keys(at.At.Services))
	return slices.ContainsFunc(names, func(to string) bool { // A counter has no port.
		return s.onward[onwardHop{at.Proxy.Group, to, at.Port}] || s.onward[onwardHop{at.Proxy.Group, to, 0}]
	})
}

// mayTarget reports whether a policy can go on a whole waypoint, which is the only way to one pod's own address there.
// It would shut out the callers of what the waypoint serves for other namespaces.
func (s *Suggestion) mayTarget(waypoint *reach.Workload) bool {
	if may, known := s.targetable[waypoint.Group]; known {
		return may
	}
	isBound := func(service *reach.Service, w *reach.Workload) bool {
		return slices.ContainsFunc(waypointsOf(s.mesh, service, w), func(pod *reach.Workload) bool {
			return pod.Gateway == waypoint.Gateway
		})
	}
	may := !slices.ContainsFunc(s.mesh.Services, func(service *reach.Service) bool {
		return !s.covers(service.Namespace) && isBound(service, nil)
	}) && !slices.ContainsFunc(s.mesh.Workloads, func(w *reach.Workload) bool {
		return !s.covers(w.Namespace) && isBound(nil, w)
	})
	if s.targetable[waypoint.Group] = may; may {
		s.doubt("Rules for calls to pods' own addresses at %s admit their callers to all that it serves "+
			"on those ports.",
			waypoint.Group)
	}
	return may
}

// attributed deals with the requests at waypoints whose callers are not known. They were made by callers that are known
// from their connections or from counters: by those with no requests of their own, or else by any.
func (s *Suggestion) attributed(flows []flow.Flow) []flow.Flow {
	isAnonymous := func(f flow.Flow) bool { return f.Via != "" && f.Identity == "" }
	type service struct {
		flow.Party
		port uint16
	}
	anonymous, callers := map[service][]flow.Flow{}, map[service][]flow.Flow{}
	hasRequests := map[flow.Call]bool{}
	pair := func(f flow.Flow) flow.Call {
		return flow.Call{Caller: f.Caller, Identity: f.Identity, Destination: f.Destination, Port: f.Port}
	}
	for _, f := range flows {
		switch at := (service{f.Destination, f.Port}); {
		case isAnonymous(f) && f.Path != "":
			anonymous[at] = append(anonymous[at], f)
		case f.Via != "" && f.Identity != "":
			if _, known := hasRequests[pair(f)]; !known {
				callers[at] = append(callers[at], f)
			}
			hasRequests[pair(f)] = hasRequests[pair(f)] || f.Path != ""
		}
	}
	flows = slices.DeleteFunc(flows, isAnonymous)
	for _, at := range slices.SortedFunc(maps.Keys(anonymous), func(a, b service) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.port, b.port))
	}) {
		// A counter has no port if its service has several.
		all := slices.Concat(callers[at], callers[service{at.Party, 0}])
		suspects := slices.DeleteFunc(slices.Clone(all), func(f flow.Flow) bool { return hasRequests[pair(f)] })
		if len(suspects) == 0 {
			suspects = all
		}
		if !s.covers(at.Namespace) || !s.HTTP && len(suspects) > 0 {
			continue
		}
		for _, f := range anonymous[at] {
			if len(suspects) == 0 {
				s.leave(cannotWrite, f, "no record has the caller's identity")
			}
			for _, suspect := range suspects {
				f.Caller, f.Identity, f.Count = suspect.Caller, suspect.Identity, 0
				flows = append(flows, f)
			}
		}
		if len(suspects) > 0 {
			s.doubt("The access log does not say who has made some requests to %s, so "+
				"their paths are admitted for %s. The provider flows logs every caller.", at.Name, namesOf(suspects))
		}
	}
	return flows
}
