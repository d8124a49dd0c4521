package pilot

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	prommodel "github.com/prometheus/common/model"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// metricsOn is a Telemetry object for a Service or a Gateway in shop.
func metricsOn(kind, name, metrics string) string {
	group := map[string]string{"Gateway": "gateway.networking.k8s.io"}[kind]
	return fmt.Sprintf(`{apiVersion: telemetry.istio.io/v1, kind: Telemetry, metadata: {name: %s, namespace: shop},
  spec: {targetRefs: [{group: %q, kind: %s, name: %[1]s}], metrics: [%[4]s]}}`, name, group, kind, metrics)
}

// labelSet reads "name=value name=value".
func labelSet(text string) map[string]string {
	labels := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		labels[name] = value
	}
	return labels
}

// workloadLabels has the labels of one end of a call. Its app is also its service account.
func workloadLabels(side, workload, app, version string) string {
	return strings.ReplaceAll(fmt.Sprintf(` @workload=%s @workload_namespace=shop @cluster=Kubernetes
  @principal=spiffe://cluster.local/ns/shop/sa/%s @app=%[2]s @canonical_service=%[2]s
  @version=%s @canonical_revision=%[3]s `, workload, app, version), "@", side+"_")
}

func serviceLabels(name string) string {
	return fmt.Sprintf(` destination_service=%s.shop.svc.cluster.local destination_service_name=%[1]s
  destination_service_namespace=shop `, name)
}

// seriesOf reads those of a counter that have some labels, as strictly as Prometheus would. A label that is absent
// counts as empty.
func seriesOf(t testing.TB, envoy *harness.Envoy, name, labels string) (found []harness.Sample) {
	t.Helper()
	page, err := envoy.Get("/stats/prometheus?filter=" + strings.NewReplacer("envoy_", "", "_", ".").Replace(name))
	must(t, err)
	parser := expfmt.NewTextParser(prommodel.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	must(t, err)
	for _, series := range families[name].GetMetric() {
		s := harness.Sample{Labels: map[string]string{}, Value: series.GetCounter().GetValue()}
		for _, label := range series.GetLabel() {
			s.Labels[label.GetName()] = label.GetValue()
		}
		matches := true
		for name, value := range labelSet(labels) {
			matches = matches && s.Labels[name] == value
		}
		if matches {
			found = append(found, s)
		}
	}
	return found
}

// counts waits until the series of a counter that have some labels add up to a number.
func counts(t testing.TB, envoy *harness.Envoy, name, labels string, want float64) {
	t.Helper()
	eventually(t, func() error {
		var sum float64
		for _, s := range seriesOf(t, envoy, name, labels) {
			sum += s.Value
		}
		if sum == want {
			return nil
		}
		return fmt.Errorf("%s{%s} is %v, want %v, among %v", name, labels, sum, want, seriesOf(t, envoy, name, ""))
	})
}

// ownTunnels is a caller that has a certificate of the mesh and writes its own baggage, on one connection.
type ownTunnels struct {
	t    *testing.T
	conn *http.ClientConn
}

func (e *edge) tunnelsAs(pod string) ownTunnels {
	certificate := harness.WorkloadCertificate(e.t,
		harness.EnvoyOptions{Plane: e.Plane, Roots: e.Roots, Token: e.Token("shop", pod, pod)})
	// The waypoint's certificate has no hostname to check.
	transport := e.outside.HTTPClient(true).Transport.(*http.Transport)
	transport.TLSClientConfig = &tls.Config{Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true}
	transport.Protocols.SetHTTP2(true)
	conn, err := transport.NewClientConn(e.t.Context(), "https", e.Envoy.Netns.IP+":15008")
	must(e.t, err)
	e.t.Cleanup(func() { _ = conn.Close() })
	return ownTunnels{e.t, conn}
}

// get opens a tunnel, and sends a request for each of some headers.
func (o ownTunnels) get(address, baggage string, headers ...string) {
	o.t.Helper()
	body, requests := io.Pipe()
	defer requests.Close()
	tunnel, err := o.conn.RoundTrip(&http.Request{
		Method: http.MethodConnect, URL: &url.URL{Scheme: "https", Host: address},
		Header: http.Header{"Baggage": {baggage}}, Body: body,
	})
	must(o.t, err)
	defer tunnel.Body.Close()
	replies := bufio.NewReader(tunnel.Body)
	for _, header := range headers {
		_, err := io.WriteString(requests, "GET /moved HTTP/1.1\r\nHost: cart\r\n"+header+"\r\n\r\n")
		must(o.t, err)
		reply, err := http.ReadResponse(replies, nil)
		must(o.t, err)
		must(o.t, reply.Body.Close())
	}
}
