package analyze

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file checks what the selectors of policies and services match.

const selectorField = "spec.selector"

// covered returns the workloads of a policy for ztunnel, and reports those for which it has no effect. AtGateways
// means that some ingress gateway enforces it.
func (a *analyzer) covered(id model.ID, selector krt.Scoped, atGateways bool) []*reach.Workload {
	workloads := a.selected(selector)
	if selector == (krt.Scoped{Scope: krt.Everywhere}) {
		return workloads
	}
	if slices.ContainsFunc(workloads, a.isGateway) { // The derivation says what those make of the policy.
		workloads, atGateways = slices.DeleteFunc(slices.Clone(workloads), a.isGateway), true
	}
	var outside, waypoints []string
	var outsiders []*reach.Workload
	enrolled := false
	for _, w := range workloads {
		switch {
		case w.IsWaypoint():
			waypoints = append(waypoints, w.Group)
		case w.Ingress != nil && id.Kind == reach.KindPeer && selector.Labels.Empty(): // It is for the other pods.
		case w.Captured, w.Ingress != nil && id.Kind != reach.KindPeer:
			enrolled = true
		case w.Pod || !selector.Labels.Empty():
			outside, outsiders = append(outside, w.Group), append(outsiders, w)
		}
	}
	switch {
	case atGateways && len(outside) == 0:
	case len(workloads) == 0 && !selector.Labels.Empty():
		a.selectsNothing(id, selectorField, selector)
	case len(workloads) == 0 && a.accounts[id.Key.Namespace] == nil:
		a.add(id,
			diag.New(diag.SelectsNothing, diag.Warning, "This policy has no effect, because there is no namespace %q.",
				id.Key.Namespace).WithRemedy(a.namespaceRemedy(id.Key.Namespace)))
	case len(outside) > 0:
		a.add(id, diag.New(diag.OutsideMesh, diag.Warning,
			"This policy does not protect %s, because it is enforced only for workloads in the mesh.",
			diag.Some(outside)).At(selectorField).WithRemedy(a.enrolRemedy(outsiders)))
	case len(waypoints) > 0 && !enrolled:
		d := attach.SelectsWaypoints("the waypoint " + diag.Some(waypoints))
		if !selector.Labels.Empty() { // Its author surely meant the waypoint.
			d.Severity = diag.Error
		}
		a.add(id, d)
	case !enrolled:
		a.add(id, diag.New(diag.SelectsNothing, diag.Info, "This policy has no effect yet: its namespace has no pods.").
			WithRemedy("Check that it is in the namespace of the pods that it is meant to protect."))
	}
	return workloads
}

func (a *analyzer) selectsNothing(id model.ID, field string, selector krt.Scoped) {
	present := func() (pairs []string) {
		for _, w := range a.selected(krt.Scoped{Scope: selector.Scope}) {
			for key, value := range w.Labels.All() {
				pairs = append(pairs, key+"="+value)
			}
		}
		return pairs
	}
	var wanted []string
	var suggestion string
	for key, value := range selector.Labels.All() {
		wanted = append(wanted, key+"="+value)
		suggestion = cmp.Or(suggestion, a.suggest("labels in "+selector.Scope, key+"="+value, present))
	}
	d := diag.New(diag.SelectsNothing, diag.Warning, "%s: %s matches no workload.", field, strings.Join(wanted, ","))
	a.add(id, d.At(field).WithRemedy(cmp.Or(suggestion, d.Remedy)))
}

// selectors looks at those of services. A Kubernetes Service counts only where the mesh has a part in its namespace.
func (a *analyzer) selectors() {
	check := func(id model.ID, field string, labels krt.Labels) {
		if selector := (krt.Scoped{Scope: id.Key.Namespace, Labels: labels}); !labels.Empty() &&
			len(a.selected(selector)) == 0 {
			a.selectsNothing(id, field, selector)
		}
	}
	for key, s := range a.Services.All(a.ctx) {
		if a.hasIdentity[model.Key{Namespace: key.Namespace}] {
			check(kinds.Service.ID(key), selectorField, s.Selector)
		}
	}
	for key, s := range a.Entries.Services.All(a.ctx) {
		check(kinds.ServiceEntry.ID(key), "spec.workloadSelector", s.Selector)
	}
}

// outranked reports the workloads of a PeerAuthentication that an older one governs.
func (a *analyzer) outranked(id model.ID, workloads []*reach.Workload) {
	lost := map[model.Key][]string{}
	for _, w := range workloads {
		if winner := a.Policies.PeerOf(a.ctx, w.Namespace, w.Labels); winner != id.Key {
			lost[winner] = append(lost[winner], w.Group)
		}
	}
	for winner, names := range lost {
		a.add(id, authz.PeerOverride(diag.Some(names), winner))
	}
}
