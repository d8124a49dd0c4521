package istioapi

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Merges knows which policies are dropped where several rules of a namespace have one host.
type Merges struct {
	mesh *settings.Settings
	// dropped has, for each namespace and host, a note for each rule that loses its policy.
	dropped *krt.Collection[model.Key, map[model.Key]string]
	// repeated has likewise the diagnostics of subsets that another rule has defined first.
	repeated *krt.Collection[model.Key, map[model.Key][]diag.Diagnostic]
}

// NewMerges adds its collection to the inputs' graph.
func NewMerges(in *model.Inputs, mesh *settings.Settings) *Merges {
	byHost := krt.NewIndex(in.DestinationRules.Collection,
		func(key model.Key, object *model.DestinationRule) []model.Key {
			return []model.Key{hostOf(mesh, key, object)}
		})
	type ofHost = iter.Seq2[model.Key, *model.DestinationRule]
	m := &Merges{mesh: mesh}
	m.dropped = krt.Group("dropped traffic policies", byHost, maps.Equal,
		func(ctx *krt.Context, _ model.Key, rules ofHost) (map[model.Key]string, bool) {
			notes := dropped(maps.Collect(rules), mesh.Fetch(ctx).Root)
			return notes, len(notes) > 0
		})
	m.repeated = krt.Group("repeated subsets", byHost, sameDiagnostics,
		func(_ *krt.Context, _ model.Key, rules ofHost) (map[model.Key][]diag.Diagnostic, bool) {
			found := repeatedSubsets(maps.Collect(rules))
			return found, len(found) > 0
		})
	return m
}

// Diagnose reports each way in which a DestinationRule does not do what it says, and whether its trafficPolicy gives
// way to that of another rule in its namespace.
func (m *Merges) Diagnose(
	ctx *krt.Context, key model.Key, object *model.DestinationRule,
) (list []diag.Diagnostic, givesWay bool) {
	notes, _ := m.dropped.Fetch(ctx, hostOf(m.mesh, key, object))
	note, givesWay := notes[key]
	if givesWay {
		list = append(list, diag.Differs("spec.trafficPolicy", "%s", note).WithRemedy("Merge the two rules."))
	}
	repeated, _ := m.repeated.Fetch(ctx, hostOf(m.mesh, key, object))
	return slices.Concat(list, repeated[key], diagnoseRule(object)), givesWay
}

// maxComparisons ends the search for dropped policies, which goes through a host's rules once for each namespace that
// one of them is exported to. Only warnings are lost by that.
const maxComparisons = 100_000

// audiences lists the namespaces that a rule is exported to, with "*" for all.
func (r rule) audiences() []string {
	if len(r.exportTo) == 0 {
		return []string{"*"}
	}
	if r.lists(".") {
		return append(slices.DeleteFunc(slices.Clone(r.exportTo), func(to string) bool {
			return to == "."
		}), r.Key.Namespace)
	}
	return r.exportTo
}

// dropped takes the rules of one host and namespace. A rule that gives way to one with a selector is not reported,
// since that is what a selector is for.
func dropped(objects map[model.Key]*model.DestinationRule, root string) map[model.Key]string {
	bySelector := map[krt.Labels][]rule{}
	named := map[string][]rule{} // The rules that an exportTo sets apart, by namespace, and under "*" the rest.
	for key, object := range objects {
		r := newRule(key, object)
		if !r.selector.Empty() {
			bySelector[r.selector] = append(bySelector[r.selector], r)
			continue
		}
		for _, to := range r.audiences() {
			named[to] = append(named[to], r)
		}
	}
	public := named["*"]
	delete(named, "*")

	notes := map[model.Key]string{}
	report := func(rules []rule, winner rule, scope string) {
		for _, r := range rules {
			if !r.hasPolicy || r.Key == winner.Key || notes[r.Key] != "" {
				continue
			}
			notes[r.Key] = fmt.Sprintf(
				"spec.trafficPolicy has no effect%s: DestinationRule %s has the same host, "+
					"and only one trafficPolicy counts for a host.", scope, winner.Key)
			if HasTLS(objects[r.Key]) && !HasTLS(objects[winner.Key]) {
				notes[r.Key] += " That rule has no tls settings, so waypoints apply none."
			}
		}
	}
	for _, rules := range bySelector {
		slices.SortFunc(rules, rule.compare)
		report(rules, merge(rules), "")
	}
	budget := maxComparisons
	for _, namespace := range append([]string{"*"}, slices.Sorted(maps.Keys(named))...) {
		if budget < 0 {
			break
		}
		visible := slices.Concat(public, named[namespace])
		for _, r := range visible {
			budget -= 1 + len(r.exportTo)
		}
		slices.SortFunc(visible, rule.compare)
		visible = slices.CompactFunc(visible, func(a, b rule) bool { return a.Key == b.Key })
		rivals := visible
		if namespace == root && slices.ContainsFunc(visible, rule.overridesDefaults) {
			rivals = slices.DeleteFunc(slices.Clone(visible), func(r rule) bool { return !r.overridesDefaults() })
		}
		switch {
		case len(visible) < 2:
		case len(named) == 0:
			report(visible, merge(rivals), "")
		case namespace == "*":
			report(visible, merge(rivals), " for callers in the namespaces that no exportTo names")
		default:
			report(visible, merge(rivals), " for callers in namespace "+namespace)
		}
	}
	return notes
}
