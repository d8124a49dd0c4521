package pilot

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	logsv1 "go.opentelemetry.io/proto/otlp/logs/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// record is a line of a log, or a span.
type record map[string]string

// has takes "name=expression" for each field that has to match whole.
func (r record) has(want ...string) bool {
	return !slices.ContainsFunc(want, func(field string) bool {
		name, expression, _ := strings.Cut(field, "=")
		return !regexp.MustCompile(`^(?s:` + expression + `)$`).MatchString(r[name])
	})
}

func having(records []record, want ...string) []record {
	return slices.DeleteFunc(slices.Clone(records), func(r record) bool { return !r.has(want...) })
}

// awaitRecord calls cause, which may be nil, until there is such a record.
func awaitRecord(t *testing.T, records func() []record, cause func(), want ...string) record {
	t.Helper()
	var found []record
	eventually(t, func() error {
		all := records()
		if found = having(all, want...); len(found) == 0 && cause != nil {
			cause()
		}
		return unless(len(found) > 0, "no record has %q; the last are %v", want, all[max(0, len(all)-4):])
	})
	t.Logf("  %v", found[0])
	return found[0]
}

// jsonLines reads those of a proxy's output.
func jsonLines(t *testing.T, proxy *harness.Process) func() []record {
	return func() (records []record) {
		for line := range strings.Lines(proxy.Log()) {
			if !strings.HasPrefix(line, "{") || !strings.HasSuffix(line, "\n") {
				continue
			}
			var fields map[string]any
			if err := json.Unmarshal([]byte(line), &fields); err != nil {
				t.Fatalf("%v: %s", err, line)
			}
			records = append(records, record{})
			for name, value := range fields {
				records[len(records)-1][name] = fmt.Sprint(value)
			}
		}
		return records
	}
}

func telemetry(namespace, name, spec string) string {
	return fmt.Sprintf("{apiVersion: telemetry.istio.io/v1, kind: Telemetry, metadata: {namespace: %s, name: %s}, "+
		"spec: {%s}}", namespace, name, spec)
}

// The collectors. One is a pod in the mesh that admits only the proxies' identities, and the other is outside it.
const (
	inMeshCollector  = "otel.shop.svc.cluster.local"
	outsideCollector = "otel.example.com"

	collectorService = `{apiVersion: v1, kind: Service, metadata: {name: otel, namespace: shop},
  spec: {clusterIP: 10.96.0.30, selector: {app: otel}, ports: [{name: otlp, port: 4317}, {name: http, port: 4318}]}}
---
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: otel, namespace: shop},
  spec: {selector: {matchLabels: {app: otel}}, rules: [{from: [{source: {serviceAccounts: [waypoint, edge-istio]}}]}]}}`
	collectorEntry = `{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: otel, namespace: shop},
  spec: {hosts: [` + outsideCollector + `], resolution: STATIC, endpoints: [{address: 198.51.100.9}],
    ports: [{name: grpc, number: 4317, protocol: GRPC}, {name: http, number: 4318, protocol: HTTP}]}}`
)

// collector takes OTLP over gRPC and HTTP, and Zipkin's JSON. Each record has the path and the key that it came with.
type collector struct {
	mu  sync.Mutex
	all []record
}

func (c *collector) records() []record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.all)
}

// startCollectors leaves it to the caller to add collectorService and collectorEntry.
func (s *storefront) startCollectors() (inMesh, outside *collector) {
	pod := harness.Pod{Name: "otel-1", App: "otel", UID: "30", IPs: []string{"10.1.0.30"}}
	s.pods = append(s.pods, pod)
	s.with("a collector", listeners(httpListener))
	return serveCollector(s.t, s.Run(pod)), serveCollector(s.t, s.Network.Host(s.t, "198.51.100.9"))
}

func serveCollector(t *testing.T, netns *harness.Netns) *collector {
	c := &collector{}
	server := &http.Server{Protocols: &http.Protocols{}, Handler: c}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	for _, address := range []string{":4317", ":4318"} {
		go func(listener net.Listener) { _ = server.Serve(listener) }(netns.Listen(t, address))
	}
	t.Cleanup(func() { _ = server.Close() })
	return c
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	const frame = 5
	if r.Header.Get("Content-Type") == "application/grpc" && len(body) >= frame {
		body = body[frame:]
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		_, _ = w.Write(make([]byte, frame))
	}
	read := otlpSpans
	switch {
	case strings.Contains(r.URL.Path, "LogsService"):
		read = otlpLogs
	case r.Header.Get("Content-Type") == "application/json":
		read = zipkinSpans
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, found := range read(body) {
		found["via"], found["key"] = r.URL.Path, r.Header.Get("X-Key")
		c.all = append(c.all, found)
	}
}

func (r record) with(attributes ...*commonv1.KeyValue) record {
	for _, pair := range attributes {
		r[pair.GetKey()] = pair.GetValue().GetStringValue()
	}
	return r
}

// otlpSpans and otlpLogs have no records for a body that does not decode.
func otlpSpans(body []byte) (records []record) {
	var data tracev1.TracesData
	_ = proto.Unmarshal(body, &data)
	for _, resource := range data.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				records = append(records, record{
					"name": span.GetName(), "trace": hex.EncodeToString(span.GetTraceId()),
					"id": hex.EncodeToString(span.GetSpanId()), "parent": hex.EncodeToString(span.GetParentSpanId()),
				}.with(span.GetAttributes()...).with(resource.GetResource().GetAttributes()...))
			}
		}
	}
	return records
}

func otlpLogs(body []byte) (records []record) {
	var data logsv1.LogsData
	_ = proto.Unmarshal(body, &data)
	for _, resource := range data.GetResourceLogs() {
		for _, scope := range resource.GetScopeLogs() {
			for _, line := range scope.GetLogRecords() {
				records = append(records, record{"body": line.GetBody().GetStringValue()}.with(line.GetAttributes()...))
			}
		}
	}
	return records
}

func zipkinSpans(body []byte) (records []record) {
	var spans []struct {
		TraceID, Name string
		Tags          record
	}
	_ = json.Unmarshal(body, &spans)
	for _, span := range spans {
		span.Tags["trace"], span.Tags["name"] = span.TraceID, span.Name
		records = append(records, span.Tags)
	}
	return records
}

// showsNoSecret takes all that a proxy has written or sent. Each token and query in these tests has the word.
func showsNoSecret(t *testing.T, output string) {
	t.Helper()
	if found := regexp.MustCompile(`.{0,200}hush.{0,40}`).FindString(output); found != "" {
		t.Errorf("a secret is shown: %s", found)
	}
}
