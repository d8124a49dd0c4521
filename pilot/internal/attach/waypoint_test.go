package attach_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
)

func gateway(namespace, name, labels, from string) string {
	return fmt.Sprintf(
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: %s, name: %s, labels: {%s}}, status: {addresses: [{value: 10.96.0.9}]},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE, allowedRoutes: {namespaces: {from: %s}}}]}}`, namespace, name, labels, from)
}

// What ztunnel is sent is held to istiod's answers by the conformance cases. This is what users are told.
func TestDiagnosticsOfAnEntry(t *testing.T) {
	const use, elsewhere = "istio.io/use-waypoint: ", ", istio.io/use-waypoint-namespace: bank"
	for _, c := range []struct {
		host, labels, endpoint, want string
		severity                     diag.Severity
	}{
		{"db", "", "", "", diag.None},
		{"db", use + "none", "", "", diag.None},
		{"db", use + "main", "", "WaypointAccepted", diag.None},
		{"db", use + "main, istio.io/use-waypoint-canary: absent", "", "WaypointAccepted", diag.Warning},
		{"db", use + "absent", "", "WaypointIsNotReady", diag.Error},
		{"db", use + "pods", "", "UnsupportedTrafficType", diag.Error},
		{"db", use + "closed" + elsewhere, "", "AttachmentDenied", diag.Error},
		{"db", use + "open" + elsewhere, "", "CrossNamespaceWaypointForbidden", diag.Error},
		{"db", "", use + "main", "UnsupportedTrafficType", diag.Error},
		{"'*.db'", "", "", "NoWaypointForWildcardService", diag.Warning},
		{"'*.db'", use + "main", "", "WaypointAccepted", diag.None},
	} {
		m := meshtest.New(t, gateway("shop", "main", "", "Same"),
			gateway("shop", "pods", "istio.io/waypoint-for: workload", "Same"),
			gateway("bank", "closed", "", "Same"), gateway("bank", "open", "", "All"),
			"{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
			`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio}, data: {mesh: "serviceEntryVisibility: {defaultVisibility: NAMESPACE}"}}`,
			fmt.Sprintf(
				`{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {namespace: shop, name: db, labels: {%s}},
  spec: {hosts: [%s], addresses: [198.51.100.1], ports: [{name: tcp, number: 1}], resolution: STATIC,
    endpoints: [{address: 192.0.2.1, labels: {%s}}]}}`, c.labels, c.host,
				c.endpoint))
		var reasons []string
		var severity diag.Severity
		for _, d := range m.Of(m.Diagnostics.ServiceEntries, "shop", "db")[2:] { // Past acceptance and visibility.
			reasons, severity = append(reasons, d.Status.Reason), max(severity, d.Severity)
		}
		if got := strings.TrimSpace(strings.Join(reasons, " ")); got != c.want || severity != c.severity {
			t.Errorf("%+v: got %q at severity %d", c, got, severity)
		}
	}
}

func TestANamespaceIsWarnedOfOnlyWhatIsWrong(t *testing.T) {
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio.io/use-waypoint: main}}}"
	m := meshtest.New(t, namespace, gateway("shop", "main", "", "Same"))
	if len(m.Warnings) > 0 {
		t.Errorf("a waypoint for services alone gave %q", m.Warnings)
	}
	m.Become(namespace, gateway("shop", "other", "istio.io/waypoint-for: services", "Same"))
	if !m.Warned("Namespace shop", "shop/main does not exist") || !m.Warned("Gateway shop/other", `"services" is not`) {
		t.Errorf("got %q", m.Warnings)
	}
}
