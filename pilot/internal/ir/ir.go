// Package ir says what an L7 proxy should do, in the terms of no API and of no proxy. The translators write it, the
// emitters turn it into xDS, and the evaluator behind can-reach reads it.
//
// By the time that something is here, routes are in their final order, references are resolved, grants are checked
// and numbers are in range. So an emitter makes no decision and reports no fault.
//
// There is no value for a whole proxy. Each part is derived under a key of its own, so one edit touches one part:
//
//   - A [Listener] picks a filter chain for a connection. Each service's [Destination]s are derived apart.
//   - An [HTTPChain] has a list of [Filter]s, and names a route table.
//   - A [RouteTable] has the routes and policies of one port of a service.
//   - An ingress gateway has an [EdgeListener] for each port. Its route tables are derived a [VirtualHost] at a time.
//   - A [Cluster] says how to reach one [Upstream], and a list of [Locality] has its endpoints.
//
// Values are not changed once they have been returned.
package ir

import (
	"cmp"
	"math"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Proxy is all that the configuration of a waypoint or an ingress gateway depends on, beside the mesh's objects. The
// replicas of a Deployment are equal in it, and so share their configuration.
type Proxy struct {
	// Namespace is its pod's. Name is that of the Gateway in its labels, which an ingress gateway may lack.
	Namespace, Name string
	// Labels are its pod's.
	Labels krt.Labels
	// IPv4 and IPv6 say which kinds of address it has.
	IPv4, IPv6 bool
	// Telemetry means that it has Istio's filters for metrics, which upstream Envoy lacks.
	Telemetry bool
	Has       Features
	// ServiceName and MeshID are what it calls itself and its mesh. They are only for its spans.
	ServiceName, MeshID string

	// Version is the release of Istio that it says it is from.
	Version string
	// Foreseen marks one that is derived only to see what EnvoyFilters match. It is sent nothing.
	Foreseen bool
	// Ingress marks an ingress gateway. Edge is zero for a waypoint.
	Ingress bool
	Edge    Edge
}

// Features is a set of the extensions that only some builds of Envoy have.
type Features uint16

// The features.
const (
	// Wasm is the runtime V8.
	Wasm Features = 1 << iota
	// LogBucket is the filter that bounds the rate of a log.
	LogBucket
	// LogsStats is the access logger that writes statistics, with all that it has in Envoy 1.40.
	LogsStats
	// ExchangesMetadata is Istio's network filter that looks up workloads.
	ExchangesMetadata

	// AllFeatures is what a proxy is taken to have when none is connected to say. It leaves out the stats logger,
	// which is costly to derive and changes no traffic.
	AllFeatures Features = math.MaxUint16 &^ LogsStats
)

// Includes reports whether the set has all of some features.
func (f Features) Includes(some Features) bool { return f&some == some }

// Gateway is the key of the Gateway in the proxy's labels.
func (p Proxy) Gateway() model.Key { return model.Key{Namespace: p.Namespace, Name: p.Name} }

// Owner names it for a message, by its Gateway or else its workload.
func (p Proxy) Owner() model.Key {
	return model.Key{Namespace: p.Namespace, Name: cmp.Or(p.Name, p.Edge.Workload)}
}

// Account is the service account that an ingress gateway has proved. It has no name if there is none.
func (p Proxy) Account() model.Key { return model.Key{Namespace: p.Namespace, Name: p.Edge.Account} }

// Client is the workload that an xDS client says it is, and the locality that it gives.
type Client struct {
	Namespace, Name       string
	Region, Zone, Subzone string
}

// Upstream is where traffic can be sent. It is the key of a cluster, of that one's endpoints and of a route table.
// Whatever is to get a cluster of its own needs a field here.
type Upstream struct {
	// Service is zero for a key server outside the mesh. That has a Scheme, http or https.
	Service  model.ServiceRef
	Scheme   string
	Hostname string
	Port     uint16
	// Subset names one of a DestinationRule, and is a DNS label. It is empty for all the service's endpoints.
	Subset string
	// Workload is set only in [CalledWorkload].
	Workload bool
	// Outbound marks those of an ingress gateway, and those that a waypoint's filters call.
	Outbound bool
}

// CalledWorkload stands for whichever bound workload a connection was addressed to.
var CalledWorkload = Upstream{Workload: true}

// Tunnels is what a proxy needs in order to accept and to open HBONE tunnels.
type Tunnels struct {
	// Refusals, unless it is nil, gets the tunnels that fail.
	Refusals *RefusalLog
	// TrustDomains are those whose identities it accepts at either end.
	TrustDomains []string
	// FlushTimeout is how long the end of a tunnel waits for a slow caller to take the rest. 0 means not at all.
	FlushTimeout time.Duration
	IPv4, IPv6   bool
	Meter        Meter
	// Caller, unless it is nil, is how a gateway names itself in the tunnels that it opens.
	Caller *Peer
}
