package derive_test

import (
	"fmt"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	onFirstAPI  = "targetRefs: [{kind: Service, name: api-0}]"
	scriptPatch = "{applyTo: HTTP_FILTER, patch: {operation: INSERT_FIRST, value: {name: script}}}"
	headerPatch = "{applyTo: VIRTUAL_HOST, patch: {operation: MERGE, value: " +
		"{response_headers_to_add: [{header: {key: x-patched, value: a}}]}}}"
	listenerPatch = "{applyTo: LISTENER, patch: {operation: ADD, value: {name: more}}}"
)

var doorProxy = ir.Proxy{
	Namespace: "shop", Name: "door", Ingress: true, IPv4: true,
	Labels: krt.NewLabels(map[string]string{"gateway.networking.k8s.io/gateway-name": "door"}),
}

func patching(name, on string, patches ...string) string {
	return fmt.Sprintf("{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, "+
		"metadata: {namespace: shop, name: %s}, spec: {%s, configPatches: [%s]}}", name, on,
		strings.Join(patches, ", "))
}

// closedServices lists those that have a closed chain at the waypoint.
func closedServices(t *testing.T, m *meshtest.Mesh) (closed string) {
	t.Helper()
	var main listenerv3.Listener
	if err := m.WaypointConfig(edge).Listeners["main_internal"].Decode(&main); err != nil {
		t.Fatal(err)
	}
	for _, chain := range main.GetFilterChains() {
		parts := strings.Split(strings.TrimSuffix(chain.GetName(), "|EnvoyFilter shop/a"), "/")
		if len(chain.GetFilters()) == 0 && len(parts) == 5 {
			closed += parts[3][:5] + " "
		}
	}
	return closed
}

func TestAnEnvoyFilterAppliesWholeOrClosesWhatItGuards(t *testing.T) {
	for _, c := range []struct {
		filter string
		// closed lists the services whose HTTP chains close. The table has the header if patched is set.
		closed           string
		patched, lacking bool
	}{
		{patching("a", onFirstAPI, scriptPatch, headerPatch), "", true, false},
		{patching("a", onWaypoint, headerPatch, listenerPatch), "", false, true},
		{patching("a", onFirstAPI, headerPatch, listenerPatch), "", false, false},
		{patching("a", onFirstAPI, scriptPatch, headerPatch, listenerPatch), "api-0 ", false, true},
		{patching("a", onWaypoint, scriptPatch, listenerPatch), "api-0 api-1 ", false, true},
		{patching("a", onFirstAPI, "{applyTo: LISTENER_FILTER, patch: {operation: ADD, value: {name: a}}}"),
			"api-0 ", false, true},
		{patching("a", onFirstAPI, strings.Replace(headerPatch, "value: a", "value: "+strings.Repeat("a", 17<<10), 1)),
			"", false, false},
		{patching("a", onFirstAPI, scriptPatch,
			strings.Replace(headerPatch, "value: a", "value: "+strings.Repeat("a", 17<<10), 1)), "api-0 ", false, true},
	} {
		m := meshtest.New(t, shopWaypoint, apis(2, 1), c.filter)
		config, closed := m.WaypointConfig(edge), closedServices(t, m)
		patched := strings.Contains(config.Routes[apiTable].Delta(), "x-patched")
		if features := featuresOf(m); closed != c.closed || patched != c.patched || (features != nil) != c.lacking {
			t.Errorf("%.300s: closed %q, patched %t, lacking %q", c.filter, closed, patched, features)
		}
		for key := range m.Owned {
			if key.Proxy.Foreseen {
				t.Fatalf("%s was published for a foreseen proxy", key.Name)
			}
		}
	}
}

// The API server stores this value, and protobuf can write it but not read it back.
func TestAStoredPatchThatNestsTooDeeplyClosesItsService(t *testing.T) {
	object, err := model.NewCustom[networkingapi.EnvoyFilter]([]byte(`{"spec": {
  "targetRefs": [{"kind": "Service", "name": "api-0"}], "configPatches": [{"applyTo": "ROUTE_CONFIGURATION",
  "patch": {"operation": "MERGE", "value": {"metadata": {"filter_metadata": {"a": {"b": ` +
		strings.Repeat("[", 6000) + strings.Repeat("]", 6000) + `}}}}}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	m := meshtest.New(t, shopWaypoint, apis(2, 1))
	m.EnvoyFilters.Set(model.Key{Namespace: "shop", Name: "a"}, object)
	m.Graph.Flush()
	if closed := closedServices(t, m); closed != "api-0 " || !strings.Contains(object.Unreadable, "100 levels") {
		t.Errorf("closed %q, because of %q", closed, object.Unreadable)
	}
}

func TestAVirtualHostThatIsNotAddedClosesThoseThatWouldGetItsRequests(t *testing.T) {
	const adding = "{applyTo: VIRTUAL_HOST, patch: {operation: ADD, value: {name: admin, " +
		"domains: [admin.example.com], routes: [{match: {prefix: /}, direct_response: {status: 403}}]}}}"
	m := meshtest.New(t)
	m.Configure(doorProxy, true)
	table := func(filter string) *resource.Resource {
		m.Become(filter, frontDoor, apis(1, 1), `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute,
  metadata: {namespace: shop, name: r}, spec: {parentRefs: [{name: door}],
  hostnames: ["*.example.com", www.example.com], rules: [{backendRefs: [{name: api-0, port: 80}]}]}}`)
		return m.Subscribe(resource.Key{TypeURL: resource.RouteType, Name: "http.80", Proxy: doorProxy})
	}
	applied, taking := table(patching("a", onFrontDoor, adding)), strings.Replace(adding, "admin.", "WWW.", 1)
	taken := table(patching("a", onFrontDoor, taking))
	for _, c := range []struct {
		what  string
		table *resource.Resource
		want  string
	}{
		{"applied", applied, "map[*.example.com:0 admin.example.com:403 www.example.com:0]"},
		{"refused", applied.Patched.Without[0](), "map[*.example.com:503 www.example.com:0]"},
		{"failed", table(patching("a", onFrontDoor, adding, listenerPatch)),
			"map[*.example.com:503 www.example.com:0]"},
		{"applied for a route's hostname", taken, "map[*.example.com:0 WWW.example.com:403]"},
		{"refused for that", taken.Patched.Without[0](), "map[*.example.com:503 www.example.com:503]"},
		{"failed for that", table(patching("a", onFrontDoor, taking, listenerPatch)),
			"map[*.example.com:503 www.example.com:503]"},
	} {
		var out routev3.RouteConfiguration
		if err := c.table.Decode(&out); err != nil {
			t.Fatal(err)
		}
		answers := map[string]uint32{}
		for _, host := range out.GetVirtualHosts() {
			if domain := host.GetDomains()[0]; domain != "*" {
				if _, twice := answers[domain]; twice {
					t.Errorf("%s: the table has %s twice", c.what, domain)
				}
				answers[domain] = host.GetRoutes()[0].GetDirectResponse().GetStatus()
			}
		}
		if got := fmt.Sprint(answers); got != c.want {
			t.Errorf("%s: got %s, want %s", c.what, got, c.want)
		}
	}
}

func TestALargePatchedTableTellsWhatHasChanged(t *testing.T) {
	routes := func(path string) string {
		return times(600, "\n---\n", `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute,
  metadata: {namespace: shop, name: r-#}, spec: {parentRefs: [{name: door}], hostnames: [h-#.example.com],
  rules: [{matches: [{path: {value: `+path+`}}], backendRefs: [{name: api-0, port: 80}]}]}}`)
	}
	m := meshtest.New(t)
	m.Configure(doorProxy, true)
	table := func(path string, filters ...string) *resource.Resource {
		m.Become(append(filters, frontDoor, apis(1, 1), routes(path))...)
		return m.Subscribe(resource.Key{TypeURL: resource.RouteType, Name: "http.80", Proxy: doorProxy})
	}
	headers := func(r *resource.Resource) (count int) {
		var response discoveryv3.DeltaDiscoveryResponse
		var out routev3.RouteConfiguration
		if err := proto.Unmarshal([]byte(r.Delta()), &response); err != nil || r.Parts() == nil ||
			response.GetResources()[0].GetVersion() != r.Version || r.Decode(&out) != nil {
			t.Fatalf("%s is not framed as a large table: %v", r.Version, err)
		}
		for _, host := range out.GetVirtualHosts() {
			count += len(host.GetResponseHeadersToAdd())
		}
		return count / len(out.GetVirtualHosts())
	}
	a, b := patching("a", onFrontDoor, headerPatch), patching("b", onFrontDoor, headerPatch, headerPatch)
	plain, one, both, moved := table("/a"), table("/a", a), table("/a", a, b), table("/b", a, b)
	if plain.Patched != nil || headers(plain) != 0 || headers(one) != 1 || headers(both) != 3 {
		t.Errorf("the hosts have %d, %d and %d headers", headers(plain), headers(one), headers(both))
	}
	for i, want := range []int{2, 1, 0} {
		if got := headers(both.Patched.Without[i]()); got != want {
			t.Errorf("fallback %d has %d headers for each host, want %d", i, got, want)
		}
	}
	for _, c := range []struct {
		now, held *resource.Resource
		want      string
	}{
		{one, plain, "[0] true"}, {both, one, "[1] true"}, {both, plain, "[0 1] false"}, {moved, one, "[1] false"},
		{moved, both, "[] false"}, {both, both.Patched.Without[0](), "[0] true"},
		{table("/a", b), one, "[0] false"},
		{table("/a", patching("a", onFrontDoor, headerPatch, headerPatch)), one, "[0] true"},
	} {
		if got := fmt.Sprint(c.now.Edited(c.held.Version)); got != c.want {
			t.Errorf("%s since %s: got %s, want %s", c.now.Version, c.held.Version, got, c.want)
		}
	}
}
