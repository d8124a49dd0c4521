package pilot

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/xds"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

var grpcClient = program{pod: "client.shop", identity: "shop/sa/client"}

// backend is pod <app>-<n>, at 127.0.1.<n>.
func backend(app string, n int) harness.Pod {
	return harness.Pod{
		Name: fmt.Sprint(app, "-", n), App: app, IPs: []string{fmt.Sprint("127.0.1.", n)}, Unenrolled: true,
	}
}

func (g *grpcMesh) run(pod harness.Pod) *xds.GRPCServer {
	g.t.Helper()
	return g.serve(program{pod: pod.Name + ".shop", identity: "shop/sa/" + pod.App}, pod.IPs[0])
}

func (g *grpcMesh) noRejections() {
	g.t.Helper()
	if n := g.Metric(g.t, "pilot_total_xds_rejects"); n != 0 {
		g.t.Errorf("gRPC rejected %v responses", n)
	}
}

func TestGRPCCallsFollowReadinessInOnePush(t *testing.T) {
	harness.OnBothSources(t, func(t *testing.T, m *harness.Mesh) {
		g := newGRPCMesh(t, m)
		one, two := backend("echo", 1), backend("echo", 2)
		m.Become(t, shop, g.service("echo", ""), one.YAML(), two.YAML())
		g.run(one)
		g.run(two)
		client := g.dial(grpcClient, "xds:///echo.shop.svc.cluster.local:80")
		client.reaches("echo-1.shop", "echo-2.shop")

		for _, want := range [][]string{{"echo-1.shop"}, {"echo-1.shop", "echo-2.shop"}} {
			before := m.Metric(t, "pilot_xds_pushes")
			two.Unready = !two.Unready
			m.Become(t, shop, g.service("echo", ""), one.YAML(), two.YAML())
			client.reaches(want...)
			if pushes := m.Metric(t, "pilot_xds_pushes") - before; pushes != 1 {
				t.Errorf("a change of readiness took %v responses", pushes)
			}
		}
		for _, short := range []string{"echo:80", "echo.shop:80", "echo.shop.svc:80", "echo"} {
			g.dial(grpcClient, "xds:///"+short).reaches("echo-1.shop", "echo-2.shop")
		}
		g.noRejections()
	})
}

func serviceRoute(kind, namespace, rules string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: echo, namespace: %s},
  spec: {parentRefs: [{group: "", kind: Service, name: echo, namespace: shop, port: 80}], rules: %s}}`, kind,
		namespace, rules)
}

func TestGRPCRoutes(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	g := newGRPCMesh(t, m)
	stable, canary := backend("echo", 1), backend("canary", 2)
	base := []string{
		shop, harness.Namespace("bank", ""), g.service("echo", ""), g.service("canary", ""), stable.YAML(),
		canary.YAML(),
	}
	with := func(routes ...string) { m.Become(t, slices.Concat(base, routes)...) }
	with(serviceRoute("GRPCRoute", "shop", `[
	  {backendRefs: [{name: echo, port: 80, weight: 90}, {name: canary, port: 80, weight: 10}]},
	  {matches: [{method: {service: grpc.health.v1.Health, method: Check}, headers: [{name: X-Track, value: canary}]}], backendRefs: [{name: canary, port: 80}]}]`))
	g.run(stable)
	g.run(canary)
	client := g.dial(grpcClient, "xds:///echo:80")
	eventually(t, func() error { return unless(client.call() == "canary-2.shop", "no call has reached the canary") })

	// gRPC picks at random: 100 is 7.4 standard deviations.
	split := client.tally(2000)
	if n := split["canary-2.shop"]; n < 100 || n > 300 || n+split["echo-1.shop"] != 2000 {
		t.Errorf("a 90/10 split gave %v", split)
	}
	matched := client.tally(100, "x-track", "canary")
	if matched["canary-2.shop"] != 100 {
		t.Errorf("calls with the header went to %v", matched)
	}
	t.Logf("90/10: %v; with the header: %v", split, matched)

	// An HTTPRoute's prefix is of whole segments, and a call that nothing matches fails.
	with(serviceRoute("HTTPRoute", "shop",
		`[{matches: [{path: {value: /grpc.health}}], backendRefs: [{name: canary, port: 80}]}]`))
	client.reaches(unavailable)
	toCanary := `[{matches: [{path: {value: /grpc.health.v1.Health}}], backendRefs: [{name: canary, port: 80}]}]`
	with(serviceRoute("HTTPRoute", "shop", toCanary))
	client.reaches("canary-2.shop")

	// A route in a caller's namespace is for that namespace alone. A backend that does not exist fails its share.
	with(serviceRoute("GRPCRoute", "bank",
		`[{backendRefs: [{name: canary, namespace: shop, port: 80}, {name: absent, port: 80}]}]`))
	g.dial(program{pod: "teller.bank"}, "xds:///echo.shop:80").reaches("canary-2.shop", unavailable)
	client.reaches("echo-1.shop")
	g.noRejections()
}

func TestGRPCRollingReplacementFailsNoCall(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	g := newGRPCMesh(t, m)
	pods := []harness.Pod{backend("echo", 1), backend("echo", 2), backend("echo", 3)}
	apply := func() {
		documents := []string{shop, g.service("echo", "")}
		for _, pod := range pods {
			documents = append(documents, pod.YAML())
		}
		m.Become(t, documents...)
	}
	apply()
	servers := []*xds.GRPCServer{g.run(pods[0]), g.run(pods[1]), g.run(pods[2])}
	client := g.dial(grpcClient, "xds:///echo:80")
	client.reaches("echo-1.shop", "echo-2.shop", "echo-3.shop")

	var calls, failures atomic.Int64
	var done atomic.Bool
	var load sync.WaitGroup
	defer load.Wait()
	defer done.Store(true)
	for range 2 {
		load.Go(func() {
			for !done.Load() {
				if calls.Add(1); !strings.HasPrefix(client.call(), "echo-") {
					failures.Add(1)
				}
			}
		})
	}
	for i, old := range servers {
		// As a Deployment does: a new pod starts and turns ready, and an old one is told to stop.
		fresh := backend("echo", i+4)
		fresh.Unready = true
		pods = append(pods, fresh)
		apply()
		g.run(fresh)
		pods[3].Unready, pods[0].Terminating = false, true
		apply()
		old.GracefulStop()
		pods = pods[1:]
		apply()
	}
	client.reaches("echo-4.shop", "echo-5.shop", "echo-6.shop")
	t.Logf("%d calls, %d failed", calls.Load(), failures.Load())
	if failures.Load() > 0 {
		t.Fail()
	}
	g.noRejections()
}

func TestGRPCPrefersItsOwnZoneAndFailsOver(t *testing.T) {
	t.Parallel()
	m := harness.OnFolder(t, harness.PlaneOptions{})
	g := newGRPCMesh(t, m)
	node := func(name, zone string) string {
		return fmt.Sprintf(
			"{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {topology.kubernetes.io/zone: %s}}}", name, zone)
	}
	west, east := backend("echo", 1), backend("echo", 2)
	east.Node = "node-b"
	apply := func() {
		m.Become(t, node("node-a", "west"), node("node-b", "east"),
			g.service("echo", "trafficDistribution: PreferSameZone"), west.YAML(), east.YAML(),
			harness.Pod{Name: "west", App: "client"}.YAML(),
			harness.Pod{Name: "east", App: "client", Node: "node-b"}.YAML())
	}
	apply()
	g.run(west)
	g.run(east)
	inWest := g.dial(program{pod: "west.shop"}, "xds:///echo:80")
	inWest.reaches("echo-1.shop")
	g.dial(program{pod: "east.shop"}, "xds:///echo:80").reaches("echo-2.shop")
	g.dial(program{pod: "unknown.shop"}, "xds:///echo:80").reaches("echo-1.shop", "echo-2.shop")
	west.Unready = true
	apply()
	inWest.reaches("echo-2.shop")
	g.noRejections()
}

func TestGRPCReachesEntries(t *testing.T) {
	t.Parallel()
	m := harness.OnFolder(t, harness.PlaneOptions{})
	g := newGRPCMesh(t, m)
	ports := "ports: [{name: grpc, number: 443, targetPort: " + g.port + "}]"
	m.Become(t, g.service("echo", ""),
		networking("WorkloadEntry", "name: vm, labels: {app: echo}", "{address: 127.0.0.1}"),
		networking("ServiceEntry", "name: static",
			"{hosts: [static.example.com], resolution: STATIC, endpoints: [{address: 127.0.0.1}], "+ports+"}"),
		networking("ServiceEntry", "name: dns",
			"{hosts: [dns.example.com], resolution: DNS, endpoints: [{address: localhost}], "+ports+"}"))
	g.serve(program{pod: "vm.shop"}, "127.0.0.1")
	for _, target := range []string{"echo.shop:80", "static.example.com:443", "dns.example.com:443"} {
		g.dial(program{pod: "teller.bank"}, "xds:///"+target).reaches("vm.shop")
	}
	g.noRejections()
}

var (
	strictShop = harness.Security("PeerAuthentication", "shop", "default", `{mtls: {mode: STRICT}}`)
	mutualEcho = networking("DestinationRule", "name: echo", `{host: echo, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}`)
)

func TestGRPCAuthorization(t *testing.T) {
	t.Parallel()
	m := harness.OnFolder(t, harness.PlaneOptions{})
	g := newGRPCMesh(t, m)
	pod := backend("echo", 1)
	base := []string{g.service("echo", ""), pod.YAML(), strictShop, mutualEcho}
	m.Become(t, base...)
	g.run(pod)
	client, teller := g.dial(grpcClient,
		"xds:///echo:80"), g.dial(program{pod: "teller.bank", identity: "bank/sa/teller"}, "xds:///echo.shop:80")
	const served = "echo-1.shop"
	client.reaches(served)
	g.dial(program{pod: "client.shop", plain: true}, "passthrough:///127.0.1.1:"+g.port).reaches(unavailable)

	// The outcomes are the client's, the client's with a header, and the teller's. Each row's differ from those of
	// the row before, which is how the test knows that its policy has arrived.
	for _, row := range []struct{ spec, want string }{
		{`{rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/client]}}]}]}`, "++-"},
		{`{action: DENY, rules: [{from: [{source: {namespaces: ["sh*"]}}]}]}`, "--+"},
		{`{rules: [{when: [{key: "request.headers[X-Role]", values: ["adm*"]}]}]}`, "-+-"},
		{`{rules: [{from: [{source: {notServiceAccounts: [client]}}], to: [{operation: {paths: ["/grpc.health.v1.Health/{*}"], methods: [POST]}}]}]}`, "--+"},
		{`{}`, "---"},
		{`{action: DENY, rules: [{to: [{operation: {notPorts: ["` + g.port +
			`"]}}, {operation: {paths: ["*/Watch"]}}]}]}`, "+++"},
		{`{action: DENY, rules: [{to: [{operation: {hosts: ["ECHO.shop:*"]}}], when: [{key: destination.ip, values: [127.0.1.0/24]}]}]}`, "++-"},
		{`{rules: [{from: [{source: {trustDomains: [cluster.local], ipBlocks: [127.0.0.0/8]}}]}]}`, "+++"},
		{`{selector: {}, action: DENY, rules: [{to: [{operation: {methods: [post]}}], when: [{key: source.serviceAccount, values: [client]}]}]}`, "--+"},
		{`{rules: [{when: [{key: "request.headers[:method]", values: ["Po*"]}, {key: "request.headers[:authority]", notValues: ["ECHO.Shop:80"]}]}]}`, "++-"},
		{`{action: DENY, rules: [{to: [{operation: {notMethods: [pOST]}}]}]}`, "+++"},
		// What gRPC cannot check counts against the caller, negated or not.
		{`{action: DENY, rules: [{from: [{source: {namespaces: [bank], notRequestPrincipals: ["*"]}}]}]}`, "++-"},
		{`{rules: [{from: [{source: {notRequestPrincipals: [x]}}, {source: {namespaces: [bank]}}]}]}`, "--+"},
		{`{action: DENY, rules: [{when: [{key: "request.headers[grpc-timeout]", values: [never]}]}]}`, "---"},
		{`{action: CUSTOM, provider: {name: opa}, rules: [{when: [{key: "request.headers[x-role]", values: ["*"]}]}]}`,
			"+-+"},
	} {
		m.Become(t, append(base, harness.Security("AuthorizationPolicy", "shop", "policy", row.spec))...)
		eventually(t, func() error {
			got := strings.NewReplacer(served, "+", denied, "-").
				Replace(client.call() + client.call("x-role", "admin") + teller.call())
			return unless(got == row.want, "under %s: got %s, want %s", row.spec, got, row.want)
		})
	}
	m.AwaitLog(t, "AuthorizationPolicy shop/policy", "requestPrincipals", "cannot be checked by a proxyless gRPC server")
	g.noRejections()
}

func TestGRPCFailsClosedWithoutCertificates(t *testing.T) {
	t.Parallel()
	m := harness.OnFolder(t, harness.PlaneOptions{})
	g := newGRPCMesh(t, m)
	base := []string{
		g.service("echo", ""), backend("echo", 1).YAML(), backend("other", 2).YAML(), backend("other", 3).YAML(),
	}
	m.Become(t, base...)
	g.serve(program{pod: "echo-1.shop", identity: "shop/sa/impostor"}, "127.0.1.1")
	g.serve(program{pod: "other-2.shop"}, "127.0.1.2")
	g.serve(program{pod: "other-3.shop", identity: "shop/sa/other", plain: true}, "127.0.1.3")
	direct := func(ip string) caller {
		return g.dial(program{pod: "client.shop", plain: true}, "passthrough:///"+ip+":"+g.port)
	}
	noProvider, noCredentials, bareClient := direct("127.0.1.2"), direct("127.0.1.3"),
		g.dial(program{pod: "client.shop"}, "xds:///echo:80")
	noProvider.reaches("other-2.shop")
	noCredentials.reaches("other-3.shop")
	bareClient.reaches("echo-1.shop")

	t.Log("a client that cannot do the mTLS that it is told to stops calling, although the server would answer")
	m.Become(t, append(base, mutualEcho)...)
	bareClient.reaches(unavailable)

	t.Log("servers that cannot do STRICT refuse every call")
	m.Become(t, append(base, mutualEcho, strictShop)...)
	noProvider.reaches(denied)
	noCredentials.reaches(denied)

	t.Log("a client refuses a server that is not one of the service's")
	g.dial(grpcClient, "xds:///echo:80").reaches(unavailable)

	m.Become(t, base...)
	noProvider.reaches("other-2.shop")
	bareClient.reaches("echo-1.shop")
}
