package envoy

import (
	"math"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	commondnsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/common/dns/v3"
	dnsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/dns/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// newCluster lifts Envoy's limits, which are far below what a waypoint carries.
func newCluster(name string, kind clusterv3.Cluster_DiscoveryType) *clusterv3.Cluster {
	none := wrapperspb.UInt32(math.MaxUint32)
	return &clusterv3.Cluster{
		Name: name, ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: kind},
		ConnectTimeout: durationpb.New(10 * time.Second),
		AltStatName:    name + ";", // Istio's bootstrap finds the end of a cluster's name in a metric by this.
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxConnections: none, MaxPendingRequests: none, MaxRequests: none, MaxRetries: none,
		}}},
	}
}

func edsCluster(name string) *clusterv3.Cluster {
	c := newCluster(name, clusterv3.Cluster_EDS)
	c.EdsClusterConfig = &clusterv3.Cluster_EdsClusterConfig{EdsConfig: patiently()}
	return c
}

func originalDestinationCluster(name string, port uint16) *clusterv3.Cluster {
	c := newCluster(name, clusterv3.Cluster_ORIGINAL_DST)
	c.LbPolicy, c.CleanupInterval = clusterv3.Cluster_CLUSTER_PROVIDED, durationpb.New(time.Minute)
	c.LbConfig = &clusterv3.Cluster_OriginalDstLbConfig_{OriginalDstLbConfig: &clusterv3.Cluster_OriginalDstLbConfig{
		UpstreamPortOverride: optionalCount(uint32(port)),
	}}
	return c
}

func customCluster(name, kind string, settings proto.Message) *clusterv3.Cluster {
	c := newCluster(name, clusterv3.Cluster_STATIC)
	c.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{
		ClusterType: &clusterv3.Cluster_CustomClusterType{Name: kind, TypedConfig: resource.Pack(settings)},
	}
	return c
}

func dnsCluster(name string, meter ir.Meter, dns ir.DNS) *clusterv3.Cluster {
	settings := &dnsv3.DnsCluster{
		RespectDnsTtl: true, DnsRefreshRate: durationpb.New(time.Minute),
		DnsLookupFamily:       commondnsv3.DnsLookupFamily_AUTO,
		DnsFailureRefreshRate: &dnsv3.DnsCluster_RefreshRate{BaseInterval: durationpb.New(time.Second)},
	}
	switch {
	case dns.Race:
		settings.AllAddressesInSingleEndpoint, settings.DnsLookupFamily = true, commondnsv3.DnsLookupFamily_ALL
	case dns.IPv4:
		settings.DnsLookupFamily = commondnsv3.DnsLookupFamily_V4_PREFERRED
	}
	c := customCluster(name, "envoy.cluster.dns", settings)
	// A name server that is slow must not hold up the clusters and routes that come after.
	c.LoadAssignment, c.WaitForWarmOnInit = dnsAssignment(name, meter, dns.Hosts), wrapperspb.Bool(false)
	return c
}

func dnsAssignment(name string, meter ir.Meter, hosts []ir.DNSHost) *endpointv3.ClusterLoadAssignment {
	out := xdsproto.InlineAssignment(name)
	for i, h := range hosts {
		if i > 0 && (h.Locality != hosts[i-1].Locality || h.Priority != hosts[i-1].Priority) {
			out.Endpoints = append(out.Endpoints, &endpointv3.LocalityLbEndpoints{})
		}
		group, listed := out.Endpoints[len(out.Endpoints)-1], xdsproto.DNSEndpoint(h)
		listed.LoadBalancingWeight = wrapperspb.UInt32(h.Weight)
		describeEndpoint(listed, meter, h.Peer)
		group.LbEndpoints, group.Priority = append(group.LbEndpoints, listed), h.Priority
		group.LoadBalancingWeight = optionalCount(h.LocalityWeight)
		if l := h.Locality; l != (model.Locality{}) {
			group.Locality = &corev3.Locality{Region: l.Region, Zone: l.Zone, SubZone: l.Subzone}
		}
	}
	return out
}

// Cluster writes one under its [ClusterName].
func Cluster(from ir.Cluster) *resource.Resource {
	name := ClusterName(from.Upstream)
	var c *clusterv3.Cluster
	switch discovery := from.Discovery.(type) {
	case nil:
		return encode(newCluster(name, clusterv3.Cluster_STATIC)) // It has no endpoints.
	case ir.Listed:
		c = edsCluster(name)
	case ir.DNS:
		c = dnsCluster(name, from.Meter, discovery)
	case ir.RequestHost:
		c = forwardProxyCluster(name, discovery.Cache)
	case ir.OriginalDestination:
		c = originalDestinationCluster(name, discovery.Port)
	default:
		panic(xdsproto.Unwritable(discovery))
	}
	if from.Policy != nil {
		applyPolicy(c, from.Policy, namesFromRequest(from.TLS))
	}
	c.TransportSocket = transport(from)
	describeCluster(c, from)
	return encode(c)
}
