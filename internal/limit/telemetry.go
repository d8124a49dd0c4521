package limit

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	telemetryapi "istio.io/api/telemetry/v1alpha1"
)

// telemetryBytes is for one Telemetry, which is written out again for each port that it applies to.
const telemetryBytes = 16 << 10

func telemetry(spec *telemetryapi.Telemetry) error {
	if size := settingsSize(spec); size > telemetryBytes {
		return fmt.Errorf("its accessLogging, metrics and tracing have %d bytes, and the limit is %d", size,
			telemetryBytes)
	}
	return nil
}

func settingsSize(spec *telemetryapi.Telemetry) int {
	return proto.Size(&telemetryapi.Telemetry{
		AccessLogging: spec.GetAccessLogging(), Metrics: spec.GetMetrics(), Tracing: spec.GetTracing(),
	})
}

// TelemetryValues is the [Size] of a Telemetry on one port. Its text counts for more than a policy's, since Envoy
// compiles its expressions.
func TelemetryValues(spec *telemetryapi.Telemetry) int {
	// A label is written out for each metric. A tag or an operator of a few bytes can become a long expression.
	const perExpression = 16
	expressions := 0
	for _, entry := range spec.GetMetrics() {
		for _, override := range entry.GetOverrides() {
			expressions += len(override.GetTagOverrides())
		}
	}
	for _, entry := range spec.GetTracing() {
		for _, tag := range entry.GetCustomTags() {
			expressions += max(1, strings.Count(tag.GetFormatter().GetValue(), "%")/2)
		}
	}
	return settingsSize(spec)/8 + expressions*perExpression
}
