package envoy

import (
	"fmt"
	"slices"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	logdatav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	statslogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	codecv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/upstream_codec/v3"
	httpwasmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/wasm/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	transformv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/actions/transform_stat/v3"
	statinputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/stats/v3"
	wasmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/wasm/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file has upstream Envoy count Istio's standard metrics, with an access logger that writes statistics. Where the
// labels come from is in stats_labels.go.
//
// Only a connection manager or a TCP proxy can hold the logger, and each metric lists all its labels. So this is most
// of a filter chain's size, and its names are kept short.

const (
	// maxLabelSets bounds the series of one metric, for each service at a waypoint and for the whole of a gateway. Past
	// it the series that exist still count, and Envoy counts the rest in server.stats_overflow.
	maxLabelSets = 10_000
	// maxLabelValue is where Envoy cuts off the value of a user's expression.
	maxLabelValue = 256
	// bareNames is the prefix of the statistics of Wasm plugins. Once a plugin has been loaded, Envoy shows those to
	// Prometheus without it, and without its own prefix envoy_. Istio's bootstrap keeps them.
	bareNames = "wasmcustom"
)

// measure is a metric, and the format of its value. With none, it counts each event.
type measure struct {
	metric ir.Metric
	format string
	// unit is set for a histogram.
	unit statslogv3.Config_Histogram_Unit
}

var (
	requestMeasures = []measure{
		{metric: ir.Requests},
		{ir.RequestDuration, "%DURATION%", statslogv3.Config_Histogram_Milliseconds},
		{ir.RequestBytes, "%DOWNSTREAM_WIRE_BYTES_RECEIVED%", statslogv3.Config_Histogram_Bytes},
		{ir.ResponseBytes, "%DOWNSTREAM_WIRE_BYTES_SENT%", statslogv3.Config_Histogram_Bytes},
	}
	openingMeasures = []measure{{metric: ir.TCPOpened}}
	// Bytes are counted only at the end, since a periodic log has running totals.
	closingMeasures = []measure{
		{metric: ir.TCPClosed},
		{metric: ir.TCPSentBytes, format: "%BYTES_SENT%"},
		{metric: ir.TCPReceivedBytes, format: "%BYTES_RECEIVED%"},
	}
)

func logRequestStats(m ir.Metrics, c *httpChain) {
	c.before = append(c.before, setState(append(fallbacks(m), constant(keyProtocol, "http"))...))
	// This goes first, to see the requests that other filters refuse.
	c.HttpFilters = slices.Insert(c.HttpFilters, 0, grpcDetector())
	labels := append(commonLabels(m, true),
		label{"request_protocol", firstOf("DYNAMIC_METADATA", keyProtocol, keyProtocol)},
		label{"response_code", "%RESPONSE_CODE%"}, label{"grpc_response_status", "%GRPC_STATUS_NUMBER%"})
	c.AccessLog = append(c.AccessLog, statsLoggers(m, requestMeasures, labels, nil)...)
}

// grpcDetector sets the protocol for a request of gRPC or gRPC-Web. For any other the value is empty, and is not set.
func grpcDetector() *hcmv3.HttpFilter {
	return xdsproto.HTTPFilter("request_protocol", &tometadatav3.Config{RequestRules: []*tometadatav3.Config_Rule{{
		Header: "content-type",
		OnHeaderPresent: &tometadatav3.Config_KeyValuePair{
			MetadataNamespace: labelMetadata, Key: keyProtocol,
			RegexValueRewrite: substitute(`^(?:application/(grpc))?\C*`, `\1`),
		},
	}}})
}

func logConnectionStats(m ir.Metrics, proxy *tcpv3.TcpProxy) []*listenerv3.Filter {
	// Envoy has one switch for all of a proxy's logs, so the others have to be kept to the end of a connection.
	proxy.AccessLogOptions = &tcpv3.TcpProxy_TcpAccessLogOptions{FlushAccessLogOnConnected: true}
	connected, ended := onConnected(false), onConnected(true)
	for _, other := range proxy.GetAccessLog() {
		if own := other.GetFilter(); own == nil {
			other.Filter = ended
		} else {
			other.Filter = &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{
				AndFilter: &accesslogv3.AndFilter{Filters: []*accesslogv3.AccessLogFilter{ended, own}},
			}}
		}
	}
	// A connection that reaches no server counts as opened when it ends, so that as many are opened as closed.
	failed := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
		ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: []string{"UF", "UH", "UO", "NC", "NR"}},
	}}
	opened := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{
		OrFilter: &accesslogv3.OrFilter{Filters: []*accesslogv3.AccessLogFilter{connected, failed}},
	}}
	routed := proxy.GetCluster() != ClusterName(m.Called)
	labels := append(commonLabels(m, routed), label{"request_protocol", "tcp"})
	proxy.AccessLog = slices.Concat(proxy.GetAccessLog(),
		statsLoggers(m, openingMeasures, labels, opened), statsLoggers(m, closingMeasures, labels, ended))
	return []*listenerv3.Filter{setState(fallbacks(m)...)}
}

func onConnected(exclude bool) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_LogTypeFilter{
		LogTypeFilter: &accesslogv3.LogTypeFilter{
			Types: []logdatav3.AccessLogType{logdatav3.AccessLogType_TcpUpstreamConnected}, Exclude: exclude,
		},
	}}
}

// statsLoggers returns one, or none if all the metrics are disabled.
func statsLoggers(
	m ir.Metrics, measures []measure, labels []label, when *accesslogv3.AccessLogFilter,
) []*accesslogv3.AccessLog {
	settings := &statslogv3.Config{StatsScope: &typev3.Scope{
		Prefix: bareNames, SharingName: scopeName(m), EnableEviction: true,
		MaxCounters: wrapperspb.UInt32(maxLabelSets), MaxHistograms: wrapperspb.UInt32(3 * maxLabelSets),
	}}
	for _, each := range measures {
		override := m.Overrides[each.metric]
		if override.Disabled {
			continue
		}
		stat := &statslogv3.Config_Stat{Name: "istio_" + string(each.metric), Tags: statTags(labels, override.Labels)}
		switch {
		case each.unit != statslogv3.Config_Histogram_Unspecified:
			settings.Histograms = append(settings.Histograms,
				&statslogv3.Config_Histogram{Stat: stat, Unit: each.unit, ValueFormat: each.format})
		case each.format == "":
			settings.Counters = append(settings.Counters,
				&statslogv3.Config_Counter{Stat: stat, ValueFixed: wrapperspb.UInt64(1)})
		default:
			settings.Counters = append(settings.Counters,
				&statslogv3.Config_Counter{Stat: stat, ValueFormat: each.format})
		}
	}
	if len(settings.GetCounters())+len(settings.GetHistograms()) == 0 {
		return nil
	}
	return []*accesslogv3.AccessLog{{
		Name: "stats", Filter: when,
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: resource.Pack(settings)},
	}}
}

// scopeName says which chains share a limit. It also keeps their series when a chain is replaced.
func scopeName(m ir.Metrics) string {
	if m.Outbound {
		return "gateway"
	}
	if m.Called == ir.CalledWorkload {
		return Direct
	}
	return m.Called.Service.Key.Namespace + "/" + m.Called.Hostname
}

func statTags(standard []label, overrides []ir.LabelOverride) (tags []*statslogv3.Config_Tag) {
	for _, l := range standard {
		if !slices.ContainsFunc(overrides, func(o ir.LabelOverride) bool { return o.Name == l.name }) {
			tags = append(tags, &statslogv3.Config_Tag{Name: l.name, ValueFormat: l.format})
		}
	}
	for _, o := range overrides {
		switch {
		case o.Remove:
		case o.Value == "":
			tags = append(tags, &statslogv3.Config_Tag{Name: o.Name, ValueFormat: unknown})
		default:
			tags = append(tags, &statslogv3.Config_Tag{
				Name: o.Name, ValueFormat: fmt.Sprintf("%%CEL(%s):%d%%", o.Value, maxLabelValue), Rules: onlyPrintable,
			})
		}
	}
	return tags
}

// onlyPrintable replaces a value that is missing or is not printable ASCII. A caller can put any bytes in a header, and
// Prometheus refuses the whole page for one value that is not UTF-8.
var onlyPrintable = func() *xdsmatcherv3.Matcher {
	printable := hasText(&statinputsv3.StatTagValueInput{}, textMatch(ir.Regex("[ -~]+")))
	replace := typedExtension(&transformv3.TransformStat{
		UpdateTag: &transformv3.TransformStat_UpdateTag{NewTagValue: unknown},
	})
	return choose(&predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{NotMatcher: printable}},
		&xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{Action: replace}}, nil).GetMatcher()
}()

// emptyPlugin is the least that Envoy loads as a Wasm plugin.
const emptyPlugin = "\x00asm\x01\x00\x00\x00" +
	"\x01\x09\x02\x60\x00\x00\x60\x01\x7f\x01\x7f" + // The types func() and func(i32) i32.
	"\x03\x03\x02\x00\x01" + // A function of each type.
	"\x05\x03\x01\x00\x01" + // One page of memory.
	"\x07\x2d\x03\x06memory\x02\x00\x17proxy_abi_version_0_2_1\x00\x00\x06malloc\x00\x01" + // The exports.
	"\x0a\x09\x02\x02\x00\x0b\x04\x00\x41\x00\x0b" // The first does nothing, and the second returns 0.

// MeterClusters returns those that a meter needs. The stats logger has one that takes no traffic, and only loads a
// plugin for the sake of [bareNames]. In a listener, a failure to load it would close the port.
func MeterClusters(meter ir.Meter) []*resource.Resource {
	if meter != ir.StatsLogger {
		return nil
	}
	c, options := newCluster("metric_names", clusterv3.Cluster_STATIC), downstreamProtocol(nil)
	code := &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: []byte(emptyPlugin)}}
	options.HttpFilters = []*hcmv3.HttpFilter{
		xdsproto.HTTPFilter("metric_names", &httpwasmv3.Wasm{Config: &wasmv3.PluginConfig{
			Vm: &wasmv3.PluginConfig_VmConfig{VmConfig: &wasmv3.VmConfig{
				Runtime: "envoy.wasm.runtime.v8",
				Code:    &corev3.AsyncDataSource{Specifier: &corev3.AsyncDataSource_Local{Local: code}},
			}},
		}}),
		xdsproto.HTTPFilter("envoy.filters.http.upstream_codec", &codecv3.UpstreamCodec{}),
	}
	speak(c, options, nil)
	return []*resource.Resource{encode(c)}
}
