// Package envoy turns the IR of a waypoint or an ingress gateway into Envoy's xDS resources. Its functions read
// nothing but their arguments.
//
// A tunnel from ztunnel ends at listener connect_terminate. If it is for a workload that is bound to the waypoint, it
// goes on to listener direct. Otherwise it goes to listener main_internal, which has a filter chain for each port of
// each bound service and closes the rest. Listener connect_originate opens the tunnel to an endpoint. Listener
// flush_timer carries no traffic: see flush.go.
//
// LDS starts in listener.go, RDS in routes.go, CDS in cluster.go and EDS in endpoints.go. Each HTTP filter has a file
// named filter_*.go, and filters.go lists them. What is particular to gateways is in edge*.go, and SDS is in
// secrets.go.
package envoy

import (
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// The names that every waypoint has. Main and originate are each a listener's and a cluster's.
const (
	// Main is also the name of the endpoints that list a waypoint's workloads.
	Main      = "main_internal"
	originate = "connect_originate"
	// Direct is the listener, and the route table, for workloads.
	Direct    = "direct"
	terminate = "connect_terminate"
	// encap is the cluster for workloads.
	encap = "encap"
)

type named interface {
	proto.Message
	GetName() string
}

func encode(message named) *resource.Resource {
	return resource.New(resource.Other, message.GetName(), message)
}

// FixedListeners returns those that a waypoint has whatever services it serves.
func FixedListeners(tunnels ir.Tunnels, workloads ir.Listener) []*resource.Resource {
	// The timer stays when the flush is turned off, for the connections that are still draining.
	return xdsproto.Each([]named{
		terminateListener(tunnels), directListener(workloads), originateListener(tunnels, false), timerListener(),
	}, encode)
}

// FixedClusters returns those that a waypoint has whatever services it serves.
func FixedClusters(tunnels ir.Tunnels) []*resource.Resource {
	return xdsproto.Each([]named{mainCluster(), encapCluster(), originateCluster(tunnels.TrustDomains), timerCluster()},
		encode)
}
