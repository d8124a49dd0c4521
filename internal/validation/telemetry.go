package validation

import (
	"cmp"
	"errors"
	"fmt"

	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/cel"
)

// Telemetry refuses what Istio's webhook refuses.
func Telemetry(spec *telemetryapi.Telemetry) error {
	var c checker
	c.labels("spec.selector.matchLabels", spec.GetSelector().GetMatchLabels())
	for path, entry := range items("spec.accessLogging", spec.GetAccessLogging()) {
		c.providers(path, entry.GetProviders())
		if _, err := cel.Parse(entry.GetFilter().GetExpression()); entry.GetFilter() != nil &&
			errors.Is(err, cel.ErrSyntax) {
			c.refuse(path+".filter.expression", "is %v", err)
		}
	}
	for path, entry := range items("spec.tracing", spec.GetTracing()) {
		c.tracing(path, entry)
	}
	for path, entry := range items("spec.metrics", spec.GetMetrics()) {
		c.providers(path, entry.GetProviders())
		for path, override := range items(path+".overrides", entry.GetOverrides()) {
			c.metricsOverride(path, override)
		}
	}
	return cmp.Or(oneAttachment(spec.GetSelector() != nil, spec.GetTargetRef(), spec.GetTargetRefs()), c.err())
}

func (c *checker) providers(path string, providers []*telemetryapi.ProviderRef) {
	for path, p := range items(path+".providers", providers) {
		if p.GetName() == "" {
			c.refuse(path+".name", "is required")
		}
	}
}

func (c *checker) tracing(path string, entry *telemetryapi.Tracing) {
	c.providers(path, entry.GetProviders())
	if percent := entry.GetRandomSamplingPercentage().GetValue(); percent < 0 || percent > 100 {
		c.refuse(path+".randomSamplingPercentage", "%v is not from 0 to 100", percent)
	}
	for name, tag := range entries(entry.GetCustomTags()) {
		switch path := fmt.Sprintf("%s.customTags[%.60q]", path, name); {
		case name == "" || tag == nil:
			c.refuse(path, "needs a name and a value")
		case tag.GetLiteral() != nil && tag.GetLiteral().GetValue() == "":
			c.refuse(path+".literal.value", "is required")
		case tag.GetHeader() != nil && tag.GetHeader().GetName() == "":
			c.refuse(path+".header.name", "is required")
		case tag.GetEnvironment() != nil && tag.GetEnvironment().GetName() == "":
			c.refuse(path+".environment.name", "is required")
		}
	}
}

func (c *checker) metricsOverride(path string, override *telemetryapi.MetricsOverrides) {
	if custom, is := override.GetMatch().GetMetricMatch().(*telemetryapi.MetricSelector_CustomMetric); is &&
		custom.CustomMetric == "" {
		c.refuse(path+".match.customMetric", "cannot be empty")
	}
	for name, tag := range entries(override.GetTagOverrides()) {
		removes := tag.GetOperation() == telemetryapi.MetricsOverrides_TagOverride_REMOVE
		if removes != (tag.GetValue() == "") {
			c.refuse(fmt.Sprintf("%s.tagOverrides[%.60q].value", path, name),
				"is required with the operation UPSERT, and cannot be set with REMOVE")
		}
	}
}
