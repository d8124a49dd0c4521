package istioapi

import (
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// HasSubset reports whether the rules that apply to a caller's calls to a host define a subset.
func (r *Rules) HasSubset(ctx *krt.Context, hostname, serviceNamespace string, caller krt.Scoped, name string) bool {
	_, subset := findSubset(r.merged(ctx, hostname, serviceNamespace, caller), name)
	return subset != nil
}

// findSubset takes the rules that [merge] takes, and returns the first definition of a name with the rule that has it.
func findSubset(rules []rule, name string) (rule, *networkingapi.Subset) {
	if name == "" || len(validation.IsDNS1123Label(name)) > 0 { // The name becomes part of a cluster's.
		return rule{}, nil
	}
	for _, r := range subsetOrder(rules) {
		for _, subset := range r.object.Spec.GetSubsets() {
			if subset.GetName() == name {
				return r, subset
			}
		}
	}
	return rule{}, nil
}

// subsetOrder lists the rules whose subsets count: those that select the caller, and then the others. As in Istio, a
// rule that does not merge replaces those before it.
func subsetOrder(rules []rule) []rule {
	var selecting, general []rule
	for _, r := range rules {
		switch {
		case !r.selector.Empty():
			selecting = append(selecting, r)
		case len(general) > 0 && r.mergesInto(general[0]):
			general = append(general, r)
		default:
			general = []rule{r}
		}
	}
	return slices.Concat(selecting, general)
}
