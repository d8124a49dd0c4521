package observe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/draft"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file makes as few policies and rules as will hold the grants.

// maxTargets is how many targetRefs a policy can have.
const maxTargets = 16

// policy is a draft, and the comments above it.
type policy struct {
	draft.Policy
	comments []string
}

func newPolicy(namespace, name string, comments ...string) policy {
	p := policy{comments: comments}
	p.Metadata.Namespace, p.Metadata.Name = namespace, "observed-"+draft.ShortName(name)
	return p
}

// policies are in order of their names, none of which an existing policy has.
func (s *Suggestion) policies() (all []policy) {
	groups := map[string][]*reach.Workload{} // A pod of each, by namespace.
	seen := map[string]bool{}
	for _, w := range s.mesh.Workloads {
		if !seen[w.Group] && (w.Captured || w.Ingress != nil) {
			seen[w.Group], groups[w.Namespace] = true, append(groups[w.Namespace], w)
		}
	}
	written := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.targets)) {
		if t := s.targets[name]; !written[name] {
			all = append(all, s.policyFor(t, groups[t.at.Namespace], written)...)
		}
	}
	all = append(all, s.closedServices()...)
	slices.SortStableFunc(all, func(a, b policy) int {
		return cmp.Or(cmp.Compare(a.Metadata.Namespace, b.Metadata.Namespace),
			cmp.Compare(a.Metadata.Name, b.Metadata.Name))
	})
	taken := maps.Clone(s.mesh.Taken)
	for i := range all {
		meta := &all[i].Metadata
		for n, name := 2, meta.Name; taken[meta.Namespace+"/"+meta.Name]; n++ {
			meta.Name = fmt.Sprint(name, "-", n)
		}
		taken[meta.Namespace+"/"+meta.Name] = true
	}
	return all
}

// policyFor returns one policy, or none if nothing can select the target. It may be for some of the neighbours too,
// which it then adds to written.
func (s *Suggestion) policyFor(t *target, neighbours []*reach.Workload, written map[string]bool) []policy {
	var p policy
	switch gateway := t.at.Labels.Get(config.LabelGatewayName); {
	case t.service != nil:
		p = newPolicy(t.service.Namespace, t.service.Name+"-service", t.service.Ref()+", at its waypoint.")
		p.Spec.TargetRefs = []draft.Target{draft.Service(t.service.Name, t.service.Entry)}
	case t.at.IsWaypoint():
		p = newPolicy(t.at.Namespace, gateway, "Calls to pods' own addresses, at "+t.at.Group+". A policy cannot "+
			"target one pod there, so these rules apply to all that the waypoint serves.")
		p.Spec.TargetRefs = []draft.Target{draft.Gateway(gateway)}
	case t.at.Ingress != nil && gateway != "":
		p = newPolicy(t.at.Namespace, gateway+"-gateway", "The gateway "+t.at.Group+".")
		p.Spec.TargetRefs = []draft.Target{draft.Gateway(gateway)}
	default:
		name, labels, selected := s.selector(t, neighbours)
		if len(labels) == 0 {
			s.doubt("%s has no labels that a policy could select, so it gets no policy.", t.at.Group)
			return nil
		}
		var names []string
		whole := &target{at: t.at, grants: map[grantee]*grant{}}
		for _, w := range selected {
			if names = append(names, w.Group); !s.sameGrants(t, w) {
				s.doubt("%s has all the labels of %s, so it admits the same callers.", w.Group, t.at.Group)
				continue
			}
			written[w.Group] = true
			whole.take(s.targets[w.Group])
		}
		t, p = whole, newPolicy(t.at.Namespace, name, flow.Enumerate(names)+".")
		p.Spec.Selector = &draft.Selector{MatchLabels: labels}
	}
	p.Spec.Rules = s.rules(t)
	return []policy{p}
}

// take adds the grants of a target with the same grantees. A call through a Service is evidence at each of its
// workloads, so the counts are not summed.
func (t *target) take(other *target) {
	for who, g := range other.grants {
		if t.grants[who] == nil {
			t.grants[who] = g
		}
	}
}

func (s *Suggestion) sameGrants(t *target, w *reach.Workload) bool {
	other := s.targets[w.Group]
	return other != nil && maps.EqualFunc(t.grants, other.grants, func(_, _ *grant) bool { return true })
}

// appLabels are those by which people select an application.
var appLabels = []string{"app", "app.kubernetes.io/name", "k8s-app"}

// selector returns one well-known label, if all that it selects has the same callers. Otherwise it returns all the
// labels that last, and that its pods share. name is for the policy.
func (s *Suggestion) selector(
	t *target, neighbours []*reach.Workload,
) (name string, labels map[string]string, selected []*reach.Workload) {
	selects := func(labels map[string]string) (found []*reach.Workload) {
		wanted := krt.NewLabels(labels)
		for _, w := range neighbours {
			if wanted.Selects(w.Labels) {
				found = append(found, w)
			}
		}
		return found
	}
	all := t.at.LastingLabels()
	for _, replica := range s.mesh.Pods(t.at.Group) {
		maps.DeleteFunc(all, func(key, value string) bool { return replica.Labels.Get(key) != value })
	}
	for _, key := range appLabels {
		if value, has := all[key]; has {
			labels = map[string]string{key: value}
			selected = selects(labels)
			if !slices.ContainsFunc(selected, func(w *reach.Workload) bool { return !s.sameGrants(t, w) }) {
				return value, labels, selected
			}
		}
	}
	return t.at.Group, all, selects(all)
}

// closedServices has the policies that admit nothing, for the services at waypoints that nobody has called. A
// namespace's default-deny does not apply at a waypoint.
func (s *Suggestion) closedServices() (all []policy) {
	called := map[string]bool{}
	for _, t := range s.targets {
		if t.service != nil {
			called[serviceKey(t.service)] = true
		}
	}
	idle := map[string][]draft.Target{}
	for _, service := range s.mesh.Services {
		if s.covers(service.Namespace) && !called[serviceKey(service)] &&
			slices.ContainsFunc(waypointsOf(s.mesh, service, nil), func(pod *reach.Workload) bool {
				return !s.mesh.HasAllowPolicy(service, pod)
			}) {
			called[serviceKey(service)] = true
			idle[service.Namespace] = append(idle[service.Namespace], draft.Service(service.Name, service.Entry))
		}
	}
	for namespace, targets := range idle {
		for some := range slices.Chunk(targets, maxTargets) {
			p := newPolicy(namespace, "unused", "No call to these services was admitted, so this admits none. "+
				"A namespace's default-deny does not apply at a waypoint.")
			p.Spec.TargetRefs = some
			all = append(all, p)
		}
	}
	return all
}

// serviceKey is the same for all the hosts of a ServiceEntry, which have one policy.
func serviceKey(s *reach.Service) string { return fmt.Sprint(s.Entry, " ", s.Namespace, "/", s.Name) }

// rules has one for each set of callers that may do the same.
func (s *Suggestion) rules(t *target) (rules []draft.Rule) {
	byCaller := map[string][]grantee{}
	for who := range t.grants {
		byCaller[who.principal] = append(byCaller[who.principal], who)
	}
	index := map[string]int{}
	for _, principal := range slices.Sorted(maps.Keys(byCaller)) {
		grantees := byCaller[principal]
		slices.SortFunc(grantees, func(a, b grantee) int { return cmp.Compare(a.port, b.port) })
		to, widened := s.operations(t, grantees)
		key := fmt.Sprint(to)
		if _, has := index[key]; !has {
			index[key], rules = len(rules), append(rules, draft.Rule{To: to})
		}
		rule := &rules[index[key]]
		if principal != "" && rule.From == nil {
			rule.From = make([]draft.From, 1)
		}
		if principal != "" {
			rule.From[0].Source.Principals = append(rule.From[0].Source.Principals, principal)
		}
		for _, who := range grantees {
			rule.Comments = append(rule.Comments, s.evidence(t, who)...)
		}
		rule.Comments = append(rule.Comments, widened...)
	}
	return rules
}

// operations has one for the ports where a caller may do anything, and one for the methods that share their paths.
// widened has a comment for each pattern that is wider than the paths that were seen.
func (s *Suggestion) operations(t *target, grantees []grantee) (to []draft.To, widened []string) {
	var whole []string
	for _, who := range grantees {
		g, port := t.grants[who], strconv.Itoa(int(who.port))
		if len(g.requests) == 0 || g.unlogged {
			whole = append(whole, port)
			continue
		}
		first := len(to)
		for _, method := range slices.Sorted(maps.Keys(g.requests)) {
			exact := slices.Sorted(maps.Keys(g.requests[method]))
			paths := generalised(exact, s.mayWiden(g.call, method))
			for _, pattern := range paths {
				if !g.requests[method][pattern] {
					widened = append(widened,
						fmt.Sprintf("%s is for %s and the like.", pattern, exampleOf(pattern, exact)))
				}
			}
			same := slices.IndexFunc(to[first:], func(o draft.To) bool {
				return slices.Equal(o.Operation.Paths, paths)
			})
			if same < 0 {
				same = len(to) - first
				to = append(to, draft.To{Operation: draft.Operation{Ports: []string{port}, Paths: paths}})
			}
			operation := &to[first+same].Operation
			operation.Methods = append(operation.Methods, method)
		}
	}
	if whole != nil {
		to = append(to, draft.To{Operation: draft.Operation{Ports: whole}})
	}
	return to, slices.Compact(slices.Sorted(slices.Values(widened)))
}

// mayWiden reports whether the waypoint's ALLOW rules, if it has any, admit the call on any path.
func (s *Suggestion) mayWiden(c flow.Call, method string) bool {
	c.Request = flow.Request{Method: method, Status: c.Status}
	checkpoints, _ := s.mesh.Checkpoints(c)
	return len(checkpoints) > 0 && checkpoints[0].Standing == reach.Free
}

// evidence has a line for each workload that has used a grant.
func (s *Suggestion) evidence(t *target, who grantee) (lines []string) {
	g := t.grants[who]
	for _, caller := range slices.Sorted(maps.Keys(g.seen)) {
		lines = append(lines, fmt.Sprintf("%s on port %d: %s", caller, who.port, g.seen[caller].Tally()))
	}
	if g.note != "" {
		lines = append(lines, g.note)
	}
	if s.HTTP && t.at.IsWaypoint() && (len(g.requests) == 0 || g.unlogged) {
		lines = append(lines, "Access logs lack requests of this caller, so any is admitted on that port.")
	}
	return lines
}
