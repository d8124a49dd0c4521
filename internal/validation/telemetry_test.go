package validation_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
)

func telemetry(spec, want string) testCase { return testCase{"Telemetry", "{" + spec + "}", want} }

func logFilter(expression, want string) testCase {
	return telemetry(`accessLogging: [{providers: [{name: a}], filter: {expression: "`+expression+`"}}]`, want)
}

var telemetryCases = []testCase{
	logFilter("response.code >= 400", ""),
	logFilter("[1].all(x, x.lowerAscii() % 2)", ""),
	logFilter("response.code >", "error: spec.accessLogging[0].filter.expression: is not valid CEL"),
	logFilter("", "error: spec.accessLogging[0].filter.expression: is not valid CEL"),
	telemetry("accessLogging: [{providers: [{}]}]", "error: spec.accessLogging[0].providers[0].name"),
	telemetry("tracing: [{randomSamplingPercentage: 101}]", "error: spec.tracing[0].randomSamplingPercentage"),
	telemetry("tracing: [{customTags: {a: {literal: {}}}}]", `error: spec.tracing[0].customTags["a"].literal.value`),
	telemetry("tracing: [{customTags: {a: {header: {}}}}]", `error: customTags["a"].header.name`),
	telemetry("tracing: [{customTags: {a: {environment: {}}}}]", `error: customTags["a"].environment.name`),
	telemetry("metrics: [{overrides: [{tagOverrides: {a: {value: b}, c: {operation: REMOVE}}}]}]", ""),
	telemetry("metrics: [{overrides: [{tagOverrides: {a: {}}}]}]", `error: overrides[0].tagOverrides["a"].value`),
	telemetry("metrics: [{overrides: [{match: {customMetric: ''}}]}]", "error: match.customMetric"),
	telemetry("selector: {matchLabels: {a: b}}, targetRefs: [{kind: Service, name: a}]", "error: only one of"),
}

func TestTelemetry(t *testing.T) {
	tooLarge := logFilter(strings.Repeat("1 + ", 5000)+"1", "error: the limit is 16384")
	for _, c := range append(telemetryCases, tooLarge) {
		got := ""
		if _, err := kinds.Telemetry.Input.Parse(kinds.Document{
			Meta: &metav1.ObjectMeta{Namespace: "shop", Name: "a"}, JSON: c.object(t, "name: a"),
		}); err != nil {
			got = "error: " + err.Error()
		}
		expect(t, c, got)
	}
}
