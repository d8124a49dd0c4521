package model

import (
	"encoding/json"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// RouteController is the name under which routes on services and on ingress gateways get their status. It is
// istiod's, so that either replaces what the other wrote.
const RouteController = "istio.io/gateway-controller"

// MeshController is the controllerName of waypoints. A route on any other Gateway gets its status under this name, so
// that the entry of an istiod that serves the Gateway stays as it is.
const MeshController = "istio.io/mesh-controller"

// References returns the route's parents as they are written: first its Parents, and then its OtherParents.
func (r *Route) References() (refs []gatewayv1.ParentReference) {
	add := func(asJSON string) {
		var ref gatewayv1.ParentReference
		_ = json.Unmarshal([]byte(asJSON), &ref) // It came from toJSON.
		refs = append(refs, ref)
	}
	for _, parent := range r.Parents {
		add(parent.asJSON)
	}
	for _, parent := range r.OtherParents {
		add(parent.asJSON)
	}
	return refs
}

// IsMeshStatus reports whether an entry of status.parents is for any revision to write. One for an ingress gateway is
// only for the revision that controls it.
func IsMeshStatus(entry gatewayv1.RouteParentStatus) bool {
	return entry.ControllerName == MeshController || entry.ControllerName == RouteController &&
		slices.Contains([]gatewayv1.Kind{"Service", "ServiceEntry"}, deref(entry.ParentRef.Kind))
}
