package derive_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

func TestNoRouteIsExemptFromAPatchByItsName(t *testing.T) {
	m := meshtest.New(t, frontDoor, apis(1, 1), patching("a", onFrontDoor, headerPatch),
		`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: door,
  labels: {gateway.networking.k8s.io/gateway-name: door}}, status: {podIP: 10.1.9.1}}`,
		`{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {namespace: shop, name: old},
  spec: {selector: {gateway.networking.k8s.io/gateway-name: door},
    servers: [{port: {number: 81, name: http, protocol: HTTP}, hosts: ["*"]}]}}`,
		`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: shop, name: sly},
  spec: {hosts: ["*"], gateways: [old], http: [{match: [{uri: {prefix: /a}}], route: [{destination: {host: api-0}}]},
    {name: no route, directResponse: {status: 421}}]}}`)
	m.Configure(doorProxy, true)
	table := m.Subscribe(resource.Key{TypeURL: resource.RouteType, Name: "http.81", Proxy: doorProxy}).Delta()
	if !strings.Contains(table, "api-0") || !strings.Contains(table, "x-patched") {
		t.Errorf("the table lacks the route or the patch: %q", table)
	}
}

func TestAPatchOfATCPChainCoversTheConnectionsThatAProviderChecks(t *testing.T) {
	m := meshtest.New(t, shopWaypoint, `{apiVersion: v1, kind: ConfigMap,
  metadata: {namespace: istio-system, name: istio}, data: {mesh:
    "{extensionProviders: [{name: p, envoyExtAuthzGrpc: {service: db.shop.svc.cluster.local, port: 90}}]}"}}`,
		`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: db, labels: {istio.io/use-waypoint: edge}},
  spec: {clusterIP: 10.96.9.1, ports: [{name: tcp, port: 90}]}}`,
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {namespace: shop, name: p},
  spec: {targetRefs: [{kind: Service, name: db}], action: CUSTOM, provider: {name: p},
    rules: [{from: [{source: {ipBlocks: [10.1.0.0/16]}}]}]}}`,
		patching("a", onWaypoint, `{applyTo: NETWORK_FILTER, patch: {operation: INSERT_FIRST, value: {name: guard}},
  match: {listener: {filterChain: {name: "inbound-vip|90|tcp|db.shop.svc.cluster.local"}}}}`))
	var main listenerv3.Listener
	if err := m.WaypointConfig(edge).Listeners["main_internal"].Decode(&main); err != nil {
		t.Fatal(err)
	}
	var first []string
	for _, chain := range main.GetFilterChains() {
		if len(chain.GetFilters()) > 0 {
			first = append(first, chain.GetFilters()[0].GetName())
		}
	}
	if got := strings.Join(first, " "); got != "guard guard" {
		t.Errorf("the chains start with %s", got)
	}
}

// If the cluster lost the other patch too, Envoy would take it, and the guard would get the blame.
func TestAClusterThatIsTriedWithoutAGuardKeepsTheOtherPatches(t *testing.T) {
	merging := func(name, value string) string {
		return patching(name, onFirstAPI, "{applyTo: CLUSTER, patch: {operation: MERGE, value: {"+value+"}}}")
	}
	m := meshtest.New(t, shopWaypoint, apis(1, 1), merging("a", "upstream_bind_config: {freebind: true}"),
		merging("b", "connect_timeout: -1s"))
	var c clusterv3.Cluster
	if err := m.WaypointConfig(edge).Clusters[apiTable].Patched.Without[0]().Decode(&c); err != nil {
		t.Fatal(err)
	}
	if c.GetConnectTimeout().GetSeconds() != -1 || c.GetType() != clusterv3.Cluster_STATIC ||
		c.GetLoadAssignment() != nil || c.GetUpstreamBindConfig() != nil {
		t.Errorf("got %v", &c)
	}
}

func TestAnExtensionCountsForEachFilterThatAsksForIt(t *testing.T) {
	const asking = `, {"applyTo": "HTTP_FILTER", "patch": {"operation": "INSERT_FIRST",
  "value": {"name": "e", "config_discovery": {}}}}`
	for filters, refused := range map[int]bool{1: false, 2: true} {
		object, err := model.NewCustom[networkingapi.EnvoyFilter]([]byte(`{"spec": {"configPatches": [{
  "applyTo": "EXTENSION_CONFIG", "patch": {"operation": "ADD", "value": {"name": "e", "typed_config": {"a": "` +
			strings.Repeat("a", 600<<10) + `"}}}}` + strings.Repeat(asking, filters) + `]}}`))
		if err != nil || strings.Contains(object.Unreadable, "1 MiB") != refused {
			t.Errorf("with %d filters: %v, %q", filters, err, object.Unreadable)
		}
	}
}

func TestOneMoreEnvoyFilterCostsNoMoreThanInProportionToItsSiblings(t *testing.T) {
	var objects []uint64
	for _, count := range []int{20, 200} {
		documents := []string{shopWaypoint, apis(1, 1)}
		for i := range count {
			documents = append(documents, patching(fmt.Sprint("a", i), onFirstAPI, scriptPatch))
		}
		m := meshtest.New(t, documents...)
		object, err := model.NewCustom[networkingapi.EnvoyFilter]([]byte(`{"spec": {
  "targetRefs": [{"kind": "Service", "name": "api-0"}], "configPatches": [{"applyTo": "HTTP_FILTER",
  "patch": {"operation": "INSERT_FIRST", "value": {"name": "another"}}}]}}`))
		if err != nil {
			t.Fatal(err)
		}
		m.EnvoyFilters.Set(model.Key{Namespace: "shop", Name: "b"}, object)
		objects = append(objects, work.Of(func() { m.Graph.Flush() }).Objects)
	}
	if objects[1] > 15*objects[0] {
		t.Errorf("it allocates %d objects among 20, and %d among 200", objects[0], objects[1])
	}
}

func TestEachClosedRouteNamesItsOwnGuard(t *testing.T) {
	guard := func(route string) string {
		return patching("guard-"+route, onFrontDoor, listenerPatch, `{applyTo: HTTP_ROUTE, match: {routeConfiguration:
  {vhost: {route: {name: `+route+`}}}}, patch: {operation: MERGE, value: {request_headers_to_remove: [a]}}}`)
	}
	m := meshtest.New(t, frontDoor, apis(1, 1), guard("a"), guard("b"), `{apiVersion: gateway.networking.k8s.io/v1,
  kind: HTTPRoute, metadata: {namespace: shop, name: r}, spec: {parentRefs: [{name: door}], rules: [
    {name: a, matches: [{path: {value: /a}}], backendRefs: [{name: api-0, port: 80}]},
    {name: b, backendRefs: [{name: api-0, port: 80}]}]}}`)
	m.Configure(doorProxy, true)
	table := m.Subscribe(resource.Key{TypeURL: resource.RouteType, Name: "http.80", Proxy: doorProxy}).Delta()
	got := regexp.MustCompile(`closed by EnvoyFilter shop/guard-.`).FindAllString(table, -1)
	if len(got) != 2 || !strings.HasSuffix(got[0], "-a") || !strings.HasSuffix(got[1], "-b") {
		t.Errorf("got %q", got)
	}
}
