package explain

import (
	"cmp"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// usage files each allowed call under the targets whose permissions it uses, or may use.
type usage struct {
	*graphIndex
	// visits counts the calls that are known to have gone to a target.
	visits map[slot]map[visit]int64
	// possible has the calls that may have gone to a place, at any port.
	possible map[slot]bool
	// hidden has the places with a caller that may be admitted by any of their rules.
	hidden map[place]bool
	// entered has the places where a caller was seen to go in to a proxy, and left those where a proxy was seen to
	// pass a call on. With just one of the two, half of the path was not seen.
	entered, left map[place]bool
	// unmeshed has the workloads that were called without mTLS, and so perhaps at a Service's external address.
	unmeshed map[string]bool
	// mutual has the nodes that were seen to use mTLS.
	mutual map[*report.Node]bool
}

// place is a target, or a set of them.
type place struct {
	kind placeKind
	name string
}

type placeKind uint8

const (
	atTarget    placeKind = iota
	inNamespace           // Any target of a namespace.
	behind                // Any backend of a service.
	inFrontOf             // Any service that has a workload as a backend.
	atGateway             // Any entrance of a gateway.
)

type slot struct {
	place
	trait
}

type visit struct {
	caller string
	node   *report.Node
	// port is 0 if it is not known.
	port uint16
}

func newUsage(index *graphIndex) *usage {
	return &usage{
		graphIndex: index, visits: map[slot]map[visit]int64{}, possible: map[slot]bool{}, hidden: map[place]bool{},
		entered: map[place]bool{}, left: map[place]bool{}, unmeshed: map[string]bool{},
		mutual: map[*report.Node]bool{},
	}
}

func (u *usage) add(f *flow.Flow) {
	service := u.service(&f.Call)
	workload, port := u.workload(&f.Call)
	if f.Transport == report.MutualTLS {
		u.mutual[u.nodes[f.Caller.Name]] = true
		if f.Via == "" {
			u.mutual[workload] = true
		}
	}
	if f.Verdict != flow.Allowed {
		return
	}
	if f.Destination.Role == flow.Gateway {
		u.entered[place{atGateway, f.Destination.Gateway}] = true
		return
	}
	transport := f.Transport
	if transport == report.Plaintext && (workload == nil || !workload.Enrolled) {
		transport = "" // Callers in the mesh send plaintext there too.
	}
	from := u.newCaller(f.Caller, f.Identity, transport)
	if f.Caller.Role == flow.Gateway {
		u.addEntrance(f, entrant(from.name, f.Caller.Gateway))
	}
	if f.IsOnward() {
		u.left[place{atTarget, f.Destination.Name}] = true
		if service == nil && workload != nil {
			u.left[place{inFrontOf, workload.Name}] = true
		}
	} else if service != nil {
		u.visit(from, service.Name, f.Port, f.Count)
	}
	if f.Via != "" {
		u.entered[place{atTarget, f.Destination.Name}] = true
	}

	// Where the call ended, as exactly as is known.
	var end place
	switch {
	case workload != nil:
		end = place{atTarget, workload.Name}
	case service != nil:
		end = place{behind, service.Name}
	case strings.HasPrefix(f.Destination.Name, "svc/"):
		end = place{inNamespace, cmp.Or(f.Destination.Namespace, namespaceOf(f.Destination.Name))}
	default:
		return
	}
	if f.Via != "" {
		u.mayVisit(u.newCaller(flow.Party{Name: f.Via, Namespace: namespaceOf(f.Via), Role: flow.Waypoint}, "",
			report.MutualTLS), end)
		if service != nil { // The workload saw the waypoint, and not the caller.
			return
		}
	}
	if workload == nil {
		u.mayVisit(from, end)
		return
	}
	u.visit(from, workload.Name, port, f.Count)
	if f.Transport != report.MutualTLS && f.Via == "" {
		// Outside the mesh, a Service's address has become a pod's before any proxy sees the call.
		u.mayVisit(from, place{inFrontOf, workload.Name})
		u.unmeshed[workload.Name] = true
	}
}

// addEntrance files a gateway's call to a backend. The Host is no guide to the entrance, since a route may rewrite it.
func (u *usage) addEntrance(f *flow.Flow, gateway caller) {
	u.left[place{atGateway, f.Caller.Gateway}] = true
	workload, _ := u.workload(&f.Call)
	switch service := u.service(&f.Call); {
	case service != nil:
		u.visit(gateway, service.Name, f.Port, f.Count)
	case workload != nil && len(u.services[workload.Name]) == 1:
		u.visit(gateway, u.services[workload.Name][0], 0, f.Count)
	case workload != nil:
		u.mayVisit(gateway, place{inFrontOf, workload.Name})
	default:
		u.mayVisit(gateway, place{inNamespace, f.Destination.Namespace})
	}
}

func (u *usage) visit(from caller, target string, port uint16, count int64) {
	at := place{atTarget, target}
	if from.unlisted {
		u.hidden[at] = true
	}
	for _, t := range from.traits {
		s := slot{at, t}
		if u.visits[s] == nil {
			u.visits[s] = map[visit]int64{}
		}
		u.visits[s][visit{from.name, from.node, port}] += count
	}
}

func (u *usage) mayVisit(from caller, at place) {
	if from.unlisted {
		u.hidden[at] = true
	}
	for _, t := range from.traits {
		u.possible[slot{at, t}] = true
	}
}

// places lists those that a target belongs to.
func (u *usage) places(target *report.Target) []place {
	places := []place{{atTarget, target.Name}, {inNamespace, target.Namespace}}
	for _, service := range u.services[target.Name] {
		places = append(places, place{behind, service})
	}
	if node := u.nodes[target.Name]; node != nil {
		for _, backend := range node.Backends {
			places = append(places, place{inFrontOf, backend})
		}
	}
	return places
}
