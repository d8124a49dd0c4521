package envoyfilter

import (
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds rate limits that Envoy takes without a word, and that limit nothing.

// readLimits fills in limiters, and reports a bucket that refuses no request.
func (p *patch) readLimits(value *structpb.Struct) []diag.Diagnostic {
	var missing []string
	envoyjson.Walk(value, func(field string, v *structpb.Value) {
		switch {
		case field == "typed_per_filter_config":
			for filter, settings := range v.GetStructValue().GetFields() {
				if kind, _ := envoyjson.Settings(settings.GetStructValue()); strings.Contains(kind, "ratelimit.v3.") {
					p.limiters = append(p.limiters, filter)
				}
				missing = append(missing, lacking(settings.GetStructValue(), true)...)
			}
		case field == "typed_config" && !p.Operation.Merges():
			missing = append(missing, lacking(v.GetStructValue(), false)...)
		}
	})
	if missing == nil {
		return nil
	}
	return []diag.Diagnostic{diag.NoEffect(p.field()+".patch.value", "A rate limit in %s refuses no request, because "+
		"it has no %s.", p.field(), strings.Join(slices.Compact(slices.Sorted(slices.Values(missing))), " and no ")).
		WithRemedy("It needs token_bucket, and {default_value: {numerator: 100}} in filter_enabled and " +
			"filter_enforced.")}
}

// lacking lists what the settings of a local rate limit need and do not have. A route's replace the filter's whole, and
// a filter with no bucket is there for routes.
func lacking(typed *structpb.Struct, onRoute bool) (missing []string) {
	kind, fields := envoyjson.Settings(typed)
	hasBucket := envoyjson.Field(fields, "token_bucket") != nil
	if kind != localLimitType || !hasBucket && !onRoute {
		return nil
	}
	if !hasBucket {
		return []string{"token_bucket"}
	}
	for _, name := range []string{"filter_enabled", "filter_enforced"} {
		fraction := envoyjson.Field(fields, name).GetStructValue()
		numerator := envoyjson.Field(envoyjson.Field(fraction, "default_value").GetStructValue(), "numerator")
		if numerator == nil && envoyjson.Field(fraction, "runtime_key") == nil {
			missing = append(missing, name)
		}
	}
	return missing
}

// addedFilters lists the names that some patches give to HTTP filters.
func addedFilters(patches []*patch) (names []string) {
	for _, p := range patches {
		if p.Target == ir.PatchHTTPFilter && p.Operation != ir.Remove {
			names = append(names, p.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func filtersForServices(all *krt.Collection[model.Key, *Filter]) *krt.Collection[string, struct{}] {
	byName := krt.NewIndex(all, func(_ model.Key, f *Filter) []string {
		if !slices.ContainsFunc(f.Attachment.Targets(), isService) {
			return nil
		}
		return addedFilters(f.patches)
	})
	return krt.Group("filters added for services", byName, krt.Same,
		func(*krt.Context, string, iter.Seq2[model.Key, *Filter]) (struct{}, bool) { return struct{}{}, true })
}

// diagnoseLimiters reports a patch's settings for a filter that is at none of its sites.
func (t *Translator) diagnoseLimiters(ctx *krt.Context, p *patch, found Findings) (list []diag.Diagnostic) {
	for _, name := range p.limiters {
		if !slices.ContainsFunc(found.Sites, func(site Site) bool {
			summary, _ := found.Summaries.Fetch(ctx, site)
			if summary.filters[name] || site.Ingress || site.Service != (model.ServiceRef{}) {
				return summary.filters[name]
			}
			_, mayHave := t.addedForServices.Fetch(ctx, name) // One of those services may be this waypoint's.
			return mayHave
		}) {
			list = append(list, diag.NoEffect(p.field()+".patch.value", "The rate limit in %s has no effect: no "+
				"EnvoyFilter adds an HTTP filter named %.80q there.", p.field(), name).
				WithRemedy("Add the filter, and use its name as the key under typed_per_filter_config."))
		}
	}
	return list
}

func isService(target attach.Target) bool {
	_, is := target.Service()
	return is
}
