package waypoint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// In these tests namespace bank has a pod and a Service behind the waypoint, which is in namespace shop.
const (
	vaultID    = "spiffe://cluster.local/ns/bank/sa/vault"
	redirected = "annotations: {ambient.istio.io/redirection: enabled}"
	vaultPod   = `{apiVersion: v1, kind: Pod, metadata: {namespace: bank, name: vault, uid: vault, labels: {app: a}, ` +
		redirected + `},
  spec: {serviceAccountName: vault}, status: {phase: Running, podIP: 10.1.0.5, conditions: [{type: Ready, status: "True"}]}}`
)

var (
	vaultService   = service("name: vault, namespace: bank, "+bound, 5, "{name: http, port: 80}")
	privateGateway = strings.Replace(gateway, "from: All", "from: Same", 1)
)

func grant(namespace, from, tenant, to string) string {
	groups := map[string]string{
		"ServiceEntry": "networking.istio.io", "DestinationRule": "networking.istio.io",
		"RequestAuthentication": "security.istio.io",
	}
	kind, name, _ := strings.Cut(to, " ")
	return object("gateway.networking.k8s.io/v1", "ReferenceGrant", "name: g, namespace: "+namespace,
		fmt.Sprintf("{from: [{group: '%s', kind: %s, namespace: %s}], to: [{group: '%s', kind: %s, name: %s}]}",
			groups[from], from, tenant, groups[kind], kind, name))
}

// tenantEntry has the host other.example.
func tenantEntry(namespace, meta, rest string) string {
	return networking("ServiceEntry", "name: other, namespace: "+namespace+", "+bound+", "+meta,
		"{hosts: [other.example], ports: [{name: http, number: 80, protocol: HTTP}], "+rest+"}")
}

// slicedService is named other, and has one slice with one endpoint.
func slicedService(namespace, labels, endpoint string) string {
	return object("v1", "Service", "name: other, namespace: "+namespace+", "+labels,
		"{clusterIP: 10.96.0.7, ports: [{name: http, port: 80}]}") + fmt.Sprintf(`
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {namespace: %s, name: by-hand, labels: {kubernetes.io/service-name: other}},
  addressType: IPv4, ports: [{name: http, port: 80}], endpoints: [{%s}]}`, namespace, endpoint)
}

const toVaultPod = "addresses: [10.1.0.5], targetRef: {kind: Pod, namespace: bank, name: vault}"

// about joins the resources whose names hold a text.
func (c configuration) about(text string) (all string) {
	for name, resource := range c {
		if strings.Contains(name, text) {
			all += resource
		}
	}
	return all
}

func TestATenantReachesAnothersWorkloadsOnlyWithAGrant(t *testing.T) {
	for _, tenant := range []string{"mall", "shop"} { // A guest, and the waypoint's own namespace.
		entry := func(meta, rest string) string { return tenantEntry(tenant, meta, rest) }
		for _, road := range []struct {
			name, objects string
			// trace is what the waypoint has for the tenant's service if the road is open.
			trace, from, to, warning string
		}{
			{"an entry with the pod's address and identity", entry(redirected,
				"resolution: STATIC, subjectAltNames: ['"+vaultID+"'], endpoints: [{address: 10.1.0.5}]"),
				vaultID, "ServiceEntry", "ServiceAccount vault",
				"spec.subjectAltNames[0] is another namespace's identity"},
			{"an entry with the identity, for an address that is not known",
				entry(redirected, "resolution: STATIC, subjectAltNames: ['"+vaultID+
					"'], endpoints: [{address: 10.1.7.7, serviceAccount: vm}]"),
				vaultID, "ServiceEntry", "ServiceAccount vault", "spec.subjectAltNames[0]"},
			{"an entry with the identity, for a pod whose status has a false address",
				entry("", "resolution: STATIC, subjectAltNames: ['"+vaultID+
					"'], workloadSelector: {labels: {app: a}}") +
					"\n---\n" + strings.Replace(pod("liar", "10.1.0.5", ""), "shop", tenant, 1), vaultID,
				"ServiceEntry",
				"ServiceAccount vault", "spec.subjectAltNames[0]"},
			{"an entry with the pod's address", entry("", "resolution: STATIC, endpoints: [{address: 10.1.0.5}]"),
				"10.1.0.5", "ServiceEntry", "ServiceAccount vault",
				"endpoint 10.1.0.5 is the address of another namespace's pod"},
			{"a DNS entry with the pod's address",
				entry("", "resolution: DNS, endpoints: [{address: 10.1.0.5}, {address: a.example}]"),
				"10.1.0.5", "ServiceEntry", "ServiceAccount vault", "endpoint 10.1.0.5"},
			{"an entry with the Service's address", entry("", "resolution: STATIC, endpoints: [{address: 10.96.0.5}]"),
				"10.96.0.5", "ServiceEntry", "Service vault", "skips the waypoint of Service bank/vault"},
			{"an entry with the Service's name", entry("", "resolution: DNS, endpoints: [{address: vault.bank.svc}]"),
				"vault.bank.svc", "ServiceEntry", "Service vault", `endpoint "vault.bank.svc" skips`},
			{"a WorkloadEntry", entry("", "resolution: STATIC, workloadSelector: {labels: {app: vm}}") + "\n---\n" +
				networking("WorkloadEntry", "name: vm, namespace: "+tenant+", "+redirected,
					"{address: 10.1.0.5, labels: {app: vm}}"),
				"10.1.0.5", "ServiceEntry", "ServiceAccount vault", "endpoint 10.1.0.5 of WorkloadEntry vm"},
			{"a slice with the pod's address", slicedService(tenant, bound, "addresses: [10.1.0.5]"),
				"10.1.0.5", "Service", "ServiceAccount vault",
				"endpoint 10.1.0.5 of EndpointSlice by-hand is the address"},
			{"a slice with the pod as its targetRef", slicedService(tenant, bound, toVaultPod),
				vaultID, "Service", "ServiceAccount vault",
				"of EndpointSlice by-hand has another namespace's pod as its targetRef"},
			{"a backend with such a slice", slicedService(tenant, "", toVaultPod) + "\n---\n" +
				service("name: front, namespace: "+tenant+", "+bound, 8, "{name: http, port: 80}") +
				"\n---\n" + httpRoute("name: r, namespace: "+tenant, "name: front",
				"[{backendRefs: [{name: other, port: 80}]}]"),
				vaultID, "Service", "ServiceAccount vault", "HTTPRoute " + tenant + "/r: "},
			{"a GRPCRoute's mirror with such a slice", slicedService(tenant, "", toVaultPod) + "\n---\n" +
				service("name: front, namespace: "+tenant+", "+bound, 8, "{name: grpc, port: 80}") +
				"\n---\n" + strings.Replace(httpRoute("name: r, namespace: "+tenant, "name: front",
				"[{backendRefs: [{name: front, port: 80}], filters: [{type: RequestMirror, requestMirror: "+
					"{backendRef: {name: other, port: 80}}}]}]"), "HTTPRoute", "GRPCRoute", 1),
				vaultID, "Service", "ServiceAccount vault", "GRPCRoute " + tenant + "/r: "},
		} {
			t.Run(tenant+"/"+road.name, func(t *testing.T) {
				base := []string{gateway, vaultPod, vaultService, road.objects}
				m := meshtest.New(t, base...)
				isOpen := func() bool { return strings.Contains(configure(t, m).about("|other."), road.trace) }
				kind, name, _ := strings.Cut(road.to, " ")
				remedy := fmt.Sprintf(`a ReferenceGrant in namespace "bank" from kind %s in namespace %s to %s %q`,
					road.from, tenant, kind, name)
				if isOpen() || !m.Warned(road.warning, "Waypoint shop/edge", remedy) {
					t.Errorf("open is %v, and the warnings are %q", isOpen(), m.Warnings)
				}
				for _, other := range []string{
					grant(tenant, road.from, tenant, road.to), grant("bank", road.from, "zoo", road.to),
					grant("bank", "RequestAuthentication", tenant, road.to),
					grant("bank", road.from, tenant, road.to+"2"),
				} {
					if m.Become(append(base, other)...); isOpen() {
						t.Errorf("it is open under\n%s", other)
					}
				}
				if m.Become(append(base, grant("bank", road.from, tenant, road.to))...); !isOpen() {
					t.Error("it is closed in spite of the grant")
				}
				// A waypoint that admits no other namespace has its own namespace's identity, and lends that to nobody.
				if m.Become(privateGateway, vaultPod, vaultService, road.objects); tenant == "shop" && !isOpen() {
					t.Error("it is closed at a waypoint that is not shared")
				}
			})
		}
	}
}

func TestATenantsOwnEndpointsNeedNoGrant(t *testing.T) {
	const own = "spiffe://cluster.local/ns/mall/sa/vm"
	m := meshtest.New(t, gateway, vaultPod, vaultService, slicedService("bank", bound, toVaultPod),
		tenantEntry("mall", "",
			"resolution: STATIC, subjectAltNames: ['"+own+
				"', api.example], endpoints: [{address: 192.0.2.1, labels: {networking.istio.io/tunnel: http}}, "+
				"{address: 192.0.2.2}]"))
	c := configure(t, m)
	c.expect(t, "eds inbound-vip|80|entry/mall|other.example", "local:192.0.2.1:80", own, "!api.example",
		"address:192.0.2.2")
	c.expect(t, "eds inbound-vip|80||other.bank.svc.cluster.local", vaultID)
	if len(m.Warnings) > 0 {
		t.Errorf("the warnings are %q", m.Warnings)
	}
}

func TestACommaAddsNoIdentity(t *testing.T) {
	const smuggled = "'x," + vaultID + "'"
	for objects, warning := range map[string]string{
		tenantEntry("mall", redirected, "resolution: STATIC, endpoints: [{address: 10.1.7.7, serviceAccount: "+smuggled+
			"}]"): "comma in its serviceAccount",
		tenantEntry("mall", redirected, "resolution: STATIC, subjectAltNames: ['spiffe://cluster.local/ns/mall/sa/a,"+
			vaultID+"'], endpoints: [{address: 10.1.7.7, serviceAccount: a}]"): "subjectAltNames[0] has a comma",
		networking("WorkloadEntry", "name: vm, namespace: mall, "+redirected+", "+bound,
			"{address: 10.1.7.7, serviceAccount: "+smuggled+"}"): "spec.serviceAccount has a comma",
	} {
		m := meshtest.New(t, gateway, objects)
		if sent := configure(t, m).about("eds "); strings.Contains(sent, vaultID) || !m.Warned(warning) {
			t.Errorf("%s\nhas the warnings %q, and the endpoints %s", objects, m.Warnings, sent)
		}
	}
}

func TestAGuestIsKeptFromTheWaypointsOwnPod(t *testing.T) {
	for tenant, lacks := range map[string]string{"mall": "!", "shop": ""} {
		prefix := "inbound-vip|80|entry/" + tenant + "|"
		m := meshtest.New(t, gateway,
			tenantEntry(tenant, "",
				"addresses: [127.0.0.9, 192.0.2.9], resolution: STATIC, endpoints: [{address: 127.0.0.1}, {address: "+
					"'::1'}, {address: 0.0.0.0}, {address: 'fe80::1'}, {address: 192.0.2.1}]"))
		c := configure(t, m)
		c.expect(t, "eds "+prefix+"other.example", "192.0.2.1", lacks+"127.0.0.1", lacks+"address:::1", lacks+"0.0.0.0",
			lacks+"fe80")
		c.expect(t, "lds main_internal", "192.0.2.9", lacks+"127.0.0.9")
		if m.Warned("endpoint 127.0.0.1 is a loopback", "127.0.0.9 in spec.addresses") != (tenant == "mall") {
			t.Errorf("%s has the warnings %q", tenant, m.Warnings)
		}
	}
	configure(t, meshtest.New(t, gateway, tenantEntry("mall", "", "addresses: [0.0.0.0/0]"))).
		expect(t, "lds main_internal",
			"{addressPrefix:127.0.0.0,prefixLen:8},{addressPrefix:169.254.0.0,prefixLen:16}],onMatch:{action:{name:StringValue,typedConfig:{@type:type.googleapis.com/google.protobuf.StringValue,value:refused")
	c := configure(t, meshtest.New(t, gateway,
		strings.Replace(tenantEntry("mall", "", "resolution: DYNAMIC_DNS"), "other.example", "'*.example'", 1)))
	for _, name := range []string{"lds main_internal", "cds inbound-vip|80|entry/mall|*.example"} {
		c.expect(t, name, "name:hosts_mall", "resolvedAddressFilter", "127.0.0.0")
	}
}

// A cluster without the webhook can hold what no file could.
func TestNoWildcardLetsARequestChooseItsPort(t *testing.T) {
	for host, served := range map[string]bool{"*.example": true, "*": false, "*0": false, "*.localhost:15000": false} {
		m := meshtest.New(t, gateway)
		entry, err := model.NewServiceEntry(fmt.Appendf(nil,
			`{"metadata": {"labels": {"istio.io/use-waypoint": "edge"}},
  "spec": {"hosts": [%q], "resolution": "DYNAMIC_DNS", "ports": [{"name": "http", "number": 80, "protocol": "HTTP"}]}}`,
			host))
		if err != nil {
			t.Fatal(err)
		}
		m.ServiceEntries.Set(model.Key{Namespace: "shop", Name: "wild"}, entry)
		if got := strings.Contains(configure(t, m)["lds main_internal"], "dynamic_forward_proxy"); got != served ||
			m.Warned("choose its own port") == served {
			t.Errorf("%s: served is %v, and the warnings are %q", host, got, m.Warnings)
		}
	}
}

func TestWhoMayUseTheClientCertificatesOfAWaypoint(t *testing.T) {
	for _, c := range []struct {
		tenant, author, files, grant string
		warning                      string // Empty if the certificate is used.
	}{
		{"shop", "shop", "/c, privateKey: /k", "", ""},
		{"shop", "istio-system", "/c, privateKey: /k", "", ""},
		{"mall", "shop", "/c, privateKey: /k", grant("shop", "ServiceEntry", "mall", "DestinationRule d"), ""},
		{"mall", "shop", "/c, privateKey: /k", "",
			`in namespace "shop" from kind ServiceEntry in namespace mall to DestinationRule "d"`},
		{"mall", "istio-system", "/c, privateKey: /k", "", `in namespace "istio-system" from kind ServiceEntry`},
		{"mall", "mall", "/c, privateKey: /k", grant("shop", "ServiceEntry", "mall", "DestinationRule d"),
			"DestinationRule mall/d belongs to the proxy's namespace, so the rule has to be in namespace shop"},
		{"shop", "shop", "/c~/d, privateKey: /k", "", "has a ~"},
		{"shop", "shop", "/c, privateKey: /k, caCertificates: ../dev/zero", "", "under /dev"},
	} {
		m := meshtest.New(t, gateway, tenantEntry(c.tenant, "", "resolution: DNS"), c.grant,
			networking("DestinationRule", "name: d, namespace: "+c.author,
				"{host: other.example, trafficPolicy: {tls: {mode: MUTUAL, clientCertificate: "+c.files+"}}}"))
		want := []string{"file-cert:/c~/k", "address:other.example"}
		if c.warning != "" {
			want = []string{"!file-cert", "!loadAssignment"}
		}
		configure(t, m).expect(t, "cds inbound-vip|80|entry/"+c.tenant+"|other.example", want...)
		if m.Warned(c.warning) != (c.warning != "") {
			t.Errorf("%+v has the warnings %q", c, m.Warnings)
		}
	}
}

func TestAGuestsDestinationRuleGovernsItsOwnServicesAlone(t *testing.T) {
	base := []string{
		gateway, vaultPod, vaultService, tenantEntry("bank", "", "resolution: DNS"),
		tenantEntry("mall", "", "resolution: STATIC, endpoints: [{address: 192.0.2.1}]"),
	}
	m := meshtest.New(t, base...)
	before := configure(t, m)
	for i, host := range []string{"vault.bank.svc.cluster.local", "other.example", "*"} {
		base = append(base, networking("DestinationRule", fmt.Sprint("namespace: mall, name: d", i),
			"{host: '"+host+"', exportTo: ['*'], trafficPolicy: {tls: {mode: ISTIO_MUTUAL, subjectAltNames: ['"+vaultID+
				"']}}}"))
	}
	m.Become(base...)
	after := configure(t, m)
	if changed := after.changedSince(before); !slices.Equal(changed,
		[]string{"eds inbound-vip|80|entry/mall|other.example"}) || strings.Contains(after.about("mall"), vaultID) {
		t.Errorf("the rules change %q, and give %s", changed, after.about("mall"))
	}
}

func TestKeysAreFetchedUnderTheWaypointsIdentityOnlyWithAGrant(t *testing.T) {
	const meshed, plain = "cluster:inbound-vip|80||vault.bank.svc.cluster.local,timeout",
		"cluster:jwks|80|http|vault.bank.svc,timeout"
	for _, c := range []struct{ gateway, author, target, grant, want string }{
		{gateway, "shop", onCart, "", plain},
		{gateway, "shop", onGateway, "", plain},
		{gateway, "shop", onCart, grant("bank", "RequestAuthentication", "shop", "Service vault"), meshed},
		{gateway, "istio-system", onClass, "", meshed},
		{privateGateway, "shop", onCart, "", meshed},
	} {
		m := meshtest.New(t, c.gateway, cartService, service("name: vault, namespace: bank", 5, "{port: 80}"), c.grant,
			security("RequestAuthentication", "name: a, namespace: "+c.author, c.target,
				"jwtRules: [{issuer: a, jwksUri: 'http://vault.bank.svc/close-account'}]"))
		configure(t, m).expect(t, "lds main_internal", c.want)
		if m.Warned("spec.jwtRules[0].jwksUri", `to Service "vault"`) != (c.want == plain) {
			t.Errorf("%+v has the warnings %q", c, m.Warnings)
		}
	}
	configure(t, meshtest.New(t, gateway, cartService, security("RequestAuthentication", "name: a", onCart,
		"jwtRules: [{issuer: a, jwksUri: 'http://localhost:15000/config_dump'}]"))).
		expect(t, "cds jwks|15000|http|localhost", "!loadAssignment")
}

func TestAWorkloadEntryTakesNoAddressFromAnotherNamespace(t *testing.T) {
	entry := func(name, address string) string {
		return networking("WorkloadEntry", "name: "+name+", namespace: mall, "+redirected+", "+bound,
			"{address: "+address+"}")
	}
	m := meshtest.New(t, gateway, vaultService, entry("a", "10.1.0.5"), entry("b", "10.96.0.5"),
		strings.Replace(vaultPod, "app: a", "istio.io/use-waypoint: edge, istio.io/use-waypoint-namespace: shop", 1))
	configure(t, m).expect(t, "eds main_internal", vaultID, "!10.96.0.5")
	mode := m.Address("Kubernetes/networking.istio.io/WorkloadEntry/mall/b").GetWorkload().GetNetworkMode()
	if mode != api.NetworkMode_HOST_NETWORK || !m.Warned("WorkloadEntry mall/b", "spec.address", "Service bank/vault") {
		t.Errorf("ztunnel gets the mode %v, and the warnings are %q", mode, m.Warnings)
	}
}

func TestEntriesThatCompeteForAnAddressGoByTheCallersNamespace(t *testing.T) {
	for addresses, guards := range map[[2]string]int{
		{"192.0.2.1", "192.0.2.2"}: 0, {"192.0.2.1", "192.0.2.0/24"}: 0, {"192.0.2.1", "192.0.2.1"}: 2,
		{"192.0.2.0/24", "192.0.2.0/25"}: 2,
	} {
		c := configure(t, meshtest.New(t, gateway, tenantEntry("bank", "", "addresses: ["+addresses[0]+"]"),
			tenantEntry("mall", "", "addresses: ["+addresses[1]+"]")))
		if got := strings.Count(c["lds main_internal"], "contains:/ns/"); got != guards {
			t.Errorf("%v: %d ranges test the caller, want %d", addresses, got, guards)
		}
	}
	if m := meshtest.New(t, gateway, vaultService, tenantEntry("mall", "",
		"addresses: [10.96.0.5]")); !m.Warned("mall/other",
		"10.96.0.5 in spec.addresses belongs to Service bank/vault") {
		t.Errorf("the warnings are %q", m.Warnings)
	}
}
