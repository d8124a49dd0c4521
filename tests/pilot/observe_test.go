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
	prometheus := harness.StartPrometheus(t, "waypoint")
	e := newEdge(t, "")
	visitor, file := e.visitor(), filepath.Join(t.TempDir(), "records")
	// observe waits until the command has each of some lines once, less their times.
	observe := func(records func() string, flags string, want ...string) {
		t.Helper()
		eventually(t, func() error {
			harness.WriteFile(t, file, records())
			args := strings.Fields("x observe -f " + e.Folder + " " + flags)
			text, err := exec.Command(istioctl(t), args...).CombinedOutput()
			got := strings.ReplaceAll(regexp.MustCompile(` +`).ReplaceAllString(string(text), " "), ".shop", "")
			for _, line := range want {
				if n := len(regexp.MustCompile(`(?m)^\S+ `+line+`$`).FindAllString(got, -1)); n != 1 || err != nil {
					return fmt.Errorf("%w: %q is %d times in\n%s", err, line, n, got)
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
	want := []string{
		"allowed pod/bob" + toCart + "200 3 calls",
		"refused pod/bob" + toCart + "403( 1 call)? the proxy has refused it",
	}
	observe(func() string {
		page, err := e.Envoy.Get("/stats/prometheus?filter=istio_")
		must(t, err)
		return page
	}, "--from "+file, want...)
	for _, since := range []string{"2m", "30d"} {
		observe(func() string { return "" }, "--prometheus "+prometheus.URL()+" --since "+since, want...)
	}
}
