package model

import "k8s.io/apimachinery/pkg/runtime/schema"

// IgnoredKind is a kind that shapes a waypoint's behaviour in Istio, and has no effect here.
type IgnoredKind struct {
	Kind     string
	Resource schema.GroupVersionResource
}

// IgnoredKinds are watched only so that each of their objects gets a warning.
var IgnoredKinds = []IgnoredKind{
	{"VirtualService", schema.GroupVersionResource{Group: NetworkingGroup, Version: "v1", Resource: "virtualservices"}},
	{"EnvoyFilter", schema.GroupVersionResource{Group: NetworkingGroup, Version: "v1alpha3", Resource: "envoyfilters"}},
	{"WasmPlugin", schema.GroupVersionResource{Group: "extensions.istio.io", Version: "v1alpha1", Resource: "wasmplugins"}},
	{"Telemetry", schema.GroupVersionResource{Group: "telemetry.istio.io", Version: "v1", Resource: "telemetries"}},
	{"BackendTLSPolicy", schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "backendtlspolicies"}},
}

// Unimplemented is the warning for an object of a kind that the mesh does not read.
func Unimplemented(kind string) string {
	return "Mizzen does not implement " + kind + ", so this object has no effect"
}
