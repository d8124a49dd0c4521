package istioapi

import (
	"fmt"
	"maps"
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// diagnoseSubsets reports the subsets that the rule itself keeps from working as they say.
func diagnoseSubsets(spec *networkingapi.DestinationRule) (list []diag.Diagnostic) {
	if len(spec.GetSubsets()) > limit.Subsets {
		list = append(list, diag.NoEffect("spec.subsets", "Only the first %d of spec.subsets have an effect.",
			limit.Subsets).Lacking(fmt.Sprintf("DestinationRule with more than %d subsets", limit.Subsets)))
	}
	seen := map[string]bool{}
	for i, subset := range Subsets(spec) {
		field, name := SubsetField(i), subset.GetName()
		if err := literal.CheckSubset(name); err != nil {
			list = append(list, diag.NoEffect(field, "%s has no effect, because its name %v.", field, err))
		} else if seen[name] {
			list = append(list, diag.NoEffect(field, "%s has no effect, because an earlier subset is named %s too.",
				field, name))
		}
		seen[name] = true
	}
	for _, s := range subsetSections(spec) {
		if s.Port != 0 && s.Policy.GetTls() == nil && s.inherited.GetTls().GetMode() != 0 {
			list = append(list, diag.Differs(s.Field, "%s turns off the host's TLS for port %d of subset %s, because "+
				"a port's settings replace the others whole.", s.Field, s.Port, s.Subset).
				WithRemedy("Repeat tls in those settings, or set its mode to DISABLE there."))
		}
	}
	return diag.Abridge(list)
}

// SubsetField is the path of a subset.
func SubsetField(index int) string { return fmt.Sprintf("spec.subsets[%d]", index) }

// repeatedSubsets takes the rules of one host and namespace. It has a diagnostic for each subset whose name an older
// rule with the same audience has too.
func repeatedSubsets(objects map[model.Key]*model.DestinationRule) map[model.Key][]diag.Diagnostic {
	var rules []rule
	for key, object := range objects {
		rules = append(rules, newRule(key, object))
	}
	slices.SortFunc(rules, rule.compare)
	first, found := map[string]rule{}, map[model.Key][]diag.Diagnostic{}
	for _, r := range rules {
		for i, subset := range Subsets(r.object.Spec) {
			older, defined := first[subset.GetName()]
			switch {
			case !defined:
				first[subset.GetName()] = r
			case older.Key != r.Key && older.selector == r.selector && slices.Equal(older.exportTo, r.exportTo):
				found[r.Key] = append(found[r.Key], diag.New(diag.Overridden, diag.Warning,
					"%s has no effect, because DestinationRule %s has the same host and a subset %.63q, and is older.",
					SubsetField(i), older.Key, subset.GetName()).At(SubsetField(i)).
					WithRemedy("Rename or remove one of the two subsets."))
			}
		}
		if list := found[r.Key]; list != nil {
			found[r.Key] = diag.Abridge(list)
		}
	}
	return found
}

func sameDiagnostics(a, b map[model.Key][]diag.Diagnostic) bool {
	return maps.EqualFunc(a, b, slices.Equal)
}
