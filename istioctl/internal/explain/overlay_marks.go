package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// mark says of each permission who uses it, or that nobody does.
func (u *usage) mark(g *report.Graph) {
	watched := u.watched(g)
	for t := range g.Targets {
		target := &g.Targets[t]
		places := u.places(target)
		for i := range target.Flows {
			f := &target.Flows[i]
			f.UsedBy, f.Unused = nil, nil
			if f.Change == report.Opened { // Nobody can have used it yet.
				continue
			}
			excepted, untold := exceptions(f), u.isUntold(target, places, f)
			for _, name := range f.From.Names {
				uses, possible := u.usesOf(places, f, name, excepted)
				f.UsedBy = append(f.UsedBy, uses...)
				visible := watched[target.Name] || f.Entrance == nil && watched[name]
				if !possible && !untold && visible {
					f.Unused = append(f.Unused, name)
				}
			}
		}
	}
}

// watched has the names of the nodes and crowds that a ztunnel sees all the calls of.
func (u *usage) watched(g *report.Graph) map[string]bool {
	watched := map[string]bool{}
	narrow := func(name string, is bool) {
		was, known := watched[name]
		watched[name] = is && (was || !known)
	}
	for i := range g.Nodes {
		node := &g.Nodes[i]
		if node.Service {
			continue
		}
		// The graph does not say whether it is the change that enrols a workload.
		is := node.Enrolled && (!g.Difference || u.mutual[node])
		for _, name := range slices.Concat([]string{node.Name, report.NamespacePrefix + node.Namespace}, node.Pods,
			u.services[node.Name]) {
			narrow(name, is)
		}
		if node.Enrolled {
			narrow(report.InMesh, is)
		}
	}
	return watched
}

// exceptions has the workloads, and the namespaces, that a flow leaves out altogether.
func exceptions(f *report.Flow) map[string]bool {
	names := make(map[string]bool, len(f.From.Except))
	for _, name := range f.From.Except {
		names[name] = true
	}
	return names
}

// isUntold reports whether calls took the flow's way, with no record of which flow they were.
func (u *usage) isUntold(target *report.Target, places []place, f *report.Flow) bool {
	switch {
	case f.Entrance != nil:
		gateway := place{atGateway, f.Entrance.Gateway}
		return u.entered[gateway] && !u.left[gateway]
	case strings.HasPrefix(target.Name, "external/"): // A node may have replaced the caller's address.
		return slices.ContainsFunc(places, func(p place) bool { return p.kind == inFrontOf && u.unmeshed[p.name] })
	}
	return f.Via != "" && !u.entered[places[0]] &&
		slices.ContainsFunc(places, func(p place) bool { return u.left[p] })
}

// usesOf lists the callers that use a flow under one of its names, the busiest first. Even if there are none, it may
// be possible that some do. The first of the places is the target itself.
func (u *usage) usesOf(
	places []place, f *report.Flow, name string, excepted map[string]bool,
) (uses []report.Use, possible bool) {
	var callers frequencies[string]
	for _, t := range u.sourceTraits(f, name) {
		possible = possible || slices.ContainsFunc(places, func(p place) bool { return u.possible[slot{p, t}] })
		for v, count := range u.visits[slot{places[0], t}] {
			if v.port != 0 && slices.Contains(f.Ports, v.port) == f.AllBut ||
				v.node != nil && (excepted[v.node.Name] || excepted[report.NamespacePrefix+v.node.Namespace]) {
				continue
			}
			if possible = true; t.isCertain() {
				callers.add(v.caller, count)
			}
		}
	}
	for _, caller := range callers.sorted() {
		uses = append(uses, report.Use{As: name, Caller: caller, Count: callers.counts[caller]})
	}
	return uses, possible
}

// unusedRules lists the ALLOW rules whose permissions are all unused. The graph must have its marks.
func (u *usage) unusedRules(g *report.Graph) (unused []report.Rule) {
	allowing, needed := map[string]report.Rule{}, map[string]bool{}
	for t := range g.Targets {
		target := &g.Targets[t]
		hidden := slices.ContainsFunc(u.places(target), func(p place) bool {
			return u.hidden[p] || p.kind == inFrontOf && u.hidden[place{atTarget, p.name}]
		})
		for _, f := range target.Flows {
			if f.Change == report.Closed { // Its rules are those that will refuse it.
				continue
			}
			for _, rule := range f.Rules {
				if hidden || len(f.Unused) < len(f.From.Names) {
					needed[rule.String()] = true
				} else if f.When == "" && rule.Kind == "AuthorizationPolicy" { // A condition may be a DENY rule's.
					allowing[rule.String()] = rule
				}
			}
		}
	}
	for name, rule := range allowing {
		if !needed[name] {
			unused = append(unused, rule)
		}
	}
	slices.SortFunc(unused, func(a, b report.Rule) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name),
			cmp.Compare(*cmp.Or(a.Index, new(-1)), *cmp.Or(b.Index, new(-1))))
	})
	return unused
}
