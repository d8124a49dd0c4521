package pilot

import (
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestProxiesLogWhatTheyRefuse(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "")
	atWaypoint, atGateway := jsonLines(t, e.Envoy.Process), jsonLines(t, e.envoy.Process)
	const (
		get   = "GET " + cartURL
		alice = "caller=spiffe://cluster.local/ns/shop/sa/alice"
		bob   = "caller=spiffe://cluster.local/ns/shop/sa/bob"
	)
	documents := []string{
		listeners(httpListener, "{name: tcp, port: 90, protocol: TCP}", httpsListener("https", "shop.example", "shop")),
		e.secret("shop", "shop", "shop.example"), onEdge("TCPRoute", "raw", "", toBackend("cart", 90)),
		onEdge("HTTPRoute", "web", "", "hostnames: [shop.example], "+toBackend("next", 80)),
		policyOnEdge("AuthorizationPolicy", "door", "action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"),
		cartRoute(`[{name: main, backendRefs: [{name: cart, port: 80}]},
  {name: broken, matches: [{path: {value: /broken}}], backendRefs: [{name: gone, port: 80}]}]`),
		onCart("RequestAuthentication", "login", fmt.Sprintf("jwtRules: [{issuer: a, jwks: %q}]", newIssuer(t).keys())),
		onCart("AuthorizationPolicy", "only-alice", "rules: [{from: [{source: {serviceAccounts: [alice]}}]}]"),
		onCart("AuthorizationPolicy", "no-admin", "action: DENY, rules: [{to: [{operation: {ports: ['80'], "+
			"paths: [/admin*]}}]}, "+
			"{from: [{source: {serviceAccounts: [alice]}}], to: [{operation: {ports: ['90']}}]}]"),
		onCart("AuthorizationPolicy", "watch", "action: AUDIT, rules: [{to: [{operation: {paths: [/audited]}}]}]"),
		strings.Replace(onCart("AuthorizationPolicy", "try",
			"action: DENY, rules: [{to: [{operation: {paths: [/tried]}}]}]"),
			"metadata: {", "metadata: {annotations: {istio.io/dry-run: 'true'}, ", 1),
	}
	e.with("policies, and no telemetry", documents...)
	e.bob.gets(get+"/first", "^403")
	e.alice.gets(get+"/first Authorization=Bearer:hush", "^401")
	e.alice.gets(get+"/broken", "^500")
	e.alice.getsNow(get+"/backend?fail=9", "^503")
	e.alice.getsNow(get+`/admin/%22,%22caller%22?hush X-Envoy-Original-Path=/ X-Forwarded-For=10.0.0.1 Cookie=hush `+
		`X-Request-Id=é","policy":"\`, "^403")
	e.alice.getsNow("POST "+cartURL+"/admin.Admin/Call Content-Type=application/grpc", "^200 .*Grpc-Status=7")
	e.alice.getsNow(get+"/audited", "^200")
	e.alice.getsNow(get+"/tried", "^200")
	e.bob.getsNow(get+"/unmatched", "^403")
	for _, want := range [][]string{
		{"log=refusals", "path=/admin/%22,%22caller%22", "code=403", "policy=shop/no-admin/0", alice, "route=main",
			`caller_address=10\.1\.1\.1:\d+`, "destination=" + cartVIP + ":80", "method=GET",
			`request_id=..","policy":"\\`},
		{"path=/admin.Admin/Call", "policy=shop/no-admin/0"},
		{"path=/audited", "code=200", "audit=shop/watch/0", "policy="},
		{"path=/tried", "code=200", `dry_run_deny=ns.shop.-policy.try.-rule.0.`, "policy="},
		{"path=/unmatched", "code=403", "policy=shop/only-alice", bob},
		{"path=/first", "code=401", "policy=shop/login", "details=jwt_authn.*", alice},
		{"path=/broken", "code=500", "route=broken", "policy="},
	} {
		awaitRecord(t, atWaypoint, nil, want...)
	}
	if lines := having(atWaypoint(), "path=/backend"); len(lines) > 0 {
		t.Errorf("the backend's own 503 is logged: %v", lines)
	}

	t.Log("connections")
	call := func(from shopper, port string) func() { return func() { from.netns.Call(cartVIP + ":" + port) } }
	awaitRecord(t, atWaypoint, call(e.alice, "90"), "destination=.*:90", "policy=shop/no-admin/1", alice)
	awaitRecord(t, atWaypoint, call(e.bob, "90"), "destination=.*:90", "policy=shop/only-alice", bob,
		`caller_address=10\.1\.1\.2:\d+`)
	awaitRecord(t, atWaypoint, call(e.bob, "5432"), "destination=.*:5432", "details=filter_chain_not_found", "policy=", bob)

	t.Log("the gateway")
	visitor := e.visitor()
	visitor.gets("GET http://shop.example/admin?hush X-Forwarded-For=10.0.0.1", "^403")
	visitor.getsNow("GET http://other.example/lost", "^404")
	awaitRecord(t, atGateway, nil, "path=/admin", "policy=shop/door/0", "caller=", "caller_address="+visitorIP+`:\d+`)
	awaitRecord(t, atGateway, nil, "host=other.example", "code=404")
	awaitRecord(t, atGateway, func() { e.greeting(90, nil) }, "destination=.*:90", "policy=shop/door/0")

	awaitRecord(t, atGateway, func() { e.greeting(443, &tls.Config{ServerName: "shop.example"}) },
		"server_name=shop.example", "error=.*TLS_error.*")

	t.Log("a backend that is down")
	e.next.stop(t)
	visitor.gets("GET http://shop.example/down", "^503")
	awaitRecord(t, atGateway, nil, "path=/down", "code=503", "upstream=.*next.shop.*")
	awaitRecord(t, atGateway, nil, "chain=connect_originate", "destination=10.1.0.2:8080", "error=tunnel_response:503")

	t.Log("a flood from one caller does not hide another")
	began, sent := time.Now(), 0
	// The limit is 50 lines in each window of 5 s.
	limit := func() int { return 50 * (2 + int(time.Since(began)/(5*time.Second))) }
	for ; sent < 3*limit(); sent++ {
		e.bob.send(get + "/flood")
	}
	e.alice.getsNow(get+"/admin/last", "^403")
	awaitRecord(t, atWaypoint, nil, "path=/admin/last")
	var lines, skipped int
	for _, line := range atWaypoint() {
		if count, _ := strconv.Atoi(line["skipped"]); lines > 0 {
			skipped += count
		}
		if line["path"] == "/flood" {
			lines++
		}
	}
	if lines > limit() || lines+skipped != sent {
		t.Errorf("of %d refusals, %d are logged and %d counted as skipped; the limit is %d", sent, lines, skipped,
			limit())
	}

	e.with("the log is turned off for cart", append(documents,
		telemetry("shop", "quiet", targetsCart+"accessLogging: [{disabled: true}]"))...)
	eventually(t, func() error {
		// The line of a later connection shows that the request's would have come by now.
		path, before := fmt.Sprint("/admin/", time.Now().UnixNano()), len(having(atWaypoint(), "destination=.*:90"))
		newShopper(t, "alice", e.alice.netns).send(get + path)
		call(e.alice, "90")()
		eventually(t, func() error {
			return unless(len(having(atWaypoint(), "destination=.*:90")) > before, "no line for the connection")
		})
		return unless(len(having(atWaypoint(), "path="+path)) == 0, "requests are still logged")
	})
	showsNoSecret(t, e.Envoy.Log()+e.envoy.Log())
}

func TestAFloodOverManyRoutesDoesNotHideAnotherNamespacesRefusal(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "")
	routes := make([]string, 510) // That is more than the lines of one window.
	for i := range routes {
		routes[i] = fmt.Sprintf("{name: r%d, match: [{uri: {exact: /%[1]d}}], directResponse: {status: 403}}", i)
	}
	till := harness.Pod{Name: "till-1", Namespace: "guest", App: "till", IPs: []string{"10.1.0.3"}}
	e.with("many routes that refuse", listeners(httpListener), harness.Namespace("guest", ""), till.YAML(),
		`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: shop, name: many},
  spec: {hosts: [cart], http: [{match: [{uri: {exact: /}}], route: [{destination: {host: cart}}]}, `+
			strings.Join(routes, ", ")+"]}}")
	guest := newShopper(t, "till", e.Run(till))
	guest.gets("GET "+cartURL+"/", "^200")
	e.bob.gets("GET "+cartURL+"/0", "^403")
	for i := range routes {
		e.bob.send(fmt.Sprint("GET ", cartURL, "/", i))
	}
	guest.getsNow("GET "+cartURL+"/1", "^403")
	awaitRecord(t, jsonLines(t, e.Envoy.Process), nil, "caller=.*/ns/guest/.*", "path=/1")
}

// With no pilot-agent, a token bucket bounds the log.
func TestAGatewayWithNoClusterLogsWhatItRefuses(t *testing.T) {
	t.Parallel()
	envoy, netns, dir := harness.Peer(t, "ENVOY_BIN"), harness.NewNetns(t), t.TempDir()
	folder := filepath.Join(dir, "config")
	must(t, os.CopyFS(folder, os.DirFS("../../samples/gateway")))
	policy := func(name, spec string) string { return harness.Security("AuthorizationPolicy", "default", name, spec) }
	harness.WriteFile(t, filepath.Join(folder, "policies.yaml"), harness.Documents(
		policy("door", "{action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]}"),
		policy("open", "{rules: [{to: [{operation: {paths: [/open]}}]}]}")))
	bootstrap, err := exec.Command(istioctl(t), "x", "bootstrap", "edge").Output()
	must(t, err)
	netns.Start(t, harness.Program(t, "pilot/cmd/pilot-discovery"), "discovery", "--configDir", folder, "--stateDir",
		filepath.Join(dir, "state"))
	proxy := netns.Start(t, envoy, "--config-yaml", string(bootstrap), "--disable-hot-restart", "--concurrency", "1",
		"--log-level", "error", "--file-flush-interval-msec", "50")
	lines, client := jsonLines(t, proxy), newShopper(t, "visitor", netns)
	const get = "GET http://127.0.0.1:8000"
	client.gets(get+"/admin?hush", "^403")
	client.getsNow(get+"/other", "^403")
	client.getsNow(get+"/open", "^503")
	awaitRecord(t, lines, nil, "log=refusals", "path=/admin", "code=403",
		"policy=default/door/0", `caller_address=127\.0\.0\.1:\d+`)
	awaitRecord(t, lines, nil, "path=/other", "policy=default/open")
	awaitRecord(t, lines, nil, "path=/open", "flags=.*UF.*", "policy=", "error=.*refused.*")

	began, sent := time.Now(), 0
	limit := func() int { return 250 + 50*(1+int(time.Since(began)/time.Second)) }
	for ; sent < 2*limit() && sent < 5000; sent++ {
		client.send(get + "/flood")
	}
	awaitRecord(t, lines, func() { client.send(get + "/last") }, "path=/last")
	if logged := strings.Count(proxy.Log(), "/flood"); logged > limit() || logged == 0 {
		t.Errorf("of %d refusals, %d are logged; the limit is %d", sent, logged, limit())
	}
	showsNoSecret(t, proxy.Log())
}
