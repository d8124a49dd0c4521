package pilot

import (
	"fmt"
	"os"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// BenchmarkVirtualServiceEdit gives the processor time that the whole control plane spends on one edit of a
// VirtualService's path: from the watch event, through the diagnostics, to a gateway's acknowledgement over TLS. The
// VirtualServices have a host each, or all share one as Kubeflow's do. It runs istiod too if ISTIOD_BIN is set.
func BenchmarkVirtualServiceEdit(b *testing.B) {
	c := harness.SharedCluster(b)
	pod := harness.Pod{
		Name: "gateway-1", App: "gateway", Labels: "istio: ingressgateway", IPs: []string{"10.1.9.2"}, Unenrolled: true,
	}
	resource := schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1", Resource: "virtualservices"}
	edits := 0
	measure := func(b *testing.B, program string, count int) {
		plane := harness.StartPlane(b, harness.PlaneOptions{
			Program: program, Args: []string{"--kubeconfig=" + c.Kubeconfig},
		}).AwaitReady(b)
		node := harness.Node("router", pod.IPs[0], pod.Name+".shop", "NAMESPACE", "shop", "ISTIO_VERSION", "1.32.0",
			"CLUSTER_ID", "Kubernetes")
		responses := followAsEnvoy(b, plane.Secure, node,
			harness.Secure(c.Roots(b), c.Token(b, "shop", pod.App, pod.Name, "istio-ca"))...)
		awaitText(b, responses, "/app-0", 2*time.Second)
		before, sent := plane.CPU(b), 0
		for b.Loop() {
			edits++
			path := fmt.Sprintf("/edit-%d-", edits)
			_, err := c.Dynamic.Resource(resource).Namespace("shop").Patch(b.Context(),
				fmt.Sprint("app-", 1+edits*37%(count-1)), types.JSONPatchType, fmt.Appendf(nil,
					`[{"op": "replace", "path": "/spec/http/0/match/0/uri/prefix", "value": %q}]`, path),
				metav1.PatchOptions{})
			must(b, err)
			bytes, _ := awaitText(b, responses, path, 20*time.Millisecond)
			sent += bytes
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric((plane.CPU(b)-before).Seconds()*1000/float64(b.N), "cpu-ms/edit")
		b.ReportMetric(float64(sent)/float64(b.N), "bytes/edit")
	}
	for _, count := range []int{30, 3000} {
		for _, shape := range [][2]string{{"own-hosts", "app-%[1]d.example.com"}, {"one-host", "*"}} {
			objects := []string{
				harness.Namespace("shop", ""), harness.ServiceAccount("shop", pod.App), pod.YAML(),
				istioObject("Gateway", "shop", "public", `selector: {istio: ingressgateway},
  servers: [{port: {number: 8080, name: http, protocol: HTTP}, hosts: ["*"]}]`),
			}
			for i := range count {
				objects = append(objects, istioObject("VirtualService", "shop", fmt.Sprint("app-", i), fmt.Sprintf(
					`hosts: ["`+shape[1]+`"], gateways: [public], http: [{match: [{uri: {prefix: /app-%[1]d/}}],
  route: [{destination: {host: s%d}}]}]`, i, i%30)))
				if i < 30 {
					objects = append(objects, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: shop,
  name: s%d}, spec: {selector: {app: s%[1]d}, ports: [{name: http, port: 80}]}}`, i))
				}
			}
			b.Run(fmt.Sprint(shape[0], "/", count), func(b *testing.B) {
				must(b, c.Become(b.Context(), harness.Documents(objects...)))
				b.Run("mizzen", func(b *testing.B) {
					measure(b, harness.Program(b, "pilot/cmd/pilot-discovery"), count)
				})
				b.Run("istiod", func(b *testing.B) {
					if os.Getenv("ISTIOD_BIN") == "" {
						b.Skip("needs a peer: set ISTIOD_BIN")
					}
					measure(b, os.Getenv("ISTIOD_BIN"), count)
				})
			})
		}
	}
}
