// Package describe gathers what the mesh does with one pod or one service. It has no rules of its own: each fact is
// read from the derivation, or from the configuration that proxies would be sent.
package describe

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/analyze"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// describer holds a world for the length of one read.
type describer struct {
	*simulate.World
	ctx  *krt.Context
	mesh *reach.Mesh
	// named has the objects that the description is about or mentions, as KIND NAMESPACE/NAME.
	named map[string]bool
}

// describe lets fill write the facts, and adds the messages about the objects that it has named.
func describe(
	w *simulate.World, extras *simulate.Extras, fill func(*describer, *report.Description),
) *report.Description {
	d := &describer{World: w, mesh: w.Snapshot(), named: map[string]bool{}}
	result := &report.Description{Services: []report.ServiceFacts{}}
	w.Graph.Read(func(ctx *krt.Context) {
		d.ctx = ctx
		fill(d, result)
	})
	result.Messages = slices.DeleteFunc(analyze.Analyze(w, extras), func(m report.Message) bool {
		return !d.named[m.Origin]
	})
	return result
}

func (d *describer) name(id model.ID) string {
	d.named[id.String()] = true
	return id.String()
}

func (d *describer) applied(id model.ID) report.Applied { return report.Applied{Object: d.name(id)} }

// policies lists what find gives of the policies that are enforced, and then of those that only log.
func (d *describer) policies(find func(authz.Index) []*authz.Policy) (list []report.Applied) {
	for _, p := range slices.Concat(find(d.Policies.Index), find(d.Policies.Observed)) {
		one := report.Applied{Object: d.name(kinds.AuthorizationPolicy.ID(p.Key)), Detail: p.Action.String()}
		if p.DryRun {
			one.Detail += ", dry run"
		}
		list = append(list, one)
	}
	return list
}

// waypoint describes one that is asked for. The service is nil for the calls to a pod's own address.
func (d *describer) waypoint(gateway model.Key, bound bool, s *reach.Service) report.WaypointFacts {
	facts := report.WaypointFacts{Gateway: gateway.String(), Bound: bound}
	d.name(kinds.Gateway.ID(gateway))
	proxy := krt.Scoped{Scope: gateway.Namespace}
	for _, w := range d.mesh.Workloads {
		if w.Gateway == gateway {
			proxy.Labels = w.Labels
			if facts.Total++; isReady(w) {
				facts.Ready++
			}
		}
	}
	if !bound || d.mesh.Waypoints[gateway] == nil { // Another controller's waypoint applies what it likes.
		return facts
	}
	var service model.ServiceRef
	if s != nil {
		service = s.Origin()
	}
	facts.Applies = d.onTargets(d.Bindings.TargetsOf(d.ctx, gateway, service))
	for _, id := range d.mesh.Waypoints[gateway].Handling(s).Objects {
		facts.Applies = append(facts.Applies, d.applied(id))
	}
	if s != nil {
		if rule := d.DestinationRuleFor(d.ctx, s.Hostname, s.Namespace, proxy); rule != (model.Key{}) {
			facts.Applies = append(facts.Applies, d.applied(kinds.DestinationRule.ID(rule)))
		}
	}
	return facts
}

func (d *describer) onTargets(targets []attach.Target) []report.Applied {
	return d.policies(func(i authz.Index) []*authz.Policy { return i.OnTargets(d.ctx, targets) })
}
