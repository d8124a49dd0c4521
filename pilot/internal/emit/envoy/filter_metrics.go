package envoy

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	udpav1 "github.com/cncf/xds/go/udpa/type/v1"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	grpcstatsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/grpc_stats/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file has Istio's own filters for metrics, which upstream Envoy lacks. For that, see stats_logger.go.

const (
	statsFilter    = "istio.stats"
	exchangeFilter = "istio.metadata_exchange"
	// istioMetadata is where those filters look, in the metadata of a cluster or an endpoint.
	istioMetadata = "istio"
)

func addMetrics(m ir.Metrics, c *httpChain) {
	if m.Meter == ir.StatsLogger {
		logRequestStats(m, c)
		return
	}
	// This counts the messages of a gRPC call, for the stats filter.
	c.add("envoy.filters.http.grpc_stats", &grpcstatsv3.FilterConfig{
		EmitFilterState: true,
		PerMethodStatSpecifier: &grpcstatsv3.FilterConfig_StatsForAllMethods{
			StatsForAllMethods: wrapperspb.Bool(false),
		},
	})
	if peers := peerMetadataFilter("upstream"); m.Outbound { // EnvoyFilters go by istiod's names and places.
		peers.Name = exchangeFilter
		c.HttpFilters = slices.Insert(c.HttpFilters, 0, peers)
	} else {
		c.HttpFilters = append(c.HttpFilters, peers)
	}
	c.add(statsFilter, statsSettings(m))
}

// countConnections takes a chain's proxy once that has its access logs, and returns the filters to put before it.
func countConnections(m *ir.Metrics, proxy *tcpv3.TcpProxy) (filters []*listenerv3.Filter) {
	switch {
	case m == nil:
		return nil
	case m.Meter == ir.StatsLogger:
		return logConnectionStats(*m, proxy)
	case m.FindsTCPPeers:
		filters = append(filters, xdsproto.NetworkFilter(exchangeFilter, exchangeSettings()))
	}
	return append(filters, xdsproto.NetworkFilter(statsFilter, statsSettings(*m)))
}

func object(fields map[string]*structpb.Value) *structpb.Value {
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}

func listOf(values ...*structpb.Value) *structpb.Value {
	return structpb.NewListValue(&structpb.ListValue{Values: values})
}

func istioSettings(name string, fields map[string]*structpb.Value) proto.Message {
	return &udpav1.TypedStruct{TypeUrl: "type.googleapis.com/" + name, Value: &structpb.Struct{Fields: fields}}
}

// peerMetadataFilter looks up the workload at one end of a request. istiod has a gateway also exchange headers with
// sidecars, which would show its labels to any backend, and let that one name itself.
func peerMetadataFilter(side string) *hcmv3.HttpFilter {
	fields := map[string]*structpb.Value{
		side + "_discovery": listOf(object(map[string]*structpb.Value{"workload_discovery": object(nil)})),
	}
	if side == "downstream" {
		fields["shared_with_upstream"] = structpb.NewBoolValue(true)
	}
	return xdsproto.HTTPFilter("waypoint_"+side+"_peer_metadata",
		istioSettings("io.istio.http.peer_metadata.Config", fields))
}

// exchangeSettings are for the filter that looks up the workloads of a connection. It would also exchange metadata with
// a peer that had agreed on the protocol by ALPN, but no listener or cluster offers that.
func exchangeSettings() proto.Message {
	fields := texts("protocol", "istio-peer-exchange")
	fields["enable_discovery"] = structpb.NewBoolValue(true)
	return istioSettings("envoy.tcp.metadataexchange.config.MetadataExchange", fields)
}

func statsSettings(m ir.Metrics) proto.Message {
	fields := map[string]*structpb.Value{"disable_host_header_fallback": structpb.NewBoolValue(true)}
	if !m.Outbound { // Otherwise the filter goes by the listener's direction.
		fields["reporter"] = structpb.NewStringValue("SERVER_GATEWAY")
	}
	if m.Interval != nil {
		fields["tcp_reporting_duration"] = structpb.NewStringValue(
			strconv.FormatFloat(m.Interval.Round(time.Millisecond).Seconds(), 'f', -1, 64) + "s")
	}
	if len(m.Overrides) > 0 {
		fields["metrics"] = listOf(xdsproto.Each(slices.Sorted(maps.Keys(m.Overrides)),
			func(metric ir.Metric) *structpb.Value { return metricSettings(metric, m.Overrides[metric]) })...)
	}
	return istioSettings("stats.PluginConfig", fields)
}

func metricSettings(metric ir.Metric, override ir.MetricOverride) *structpb.Value {
	fields, dimensions := texts("name", string(metric)), texts()
	var removed []*structpb.Value
	for _, label := range override.Labels {
		if label.Remove {
			removed = append(removed, structpb.NewStringValue(label.Name))
		} else {
			dimensions[label.Name] = structpb.NewStringValue(label.Value)
		}
	}
	if override.Disabled {
		fields["drop"] = structpb.NewBoolValue(true)
	}
	if len(dimensions) > 0 {
		fields["dimensions"] = object(dimensions)
	}
	if len(removed) > 0 {
		fields["tags_to_remove"] = listOf(removed...)
	}
	return object(fields)
}

// serviceLabels returns a service's host, name and namespace. As in Istio, each host of a ServiceEntry is its own name.
func serviceLabels(u ir.Upstream) (host, name, namespace string) {
	if u.Service.Entry {
		return u.Hostname, u.Hostname, u.Service.Key.Namespace
	}
	return u.Hostname, u.Service.Key.Name, u.Service.Key.Namespace
}

// describeCluster tells a meter which service a cluster leads to.
func describeCluster(c *clusterv3.Cluster, from ir.Cluster) {
	switch from.Meter {
	case ir.NoMeter:
	case ir.IstioFilters:
		host, name, namespace := serviceLabels(from.Upstream)
		service := object(texts("host", host, "name", name, "namespace", namespace))
		c.Metadata = withMetadata(c.GetMetadata(), istioMetadata,
			map[string]*structpb.Value{"services": listOf(service)})
	case ir.StatsLogger:
		c.Metadata = withMetadata(c.GetMetadata(), labelMetadata, serviceFields(from.Upstream))
	}
	if from.FindsTCPPeers {
		c.Filters = append(c.Filters,
			&clusterv3.Filter{Name: exchangeFilter, TypedConfig: resource.Pack(exchangeSettings())})
	}
}

// describeEndpoint tells a meter which workload an endpoint is. Istio's filter at a gateway reads that if it cannot
// look the address up.
func describeEndpoint(listed *endpointv3.LbEndpoint, meter ir.Meter, p *ir.Peer) {
	switch {
	case p == nil:
	case meter == ir.StatsLogger:
		listed.Metadata = withMetadata(listed.GetMetadata(), labelMetadata, peerFields(*p))
	default:
		version := p.Version
		if version == model.LatestRevision {
			version = ""
		}
		listed.Metadata = withMetadata(listed.GetMetadata(), istioMetadata,
			texts("workload", strings.Join([]string{p.Workload, p.Namespace, p.App, version, p.Cluster}, ";")))
	}
}

// withMetadata sets one namespace of some metadata, which may be nil.
func withMetadata(m *corev3.Metadata, namespace string, fields map[string]*structpb.Value) *corev3.Metadata {
	if m == nil {
		m = &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{}}
	}
	m.FilterMetadata[namespace] = &structpb.Struct{Fields: fields}
	return m
}
