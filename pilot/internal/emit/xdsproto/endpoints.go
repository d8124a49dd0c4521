package xdsproto

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Assignment lists a cluster's endpoints. If adapt is not nil, it may change how each is listed.
func Assignment(
	name string, localities []ir.Locality, adapt func(ir.Endpoint, *endpointv3.LbEndpoint),
) *endpointv3.ClusterLoadAssignment {
	out := &endpointv3.ClusterLoadAssignment{ClusterName: name}
	for _, l := range localities {
		group := &endpointv3.LocalityLbEndpoints{
			Locality: &corev3.Locality{Region: l.Region, Zone: l.Zone, SubZone: l.Subzone}, Priority: l.Priority,
			LbEndpoints: make([]*endpointv3.LbEndpoint, len(l.Endpoints)), LoadBalancingWeight: wrapperspb.UInt32(0),
		}
		for i, e := range l.Endpoints {
			group.LbEndpoints[i] = lbEndpoint(e)
			group.LoadBalancingWeight.Value += e.Weight // gRPC skips a locality with none.
			if adapt != nil {
				adapt(e, group.LbEndpoints[i])
			}
		}
		if l.Weight > 0 {
			group.LoadBalancingWeight.Value = l.Weight
		}
		out.Endpoints = append(out.Endpoints, group)
	}
	return out
}

func lbEndpoint(e ir.Endpoint) *endpointv3.LbEndpoint {
	host := &endpointv3.Endpoint{Address: SocketAddress(e.IPs[0].String(), e.Port)}
	for _, ip := range e.IPs[1:] {
		other := &endpointv3.Endpoint_AdditionalAddress{Address: SocketAddress(ip.String(), e.Port)}
		host.AdditionalAddresses = append(host.AdditionalAddresses, other)
	}
	out := &endpointv3.LbEndpoint{
		HealthStatus: corev3.HealthStatus_HEALTHY, HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: host},
	}
	if e.Weight > 1 {
		out.LoadBalancingWeight = wrapperspb.UInt32(e.Weight)
	}
	return out
}

// InlineAssignment lists endpoints that have no locality.
func InlineAssignment(name string, endpoints ...*endpointv3.LbEndpoint) *endpointv3.ClusterLoadAssignment {
	return &endpointv3.ClusterLoadAssignment{
		ClusterName: name, Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: endpoints}},
	}
}

// DNSEndpoint is one that the client looks up.
func DNSEndpoint(h ir.DNSHost) *endpointv3.LbEndpoint {
	host := &endpointv3.Endpoint{Address: SocketAddress(h.Host, h.Port)}
	return &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: host}}
}

// SocketAddress is a host and a port as xDS writes them.
func SocketAddress(host string, port uint16) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

// OverADS tells a client to ask for a resource on the stream that it has.
func OverADS() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ResourceApiVersion:    corev3.ApiVersion_V3,
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
	}
}
