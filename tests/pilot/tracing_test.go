package pilot

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestOneTraceSpansAGatewayAndAWaypoint(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "")
	inMesh, outside := e.startCollectors()
	for _, proxy := range []*harness.Envoy{e.Envoy, e.envoy} {
		proxy.SetRuntime(t, "tracing.opentelemetry.min_flush_spans", "1")
		proxy.SetRuntime(t, "tracing.zipkin.min_flush_spans", "1")
	}
	var providers string
	for name, host := range map[string]string{"near": inMeshCollector, "far": outsideCollector} {
		providers += fmt.Sprintf(`
- {name: %[1]s-grpc, opentelemetry: {service: %[2]s, port: 4317, grpc: {initialMetadata: [{name: X-Key, value: "1"}]},
    resourceDetectors: {environment: {}}}}
- {name: %[1]s-http, opentelemetry: {service: %[2]s, port: 4318, http: {path: /v1/traces, headers: [%[3]s]}}}
- {name: %[1]s-zipkin, zipkin: {service: %[2]s, port: 4318, headers: [%[3]s]}}`, name, host, "{name: X-Key, value: 1%}")
	}
	through := strings.Replace(cartService, "labels: {", "labels: {istio.io/ingress-use-waypoint: 'true', ", 1)
	with := func(what string, documents ...string) {
		t.Log(what)
		for _, pod := range e.pods {
			documents = append(documents, pod.YAML())
		}
		e.Become(append(documents, through, collectorService, collectorEntry, listeners(httpListener),
			onEdge("HTTPRoute", "all", "", toBackend("cart", 80)),
			harness.MeshSettings("extensionProviders:"+providers))...)
	}
	everything := func(provider string) string {
		return telemetry("istio-system", "all",
			"tracing: [{randomSamplingPercentage: 100, providers: [{name: "+provider+
				"}]}]")
	}
	tags := telemetry("shop", "cart", targetsCart+`tracing: [{useRequestIdForTraceSampling: false, customTags: {
  team: {literal: {value: 5%}}, tenant: {header: {name: X-Tenant}}, token: {header: {name: Authorization}},
  unset: {environment: {name: UNSET, defaultValue: none}},
  format: {formatter: {value: "%PROTOCOL% %NO_SUCH_THING%"}}}}]`)
	visitor := e.visitor()
	const request = "GET http://shop.example/a?hush X-Tenant=red Authorization=hush"
	const ofWaypoint, ofGateway = "node_id=waypoint~.*", "node_id=router~.*"

	for _, c := range []struct {
		provider, path string
		*collector
	}{
		{"near-grpc", ".*TraceService/Export", inMesh}, {"far-grpc", ".*TraceService/Export", outside},
		{"near-http", "/v1/traces", inMesh}, {"far-http", "/v1/traces", outside},
		{"near-zipkin", "/api/v2/spans", inMesh}, {"far-zipkin", "/api/v2/spans", outside},
	} {
		with(c.provider, everything(c.provider), tags)
		// The two proxies do not change at the same moment.
		var inner, outer record
		eventually(t, func() error {
			spans := having(c.records(), "via="+c.path)
			for _, inner = range having(spans, ofWaypoint) {
				for _, outer = range having(spans, ofGateway, "trace="+inner["trace"]) {
					return nil
				}
			}
			visitor.send(request)
			return fmt.Errorf("no trace has spans of both proxies: %v", spans[max(0, len(spans)-3):])
		})
		for _, span := range []record{inner, outer} {
			if !span.has("name=cart.shop.svc.cluster.local:80/\\*", "http.url=http://shop.example/a", "key=1%?",
				"trace=[0-9a-f]{32}", "grpc.path=", "istio.namespace=shop", "istio.cluster_id=Kubernetes") {
				t.Errorf("%s: got the span %v", c.provider, span)
			}
		}
		if !inner.has("team=5%", "tenant=red", "token=redacted", "unset=none", "format=HTTP/1.1 -") ||
			outer["team"] != "" {
			t.Errorf("%s: got the tags %v at the waypoint, and %v at the gateway", c.provider, inner, outer)
		}
		if c.provider == "near-grpc" {
			visitor.overHTTP2().send("POST http://" + harness.IngressIP + "/a.B/C?hush Content-Type=application/grpc")
			awaitRecord(t, c.records, nil, ofWaypoint, "grpc.path=/a.B/C")
			awaitRecord(t, c.records, nil, "id="+inner["parent"], "parent="+outer["id"], "service.name=edge.shop")
			awaitRecord(t, c.records, nil, "id="+inner["id"], "service.name=waypoint.shop")
		}
	}
	showsNoSecret(t, fmt.Sprint(inMesh.records(), outside.records()))
}
