// Package eds derives the endpoints of outbound clusters from the pod IP cache.
package eds

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Type is the xDS type URL of endpoints.
const Type = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"

// Generator makes a ClusterLoadAssignment for any name that is asked for.
type Generator struct {
	in              *model.Inputs
	mesh            *settings.Settings
	cache           *podcache.Cache
	slicesByService *krt.Index[model.Key, model.Key, *model.EndpointSlice]
}

// New adds the indexes that the generator needs to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, cache *podcache.Cache) *Generator {
	return &Generator{in, mesh, cache, krt.NewIndex(in.Slices.Collection, func(key model.Key, slice *model.EndpointSlice) []model.Key {
		return []model.Key{{Namespace: key.Namespace, Name: slice.Service}}
	})}
}

// endpoint is one place to send traffic to.
type endpoint struct {
	ips      []netip.Addr // In the Service's order of families.
	port     uint16
	locality model.Locality
}

// Generate returns the endpoints of the cluster outbound|<port>||<hostname>. Any other name, and a Service or port
// that does not exist, has none: a state-of-the-world client has no other way to learn that they have gone.
func (g *Generator) Generate(ctx *krt.Context, name string) *resource.Resource {
	endpoints := g.endpoints(ctx, name)
	// gRPC refuses an assignment that repeats an address, which host-network pods and a reused IP can do.
	slices.SortFunc(endpoints, func(a, b endpoint) int {
		return cmp.Or(a.ips[0].Compare(b.ips[0]), cmp.Compare(a.port, b.port), slices.CompareFunc(a.ips, b.ips, netip.Addr.Compare), compareLocality(a.locality, b.locality))
	})
	seen := make(map[netip.AddrPort]bool, len(endpoints))
	byLocality := map[model.Locality][]*endpointv3.LbEndpoint{}
	for _, e := range endpoints {
		out := &endpointv3.Endpoint{}
		for i, ip := range e.ips {
			address := netip.AddrPortFrom(ip, e.port)
			switch {
			case seen[address]:
			case i == 0:
				out.Address = socketAddress(address)
			case out.Address != nil:
				out.AdditionalAddresses = append(out.AdditionalAddresses, &endpointv3.Endpoint_AdditionalAddress{Address: socketAddress(address)})
			}
			seen[address] = true
		}
		if out.Address != nil {
			byLocality[e.locality] = append(byLocality[e.locality], &endpointv3.LbEndpoint{
				HealthStatus: corev3.HealthStatus_HEALTHY, HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: out},
			})
		}
	}
	assignment := &endpointv3.ClusterLoadAssignment{ClusterName: name}
	for _, l := range slices.SortedFunc(maps.Keys(byLocality), compareLocality) {
		assignment.Endpoints = append(assignment.Endpoints, &endpointv3.LocalityLbEndpoints{
			Locality:            &corev3.Locality{Region: l.Region, Zone: l.Zone, SubZone: l.Subzone},
			LoadBalancingWeight: wrapperspb.UInt32(uint32(len(byLocality[l]))), // gRPC skips a locality with none.
			LbEndpoints:         byLocality[l],
		})
	}
	return resource.New(resource.Other, name, assignment)
}

func (g *Generator) endpoints(ctx *krt.Context, name string) (endpoints []endpoint) {
	key, number, ok := g.parse(name)
	if !ok || !g.mesh.Discovers(ctx, key.Namespace) {
		return nil
	}
	service, ok := g.in.Services.Fetch(ctx, key)
	if !ok {
		return nil
	}
	at := slices.IndexFunc(service.Ports, func(p model.ServicePort) bool { return p.Number == number && p.Protocol == corev1.ProtocolTCP })
	if at < 0 {
		return nil
	}
	port := service.Ports[at]
	add := func(ips []netip.Addr, target uint16, node string) {
		if ips = inFamilies(ips, service.Families); len(ips) > 0 {
			on, _ := g.in.Nodes.Fetch(ctx, model.Key{Name: node})
			endpoints = append(endpoints, endpoint{ips, target, on.Locality})
		}
	}

	selected, byKey := g.cache.BySelector, g.cache.Endpoints
	if service.PublishUnready {
		selected, byKey = g.cache.LiveBySelector, g.in.Pods.Collection
	}
	if !service.Selector.Empty() {
		for _, pod := range selected.Fetch(ctx, krt.Scoped{Scope: key.Namespace, Labels: service.Selector}) {
			if target, ok := port.Target(pod); ok {
				add(pod.IPs, target, pod.Node)
			}
		}
	}
	for _, slice := range g.slicesByService.Fetch(ctx, key) {
		target, ok := slice.Port(port.Name)
		if !ok {
			continue
		}
		for _, ref := range slice.Pods {
			if pod, ok := byKey.Fetch(ctx, ref.Key); ok && pod.UID == ref.UID && pod.Live() && g.mesh.Discovers(ctx, ref.Key.Namespace) {
				add(pod.IPs, target, pod.Node)
			}
		}
		for _, e := range slice.Endpoints {
			if e.Ready || service.PublishUnready {
				add(e.IPs[:1], target, "")
			}
		}
	}
	return endpoints
}

func (g *Generator) parse(name string) (service model.Key, port uint16, ok bool) {
	parts := strings.Split(name, "|")
	if len(parts) != 4 || parts[0] != "outbound" || parts[2] != "" {
		return service, 0, false
	}
	number, err := strconv.ParseUint(parts[1], 10, 16)
	short, inCluster := strings.CutSuffix(parts[3], ".svc."+g.mesh.Domain)
	service.Name, service.Namespace, ok = strings.Cut(short, ".")
	return service, uint16(number), ok && inCluster && err == nil
}

func inFamilies(ips []netip.Addr, families []corev1.IPFamily) (usable []netip.Addr) {
	for _, family := range families {
		if i := slices.IndexFunc(ips, func(ip netip.Addr) bool { return model.FamilyOf(ip) == family }); i >= 0 {
			usable = append(usable, ips[i])
		}
	}
	return usable
}

func compareLocality(a, b model.Locality) int {
	return cmp.Or(strings.Compare(a.Region, b.Region), strings.Compare(a.Zone, b.Zone), strings.Compare(a.Subzone, b.Subzone))
}

func socketAddress(address netip.AddrPort) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: address.Addr().String(), PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(address.Port())},
	}}}
}
