package envoy

import (
	"maps"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	filev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	celv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	grpclogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/grpc/v3"
	otellogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/open_telemetry/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	httpstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	otlpv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file writes the access logs that users ask for. The log that every proxy has is in refusal_log.go.

func addLogs(f ir.Logs, c *httpChain) {
	if f.Refusals != nil {
		c.AccessLog = append(c.AccessLog, requestRefusals(f.Refusals))
	}
	c.AccessLog = append(c.AccessLog, accessLogs(f.Access)...)
	if slices.ContainsFunc(f.Access, func(log ir.AccessLog) bool { return log.NotesPath }) {
		c.add("received_path", &httpstatev3.Config{OnRequestHeaders: []*statev3.FilterStateValue{
			state(ir.ReceivedPath, "envoy.string", "%PATH(NQ:PATH)%"),
		}})
	}
}

// addListenerLogs has users' logs take only the connections that reach no chain with logs of its own.
func addListenerLogs(l *listenerv3.Listener, logs ir.Logs) {
	if logs.Refusals != nil {
		l.AccessLog = append(l.AccessLog, connectionRefusals(logs.Refusals))
	}
	for _, log := range accessLogs(logs.Access) {
		log.Filter = logIfBoth(logIfAny(logIfFlag("NR"), logIf(inRefusalChain)), log.GetFilter())
		l.AccessLog = append(l.AccessLog, log)
	}
}

func accessLogs(logs []ir.AccessLog) []*accesslogv3.AccessLog {
	return xdsproto.Each(logs, func(log ir.AccessLog) *accesslogv3.AccessLog {
		var filter *accesslogv3.AccessLogFilter
		if log.Filter != "" {
			filter = logIf(log.Filter)
		}
		if log.Path == "" {
			return logTo("open_telemetry", collectorLog(log), filter)
		}
		format := textFormat(log.Text)
		if log.JSON != "" {
			object := &structpb.Struct{}
			_ = object.UnmarshalJSON([]byte(log.JSON)) // The IR has an object.
			format.Format = &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: object}
		}
		if format.OmitEmptyValues = log.OmitEmpty; log.Path == ir.Stdout {
			return stdoutLog(format, filter)
		}
		return logTo("file", &filev3.FileAccessLog{
			Path: log.Path, AccessLogFormat: &filev3.FileAccessLog_LogFormat{LogFormat: format},
		}, filter)
	})
}

func textFormat(text string) *corev3.SubstitutionFormatString {
	return &corev3.SubstitutionFormatString{
		Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline(text)},
	}
}

func logTo(logger string, settings proto.Message, filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	return &accesslogv3.AccessLog{
		Name: "envoy.access_loggers." + logger, Filter: filter,
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: resource.Pack(settings)},
	}
}

// stdoutLog does not open /dev/stdout, which fails if that is a socket or another user's pipe.
func stdoutLog(format *corev3.SubstitutionFormatString, filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	return logTo("stdout",
		&streamv3.StdoutAccessLog{AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: format}}, filter)
}

func collectorLog(log ir.AccessLog) *otellogv3.OpenTelemetryAccessLogConfig {
	out := otlpLog(&grpclogv3.CommonGrpcAccessLogConfig{LogName: log.Name, GrpcService: grpcTo(log.Collector)})
	out.Body = otlpText(log.Text)
	for _, key := range slices.Sorted(maps.Keys(log.Attributes)) {
		out.Attributes.Values = append(out.Attributes.Values,
			&otlpv1.KeyValue{Key: key, Value: otlpText(log.Attributes[key])})
	}
	return out
}

func otlpLog(common *grpclogv3.CommonGrpcAccessLogConfig) *otellogv3.OpenTelemetryAccessLogConfig {
	return &otellogv3.OpenTelemetryAccessLogConfig{
		//nolint:staticcheck // Envoy 1.40 ignores the flush interval among the fields that replace this one.
		CommonConfig:         common,
		DisableBuiltinLabels: true, Attributes: &otlpv1.KeyValueList{},
	}
}

func otlpText(format string) *otlpv1.AnyValue {
	return &otlpv1.AnyValue{Value: &otlpv1.AnyValue_StringValue{StringValue: format}}
}

func grpcTo(u ir.Upstream) *corev3.GrpcService { return grpcService(ClusterName(u), u.Hostname) }

func grpcService(cluster, authority string) *corev3.GrpcService {
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
		EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: cluster, Authority: authority},
	}}
}

func extensionFilter(name string, settings proto.Message) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{
		ExtensionFilter: &accesslogv3.ExtensionFilter{
			Name: name, ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: resource.Pack(settings)},
		},
	}}
}

// logIf takes a CEL expression. One that has no value counts as false.
func logIf(expression string) *accesslogv3.AccessLogFilter {
	return extensionFilter("cel", &celv3.ExpressionFilter{Expression: expression})
}

// logIfFlag takes Envoy's response flags, of which one is enough.
func logIfFlag(flags ...string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
		ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: flags},
	}}
}

func logIfAny(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{
		FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{OrFilter: &accesslogv3.OrFilter{Filters: filters}},
	}
}

// logIfBoth tries second, which may be nil, only if first holds.
func logIfBoth(first, second *accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	if second == nil {
		return first
	}
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{
		AndFilter: &accesslogv3.AndFilter{Filters: []*accesslogv3.AccessLogFilter{first, second}},
	}}
}
