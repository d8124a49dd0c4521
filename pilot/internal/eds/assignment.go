package eds

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// maxWeight keeps the sum of a cluster's weights within the 32 bits that clients allow.
const maxWeight = math.MaxUint16

// Weight is its share of the traffic, in relation to the others.
func (e Endpoint) Weight() uint32 { return min(max(e.weight, 1), maxWeight) }

// Place is where an endpoint or a caller is.
type Place struct {
	model.Locality
	Node string
}

// PlaceOf returns where a pod is.
func (e *Endpoints) PlaceOf(ctx *krt.Context, pod *model.Pod) Place {
	node, _ := e.in.Nodes.Fetch(ctx, model.Key{Name: pod.Node})
	return Place{node.Locality, pod.Node}
}

// Origin is as much of a caller's place as a service cares about. Callers with equal origins share an assignment.
// The zero value prefers nothing.
type Origin struct {
	place Place
	// depth is how many of region, zone, subzone and node count.
	depth     int
	nodeLocal bool
}

// Origin returns the origin of a caller of s.
func (e *Endpoints) Origin(ctx *krt.Context, s Service, caller Place) Origin {
	switch distribution := e.mesh.Distribution(ctx, s.Ref.Key.Namespace, s.distribution); {
	case s.nodeLocal:
		return Origin{place: Place{Node: caller.Node}, nodeLocal: true}
	case caller == Place{}:
	case distribution == model.DistributionSameZone:
		return Origin{place: Place{Locality: model.Locality{Region: caller.Region, Zone: caller.Zone}}, depth: 2}
	case distribution == model.DistributionSameNode:
		return Origin{place: caller, depth: 4}
	}
	return Origin{}
}

// distance counts the levels that are left when one first differs, as ztunnel does.
func (o Origin) distance(to Place) int {
	same := [...]bool{o.place.Region == to.Region, o.place.Zone == to.Zone, o.place.Subzone == to.Subzone, o.place.Node == to.Node}
	if at := slices.Index(same[:o.depth], false); at >= 0 {
		return o.depth - at
	}
	return 0
}

func (o Origin) excludes(e Endpoint) bool {
	return len(e.IPs) == 0 || o.nodeLocal && (e.place.Node == "" || e.place.Node != o.place.Node)
}

// group is the endpoints in one locality at one distance.
type group struct {
	distance int
	locality model.Locality
}

func (g group) compare(other group) int {
	return cmp.Or(cmp.Compare(g.distance, other.distance), compareLocality(g.locality, other.locality))
}

// Assignment lists the endpoints that have IPs, nearer ones at a higher priority. It reorders endpoints. If adapt is
// not nil, it may change how each is listed.
func Assignment(name string, endpoints []Endpoint, from Origin, adapt func(Endpoint, *endpointv3.LbEndpoint)) *endpointv3.ClusterLoadAssignment {
	endpoints = slices.DeleteFunc(endpoints, from.excludes)
	// gRPC refuses an assignment that repeats an address, which host-network pods and a reused IP can do.
	slices.SortFunc(endpoints, func(a, b Endpoint) int {
		return cmp.Or(slices.CompareFunc(a.IPs, b.IPs, netip.Addr.Compare), cmp.Compare(a.Port, b.Port),
			compareLocality(a.place.Locality, b.place.Locality), strings.Compare(a.place.Node, b.place.Node), cmp.Compare(a.weight, b.weight),
			strings.Compare(a.UID, b.UID), strings.Compare(a.Account.ServiceAccount, b.Account.ServiceAccount))
	})
	seen := make(map[netip.AddrPort]bool, len(endpoints))
	groups := map[group]*endpointv3.LocalityLbEndpoints{}
	for _, e := range endpoints {
		out := unseenAddresses(e, seen)
		if out.Address == nil {
			continue
		}
		key := group{from.distance(e.place), e.place.Locality}
		if groups[key] == nil {
			groups[key] = &endpointv3.LocalityLbEndpoints{
				Locality:            &corev3.Locality{Region: e.place.Region, Zone: e.place.Zone, SubZone: e.place.Subzone},
				LoadBalancingWeight: wrapperspb.UInt32(0),
			}
		}
		listed := &endpointv3.LbEndpoint{HealthStatus: corev3.HealthStatus_HEALTHY, HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: out}}
		if adapt != nil {
			adapt(e, listed)
		}
		weight := e.Weight()
		if weight > 1 {
			listed.LoadBalancingWeight = wrapperspb.UInt32(weight)
		}
		groups[key].LbEndpoints = append(groups[key].LbEndpoints, listed)
		groups[key].LoadBalancingWeight.Value += weight // gRPC skips a locality with none.
	}

	assignment := &endpointv3.ClusterLoadAssignment{ClusterName: name}
	keys := slices.SortedFunc(maps.Keys(groups), group.compare)
	var priority uint32 // Priorities may have no gaps.
	for i, key := range keys {
		if i > 0 && key.distance != keys[i-1].distance {
			priority++
		}
		groups[key].Priority = priority
		assignment.Endpoints = append(assignment.Endpoints, groups[key])
	}
	return assignment
}

// unseenAddresses has no address at all if the first has been seen.
func unseenAddresses(e Endpoint, seen map[netip.AddrPort]bool) *endpointv3.Endpoint {
	out := &endpointv3.Endpoint{}
	for i, ip := range e.IPs {
		address := netip.AddrPortFrom(ip, e.Port)
		switch {
		case seen[address]:
		case i == 0:
			out.Address = SocketAddress(ip.String(), e.Port)
		case out.Address != nil:
			out.AdditionalAddresses = append(out.AdditionalAddresses, &endpointv3.Endpoint_AdditionalAddress{Address: SocketAddress(ip.String(), e.Port)})
		}
		seen[address] = true
	}
	return out
}

func compareLocality(a, b model.Locality) int {
	return cmp.Or(strings.Compare(a.Region, b.Region), strings.Compare(a.Zone, b.Zone), strings.Compare(a.Subzone, b.Subzone))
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
