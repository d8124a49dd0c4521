package pilot

import (
	"crypto/tls"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	fromNext = `^200 .*next-1 `
	fromCart = `^200 .*cart-1 `
	refused  = `^failed: `
)

// The parts share one set of proxies, and each sets all the objects that it needs.
func TestIngress(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "numTrustedProxies: 1")
	for _, part := range []func(*edge){
		(*edge).intoTheMesh, (*edge).hostnames, (*edge).certificates, (*edge).clientCertificates, (*edge).policy,
		(*edge).streams, (*edge).tlsToBackends, (*edge).editsFailNoRequest,
	} {
		part(e)
	}
	if rejected := envoyStat(t, e.envoy, "update_rejected"); rejected > 0 {
		t.Errorf("the gateway rejected %d responses", rejected)
	}
}

func (e *edge) intoTheMesh() {
	v, gateway := e.visitor(), listeners(httpListener)
	strict := harness.Security("PeerAuthentication", "shop", "strict", "{mtls: {mode: STRICT}}")
	admit := func(account string) string {
		return harness.Security("AuthorizationPolicy", "shop", "next", "{selector: {matchLabels: {app: next}}, "+
			"rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/"+account+"]}}]}]}")
	}
	// The stand-in for ztunnel judges only new connections, so one that the gateway had pooled would outlive its policy.
	e.next.SetKeepAlivesEnabled(false)
	e.with("a pod under STRICT admits the gateway alone", gateway, everythingToNext, strict, admit("edge-istio"))
	v.gets("GET http://shop.example.com/", fromNext+`HTTP/1.1 .*X-Forwarded-For=`+visitorIP)
	e.alice.gets("GET http://10.96.0.21/", refused)
	e.with("it admits another", gateway, everythingToNext, strict, admit("alice"))
	v.gets("GET http://shop.example.com/", `^503 `)
	e.next.SetKeepAlivesEnabled(true)

	through := func(label string) string {
		return `{apiVersion: v1, kind: Service, metadata: {name: till, namespace: shop, labels: {` +
			harness.UseWaypoint +
			label + `}}, spec: {clusterIP: 10.96.0.22, selector: {app: cart}, ports: [{name: http, port: 80, targetPort: 8080}]}}`
	}
	route := onEdge("HTTPRoute", "till", "", toBackend("till", 80))
	guard := harness.Security("AuthorizationPolicy", "shop", "till",
		`{targetRefs: [{group: "", kind: Service, name: till}],
  rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/edge-istio]}}], to: [{operation: {paths: [/open]}}]}]}`)
	e.with("the gateway skips a waypoint", gateway, route, guard, through(""))
	v.gets("GET http://shop.example.com/closed", fromCart)
	e.with("the gateway goes through it", gateway, route, guard, through(`, istio.io/ingress-use-waypoint: "true"`))
	v.gets("GET http://shop.example.com/closed", `^403 `)
	v.gets("GET http://shop.example.com/open", fromCart)

	e.with("a gateway speaks HTTP/2 to a port that is declared so", gateway,
		onEdge("GRPCRoute", "rpc", "",
			"rules: [{matches: [{method: {service: shop.Cart}}], backendRefs: [{name: cart, port: 82}]}]"),
		onEdge("HTTPRoute", "rest", "", toBackend("cart", 81)))
	v.gets("POST http://shop.example.com/shop.Cart/Add", fromCart+"HTTP/2.0")
	v.getsNow("POST http://shop.example.com/other", fromCart+"HTTP/1.1")
}

func (e *edge) hostnames() {
	v := e.visitor()
	set := func(namespace, listener string) string {
		return `{apiVersion: gateway.networking.k8s.io/v1, kind: ListenerSet, metadata: {name: more, namespace: ` +
			namespace + `},
  spec: {parentRef: {name: edge, namespace: shop}, listeners: [` + listener + `]}}`
	}
	e.with("a ListenerSet adds a hostname, and one from a namespace that is not allowed adds none",
		harness.Ingress("allowedListeners: {namespaces: {from: Same}}, listeners: ["+httpListener+
			", {name: idle, port: 80, protocol: HTTP, hostname: idle.example.com}]"),
		set("shop", `{name: team, port: 80, protocol: HTTP, hostname: "*.team.example.com"}`),
		set("other", "{name: grab, port: 80, protocol: HTTP, hostname: shop.example.com}"),
		onEdge("HTTPRoute", "all", "sectionName: http", toBackend("next", 80)),
		onEdge("HTTPRoute", "grab", "sectionName: http", "hostnames: [a.team.example.com], "+toBackend("next", 80)),
		strings.Replace(onEdge("HTTPRoute", "team", "kind: ListenerSet", toBackend("cart", 80)), "name: edge",
			"name: more", 1))
	v.gets("GET http://a.team.example.com/", fromCart)
	v.gets("GET http://shop.example.com/", fromNext)
	v.getsNow("GET http://idle.example.com/", `^404 `)
}

func (e *edge) certificates() {
	shop, wild := e.secret("shop", "first", "shop.example.com"), e.secret("wild", "wild", "*.example.com")
	gateway := listeners(httpListener, httpsListener("shop", "shop.example.com", "shop"),
		httpsListener("wild", "*.example.com", "wild"), httpsListener("new", "new.example.com", "new"),
		httpsListener("both", "*.example.org", "a", "absent", "b"))
	rest := harness.Documents(gateway, everythingToNext, wild, e.secret("a", "a", "a.example.org"),
		e.secret("b", "b", "b.example.org"))
	e.with("a listener's Secret is missing", rest, shop)
	e.shows("shop.example.com", "first")
	e.shows("blog.example.com", "wild")
	e.shows("a.example.org", "a")
	e.shows("b.example.org", "b")
	e.shows("new.example.com", "")
	e.shows("example.net", "")
	e.shows("shop.example.com", "", func(c *tls.Config) {
		c.MinVersion, c.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	})
	v := e.visitor()
	v.gets("GET http://new.example.com/.well-known/acme-challenge/x", fromNext)
	v.gets("GET https://blog.example.com/ Host=news.example.com", fromNext)
	v.getsNow("GET https://blog.example.com/ Host=shop.example.com", `^421 `)
	v.getsNow("GET https://shop.example.com/ Host=blog.example.com", `^421 `)
	v.getsNow("GET https://shop.example.com/ Host=example.net", `^404 `)

	v.gets("GET https://shop.example.com/", fromNext)
	stop, drained := v.keepCalling("GET https://shop.example.com/", fromNext), e.drained()
	renewed := e.secret("shop", "second", "shop.example.com")
	e.with("a certificate is renewed", rest, renewed)
	e.shows("shop.example.com", "second")
	if e.drained() != drained {
		e.t.Error("the renewal changed a listener")
	}
	e.with("the missing Secret comes", rest, renewed, e.secret("new", "new", "new.example.com"))
	e.shows("new.example.com", "new")
	one, other := e.ca.Issue(e.t, "one", "new.example.com"), e.ca.Issue(e.t, "other", "new.example.com")
	e.with("it has another certificate's key", rest, renewed,
		harness.TLSSecret("shop", "new", one.Certificate, other.Key, ""))
	e.shows("new.example.com", "")
	stop()
}

// drained counts the times that a listener has been changed.
func (e *edge) drained() int {
	return envoyStat(e.t, e.envoy, "listener_manager.listener_(modified|in_place_updated)")
}

func (e *edge) clientCertificates() {
	clients, strangers := certtest.NewAuthority(e.t), certtest.NewAuthority(e.t)
	const ann = "spiffe://cluster.local/ns/people/sa/ann"
	known, other, forged := clients.Issue(e.t, "ann", ann), clients.Issue(e.t, "bo", "bo.example"), strangers.Issue(e.t,
		"x", ann)
	rest := harness.Documents(everythingToNext, e.secret("shop", "shop", "shop.example.com"),
		policyOnEdge("AuthorizationPolicy", "ann",
			"rules: [{to: [{operation: {paths: [/]}}]}, {from: [{source: {namespaces: [people]}}]}]"))
	gateway := func(mode string) string {
		return harness.Ingress(`tls: {frontend: {default: {validation: {mode: ` + mode +
			`, caCertificateRefs: [{group: "", kind: ConfigMap, name: clients}]}}}}, listeners: [` +
			httpsListener("shop", "shop.example.com", "shop") + "]")
	}
	roots := harness.RootsConfigMap("shop", "clients", clients.Root)
	const root, private = "GET https://shop.example.com/", "GET https://shop.example.com/private"

	e.with("clients need a certificate", rest, roots, gateway("AllowValidOnly"))
	e.visitor(known).gets(private+" X-Forwarded-Client-Cert=forged",
		fromNext+`.*X-Forwarded-Client-Cert=Hash=.*URI=`+ann)
	e.visitor(other).gets(private, `^403 `)
	e.visitor().getsNow(root, refused)
	e.visitor(forged).getsNow(root, refused)

	e.with("a certificate that is not checked gives no identity", rest, roots, gateway("AllowInsecureFallback"))
	e.visitor().gets(root, fromNext)
	e.visitor(forged).getsNow(root, fromNext)
	e.visitor(forged).getsNow(private, `^403 `)

	e.with("the CA is missing", rest, gateway("AllowInsecureFallback"))
	e.shows("shop.example.com", "")

	pair := e.ca.Issue(e.t, "optional", "shop.example.com")
	e.with("a listener's option takes the CA from the Secret beside its own", everythingToNext,
		harness.TLSSecret("shop", "shop", pair.Certificate, pair.Key, strangers.Root),
		harness.TLSSecret("shop", "shop-cacert", "", "", clients.Root),
		listeners(`{name: shop, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: shop}],
  options: {gateway.istio.io/tls-terminate-mode: OPTIONAL_MUTUAL}}}`))
	e.shows("shop.example.com", "optional")
	e.visitor().gets(root, fromNext)
	e.visitor(known).getsNow(root, fromNext)
	e.visitor(forged).getsNow(root, refused)
}

func (e *edge) policy() {
	v, rest := e.visitor(), harness.Documents(listeners(httpListener), everythingToNext)
	e.with("no policy", rest)
	v.gets("GET http://inner.example.com/", fromNext)
	before := e.drained()
	e.with("policies apply to a connection that is open", rest,
		policyOnEdge("AuthorizationPolicy", "inner",
			"action: DENY, rules: [{to: [{operation: {hosts: [inner.example.com]}}]}]"),
		harness.Security("AuthorizationPolicy", "shop", "addresses",
			`{selector: {matchLabels: {app: edge-istio}}, rules: [
  {from: [{source: {remoteIpBlocks: [203.0.113.0/24]}}]}, {from: [{source: {ipBlocks: [`+visitorIP+
				`]}}], to: [{operation: {paths: [/peer]}}]}]}`))
	v.gets("GET http://shop.example.com/", `^403 `)
	v.gets("GET http://inner.example.com/peer", `^403 `)
	for _, spelling := range []string{
		"INNER.example.com", "inner.example.com:80", "inner.example.com.", "inner.example.com.:81",
	} {
		v.getsNow("GET http://inner.example.com/peer Host="+spelling, `^403 `)
	}
	v.getsNow("GET http://shop.example.com/peer", fromNext)
	v.getsNow("GET http://shop.example.com/x/../peer", fromNext)
	v.getsNow("GET http://shop.example.com/ X-Forwarded-For=192.0.2.1,203.0.113.5", fromNext)
	v.getsNow("GET http://shop.example.com/ X-Forwarded-For=203.0.113.5,192.0.2.1", `^403 `)
	if e.drained() != before {
		e.t.Error("the policies changed a listener")
	}
	e.with("a default-deny in the root namespace closes the gateway", rest,
		harness.Security("AuthorizationPolicy", "istio-system", "nothing", "{}"))
	v.gets("GET http://shop.example.com/peer", `^403 `)
}

func (e *edge) streams() {
	backend := e.ca.Issue(e.t, "backend", "*.example.org")
	for name, server := range map[string]*echoServer{"cart-1": e.cart, "next-1": e.next} {
		serveTLS(e.t, server.netns, name, &tls.Config{
			Certificates: []tls.Certificate{backend.TLS}, ClientAuth: tls.VerifyClientCertIfGiven,
			ClientCAs: e.ca.Pool(),
		})
	}
	named := func(host string) *tls.Config { return &tls.Config{ServerName: host, RootCAs: e.ca.Pool()} }
	hears := func(greeting func() string, want string) {
		e.t.Helper()
		eventually(e.t, func() error {
			got := greeting()
			return unless(got == want, "got the greeting %q, want %q", got, want)
		})
	}
	at := func(port int, config *tls.Config) func() string {
		return func() string { return e.greeting(port, config) }
	}
	rest := harness.Documents(vaultService("cart", ""), vaultService("next", ""),
		e.secret("db", "db", "db.example.com"),
		listeners("{name: raw, port: 5000, protocol: TCP}",
			`{name: through, port: 443, protocol: TLS, hostname: "*.example.org", tls: {mode: Passthrough}}`,
			"{name: db, port: 443, protocol: TLS, hostname: db.example.com, tls: {certificateRefs: [{name: db}]}}"),
		onEdge("TCPRoute", "raw", "", toBackend("cart", 90)),
		onEdge("TLSRoute", "db", "", "hostnames: [db.example.com], "+toBackend("cart", 90)),
		onEdge("TLSRoute", "a", "", "hostnames: [a.example.org], "+toBackend("cart-vault", 9443)),
		onEdge("TLSRoute", "rest", "", `hostnames: ["*.example.org"], `+toBackend("next-vault", 9443)))
	e.with("TCP and TLS routes", rest)
	hears(at(5000, nil), "cart-1")
	hears(at(443, named("db.example.com")), "cart-1")
	hears(at(443, named("a.example.org")), "cart-1")
	hears(at(443, named("b.example.org")), "next-1")

	e.with("a client that is refused hears no greeting", rest, policyOnEdge("AuthorizationPolicy", "b",
		"rules: [{when: [{key: connection.sni, values: [b.example.org]}]}, {from: [{source: {ipBlocks: "+
			"[192.0.2.0/24]}}]}]"))
	hears(at(443, named("a.example.org")), "")
	hears(at(443, named("b.example.org")), "next-1")
	hears(at(5000, nil), "")
	for range 20 {
		if got := e.greeting(5000, nil) + e.greeting(443, named("db.example.com")); got != "" {
			e.t.Fatalf("a refused client heard %q", got)
		}
	}

	onVault := func(kind, name, parent, spec string) string {
		return strings.Replace(onEdge(kind, name, `group: "", kind: Service, `+parent, spec), "name: edge",
			"name: cart-vault", 1)
	}
	e.with("TCP and TLS routes at a waypoint", listeners(httpListener), vaultService("cart", harness.UseWaypoint),
		vaultService("next", ""), onVault("TCPRoute", "raw", "port: 90", toBackend("next-vault", 90)),
		onVault("TLSRoute", "a", "port: 9443", "hostnames: [a.example.org], "+toBackend("next-vault", 9443)))
	fromAlice := func(port string, config *tls.Config) func() string {
		return func() string { return greetingAt(e.alice.netns, vaultVIPs["cart"]+":"+port, config) }
	}
	hears(fromAlice("90", nil), "next-1")
	hears(fromAlice("9443", named("a.example.org")), "next-1")
	hears(fromAlice("9443", named("b.example.org")), "cart-1")
}

var vaultVIPs = map[string]string{"cart": "10.96.0.30", "next": "10.96.0.31"}

// vaultService leads to the ports that [serveTLS] opens. Its port 80 is for callers that leave TLS to a proxy.
func vaultService(app, labels string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %[1]s-vault, namespace: shop, labels: {%[2]s}},
  spec: {clusterIP: %[3]s, selector: {app: %[1]s}, ports: [{name: tls, port: 9443}, {name: tcp, port: 90, targetPort: 9090},
    {name: http, port: 80, targetPort: 8443}]}}`, app, labels, vaultVIPs[app])
}

// tlsToBackends uses the servers that streams has started.
func (e *edge) tlsToBackends() {
	v, own := e.visitor(), e.ca.Issue(e.t, "shop", "shop.example")
	policy := func(hostname string) string {
		return `{apiVersion: gateway.networking.k8s.io/v1, kind: BackendTLSPolicy, metadata: {name: vault, namespace: shop},
  spec: {targetRefs: [{group: "", kind: Service, name: cart-vault, sectionName: http}],
    validation: {hostname: ` + hostname + `, caCertificateRefs: [{group: "", kind: ConfigMap, name: backends}]}}}`
	}
	roots := harness.RootsConfigMap("shop", "backends", e.ca.Root)
	rest := harness.Documents(vaultService("cart", harness.UseWaypoint),
		onEdge("HTTPRoute", "all", "", toBackend("cart-vault", 80)),
		harness.TLSSecret("shop", "own", own.Certificate, own.Key, e.ca.Root),
		harness.Ingress("tls: {backend: {clientCertificateRef: {name: own}}}, listeners: ["+httpListener+"]"))
	both := func(atGateway, atWaypoint string) {
		e.t.Helper()
		v.gets("GET http://shop.example.com/", atGateway)
		e.alice.gets("GET http://"+vaultVIPs["cart"]+"/", atWaypoint)
	}
	e.with("a BackendTLSPolicy", rest, roots, policy("a.example.org"))
	both(`^200 .*cart-1 by TLS for a.example.org from shop$`, `^200 .*cart-1 by TLS for a.example.org$`)
	e.with("the server has another name", rest, roots, policy("a.example.net"))
	both(`^503 `, `^503 `)

	rule := func(secret string) string {
		return `{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: vault, namespace: shop},
  spec: {host: cart-vault, trafficPolicy: {tls: {mode: MUTUAL, credentialName: ` + secret + `, sni: b.example.org}}}}`
	}
	e.with("a DestinationRule names a Secret", rest, rule("own"))
	both(`^200 .*for b.example.org from shop$`, `^200 .*for b.example.org from shop$`)
	e.with("the policy's CA is missing", rest, policy("a.example.org"))
	both(`^503 .*no healthy upstream`, `^503 .*no healthy upstream`)
	e.with("the rule again", rest, rule("own"))
	both(`^200 `, `^200 `)
	e.with("the rule's Secret is missing", rest, rule("absent"))
	both(`^503 .*no healthy upstream`, `^503 .*no healthy upstream`)
}

func (e *edge) editsFailNoRequest() {
	v, gateway := e.visitor(), listeners(httpListener)
	step := func(i int) {
		name := fmt.Sprint("step-", i)
		e.with("the route moves to a new Service", gateway, onEdge("HTTPRoute", "all", "", fmt.Sprintf(`rules: [{
  backendRefs: [{name: %[1]s, port: 80}], filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: x-step, value: %[1]s}]}}]}]`, name)),
			stepService(i), stepService(i-1))
		v.gets("GET http://shop.example.com/", "^200 .*X-Step="+name)
	}
	step(1)
	stop := e.visitor().keepCalling("GET http://shop.example.com/", fromNext)
	for i := 2; i < 8; i++ {
		step(i)
		if i == 4 {
			e.envoy.Relay.Cut(true)
			e.envoy.Relay.Cut(false)
		}
	}
	stop()
}

func stepService(i int) string {
	return strings.NewReplacer("name: next,", fmt.Sprintf("name: step-%d,", i), "10.96.0.21",
		fmt.Sprint("10.96.1.", i+1)).
		Replace(nextService)
}

func TestIngressTakesTheClientsAddressFromAProxyHeader(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "proxyProtocol: {}")
	e.with("a policy on the client's address", listeners(httpListener, "{name: raw, port: 5000, protocol: TCP}"),
		everythingToNext, onEdge("TCPRoute", "raw", "", toBackend("cart", 90)),
		policyOnEdge("AuthorizationPolicy", "clients",
			"rules: [{from: [{source: {remoteIpBlocks: [203.0.113.0/24], ipBlocks: ["+visitorIP+"]}}]}]"))
	const request = "GET / HTTP/1.1\r\nHost: shop.example.com\r\nConnection: close\r\n\r\n"
	header := func(client string) string { return "PROXY TCP4 " + client + " 192.0.2.80 4000 80\r\n" }
	for _, c := range []struct{ port, sent, want string }{
		{"80", header("203.0.113.5") + request, `(?s)^HTTP/1.1 200 .*X-Forwarded-For=203.0.113.5`},
		{"80", header("192.0.2.1") + request, `^HTTP/1.1 403 `},
		{"80", request, `^$`},
		{"5000", header("203.0.113.5"), `^cart-1$`},
		{"5000", header("192.0.2.1"), `^$`},
	} {
		eventually(t, func() error {
			conn, err := e.outside.Dial("tcp", harness.IngressIP+":"+c.port)
			if err != nil {
				return err
			}
			defer conn.Close()
			_, _ = io.WriteString(conn, c.sent)
			got, _ := io.ReadAll(conn)
			return unless(regexp.MustCompile(c.want).Match(got), "%q: got %q, want %q", c.sent, got, c.want)
		})
	}
}
