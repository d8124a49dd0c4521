package envoy

import (
	"cmp"
	"maps"
	"net/netip"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Endpoints writes those of a cluster. The ones that take HBONE are reached by way of listener connect_originate. Each
// is a host to Envoy only for the life of its pod, so the connections that are pooled for it end with that.
func Endpoints(name string, meter ir.Meter, localities []ir.Locality) *resource.Resource {
	return resource.New(resource.Other, name,
		xdsproto.Assignment(name, localities, func(e ir.Endpoint, listed *endpointv3.LbEndpoint) {
			if e.Tunnel != nil {
				throughTunnel(name, e, listed)
			}
			describeEndpoint(listed, meter, e.Peer)
		}))
}

func throughTunnel(name string, e ir.Endpoint, listed *endpointv3.LbEndpoint) {
	address := netip.AddrPortFrom(e.IPs[0], e.Port).String()
	// The list is never empty, which a gateway would take to mean any identity.
	identities := cmp.Or(strings.Join(e.Tunnel.Identities, ","), "none")
	fields := texts(fieldAddress, address, fieldIdentities, identities, fieldUID, cmp.Or(e.Tunnel.UID, address))
	if target := e.Tunnel.Target; target.IsValid() {
		maps.Copy(fields, texts(fieldAddress, target.String(), fieldWaypoint, address))
	}
	metadata := map[string]*structpb.Struct{endpointMetadata: {Fields: fields}}
	// A gateway that has come from istiod uses its old cluster until the new one is ready, and that one picks
	// its transport by this.
	if strings.HasPrefix(name, outboundPrefix) {
		metadata["envoy.transport_socket_match"] = &structpb.Struct{Fields: texts("tunnel", "http")}
	}
	tunnel := internalEndpoint(originate, address+"/"+e.Tunnel.UID, metadata)
	listed.HostIdentifier, listed.Metadata = tunnel.GetHostIdentifier(), tunnel.GetMetadata()
}

// Workloads writes the endpoints of cluster main_internal: one for each bound workload, and one for all other
// addresses.
func Workloads(bound []ir.Workload) *resource.Resource {
	other := map[string]*structpb.Struct{subsetMetadata: {Fields: texts(subsetKey, subsetOther)}}
	endpoints := []*endpointv3.LbEndpoint{internalEndpoint(Main, "", other)}
	for _, w := range bound {
		fields := texts(fieldIdentities, strings.Join(w.Identities, ","), fieldUID, w.UID)
		if w.Peer != nil {
			maps.Copy(fields, peerFields(*w.Peer))
		}
		endpoints = append(endpoints, internalEndpoint(Direct, w.IP.String()+"/"+w.UID, map[string]*structpb.Struct{
			subsetMetadata:   {Fields: texts(subsetKey, w.IP.String())},
			endpointMetadata: {Fields: fields},
		}))
	}
	return resource.New(resource.Other, Main, xdsproto.InlineAssignment(Main, endpoints...))
}

func internalEndpoint(listener, id string, metadata map[string]*structpb.Struct) *endpointv3.LbEndpoint {
	return &endpointv3.LbEndpoint{
		Metadata: &corev3.Metadata{FilterMetadata: metadata},
		HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: &corev3.Address{
			Address: &corev3.Address_EnvoyInternalAddress{EnvoyInternalAddress: &corev3.EnvoyInternalAddress{
				AddressNameSpecifier: &corev3.EnvoyInternalAddress_ServerListenerName{ServerListenerName: listener},
				EndpointId:           id,
			}},
		}}},
	}
}
