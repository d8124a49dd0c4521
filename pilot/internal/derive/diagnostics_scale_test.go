package derive_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Each shape has two lists of one length, and every item of the first is wrong about the second.
func TestDiagnosticsCostNoMoreThanTheirObjects(t *testing.T) {
	security := func(kind, name, spec string) string {
		return fmt.Sprintf("{apiVersion: security.istio.io/v1, kind: %s, metadata: {namespace: shop, name: %s}, "+
			"spec: {targetRefs: [{kind: Service, name: api-0}], %s}}", kind, name, spec)
	}
	const issuer = "{issuer: i#, jwksUri: 'https://id.example.com'}"
	for name, shape := range map[string]func(n int) []string{
		"principals and issuers": func(n int) []string {
			return []string{
				apis(1, 1), security("RequestAuthentication", "a", "jwtRules: ["+times(n, ", ", issuer)+"]"),
				security("AuthorizationPolicy", "a",
					"rules: [{from: [{source: {requestPrincipals: ["+times(n, ", ", "z/#")+"]}}]}]"),
			}
		},
		"policies and authentications": func(n int) []string {
			objects := []string{apis(1, 1)}
			for i := range n {
				objects = append(objects,
					security("RequestAuthentication", fmt.Sprint("a", i),
						"jwtRules: ["+strings.ReplaceAll(issuer, "#", fmt.Sprint(i))+"]"),
					security("AuthorizationPolicy", fmt.Sprint("a", i),
						"rules: [{from: [{source: {requestPrincipals: [z/z]}}]}]"))
			}
			return objects
		},
		"ports and other ports": func(n int) []string {
			return []string{
				"{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: api-0, labels: " +
					"{istio.io/use-waypoint: edge}}, spec: {clusterIP: 10.96.1.1, ports: [" +
					times(n, ", ", "{name: p#, port: 1#}") + "]}}",
				security("AuthorizationPolicy", "a",
					"rules: [{to: [{operation: {ports: ["+times(n, ", ", "'50#'")+"]}}]}]"),
			}
		},
	} {
		var costs []uint64
		for _, n := range []int{200, 800} {
			objects := append(shape(n), shopWaypoint)
			var m *meshtest.Mesh
			costs = append(costs, work.Of(func() { m = meshtest.New(t, objects...) }).Bytes)
			if m.Warned("is not enforced") {
				t.Fatalf("%s: the policies have no waypoint: %q", name, m.Warnings[0])
			}
		}
		if costs[1] > 5*costs[0] {
			t.Errorf("%s: four times the input took %d bytes, against %d", name, costs[1], costs[0])
		}
	}
}

// Every route skips a waypoint's policy, and so has a diagnostic that depends on the objects that change here.
func TestAChangeBesideManyRoutesOnAGatewayCostsNoMoreThanBesideFew(t *testing.T) {
	route := func(name string) string {
		return "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: shop, name: " + name +
			"}, spec: {parentRefs: [{name: door}], hostnames: [" + name + ".example.com], rules: [{backendRefs: " +
			"[{name: api-0, port: 80}]}]}}"
	}
	policy := func(name, attachment string) string {
		return securityObject("AuthorizationPolicy", "shop", name, attachment+", "+allowsOnlyTheCart)
	}
	changes := []string{route("more"), doorPod("two"), policy("b", onWaypoint), policy("c", onFrontDoor)}
	var costs [][]uint64
	for _, n := range []int{100, 2000} {
		m := meshtest.New(t, shopWaypoint, apis(1, 1), frontDoor, doorPod("one"), policy("a", onWaypoint),
			times(n, "\n---\n", route("r-#")))
		m.Graph.Read(func(ctx *krt.Context) {
			if got := len(m.Diagnostics.All(ctx)); got != n {
				t.Fatalf("%d routes have %d diagnostics", n, got)
			}
		})
		var each []uint64
		for _, change := range changes {
			objects := objectsOf(t, change)
			each = append(each, work.Of(func() { apply(m, objects) }).Objects)
		}
		costs = append(costs, each)
	}
	for i, change := range changes {
		if costs[1][i] > 2*costs[0][i] {
			t.Errorf("%d allocations, against %d beside few routes, for %s", costs[1][i], costs[0][i], change)
		}
	}
}
