package validation

import telemetryapi "istio.io/api/telemetry/v1alpha1"

// Telemetry refuses what Istio's webhook refuses.
func Telemetry(spec *telemetryapi.Telemetry) error {
	return oneAttachment(spec.GetSelector() != nil, spec.GetTargetRef(), spec.GetTargetRefs())
}
