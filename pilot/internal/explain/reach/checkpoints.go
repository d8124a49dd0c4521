package reach

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file finds the places where a policy has to admit a real call.

// Standing says what one more ALLOW rule for a caller would do to the policies that there are.
type Standing uint8

// The standings.
const (
	// Free means that the rule would lift nothing but a default-deny.
	Free Standing = iota
	// Guarded means that rules admit the caller only on some condition, such as a token. The new rule would drop that.
	Guarded
	// Barred means that a DENY rule matches, or that there are ALLOW rules and none does.
	Barred
)

// Checkpoint is a proxy that judges a call.
type Checkpoint struct {
	// At is the pod of a waypoint or a gateway, or else the workload whose ztunnel judges.
	At *Workload
	// Service is what was called at a waypoint. It is nil for a pod's own address.
	Service *Service
	Port    uint16
	// Proxy is the waypoint or the gateway that passes the call on to here. It is nil for the first hop.
	Proxy    *Workload
	Standing Standing
	// Reason is what the policies say today.
	Reason string
}

// Checkpoints lists those on the ways that a call would take today, if nothing stopped it. It leaves out what lies
// behind one that is barred. If the call cannot be followed, it says why.
func (m *Mesh) Checkpoints(c flow.Call) (found []Checkpoint, lacking string) {
	r := m.newReplay(c)
	r.pastRefusals = true
	hops, lacking := r.follow(m)
	var visit func(hops []*hop, proxy *Workload)
	visit = func(hops []*hop, proxy *Workload) {
		for _, h := range hops {
			at := Checkpoint{At: h.to, Port: h.port, Proxy: proxy, Reason: h.reason()}
			switch {
			case !h.sent && proxy == nil:
				lacking = at.Reason
				continue
			case h.edge != nil:
				found = append(found, h.to.Entrance(h.port))
				continue // The gateway's own calls are flows of their own.
			case h.waypoint:
				at.Service, at.Port, at.Standing = h.service, h.called.Port(), h.standing
				// A connection to a waypoint is made even if the waypoint then refuses all that comes on it.
				if h.unlisted && c.Via != "" && c.Status == 0 {
					at.Standing = Barred
				}
			case h.to == nil || !h.to.Captured || !h.mutual:
				continue
			default:
				at.Standing = h.to.guard.standing(h.decision)
			}
			if found = append(found, at); at.Standing != Barred {
				visit(h.next, h.to)
			}
		}
	}
	if visit(hops, nil); found != nil {
		lacking = ""
	}
	return found, lacking
}

// standing takes what ztunnel decides. It knows all that its rules can ask, but for the address of a pod in a file.
func (g *guard) standing(d decision) Standing {
	switch hasRules := len(g.allowRules.groups) > 0; {
	case d.ground == deniedBy, hasRules && d.unlisted:
		return Barred
	case hasRules && d.ground == undecided:
		return Guarded
	}
	return Free
}

// standing takes what the chain decides.
func (p passage) standing(d decision) Standing {
	rules := filterOf[ir.Authorization](p.chain).Allow
	var allowed tally
	p.count(&allowed, rules)
	switch listed := or(allowed.matches...).settled(); {
	case d.ground == deniedBy, len(rules) > 0 && listed == no:
		return Barred
	case len(rules) > 0 && listed != yes:
		return Guarded
	}
	return Free
}

// Entrance is the checkpoint at a port of a gateway's pod. A gateway is there for everyone, unless it has ALLOW rules.
func (w *Workload) Entrance(port uint16) Checkpoint {
	at := Checkpoint{At: w, Port: port}
	for c := range w.Ingress.chainsAt(port) {
		if len(filterOf[ir.Authorization](c).Allow) > 0 {
			at.Standing, at.Reason = Guarded, "the gateway has ALLOW rules of its own"
		}
	}
	return at
}

// Ports lists those that the gateway listens on.
func (g *Ingress) Ports() []uint16 { return slices.Sorted(maps.Keys(g.ports)) }

// Encrypts reports whether the gateway's clients speak only TLS on a port.
func (g *Ingress) Encrypts(number uint16) bool {
	return g.ports[number] != nil && !slices.ContainsFunc(g.ports[number], func(port *edgePort) bool {
		return slices.ContainsFunc(port.Chains, func(c ir.EdgeChain) bool {
			return port.isPlain(c) && (c.HTTP != nil || c.TCP != nil)
		})
	})
}

// chainsAt yields the chains of a port that serve something.
func (g *Ingress) chainsAt(number uint16) func(func(*chain) bool) {
	return func(yield func(*chain) bool) {
		for _, port := range g.ports[number] {
			for _, c := range port.Chains {
				if (c.HTTP != nil || c.TCP != nil) && !yield(g.chainOf(c)) {
					return
				}
			}
		}
	}
}

// LogsEveryRequest reports whether a proxy's pod prints an access log, with no filter, for all the HTTP that it serves.
func (m *Mesh) LogsEveryRequest(pod *Workload) bool {
	var chains []*chain
	if g := pod.Ingress; g != nil {
		for port := range g.ports {
			chains = slices.AppendSeq(chains, g.chainsAt(port))
		}
	} else if w := m.Waypoints[pod.Gateway]; w != nil {
		for _, destination := range w.config.Services.Destinations {
			for _, port := range destination.Ports {
				if port.HTTP != nil {
					chains = append(chains, w.httpChain(port.HTTP))
				}
			}
		}
		if port := w.config.Workloads.Default; len(w.bound) > 0 && port.HTTP != nil {
			chains = append(chains, w.httpChain(port.HTTP))
		}
	}
	return !slices.ContainsFunc(chains, func(c *chain) bool {
		return c.http != nil && !slices.ContainsFunc(filterOf[ir.Logs](c).Access, func(log ir.AccessLog) bool {
			return log.Filter == "" && (log.Path == ir.Stdout || log.Path == "/dev/stderr")
		})
	})
}
