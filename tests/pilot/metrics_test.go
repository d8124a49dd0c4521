package pilot

import (
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/monitoringtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const requestsTotal = "istio_requests_total"

// metered is an edge whose servers have a Deployment's name and a version, and whose routes end in every way.
type metered struct {
	*edge
	outsider shopper
	// tunnels are those of a caller that keeps within its quota.
	tunnels ownTunnels
}

func (m metered) with(what string, documents ...string) {
	m.t.Helper()
	m.edge.with(what, append(documents,
		listeners(httpListener, "{name: tcp, port: 90, protocol: TCP}"),
		onEdge("HTTPRoute", "all", "", `rules: [{backendRefs: [{name: cart, port: 80}]},
  {matches: [{path: {value: /moved}}], filters: [{type: RequestRedirect, requestRedirect: {port: 8080}}]}]`),
		// A gateway goes through the waypoint to this one. It has no server on port 90.
		`{apiVersion: v1, kind: Service, metadata: {name: till, namespace: shop,
  labels: {istio.io/ingress-use-waypoint: "true", `+harness.UseWaypoint+`}}, spec: {clusterIP: 10.96.0.22,
  selector: {app: cart}, ports: [{name: http, port: 80, targetPort: 8080}, {name: tcp, port: 90, targetPort: none}]}}`,
		onEdge("HTTPRoute", "till", "", "hostnames: [till.example], "+toBackend("till", 80)),
		onEdge("TCPRoute", "greeter", "sectionName: tcp", toBackend("cart", 90)),
		cartRoute(`[{backendRefs: [{name: cart, port: 80}]},
  {matches: [{path: {value: /next}}], backendRefs: [{name: next, port: 80}]},
  {matches: [{path: {value: /moved}}], filters: [{type: RequestRedirect, requestRedirect: {port: 8080}}]}]`),
		onCart("AuthorizationPolicy", "no-deletes",
			`action: DENY, rules: [{to: [{operation: {ports: ["80"], methods: [DELETE]}}]}]`),
		policyOnEdge("AuthorizationPolicy", "no-deletes-from-outside",
			`action: DENY, rules: [{to: [{operation: {ports: ["80"], methods: [DELETE]}}]}]`),
	)...)
}

var (
	fromAlice   = workloadLabels("source", "alice", "alice", "latest")
	fromGateway = workloadLabels("source", "edge-istio-1", "edge-istio", "latest")
	toCart      = workloadLabels("destination", "cart-v1", "cart", "v1") + serviceLabels("cart")
	atWaypoint  = " reporter=waypoint connection_security_policy=mutual_tls "
	atGateway   = " reporter=source connection_security_policy=unknown "
	answered    = " request_protocol=http response_code=200 response_flags=- "
)

func TestUpstreamEnvoyCountsIstiosStandardMetrics(t *testing.T) {
	t.Parallel()
	harness.Peer(t, "ENVOY_BIN")
	var prometheus *harness.Prometheus
	if os.Getenv("PROMETHEUS_BIN") != "" {
		prometheus = harness.StartPrometheus(t, "waypoint", "gateway")
	}
	m := metered{edge: newEdge(t, "")}
	m.pods[0].Labels = "version: v1, service.istio.io/workload-name: cart-v1"
	m.pods[1].Labels = harness.UseWaypoint
	m.outsider, m.tunnels = m.visitor(), m.tunnelsAs("cart")
	m.with("routes, policies and an access log", `{apiVersion: telemetry.istio.io/v1, kind: Telemetry,
  metadata: {name: logs, namespace: shop}, spec: {accessLogging: [{providers: [{name: envoy}]}]}}`)
	m.alice.gets("GET "+cartURL+"/moved", `^302`)
	m.alice.gets("DELETE "+cartURL+"/", `^403`)
	m.alice.gets("GET "+cartURL+"/next", `next-1`)
	m.outsider.gets("DELETE http://shop.example/", `^403`)
	m.outsider.gets("GET http://shop.example/", `cart-1`)
	eventually(t, func() error { return unless(m.greeting(90, nil) != "", "the gateway has no TCP route") })

	m.countsRequests()
	m.countsConnections()
	t.Run("a real Prometheus scrapes them, and answers the dashboard and Kiali", func(t *testing.T) {
		harness.Peer(t, "PROMETHEUS_BIN")
		prometheus.Scrape("waypoint", m.Envoy)
		prometheus.Scrape("gateway", m.envoy)
		defer prometheus.Scrape("waypoint", m.envoy) // The waypoint's page is about to grow.
		m.answersQueries(t, prometheus)
	})
	m.distrustsBaggage()
	m.followsOverrides()
	m.boundsEachService()
}

func (m metered) countsRequests() {
	t := m.t
	// The connections to the server are pooled, and these two take turns on them.
	for range 3 {
		m.alice.getsNow("GET "+cartURL+"/taken?fail=99", `^503`)
		m.bob.getsNow("GET "+cartURL+"/taken?fail=99", `^503`)
	}
	m.bob.getsNow("GET "+cartURL+"/taken?fail=99", `^503`)
	counts(t, m.Envoy, requestsTotal, atWaypoint+fromAlice+toCart+"response_code=503", 3)
	counts(t, m.Envoy, requestsTotal, workloadLabels("source", "bob", "bob", "latest")+toCart+"response_code=503", 4)

	const bob = " source_workload=bob "
	noServer := strings.ReplaceAll(` @workload=unknown @workload_namespace=unknown @principal=unknown @app=unknown
  @version=unknown @canonical_service=unknown `, "@", "destination_")
	toNext := workloadLabels("destination", "next-1", "next", "latest")
	m.bob.getsNow("DELETE "+cartURL+"/", `^403`)
	counts(t, m.Envoy, requestsTotal, bob+noServer+serviceLabels("cart")+"response_code=403 request_protocol=http", 1)
	m.bob.getsNow("GET "+cartURL+"/moved", `^302`)
	counts(t, m.Envoy, requestsTotal, bob+noServer+serviceLabels("cart")+"response_code=302", 1)
	m.bob.getsNow("GET "+cartURL+"/next", `^200`)
	counts(t, m.Envoy, requestsTotal, bob+toNext+serviceLabels("next")+answered, 1)
	m.bob.overHTTP2().getsNow("DELETE "+cartURL+"/ Content-Type=application/grpc+proto", `Grpc-Status=7`)
	counts(t, m.Envoy, requestsTotal, bob+"request_protocol=grpc grpc_response_status=7", 1)
	m.bob.getsNow("GET http://10.1.0.2:8080/", `istio-envoy.*next-1`)
	counts(t, m.Envoy, requestsTotal, atWaypoint+bob+toNext+answered+"destination_service=unknown", 1)

	m.outsider.getsNow("GET http://shop.example/taken?fail=99", `^503`)
	counts(t, m.envoy, requestsTotal, atGateway+fromGateway+toCart+"response_code=503", 1)
	m.outsider.getsNow("GET http://shop.example/moved", `^302`)
	counts(t, m.envoy, requestsTotal, fromGateway+noServer+
		"response_code=302 destination_service=unknown destination_canonical_revision=latest", 1)
	m.outsider.getsNow("GET http://till.example/", `^200`)
	counts(t, m.Envoy, requestsTotal, atWaypoint+fromGateway+serviceLabels("till")+answered, 1)
}

func (m metered) countsConnections() {
	greeting := greetingAt(m.bob.netns, cartVIP+":90", nil)
	labels := atWaypoint + toCart + "source_workload=bob request_protocol=tcp response_code="
	counts(m.t, m.Envoy, "istio_tcp_connections_closed_total", labels, 1)
	counts(m.t, m.Envoy, "istio_tcp_connections_opened_total", labels, 1)
	counts(m.t, m.Envoy, "istio_tcp_sent_bytes_total", labels, float64(len(greeting)))

	// This one is of no declared protocol, and is counted while it is open.
	conn, err := m.bob.netns.Dial("tcp", cartVIP+":81")
	must(m.t, err)
	_, err = conn.Write([]byte{0, 1, 2})
	must(m.t, err)
	counts(m.t, m.Envoy, "istio_tcp_connections_opened_total", labels, 2)
	counts(m.t, m.Envoy, "istio_tcp_connections_closed_total", labels, 1)
	must(m.t, conn.Close())
	counts(m.t, m.Envoy, "istio_tcp_received_bytes_total", labels, 3)
	// To count it as opened, Envoy runs the chain's logs once more. The access log must not get a line from that.
	eventually(m.t, func() error {
		lines := regexp.MustCompile(`.*"- - -".*\|81\|.*`).FindAllString(m.Envoy.Log(), -1)
		return unless(len(lines) == 1 && strings.Contains(lines[0], " 3 "), "the connection is logged as %q", lines)
	})

	greetingAt(m.bob.netns, "10.96.0.22:90", nil)
	for _, name := range []string{"istio_tcp_connections_opened_total", "istio_tcp_connections_closed_total"} {
		counts(m.t, m.Envoy, name, serviceLabels("till")+"response_flags=UH destination_workload=unknown", 1)
	}

	counts(m.t, m.envoy, "istio_tcp_sent_bytes_total", atGateway+fromGateway+toCart, float64(len(greeting)))
}

// kialiQuery has the shape of those for the graph of a namespace. Kiali drops a series that lacks one of the labels.
const (
	kialiQuery  = `sum(rate(%s{reporter=~"waypoint|source",source_workload_namespace="shop"} [1m])) by (%s) > 0`
	kialiLabels = "source_cluster,source_workload_namespace,source_workload,source_canonical_service," +
		"source_canonical_revision,destination_cluster,destination_service_namespace,destination_service," +
		"destination_service_name,destination_workload_namespace,destination_workload,destination_canonical_service," +
		"destination_canonical_revision,request_protocol,response_flags"
)

func (m metered) answersQueries(t *testing.T, prometheus *harness.Prometheus) {
	grpc := m.alice.overHTTP2()
	// A rate needs traffic between two scrapes.
	ask := func(query string) (samples []harness.Sample) {
		t.Helper()
		eventually(t, func() (err error) {
			samples, err = prometheus.Query(query)
			if len(samples) > 0 && !slices.ContainsFunc(samples, func(s harness.Sample) bool { return s.Value > 0 }) {
				samples = nil
			}
			if err == nil && len(samples) == 0 {
				for _, line := range []string{"GET %s/", "GET %s/moved", "DELETE %s/", "GET %s/always?fail=99999"} {
					m.alice.send(fmt.Sprintf(line, cartURL))
					m.outsider.send(fmt.Sprintf(line, "http://shop.example"))
				}
				grpc.send("POST " + cartURL + "/ Content-Type=application/grpc")
				m.outsider.send("POST http://shop.example/ Content-Type=application/grpc")
				m.sendByte(m.alice.netns, cartVIP)
				m.sendByte(m.outside, harness.IngressIP)
				err = fmt.Errorf("%s has no data", query)
			}
			return err
		})
		return samples
	}
	for job, labels := range map[string]string{"waypoint": atWaypoint + fromAlice, "gateway": atGateway + fromGateway} {
		want := labelSet(labels + toCart + answered)
		for _, name := range []string{
			requestsTotal, "istio_request_duration_milliseconds_count", "istio_request_bytes_sum",
			"istio_response_bytes_sum",
		} {
			got := ask(fmt.Sprintf(`sum without (job, instance) (%s{job=%q, source_workload=%q, response_code="200",
  request_protocol="http", destination_workload="cart-v1"})`, name, job, want["source_workload"]))
			if len(got) != 1 || !maps.Equal(got[0].Labels, want) {
				t.Errorf("%s at the %s is %v, want one series with %v", name, job, got, want)
			}
		}
	}
	for _, reporter := range []string{"waypoint", "source"} {
		variables := strings.NewReplacer("$reporter", reporter, "$namespace", "shop", "$service", "cart.*",
			"$__rate_interval", "1m")
		for _, query := range monitoringtest.DashboardQueries(t, monitoring+"/services-dashboard.json") {
			ask(variables.Replace(query))
		}
	}
	for name, labels := range map[string]string{
		requestsTotal: kialiLabels + ",response_code", "istio_tcp_sent_bytes_total": kialiLabels,
	} {
		for _, s := range ask(fmt.Sprintf(kialiQuery, name, labels)) {
			if len(s.Labels) != strings.Count(labels, ",")+1 {
				t.Errorf("Kiali would drop %s%v", name, s.Labels)
			}
		}
	}
}

// sendByte makes a connection to the TCP port that carries data both ways.
func (m metered) sendByte(from *harness.Netns, ip string) {
	conn, err := from.Dial("tcp", ip+":90")
	must(m.t, err)
	defer conn.Close()
	_, _ = conn.Write([]byte{0})
	_, _ = io.ReadAll(conn)
}

func (m metered) distrustsBaggage() {
	const proved = " source_principal=spiffe://cluster.local/ns/shop/sa/next source_workload_namespace=shop "
	caller := m.tunnelsAs("next")
	caller.get(cartVIP+":80", "k8s.namespace.name=bank,k8s.job.name=audit,service.name=caf\xe9,service.version=1\"}",
		"A: b")
	counts(m.t, m.Envoy, requestsTotal, proved+"source_workload=audit source_app=unknown source_version=latest", 1)

	// An identity has 50 claims. They share a connection here, and each keeps its own requests.
	for i := range 60 {
		caller.get(cartVIP+":80", fmt.Sprint("k8s.deployment.name=claim-", i), "A: b")
	}
	counts(m.t, m.Envoy, requestsTotal, proved+"source_workload=unknown", 11)
	if series := seriesOf(m.t, m.Envoy, requestsTotal, proved); len(series) != 51 {
		m.t.Errorf("one identity has %d series", len(series))
	}
	m.tunnels.get(cartVIP+":80", "k8s.deployment.name=newcomer", "A: b")
	counts(m.t, m.Envoy, requestsTotal, "source_workload=newcomer", 1)
}

const tenantLabel = `{match: {metric: REQUEST_COUNT},
  tagOverrides: {tenant.id: {value: "request.headers['x-tenant']"}}}`

func (m metered) followsOverrides() {
	t := m.t
	m.with("overrides, of which some cannot be used",
		metricsOn("Service", "cart", `{overrides: [`+tenantLabel+`,
  {tagOverrides: {source_app: {operation: REMOVE}, port: {value: "string(destination.port)"},
    destination_app: {value: "request.method == 'GET' ? '100%' : 'other'"}, peer: {value: upstream_peer.app},
    le: {value: request.method}, token: {value: "request.headers['authorization']"}, bad: {value: "nothing(1)"}}},
  {match: {mode: CLIENT}, disabled: true}]}`),
		metricsOn("Gateway", "edge", `{overrides: [{match: {mode: CLIENT}, disabled: true}]}`))
	const overridden = "tenant_id=acme source_app= source_workload=alice port=80 destination_app=100% peer=unknown " +
		"le= token= bad="
	eventually(t, func() error {
		m.alice.send("GET " + cartURL + "/ X-Tenant=acme Authorization=secret")
		return unless(len(seriesOf(t, m.Envoy, requestsTotal, overridden)) == 1, "no series has %s", overridden)
	})
	// Bytes that are not UTF-8 would make Prometheus refuse the whole page.
	m.tunnels.get(cartVIP+":80", "k8s.deployment.name=garbled", "X-Tenant: \xff", "A: b")
	counts(t, m.Envoy, requestsTotal, "source_workload=garbled tenant_id=unknown", 2)

	eventually(t, func() error {
		m.visitor().send("GET http://shop.example/")
		series := seriesOf(t, m.envoy, requestsTotal, "")
		return unless(len(series) == 0, "the gateway still has %v", series)
	})
}

func (m metered) boundsEachService() {
	m.with("a label that callers choose", metricsOn("Service", "cart", `{overrides: [`+tenantLabel+`,
  {match: {metric: REQUEST_DURATION}, disabled: true}, {match: {metric: REQUEST_SIZE}, disabled: true},
  {match: {metric: RESPONSE_SIZE}, disabled: true}]}`))
	caller := m.tunnels
	eventually(m.t, func() error {
		caller.get(cartVIP+":80", "", "X-Tenant: first")
		return unless(len(seriesOf(m.t, m.Envoy, requestsTotal, "tenant_id=first port=")) > 0, "the old labels remain")
	})
	var headers []string
	for i := range 10_000 {
		headers = append(headers, fmt.Sprint("X-Tenant: t", i))
	}
	caller.get(cartVIP+":80", "", headers...)
	// Some of the 10,000 places were taken already.
	if lost := seriesOf(m.t, m.Envoy, "envoy_server_stats_overflow_counter", "")[0].Value; lost == 0 || lost > 200 {
		m.t.Errorf("%v series were past the limit", lost)
	}
	caller.get("10.1.0.2:8080", "k8s.deployment.name=elsewhere", "A: b")
	eventually(m.t, func() error {
		return unless(m.stat(`istio_requests_total\S*elsewhere\S*`) == 1, "another destination gets no new series")
	})
}
