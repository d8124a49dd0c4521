package resource

import "github.com/mizzen-mesh/mizzen/pilot/internal/ir"

// Envoy's types, which gRPC clients use too.
const (
	ClusterType  = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	EndpointType = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
	ListenerType = "type.googleapis.com/envoy.config.listener.v3.Listener"
	RouteType    = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
)

// The types that only Envoy uses.
const (
	SecretType    = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"
	ExtensionType = "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig"
	BucketType    = "type.googleapis.com/envoy.type.v3.TokenBucket"
)

// Key names a resource that is only derived while some client subscribes to it.
type Key struct {
	TypeURL, Name string
	// Client is set where what a name means depends on where the client runs.
	Client ir.Client
	// Proxy is set for the Envoy of a waypoint or an ingress gateway.
	Proxy ir.Proxy
}
