// Package limit bounds what one object can make the control plane do. Each limit is on a product, such as hosts by
// endpoints, whose factors an API server limits only one by one. docs/reference/limits.md states them for users.
package limit

import (
	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"
	securityapi "istio.io/api/security/v1beta1"
	telemetryapi "istio.io/api/telemetry/v1alpha1"
)

const (
	// RouteMatches is for the routes of one kind that one namespace has on one service.
	RouteMatches = 50_000

	// GatewayMatches is for the routes that one namespace has on one ingress gateway, and for the VirtualServices that
	// it has on all of them.
	GatewayMatches = 50_000

	// HostPairs is for the hosts of one VirtualService, times those of the Gateways that it names.
	HostPairs = 1_000_000
	// DelegateMatches is for what one delegate adds to a VirtualService.
	DelegateMatches = 10_000
	// Subsets is for those of one DestinationRule.
	Subsets = 1000
	// FailoverLabels is for a failoverPriority. Each label can add five priorities, and Envoy takes 128.
	FailoverLabels = 24

	// DiscoveredIssuers is for the issuers of tokens that one namespace has looked up by OpenID discovery.
	DiscoveredIssuers = 32

	// MetricLabels is for the labels that Telemetry sets on one metric. Each filter chain has them.
	MetricLabels = 16
	// MetricLabelBytes is for their names and expressions together.
	MetricLabelBytes = 2048

	// WaypointPorts is for one service's ports at a waypoint, each counted once for each host.
	WaypointPorts = 1024
	// WaypointValues is for the [Size] of the policies that apply to one service, counted once for each such port.
	WaypointValues = 500_000

	// OwnerSize is for the [ServiceSize] of all the services of a waypoint's own namespace there.
	OwnerSize = 2_000_000
	// GuestSize is for those of each other namespace, which must leave room in the proxy for the rest.
	GuestSize = 250_000
	// UnboundSize is for a service that a waypoint asks about and does not serve, as it does while connections drain.
	UnboundSize = 5_000

	// repeatedBytes is for the text of one object that has to be written out again and again.
	repeatedBytes = 8 << 20
)

// Spec refuses the spec of an Istio object that is past a limit. A ServiceEntry has [ServiceEntry] instead.
func Spec(spec proto.Message) error {
	switch spec := spec.(type) {
	case *securityapi.AuthorizationPolicy:
		return authorization(spec)
	case *securityapi.RequestAuthentication:
		return privateKeys(spec)
	case *networkingapi.EnvoyFilter:
		return envoyFilter(spec)
	case *telemetryapi.Telemetry:
		return telemetry(spec)
	case *networkingapi.Gateway:
		return gateway(spec)
	case *networkingapi.VirtualService:
		return virtualService(spec)
	}
	return nil
}
