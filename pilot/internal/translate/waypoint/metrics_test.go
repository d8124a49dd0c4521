package waypoint_test

import (
	"fmt"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

var (
	istiosProxy   = ir.Proxy{Namespace: "shop", Name: "edge", IPv4: true, Telemetry: true}
	upstreamEnvoy = ir.Proxy{Namespace: "shop", Name: "edge", IPv4: true, Has: ir.LogsStats | ir.Wasm}
)

func metrics(meta, entries string) string {
	return object("telemetry.istio.io/v1", "Telemetry", meta, "{metrics: ["+entries+"]}")
}

// mainListener is the one that a proxy is sent for its services.
func mainListener(m *meshtest.Mesh, proxy ir.Proxy) *resource.Resource {
	m.Configure(proxy, true)
	m.Graph.Flush()
	return m.Owned[resource.Key{TypeURL: resource.ListenerType, Name: "main_internal", Proxy: proxy}]
}

func TestTelemetryChangesTheMetrics(t *testing.T) {
	const (
		root, owner, guest = "namespace: istio-system, name: a", "name: a", "namespace: bank, name: a"
		off, toOwnerLabel  = "{overrides: [{disabled: true}]}",
			`{overrides: [{tagOverrides: {destination_service_namespace: {value: "'x'"}}}]}`
	)
	var many []string
	for i := range limit.MetricLabels + 1 {
		many = append(many, fmt.Sprintf("t%02d: {value: response.code}", i))
	}
	for name, c := range map[string]struct{ objects, want []string }{
		"they are on with nothing set": {nil, []string{"istio.stats", "!metrics"}},
		"all can be turned off":        {[]string{metrics(root, off)}, []string{"!istio.stats", "!grpc_stats"}},
		"a later override turns them on again": {
			[]string{
				metrics(root, off), metrics(guest, "{overrides: [{match: {metric: REQUEST_SIZE}, disabled: true}]}"),
			},
			[]string{"metrics:[{drop:true,name:request_bytes}]"},
		},
		"a provider that is not Prometheus counts nothing": {
			[]string{metrics(owner, "{providers: [{name: envoy}]}")}, []string{"!istio.stats"},
		},
		"another provider's overrides do not carry over": {
			[]string{
				metrics(root, "{providers: [{name: envoy}], overrides: [{disabled: true}]}"),
				metrics(guest, "{providers: [{name: prometheus}]}"),
			}, []string{"istio.stats"},
		},
		"a provider counts once, however often it is named": {
			[]string{metrics(guest, "{providers: ["+strings.Repeat("{name: prometheus}, ", 500)+"], overrides: ["+
				strings.Repeat("{}, ", 4000)+"{disabled: true}]}")},
			[]string{"!istio.stats"},
		},
		"an interval is at most a day": {
			[]string{metrics(owner, "{reportingInterval: 9223372036s}")}, []string{"tcp_reporting_duration:86400s"},
		},
		"a guest's is at least a second": {
			[]string{metrics(guest, "{reportingInterval: 0.001s}")}, []string{"tcp_reporting_duration:1s"},
		},
		"the owner can set the namespace": {[]string{metrics(owner, toOwnerLabel)},
			[]string{"destination_service_namespace:'x'"}},
		"a guest cannot": {[]string{metrics(guest, toOwnerLabel)}, []string{"istio.stats", "!'x'"}},
		"nor name another's service, or make a label of what callers choose": {
			[]string{metrics(guest, `{overrides: [{tagOverrides: {destination_service: {value: "'x'"},
  a: {value: request.id}, b: {value: response.code}, c: {value: downstream_peer.app}}}]}`)},
			[]string{"!'x'", "!request.id", "b:response.code", "c:downstream_peer.app"},
		},
		"an expression that Envoy would refuse is left out": {
			[]string{
				metrics(owner, `{overrides: [{tagOverrides: {a: {value: "nothing(1)"}, b: {value: request.host}}}]}`),
			},
			[]string{"!nothing", "b:request.host"},
		},
		"labels past the limit are left out": {
			[]string{metrics(guest, "{overrides: [{tagOverrides: {"+strings.Join(many, ", ")+"}}]}")},
			[]string{"t15:", "!t16:"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := meshtest.New(t, append(c.objects, gateway,
				service("namespace: bank, name: cart, "+bound, 1, "{name: http, port: 80}"))...)
			seen := configuration{"lds": validated(t, mainListener(m, istiosProxy), &listenerv3.Listener{})}
			seen.expect(t, "lds", c.want...)
			// This holds the logger's settings to the rules of their protos.
			logged := validated(t, mainListener(m, upstreamEnvoy), &listenerv3.Listener{})
			if strings.Contains(logged, "istio_requests_total") != strings.Contains(seen["lds"], "istio.stats") {
				t.Errorf("only one kind of proxy counts requests:\n%s", logged)
			}
		})
	}
}

func TestAGuestsLabelsCountTowardsItsSize(t *testing.T) {
	var ports []string
	for i := range 1000 {
		ports = append(ports, fmt.Sprintf("{name: tcp-%d, port: %[1]d}", 1000+i))
	}
	objects := []string{gateway, service("namespace: bank, name: cart, "+bound, 1, strings.Join(ports, ", "))}
	long := "'" + strings.Repeat("x", 1500) + "'"
	labels := fmt.Sprintf(`{overrides: [{tagOverrides: {a: {value: %q}, b: {value: %[1]q}}}]}`, long)
	for meta, closed := range map[string]bool{"name: a": false, "namespace: bank, name: a": true} {
		if m := meshtest.New(t, append(objects, metrics(meta, labels))...); m.Warned("among its largest") != closed {
			t.Errorf("with the Telemetry {%s}, the service is closed: %v", meta, !closed)
		}
	}
}

// A waypoint can have thousands of chains, and is sent them all when one changes.
func TestMetricsAddLittleToAChain(t *testing.T) {
	for port, most := range map[string]struct{ filters, logger int }{"http": {600, 10_200}, "tcp": {200, 8200}} {
		m := meshtest.New(t, gateway, service("name: cart, "+bound, 1, "{name: "+port+", port: 80}"))
		size := func(proxy ir.Proxy) int {
			var l listenerv3.Listener
			if err := mainListener(m, proxy).Decode(&l); err != nil {
				t.Fatal(err)
			}
			return proto.Size(l.GetFilterChains()[0])
		}
		bare := size(ir.Proxy{Namespace: "shop", Name: "edge", IPv4: true})
		filters, logger := size(istiosProxy)-bare, size(upstreamEnvoy)-bare
		t.Logf("a chain for %s has %d bytes. Istio's filters add %d, and the logger %d", port, bare, filters, logger)
		if filters > most.filters || logger > most.logger {
			t.Errorf("that is more than %+v", most)
		}
	}
}
