package istioapi

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// rule is what decides whether a DestinationRule's trafficPolicy applies, among the rules for its host.
type rule struct {
	model.Age
	selector krt.Labels
	// exportTo is sorted. It is "." for a rule with a selector.
	exportTo []string
	// hasPolicy is also set for a spec that is not understood, which may be meant to have one.
	hasPolicy bool
	object    *model.DestinationRule
}

func newRule(key model.Key, object *model.DestinationRule) rule {
	r := rule{
		Age:       model.Age{Created: object.Created, Key: key},
		selector:  krt.NewLabels(object.Spec.GetWorkloadSelector().GetMatchLabels()),
		exportTo:  slices.Compact(slices.Sorted(slices.Values(object.Spec.GetExportTo()))),
		hasPolicy: object.Spec.GetTrafficPolicy() != nil || object.Unreadable != "",
		object:    object,
	}
	if !r.selector.Empty() {
		r.exportTo = []string{"."}
	}
	return r
}

func (r rule) compare(other rule) int { return r.Compare(other.Age) }

func (r rule) lists(namespace string) bool {
	_, found := slices.BinarySearch(r.exportTo, namespace)
	return found
}

func (r rule) exportedTo(namespace string) bool {
	return len(r.exportTo) == 0 || r.lists("*") || r.lists(namespace) || r.lists(".") && namespace == r.Key.Namespace
}

// overridesDefaults reports whether a rule of the root namespace has a policy for that namespace's callers alone.
func (r rule) overridesDefaults() bool {
	return r.hasPolicy && len(r.exportTo) == 1 && (r.lists(".") || r.lists(r.Key.Namespace))
}

// mergesInto follows Istio, which merges a rule into an older one if its exportTo is the same or adds to that one's.
func (r rule) mergesInto(older rule) bool {
	if len(older.exportTo) == 0 {
		return len(r.exportTo) == 0
	}
	return !slices.ContainsFunc(older.exportTo, func(to string) bool { return !r.lists(to) })
}

// merge returns the rule whose trafficPolicy counts. It takes those of one host and namespace that apply to a caller,
// oldest first, and at least one.
//
// As in Istio, policies are never combined field by field. A rule that selects the caller comes first. Among rules
// that merge, the oldest policy counts, and a rule that does not merge replaces those before it. Unlike in Istio, a
// rule with no policy never displaces one that has a policy, which could turn TLS off.
func merge(rules []rule) rule {
	if at := slices.IndexFunc(rules, func(r rule) bool { return r.hasPolicy && !r.selector.Empty() }); at >= 0 {
		return rules[at]
	}
	winner := rules[0]
	var first *rule // The oldest of those that are being merged.
	var settled bool
	for i, r := range rules {
		if !r.selector.Empty() {
			continue
		}
		if first == nil || !r.mergesInto(*first) {
			first, settled = &rules[i], false
		}
		if r.hasPolicy && !settled {
			winner, settled = r, true
		}
	}
	return winner
}
