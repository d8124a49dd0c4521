package derive_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// These tests keep apart the namespaces and the Gateways that share a proxy.

const anySets = "allowedListeners: {namespaces: {from: All}}, "

func edgeConfig(m *meshtest.Mesh) (c ingress.Config) {
	m.Graph.Read(func(ctx *krt.Context) { c = m.Gateway(ctx, edgeProxy) })
	return c
}

func tlsSecret(t *testing.T, namespace, name string) string {
	ca := certtest.NewAuthority(t)
	pair := ca.Issue(t, name, "*.example.com")
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, "+
		"stringData: {tls.crt: %q, tls.key: %q, ca.crt: %q}}", namespace, name, pair.Certificate, pair.Key, ca.Root)
}

func secureListener(name, hostname, options string) string {
	return fmt.Sprintf("{name: %s, port: 443, protocol: HTTPS, hostname: '%s', tls: {certificateRefs: [{name: cert, "+
		"namespace: shop}], options: {%s}}}", name, hostname, options)
}

func guestSet(listener string) string {
	return gatewayObject("ListenerSet", "guest", "more",
		"parentRef: {name: edge, namespace: shop}, listeners: ["+listener+"]")
}

func grantToGuest(fromGroup, from, to, name string) string {
	return gatewayObject("ReferenceGrant", "shop", strings.ToLower(from+"-"+to), fmt.Sprintf(
		"from: [{group: %s, kind: %s, namespace: guest}], to: [{group: '', kind: %s, name: %s}]", fromGroup, from,
		to, name))
}

const gatewayGroup = "gateway.networking.k8s.io"

// chainsOf has the chains of a proxy by port and server name, as in "443 shop.example.com".
func chainsOf(c ingress.Config) map[string]ir.EdgeChain {
	chains := map[string]ir.EdgeChain{}
	for _, l := range c.Listeners {
		for _, chain := range l.Chains {
			chains[fmt.Sprint(l.Port, " ", chain.ServerName)] = chain
		}
	}
	return chains
}

// statusAt is the status that a table gives for a hostname which it lists, or 0 if a backend answers.
func statusAt(t *testing.T, table ir.RouteTable, hostname string) uint32 {
	t.Helper()
	at := slices.IndexFunc(table.VirtualHosts, func(h ir.VirtualHost) bool {
		return slices.Contains(h.Hostnames, hostname)
	})
	if at < 0 {
		t.Fatalf("the table leaves %s to a wider hostname", hostname)
	}
	return table.VirtualHosts[at].Routes[0].Status
}

func TestAPolicyOnOneGatewayDoesNotApplyToAnotherOnItsProxy(t *testing.T) {
	policy := func(namespace, gateway, rule string) string {
		return fmt.Sprintf("{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {namespace: %s, "+
			"name: p}, spec: {targetRefs: [{group: %s, kind: Gateway, name: %s}], rules: [%s]}}", namespace,
			gatewayGroup, gateway, rule)
	}
	objects := []string{
		"{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: edge-istio}, spec: {clusterIP: 10.96.9.1, " +
			"selector: {gateway.networking.k8s.io/gateway-name: edge}, " +
			"ports: [{name: a, port: 80}, {name: b, port: 81}, {name: c, port: 443}]}}",
		"{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: edge-1, labels: {" + gatewayGroup +
			"/gateway-name: edge}}, spec: {serviceAccountName: edge-istio}, status: {phase: Running, podIP: 10.1.9.1}}",
		tlsSecret(t, "shop", "cert"), grantToGuest(gatewayGroup, "Gateway", "Service", "edge-istio"),
		grantToGuest(gatewayGroup, "Gateway", "Secret", "cert"), site("guest", 0)[0],
		strings.Replace(edgeWith("listeners: ["+openListener+", "+secureListener("own", "shop.example.com", "")+"]"),
			"name: edge", "name: edge, creationTimestamp: '2020-01-01T00:00:00Z'", 1),
		strings.Replace(gatewayObject("Gateway", "guest", "side",
			"gatewayClassName: istio, addresses: [{type: Hostname, "+
				"value: edge-istio.shop.svc.cluster.local}], listeners: [{name: apart, port: 81, protocol: HTTP}, "+
				"{name: shared, port: 80, protocol: HTTP, hostname: guest.example.com}, "+
				secureListener("secure", "guest.example.com", "")+"]"),
			"name: side", "name: side, creationTimestamp: '2021-01-01T00:00:00Z'", 1),
		gatewayObject("HTTPRoute", "guest", "all",
			"parentRefs: [{name: side}], rules: [{backendRefs: [{name: site-0, port: 80}]}]"),
	}
	m := meshtest.New(t, objects...)
	if status := statusAt(t, edgeConfig(m).Routes["http.80"], "guest.example.com"); status != 0 {
		t.Errorf("with no policies, the guest's host on the shared port gets %d", status)
	}
	m.Become(append(objects, strings.Replace(policy("guest", "side", "{}"), "rules:", "action: AUDIT, rules:", 1))...)
	if c := edgeConfig(m); statusAt(t, c.Routes["http.80"], "guest.example.com") != 0 ||
		len(c.Rules[ir.EdgeRules{Port: 80}].Observed.Audit) != 1 {
		t.Errorf("the guest's AUDIT policy closes its host on the shared port, or is not logged: %v", c.Rules)
	}

	m.Become(append(objects, policy("shop", "edge", "{from: [{source: {ipBlocks: [192.0.2.0/24]}}]}"),
		policy("guest", "side", "{}"), "{apiVersion: security.istio.io/v1, kind: RequestAuthentication, metadata: "+
			"{namespace: guest, name: r}, spec: {targetRefs: [{group: "+gatewayGroup+", kind: Gateway, name: side}], "+
			"jwtRules: [{issuer: me, jwksUri: 'https://id.example.com/keys'}]}}")...)
	c := edgeConfig(m)
	for at, want := range map[string]string{
		"80 *": "shop", "443 shop.example.com": "shop", "81 *": "tokens guest", "443 guest.example.com": "tokens guest",
	} {
		var got []string
		for _, filter := range chainsOf(c)[at].HTTP.Filters {
			switch f := filter.(type) {
			case ir.JWT:
				got = append(got, "tokens")
			case ir.Authorization:
				for _, p := range c.Rules[f.Apart].Policies {
					got = append(got, p.Key.Namespace)
				}
				text := envoy.RulesName{EdgeRules: f.Apart, Stage: "DENY"}.String()
				if name, valid := envoy.ParseRulesName(text); !valid || name.EdgeRules != f.Apart {
					t.Errorf("the name of %v is read as %v", f.Apart, name.EdgeRules)
				}
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("the chain for %s has %q, want %q", at, got, want)
		}
	}
	if status := statusAt(t, c.Routes["http.80"], "guest.example.com"); status != 404 ||
		!m.Warned("guest/side", "different policies target the two Gateways") {
		t.Errorf("the guest's host on the shared port gets %d, with the warnings %q", status, m.Warnings)
	}
}

func TestNoHostnameTakesTheConnectionsThatAPortCloses(t *testing.T) {
	m := meshtest.New(t, tlsSecret(t, "shop", "cert"), edgeWith("listeners: ["+secureListener("a", "refused", "")+"]"))
	var l listenerv3.Listener
	check(t, envoy.EdgeListeners(edgeConfig(m).Listeners[0], false)[0].Decode(&l))
	if closing := l.GetDefaultFilterChain().GetName(); closing != "refused" ||
		l.GetFilterChains()[0].GetName() == closing {
		t.Errorf("the chain %q closes connections, and %q serves them", closing, l.GetFilterChains()[0].GetName())
	}
}

func TestAListenerThatServesNothingKeepsItsHostname(t *testing.T) {
	const (
		invalid = "{name: admin, port: 80, protocol: HTTP, hostname: admin.example.com, tls: {}}"
		rival   = "{name: rival, port: 443, protocol: TLS, hostname: admin.example.com, tls: {mode: Passthrough}}"
	)
	m := meshtest.New(t, tlsSecret(t, "shop", "cert"), site("shop", 0)[0],
		edgeWith(anySets+"listeners: ["+strings.Join([]string{
			openListener, invalid, secureListener("wide", "*.example.com", ""),
			secureListener("narrow", "admin.example.com", ""), rival,
		}, ", ")+"]"),
		guestSet(rival), gatewayObject("TLSRoute", "guest", "grab", "parentRefs: [{kind: ListenerSet, name: more}], "+
			"hostnames: [admin.example.com], rules: [{backendRefs: [{name: site-0, port: 80}]}]"),
		gatewayObject("HTTPRoute", "shop", "grab",
			toEdge+"hostnames: [admin.example.com], rules: [{backendRefs: [{name: site-0, port: 80}]}]"))
	c := edgeConfig(m)
	chains := chainsOf(c)
	if chain, kept := chains["443 admin.example.com"]; !kept || chain.HTTP != nil || chain.TCP != nil {
		t.Errorf("the hostname of two listeners that clash has the chain %+v, %v", chain, kept)
	}
	plain, wide := c.Routes[chains["80 *"].HTTP.Table], c.Routes[chains["443 *.example.com"].HTTP.Table]
	if a, b := statusAt(t, plain, "admin.example.com"), statusAt(t, wide, "admin.example.com"); a != 404 || b != 421 {
		t.Errorf("the wider listeners answer %d and %d, want 404 and 421", a, b)
	}
}

func TestAGuestCannotChangeWhichClientsAListenerTrusts(t *testing.T) {
	const mode = "gateway.istio.io/tls-terminate-mode: "
	objects := []string{
		tlsSecret(t, "shop", "cert"), tlsSecret(t, "shop", "cert-cacert"),
		grantToGuest(gatewayGroup, "ListenerSet", "Secret", "cert"),
	}
	m := meshtest.New(t, append(objects, guestSet(secureListener("b", "guest.example.com", mode+"MUTUAL")),
		edgeWith(anySets+"listeners: ["+secureListener("a", "shop.example.com", mode+"MUTUAL")+"]"))...)
	chains := chainsOf(edgeConfig(m))
	own, guest := chains["443 shop.example.com"].TLS.Roots, chains["443 guest.example.com"].TLS.Roots
	if own.Roots[0].Key.Name != "cert-cacert" || guest.Roots[0].Key.Name != "cert" || own.Name == guest.Name {
		t.Errorf("the owner trusts %+v, and the guest %+v", own, guest)
	}

	m.Become(append(objects, guestSet(secureListener("b", "guest.example.com", mode+"ISTIO_MUTUAL")),
		edgeWith(anySets+"tls: {frontend: {default: {validation: {caCertificateRefs: [{group: '', kind: Secret, "+
			"name: cert}]}}}}, listeners: ["+secureListener("a", "shop.example.com", "")+"]"))...)
	if chain := chainsOf(edgeConfig(m))["443 guest.example.com"]; chain.HTTP != nil {
		t.Errorf("a guest goes round the Gateway's CAs with %+v", chain.TLS)
	}
}

func backendTLS(namespace, target string) string {
	return gatewayObject("BackendTLSPolicy", namespace, "p",
		"targetRefs: [{"+target+"}], validation: {hostname: bank.example.com, wellKnownCACertificates: System}")
}

func TestAGuestNeedsAGrantToShowTheGatewaysCertificateToAnOutsideServer(t *testing.T) {
	objects := []string{
		tlsSecret(t, "shop", "cert"),
		edgeWith("tls: {backend: {clientCertificateRef: {name: cert}}}, listeners: [" + openListener + "]"),
		"{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {namespace: guest, name: bank}, spec: " +
			"{hosts: [bank.example.com], resolution: DNS, ports: [{number: 443, name: http, protocol: HTTP}]}}",
		backendTLS("guest", "group: networking.istio.io, kind: ServiceEntry, name: bank"),
		gatewayObject("HTTPRoute", "guest", "bank", toEdge+
			"rules: [{backendRefs: [{group: networking.istio.io, kind: Hostname, name: bank.example.com, port: 443}]}]"),
	}
	for grant, granted := range map[string]bool{
		"": false, grantToGuest("networking.istio.io", "ServiceEntry", "Secret", "cert"): true,
	} {
		m := meshtest.New(t, append(objects, grant)...)
		var shown, reached bool
		for _, c := range edgeConfig(m).Clusters {
			shown, reached = c.TLS != nil && c.TLS.CertificateSecret != nil, c.Discovery != nil
		}
		if warned := m.Warned("guest/bank", "client certificate"); shown != granted || reached != granted ||
			warned == granted {
			t.Errorf("granted: %v, shown: %v, reached: %v, warnings: %q", granted, shown, reached, m.Warnings)
		}
	}
}

func TestAnAliasThatAsksForTLSGetsNoPlaintext(t *testing.T) {
	objects := []string{
		edgeWith("listeners: [" + openListener + "]"), site("shop", 0)[0],
		"{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: alias}, spec: {type: ExternalName, " +
			"externalName: site-0.shop.svc.cluster.local}}",
		gatewayObject("HTTPRoute", "shop", "all", toEdge+"rules: [{backendRefs: [{name: alias, port: 80}]}]"),
	}
	m := meshtest.New(t, objects...)
	before := len(edgeConfig(m).Clusters)
	m.Become(append(objects, backendTLS("shop", "group: '', kind: Service, name: alias"))...)
	if after := len(edgeConfig(m).Clusters); before != 1 || after != 0 || !m.Warned("shop/all", "BackendTLSPolicy") {
		t.Errorf("%d clusters, and then %d, with the warnings %q", before, after, m.Warnings)
	}
}
