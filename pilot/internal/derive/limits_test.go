package derive_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protojson"
	networkingapi "istio.io/api/networking/v1alpha3"
	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

const (
	shopWaypoint = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: edge},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}, status: {addresses: [{value: 10.96.9.1}]}}`
	onWaypoint = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]"
	apiTable   = "inbound-vip|80||api-0.shop.svc.cluster.local"
)

var edge = model.Key{Namespace: "shop", Name: "edge"}

// times joins format with each number below n.
func times(n int, separator, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, separator)
}

// apis are Services behind the waypoint, with HTTP ports from 80 up.
func apis(n, ports int) string {
	var list []string
	for i := range ports {
		list = append(list, fmt.Sprintf("{name: http-%d, port: %d}", i, 80+i))
	}
	return times(n, "\n---\n",
		`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: api-#, labels: {istio.io/use-waypoint: edge}},
  spec: {clusterIP: 10.96.1.#, ports: [`+strings.Join(list, ", ")+`]}}`)
}

func routeOn(kind, name, parents, rules string) string {
	return `{apiVersion: gateway.networking.k8s.io/v1, kind: ` + kind + `, metadata: {namespace: shop, name: ` + name +
		`}, spec: {parentRefs: [` + parents + `], rules: [` + rules + `]}}`
}

const (
	onAPI   = "{group: '', kind: Service, name: api-0}"
	oneRule = "{matches: [{path: {value: /v#}}], backendRefs: [{name: api-0, port: 80}]}"
)

func objectsOf(t testing.TB, text string) []manifest.Object {
	t.Helper()
	file, err := manifest.Parse("a.yaml", []byte("# Objects.\n"+text), model.DefaultInstall())
	if err != nil {
		t.Fatal(err)
	}
	return file.Objects
}

func apply(m *meshtest.Mesh, objects []manifest.Object) {
	for _, object := range objects {
		object.Set(m.Inputs)
	}
	m.Graph.Flush()
}

// crowds are objects that share something, with # for the number of each.
var crowds = map[string]string{
	"routes": routeOn("HTTPRoute", "r-#", onAPI, oneRule),
	"routes of two kinds": routeOn("HTTPRoute", "r-#", onAPI, oneRule) + "\n---\n" +
		routeOn("GRPCRoute", "r-#", onAPI, "{}"),
	"routes with parents": routeOn("HTTPRoute", "r-#", times(8, ", ", "{group: '', kind: Service, name: api-#}"),
		oneRule),
	"grants": routeOn("HTTPRoute", "r-#", onAPI, "{backendRefs: [{namespace: bank, name: b-#, port: 80}]}") + `
---
{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {namespace: bank, name: g-#},
  spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}], to: [{group: '', kind: Service, name: b-#}]}}`,
	"one host": `{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {namespace: t-#, name: e},
  spec: {hosts: [api.example.com], resolution: DNS, ports: [{number: 443, name: tls, protocol: TLS}]}}`,
	"rules for one host": `{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {namespace: shop, name: d-#},
  spec: {host: api-0, exportTo: [t-#], trafficPolicy: {loadBalancer: {simple: RANDOM}}}}`,
	"Gateways beside unimplemented objects": strings.Replace(shopWaypoint, "name: edge", "name: edge-#", 1) + `
---
{apiVersion: gateway.networking.x-k8s.io/v1alpha1, kind: XBackendTrafficPolicy, metadata: {namespace: shop, name: x-#}}`,
	"policies on a Gateway": `{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {namespace: shop, name: p-#},
  spec: {` + onWaypoint + `, rules: [{to: [{operation: {paths: [/v#]}}]}]}}`,
	"selectors": `{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {namespace: shop, name: p-#}, spec: {selector: {matchLabels: {app: a-#}}, rules: [{}]}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: a-#, labels: {app: a-#}}, spec: {nodeName: node}, status: {phase: Pending}}`,
}

// crowd returns a mesh whose waypoint is connected, and n objects for it.
func crowd(t testing.TB, one string, n int) (*meshtest.Mesh, []manifest.Object) {
	m := meshtest.New(t, shopWaypoint, apis(8, 1))
	m.WaypointConfig(edge)
	return m, objectsOf(t, times(n, "\n---\n", one))
}

func TestObjectsThatShareAParentCostInProportion(t *testing.T) {
	for name, one := range crowds {
		costs := func(n int) (all, next work.Cost) {
			m, objects := crowd(t, one, n)
			more := objectsOf(t, strings.ReplaceAll(one, "#", "more"))
			return work.Of(func() { apply(m, objects) }), work.Of(func() { apply(m, more) })
		}
		fewAll, fewNext := costs(150)
		all, next := costs(600)
		// Four times as many would cost sixteen times as much, were the cost quadratic.
		if all.Bytes > 6*fewAll.Bytes || next.Bytes > 6*fewNext.Bytes+64<<10 {
			t.Errorf("%s: 150 take %d KiB and one more %d; 600 take %d and %d", name, fewAll.Bytes>>10,
				fewNext.Bytes>>10, all.Bytes>>10, next.Bytes>>10)
		}
	}
}

// BenchmarkCrowds adds and removes one object among many, with the waypoint connected.
func BenchmarkCrowds(b *testing.B) {
	for name, one := range crowds {
		for _, n := range []int{3000, 30_000} {
			b.Run(fmt.Sprintf("%s,n=%d", name, n), func(b *testing.B) {
				m, objects := crowd(b, one, n)
				apply(m, objects)
				more := objectsOf(b, strings.ReplaceAll(one, "#", "0a"))
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					for _, object := range more {
						if i%2 == 0 {
							object.Set(m.Inputs)
						} else {
							object.Delete(m.Inputs)
						}
					}
					m.Graph.Flush()
				}
			})
		}
	}
}

func TestWritingARoutesStatusRebuildsNoTable(t *testing.T) {
	m, objects := crowd(t, crowds["routes"], 1000)
	apply(m, objects)
	written := objectsOf(t,
		strings.ReplaceAll(routeOn("HTTPRoute", "r-#, resourceVersion: '2'", onAPI, oneRule), "#", "7"))
	if cost := work.Of(func() { apply(m, written) }); cost.Objects > 500 {
		t.Errorf("it took %d allocations", cost.Objects)
	}
}

func TestRoutesPastTheLimitAreRefusedYoungestFirst(t *testing.T) {
	// On 100 ports, each of these takes a fifth of the limit.
	fifth := func(name string) string {
		return routeOn("HTTPRoute", name, onAPI,
			"{matches: ["+times(limit.RouteMatches/100/5, ", ", "{path: {value: /v#}}")+"]}")
	}
	huge := routeOn("HTTPRoute", "a-huge", onAPI, "{matches: ["+times(limit.RouteMatches/100+1, ", ", "{}")+"]}")
	documents := []string{shopWaypoint, apis(1, 100), huge}
	for i := range 30 {
		documents = append(documents, fifth(fmt.Sprintf("r-%02d", i)))
	}
	m := meshtest.New(t, documents...)
	expect := func(want ...string) {
		t.Helper()
		var table routev3.RouteConfiguration
		if err := m.Subscribe(waypointKey(apiTable)).Decode(&table); err != nil {
			t.Fatal(err)
		}
		var served, accepted []string
		for _, r := range table.GetVirtualHosts()[0].GetRoutes() {
			if name, is := strings.CutPrefix(r.GetName(), "shop."); is {
				served = append(served, strings.TrimSuffix(name, ".0"))
			}
		}
		for _, name := range strings.Fields("a-huge " + times(10, " ", "r-0#") + " r-29") {
			if f := diag.Conditions(m.Of(m.Diagnostics.HTTPRoutes, "shop", name)); len(f) > 0 && f[0].Holds {
				accepted = append(accepted, name)
			} else if len(f) > 0 &&
				(f[0].Reason != "LimitExceeded" || !m.Warned(name, "more than the limit of 50000 matches")) {
				t.Errorf("%s: %v", name, f[0])
			}
		}
		if slices.Sort(served); !slices.Equal(slices.Compact(served), want) || !slices.Equal(accepted, want) {
			t.Errorf("%q are accepted, want %q; and the table has %q", accepted, want, slices.Compact(served))
		}
	}
	expect("r-00", "r-01", "r-02", "r-03", "r-04")
	m.Become(slices.Delete(documents, 4, 5)...)
	expect("r-00", "r-02", "r-03", "r-04", "r-05")
}

func TestAnEntryPastTheLimitKeepsItsWaypointAndLosesItsEndpoints(t *testing.T) {
	var endpoints []string
	for i := range 4096 {
		endpoints = append(endpoints, fmt.Sprintf(`{"address": "10.200.%d.%d"}`, i/250, i%250+1))
	}
	ports := `"ports": [{"number": 80, "name": "http", "protocol": "HTTP"}]`
	for name, rest := range map[string]string{
		"endpoints": ports + `, "resolution": "STATIC", "endpoints": [` + strings.Join(endpoints, ",") + `]`,
		"selector": `"resolution": "STATIC", "workloadSelector": {"labels": {"app": "a"}}, "ports": [` +
			times(9, ",", `{"number": 8#, "name": "http-#", "protocol": "HTTP"}`) + `]`,
		"names": ports + `, "resolution": "DNS", "subjectAltNames": ["` + strings.Repeat("a", 1<<20) + `"]`,
	} {
		text := []byte(
			`{"apiVersion": "networking.istio.io/v1", "kind": "ServiceEntry", "metadata": {"name": "big", "labels": {"istio.io/use-waypoint": "edge"}},
			"spec": {"hosts": [` + times(256, ",", `"h#.example.com"`) + `], ` + rest + `}}`)
		if err := kinds.ServiceEntry.Validate(text); err == nil ||
			!strings.Contains(err.Error(), "split it into several entries") {
			t.Errorf("%s: the webhook says %v", name, err)
		}
		entry, err := model.NewServiceEntry(text)
		if err != nil {
			t.Fatal(err)
		}
		m := meshtest.New(t, shopWaypoint,
			"{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: a, labels: {app: a}}, status: {phase: "+
				"Running, podIP: 10.1.0.1}}")
		m.WaypointConfig(edge)
		m.ServiceEntries.Set(model.Key{Namespace: "shop", Name: "big"}, entry)
		if cost := work.Of(func() { m.Graph.Flush() }); cost.Bytes > 48<<20 {
			t.Errorf("%s: it took %d MiB", name, cost.Bytes>>20)
		}
		if f := diag.Conditions(m.Of(m.Diagnostics.ServiceEntries, "shop", "big"))[0]; f.Holds ||
			f.Reason != "LimitExceeded" {
			t.Errorf("%s: %v", name, f)
		}
		if m.Address("shop/h7.example.com").GetService().GetWaypoint() == nil {
			t.Errorf("%s: calls to its hosts skip its waypoint", name)
		}
		for address := range m.Addresses {
			if members := m.Address(address).GetWorkload().GetServices(); len(members) > 0 {
				t.Fatalf("%s: %s is an endpoint of %d hosts", name, address, len(members))
			}
		}
	}
	most := &networkingapi.ServiceEntry{
		Hosts: make([]string, 4), Ports: make([]*networkingapi.ServicePort, 6),
		Endpoints: make([]*networkingapi.WorkloadEntry, 4096),
	}
	if err := limit.ServiceEntry(most); err != nil {
		t.Error(err)
	}
}

func TestAPolicyPastTheLimitFailsClosed(t *testing.T) {
	sources := times(512, ",", `{"source": {"principals": ["a/ns/b/sa/c#"], "trustDomains": ["a"]}}`)
	for name, rule := range map[string]string{
		"sources by conditions": `{"from": [` + sources + `], "when": [` +
			times(250, ",", `{"key": "destination.port", "notValues": ["#", "1", "2", "3"]}`) + `]}`,
		"conditions": `{"when": [` +
			times(257, ",", `{"key": "destination.port", "notValues": ["#"]}`) + `]}`,
		"key by values": `{"when": [{"key": "request.headers[` + strings.Repeat("a", 100_000) +
			`]", "values": [` + times(1000, ",", `"#"`) + `]}]}`,
	} {
		for action, groups := range map[string]int{"ALLOW": 0, "DENY": 1} {
			text := []byte(
				`{"apiVersion": "security.istio.io/v1", "kind": "AuthorizationPolicy", "metadata": {"name": "p"}, "spec": {"action": "` + action + `", "rules": [` + rule + `]}}`)
			if err := kinds.AuthorizationPolicy.Validate(text); err == nil ||
				!strings.Contains(err.Error(), "rules[0] takes it past the limit") {
				t.Errorf("%s: the webhook says %v", name, err)
			}
			policy, err := model.NewCustom[securityapi.AuthorizationPolicy](text)
			if err != nil {
				t.Fatal(err)
			}
			m, key := meshtest.New(t), model.Key{Namespace: "shop", Name: "p"}
			m.AuthorizationPolicies.Set(key, policy)
			cost := work.Of(func() { m.Graph.Flush() })
			var sent security.Authorization
			m.Graph.Read(func(ctx *krt.Context) {
				converted, _ := m.ZtunnelPolicies.Authorizations.Fetch(ctx, key)
				err = converted.Resource.Decode(&sent)
			})
			// An ALLOW with no group admits nothing, and a DENY with an empty one refuses everything.
			if err != nil || sent.GetAction().String() != action || len(sent.GetGroups()) != groups ||
				groups > 0 && len(sent.GetGroups()[0].GetRules()) > 0 ||
				cost.Bytes > 1<<20 || !m.Warned("shop/p", "past the limit") {
				t.Errorf("%s, %s: %d groups for %d KiB: %v %q", name, action, len(sent.GetGroups()), cost.Bytes>>10,
					err, m.Warnings)
			}
		}
	}
}

func TestAWaypointClosesAServiceThatIsPastItsLimits(t *testing.T) {
	other := strings.NewReplacer("api-0", "other", "10.96.1.0", "10.96.2.0").Replace(apis(1, 1))
	for want, documents := range map[string][]string{
		"1025 ports":         {apis(1, limit.WaypointPorts+1)},
		"values of policies": {apis(1, 500), denial("shop", "api-0", limit.WaypointValues/500)},
	} {
		m := meshtest.New(t, append(documents, shopWaypoint, other)...)
		var sent meshtest.WaypointConfig
		cost := work.Of(func() { sent = m.WaypointConfig(edge) })
		if !m.Warned("Service shop/api-0", "closes every connection", want) || m.Warned("shop/other") ||
			cost.Bytes > 8<<20 {
			t.Errorf("%s: it took %d MiB: %q", want, cost.Bytes>>20, m.Warnings)
		}
		var listener listenerv3.Listener
		var table routev3.RouteConfiguration
		if err := errors.Join(sent.Listeners["main_internal"].Decode(&listener),
			m.Subscribe(waypointKey(apiTable)).Decode(&table)); err != nil {
			t.Fatal(err)
		}
		// Its address stays in the listener, or a ServiceEntry with a wider range would take its connections.
		if chains := listener.GetFilterChains(); len(chains) != 1 || !strings.Contains(chains[0].GetName(), "other") ||
			!strings.Contains(protojson.Format(listener.GetFilterChainMatcher()), "10.96.1.0") ||
			len(table.GetVirtualHosts()) > 0 {
			t.Errorf("%s: %d chains, and %d virtual hosts", want, len(chains), len(table.GetVirtualHosts()))
		}
		if m.Address("shop/api-0.shop.svc.cluster.local").GetService().GetWaypoint() == nil {
			t.Errorf("%s: calls skip the waypoint", want)
		}
	}
}

func waypointKey(table string) resource.Key {
	return resource.Key{
		TypeURL: resource.RouteType, Name: table,
		Proxy: ir.Proxy{Namespace: edge.Namespace, Name: edge.Name, IPv4: true},
	}
}

func denial(namespace, service string, paths int) string {
	return `{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {namespace: ` + namespace +
		`, name: ` + service + `},
  spec: {targetRefs: [{kind: Service, name: ` + service + `}], action: DENY, rules: [{to: [{operation: {paths: [` +
		times(paths, ", ", "/v#") + `]}}]}]}}`
}

func TestOneNamespaceCannotFillASharedWaypoint(t *testing.T) {
	shared := strings.Replace(shopWaypoint, "protocol: HBONE",
		"protocol: HBONE, allowedRoutes: {namespaces: {from: All}}", 1)
	in := func(namespace, block, text string) string {
		return strings.NewReplacer("namespace: shop", "namespace: "+namespace, "10.96.1.", block,
			"use-waypoint: edge", "use-waypoint: edge, istio.io/use-waypoint-namespace: shop").Replace(text)
	}
	// On 100 ports, 1,000 paths or 130 matches are two fifths of a guest's limit.
	load := func(namespace, block string) []string {
		return []string{
			in(namespace, block, apis(4, 100)), denial(namespace, "api-0", 900), denial(namespace, "api-1", 1100),
			in(namespace, block, routeOn("HTTPRoute", "r", "{group: '', kind: Service, name: api-2}",
				"{matches: ["+times(130, ", ", "{path: {value: /v#}}")+"]}")),
		}
	}
	documents := slices.Concat([]string{shared, in("bank", "10.96.3.", apis(1, 1))}, load("shop", "10.96.1."),
		load("guest", "10.96.2."))
	m := meshtest.New(t, documents...)
	expectClosed := func(want ...string) {
		t.Helper()
		var closed []string
		sent := m.WaypointConfig(edge)
		for _, name := range strings.Fields("api-0.bank " + times(4, " ", "api-#.shop api-#.guest")) {
			var table routev3.RouteConfiguration
			cluster := "inbound-vip|80||" + name + ".svc.cluster.local"
			if err := m.Subscribe(waypointKey(cluster)).Decode(&table); err != nil {
				t.Fatal(err)
			}
			if len(table.GetVirtualHosts()) == 0 && sent.Clusters[cluster] == nil {
				closed = append(closed, name)
			}
		}
		if !slices.Equal(closed, want) {
			t.Errorf("%q are closed, want %q", closed, want)
		}
	}
	expectClosed("api-1.guest")
	if !m.Warned("Service guest/api-1", "closes every connection", "namespace guest has at waypoint shop/edge",
		"limit of 250000") {
		t.Errorf("the warnings are %q", m.Warnings)
	}
	m.Become(documents[:len(documents)-1]...)
	expectClosed()
}

func TestAWaypointIsSentOnlySmallTablesOfServicesThatItDoesNotServe(t *testing.T) {
	unbound := strings.Replace(apis(1, 10), "istio.io/use-waypoint: edge", "", 1)
	for paths, hosts := range map[int]int{10: 1, limit.UnboundSize / 10: 0} {
		var table routev3.RouteConfiguration
		m := meshtest.New(t, shopWaypoint, unbound, denial("shop", "api-0", paths))
		if err := m.Subscribe(waypointKey(apiTable)).Decode(&table); err != nil ||
			len(table.GetVirtualHosts()) != hosts {
			t.Errorf("with %d paths the table has %d virtual hosts, want %d: %v", paths, len(table.GetVirtualHosts()),
				hosts, err)
		}
	}
}

// The limits are in values, so they bound bytes only if no policy is sent as far more than it is counted as.
func TestAPolicyIsCountedAsWhatAWaypointIsSent(t *testing.T) {
	const mostForAValue = 256
	long, slashes := strings.Repeat("a.", 500), strings.Repeat("a/", 64)
	when := func(key, value string) string {
		return `when: [{key: '` + key + `', values: [` + times(20, ", ", value) + `]}]`
	}
	from := func(field, value string) string {
		return `from: [{source: {` + field + `: [` + times(20, ", ", value) + `]}}]`
	}
	issuers := `{apiVersion: security.istio.io/v1, kind: RequestAuthentication, metadata: {namespace: shop, name: a}, spec: {` + onWaypoint +
		`, jwtRules: [` + times(limit.MaxTokens, ", ",
		"{issuer: i#, jwksUri: 'https://keys.example.com', presence: REQUIRED, fromHeaders: [{name: x-#}]}") + `]}}`
	for _, rule := range []string{
		from("requestPrincipals", slashes+"#"), from("notRequestPrincipals", "'*"+slashes+long[:800]+"#'"),
		when("request.auth.principal", slashes+"#"),
		when("request.auth.claims"+strings.Repeat("[a]", 300), "v#"), when("request.auth.audiences", long+"#"),
		when("request.headers["+long+"]", "v#"),
		from("principals", "cluster.local/ns/a/sa/b#"), from("namespaces", "'*"+long+"#'"),
		from("ipBlocks", "10.0.0.#"),
		`to: [{operation: {hosts: [` + times(20, ", ", long+"#") + `], paths: [` +
			times(20, ", ", "'"+strings.Repeat("/{*}", 200)+"/#'") + `]}}]`,
	} {
		m := meshtest.New(t, shopWaypoint, apis(1, 1), issuers,
			`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {namespace: shop, name: a}, spec: {`+onWaypoint+`, rules: [{`+rule+`}]}}`)
		var size limit.Size
		m.Graph.Read(func(ctx *krt.Context) {
			policy, _ := m.AuthorizationPolicies.Fetch(ctx, model.Key{Namespace: "shop", Name: "a"})
			tokens, _ := m.RequestAuthentications.Fetch(ctx, model.Key{Namespace: "shop", Name: "a"})
			size = limit.SizeOf(policy.Spec).Plus(limit.SizeOf(tokens.Spec))
		})
		if sent := len(m.Subscribe(waypointKey(apiTable)).Delta()); sent > mostForAValue*size.Values() || sent < 1000 {
			t.Errorf("%.60s counts as %d values, and is sent as %d bytes", rule, size.Values(), sent)
		}
	}
}
