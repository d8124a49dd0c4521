package traffic

import (
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

func TestPreviewNamesTheRealFlowsThatAChangeRefuses(t *testing.T) {
	lines := []string{
		arrives("edge-istio", "web", ""), calls("web", "cart", ""), calls("web", "cart-v2", ""),
		calls("job", "cart", ""),
		callsPod("cart", "stock"), request("web", "GET", "/a"), request("web", "POST", "/b"), tunnels("stock"),
		plaintext("legacy", "stock", ""), calls("web", "stock", notAllowed),
	}
	deny := func(rule string) string { return "action: DENY, rules: [{" + rule + "}]" }
	for name, c := range map[string]struct{ apply, remove, want string }{
		"STRICT":                 {apply: strict, want: "legacy>svc/stock:80 x1"},
		"a flow that nobody has": {apply: policy("a", onPods("web")+deny("from: [{source: {principals: [@cart]}}]"))},
		"a caller that has gone": {
			apply: policy("a", deny("from: [{source: {principals: [@job]}}]")), want: "job>svc/cart:80 x1",
		},
		"one version": {
			apply: policy("a", "selector: {matchLabels: {version: v2}}"),
			want:  "job>svc/cart:80 x1, web>svc/cart:80 x2",
		},
		"a method": {
			apply: policy("a", onCatalog+deny("to: [{operation: {methods: [POST]}}]")),
			want:  "stock>svc/catalog:80 x1 if the method is POST, web>svc/catalog:80 POST /b x1",
		},
		"the waypoint's own identity": {
			apply: policy("a", onPods("catalog")+"rules: [{from: [{source: {principals: [@web, @stock]}}]}]"),
			want:  "stock>svc/catalog:80 x1, web>svc/catalog:80 GET /a x1, web>svc/catalog:80 POST /b x1",
		},
		"a route": {
			remove: "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web}}",
			want:   "unknown>edge-istio:80 x1, edge-istio>svc/web:80 x1",
		},
		"a gateway, which logs no request": {
			apply: policy("a", "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]"),
			want:  "unknown>edge-istio:80 x1",
		},
		"a Service, which a call to a pod does not need": {
			remove: "{apiVersion: v1, kind: Service, metadata: {name: stock}}", want: "legacy>svc/stock:80 x1",
		},
	} {
		m := open(t)
		var apply, remove []string
		if c.apply != "" {
			apply = []string{write(t, c.apply)}
		} else {
			remove = []string{write(t, c.remove)}
		}
		if err := m.Change(t.Context(), apply, remove); err != nil {
			t.Fatal(err)
		}
		impact := m.Impact(flowsOf(t, m, lines...))
		var got []string
		for _, b := range impact.Broken {
			got = append(got, squeezed(strings.TrimSuffix(
				fmt.Sprintf("%s>%s %s x%d if %s", b.Caller.Name, b.Target(), b.Request, b.Count, b.When), " if ")))
		}
		if strings.Join(got, ", ") != c.want || impact.Judged != 9 || impact.Unjudged != nil {
			t.Errorf("%s: got %q, want %q\n%s", name, got, c.want, explain.Impact(impact))
		}
	}
}

func TestPlaintextCountsUntilItsCallerHasJoinedAndCalledAgain(t *testing.T) {
	counter := strings.Replace(counted(flow.OpenedMetric, "legacy", "cart", "reporter=destination"+of("cart"), 1),
		"mutual_tls", "unknown", 1)
	later := strings.NewReplacer(second, "2026-08-20T10:00:00").Replace
	for name, c := range map[string]struct {
		lines  []string
		broken int
	}{
		"mTLS since":         {[]string{plaintext("web", "cart", ""), later(calls("web", "cart", ""))}, 0},
		"plaintext since":    {[]string{later(plaintext("web", "cart", "")), calls("web", "cart", "")}, 1},
		"both at once":       {[]string{plaintext("web", "cart", ""), calls("web", "cart", "")}, 1},
		"a pod is still out": {[]string{counter, later(calls("legacy", "cart", ""))}, 1},
	} {
		m := open(t)
		if err := m.Change(t.Context(), []string{write(t, strict)}, nil); err != nil {
			t.Fatal(err)
		}
		impact := m.Impact(flowsOf(t, m, c.lines...))
		if n := len(slices.DeleteFunc(impact.Broken, func(b flow.Break) bool {
			return b.Transport != report.Plaintext
		})); n != c.broken {
			t.Errorf("%s: %d plaintext flows break", name, n)
		}
	}
}

// impactOf tries the calls of some lines on a change.
func impactOf(t *testing.T, existing []string, change string, lines ...string) *flow.Impact {
	m := open(t, existing...)
	if err := m.Change(t.Context(), []string{write(t, change)}, nil); err != nil {
		t.Fatal(err)
	}
	return m.Impact(flowsOf(t, m, lines...))
}

func TestPreviewStandsInForTheCallsToAnHTTPSGateway(t *testing.T) {
	secure := []string{`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: tls},
  spec: {gatewayClassName: istio, listeners: [{name: idle, port: 80, protocol: HTTP},
    {name: https, port: 443, protocol: HTTPS, hostname: shop.example, tls: {certificateRefs: [{name: shop}]}}]}}`,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: tls},
  spec: {parentRefs: [{name: tls, sectionName: https}], rules: [{backendRefs: [{name: web, port: 80}]}]}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: tls, labels: {gateway.networking.k8s.io/gateway-name: tls}},
  spec: {nodeName: node1, serviceAccountName: tls-istio},
  status: {phase: Running, podIP: 10.1.1.1, conditions: [{type: Ready, status: "True"}]}}`, tlsSecret(t),
	}
	const onGateway = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: tls}]"
	for spec, want := range map[string]string{onPods("stock"): "[]", onGateway: "[pod/tls.shop:443]"} {
		impact, got := impactOf(t, secure, policy("a", spec), calls("web", "cart", "")), []string{}
		for _, b := range impact.Broken {
			got = append(got, b.Target())
		}
		if fmt.Sprint(got) != want || impact.Unjudged != nil {
			t.Errorf("%s: %s", spec, explain.Impact(impact))
		}
	}
}

func tlsSecret(t *testing.T) string {
	files, err := pki.NewRoot(pkix.Name{CommonName: "shop.example"})
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: shop}, type: kubernetes.io/tls, "+
		"stringData: {tls.crt: %q, tls.key: %q}}", files[pki.CertFile], files[pki.KeyFile])
}

func TestPreviewTriesAWaypointsOwnHopIfAnEndpointRefusesItAlready(t *testing.T) {
	existing := []string{`{apiVersion: v1, kind: Pod, metadata: {name: v3, labels: {app: catalog, version: v3},
  annotations: {ambient.istio.io/redirection: enabled}},
  spec: {nodeName: node1}, status: {phase: Running, podIP: 10.1.1.1, conditions: [{type: Ready, status: "True"}]}}`,
		policy("v3", "selector: {matchLabels: {version: v3}}")}
	impact := impactOf(t, existing, policy("a", onPods("catalog")), tunnels("web"), arrives("waypoint", "catalog", ""))
	if len(impact.Broken) != 1 {
		t.Error(explain.Impact(impact))
	}
}

func TestPreviewTriesEachEndpointThatACallHasReached(t *testing.T) {
	m := open(t, `{apiVersion: v1, kind: Pod, metadata: {name: v3, labels: {app: cart, version: v3},
  annotations: {ambient.istio.io/redirection: enabled}},
  spec: {nodeName: node1}, status: {phase: Running, podIP: 10.1.1.1, conditions: [{type: Ready, status: "True"}]}}`,
		policy("v3", "selector: {matchLabels: {version: v3}}"))
	for _, version := range []string{"v1", "v2"} {
		change := policy("a", "selector: {matchLabels: {app: cart, version: "+version+"}}")
		if err := m.Change(t.Context(), []string{write(t, change)}, nil); err != nil {
			t.Fatal(err)
		}
		impact := m.Impact(flowsOf(t, m, calls("web", "cart", ""), calls("web", "cart-v2", "")))
		if len(impact.Broken) != 1 {
			t.Errorf("%s: %s", version, explain.Impact(impact))
		}
	}
}
