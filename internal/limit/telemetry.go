package limit

import (
	"fmt"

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
func TelemetryValues(spec *telemetryapi.Telemetry) int { return settingsSize(spec) / 8 }
