package waypoint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func virtual(meta, hosts, rest string) string {
	return networking("VirtualService", meta, "{hosts: ["+hosts+"], "+rest+"}")
}

func sendTo(host string) string { return "route: [{destination: {host: " + host + "}}]" }

// routesOf says, for each route of a host's port 80, where it sends or what it answers. It also checks that the
// waypoint has a cluster for each destination.
func routesOf(t *testing.T, m *meshtest.Mesh, namespace, host string) string {
	t.Helper()
	var outcomes []string
	m.Graph.Read(func(ctx *krt.Context) {
		config := m.Waypoint(ctx, model.Key{Namespace: "shop", Name: "edge"})
		for u, table := range config.Routes {
			if u.Service.Key.Namespace != namespace || u.Hostname != host || u.Port != 80 {
				continue
			}
			for _, route := range table.VirtualHosts[0].Routes {
				outcomes = append(outcomes, outcomeOf(route))
				for to := range route.Upstreams {
					if _, has := config.Clusters[*to]; !has {
						t.Errorf("there is no cluster for %+v", *to)
					}
				}
			}
		}
	})
	return strings.Join(outcomes, " ")
}

func outcomeOf(route ir.Route) string {
	switch {
	case route.Forward == nil:
		return fmt.Sprint(route.Status)
	case route.Forward.Backends[0].Invalid:
		return "invalid"
	}
	u := route.Forward.Backends[0].Upstream
	return strings.TrimSuffix(u.Service.Key.String()+"/"+u.Subset, "/")
}

func TestAVirtualServiceKeepsToItsOwnTenant(t *testing.T) {
	const (
		cartHost  = "cart.shop.svc.cluster.local"
		vaultHost = "vault.bank.svc.cluster.local"
		stallHost = "stall.mall.svc.cluster.local"
	)
	entry := func(namespace, host, rest string) string {
		return networking("ServiceEntry", "namespace: "+namespace+", name: e, "+bound,
			"{hosts: ['"+host+"'], ports: [{name: http, number: 80, protocol: HTTP}], "+rest+"}")
	}
	static := func(n int) string { return fmt.Sprintf("addresses: [192.0.2.%d], resolution: STATIC", n) }
	grant := func(from string) string {
		return object("gateway.networking.k8s.io/v1", "ReferenceGrant", "namespace: bank, name: "+from,
			`{from: [{group: networking.istio.io, kind: VirtualService, namespace: `+from+
				`}], to: [{group: "", kind: Service, name: vault}]}`)
	}
	all := func(host string) string { return "http: [{" + sendTo(host) + "}]" }
	delegate := []string{
		virtual("name: root", "cart", "http: [{delegate: {namespace: bank, name: leaf}}]"),
		virtual("namespace: bank, name: leaf", "",
			"http: [{match: [{uri: {prefix: /a}}], "+sendTo("vault")+"}, {"+sendTo(cartHost)+"}]"),
	}
	for _, c := range []struct {
		what      string
		private   bool
		documents []string
		// Of is the namespace and the host whose routes are wanted.
		of, want string
	}{
		{what: "another tenant's host", of: "bank " + vaultHost, want: "bank/vault",
			documents: []string{virtual("namespace: mall, name: v", vaultHost, all("stall"))}},
		{what: "a wildcard over the owner's", of: "shop " + cartHost, want: "shop/cart",
			documents: []string{virtual("namespace: mall, name: v", "'*.local'", all("stall"))}},
		{what: "a wildcard over its own", of: "mall " + stallHost, want: "mall/stall 404",
			documents: []string{virtual("namespace: mall, name: v", "'*.local'", all("stall"))}},
		{what: "an entry with another's host", of: "bank " + vaultHost, want: "bank/vault", documents: []string{
			entry("mall", vaultHost, static(1)), virtual("namespace: mall, name: v", vaultHost, all("stall")),
		}},
		{what: "an entry that claims the owner's rules", of: "mall " + cartHost, want: "mall/e",
			documents: []string{entry("mall", cartHost, static(1)), virtual("name: v", "cart", all("cart"))}},
		{what: "a wide entry that claims them", of: "mall *.example", want: "mall/e", documents: []string{
			entry("mall", "*.example", static(1)), virtual("name: v", "pay.example", all("cart")),
		}},
		{what: "an entry under the owner's wildcard", of: "mall fake.shop.svc.cluster.local", want: "invalid 404",
			documents: []string{
				entry("mall", "fake.shop.svc.cluster.local", static(1)),
				virtual("name: v", "'*.shop.svc.cluster.local'", all("cart")),
			}},
		{what: "the owner routes a guest's service", of: "bank " + vaultHost, want: "bank/vault 404",
			documents: []string{virtual("name: v", vaultHost, all(vaultHost))}},
		{what: "another tenant as a destination", of: "mall " + stallHost, want: "invalid 404",
			documents: []string{virtual("namespace: mall, name: v", "stall", all(vaultHost))}},
		{what: "through an alias", of: "mall " + stallHost, want: "invalid 404", documents: []string{
			object("v1", "Service", "namespace: mall, name: alias",
				"{type: ExternalName, externalName: "+vaultHost+"}"),
			virtual("namespace: mall, name: v", "stall", all("alias")),
		}},
		{what: "with a grant", of: "mall " + stallHost, want: "bank/vault 404",
			documents: []string{grant("mall"), virtual("namespace: mall, name: v", "stall", all(vaultHost))}},
		{what: "the owner needs a grant too", of: "shop " + cartHost, want: "invalid 404",
			documents: []string{grant("mall"), virtual("name: v", "cart", all(vaultHost))}},
		{what: "but not at a waypoint of its own", private: true, of: "shop " + cartHost, want: "bank/vault 404",
			documents: []string{virtual("name: v", "cart", all(vaultHost))}},
		{what: "a delegate lends nothing", of: "shop " + cartHost, want: "invalid invalid 404", documents: delegate},
		{what: "and borrows nothing", private: true, of: "shop " + cartHost, want: "bank/vault invalid 404",
			documents: delegate},
		{what: "not exported to the waypoint", of: "mall " + stallHost, want: "mall/stall",
			documents: []string{virtual("namespace: mall, name: v", "stall", "exportTo: [.], "+all("stall"))}},
		{what: "a rewritten host under DYNAMIC_DNS", of: "mall *.example", want: "invalid mall/e 404",
			documents: []string{
				entry("mall", "*.example", "resolution: DYNAMIC_DNS"),
				virtual("namespace: mall, name: v", "'*.example'",
					"http: [{match: [{uri: {prefix: /a}}], rewrite: {authority: other.test}, "+
						sendTo("'*.example'")+"}, {"+
						sendTo("'*.example'")+"}]"),
			}},
		{what: "DYNAMIC_DNS for another service", of: "mall " + stallHost, want: "invalid 404", documents: []string{
			entry("mall", "*.example", "resolution: DYNAMIC_DNS"),
			virtual("namespace: mall, name: v", "stall", all("'*.example'")),
		}},
	} {
		t.Run(c.what, func(t *testing.T) {
			documents := append(slices.Clone(c.documents), gateway, cartService,
				service("namespace: bank, name: vault, "+bound, 2, "{name: http, port: 80}"),
				service("namespace: mall, name: stall, "+bound, 3, "{name: http, port: 80}"))
			if c.private {
				documents[len(c.documents)] = strings.Replace(gateway, "from: All", "from: Same", 1)
			}
			namespace, host, _ := strings.Cut(c.of, " ")
			if got := routesOf(t, meshtest.New(t, documents...), namespace, host); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestWhichRulesCountOnAPort(t *testing.T) {
	const host = "cart.shop.svc.cluster.local"
	on := func(name, match, rest string) string {
		return virtual("name: "+name, "cart", rest+"http: [{match: ["+match+"], "+sendTo("cart, subset: "+name)+"}]")
	}
	const some, every = "{uri: {prefix: /a}}", "{uri: {prefix: /}}"
	for _, c := range []struct {
		what, want string
		documents  []string
	}{
		{"in order", "shop/cart/a shop/cart/b 404", []string{on("a", some, ""), on("b", some, "")}},
		{"a private one first", "shop/cart/b shop/cart/a 404",
			[]string{on("a", some, ""), on("b", some, "exportTo: [.], ")}},
		{"a catch-all stays first", "shop/cart/a 404", []string{on("a", every, ""), on("b", some, "")}},
		{"an unknown subset", "invalid 404", []string{on("c", some, "")}},
		{"sourceLabels", "shop/cart", []string{on("a", "{sourceLabels: {a: b}, gateways: [mesh]}", "")}},
		{"another port", "shop/cart", []string{on("a", "{port: 81}", "")}},
		{"only for a gateway", "shop/cart", []string{on("a", some, "gateways: [edge], ")}},
		{"an HTTPRoute", "shop/cart 404", []string{
			on("a", some, ""), httpRoute("name: r", "name: cart", "[{backendRefs: [{name: cart, port: 80}]}]"),
		}},
	} {
		m := meshtest.New(t, append(c.documents, gateway, cartService,
			networking("DestinationRule", "name: d", "{host: cart, subsets: [{name: a}, {name: b}]}"))...)
		if got := routesOf(t, m, "shop", host); got != c.want {
			t.Errorf("%s: got %q, want %q", c.what, got, c.want)
		}
	}
}

func TestASubsetsPolicyIsLaidOverTheHosts(t *testing.T) {
	var shares []string
	for _, name := range []string{"same", "own", "port", "guest"} {
		shares = append(shares, "{weight: 1, destination: {host: vault, subset: "+name+"}}")
	}
	m := meshtest.New(t, gateway, service("namespace: bank, name: vault, "+bound, 2, "{name: http, port: 80}"),
		virtual("namespace: bank, name: v", "vault", "http: [{route: ["+strings.Join(shares, ", ")+"]}]"),
		networking("DestinationRule", "namespace: bank, name: a", `{host: vault, subsets: [{name: same},
  {name: own, trafficPolicy: {loadBalancer: {consistentHash: {httpHeaderName: x-user}}}},
  {name: port, trafficPolicy: {portLevelSettings: [{port: {number: 80}, connectionPool: {tcp: {maxConnections: 7}}}]}},
  {name: guest, trafficPolicy: {tls: {mode: MUTUAL, clientCertificate: /a, privateKey: /b}}}]}`),
		networking("DestinationRule", "namespace: bank, name: b", `{host: vault, trafficPolicy: {proxyProtocol: {},
  portLevelSettings: [{port: {number: 80}, loadBalancer: {simple: RANDOM}, tls: {mode: SIMPLE}}]}}`))
	c := configure(t, m)
	cluster := func(subset string) string {
		return "cds inbound-vip|80|subset/" + subset + "|vault.bank.svc.cluster.local"
	}
	c.expect(t, cluster("same"), "RANDOM", "UpstreamTlsContext", "ProxyProtocol")
	c.expect(t, cluster("own"), "RING_HASH", "UpstreamTlsContext")
	c.expect(t, cluster("port"), "maxConnections:7", "!RANDOM", "!UpstreamTlsContext", "ProxyProtocol")
	c.expect(t, cluster("guest"), "!EDS", "!UpstreamTlsContext") // The files in the pod are the owner's.
	c.expect(t, "rds inbound-vip|80||vault.bank.svc.cluster.local", "headerName:x-user")
}

// A cluster can hold this VirtualService, though the webhook and a folder refuse it.
func TestAWaypointRoutesAgainOnlyWhereARuleTestsAClaim(t *testing.T) {
	byClaim, err := model.NewCustom[networkingapi.VirtualService]([]byte(`{"spec": {"hosts": ["cart"], "http": [{
  "match": [{"headers": {"@request.auth.claims.role": {"exact": "admin"}}}], "directResponse": {"status": 202}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	key := model.Key{Namespace: "shop", Name: "v"}
	m := meshtest.New(t, gateway, cartService)
	m.VirtualServices.Set(key, byClaim)
	configure(t, m).expect(t, "lds main_internal", "!route_again")
	m.Graph.Read(func(ctx *krt.Context) {
		if !slices.ContainsFunc(m.Diagnostics.All(ctx), func(d diag.Diagnostic) bool {
			return strings.Contains(d.Message, "no RequestAuthentication applies")
		}) {
			t.Error("nothing says that no request has a claim")
		}
	})
	m.Become(gateway, cartService, security("RequestAuthentication", "name: a", onCart,
		"jwtRules: [{issuer: a, jwksUri: 'https://a.example'}]"))
	configure(t, m).expect(t, "lds main_internal", "jwt_authn", "!route_again")
	m.VirtualServices.Set(key, byClaim)
	c := configure(t, m)
	c.expect(t, "lds main_internal", "route_again")
	c.expect(t, "rds "+cart, "key:role")
}

// routedServices has that many bound Services, each with a VirtualService, and a function that edits the first.
func routedServices(t meshtest.T, count int) (m *meshtest.Mesh, edit func(version int)) {
	routed := func(i, version int) string {
		name := fmt.Sprint("s", i)
		return virtual("name: "+name, name, fmt.Sprintf("http: [{timeout: %ds, %s}]", 1+version, sendTo(name)))
	}
	documents := []string{gateway}
	for i := range count {
		documents = append(documents, routed(i, 0), object("v1", "Service", fmt.Sprintf("name: s%d, %s", i, bound),
			fmt.Sprintf("{clusterIP: 10.97.%d.%d, ports: [{name: http, port: 80}]}", i/250, 1+i%250)))
	}
	m = meshtest.New(t, documents...)
	m.WaypointConfig(model.Key{Namespace: "shop", Name: "edge"})
	var versions [2]manifest.Object
	for i := range versions {
		file, err := manifest.Parse("edit.yaml", []byte("# An edit.\n"+routed(0, i)), model.DefaultInstall())
		if err != nil {
			t.Fatal(err)
		}
		versions[i] = file.Objects[0]
	}
	return m, func(version int) {
		versions[version].Set(m.Inputs)
		m.Graph.Flush()
	}
}

func TestAnEditOfAVirtualServiceChangesOneRouteTable(t *testing.T) {
	m, edit := routedServices(t, 3)
	before := configure(t, m)
	edit(1)
	if got := configure(t, m).changedSince(before); !slices.Equal(got,
		[]string{"rds inbound-vip|80||s0.shop.svc.cluster.local"}) {
		t.Errorf("it has changed %q", got)
	}
	allocations := func(count int) float64 {
		_, edit := routedServices(t, count)
		return testing.AllocsPerRun(5, func() { edit(1); edit(0) })
	}
	if few, many := allocations(3), allocations(300); many > 1.5*few {
		t.Errorf("an edit allocates %v times among 3, and %v among 300", few, many)
	}
}

func BenchmarkVirtualServiceEditAtAWaypoint(b *testing.B) {
	for _, count := range []int{30, 3000} {
		b.Run(fmt.Sprint("services=", count), func(b *testing.B) {
			_, edit := routedServices(b, count)
			b.ReportAllocs()
			for i := 1; b.Loop(); i++ {
				edit(i % 2)
			}
		})
	}
}

func TestVirtualServicesCountAgainstTheirOwnNamespace(t *testing.T) {
	var ports, rules []string
	for i := range 100 {
		ports = append(ports, fmt.Sprintf("{name: http-%d, port: %[1]d}", 80+i))
	}
	for i := range 400 {
		rules = append(rules, fmt.Sprintf("{match: [{uri: {exact: /%d}}], %s}", i, sendTo("stall")))
	}
	m := meshtest.New(t, gateway, cartService,
		service("namespace: mall, name: stall, "+bound, 3, strings.Join(ports, ", ")),
		virtual("namespace: mall, name: v", "'*.local'", "http: ["+strings.Join(rules, ", ")+"]"))
	configure(t, m).expect(t, "lds main_internal", "cart.shop", "!stall.mall")
	if !m.Warned("Service mall/stall", "closes every connection") {
		t.Errorf("the warnings are %q", m.Warnings)
	}
}
