package pilot

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// noTelemetry turns off all that a waypoint has by default: the metrics, and the log of what it refuses.
const noTelemetry = `{apiVersion: telemetry.istio.io/v1, kind: Telemetry, metadata: {name: none, namespace: shop},
  spec: {targetRefs: [{group: "", kind: Service, name: none}],
    metrics: [{overrides: [{disabled: true}]}], accessLogging: [{disabled: true}]}}`

// BenchmarkWaypointRequest gives what a request costs at a waypoint with the default telemetry, and with none. Two
// Services of one pod are behind one Envoy, and take turns, so that a noisy machine disturbs both alike.
func BenchmarkWaypointRequest(b *testing.B) {
	const round = 2000
	harness.Peer(b, "ENVOY_BIN")
	bed := harness.NewWaypointBed(b, harness.OnFolder(b, harness.PlaneOptions{}))
	server := harness.Pod{Name: "cart-1", App: "cart", IPs: []string{"10.1.0.1"}}
	caller := harness.Pod{Name: "alice", App: "alice", Node: "node-b", IPs: []string{"10.1.1.1"}}
	names, addresses := [...]string{"defaults", "none"}, [...]string{"10.96.0.20", "10.96.0.21"}
	documents := []string{server.YAML(), caller.YAML(), noTelemetry}
	for i, name := range names {
		documents = append(documents, fmt.Sprintf(
			`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: shop, labels: {%s}},
  spec: {clusterIP: %s, selector: {app: cart}, ports: [{name: http, port: 80, targetPort: 8080}]}}`,
			name, harness.UseWaypoint, addresses[i]))
	}
	bed.Become(documents...)
	body, listener := make([]byte, kiB), bed.Run(server).Listen(b, ":8080")
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(body)
		}))
	}()
	client := bed.Run(caller).HTTPClient(false)
	ask := func(address string) error {
		reply, err := client.Get("http://" + address)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		n, _ := io.Copy(io.Discard, reply.Body)
		return unless(n == kiB && reply.Header.Get("Server") == "istio-envoy", "got %s and %d bytes", reply.Status, n)
	}
	for _, address := range addresses {
		eventually(b, func() error { return ask(address) })
	}

	var cpu, latency [len(names)][]time.Duration
	for b.Loop() {
		for i, address := range addresses {
			before := bed.Envoy.CPU(b)
			for range round {
				began := time.Now()
				must(b, ask(address))
				latency[i] = append(latency[i], time.Since(began))
			}
			cpu[i] = append(cpu[i], (bed.Envoy.CPU(b)-before)/round)
		}
	}
	counted := seriesOf(b, bed.Envoy, requestsTotal, "response_code=200")
	if len(counted) != 1 || counted[0].Labels["destination_service_name"] != names[0] {
		b.Fatalf("only Service %s should have been counted: %v", names[0], counted)
	}
	b.ReportMetric(0, "ns/op")
	for i, name := range names {
		report := func(all []time.Duration, percentile int, unit string) {
			slices.Sort(all)
			b.ReportMetric(all[len(all)*percentile/100].Seconds()*1e6, name+"-"+unit)
		}
		report(cpu[i], 50, "cpu-µs/request")
		report(latency[i], 50, "p50-µs")
		report(latency[i], 99, "p99-µs")
	}
}
