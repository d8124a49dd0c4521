package envoy

import (
	udpav1 "github.com/cncf/xds/go/udpa/type/v1"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// The filters in this file are Istio's own, which upstream Envoy lacks.

func addMetrics(f ir.Metrics, c *httpChain) {
	c.HttpFilters = append(c.HttpFilters, peerMetadataFilter("upstream"))
	c.add(statsFilter, statsSettings(f.Outbound))
}

// peerMetadataFilter is Istio's, and looks up the workload at one end of a request for the sake of metrics.
func peerMetadataFilter(side string) *hcmv3.HttpFilter {
	method := structpb.NewStructValue(&structpb.Struct{
		Fields: map[string]*structpb.Value{"workload_discovery": structpb.NewStructValue(&structpb.Struct{})},
	})
	return xdsproto.HTTPFilter("waypoint_"+side+"_peer_metadata", &udpav1.TypedStruct{
		TypeUrl: "type.googleapis.com/io.istio.http.peer_metadata.Config",
		Value: &structpb.Struct{Fields: map[string]*structpb.Value{
			side + "_discovery":    structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{method}}),
			"shared_with_upstream": structpb.NewBoolValue(side == "downstream"),
		}},
	})
}

const statsFilter = "istio.stats"

// statsSettings are those of Istio's filter for its standard metrics.
func statsSettings(outbound bool) proto.Message {
	fields := texts("reporter", "SERVER_GATEWAY")
	if outbound { // The filter then goes by the listener's direction.
		clear(fields)
	}
	fields["disable_host_header_fallback"] = structpb.NewBoolValue(true)
	return &udpav1.TypedStruct{
		TypeUrl: "type.googleapis.com/stats.PluginConfig", Value: &structpb.Struct{Fields: fields},
	}
}

// serviceMetadata tells the stats filter which service a cluster leads to.
func serviceMetadata(u ir.Upstream) *corev3.Metadata {
	about := &structpb.Struct{
		Fields: texts("host", u.Hostname, "name", u.Service.Key.Name, "namespace", u.Service.Key.Namespace),
	}
	services := structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{structpb.NewStructValue(about)}})
	return &corev3.Metadata{
		FilterMetadata: map[string]*structpb.Struct{
			"istio": {Fields: map[string]*structpb.Value{"services": services}},
		},
	}
}
