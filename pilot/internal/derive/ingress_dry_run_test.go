package derive_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

func TestASharedPortHasTheDryRunsOfItsNewerGateway(t *testing.T) {
	documents := []string{`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: own}, spec: {
  clusterIP: 10.96.9.1, selector: {gateway.networking.k8s.io/gateway-name: door}, ports: [{name: http, port: 80}]}}`,
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy,
  metadata: {namespace: shop, name: try, annotations: {istio.io/dry-run: "true"}}, spec: {action: CUSTOM,
  provider: {name: sso}, rules: [{}], targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: b}]}}`}
	for _, name := range []string{"a", "b"} {
		documents = append(documents, fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway,
  metadata: {namespace: shop, name: %s}, spec: {gatewayClassName: istio,
    addresses: [{type: Hostname, value: own.shop.svc.cluster.local}],
    listeners: [{name: http, port: 80, protocol: HTTP, hostname: %[1]s.example.com}]}}`, name))
	}
	m := meshtest.New(t, documents...)
	m.Configure(doorProxy, true)
	m.Graph.Flush()
	listener := m.Owned[resource.Key{TypeURL: resource.ListenerType, Name: "0.0.0.0_80", Proxy: doorProxy}]
	if listener == nil || !strings.Contains(listener.Delta(), "CUSTOM") {
		t.Error("the port has no filter for the dry runs of CUSTOM policies")
	}
}
