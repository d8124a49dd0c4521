package pilot

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func cartVirtualService(rest string) string {
	return networking("VirtualService", "name: cart", "{hosts: [cart], "+rest+"}")
}

func cartRule(rest string) string {
	return networking("DestinationRule", "name: cart", "{host: cart, "+rest+"}")
}

const cartVersions = "subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]"

// newVersionedStorefront has a second pod of cart, in another version and another region than the first.
func newVersionedStorefront(t *testing.T) (s *storefront, second *echoServer) {
	s = newStorefront(t)
	s.pods[0].Labels = "version: v1, istio-locality: west.a"
	s.pods = append(s.pods, harness.Pod{
		Name: "cart-2", App: "cart", UID: "3", IPs: []string{"10.1.0.3"}, Labels: "version: v2, istio-locality: east.a",
	})
	s.with("a second version")
	second = serveEcho(t, s.Run(s.pods[len(s.pods)-1]), "cart-2")
	s.alice.gets("GET "+cartURL+"/", `^200 .*cart-2`)
	return s, second
}

// The steps share one Envoy.
func TestVirtualServicesAndSubsetsAtAWaypoint(t *testing.T) {
	t.Parallel()
	s, second := newVersionedStorefront(t)
	s.routesRequestsByVirtualService()
	s.checksPolicyBeforeRules()
	s.routesConnectionsByVirtualService(second)
	s.prefersLocalities(second)
}

const toV1, toV2 = "route: [{destination: {host: cart, subset: v1}}]",
	"route: [{destination: {host: cart, subset: v2}}]"

func (s *storefront) routesRequestsByVirtualService() {
	listeners := s.Metric(s.t, `pilot_xds_pushes{type="lds"`)
	s.with("a VirtualService with a delegate", cartRule(cartVersions), cartVirtualService(`http: [
  {match: [{headers: {end-user: {exact: jason}}}, {queryParams: {v: {regex: "[2-9]"}}}], `+toV2+`},
  {match: [{sourceLabels: {app: alice}}], directResponse: {status: 418}},
  {match: [{uri: {prefix: /OLD}, ignoreUriCase: true}], rewrite: {uri: /new, authority: new.example}, `+toV1+`},
  {match: [{uri: {prefix: /without}, withoutHeaders: {x-a: {exact: b}}}], `+toV2+`},
  {match: [{uri: {exact: /moved}}], redirect: {uri: /here, authority: example.org}},
  {match: [{uri: {exact: /direct}}], directResponse: {status: 202, body: {string: hello}}},
  {match: [{uri: {exact: /abort}}], fault: {abort: {httpStatus: 555, percentage: {value: 100}}}, `+toV1+`},
  {match: [{uri: {exact: /slow}}], timeout: 100ms, `+toV1+`},
  {match: [{uri: {exact: /retry}}], retries: {attempts: 2, retryOn: "503", backoff: 1ms}, `+toV1+`},
  {match: [{uri: {exact: /edit}}], headers: {request: {set: {a: "%REQ(b)%-%%"}}, response: {add: {d: "4"}}}, `+toV1+`},
  {match: [{uri: {exact: /copy}}], mirror: {host: next}, `+toV1+`},
  {match: [{uri: {exact: /cors}}], corsPolicy: {allowOrigins: [{prefix: "https://a."}], allowMethods: [PUT]}, `+toV1+`},
  {match: [{uri: {exact: /absent}}], route: [{destination: {host: cart, subset: v9}}]},
  {match: [{uri: {prefix: /team}}], delegate: {name: team}},
  {match: [{port: 80}], `+toV1+`}]`),
		networking("VirtualService", "name: team",
			"{http: [{match: [{uri: {prefix: /team/next}}], route: [{destination: {host: next}}]}]}"))
	s.alice.gets("GET "+cartURL+"/direct", `^202 .*hello$`)
	s.alice.gets("GET "+cartURL+":81/", `^404`)
	for range 10 { // The other version would get only some of the requests.
		s.alice.getsNow("GET "+cartURL+"/", `^200 .*cart-1`)
		s.alice.getsNow("GET "+cartURL+"/ End-User=jason", `^200 .*cart-2`)
	}
	for _, c := range [][2]string{
		{"GET /?v=3", `cart-2`}, {"GET /old/a?q=1", ` new.example/new/a\?q=1 `},
		{"GET /without", `cart-2`}, {"GET /without X-A=b", `cart-1`},
		{"GET /moved", `^301 Location=http://example.org/here `}, {"GET /abort", `^555`}, {"GET /slow?hang=1", `^504`},
		{"GET /retry?fail=2", `^200 .*attempt=3`}, {"GET /edit B=2", `^200 D=4 .* A=2-% B=2$`}, {"GET /copy", `^200`},
		{"OPTIONS /cors Origin=https://a.example Access-Control-Request-Method=PUT", `^200 .*Allow-Methods=PUT`},
		{"GET /absent", `^503`}, {"GET /team/next", `next-1`}, {"GET /team/other", `cart-1`},
	} {
		s.alice.getsNow(strings.Replace(c[0], " ", " "+cartURL, 1), c[1])
	}
	eventually(s.t, func() error { return unless(s.next.count("/copy") == 1, "the mirror has had no copy") })

	stop := s.traffic(cartURL + "/shift")
	s.with("all traffic moves to a subset that is new",
		cartRule("subsets: [{name: v1, labels: {version: v1}}, {name: new, labels: {version: v2}}]"),
		cartVirtualService("http: [{route: [{destination: {host: cart, subset: new}}]}]"))
	s.alice.gets("GET "+cartURL+"/direct", `^200 .*cart-2`)
	stop()
	if s.Metric(s.t, `pilot_xds_pushes{type="lds"`) != listeners {
		s.t.Error("rules under http have changed a listener")
	}
}

func (s *storefront) checksPolicyBeforeRules() {
	s.with("rules behind a policy",
		onCart("AuthorizationPolicy", "deny",
			`action: DENY, rules: [{to: [{operation: {ports: ["80"], methods: [PUT]}}]}]`),
		cartVirtualService(`http: [{match: [{uri: {exact: /direct}}], directResponse: {status: 203}},
  {fault: {abort: {httpStatus: 555, percentage: {value: 100}}}, route: [{destination: {host: cart}}]}]`))
	s.alice.gets("GET "+cartURL+"/direct", `^203`)
	s.alice.getsNow("GET "+cartURL+"/", `^555`)
	s.alice.getsNow("PUT "+cartURL+"/direct", `^403`)
	s.alice.getsNow("PUT "+cartURL+"/", `^403`)
}

func (s *storefront) routesConnectionsByVirtualService(second *echoServer) {
	for name, server := range map[string]*echoServer{"cart-1": s.cart, "cart-2": second} {
		secure := &httptest.Server{Listener: server.netns.Listen(s.t, ":8443"), Config: &http.Server{
			Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) }),
		}}
		secure.StartTLS()
		s.t.Cleanup(secure.Close)
	}
	const vip = "198.51.100.1"
	bySNI := func(name, subset string) string {
		return "{match: [{sniHosts: [" + name + "]}], route: [{destination: {host: pay.example, subset: " +
			subset + "}}]}"
	}
	s.with("rules under tcp and tls", cartRule(cartVersions),
		cartVirtualService("tcp: [{match: [{port: 90}], "+toV2+"}]"),
		boundEntry("pay", "pay.example", vip, "{name: tls, number: 443, targetPort: 8443, protocol: TLS}",
			"resolution: STATIC, workloadSelector: {labels: {app: cart}}"),
		networking("DestinationRule", "name: pay", "{host: pay.example, "+cartVersions+"}"),
		networking("VirtualService", "name: pay",
			"{hosts: ['*.example'], tls: ["+bySNI("beta.example", "v2")+", "+bySNI("pay.example", "v1")+"]}"))
	for name, want := range map[string]string{
		"beta.example": "cart-2", "pay.example": "cart-1", "other.test": "cart-1",
	} {
		caller := newShopper(s.t, "alice", s.alice.netns)
		transport := caller.client.Transport.(*http.Transport)
		transport.DisableKeepAlives = true
		transport.TLSClientConfig = &tls.Config{ServerName: name, InsecureSkipVerify: true} //nolint:gosec // It only routes.
		caller.gets("GET https://"+vip+"/", want)
		for range 5 {
			caller.getsNow("GET https://"+vip+"/", want)
		}
	}
	for range 10 {
		if got := s.alice.netns.Call(cartVIP + ":90"); got != "cart-2" {
			s.t.Fatalf("a connection has reached %q", got)
		}
	}
}

// reachesOnly waits until a run of requests has those servers as its answers, and returns how many each had.
func (s *storefront) reachesOnly(requests int, servers ...string) (counts map[string]int) {
	s.t.Helper()
	eventually(s.t, func() error {
		counts = map[string]int{}
		for range requests {
			_, body, _ := strings.Cut(s.alice.send("GET "+cartURL+"/"), "| ")
			server, _, _ := strings.Cut(body, " ")
			counts[server]++
		}
		return unless(len(counts) == len(servers) &&
			!slices.ContainsFunc(servers, func(name string) bool { return counts[name] == 0 }), "they reached %v",
			counts)
	})
	return counts
}

func (s *storefront) prefersLocalities(second *echoServer) {
	locality := func(setting, rest string) string {
		return cartRule("trafficPolicy: {loadBalancer: {localityLbSetting: {" + setting + "}}, " + rest + "}")
	}
	s.with("only the west", locality(`distribute: [{from: "*", to: {west: 100}}]`, ""))
	s.reachesOnly(30, "cart-1")
	s.with("a fifth to the east", locality(`distribute: [{from: "*", to: {west: 80, east/a: 20}}]`, ""))
	s.reachesOnly(30, "cart-1", "cart-2")
	if counts := s.reachesOnly(200, "cart-1", "cart-2"); counts["cart-2"] < 12 || counts["cart-2"] > 68 {
		s.t.Errorf("a split of 80 to 20 gave %v", counts) // The bounds are five standard deviations.
	}
	s.with("the east first", locality("failoverPriority: [topology.kubernetes.io/region=east]",
		"outlierDetection: {consecutive5xxErrors: 1, maxEjectionPercent: 100, baseEjectionTime: 600s}"))
	s.reachesOnly(30, "cart-2")
	second.stop(s.t) // Its pod is still ready.
	s.reachesOnly(30, "cart-1")
}
