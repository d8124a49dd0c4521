package envoy

import (
	_ "embed"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	bucketv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/process_ratelimit/v3"
	grpclogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/grpc/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	otlpv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Envoy can bound the rate of a log with a token bucket, but Istio's build leaves that filter out. So a proxy sends
// its refusals, in batches, to a listener of its own, where one script decides which to print. A script in each chain
// would run for every request, cost a Lua state for each port, and never see a TCP connection.
//
// A gateway that has no pilot-agent cannot have such a listener. It is upstream Envoy, and uses the bucket.

// refusalLog names the listener, its cluster and the token bucket.
const refusalLog = "refusal_log"

//go:embed refusal_rate.lua
var relayScript string

func boundedLog(log *ir.RefusalLog, fields []logField, filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	if log.Relayed {
		settings := otlpLog(&grpclogv3.CommonGrpcAccessLogConfig{
			LogName: refusalLog, GrpcService: grpcService(refusalLog, ""),
			BufferFlushInterval: durationpb.New(250 * time.Millisecond),
		})
		settings.StatPrefix = refusalLog + "."
		for _, field := range fields {
			if field.format != "" {
				settings.Attributes.Values = append(settings.Attributes.Values,
					&otlpv1.KeyValue{Key: field.name, Value: otlpText(field.format)})
			}
		}
		return logTo("open_telemetry", settings, filter)
	}
	object := texts("log", "refusals")
	for _, field := range fields {
		object[field.name] = structpb.NewStringValue(object[field.name].GetStringValue() + field.format)
	}
	format := &corev3.SubstitutionFormatString{
		Format:          &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: &structpb.Struct{Fields: object}},
		OmitEmptyValues: true,
	}
	// If the bucket never comes, the listener starts without it after 15 s, and logs nothing.
	return stdoutLog(format, logIfBoth(filter, extensionFilter("bucket", &bucketv3.ProcessRateLimitFilter{
		DynamicConfig: &bucketv3.DynamicTokenBucket{ResourceName: refusalLog, ConfigSource: xdsproto.OverADS()},
	})))
}

// LogBucket writes the token bucket that a gateway has asked for.
func LogBucket(name string) *resource.Resource {
	if name != refusalLog {
		return resource.NewMissing(name)
	}
	return resource.New(resource.Other, name, &typev3.TokenBucket{
		MaxTokens: 250, TokensPerFill: wrapperspb.UInt32(50), FillInterval: durationpb.New(time.Second),
	})
}

// RefusalRelay returns the listener and the cluster that a log needs if it is [ir.RefusalLog.Relayed].
func RefusalRelay() (listener, cluster *resource.Resource) {
	printed := textFormat("%DYNAMIC_METADATA(" + refusalLog + ":lines)%")
	printed.OmitEmptyValues = true
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix: refusalLog, AccessLog: []*accesslogv3.AccessLog{stdoutLog(printed, nil)},
		HttpFilters: []*hcmv3.HttpFilter{
			xdsproto.HTTPFilter("envoy.filters.http.lua", &luav3.Lua{DefaultSourceCode: inline(relayScript)}),
			xdsproto.Router(),
		},
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{}},
	}
	c := newCluster(refusalLog, clusterv3.Cluster_STATIC)
	c.LoadAssignment = xdsproto.InlineAssignment(refusalLog, internalEndpoint(refusalLog, "", nil))
	// A pod that stops waits until no listener has a connection, this one included.
	speak(c, http2(&corev3.Http2ProtocolOptions{}),
		&corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(time.Second)})
	return encode(&listenerv3.Listener{
		Name: refusalLog,
		ListenerSpecifier: &listenerv3.Listener_InternalListener{
			InternalListener: &listenerv3.Listener_InternalListenerConfig{},
		},
		FilterChains: []*listenerv3.FilterChain{
			{Name: refusalLog, Filters: []*listenerv3.Filter{xdsproto.Manager(manager)}},
		},
	}), encode(c)
}
