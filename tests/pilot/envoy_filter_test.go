package pilot

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	getCart   = "GET " + cartURL + "/"
	enterShop = "GET http://shop.example.com/"
)

// patched is [storefront.with] for a gateway that sends everything to next.
func (e *edge) patched(what string, documents ...string) {
	e.t.Helper()
	e.with(what, append(documents, listeners(httpListener), everythingToNext)...)
}

// The parts share one set of proxies, and each sets all the objects that it needs.
func TestEnvoyFilters(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "")
	for _, part := range []func(*edge){
		(*edge).localLimits, (*edge).globalLimits, (*edge).patchedFilters, (*edge).patchedListener,
		(*edge).guestPatches,
	} {
		part(e)
	}
}

func (e *edge) localLimits() {
	v := e.visitor()
	e.with("a bucket for a service at the waypoint, and for one route at the gateway", listeners(httpListener),
		onEdge("HTTPRoute", "all", "", "rules: [{backendRefs: [{name: next, port: 80}]}, "+
			"{name: login, matches: [{path: {value: /login}}], backendRefs: [{name: next, port: 80}]}]"),
		envoyFilter("shop", "cart", targetsCart, localLimit("stat_prefix: limit"),
			routeLimit(`name: "inbound|http|80"`, bucketOf(2))),
		envoyFilter("shop", "edge", targetsEdge, localLimit("stat_prefix: limit"),
			routeLimit("route: {name: login}", bucketOf(2))))
	e.alice.gets(getCart, `^429 `)
	e.alice.getsNow("GET "+cartURL+":81/", `^200 `)
	v.gets(enterShop+"login", `^429 `)
	v.getsNow(enterShop, fromNext)
}

func (e *edge) globalLimits() {
	v, service := e.visitor(), serveLimits(e.t, e.next.netns, ":8081")
	patches := []string{
		configPatch("HTTP_FILTER", "INSERT_BEFORE", atRouter, httpFilter("envoy.filters.http.ratelimit",
			"ratelimit.v3.RateLimit", `domain: shop, failure_mode_deny: true, timeout: 9500ms, rate_limit_service: {
  transport_api_version: V3, grpc_service: {envoy_grpc: {authority: limits,
    cluster_name: "outbound|8081||limits.shop.svc.cluster.local"}}}`)),
		configPatch("VIRTUAL_HOST", "MERGE", `routeConfiguration: {vhost: {name: "", route: {action: ANY}}}`,
			`rate_limits: [{actions: [{request_headers: {header_name: ":path", descriptor_key: PATH}}]}]`),
	}
	e.patched("a rate limit service that no route sends to",
		`{apiVersion: v1, kind: Service, metadata: {name: limits, namespace: shop},
  spec: {clusterIP: 10.96.0.22, selector: {app: next}, ports: [{name: grpc, port: 8081}]}}`,
		envoyFilter("shop", "cart", targetsWaypoint, patches...),
		envoyFilter("istio-system", "edge", "workloadSelector: {labels: {app: edge-istio}}, ", patches...))
	for _, c := range []struct {
		shopper
		line string
	}{{e.alice, getCart}, {v, enterShop}} {
		eventually(e.t, func() error { // The local limit answers 429 too, until it has gone.
			before := service.calls.Load()
			got := c.send(c.line)
			return unless(strings.HasPrefix(got, "200 ") && service.calls.Load() > before, "got %q", got)
		})
		c.getsNow(c.line+"hot", `^429 `)
	}
}

func (e *edge) patchedFilters() {
	v := e.visitor()
	mark := func(operation, match, name string) string {
		return configPatch("HTTP_FILTER", operation, match, luaMark(name))
	}
	both := strings.Replace(targetsEdge, "}]", `}, {group: "", kind: Service, name: cart}]`, 1)
	e.patched("filters in their order, and beside those that only istiod or Istio's image has",
		envoyFilter("shop", "a", both+"priority: 1, ", mark("INSERT_BEFORE", atRouter, "late"), compressor(""),
			configPatch("HTTP_FILTER", "REMOVE", atHTTPFilter("unwanted"), ""),
			mark("REPLACE", atHTTPFilter("old"), "new"), mark("INSERT_BEFORE", atHTTPFilter("absent"), "nowhere"),
			mark("INSERT_BEFORE", atRouter+", proxy: {proxyVersion: '^1\\.31.*'}", "older"),
			mark("INSERT_BEFORE", atRouter+", proxy: {proxyVersion: '^1\\.32.*'}, context: GATEWAY", "edge")),
		envoyFilter("shop", "b", both, mark("INSERT_BEFORE", atHTTPFilter("istio.stats"), "stats"),
			mark("INSERT_AFTER", atHTTPFilter("envoy.filters.http.rbac"), "old"),
			mark("INSERT_AFTER", atHTTPFilter("istio.metadata_exchange"), "first"),
			mark("INSERT_FIRST", "", "unwanted"),
			configPatch("HTTP_FILTER", "INSERT_BEFORE", atRouter,
				httpFilter("buffer", "buffer.v3.Buffer", "max_request_bytes: 1000")),
			configPatch("HTTP_FILTER", "MERGE", atHTTPFilter("buffer"),
				"typed_config: "+typed("filters.http.buffer.v3.Buffer", "maxRequestBytes: 5")),
			managerPatch("server_name: shop")))
	e.alice.gets(getCart, `^200 .*Server=shop .*X-Steps=first,new,stats,late$`)
	v.gets(enterShop, `^200 .*Server=shop .*X-Steps=first,new,stats,late,edge$`)
	v.getsNow(enterShop+"?pad=600 Accept-Encoding=gzip", `^200 .*Content-Encoding=gzip`)
	reply, err := v.client.Post("http://shop.example.com/", "text/plain", strings.NewReader("more than five bytes"))
	must(e.t, err)
	if _ = reply.Body.Close(); reply.StatusCode != http.StatusRequestEntityTooLarge {
		e.t.Errorf("a body past the buffer got %s", reply.Status)
	}

	const call = `function envoy_on_request(r)
  local _, body = r:httpCall("%s", {[":method"] = "GET", [":path"] = "/", [":authority"] = "a"}, "", 9000)
  r:respond({[":status"] = "418"}, body)
end`
	e.patched("scripts that call a ServiceEntry by istiod's name, and an added cluster",
		istioObject("ServiceEntry", "shop", "partner", "hosts: [partner.example.com], resolution: STATIC, "+
			"ports: [{name: http, number: 80, protocol: HTTP, targetPort: 8080}], endpoints: [{address: 10.1.0.2}]"),
		envoyFilter("shop", "cart", targetsCart, configPatch("HTTP_FILTER", "INSERT_BEFORE", atRouter,
			luaFilter("call", fmt.Sprintf(call, "outbound|80||partner.example.com")))),
		envoyFilter("shop", "edge", targetsEdge,
			configPatch("HTTP_FILTER", "INSERT_BEFORE", atRouter, luaFilter("call", fmt.Sprintf(call, "own"))),
			configPatch("CLUSTER", "ADD", "", `name: own, connect_timeout: 9s, load_assignment: {cluster_name: own,
  endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 10.1.0.2, port_value: 8080}}}}]}]}`)))
	e.alice.gets(getCart, `^418 .*next-1`)
	v.gets(enterShop, `^418 .*next-1`)
}

func (e *edge) patchedListener() {
	const request = "GET / HTTP/1.1\r\nHost: shop.example.com\r\nConnection: close\r\n\r\n"
	e.patched("PROXY protocol, and a cluster's settings",
		envoyFilter("shop", "edge", targetsEdge,
			configPatch("LISTENER_FILTER", "INSERT_FIRST", "listener: {portNumber: 80}",
				"name: proxy, typed_config: "+typed("filters.listener.proxy_protocol.v3.ProxyProtocol", "")),
			configPatch("LISTENER", "MERGE", "", "per_connection_buffer_limit_bytes: 32768")),
		envoyFilter("shop", "cart", targetsCart, configPatch("CLUSTER", "MERGE",
			`cluster: {name: "inbound-vip|80|http|cart.shop.svc.cluster.local"}`, "connect_timeout: 1500ms")))
	eventually(e.t, func() error {
		conn, err := e.outside.Dial("tcp", harness.IngressIP+":80")
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		_, _ = io.WriteString(conn, "PROXY TCP4 203.0.113.5 192.0.2.80 4000 80\r\n"+request)
		got, _ := io.ReadAll(conn)
		return unless(strings.Contains(string(got), "X-Forwarded-For=203.0.113.5"), "got %q", got)
	})
	eventually(e.t, func() error {
		dump, err := e.Envoy.Get("/config_dump?resource=dynamic_active_clusters")
		return cmp.Or(err, unless(strings.Count(dump, `"1.500s"`) == 1, "not exactly one cluster has the timeout"))
	})
}

func (e *edge) guestPatches() {
	const till, onTill = "GET http://10.96.0.30/", `targetRefs: [{group: "", kind: Service, name: till}], `
	pod := harness.Pod{Name: "till-1", Namespace: "guest", App: "till", IPs: []string{"10.1.0.3"}}
	with := func(what string, documents ...string) {
		e.t.Helper()
		e.patched(what, append(documents, harness.Namespace("guest", ""), pod.YAML(),
			`{apiVersion: v1, kind: Service, metadata: {name: till, namespace: guest, labels: {`+
				harness.UseWaypoint+`}},
  spec: {clusterIP: 10.96.0.30, selector: {app: till}, ports: [{name: http, port: 80, targetPort: 8080}]}}`)...)
	}
	script := envoyFilter("guest", "script", onTill, configPatch("HTTP_FILTER", "INSERT_FIRST", "", luaMark("guest")))
	with("a guest's script, with the owner's grant", script,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {name: guest, namespace: shop}, spec: {
  from: [{group: networking.istio.io, kind: EnvoyFilter, namespace: guest}],
  to: [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}]}}`)
	serveEcho(e.t, e.Run(pod), "till-1")
	e.alice.gets(till, `^200 .*till-1 .*X-Steps=guest`)
	// An older connection may still be draining under an earlier part's patches.
	stop := newShopper(e.t, "alice", e.alice.netns).keepCalling(getCart, `^200 .*attempt=\d+ $`)

	with("the same with no grant", script)
	e.alice.gets(till, `^failed`)
	if dump, err := e.Envoy.Get("/config_dump?resource=dynamic_listeners&mask=active_state"); err != nil ||
		strings.Contains(dump, "x-steps") {
		e.t.Errorf("the waypoint still has the guest's script, or %v", err)
	}

	// These are the extremes of what a guest may set. The storefront fails the test if Envoy refuses one.
	with("a guest's own rate limit, with no grant", envoyFilter("guest", "limit", onTill,
		localLimit(
			`stat_prefix: a.-, tokenBucket: {maxTokens: 1000000000, tokensPerFill: 1000000000, fillInterval: 50ms},
  filter_enabled: {runtime_key: a, default_value: {numerator: 1000000, denominator: HUNDRED}},
  filter_enforced: {default_value: {}}, response_headers_to_add: [{header: {key: x--, value: " "}}, {header: {key: x-a}}]`),
		routeLimit("", strings.Replace(bucketOf(1), "1h", "23h59m59.123456789s", 1)+`,
  enable_x_ratelimit_headers: DRAFT_VERSION_03,
  response_headers_to_add: [{append: false, header: {key: retry-after, value: "60"}}]`)))
	e.alice.gets(till, `^429 .*Retry-After=60`)
	stop()

	with("a guest's route cannot lift the owner's limit",
		envoyFilter("guest", "limit", onTill, routeLimit("", bucketOf(1e6))),
		envoyFilter("shop", "limit", targetsWaypoint, localLimit(bucketOf(1)+
			", response_headers_to_add: [{header: {key: x-limit, value: owner}}]")))
	e.alice.gets(till, `^429 .*X-Limit=owner`)
}

func TestPolicyStillAppliesAfterARefusedPatch(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "")
	e.mayReject = true
	v := e.visitor()
	// refused waits until the proxies have refused something since the change.
	refused := func(what string, documents ...string) {
		t.Helper()
		before := e.Metric(t, "pilot_total_xds_rejects")
		e.patched(what, documents...)
		eventually(t, func() error { return unless(e.Metric(t, "pilot_total_xds_rejects") > before, "no refusal") })
	}
	greets := func(want string) {
		t.Helper()
		eventually(t, func() error {
			got := e.alice.netns.Call(cartVIP + ":90")
			return unless(strings.HasPrefix(got, "cart-1") == (want != ""), "the TCP port says %q", got)
		})
	}
	script := func(target, code string) string {
		return envoyFilter("shop", "script", target, configPatch("HTTP_FILTER", "INSERT_BEFORE", atRouter,
			strings.Replace(luaMark("script"), "end", code, 1)))
	}
	badCompressor := envoyFilter("shop", "zip", targetsWaypoint, compressor("memory_level: 100"))
	noTCP := onCart("AuthorizationPolicy", "no-tcp", "action: DENY, rules: [{to: [{operation: {ports: ['90']}}]}]")

	e.patched("a script", script(targetsCart, "end"))
	e.alice.gets(getCart, `^200 .*X-Steps=script`)
	refused("a typo in it", script(targetsCart, "("))
	e.AwaitLog(t, "refused the patches", "shop/script")
	e.alice.getsNow(getCart, `^200 .*X-Steps=script`)
	t.Log("the waypoint connects again, and the version that it holds shows that its policies are current")
	e.Envoy.Relay.Cut(true)
	e.Envoy.Relay.Cut(false)
	eventually(t, func() error {
		return unless(strings.Count(e.Log(), "EnvoyFilter=shop/script") == 2, "it has not refused again")
	})
	e.alice.getsNow(getCart, `^200 .*X-Steps=script`)
	greets("cart-1")
	e.patched("a policy for TCP, which is in the same listener", script(targetsCart, "("), noTCP)
	greets("")
	e.alice.gets(getCart, `^failed`)
	e.AwaitLog(t, "shop/script", "goes without this EnvoyFilter")
	awaitRecord(t, jsonLines(t, e.Envoy.Process), nil, "policy=EnvoyFilter shop/script", "caller=.*alice")

	e.patched("the typo is corrected, and the policy goes", script(targetsCart, "end"))
	greets("cart-1")
	e.alice.gets(getCart, `^200 .*X-Steps=script`)
	refused("a bad compressor and the policy come together", script(targetsCart, "end"), badCompressor, noTCP)
	greets("")
	e.AwaitLog(t, "refused the patches", "shop/zip")
	e.alice.gets(getCart, `^200 .*X-Steps=script`)

	badHeader := envoyFilter("shop", "header", targetsCart, configPatch("VIRTUAL_HOST", "MERGE", "",
		`response_headers_to_add: [{header: {key: ":status", value: a}}]`))
	refused("a bad header in a route table", badHeader)
	e.patched("a policy for HTTP, which is in that table", badHeader,
		onCart("AuthorizationPolicy", "alice", "rules: [{from: [{source: {serviceAccounts: [alice]}}]}]"))
	e.bob.gets(getCart, `^403 `)
	e.alice.gets(getCart, `^200 .*attempt=\d+ $`)

	badRoutes := envoyFilter("shop", "routes", targetsEdge,
		configPatch("HTTP_ROUTE", "MERGE", "routeConfiguration: {vhost: {route: {name: admin}}}",
			"typed_per_filter_config: {guard: "+
				typed("filters.http.lua.v3.LuaPerRoute", "source_code: {inline_string: (}")+"}"),
		configPatch("CLUSTER", "MERGE", "", "connect_timeout: -1s"))
	refused("a gateway gets a route with a bad guard, and a cluster with a bad timeout", badRoutes,
		onEdge("HTTPRoute", "admin", "", "rules: [{name: admin, matches: [{path: {value: /admin}}], "+
			"backendRefs: [{name: cart, port: 80}]}, {matches: [{path: {value: /cart}}], backendRefs: [{name: cart, "+
			"port: 80}]}]"))
	v.gets(enterShop+"cart", fromCart)
	v.getsNow(enterShop+"admin", `^503 `)
	v.getsNow(enterShop, fromNext)
	awaitRecord(t, jsonLines(t, e.envoy.Process), nil, "path=/admin", "route=closed by EnvoyFilter shop/routes")
}

func TestAReplicaThatDoesNotLeadReportsARefusedPatch(t *testing.T) {
	harness.Peer(t, "ENVOY_BIN")
	leader := harness.OnCluster(t, harness.PlaneOptions{})
	eventually(t, func() error { return unless(leader.Metric(t, "mizzen_leader") == 1, "nobody leads") })
	b := harness.NewWaypointBed(t, harness.OnCluster(t, harness.PlaneOptions{}))
	filters := schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1alpha3", Resource: "envoyfilters"}
	await := func(name, want string) {
		t.Helper()
		eventually(t, func() error {
			object, err := b.Cluster.Dynamic.Resource(filters).Namespace("shop").
				Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			got := fmt.Sprint(object.Object["status"])
			return unless(regexp.MustCompile(want).MatchString(got), "%s has %s, want %s", name, got, want)
		})
	}
	const none = `^(<nil>|map\[(conditions:\[\])?\])$`
	good := envoyFilter("shop", "good", targetsWaypoint,
		configPatch("HTTP_FILTER", "INSERT_FIRST", "", luaMark("good")))
	idle := configPatch("HTTP_FILTER", "REMOVE", atHTTPFilter("absent"), "")
	b.Become(cartService, good, envoyFilter("shop", "zip", targetsWaypoint, compressor("memory_level: 100"), idle))
	await("zip",
		`Proxy waypoint-\S+ refused listener \w+, as this EnvoyFilter patched it: .*MemoryLevel.*RefusedByProxy`)
	await("zip", `configPatches\[1\] matches nothing.*ConfigWarning`)
	await("good", none)
	b.Become(cartService, good, envoyFilter("shop", "zip", targetsWaypoint, compressor("memory_level: 9")))
	await("zip", none)

	b.Become(cartService, good, envoyFilter("shop", "zip", targetsWaypoint, compressor("memory_level: 50")))
	await("zip", `It keeps what it had.*observedGeneration:3 .*RefusedByProxy`)
	b.Envoy.Stop()
	await("zip", none)
	if b.Metric(t, "mizzen_leader") != 0 {
		t.Error("the replica that served the proxy leads")
	}
}
