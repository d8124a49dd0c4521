package pilot

import (
	"encoding/json"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

var httpRoutes = schema.GroupVersion(gatewayv1.GroupVersion).WithResource("httproutes")

func TestRoutesAndWaypointPoliciesGetAStatus(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{Env: []string{"PILOT_ENABLE_GATEWAY_API_STATUS=true"}})
	routes := m.Cluster.Dynamic.Resource(httpRoutes).Namespace("shop")
	awaitStatus := func(want string) {
		t.Helper()
		eventually(t, func() error {
			object, err := routes.Get(t.Context(), "cart", metav1.GetOptions{})
			must(t, err)
			text, _ := object.MarshalJSON()
			var route gatewayv1.HTTPRoute
			must(t, json.Unmarshal(text, &route))
			var got string
			for _, parent := range route.Status.Parents {
				got += fmt.Sprintf("[%s by %s:", parent.ParentRef.Name, parent.ControllerName)
				for _, c := range parent.Conditions {
					got += fmt.Sprintf(" %s=%s/%d", c.Reason, c.Status, c.ObservedGeneration)
				}
				got += "]"
			}
			return unless(got == want, "got  %s\nwant %s", got, want)
		})
	}
	route, policy := cartRoute(`[{backendRefs: [{name: vault, namespace: bank, port: 80}]}]`),
		onCart("AuthorizationPolicy", "get", "rules: [{}]")
	objects := []string{shop, harness.Namespace("bank", ""), cartService, policy,
		`{apiVersion: v1, kind: Service, metadata: {name: vault, namespace: bank}, spec: {ports: [{port: 80}]}}`}
	m.Become(t, append(objects, route)...)
	const ours = "[cart by istio.io/gateway-controller: "
	awaitStatus(ours + "Accepted=True/1 RefNotPermitted=False/1 NoWaypoint=False/1]")
	awaitConditions(t, m.Cluster, "get", `\[WaypointAccepted False AncestorNotBound 1 .*\]`)

	_, err := routes.Patch(t.Context(), "cart", types.JSONPatchType,
		[]byte(`[{"op": "add", "path": "/status/parents/0", "value": {"parentRef": {"name": "door"},
  "controllerName": "example.org/other", "conditions": [{"type": "A", "status": "True", "reason": "A", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}]`),
		metav1.PatchOptions{}, "status")
	must(t, err)
	const theirs = "[door by example.org/other: A=True/0]"
	objects = append(objects,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {name: shop, namespace: bank},
  spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}], to: [{group: "", kind: Service}]}}`,
		undeployed("waypoint", "", ""),
		`{apiVersion: v1, kind: Service, metadata: {name: waypoint, namespace: shop}, spec: {ports: [{port: 15008}]}}`)
	m.Become(t, append(objects, route)...)
	awaitStatus(theirs + ours + "Accepted=True/1 ResolvedRefs=True/1 ResolvedWaypoints=True/1]")
	awaitConditions(t, m.Cluster, "get", `\[WaypointAccepted True Accepted 1 Enforced by waypoint shop/waypoint.\]`)

	m.Become(t,
		append(objects,
			`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: cart, namespace: shop}, spec: {parentRefs: [{name: door}]}}`)...)
	awaitStatus(theirs)
}
