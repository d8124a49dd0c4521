package envoyfilter

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file says what a patch could do to traffic. Whatever is not listed here could do anything.

const guard = ir.Refuses | ir.Guards

// The filters, by the part of their types' names that follows envoy.extensions.filters.
var (
	harmlessFilters = strings.Fields(`
		http.bandwidth_limit http.buffer http.compressor http.cors http.decompressor http.grpc_http1_bridge
		http.grpc_stats http.grpc_web http.gzip http.header_mutation http.header_to_metadata http.router
		listener.http_inspector listener.tls_inspector`)
	// limitingFilters refuse some requests, whoever sends them.
	limitingFilters = strings.Fields(`
		http.adaptive_concurrency http.admission_control http.fault http.local_ratelimit http.ratelimit
		listener.local_ratelimit network.connection_limit network.local_ratelimit network.ratelimit`)
	// lateFilters run after authorization.
	lateFilters = []string{
		httpFilter + "router", httpFilter + "cors", httpFilter + "fault", httpFilter + "grpc_stats", "istio.alpn",
		"istio.stats", tcpFilter,
	}
)

// harmlessFields has those that decide nothing about who gets through, for each thing that can be merged into.
var harmlessFields = map[string][]string{
	"listener": strings.Fields(`
		access_log connection_balance_config enable_reuse_port listener_filters_timeout
		max_connections_to_accept_per_socket_event metadata name per_connection_buffer_limit_bytes socket_options
		stat_prefix tcp_backlog_size tcp_fast_open_queue_length tcp_keepalive`),
	"chain": strings.Fields(`metadata name transport_socket_connect_timeout`),
	"network.http_connection_manager": strings.Fields(`
		access_log access_log_options add_user_agent always_set_request_id_in_response append_x_forwarded_port
		common_http_protocol_options delayed_close_timeout drain_timeout generate_request_id http2_protocol_options
		http_protocol_options local_reply_config max_request_headers_kb preserve_external_request_id
		proxy_100_continue proxy_status_config request_headers_timeout request_id_extension request_timeout
		server_header_transformation server_name stat_prefix stream_error_on_invalid_http_message
		stream_idle_timeout tracing upgrade_configs via`),
	"network.tcp_proxy": strings.Fields(`
		access_log access_log_options hash_policy idle_timeout max_connect_attempts
		max_downstream_connection_duration stat_prefix`),
	"route": strings.Fields(`
		append_x_forwarded_host cors decorator hash_policy hedge_policy idle_timeout include_attempt_count_in_response
		include_request_attempt_count include_vh_rate_limits max_direct_response_body_size_bytes max_stream_duration
		metadata most_specific_header_mutations_wins name per_request_buffer_limit_bytes priority rate_limits
		request_body_buffer_limit request_headers_to_add request_mirror_policies response_headers_to_add
		response_headers_to_remove retry_policy stat_prefix timeout tracing upgrade_configs validate_clusters
		virtual_clusters`),
	"cluster": strings.Fields(`
		alt_stat_name circuit_breakers close_connections_on_host_health_failure common_http_protocol_options
		common_lb_config connect_timeout dns_failure_refresh_rate dns_lookup_family dns_refresh_rate health_checks
		http2_protocol_options http_protocol_options ignore_health_on_host_removal lb_policy least_request_lb_config
		load_balancing_policy maglev_lb_config max_requests_per_connection metadata name outlier_detection
		per_connection_buffer_limit_bytes preconnect_policy respect_dns_ttl ring_hash_lb_config round_robin_lb_config
		track_cluster_stats typed_extension_protocol_options upstream_connection_options`),
}

func effectOf(p *patch, value *structpb.Struct) ir.PatchEffect {
	switch merges := p.Operation.Merges(); {
	case isFilter(p.Target):
		return effectOnFilters(p, value)
	case p.Target == ir.PatchCluster && p.Operation.Adds():
		return 0
	case Routes.has(p.Target) && merges:
		return effectOnRoute(value)
	case Routes.has(p.Target):
		return guard | ir.Reroutes | effectOnRoute(value)&ir.Opens
	case p.Operation.Adds(): // A listener or a chain, which we do not add.
		return 0
	case !merges:
		return guard
	case p.Target == ir.PatchListener:
		return unlessHarmless("listener", value, guard|ir.Opens)
	case p.Target == ir.PatchChain:
		return unlessHarmless("chain", value, guard|ir.Opens)
	}
	return unlessHarmless("cluster", value, guard)
}

func unlessHarmless(what string, value *structpb.Struct, effect ir.PatchEffect) ir.PatchEffect {
	for key := range value.GetFields() {
		if !slices.Contains(harmlessFields[what], envoyjson.Snake(key)) {
			return effect
		}
	}
	return 0
}

// isHarmless goes by the name of a filter.
func isHarmless(name string) bool {
	return slices.Contains(harmlessFilters, strings.TrimPrefix(name, "envoy.filters.")) ||
		slices.Contains([]string{"istio.stats", "istio.alpn", "istio.metadata_exchange"}, name)
}

func effectOnFilters(p *patch, value *structpb.Struct) (effect ir.PatchEffect) {
	settings := envoyjson.Field(value, "typed_config").GetStructValue()
	late := slices.Contains(lateFilters, p.anchor())
	if p.Operation >= ir.Replace && !isHarmless(p.anchor()) {
		effect = ir.Refuses | ir.Opens
	}
	switch {
	case p.Operation == ir.Remove, p.Operation.Merges() && settings == nil:
		return effect
	case settings == nil: // Envoy goes by the name.
		if isHarmless(p.Name) {
			return effect
		}
		effect |= guard
	default:
		effect |= effectOfSettings(settings, p.Operation.Merges())
	}
	if effect.Has(ir.Guards) && (!late || p.Operation == ir.InsertFirst) {
		effect |= ir.Opens
	}
	if effect.Has(ir.Guards) && p.Target == ir.PatchHTTPFilter {
		effect |= ir.Rewrites
	}
	return effect
}

// effectOfSettings takes those of a filter, in a chain or on a route.
func effectOfSettings(typed *structpb.Struct, merged bool) ir.PatchEffect {
	name, fields := envoyjson.Settings(typed)
	kind, _, _ := strings.Cut(strings.TrimPrefix(name, "envoy.extensions.filters."), ".v3")
	switch {
	case kind == "http.header_mutation" &&
		envoyjson.Field(envoyjson.Field(fields, "mutations").GetStructValue(), "request_mutations") != nil:
		return ir.Guards // A policy or a backend may go by such a header.
	case name == "stats.PluginConfig", strings.HasPrefix(name, "io.istio.http.peer_metadata."),
		slices.Contains(harmlessFilters, kind):
		return 0
	case name == "envoy.config.route.v3.FilterConfig":
		return effectOfSettings(envoyjson.Field(fields, "config").GetStructValue(), merged)
	case kind == "http.local_ratelimit" && envoyjson.Field(fields, "token_bucket") == nil:
		return 0 // The routes that have a bucket are marked.
	case slices.Contains(limitingFilters, kind) && !envoyjson.Field(fields, "failure_mode_deny").GetBoolValue():
		return ir.Refuses
	case merged && harmlessFields[kind] != nil:
		return unlessHarmless(kind, fields, guard)
	}
	return guard
}

// effectOnRoute takes what is merged into a route, its action, a virtual host or a table.
func effectOnRoute(value *structpb.Struct) (effect ir.PatchEffect) {
	for key, field := range value.GetFields() {
		switch name := envoyjson.Snake(key); {
		case slices.Contains(harmlessFields["route"], name):
		case name == "request_headers_to_remove": // The backend may trust such a header.
			effect |= ir.Guards
		case name == "route":
			effect |= effectOnRoute(field.GetStructValue())
		case name == "typed_per_filter_config":
			for filter, settings := range field.GetStructValue().GetFields() {
				effect |= effectOfSettings(settings.GetStructValue(), false)
				if strings.HasPrefix(filter, rbacFilter) || filter == httpFilter+"jwt_authn" ||
					strings.HasPrefix(filter, httpFilter+"ext_authz") {
					effect |= ir.Opens
				}
			}
		default:
			effect |= guard | ir.Reroutes
		}
	}
	return effect
}
