package derive_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func featuresOf(m *meshtest.Mesh) (features []string) {
	m.Graph.Read(func(ctx *krt.Context) {
		for _, d := range m.Diagnostics.All(ctx) {
			if d.Feature != "" {
				features = append(features, d.Feature)
			}
		}
	})
	return features
}

func TestADiagnosticNamesTheFeatureThatIsMissing(t *testing.T) {
	object := func(version, kind, spec string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: shop, name: a}, spec: %s}", version,
			kind, spec)
	}
	const networking, security, gateway = "networking.istio.io/v1", "security.istio.io/v1",
		"gateway.networking.k8s.io/v1"
	backendPolicy := object("gateway.networking.x-k8s.io/v1alpha1", "XBackendTrafficPolicy", "{}")
	for want, document := range map[string]string{
		"HTTPRoute with the filter ExternalAuth": routeOn("HTTPRoute", "a", onAPI,
			"{filters: [{type: ExternalAuth}]}"),
		"a CUSTOM policy that ztunnel ignores": object(security, "AuthorizationPolicy",
			"{action: CUSTOM, provider: {name: a}, rules: [{}]}"),
		"Sidecar.networking.istio.io": object(networking, "Sidecar", "{}"),
		"Gateways of the class istio-east-west": object(gateway, "Gateway",
			"{gatewayClassName: istio-east-west, listeners: [{name: a, port: 15008, protocol: HBONE}]}"),
		"XBackendTrafficPolicy": backendPolicy,
		"":                      object(gateway, "UDPRoute", "{parentRefs: ["+onAPI+"]}"),
	} {
		m := meshtest.New(t, shopWaypoint, apis(1, 1), document)
		if got := strings.Join(featuresOf(m), "; "); got != want || !m.Warned("shop/a") {
			t.Errorf("got %q and the warnings %q, want %q", got, m.Warnings, want)
		}
	}
	for _, spec := range []string{
		"{action: AUDIT, rules: [{}]}", "{" + onWaypoint + ", action: CUSTOM, provider: {name: a}, rules: [{}]}",
	} {
		m := meshtest.New(t, shopWaypoint, apis(1, 1), object(security, "AuthorizationPolicy", spec))
		if got := featuresOf(m); got != nil || !m.Warned("shop/a") {
			t.Errorf("%s does as in Istio, but got %q and the warnings %q", spec, got, m.Warnings)
		}
	}
	if got := featuresOf(meshtest.New(t, backendPolicy)); got != nil {
		t.Errorf("with no Gateway, got %q", got)
	}
	if got := featuresOf(meshtest.New(t, frontDoor, backendPolicy)); len(got) != 1 {
		t.Errorf("with an ingress gateway, got %q", got)
	}
}

const (
	frontDoor = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: door},
  spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}}`
	onFrontDoor       = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: door}]"
	selectsFrontDoor  = "selector: {matchLabels: {gateway.networking.k8s.io/gateway-name: door}}"
	allowsOnlyTheCart = "rules: [{to: [{operation: {paths: [/cart]}}]}]"
)

func doorPod(name string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: " + name + ", labels: {pod-template-hash: " +
		name + ", gateway.networking.k8s.io/gateway-name: door}}, spec: {nodeName: node, serviceAccountName: " +
		"door-istio}, status: {phase: Running, podIP: 10.0.0.1}}"
}

func securityObject(kind, namespace, name, spec string) string {
	return fmt.Sprintf("{apiVersion: security.istio.io/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}",
		kind, namespace, name, spec)
}

func TestAPolicyAtAGatewayHasTheConditionThatIstiodGivesIt(t *testing.T) {
	for _, c := range []struct{ namespace, attachment, condition string }{
		{"shop", onFrontDoor + ", ", "WaypointAccepted"},
		{"shop", selectsFrontDoor + ", ", "ZtunnelAccepted"},
		{"shop", "", "ZtunnelAccepted"},
		{"istio-system", selectsFrontDoor + ", ", "ZtunnelAccepted"},
	} {
		m := meshtest.New(t, frontDoor, doorPod("one"),
			securityObject("AuthorizationPolicy", c.namespace, "a", c.attachment+allowsOnlyTheCart))
		want := []diag.Condition{{
			Status:  diag.Status{Type: c.condition, Holds: true, Reason: "Accepted"},
			Message: "Enforced by gateway shop/door.",
		}}
		m.Graph.Read(func(ctx *krt.Context) {
			list, _ := m.Diagnostics.AuthorizationPolicies.Fetch(ctx, model.Key{Namespace: c.namespace, Name: "a"})
			if got := diag.Conditions(list); !slices.Equal(got, want) {
				t.Errorf("%+v: got %+v", c, got)
			}
		})
		if got := featuresOf(m); got != nil || m.Warnings != nil {
			t.Errorf("%+v: got the features %q and the warnings %q", c, got, m.Warnings)
		}
	}
}

// analyze takes a Secret that is not among some files to be elsewhere, so its cases cannot show this.
func TestAListenerNamesTheSecretThatIsMissing(t *testing.T) {
	m := meshtest.New(t, strings.Replace(frontDoor, "HTTP}", "HTTPS, tls: {certificateRefs: [{name: gone}]}}", 1))
	if !m.Warned("Gateway shop/door: Listener http refuses every connection, because Secret shop/gone does not exist") {
		t.Errorf("got %q", m.Warnings)
	}
}

// The webhook sees one object, so it cannot tell whether that selects a gateway.
func TestStandaloneAllowsForAGateway(t *testing.T) {
	mesh, err := config.ParseMesh("")
	check(t, err)
	for kind, spec := range map[string]string{
		"AuthorizationPolicy": allowsOnlyTheCart, "RequestAuthentication": "jwtRules: [{issuer: a}]",
	} {
		object := objectsOf(t, securityObject(kind, "shop", "a", selectsFrontDoor+", "+spec))[0]
		got := derive.Standalone(model.DefaultInstall(), policy.Options{}, *mesh, object.Set)
		if len(got) != 1 ||
			!strings.Contains(got[0].Message, "An ingress gateway that it applies to is the exception") {
			t.Errorf("%s: got %v", kind, got)
		}
	}
}

func TestAWarningIsGivenOnceWhileItHolds(t *testing.T) {
	route := routeOn("HTTPRoute", "r", onAPI+", {group: '', kind: Service, name: api-1}",
		"{backendRefs: [{name: absent, port: 80}]}")
	m := meshtest.New(t, shopWaypoint, apis(2, 1), route)
	m.Become(shopWaypoint, apis(3, 1), route)
	if len(m.Warnings) != 1 {
		t.Fatalf("two parents and another Service gave %q", m.Warnings)
	}
	m.Become(shopWaypoint, apis(2, 1))
	m.Become(shopWaypoint, apis(2, 1), route)
	if len(m.Warnings) != 2 {
		t.Errorf("a fault that came back gave %q", m.Warnings)
	}
}

func TestStandaloneLeavesOutWhatDependsOnOtherObjects(t *testing.T) {
	mesh, err := config.ParseMesh("discoverySelectors: [{matchLabels: {mesh: yes-please}}]")
	check(t, err)
	idle := objectsOf(t,
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {namespace: shop, name: a},
  spec: {`+onWaypoint+`, action: CUSTOM, provider: {name: absent}, rules: [{to: [{operation: {paths: [a]}}]}]}}`)[0]
	got := derive.Standalone(model.DefaultInstall(), policy.Options{}, *mesh, idle.Set)
	if len(got) != 1 || !strings.Contains(got[0].Message, "never matches") || got[0].Object != idle.ID {
		t.Errorf("got %v, want nothing about the Gateway or the provider that is absent", got)
	}
}

func TestARouteThatIsNotServedStillNamesWhatIsMissing(t *testing.T) {
	filters := "{filters: [{type: ExternalAuth}]}, {filters: [{type: ExtensionRef, extensionRef: {kind: A, name: a}}]}"
	backends := "{backendRefs: [{name: gone, port: 80}]}, {backendRefs: [{namespace: bank, name: vault, port: 80}]}"
	m := meshtest.New(t, apis(1, 1), routeOn("HTTPRoute", "a", onAPI, filters+", "+backends),
		routeOn("GRPCRoute", "a", onAPI, "{}"))
	if got := featuresOf(m); len(got) != 3 || !m.Warned("no gone.shop") || !m.Warned("No ReferenceGrant") {
		t.Errorf("got %q and the warnings %q", got, m.Warnings)
	}
}

func TestIstiosClassStopsATakeoverUnderAnyControllerName(t *testing.T) {
	m := meshtest.New(t, strings.Replace(shopWaypoint, "istio-waypoint", "istio", 1),
		"{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: istio}, spec: "+
			"{controllerName: example.com/istio}}")
	if got := featuresOf(m); !slices.Equal(got, []string{"Gateways of the class istio"}) {
		t.Errorf("got %q", got)
	}
}

func TestAWaypointWhoseNamespaceLeavesTheMeshAdmitsNothing(t *testing.T) {
	for label, hosts := range map[string]int{"in": 1, "out": 0} {
		m := meshtest.New(t, shopWaypoint,
			"{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {mesh: "+label+"}}}",
			"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio}, "+
				"data: {mesh: 'discoverySelectors: [{matchLabels: {mesh: in}}]'}}")
		var table routev3.RouteConfiguration
		check(t, m.Subscribe(waypointKey("direct")).Decode(&table))
		if len(table.GetVirtualHosts()) != hosts {
			t.Errorf("%s: the table for workloads has %d virtual hosts", label, len(table.GetVirtualHosts()))
		}
	}
}
