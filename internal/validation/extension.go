package validation

import extensionsapi "istio.io/api/extensions/v1alpha1"

// WasmPlugin refuses what Istio's webhook refuses.
func WasmPlugin(spec *extensionsapi.WasmPlugin) error {
	return oneAttachment(spec.GetSelector() != nil, spec.GetTargetRef(), spec.GetTargetRefs())
}

// TrafficExtension refuses what Istio's webhook refuses.
func TrafficExtension(spec *extensionsapi.TrafficExtension) error {
	return oneAttachment(spec.GetSelector() != nil, nil, spec.GetTargetRefs())
}
