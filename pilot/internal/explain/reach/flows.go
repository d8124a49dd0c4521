package reach

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// survey compares every flow on two sides of a change, without visiting every pair.
//
// Like pods form a class. For each class of target, one caller is evaluated while the probes that it is asked are
// recorded. Every class of caller that answers them alike has the same fate, and is struck off by a few operations on
// sets. So the evaluator runs about once for each distinct outcome.
type survey struct {
	sides   [2]*Mesh
	pairs   []pair
	callers *callers
	*distinctions
	// answers has, for each side and probe, the classes that give each outcome.
	answers [2]map[probe]*[unsure + 1]set
	// kept asks for the flows that stay open too.
	kept bool
	// conditions has the words for each formula so far, by its id. It has nil for a formula that never holds.
	conditions map[uint64]*report.Condition
	// forwarded is for the target at hand.
	forwarded map[forwardingKey]forwarding
}

// settle is [cond.settled], done once for each formula.
func (s *survey) settle(c *cond) *cond {
	switch words := s.condition(c); {
	case words == nil:
		return no
	case words.When == "":
		return yes
	}
	return c
}

// condition returns nil if c never holds.
func (s *survey) condition(c *cond) *report.Condition {
	words, done := s.conditions[c.id]
	if !done {
		if settled := c.settled(); settled != no {
			words = new(settled.condition())
		}
		s.conditions[c.id] = words
	}
	return words
}

func newSurvey(was, now *Mesh, kept bool) *survey {
	sides := [2]*Mesh{was, now}
	s := &survey{sides: sides, pairs: pairs(sides), distinctions: distinguish(sides), kept: kept}
	s.callers = newCallers(sides, s.pairs, s.distinctions)
	s.conditions, s.forwarded = map[uint64]*report.Condition{}, map[forwardingKey]forwarding{}
	s.answers = [2]map[probe]*[unsure + 1]set{{}, {}}
	return s
}

func (s *survey) answering(side int, p probe, o outcome) set {
	sets := s.answers[side][p]
	if sets == nil {
		size := len(s.callers.classes)
		sets = &[...]set{newSet(size), newSet(size), newSet(size)}
		asked := s.callers.present[side]
		if names := namedBy(p); names != nil {
			asked = newSet(size)
			for _, name := range names {
				for _, i := range s.callers.byIdentity[side][name] {
					asked.add(i)
				}
			}
			sets[fails] = s.callers.present[side].without(asked)
		}
		for i := range asked.all {
			sets[p.ask(s.callers.classes[i].parties[side])].add(i)
		}
		s.answers[side][p] = sets
	}
	return sets[o]
}

// dialer calls a target on one side. It returns nil if the target is not there.
type dialer func(side int, a attempt, port uint16) []*hop

// fate is what becomes of some flows.
type fate struct {
	change      report.Change
	when, via   string
	reason      string
	isPlaintext bool
}

type finding struct {
	fate
	condition *report.Condition
	rules     []report.Rule
	callers   set
	ports     []uint16
}

// atPort finds the fate of every caller but one, which is -1 or the target itself.
func (s *survey) atPort(dial dialer, port uint16, self int) (findings []finding) {
	remaining, index := slices.Clone(s.callers.everyone), map[fate]int{}
	if self >= 0 {
		remaining.drop(self)
	}
	for i := remaining.first(); i >= 0; i = remaining.first() {
		alike := slices.Clone(remaining)
		var hops [2][]*hop
		ok := [2]*cond{no, no}
		for side, p := range s.callers.classes[i].parties {
			switch {
			case side == after && s.sides[before] == s.sides[after]:
				hops[after], ok[after] = hops[before], ok[before]
			case p == nil:
				alike = alike.without(s.callers.present[side])
			default:
				alike.keep(s.callers.present[side])
				from := caller{party: p, record: func(q probe, o outcome) { alike.keep(s.answering(side, q, o)) }}
				a := attempt{Mesh: s.sides[side], caller: from, forwarded: s.forwarded}
				if hops[side] = dial(side, a, port); hops[side] != nil {
					ok[side] = s.settle(passAll(hops[side]))
				}
			}
		}
		remaining = remaining.without(alike)
		for side := range hops {
			if sameOutsideServer(hops[side], hops[1-side]) {
				ok[side] = yes
			}
		}
		for _, f := range s.fates(hops, ok, s.callers.classes[i].parties[after] == nil) {
			if at, seen := index[f.fate]; seen {
				findings[at].callers.merge(alike)
			} else {
				f.callers = slices.Clone(alike)
				index[f.fate], findings = len(findings), append(findings, f)
			}
		}
	}
	return findings
}

// sameOutsideServer reports whether a call that the mesh leaves to DNS ends at the same server as a call that the mesh
// resolves itself. What that server admits is then the same on both sides of a change, and is no difference.
func sameOutsideServer(unknown, known []*hop) (same bool) {
	if len(unknown) != 1 || !unknown[0].unresolved || len(known) == 0 || known[0].unresolved {
		return false
	}
	name, port := unknown[0].name, unknown[0].port
	walk(known, func(h *hop) {
		same = same || h.port == port && (h.unresolved && h.name == name || h.to != nil && h.to.Hostname == name)
	})
	return same
}

func (s *survey) fates(hops [2][]*hop, ok [2]*cond, callerGone bool) (findings []finding) {
	add := func(change report.Change, when *cond, path []*hop) {
		words := s.condition(when)
		if words == nil || s.kept && path[0].unresolved {
			return
		}
		f := finding{fate: fate{change: change, when: words.When, reason: "the destination is deleted"},
			condition: words}
		if callerGone {
			f.reason = "the caller is deleted"
		} else if hops[after] != nil {
			decider := deciding(hops[after], ok[after])
			if decider.ok == no && change != report.Closed { // The flow is the requests that get through.
				decider = deciding(hops[after], yes)
			}
			f.reason, f.rules = decider.reason(), decider.cited()
		}
		walk(path, func(h *hop) {
			f.isPlaintext = f.isPlaintext || h.sent && !h.mutual && !h.encrypted && (s.kept || change == report.Opened)
			if h.waypoint {
				f.via = h.to.Group
			}
		})
		findings = append(findings, f)
	}
	add(report.Closed, and(ok[before], not(ok[after])), hops[before])
	add(report.Opened, and(ok[after], not(ok[before])), hops[after])
	if s.kept {
		add(report.Kept, and(ok[before], ok[after]), hops[after])
	}
	return findings
}

// flows tries the named ports, and with others one more that stands for the rest.
func (s *survey) flows(dial dialer, named []uint16, others bool, self int) (flows []report.Flow) {
	slices.Sort(named)
	named = slices.Compact(named)
	ports, other := named, uint16(0)
	if others {
		named = slices.DeleteFunc(named, func(port uint16) bool {
			return port == 0 || slices.Contains(ztunnelPorts, port)
		})
		other = otherPort(named)
		ports = append(slices.Clone(named), other)
	}
	clear(s.forwarded)
	var merged []finding
	index := map[fate][]int{}
	for _, port := range ports {
		for _, f := range s.atPort(dial, port, self) {
			sameCallers := func(i int) bool { return slices.Equal(merged[i].callers, f.callers) }
			at := slices.IndexFunc(index[f.fate], sameCallers)
			if at < 0 {
				at, index[f.fate] = len(index[f.fate]), append(index[f.fate], len(merged))
				merged = append(merged, f)
			}
			same := &merged[index[f.fate][at]]
			same.ports = append(same.ports, port)
		}
	}
	for _, f := range merged {
		flow := report.Flow{
			Change: f.change, From: s.callers.describe(f.callers, self), Ports: f.ports,
			Condition: *f.condition, Plaintext: f.isPlaintext, Via: f.via, Reason: f.reason, Rules: f.rules,
		}
		if others && slices.Contains(f.ports, other) {
			flow.AllBut, flow.Ports = true, slices.DeleteFunc(append([]uint16{}, named...), func(port uint16) bool {
				return slices.Contains(f.ports, port)
			})
		}
		flows = append(flows, flow)
	}
	slices.SortStableFunc(flows, func(a, b report.Flow) int { return cmp.Compare(a.Change, b.Change) })
	return flows
}

// portsNamed lists the ports that may fare differently from the rest at a workload's own address.
func (m *Mesh) portsNamed(w *Workload) []uint16 {
	ports := slices.Clone(w.guard.ports)
	for _, address := range w.addresses {
		if owner := m.byAddress[networkAddress{w.Network, address.Addr()}]; owner != nil && owner != w {
			ports = append(ports, owner.guard.ports...)
		}
		for _, s := range slices.Concat(m.byVIP[address.Addr()], m.ranged) {
			if slices.ContainsFunc(s.blocks, address.Overlaps) {
				ports = append(ports, s.TCPPorts()...)
			}
		}
	}
	if w.Waypoint != nil {
		for _, pod := range m.GatewayPods(w.Waypoint) {
			if waypoint := m.Waypoints[pod.Gateway]; waypoint != nil {
				ports = append(ports, waypoint.ports...)
			}
		}
	}
	return ports
}

// TCPPorts lists the ports that can be connected to.
func (s *Service) TCPPorts() (ports []uint16) {
	for _, port := range s.Ports {
		if number := uint16(port.ServicePort); !slices.Contains(s.Datagram, number) {
			ports = append(ports, number)
		}
	}
	return ports
}

// isProxy reports whether it is that of a waypoint or an ingress gateway.
func (s *Service) isProxy() bool {
	return len(s.members) > 0 && (s.members[0].IsWaypoint() ||
		!slices.ContainsFunc(s.members, func(w *Workload) bool { return w.Ingress == nil }))
}

// soleGroup returns the group that all its members are in, if there is one.
func (s *Service) soleGroup() string {
	if len(s.members) == 0 ||
		slices.ContainsFunc(s.members, func(w *Workload) bool { return !w.Pod || w.Group != s.members[0].Group }) {
		return ""
	}
	return s.members[0].Group
}

// targets surveys every workload, and the services that wanted accepts on some side.
func (s *survey) targets(wanted func(*Service) bool) []report.Target {
	targets := []report.Target{}
	for _, class := range classify(s.sides, s.pairs, s.asTarget) {
		var named []uint16
		for side, w := range class.pair {
			if w != nil {
				named = append(named, s.sides[side].portsNamed(w)...)
			}
		}
		w := class.latest()
		self, alone := s.callers.alone[w.Uid]
		if !alone || len(class.pods) > 1 || w.Template {
			self = -1
		}
		target := report.Target{Name: w.Group, Namespace: w.Namespace, Workload: w.Group,
			Flows: s.flows(func(side int, a attempt, port uint16) []*hop {
				if w := class.pair[side]; w != nil && len(w.addresses) > 0 {
					return a.toWorkload(w, port)
				}
				return nil
			}, named, true, self)}
		if !class.whole {
			target.Pods = class.pods
		}
		targets = append(targets, target)
	}

	hosts := map[string][]*Service{}
	for _, m := range s.sides {
		for _, service := range m.Services {
			hosts[service.Hostname] = append(hosts[service.Hostname], service)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		services := hosts[host]
		if !slices.ContainsFunc(services, wanted) || slices.ContainsFunc(services, (*Service).isProxy) {
			continue
		}
		var named []uint16
		for _, service := range services {
			named = append(named, service.TCPPorts()...)
		}
		for _, m := range s.sides { // The Service may be an ExternalName on the other side.
			ports, _ := m.aliasPorts(host)
			named = append(named, ports...)
		}
		last := services[len(services)-1]
		targets = append(targets, report.Target{Name: last.Ref(), Namespace: last.Namespace, Workload: last.soleGroup(),
			Flows: s.flows(func(_ int, a attempt, port uint16) []*hop {
				if _, inCluster := a.Install.ServiceAt(host); inCluster && !a.hasService(host) {
					return nil
				}
				return a.toHost(host, port)
			}, named, false, -1)})
	}
	targets = append(targets, s.externalTargets()...)
	if !s.kept {
		targets = append(targets, s.aliasTargets(hosts)...)
	}
	targets = slices.DeleteFunc(s.withExposures(targets), func(t report.Target) bool { return len(t.Flows) == 0 })
	bare := func(t report.Target) string {
		kind, name, _ := strings.Cut(cmp.Or(t.Workload, t.Name), "/")
		return name + " " + kind
	}
	slices.SortStableFunc(targets, func(a, b report.Target) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(bare(a), bare(b)))
	})
	return targets
}

// Compare lists the flows that differ between two meshes, and the pods that enter or leave.
func Compare(was, now *Mesh) *report.Preview {
	s := newSurvey(was, now, false)
	preview := &report.Preview{
		Targets: s.targets(func(*Service) bool { return true }), Entering: []report.Move{}, Leaving: []report.Move{},
	}
	for _, p := range s.pairs {
		moves := &preview.Leaving
		if p[after] != nil && p[after].Captured {
			moves = &preview.Entering
		}
		if (p[before] != nil && p[before].Captured) == (moves == &preview.Entering) {
			continue
		}
		w := p.latest()
		if n := len(*moves); n == 0 || (*moves)[n-1].Workload != w.Group {
			*moves = append(*moves, report.Move{Workload: w.Group})
		}
		last := &(*moves)[len(*moves)-1]
		last.Pods = append(last.Pods, w.Ref)
	}
	return preview
}

// Draw lists every open flow, and those that differ if the meshes do. A plain Service is left out, since it only
// repeats the flows to its workloads, unless a gateway leads to it.
func Draw(was, now *Mesh) *report.Graph {
	s := newSurvey(was, now, true)
	drawn := func(s *Service) bool { return s.Entry || s.Waypoint != nil }
	graph := &report.Graph{Difference: was != now, Targets: s.targets(drawn), Nodes: []report.Node{}}
	for _, p := range s.pairs {
		w := p.latest()
		if n := len(graph.Nodes); n == 0 || graph.Nodes[n-1].Name != w.Group {
			graph.Nodes = append(graph.Nodes,
				report.Node{Name: w.Group, Namespace: w.Namespace, Enrolled: true, Identity: w.Principal()})
		}
		node := &graph.Nodes[len(graph.Nodes)-1]
		node.Enrolled = node.Enrolled && w.Captured
		if !node.Enrolled {
			node.Identity = ""
		}
		if s.callers.named[w.Group] {
			node.Pods = append(node.Pods, w.Ref)
		}
	}
	workloads := map[string]bool{}
	for _, node := range graph.Nodes {
		workloads[node.Name] = true
	}
	addService := func(name string, service *Service) {
		node := report.Node{Name: name, Namespace: service.Namespace, Service: true}
		for _, w := range service.members {
			if workloads[w.Group] {
				node.Backends = appendNew(node.Backends, w.Group)
			}
		}
		graph.Nodes = append(graph.Nodes, node)
	}
	seen, exposed := map[string]bool{}, map[string]bool{}
	for _, target := range graph.Targets {
		if slices.ContainsFunc(target.Flows, func(f report.Flow) bool { return f.Entrance != nil }) {
			exposed[target.Name] = true
		}
	}
	for _, m := range []*Mesh{now, was} {
		for _, service := range m.Services {
			if !drawn(service) && !exposed[service.Ref()] || seen[service.Hostname] {
				continue
			}
			seen[service.Hostname] = true
			addService(service.Ref(), service)
			graph.Nodes[len(graph.Nodes)-1].Exposed = exposed[service.Ref()]
		}
		for _, e := range m.Cluster.Exposures {
			if name, service := externalRef(e.Service), m.exposedService(e); service != nil && !seen[name] {
				seen[name] = true
				addService(name, service)
			}
		}
	}
	return graph
}
