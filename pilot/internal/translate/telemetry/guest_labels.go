package telemetry

import (
	"fmt"
	"slices"
	"strings"

	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/cel"
)

// The tenants of a waypoint share its memory and its page of metrics. This file says which labels a guest can change.

// ownerLabel says whose a series is. A guest cannot remove it, and can set none of identifyingLabels, by which it could
// add to the series of another tenant.
const ownerLabel = "destination_service_namespace"

var identifyingLabels = []string{
	ownerLabel, "destination_service", "destination_workload_namespace", "destination_principal",
}

// boundedAttributes have few values, whatever callers send. So have those of the two workloads.
var boundedAttributes = strings.Fields(`destination.port request.protocol response.code response.flags
	response.grpc_status xds.cluster_name xds.route_name`)

// unfitForGuest says why a guest cannot make a change to a label, or is empty.
func unfitForGuest(name string, change *telemetryapi.MetricsOverrides_TagOverride) string {
	const shared = "the waypoint belongs to another namespace"
	if name == ownerLabel || !removes(change) && slices.Contains(identifyingLabels, name) {
		return shared
	}
	expression, _ := cel.Parse(change.GetValue()) // One that cannot be parsed is left out anyway.
	for _, path := range expression.Reads {
		if read := strings.Join(path, "."); !removes(change) && !readsPeer(path) &&
			!slices.Contains(boundedAttributes, read) {
			return fmt.Sprintf("%s, and %.80s could have any number of values", shared, read)
		}
	}
	return ""
}
