package pilot

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// logFormats write one line, given a time and the numbers of a caller, of a server and of the line.
var logFormats = map[string]string{
	"ztunnel-text": "%[1]s\tinfo\taccess\tconnection complete\t" + `src.addr=10.1.%[2]d.1:40000 ` +
		`src.workload="app%[2]d-6d9f8b7c54-k2x4p" src.namespace="ns%[2]d" ` +
		`src.identity="spiffe://cluster.local/ns/ns%[2]d/sa/app%[2]d" src.cluster="Kubernetes" ` +
		`dst.addr=10.1.%[3]d.1:15008 ` +
		`dst.hbone_addr=10.1.%[3]d.1:8080 dst.service="app%[3]d.ns%[3]d.svc.cluster.local" ` +
		`dst.workload="app%[3]d-6d9f8b7c54-k2x4p" dst.namespace="ns%[3]d" ` +
		`dst.identity="spiffe://cluster.local/ns/ns%[3]d/sa/app%[3]d" dst.cluster="Kubernetes" direction="outbound" ` +
		`bytes_sent=%[4]d bytes_recv=244 duration="%[5]dms"`,
	"ztunnel-json": `{"level":"info","time":"%[1]s","scope":"access","message":"connection complete",` +
		`"src.addr":"10.1.%[2]d.1:40000","src.workload":"app%[2]d-6d9f8b7c54-k2x4p","src.namespace":"ns%[2]d",` +
		`"src.identity":"spiffe://cluster.local/ns/ns%[2]d/sa/app%[2]d","src.cluster":"Kubernetes",` +
		`"dst.addr":"10.1.%[3]d.1:15008","dst.hbone_addr":"10.1.%[3]d.1:8080",` +
		`"dst.service":"app%[3]d.ns%[3]d.svc.cluster.local","dst.workload":"app%[3]d-6d9f8b7c54-k2x4p",` +
		`"dst.namespace":"ns%[3]d","dst.identity":"spiffe://cluster.local/ns/ns%[3]d/sa/app%[3]d",` +
		`"dst.cluster":"Kubernetes","direction":"outbound","bytes_sent":%[4]d,"bytes_recv":244,"duration":"%[5]dms"}`,
	// Each of these lines has a path of its own, so that there are more flows than the table holds.
	"envoy-text": `[%[1]s] "GET /items/%[4]d HTTP/1.1" 200 - via_upstream - "-" 0 19 %[5]d 1 "-" "curl/8.16.0" ` +
		`"a5dfb3f4-1fb5-42ac-a099-0bcca6219d8b" "app%[3]d" "envoy://connect_originate/10.1.%[3]d.1:8080" ` +
		`inbound-vip|80||app%[3]d.ns%[3]d.svc.cluster.local envoy://internal_client_address/ 10.96.%[3]d.1:80 ` +
		`10.1.%[2]d.1:40000 - default`,
	"envoy-json": `{"authority":"app%[3]d","bytes_received":0,"bytes_sent":19,` +
		`"caller":"spiffe://cluster.local/ns/ns%[2]d/sa/app%[2]d","caller_address":"10.1.%[2]d.1:40000",` +
		`"connection_termination_details":null,"downstream_local_address":"10.96.%[3]d.1:80",` +
		`"downstream_remote_address":"10.1.%[2]d.1:40000","duration":%[5]d,"method":"GET","path":"/items/%[4]d",` +
		`"protocol":"HTTP/1.1","request_id":"a5dfb3f4-1fb5-42ac-a099-0bcca6219d8b","requested_server_name":null,` +
		`"response_code":200,"response_code_details":"via_upstream","response_flags":"-","route_name":"default",` +
		`"start_time":"%[1]s","upstream_cluster":"inbound-vip|80||app%[3]d.ns%[3]d.svc.cluster.local",` +
		`"upstream_host":"envoy://connect_originate/10.1.%[3]d.1:8080",` +
		`"upstream_local_address":"envoy://internal_client_address/","upstream_service_time":"1",` +
		`"upstream_transport_failure_reason":null,"user_agent":"curl/8.16.0","x_forwarded_for":null}`,
}

// BenchmarkAMillionLogLines runs istioctl on the calls of 200 workloads, each of which has ten destinations.
func BenchmarkAMillionLogLines(b *testing.B) {
	const workloads, lines = 200, 1_000_000
	program, manifests := harness.Program(b, "istioctl/cmd/istioctl"), filepath.Join(b.TempDir(), "mesh.yaml")
	var documents []string
	for i := range workloads {
		app, namespace := fmt.Sprint("app", i), fmt.Sprint("ns", i)
		documents = append(documents, harness.Namespace(namespace, ""), harness.Pod{
			Name: app + "-6d9f8b7c54-k2x4p", Namespace: namespace, App: app, IPs: []string{fmt.Sprintf("10.1.%d.1", i)},
		}.YAML(), fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: %s}, spec: {selector: "+
			"{app: %[1]s}, clusterIP: 10.96.%[3]d.1, ports: [{name: http, port: 80, targetPort: 8080}]}}",
			app, namespace, i))
	}
	harness.WriteFile(b, manifests, harness.Documents(documents...))
	for _, name := range []string{"ztunnel-text", "ztunnel-json", "envoy-text", "envoy-json"} {
		log, err := os.Create(filepath.Join(b.TempDir(), name))
		harness.Must(b, err)
		out, start := bufio.NewWriter(log), time.Now().UTC()
		for i := range lines {
			fmt.Fprintf(out, logFormats[name]+"\n",
				start.Add(time.Duration(i)*time.Millisecond).Format(time.RFC3339Nano),
				i%workloads, (i+1+i/workloads%10)%workloads, i, i%997)
		}
		harness.Must(b, out.Flush())
		harness.Must(b, log.Close())
		for mode, want := range map[string]int{"--summary": workloads*10 + 1, "--output=json": 20_000} {
			b.Run(name+"/"+strings.TrimLeft(mode, "-"), func(b *testing.B) {
				for b.Loop() {
					command := exec.Command(program, "x", "observe", "-f", manifests, "--from", log.Name(), mode)
					text, err := command.Output()
					if got := strings.Count(string(text), "\n"); err != nil || got != want {
						b.Fatalf("%d lines, want %d: %v", got, want, err)
					}
					state := command.ProcessState
					b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s")
					b.ReportMetric(float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MiB")
				}
			})
		}
		harness.Must(b, os.Remove(log.Name()))
	}
}
