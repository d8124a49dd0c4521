package pilot

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	targetsWaypoint = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}], "
	extensionTypes  = "type.googleapis.com/envoy.extensions."
	inManager       = "listener: {filterChain: {filter: {name: envoy.filters.network.http_connection_manager}}}"
)

// envoyFilter takes the start of a spec, which ends with a comma.
func envoyFilter(namespace, name, spec string, patches ...string) string {
	return fmt.Sprintf("{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, "+
		"metadata: {namespace: %s, name: %s}, spec: {%sconfigPatches: [%s]}}", namespace, name, spec,
		strings.Join(patches, ", "))
}

func configPatch(applyTo, operation, match, value string) string {
	return fmt.Sprintf("{applyTo: %s, match: {%s}, patch: {operation: %s, value: {%s}}}", applyTo, match,
		operation, value)
}

func atHTTPFilter(name string) string {
	return strings.Replace(inManager, "}}}", ", subFilter: {name: "+name+"}}}}", 1)
}

var atRouter = atHTTPFilter("envoy.filters.http.router")

// typed is the settings of a type under envoy.extensions.
func typed(kind, fields string) string {
	return fmt.Sprintf("{'@type': %s%s, %s}", extensionTypes, kind, fields)
}

func httpFilter(name, kind, fields string) string {
	return "name: " + name + ", typed_config: " + typed("filters.http."+kind, fields)
}

func luaFilter(name, code string) string {
	return httpFilter(name, "lua.v3.Lua", fmt.Sprintf("default_source_code: {inline_string: %q}", code))
}

// luaMark adds its own name to the header X-Steps.
func luaMark(name string) string {
	return luaFilter(name, `function envoy_on_request(r) r:headers():add("x-steps", "`+name+`") end`)
}

func managerPatch(fields string) string {
	return configPatch("NETWORK_FILTER", "MERGE", inManager, "typed_config: "+
		typed("filters.network.http_connection_manager.v3.HttpConnectionManager", fields))
}

func compressor(library string) string {
	return configPatch("HTTP_FILTER", "INSERT_BEFORE", atRouter, httpFilter("compressor", "compressor.v3.Compressor",
		"compressor_library: {name: gzip, typed_config: "+typed("compression.gzip.compressor.v3.Gzip", library)+"}"))
}

const (
	localLimitName = "envoy.filters.http.local_ratelimit"
	localLimitType = "local_ratelimit.v3.LocalRateLimit"
)

// bucketOf has tokens for some requests, and is not filled during a test.
func bucketOf(requests int) string {
	return fmt.Sprintf("stat_prefix: limit, token_bucket: {max_tokens: %d, tokens_per_fill: 1, fill_interval: 1h}, "+
		"filter_enabled: {default_value: {numerator: 100}}, filter_enforced: {default_value: {numerator: 100}}",
		requests)
}

func localLimit(fields string) string {
	return configPatch("HTTP_FILTER", "INSERT_BEFORE", inManager, httpFilter(localLimitName, localLimitType, fields))
}

func routeLimit(match, fields string) string {
	return configPatch("HTTP_ROUTE", "MERGE", "routeConfiguration: {vhost: {"+match+"}}",
		"typed_per_filter_config: {"+localLimitName+": "+typed("filters.http."+localLimitType, fields)+"}")
}

// limitService stands in for Envoy's rate limit service. It puts the path /hot over the limit.
type limitService struct {
	ratelimitv3.UnimplementedRateLimitServiceServer
	calls atomic.Int32
}

func serveLimits(t *testing.T, netns *harness.Netns, address string) *limitService {
	s, server := &limitService{}, grpc.NewServer()
	ratelimitv3.RegisterRateLimitServiceServer(server, s)
	listener := netns.Listen(t, address)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return s
}

func (s *limitService) ShouldRateLimit(
	_ context.Context, request *ratelimitv3.RateLimitRequest,
) (*ratelimitv3.RateLimitResponse, error) {
	s.calls.Add(1)
	if entry := request.GetDescriptors()[0].GetEntries()[0]; request.GetDomain() == "shop" &&
		entry.GetValue() == "/hot" {
		return &ratelimitv3.RateLimitResponse{OverallCode: ratelimitv3.RateLimitResponse_OVER_LIMIT}, nil
	}
	return &ratelimitv3.RateLimitResponse{OverallCode: ratelimitv3.RateLimitResponse_OK}, nil
}
