package validation

import networkingapi "istio.io/api/networking/v1alpha3"

// EnvoyFilter refuses what Istio's webhook refuses.
func EnvoyFilter(spec *networkingapi.EnvoyFilter) error {
	return oneAttachment(spec.GetWorkloadSelector() != nil, nil, spec.GetTargetRefs())
}
