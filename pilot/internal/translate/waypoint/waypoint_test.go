package waypoint_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	securityapi "istio.io/api/security/v1beta1"
	typeapi "istio.io/api/type/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestEachChangeSendsOnlyWhatItTouches(t *testing.T) {
	const next = "inbound-vip|80||next.shop.svc.cluster.local"
	base := []string{
		gateway, cartService, service("name: next", 2, "{name: http, port: 80}"),
		service("name: other, "+bound, 3, "{name: http, port: 80}"),
	}
	base[3] = strings.Replace(base[3], "app: a", "app: b", 1)
	m := meshtest.New(t, base...)
	before := configure(t, m)
	before.expect(t, "lds main_internal", "10.96.0.1", "10.96.0.3", "!10.96.0.2")
	for change, want := range map[string][]string{
		pod("a", "10.1.0.1", ""): {
			"eds " + cart,
		},
		pod("a", "10.1.0.1",
			"istio.io/use-waypoint: edge"): {"eds " + cart, "eds main_internal"},
		httpRoute("name: r", "name: cart", "[{backendRefs: [{name: cart, port: 80}]}]"): {
			"rds " + cart,
		},
		httpRoute("name: r", "name: cart",
			"[{backendRefs: [{name: next, port: 80}]}]"): {"cds " + next, "eds " + next, "rds " + cart, "rds " + next},
		httpRoute("name: r", "name: next", "[{backendRefs: [{name: cart, port: 80}]}]"):             nil,
		httpRoute("name: r, namespace: bank", "name: cart, namespace: shop", "[{backendRefs: []}]"): nil,
		security("AuthorizationPolicy", "name: p", onCart, "rules: []"): {
			"rds " + cart,
		},
		security("AuthorizationPolicy", "name: p, namespace: bank", onGateway+", "+onClass, "rules: []"): nil,
		security("AuthorizationPolicy", "name: p, annotations: {istio.io/dry-run: 'true'}", onCart, "rules: []"): {
			"rds " + cart,
		},
		security("AuthorizationPolicy", "name: p", onCart, "action: AUDIT, rules: [{}]"): {"rds " + cart},
		object("security.istio.io/v1", "AuthorizationPolicy", "name: p", "{}"):           nil,
		networking("DestinationRule", "name: d", "{host: cart, trafficPolicy: {loadBalancer: {simple: RANDOM}}}"): {
			"cds " + cart,
		},
	} {
		m.Become(append(base, change)...)
		if got := configure(t, m).changedSince(before); !slices.Equal(got, want) {
			t.Errorf("%s\nchanges %q, want %q", change, got, want)
		}
	}
}

func TestPoliciesOfEachLevelCountTogether(t *testing.T) {
	get := "rules: [{to: [{operation: {methods: [GET]}}]}]"
	c := configure(t,
		meshtest.New(t, gateway, service("name: cart, "+bound, 1, "{name: http, port: 80}, {name: tls, port: 443}"),
			security("AuthorizationPolicy", "name: own", onCart, get),
			security("AuthorizationPolicy", "name: edge", onGateway, get),
			security("AuthorizationPolicy", "name: all, namespace: istio-system", onClass,
				"action: DENY, rules: [{when: [{key: connection.sni, values: [x.example]}], to: [{operation: {ports: "+
					"['443']}}]}]")))
	c.expect(t, "rds "+cart, "shop/own/0", "shop/edge/0", "!istio-system/all")
	c.expect(t, "rds direct", "!shop/own/0", "shop/edge/0", "istio-system/all/0")
	c.expect(t, "lds main_internal", "requestedServerName:{exact:x.example", "tls_inspector", "!shop/own/0", "rules:{}")
}

func TestABackendInAThirdNamespaceNeedsAGrant(t *testing.T) {
	const vault = "inbound-vip|80||vault.bank.svc.cluster.local"
	for grant, permitted := range map[string]bool{
		"HTTPRoute, namespace: shop}], to: [{group: '', kind: Service":              true,
		"HTTPRoute, namespace: shop}], to: [{group: '', kind: Service, name: vault": true,
		"HTTPRoute, namespace: shop}], to: [{group: '', kind: Service, name: safe":  false,
		"HTTPRoute, namespace: shop}], to: [{group: '', kind: Secret":               false,
		"HTTPRoute, namespace: mall}], to: [{group: '', kind: Service":              false,
		"GRPCRoute, namespace: shop}], to: [{group: '', kind: Service":              false,
	} {
		for _, backend := range []string{
			"name: vault, namespace: bank",
			"group: networking.istio.io, kind: Hostname, name: vault.bank.svc.cluster.local",
		} {
			m := meshtest.New(t, gateway, cartService, service("name: vault, namespace: bank", 2, "{port: 80}"),
				httpRoute("name: r", "name: cart", "[{backendRefs: [{"+backend+", port: 80}]}]"),
				object("gateway.networking.k8s.io/v1", "ReferenceGrant", "name: g, namespace: bank",
					"{from: [{group: gateway.networking.k8s.io, kind: "+grant+"}]}"))
			c := configure(t, m)
			if _, has := c["cds "+vault]; has != permitted || strings.Contains(c["rds "+cart], vault) != permitted ||
				m.Warned("ReferenceGrant") == permitted {
				t.Errorf("%s, %s: permitted is not %v: %s", grant, backend, permitted, c["rds "+cart])
			}
		}
	}
}

func TestAnotherNamespacesEntryNeedsAGrantToo(t *testing.T) {
	objects := []string{gateway, cartService, httpRoute("name: r", "name: cart",
		"[{backendRefs: [{group: networking.istio.io, kind: Hostname, name: pay.example, port: 80}]}]"),
		networking("ServiceEntry", "name: pay, namespace: bank",
			"{hosts: [pay.example], resolution: DNS, ports: [{name: a, number: 80}]}")}
	configure(t, meshtest.New(t, objects...)).expect(t, "rds "+cart, "!pay.example")
	configure(t, meshtest.New(t,
		append(objects, object("gateway.networking.k8s.io/v1", "ReferenceGrant", "name: g, namespace: bank",
			"{from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}], to: [{group: "+
				"networking.istio.io, kind: ServiceEntry}]}"))...)).expect(t, "rds "+cart, "pay.example")
}

func TestNothingLeadsToTheProxysControlsOrRoundADemandForMTLS(t *testing.T) {
	entry := func(name, port, rest string) string {
		return networking("ServiceEntry", "name: "+name+", "+bound,
			"{hosts: ["+name+".example], ports: [{name: a, number: 80, "+port+"}], "+rest+"}")
	}
	m := meshtest.New(t, gateway, entry("target", "targetPort: 15000", "resolution: DNS"),
		entry("static", "",
			"resolution: STATIC, endpoints: [{address: 127.0.0.1, ports: {a: 15000}}, {address: 192.0.2.1}]"),
		entry("dns", "", "resolution: DNS, endpoints: [{address: localhost, ports: {a: 15020}}]"),
		entry("a.mtls", "", "resolution: DNS"),
		entry("b.mtls", "", "resolution: STATIC, endpoints: [{address: 192.0.2.1}]"),
		networking("DestinationRule", "name: d",
			"{host: '*.mtls.example', trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}"))
	const prefix = "inbound-vip|80|entry/shop|"
	c := configure(t, m)
	c.expect(t, "lds main_internal", "!target.example", "static.example")
	c.expect(t, "eds "+prefix+"static.example", "!127.0.0.1", "192.0.2.1")
	c.expect(t, "cds "+prefix+"dns.example", "!localhost")
	c.expect(t, "cds "+prefix+"a.mtls.example", "!loadAssignment")
	c.expect(t, "eds "+prefix+"b.mtls.example", "!192.0.2.1")
	if !m.Warned("shop/target", "admin port") {
		t.Errorf("the warnings are %q", m.Warnings)
	}
}

func TestAValueTooLongForEnvoyFailsClosed(t *testing.T) {
	m := meshtest.New(t, gateway, cartService, security("AuthorizationPolicy", "name: p", onCart,
		"action: DENY, rules: [{from: [{source: {namespaces: ["+strings.Repeat("a", 40000)+"]}}]}]"))
	configure(t, m).expect(t, "rds "+cart, "!aaaa", "principals:[{any:true}]")
}

func TestDestinationRules(t *testing.T) {
	for policy, want := range map[string][]string{
		"loadBalancer: {simple: ROUND_ROBIN, warmup: {duration: 9s, aggression: 2}}": {"slowStartWindow:9s",
			"!LEAST_REQUEST"},
		"loadBalancer: {consistentHash: {useSourceIp: true, maglev: {tableSize: 100}}}": {"MAGLEV", "!tableSize"},
		"loadBalancer: {consistentHash: {httpCookie: {name: c, ttl: 1s}}}":              {"RING_HASH"},
		"outlierDetection: {consecutive5xxErrors: 0, consecutiveGatewayErrors: 3, interval: 0s, " +
			"maxEjectionPercent: 900}": {
			"enforcingConsecutive5xx:0", "consecutiveGatewayFailure:3", "maxEjectionPercent:100", "!interval"},
		"connectionPool: {tcp: {maxConnections: 7, connectTimeout: -1s, tcpKeepalive: {time: 5s}}, http: " +
			"{h2UpgradePolicy: UPGRADE, maxRequestsPerConnection: 2, http2KeepAlive: {interval: 3s}}}": {
			"maxConnections:7,", "connectTimeout:10s", "explicitHttpConfig:{http2", "maxRequestsPerConnection:2",
			"keepaliveTime:5"},
		"outlierDetection: {interval: 250ms, baseEjectionTime: 1h30m}": {"interval:0.250s",
			"baseEjectionTime:5400s"},
		"tls: {mode: SIMPLE, sni: 'a b'}": {"type:STATIC",
			"!loadAssignment"},
		"retryBudget: {percent: 30}, proxyProtocol: {version: V2}": {"budgetPercent:{value:30}", "version:V2"},
		"tls: {mode: SIMPLE}": {"file-root:system",
			"sni:cart.shop", "exact:cart.shop.svc.cluster.local"},
		"tls: {mode: MUTUAL, clientCertificate: /c, privateKey: /k, insecureSkipVerify: true}": {"file-cert:/c~/k",
			"!file-root"},
		"tls: {mode: SIMPLE, credentialName: s}": {"type:STATIC",
			"!loadAssignment"},
		"tls: {mode: SIMPLE}, portLevelSettings: [{port: {number: 80}}]": {"!file-root"},
	} {
		m := meshtest.New(t, gateway, cartService,
			networking("DestinationRule", "name: d", "{host: cart, trafficPolicy: {"+policy+"}}"))
		configure(t, m).expect(t, "cds "+cart, want...)
		unused := regexp.MustCompile(`tableSize: 100|-1s|portLevelSettings`).MatchString(policy)
		if m.Warned("DestinationRule") != (want[0] == "type:STATIC" || unused) {
			t.Errorf("%s: the warnings are %q", policy, m.Warnings)
		}
	}
}

func TestServiceEntries(t *testing.T) {
	entry := func(meta, host, rest string) string {
		return networking("ServiceEntry", meta+", "+bound, "{hosts: ['"+host+
			"'], ports: [{name: a, number: 80, protocol: HTTP}, {name: b, number: 443, protocol: TLS}], "+rest+"}")
	}
	m := meshtest.New(t, gateway, cartService, entry("name: dns", "a.example", "resolution: DNS"),
		entry("name: rival, namespace: bank", "a.example",
			"resolution: STATIC, addresses: [10.96.0.1], endpoints: [{address: 192.0.2.1}]"),
		entry("name: none", "b.example", "resolution: NONE, addresses: [192.0.2.0/24]"),
		entry("name: wild", "*.c.example", "resolution: DYNAMIC_DNS"))
	c := configure(t, m)
	c.expect(t, "cds inbound-vip|80|entry/shop|a.example", "envoy.cluster.dns", "address:a.example")
	c.expect(t, "eds inbound-vip|80|entry/bank|a.example", "address:192.0.2.1", "!connect_originate")
	c.expect(t, "cds inbound-vip|443|entry/shop|b.example", "ORIGINAL_DST")
	c.expect(t, "rds inbound-vip|80|entry/shop|*.c.example", "domains:[*.c.example]")
	c.expect(t, "lds main_internal", "!443|entry/shop|*.c.example", "prefixLen:24")
	if main := c["lds main_internal"]; strings.Index(main, cart) > strings.Index(main, "entry/bank") ||
		!m.Warned("shop/wild", "refuses port 443") {
		t.Errorf("an entry comes before the Service at its address, or the warnings lack one: %q", m.Warnings)
	}
}

func TestEveryFeatureIsValidForIstiosProxyToo(t *testing.T) {
	m := meshtest.New(t, gateway, service("name: cart, "+bound, 1,
		"{name: grpc-web, port: 80}, {name: any, port: 81}, {name: tcp, port: 90}, {name: mysql, port: 91}"),
		pod("a", "fd00::1", "istio.io/use-waypoint: edge"),
		security("RequestAuthentication", "name: a", onGateway,
			`jwtRules: [{issuer: a, jwksUri: "https://a.example/k", fromHeaders: [{name: t}]}, {issuer: b, presence: REQUIRED}]`),
		security("AuthorizationPolicy", "name: p", onCart,
			`rules: [{from: [{source: {notNamespaces: ["a*"], ipBlocks: [10.0.0.0/8], requestPrincipals: ["*", "*/a", "a/*", "a/b/", "/"]}}],
  to: [{operation: {paths: ["*", "/a/{*}"], hosts: ["*"], methods: ["*"]}}], when: [{key: "request.auth.claims[a]", notValues: ["*"]}]}, {from: [{source: {principals: ["*"], notIpBlocks: [10.1.0.0/16]}}]}]`),
		httpRoute("name: r", "name: cart",
			`[{matches: [{path: {type: RegularExpression, value: a.*}, headers: [{name: a, value: b}]}], timeouts: {request: 1s, backendRequest: 1s}, retry: {backoff: 0s},
  backendRefs: [{name: cart, port: 80}], filters: [{type: RequestMirror, requestMirror: {backendRef: {name: cart, port: 81}, percent: 5}}, {type: CORS, cors: {allowOrigins: ["*"]}}]},
  {filters: [{type: RequestRedirect, requestRedirect: {port: 8080}}]}]`))
	configure(t, m).expect(t, "cds jwks|443|https|a.example", "sni:a.example")

	m.Configure(ir.Proxy{Namespace: "shop", Name: "edge", IPv6: true, Telemetry: true}, true)
	m.Graph.Flush()
	seen := configuration{}
	for key, r := range m.Owned {
		if key.Proxy.Telemetry && key.TypeURL == resource.ListenerType {
			seen["lds "+key.Name] = validated(t, r, &listenerv3.Listener{})
		} else if key.Proxy.Telemetry {
			seen["cds "+key.Name] = validated(t, r, &clusterv3.Cluster{})
		}
	}
	seen.expect(t, "lds connect_terminate", "address:::", "!0.0.0.0", "downstream_discovery", "envoy.hashable_string")
	seen.expect(t, "lds main_internal", "upstream_discovery", "SERVER_GATEWAY")
	seen.expect(t, "cds "+cart, "host:cart.shop.svc.cluster.local")
}

// A cluster without the webhook can hold what no file could.
func TestARequestAuthenticationThatIsNotValidRefusesAll(t *testing.T) {
	m := meshtest.New(t, gateway, cartService)
	m.RequestAuthentications.Set(model.Key{Namespace: "shop", Name: "a"},
		&model.RequestAuthentication{Spec: &securityapi.RequestAuthentication{
			TargetRefs: []*typeapi.PolicyTargetReference{{Kind: "Service", Name: "cart"}},
			JwtRules:   []*securityapi.JWTRule{{JwksUri: "https://$DOMAIN/keys"}},
		}})
	configure(t, m).expect(t, "rds "+cart,
		"action:DENY,policies:{RequestAuthentication shop/a:{permissions:[{any:true}],principals:[{any:true}]")
	if !m.Warned("shop/a", "jwtRules[0].jwksUri", "refused") {
		t.Errorf("the warnings are %q", m.Warnings)
	}
}

func conditions(m *meshtest.Mesh, of *derive.ByObject) (text string) {
	m.Graph.Read(func(ctx *krt.Context) {
		for _, list := range of.All(ctx) {
			for _, f := range diag.Conditions(list) {
				text += fmt.Sprintf("%s=%v/%s ", f.Type, f.Holds, f.Reason)
			}
		}
	})
	return strings.TrimSpace(text)
}

func TestWaypointAccepted(t *testing.T) {
	for _, c := range [][3]string{
		{onCart, "", "true/Accepted"}, {onGateway + ", " + onCart, "", "true/Accepted"},
		{"{kind: Service, name: absent}", "", "false/TargetNotFound"},
		{"{kind: Service, name: free}", "", "false/AncestorNotBound"},
		{"{kind: Gateway, name: edge}", "", "false/Invalid"}, {onClass, "", "false/Invalid"},
		{onCart + ", {kind: Service, name: free}", "", "true/PartiallyInvalid"},
		{onClass + ", {kind: Service, name: free}", "", "false/Invalid"},
		{onCart, "action: CUSTOM, provider: {name: a}, rules: [{}]", "false/UnsupportedValue"},
		{onCart, "action: AUDIT, rules: [{}]", "true/Accepted"},
		{onCart, `rules: [{when: [{key: "experimental.envoy.filters.a[b]", values: [c]}]}]`, "true/UnsupportedValue"},
	} {
		m := meshtest.New(t, gateway, cartService, service("name: free", 2, "{port: 80}"),
			security("AuthorizationPolicy", "name: p", c[0], c[1]))
		if got := conditions(m, m.Diagnostics.AuthorizationPolicies); got != "WaypointAccepted="+c[2] ||
			m.Warned("shop/p") == (c[2] == "true/Accepted") {
			t.Errorf("%s %s: got %s and %q, want %s", c[0], c[1], got, m.Warnings, c[2])
		}
	}
}

func TestRouteConditions(t *testing.T) {
	const accepted, resolved, applied = "Accepted=true/Accepted ", "ResolvedRefs=true/ResolvedRefs",
		" ResolvedWaypoints=true/ResolvedWaypoints"
	for _, c := range [][3]string{
		{"name: cart", "{backendRefs: [{name: cart, port: 80}]}", accepted + resolved + applied},
		{"name: cart", "", accepted + resolved + applied + " ConfigWarning=true/MZN0010"},
		{"name: cart", "{backendRefs: [{name: cart, port: 81}]}",
			accepted + "ResolvedRefs=false/BackendNotFound" + applied},
		{"name: cart", "{filters: [{type: ExternalAuth}]}",
			accepted + resolved + applied + " PartiallyInvalid=true/UnsupportedValue"},
		{"name: cart, port: 81", "", "Accepted=false/NoMatchingParent " + resolved},
		{"name: free, sectionName: tcp", "", "Accepted=false/UnsupportedValue " + resolved},
		{"name: free, sectionName: grpc", "", "Accepted=false/Conflicted " + resolved},
		{"name: free", "{backendRefs: [{name: cart, port: 80}]}",
			accepted + resolved + " ResolvedWaypoints=false/NoWaypoint"},
	} {
		m := meshtest.New(t, gateway, cartService, service("name: free", 2,
			"{name: a, port: 80}, {name: tcp, port: 90}, {name: grpc, port: 91}"),
			httpRoute("name: r", c[0], "["+c[1]+"]"),
			object("gateway.networking.k8s.io/v1", "GRPCRoute", "name: g",
				`{parentRefs: [{group: "", kind: Service, name: free, port: 91}]}`))
		if got := conditions(m, m.Diagnostics.HTTPRoutes); got != c[2] {
			t.Errorf("%s %s:\ngot  %s\nwant %s", c[0], c[1], got, c[2])
		}
	}
}
