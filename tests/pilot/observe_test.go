package pilot

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestObserveReadsRealEnvoysAndPrometheus(t *testing.T) {
	t.Parallel()
	harness.Peer(t, "ENVOY_BIN")
	prometheus := harness.StartPrometheus(t, "waypoint", "ztunnel")
	e := newEdge(t, "")
	visitor, file := e.visitor(), filepath.Join(t.TempDir(), "records")
	// observe waits until the command has each of some lines once, less their times.
	observe := func(records func() string, flags string, want ...string) {
		t.Helper()
		eventually(t, func() error {
			harness.WriteFile(t, file, records())
			args := strings.Fields("x observe -f " + e.Folder + " " + flags)
			text, err := exec.Command(istioctl(t), args...).CombinedOutput()
			if err != nil {
				return fmt.Errorf("%w: %s", err, text)
			}
			got := strings.ReplaceAll(regexp.MustCompile(` +`).ReplaceAllString(string(text), " "), ".shop", "")
			for _, line := range want {
				if n := len(regexp.MustCompile(`(?m)^\S+ `+line+`$`).FindAllString(got, -1)); n != 1 {
					return fmt.Errorf("%q is %d times in\n%s", line, n, got)
				}
			}
			return unless(!strings.Contains(got, "do not parse"), "%s\n%s", got, records())
		})
	}
	logs := func() string { return e.Envoy.Log() + e.envoy.Log() }
	const (
		took    = ` <?\d+ms`
		toCart  = ` -> svc/cart:80 via pod/waypoint-1 mTLS `
		refusal = ` 403` + took + ` denied by AuthorizationPolicy shop/no-deletes rules\[0\]`
	)
	for i, format := range []string{
		harness.MeshSettings("accessLogFile: /dev/stdout"),
		harness.MeshSettings("accessLogFile: /dev/stdout\naccessLogEncoding: JSON"),
		telemetry("shop", "flows", "accessLogging: [{providers: [{name: flows}]}]"),
	} {
		// The path that is refused says when each proxy has this format.
		deny := fmt.Sprintf(`action: DENY, rules: [{to: [{operation: {ports: ["80"], paths: ["/no%d*"]}}]}]`, i)
		e.with("a format", format, listeners(httpListener), everythingToNext,
			onCart("AuthorizationPolicy", "no-deletes", deny),
			policyOnEdge("AuthorizationPolicy", "no-deletes-here", deny))
		mark := []string{`"GET /no0 `, `"path":"/no1","protocol"`, `"caller_address":.*"path":"/no2","protocol"`}[i]
		for proxy, send := range map[*harness.Envoy]func(){
			e.Envoy: func() { e.alice.send(fmt.Sprint("GET ", cartURL, "/no", i)) },
			e.envoy: func() { visitor.send(fmt.Sprint("GET http://shop.example/no", i)) },
		} {
			eventually(t, func() error {
				send()
				return unless(regexp.MustCompile(mark).MatchString(proxy.Log()), "no line has %s", mark)
			})
		}
		alice, path := newShopper(t, "alice", e.alice.netns), fmt.Sprint("/yes", i)
		alice.getsNow("GET "+cartURL+path+`?hush User-Agent="a"`, "^200")
		alice.getsNow("PUT "+cartURL+path+" X-Forwarded-For=10.1.1.2", "^200")
		alice.getsNow(fmt.Sprint("DELETE ", cartURL, "/no", i, " X-Forwarded-For=10.1.1.2"), "^403")
		e.visitor().getsNow("GET http://shop.example"+path, "^200")
		forwarded := map[bool]string{false: "unknown", true: "pod/alice"}[i == 2]
		observe(logs, "--from "+file, "allowed pod/alice"+toCart+"GET "+path+" 200"+took,
			"allowed "+forwarded+toCart+"PUT "+path+" 200"+took,
			fmt.Sprint("refused pod/alice", toCart, "DELETE /no", i, refusal),
			"allowed "+visitorIP+" -> pod/edge-istio-1:80 plaintext GET shop.example"+path+" 200"+took)
	}

	// The provider flows has the path that policies judge, whatever the caller says and a route makes of it.
	e.with("a rewrite", telemetry("shop", "flows", "accessLogging: [{providers: [{name: flows}]}]"),
		onCart("AuthorizationPolicy", "no-deletes", `action: DENY, rules: [{to: [{operation: {ports: ["80"], `+
			`paths: ["/no2*"]}}]}]`), `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute,
  metadata: {name: rewrite, namespace: shop}, spec: {parentRefs: [{group: "", kind: Service, name: cart, port: 80}],
  rules: [{backendRefs: [{name: cart, port: 80}]},
    {matches: [{path: {value: /old}}], backendRefs: [{name: cart, port: 80}],
    filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: /new}}}]}]}}`)
	eventually(t, func() error {
		e.alice.send("GET " + cartURL + "/old/wait")
		return unless(strings.Contains(e.Envoy.Log(), `"path":"/new"`), "no path is rewritten")
	})
	alice := newShopper(t, "alice", e.alice.netns)
	for path, status := range map[string]string{"/old": "200", "/true": "200", "/no2x": "403"} {
		alice.getsNow("GET "+cartURL+path+" X-Envoy-Original-Path=/false", "^"+status)
		observe(logs, "--from "+file, `\w+ pod/alice`+toCart+"GET "+path+" "+status+".*")
	}

	// Prometheus first sees one of bob's series when it is at 1, and that never grows.
	prometheus.Scrape("waypoint", e.Envoy)
	eventually(t, func() error {
		samples, err := prometheus.Query(requestsTotal)
		return unless(len(samples) > 0, "nothing has been scraped: %v", err)
	})
	e.bob.getsNow("GET "+cartURL+"/no2", "^403")
	for range 3 {
		e.bob.getsNow("GET "+cartURL+"/", "^200")
	}
	const counted = " pod/bob -> svc/cart via pod/waypoint-1 mTLS " // A counter has no port, and cart has several.
	want := []string{"allowed" + counted + "200 3 calls",
		"refused" + counted + "403( 1 call)? the proxy has refused it"}
	observe(func() string {
		page, err := e.Envoy.Get("/stats/prometheus?filter=istio_")
		must(t, err)
		return page
	}, "--from "+file, want...)
	for _, since := range []string{"2m", "30d"} {
		observe(func() string { return "" }, "--prometheus "+prometheus.URL()+" --since "+since, want...)
	}

	// A connection counts while it is open, however long ago it was opened.
	prometheus.ScrapePage("ztunnel", func(string) (string, error) {
		var page string
		for metric, counts := range map[string][2]int{"opened": {5, 7}, "closed": {3, 7}} {
			for i, caller := range []string{"alice", "bob"} {
				page += fmt.Sprintf(`istio_tcp_connections_%s_total{reporter="destination",response_flags="-",`+
					`source_workload=%q,source_workload_namespace="shop",destination_workload="db",`+
					`destination_workload_namespace="shop"} %d`+"\n", metric, caller, counts[i])
			}
		}
		return page, nil
	})
	eventually(t, func() error {
		samples, err := prometheus.Query(`istio_tcp_connections_opened_total{job="ztunnel"} offset 4s`)
		return unless(len(samples) > 0, "the series are too young: %v", err)
	})
	text, err := exec.Command(istioctl(t), "x", "observe", "-f", e.Folder, "--prometheus", prometheus.URL(),
		"--since", "2s", "--workload", "workload/db.shop").Output()
	if !regexp.MustCompile(`^\S+ +allowed +pod/alice.shop -> workload/db.shop +plaintext +2 calls\n$`).Match(text) {
		t.Errorf("%v: %s", err, text)
	}
}
