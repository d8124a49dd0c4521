package diag

import "github.com/mizzen-mesh/mizzen/pkg/config"

// Code says what sort of problem a diagnostic reports. docs/reference/analyze.md has a section for each.
type Code string

// These codes mean what Istio's of the same number do, so that users' suppressions carry over.
const (
	// NotFound is for a reference to something that does not exist.
	NotFound Code = "IST0101"
	// SelectsNothing is for a selector that matches no workload.
	SelectsNothing Code = "IST0127"
	// Uninjectable is for a gateway's pod template that no webhook would inject.
	Uninjectable Code = "IST0146"
	// Uninjected is for a gateway's pod that has missed the webhook.
	Uninjected Code = "IST0147"
	// EmptySubset is for a subset of a DestinationRule that has no endpoints.
	EmptySubset Code = "IST0173"
)

// These codes are Mizzen's own.
const (
	// BadPrincipal is for a principal that matches nobody.
	BadPrincipal Code = "MZN0001"
	// WrongPort is for a Service's port where the pod's is meant, or the other way round.
	WrongPort Code = "MZN0002"
	// NeedsWaypoint is for something that only a waypoint can do, where there is none.
	NeedsWaypoint Code = "MZN0003"
	// WaypointBypass is for pods whose callers, or a gateway, can skip their waypoint's policies.
	WaypointBypass Code = "MZN0004"
	// WaypointRefused is for pods that refuse their own waypoint, and for pods or a waypoint that refuse a gateway.
	WaypointRefused Code = "MZN0005"
	// Unbound is for an object that asks for a waypoint and does not get it. The leader raises an Event for it.
	Unbound Code = "MZN0006"
	// BadLabel is for a mesh label that is misspelt or misplaced.
	BadLabel Code = "MZN0007"
	// HostConflict is for a host that several objects define.
	HostConflict Code = "MZN0008"
	// Ignored is for a kind, a setting or a field that has no effect.
	Ignored Code = "MZN0009"
	// NotAsWritten is for an object that takes effect in another way than it says.
	NotAsWritten Code = "MZN0010"
	// OutsideMesh is for a policy whose pods are not in the mesh.
	OutsideMesh Code = "MZN0011"
	// Unreachable is for a policy that leaves a service or a gateway with no callers.
	Unreachable Code = "MZN0012"
	// NeverMatches is for a rule, a match or a value that no connection or request can satisfy.
	NeverMatches Code = "MZN0013"
	// TunnelBlocked is for a NetworkPolicy that blocks the mesh's own traffic.
	TunnelBlocked Code = "MZN0014"
	// AddressConflict is for an address that several objects claim.
	AddressConflict Code = "MZN0015"
	// Overridden is for a policy that makes no difference, because of another one.
	Overridden Code = "MZN0016"
)

var remedies = map[Code]string{
	NotFound:       "Correct the name, or create the missing object.",
	SelectsNothing: "Correct the selector. It selects pods by their labels, in its own namespace.",
	EmptySubset:    "Correct the subset's labels, or start pods that have them.",
	NeedsWaypoint: "Bind the service to a waypoint with the label " + config.LabelUseWaypoint +
		". If there is no waypoint yet, create one with istioctl waypoint apply.",
	Unbound:         "Correct the label " + config.LabelUseWaypoint + ", or the Gateway that it names.",
	HostConflict:    "Define the host in only one object.",
	Ignored:         "Correct it or remove it.",
	NotAsWritten:    "Change or remove that part.",
	OutsideMesh:     "Label the pods or their namespace " + config.LabelDataplaneMode + "=ambient.",
	NeverMatches:    "Correct it or remove it.",
	AddressConflict: "Give each entry its own address, or remove spec.addresses to get automatic ones.",
	Overridden:      "Narrow or delete one of the two policies.",
}
