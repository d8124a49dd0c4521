package envoy

import (
	"maps"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tracev3 "github.com/envoyproxy/go-control-plane/envoy/config/trace/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	uuidv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/request_id/uuid/v3"
	tagv3 "github.com/envoyproxy/go-control-plane/envoy/type/tracing/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// dryRunTags have Istio's names.
var dryRunTags = []ir.SpanTag{
	{Name: "istio.authorization.dry_run.allow_policy.name", Format: httpVerdict + dryAllowPrefix + shadowRule + ")%"},
	{Name: "istio.authorization.dry_run.allow_policy.result", Format: httpDryAllow},
	{Name: "istio.authorization.dry_run.deny_policy.name", Format: httpDryDeny},
	{Name: "istio.authorization.dry_run.deny_policy.result", Format: httpVerdict + dryDenyPrefix + shadowResult + ")%"},
}

func addTracing(f ir.Tracing, c *httpChain) {
	tags := f.Tags
	if f.DryRunTags {
		tags = slices.Concat(tags, dryRunTags)
	}
	c.Tracing = &hcmv3.HttpConnectionManager_Tracing{
		RandomSampling: &typev3.Percent{Value: f.Percent}, CustomTags: xdsproto.Each(tags, spanTag),
		Operation: f.Operation, SpawnUpstreamSpan: wrapperspb.Bool(f.UpstreamSpan),
		NoContextPropagation: f.NoPropagation,
	}
	if f.Exporter != nil {
		name, settings := tracer(f.Exporter)
		c.Tracing.Provider = &tracev3.Tracing_Http{
			Name: name, ConfigType: &tracev3.Tracing_Http_TypedConfig{TypedConfig: resource.Pack(settings)},
		}
	}
	if f.IgnoreRequestID {
		c.RequestIdExtension = &hcmv3.RequestIDExtension{
			TypedConfig: resource.Pack(&uuidv3.UuidRequestIdConfig{
				UseRequestIdForTraceSampling: wrapperspb.Bool(false),
			}),
		}
	}
}

func spanTag(tag ir.SpanTag) *tagv3.CustomTag {
	out := &tagv3.CustomTag{Tag: tag.Name}
	switch {
	case tag.Format != "":
		out.Type = &tagv3.CustomTag_Value{Value: tag.Format}
	case tag.Header != "":
		out.Type = &tagv3.CustomTag_RequestHeader{
			RequestHeader: &tagv3.CustomTag_Header{Name: tag.Header, DefaultValue: tag.Text},
		}
	case tag.Variable != "":
		out.Type = &tagv3.CustomTag_Environment_{
			Environment: &tagv3.CustomTag_Environment{Name: tag.Variable, DefaultValue: tag.Text},
		}
	default:
		out.Type = &tagv3.CustomTag_Literal_{Literal: &tagv3.CustomTag_Literal{Value: tag.Text}}
	}
	return out
}

// environmentDetector is the type of a message with no fields, whose package is not worth linking.
const environmentDetector = "type.googleapis.com/" +
	"envoy.extensions.tracers.opentelemetry.resource_detectors.v3.EnvironmentResourceDetectorConfig"

func tracer(e *ir.SpanExporter) (name string, settings proto.Message) {
	var headers []*corev3.HeaderValue
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		headers = append(headers, &corev3.HeaderValue{Key: name, Value: strings.ReplaceAll(e.Headers[name], "%", "%%")})
	}
	overHTTP := &corev3.HttpService{
		HttpUri: &corev3.HttpUri{
			Uri: "http://" + e.Collector.Hostname + e.Path, Timeout: durationpb.New(e.Timeout),
			HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: ClusterName(e.Collector)},
		},
		RequestHeadersToAdd: xdsproto.Each(headers, func(header *corev3.HeaderValue) *corev3.HeaderValueOption {
			return &corev3.HeaderValueOption{
				Header: header, AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
			}
		}),
	}
	if e.Protocol == ir.Zipkin {
		zipkin := &tracev3.ZipkinConfig{
			CollectorService: overHTTP, CollectorEndpointVersion: tracev3.ZipkinConfig_HTTP_JSON,
			TraceId_128Bit: !e.ShortIDs, SharedSpanContext: wrapperspb.Bool(false),
		}
		if e.W3C {
			zipkin.TraceContextOption = tracev3.ZipkinConfig_USE_B3_WITH_W3C_PROPAGATION
		}
		return "envoy.tracers.zipkin", zipkin
	}
	otel := &tracev3.OpenTelemetryConfig{ServiceName: e.Service, HttpService: overHTTP}
	if e.Protocol == ir.OTLPOverGRPC {
		otel.HttpService, otel.GrpcService = nil, grpcTo(e.Collector)
		otel.GrpcService.Timeout, otel.GrpcService.InitialMetadata = optionalDuration(e.Timeout), headers
	}
	if e.FromEnvironment {
		otel.ResourceDetectors = []*corev3.TypedExtensionConfig{{
			Name:        "envoy.tracers.opentelemetry.resource_detectors.environment",
			TypedConfig: &anypb.Any{TypeUrl: environmentDetector},
		}}
	}
	return "envoy.tracers.opentelemetry", otel
}
