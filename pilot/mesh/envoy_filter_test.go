package mesh_test

import (
	"fmt"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

func TestAPatchMakesUnknownOnlyWhatItCouldChange(t *testing.T) {
	const (
		onAPI, name = "targetRefs: [{kind: Service, name: api}], ", "EnvoyFilter default/it"
		filters     = "type.googleapis.com/envoy.extensions.filters.http."
		script      = "name: a, typed_config: {'@type': " + filters + "lua.v3.Lua}"
		compressor  = "name: a, typed_config: {'@type': " + filters + "compressor.v3.Compressor}"
		bucket      = "typed_per_filter_config: {a: {'@type': " + filters + "local_ratelimit.v3.LocalRateLimit, " +
			"token_bucket: {max_tokens: 1}}}"
		header = "response_headers_to_add: [{header: {key: a, value: b}}]"
		robots = "match: {path: /robots.txt}, direct_response: {status: 200}"
	)
	patch := func(on, applyTo, operation, match, value string) string {
		return object("networking.istio.io/v1alpha3", "EnvoyFilter", fmt.Sprintf(
			"%sconfigPatches: [{applyTo: %s, match: {%s}, patch: {operation: %s, value: {%s}}}]", on, applyTo, match,
			operation, value))
	}
	before := func(filter string) string {
		return "listener: {filterChain: {filter: {name: envoy.filters.network.http_connection_manager, " +
			"subFilter: {name: envoy.filters.http." + filter + "}}}}"
	}
	closed, call := allowing(onAPI, "namespaces: [none]"), report.Query{Destination: "api"}
	for _, q := range []question{
		{patch(onAPI, "HTTP_FILTER", "INSERT_BEFORE", before("router"), script), call, report.Unknown, name},
		{patch(onAPI, "HTTP_FILTER", "INSERT_BEFORE", before("router"), script) + closed, call, report.Refused, ""},
		{patch(onAPI, "HTTP_FILTER", "INSERT_BEFORE", before("rbac"), script) + closed, call, report.Unknown, name},
		{patch(onAPI, "HTTP_FILTER", "REMOVE", before("rbac"), "") + closed, call, report.Unknown, name},
		{patch(onAPI, "HTTP_FILTER", "INSERT_BEFORE", before("absent"), script), call, report.Allowed, ""},
		{patch(onAPI, "HTTP_FILTER", "INSERT_FIRST", "", compressor), call, report.Allowed, ""},
		{patch(onAPI, "VIRTUAL_HOST", "MERGE", "", header), call, report.Allowed, ""},
		{patch(onAPI, "VIRTUAL_HOST", "MERGE", "", bucket), call, report.Unknown, name},
		{patch(onAPI, "VIRTUAL_HOST", "MERGE", "routeConfiguration: {portNumber: 81}", bucket), call,
			report.Allowed, ""},
		{patch(onAPI, "CLUSTER", "MERGE", "", "connect_timeout: 1s"), call, report.Allowed, ""},
		{patch(onAPI, "CLUSTER", "REMOVE", "", ""), call, report.Unknown, name},
	} {
		q.check(t, shop)
	}
	cart, other := fromInternet(nil), fromInternet(func(q *report.Query) { q.Path = "/robots.txt" })
	for _, q := range []question{
		{patch(onEdge, "HTTP_FILTER", "INSERT_FIRST", "", script), cart, report.Unknown, name},
		{patch(onEdge, "HTTP_FILTER", "INSERT_FIRST", "listener: {portNumber: 80}", script), cart, report.Allowed, ""},
		{patch(onEdge, "HTTP_ROUTE", "MERGE", "routeConfiguration: {vhost: {route: {name: default.cart.0}}}", bucket),
			cart, report.Unknown, name},
		{patch(onEdge, "HTTP_FILTER", "INSERT_BEFORE", before("router"), script), other, report.Unknown, name},
		{patch(onEdge, "VIRTUAL_HOST", "ADD", "", "name: a, domains: [shop.example.com]"), cart, report.Unknown, name},
		{patch(onEdge, "HTTP_ROUTE", "INSERT_FIRST", "", robots), cart, report.Allowed, ""},
		{patch(onEdge, "HTTP_ROUTE", "INSERT_FIRST", "", robots), other, report.Unknown, name},
	} {
		q.check(t, shop+edge+cartPage)
	}
}
