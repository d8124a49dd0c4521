package telemetry

import (
	"fmt"
	"maps"
	"slices"

	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/provider"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const seeMetrics = "See docs/reference/metrics.md."

// withoutIstiosFilters is for what depends on the proxy's image, which a diagnostic cannot know.
func withoutIstiosFilters(field, format string, args ...any) diag.Diagnostic {
	return diag.New(diag.NotAsWritten, diag.Info, "At a proxy that runs upstream Envoy and not Istio's image, "+format,
		args...).At(field).WithRemedy(seeMetrics).Quietly()
}

// diagnoseMetricsProviders takes a list of names, and gives each its place in a field unless that is empty.
func diagnoseMetricsProviders(mesh *provider.Settings, field string, names []string) (list []diag.Diagnostic) {
	for i, name := range names {
		at, cause := field, ""
		if field != "" {
			at = fmt.Sprintf("%s[%d]", field, i)
		}
		switch p := mesh.Find(name); {
		case p == nil:
			cause = "the mesh settings have no such provider"
		case p.GetPrometheus() == nil:
			cause = "it is not of the kind prometheus"
		}
		list = append(list, unusable(at, "metrics", name, cause)...)
	}
	return list
}

func (t *Translator) diagnoseMetrics(ctx *krt.Context, l *Layer, use Use) (list []diag.Diagnostic) {
	budgets := map[ir.Metric]*labelBudget{}
	for _, metric := range standardMetrics {
		budgets[metric] = &labelBudget{}
	}
	for i, entry := range l.Spec.GetMetrics() {
		field := fmt.Sprintf("spec.metrics[%d]", i)
		list = append(list, diagnoseMetricsProviders(&t.mesh.Fetch(ctx).Observability, field+".providers",
			providerNames(entry.GetProviders()))...)
		if entry.GetReportingInterval() != nil {
			list = append(list, withoutIstiosFilters(field+".reportingInterval",
				"reportingInterval has no effect: the bytes of a connection are counted when it closes."))
		}
		for j, o := range entry.GetOverrides() {
			field, matched := fmt.Sprintf("%s.overrides[%d]", field, j), matchedMetrics(o.GetMatch())
			if cause := unmatched(l.Attachment, o.GetMatch()); cause != "" {
				list = append(list,
					diag.Standalone(diag.NoEffect(field+".match", "The override has no effect: %s.", cause))...)
				continue
			}
			for _, tag := range slices.Sorted(maps.Keys(o.GetTagOverrides())) {
				fits := true
				if change := o.GetTagOverrides()[tag]; !removes(change) {
					for _, metric := range matched {
						fits = budgets[metric].admits(tag, change.GetValue()) && fits
					}
				}
				list = append(list, diagnoseLabel(field+".tagOverrides", tag, o.GetTagOverrides()[tag], use, fits)...)
			}
		}
	}
	return list
}

// unmatched says why an override is for nothing that its object applies to, or is empty.
func unmatched(a attach.Attachment, match *telemetryapi.MetricSelector) string {
	if len(matchedMetrics(match)) == 0 {
		return fmt.Sprintf("there is no metric %.80q", match.GetCustomMetric())
	}
	return wrongMode(a, match.GetMode())
}

func diagnoseLabel(
	field, tag string, change *telemetryapi.MetricsOverrides_TagOverride, use Use, fits bool,
) []diag.Diagnostic {
	leftOut := func(format string, args ...any) []diag.Diagnostic {
		return []diag.Diagnostic{diag.NoEffect(field, "The override of the label %.80q has no effect, because %s.", tag,
			fmt.Sprintf(format, args...)).WithRemedy(seeMetrics)}
	}
	name, valid := labelName(tag)
	switch expression, err := labelValue(change.GetValue(), TokensOf(use.JWTRules)); {
	case !valid:
		return diag.Standalone(leftOut("Prometheus does not take that name")...)
	case use.Guest && unfitForGuest(name, change) != "":
		return leftOut("%s", unfitForGuest(name, change))
	case removes(change):
	case err != nil:
		return leftOut("%s", because(err))
	case !fits:
		return diag.Standalone(leftOut("a metric can have only %d such labels, of %d bytes together",
			limit.MetricLabels, limit.MetricLabelBytes)...)
	case expression.Doubt != "":
		return diag.Standalone(diag.Differs(field, "The label %.80q may not have the value that you mean, because %s.",
			tag, expression.Doubt).WithRemedy(fixExpression))
	case slices.ContainsFunc(expression.Reads, readsPeer):
		return []diag.Diagnostic{withoutIstiosFilters(field,
			"the label %.80q is unknown: nothing there sets upstream_peer or downstream_peer.", tag)}
	case forStatsLogger(change.GetValue(), expression) == "":
		return []diag.Diagnostic{withoutIstiosFilters(field,
			"the label %.80q is unknown: string() is supported only around a whole expression.", tag)}
	}
	return nil
}
