package pilot

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func istioObject(kind, namespace, name, spec string) string {
	return fmt.Sprintf(
		"{apiVersion: networking.istio.io/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}",
		kind, namespace, name, spec)
}

// withServers is the gateway's pod, and one of Istio's Gateways that selects it.
func withServers(each ...string) string {
	return harness.Documents(harness.IngressPod.YAML(), serversOf("shop", "public", each...))
}

func serversOf(namespace, name string, each ...string) string {
	return istioObject("Gateway", namespace, name,
		"selector: {app: edge-istio}, servers: ["+strings.Join(each, ", ")+"]")
}

func onPublic(name, hosts, rules string) string {
	return istioObject("VirtualService", "shop", name, "hosts: ["+hosts+"], gateways: [public], "+rules)
}

func httpsServer(host, settings string) string {
	return fmt.Sprintf("{port: {number: 443, name: %q, protocol: HTTPS}, hosts: [%[1]q], tls: {%s}}", host, settings)
}

const (
	plainServer = `{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}`
	routeToNext = "route: [{destination: {host: next}}]"
	routeToCart = "route: [{destination: {host: cart, port: {number: 80}}}]"
)

var allToNext = onPublic("all", `"*"`, "http: [{"+routeToNext+"}]")

// The parts share one set of proxies, and each sets all the objects that it needs.
func TestIstiosGateway(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "")
	for _, part := range []func(*edge){
		(*edge).besideTheGatewayAPI, (*edge).matches, (*edge).actions, (*edge).headerVariables, (*edge).claims,
		(*edge).serverTLS, (*edge).serverStreams,
	} {
		part(e)
	}
	if rejected := envoyStat(t, e.envoy, "update_rejected"); rejected > 0 {
		t.Errorf("the gateway rejected %d responses", rejected)
	}
}

func (e *edge) besideTheGatewayAPI() {
	v := e.visitor()
	rest := harness.Documents(listeners(httpListener), serversOf("shop", "public", plainServer),
		onEdge("HTTPRoute", "shop", "", "hostnames: [shop.example.com], "+toBackend("next", 80)),
		onPublic("cart", "shop.example.com, cart.example.com",
			"http: [{match: [{uri: {prefix: /cart}}], "+routeToCart+"}]"),
		serversOf("other", "grab", plainServer),
		istioObject("VirtualService", "other", "grab",
			"hosts: [grab.example.com], gateways: [grab], http: [{directResponse: {status: 200}}]"))
	e.with("both APIs share a port and a hostname", rest)
	v.gets("GET http://shop.example.com/cart", fromCart)
	v.getsNow("GET http://shop.example.com/", fromNext)
	v.getsNow("GET http://cart.example.com/cartoon", fromCart)
	v.getsNow("GET http://cart.example.com/", `^404 `)
	v.getsNow("GET http://grab.example.com/", `^404 `)
	e.with("a policy on the pod's Gateway guards the servers too", rest,
		policyOnEdge("AuthorizationPolicy", "none", "action: DENY, rules: [{}]"))
	v.gets("GET http://cart.example.com/cart", `^403 `)
}

func (e *edge) matches() {
	v := e.visitor()
	rule := func(match string) string { return "{match: [{" + match + "}], " + routeToCart + "}, " }
	e.with("each kind of match", withServers(plainServer), onPublic("matches", "shop.example.com", "http: ["+
		rule("uri: {exact: /Exact}, ignoreUriCase: true")+rule(`uri: {regex: "/id/[0-9]+"}, method: {exact: POST}`)+
		rule("uri: {prefix: /has}, headers: {X-Canary: {}}, withoutHeaders: {x-stable: {exact: 'yes'}}")+
		rule("queryParams: {v: {prefix: '2'}, debug: {}}")+rule("uri: {prefix: /tls}, scheme: {exact: https}")+
		rule("uri: {prefix: /port}, port: 81")+rule("uri: {prefix: /own}, sourceLabels: {app: edge-istio}")+
		rule("uri: {prefix: /foreign}, sourceNamespace: other")+rule("authority: {prefix: 'shop.example.com:'}")+
		"{"+routeToNext+"}]"))
	v.gets("GET http://shop.example.com/eXACT", fromCart)
	for line, want := range map[string]string{
		"GET /exact/": fromNext, "POST /id/7": fromCart, "GET /id/7": fromNext, "POST /id/7x": fromNext,
		"GET /hash X-Canary=1": fromCart, "GET /has": fromNext, "GET /has X-Canary=1 X-Stable=yes": fromNext,
		"GET /has X-Canary=1 X-Stable=no": fromCart, "GET /?v=2.1&debug": fromCart, "GET /?v=2.1": fromNext,
		"GET /tls": fromNext, "GET /port": fromNext, "GET /own": fromCart, "GET /foreign": fromNext,
		"GET / Host=shop.example.com:80": fromCart,
	} {
		v.getsNow(strings.Replace(line, " ", " http://shop.example.com", 1), want)
	}
}

func (e *edge) actions() {
	v := e.visitor()
	rule := func(path, action string) string { return "{match: [{uri: {prefix: /" + path + "}}], " + action + "}, " }
	edit := func(value string) string {
		return "headers: {request: {set: {x-set: " + value + "}, add: {x-add: " + value + "}}}"
	}
	rules := rule("old/", "rewrite: {uri: /new/, authority: inner.example}, "+routeToNext) +
		rule("user", `rewrite: {uriRegexRewrite: {match: '^/user/(\d+)$', rewrite: '/u/\1/home'}}, `+routeToNext) +
		rule("moved", "redirect: {uri: /there, scheme: https, port: 8443, redirectCode: 308}") +
		rule("under/", "redirect: {prefixRewrite: /over/, authority: www.example.com}") +
		rule("large", "directResponse: {status: 418, body: {string: "+strings.Repeat("tea", 30_000)+"}}") +
		rule("abort", "fault: {abort: {httpStatus: 402, percentage: {value: 100}}}, "+routeToNext) +
		rule("slow", "timeout: 50ms, "+routeToNext) +
		rule("flaky", "retries: {attempts: 3, retryOn: '503', retryRemoteLocalities: true}, "+routeToNext) +
		rule("copied", "mirror: {host: cart, port: {number: 80}}, "+routeToNext) +
		rule("cors", "corsPolicy: {allowOrigins: [{prefix: 'https://a.'}], allowMethods: [PUT], maxAge: 1m}, "+
			routeToNext) +
		rule("one", edit("rule")+", route: [{destination: {host: next}, "+edit("backend")+"}]") +
		rule("two", edit("rule")+", route: [{destination: {host: next}, weight: 1, "+edit("backend")+
			"}, {destination: {host: cart}, weight: 0}]") +
		rule("lost", "route: [{destination: {host: absent}}]") +
		rule("subset", "route: [{destination: {host: next, subset: v9}}]")
	with := func(what, last string) {
		e.with(what, withServers(plainServer), onPublic("actions", "shop.example.com", "http: ["+rules+"{"+last+"}]"))
	}
	with("each kind of action", routeToNext)
	v.gets("GET http://shop.example.com/old/page?a=b", fromNext+".* inner.example/new/page\\?a=b ")
	for line, want := range map[string]string{
		"GET /user/42":       fromNext + ".*/u/42/home ",
		"GET /moved/x?a=b":   `^308 .*Location=https://shop.example.com:8443/there\?a=b`,
		"GET /under/x":       `^301 .*Location=http://www.example.com/over/x`,
		"GET /large":         `^418 .*(tea){1000}`,
		"GET /abort":         `^402 `,
		"GET /slow?hang=1":   `^504 `,
		"GET /flaky?fail=3":  fromNext + ".* attempt=4 ",
		"GET /steady?fail=1": `^503 `,
		"GET /copied":        fromNext,
		"GET /one":           fromNext + ".* X-Add=rule,backend .*X-Set=backend",
		"GET /two":           fromNext + ".* X-Add=backend,rule .*X-Set=rule",
		"GET /lost":          `^503 `,
		"GET /subset":        `^503 `,

		"OPTIONS /cors Origin=https://a.example Access-Control-Request-Method=PUT": `^200 .*Allow-Methods=PUT .*Max-Age=60`,
		"OPTIONS /cors Origin=https://b.example Access-Control-Request-Method=PUT": fromNext,
	} {
		v.getsNow(strings.Replace(line, " ", " http://shop.example.com", 1), want)
	}
	eventually(e.t, func() error { return unless(e.cart.count("/copied") == 1, "the mirror has had no copy") })

	stop, drained := v.keepCalling("GET http://shop.example.com/", `^200 `), e.drained()
	with("an edit fails no request", routeToCart)
	e.visitor().gets("GET http://shop.example.com/", fromCart)
	if stop(); e.drained() != drained {
		e.t.Error("the edit changed a listener")
	}
}

// allowedVariables has those on the reference page, which a test of the translator holds to its own list.
func allowedVariables(t *testing.T) []string {
	page, err := os.ReadFile("../../docs/reference/virtual-service.md")
	must(t, err)
	_, rest, _ := strings.Cut(string(page), "```text\n")
	list, _, _ := strings.Cut(rest, "```")
	return strings.Fields(list)
}

// Envoy refuses a whole route table for a variable that it does not know.
func (e *edge) headerVariables() {
	v, allowed := e.visitor(), allowedVariables(e.t)
	sets := func(name, value string) string {
		return onPublic(name, name+".example.com",
			"http: [{headers: {request: {set: {x-v: '"+value+"'}}}, "+routeToNext+"}]")
	}
	e.with("every variable that is allowed, and some that are not", withServers(plainServer),
		sets("client", "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%,100%%,%REQ(x-absent?:method)%"),
		sets("every", "%"+strings.Join(allowed, "% %")+"% %RESP(a)% %START_TIME(%s.%3f %E6S %Y-%m-%d)% "+
			"%DYNAMIC_METADATA(envoy.filters.http.jwt_authn:payload:sub)%"),
		sets("unknown", "%NO_SUCH_THING%"), sets("secret", "%ENVIRONMENT(PATH)%"))
	v.gets("GET http://client.example.com/", fromNext+".*X-V="+visitorIP+",100%,GET$")
	v.getsNow("GET http://every.example.com/", fromNext+".*X-V="+visitorIP+":")
	v.getsNow("GET http://unknown.example.com/", `^503 `)
	v.getsNow("GET http://secret.example.com/", `^503 `)
}

func (e *edge) claims() {
	v, issuer := e.visitor(), newIssuer(e.t)
	e.with("routes test a token's claims", withServers(plainServer),
		harness.Security("RequestAuthentication", "shop", "tokens",
			fmt.Sprintf("{jwtRules: [{issuer: shop, jwks: %q}]}", issuer.keys())),
		onPublic("claims", "shop.example.com", `http: [
  {match: [{headers: {"@request.auth.claims.groups": {exact: staff}}}, {headers: {"@request.auth.claims[a.b][c]": {prefix: x}}}], `+
			routeToCart+`},
  {match: [{uri: {exact: /in}, withoutHeaders: {"@request.auth.claims.sub": {}}}], directResponse: {status: 401}}, {`+
			routeToNext+"}]"))
	bearer := func(claims string) string { return issuer.header(`"iss": "shop", "sub": "ann", ` + claims) }
	v.gets("GET http://shop.example.com/"+bearer(`"groups": ["a", "staff"]`), fromCart)
	v.getsNow("GET http://shop.example.com/"+bearer(`"a.b": {"c": "xyz"}`), fromCart)
	v.getsNow("GET http://shop.example.com/in"+bearer(`"groups": ["a"]`), fromNext)
	v.getsNow("GET http://shop.example.com/in", `^401 `)
}

func (e *edge) serverTLS() {
	clients, dir := certtest.NewAuthority(e.t), e.t.TempDir()
	ann, bo := clients.Issue(e.t, "ann", "spiffe://people/ann"), clients.Issue(e.t, "bo", "bo.example")
	stranger := certtest.NewAuthority(e.t).Issue(e.t, "ann", "spiffe://people/ann")
	pair, inPod := e.ca.Issue(e.t, "wild", "*.example.com"), e.ca.Issue(e.t, "file", "file.example.com")
	for name, text := range map[string]string{"crt": inPod.Certificate, "key": inPod.Key, "ca": clients.Root} {
		harness.WriteFile(e.t, filepath.Join(dir, name), text)
	}
	const mutual = "mode: MUTUAL, credentialName: wild"
	e.with("each mode of TLS", allToNext, harness.TLSSecret("shop", "wild", pair.Certificate, pair.Key, clients.Root),
		e.secret("own", "own", "new.example.com"),
		withServers(
			`{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*.example.com"], tls: {httpsRedirect: true}}`,
			httpsServer("*.example.com", "mode: SIMPLE, credentialName: wild, ecdhCurves: [X25519MLKEM768, X25519, "+
				"P-256, P-384, P-521], cipherSuites: [ALL, '!AES128-SHA']"),
			httpsServer("new.example.com", "mode: SIMPLE, credentialName: own, minProtocolVersion: TLSV1_3"),
			httpsServer("absent.example.com", "mode: SIMPLE, credentialName: absent"),
			httpsServer("named.example.com", mutual+", subjectAltNames: ['spiffe://people/ann']"),
			httpsServer("pinned.example.com",
				fmt.Sprintf("%s, verifyCertificateHash: ['%x']", mutual, sha256.Sum256(bo.TLS.Certificate[0]))),
			httpsServer("any.example.com", mutual+", insecureSkipVerify: true"),
			httpsServer("optional.example.com", "mode: OPTIONAL_MUTUAL, credentialName: wild"),
			httpsServer("file.example.com", fmt.Sprintf(
				"mode: MUTUAL, serverCertificate: %s/crt, privateKey: %[1]s/key, caCertificates: %[1]s/ca", dir)),
			httpsServer("mesh.example.com", "mode: ISTIO_MUTUAL")))
	e.shows("new.example.com", "own")
	e.shows("new.example.com", "", func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 })
	e.shows("absent.example.com", "")
	e.visitor().gets("GET http://shop.example.com/a", `^301 .*Location=https://shop.example.com/a`)
	e.visitor().gets("GET https://shop.example.com/", fromNext)
	for host, admitted := range map[string]string{
		"named": "ann", "pinned": "bo", "any": "ann bo stranger", "optional": "ann bo nobody", "file": "ann bo",
	} {
		for name, v := range map[string]shopper{
			"ann": e.visitor(ann), "bo": e.visitor(bo), "stranger": e.visitor(stranger), "nobody": e.visitor(),
		} {
			if v.name = name; strings.Contains(admitted, name) {
				v.getsNow("GET https://"+host+".example.com/", fromNext)
			} else {
				v.getsNow("GET https://"+host+".example.com/", refused)
			}
		}
	}
	for _, c := range []struct {
		own  tls.Certificate
		want string
	}{{e.envoy.Certificate(e.t), fromNext}, {ann.TLS, refused}} {
		// It has only a SPIFFE ID.
		config := &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{c.own}}
		shopper{e.t, "a proxy", e.outside, e.outside.EdgeClient(harness.IngressIP, config)}.
			getsNow("GET https://mesh.example.com/", c.want)
	}
}

func (e *edge) serverStreams() {
	pair := e.ca.Issue(e.t, "vault", "vault.example.com", "db.example.com")
	serveTLS(e.t, e.Network.Host(e.t, "10.1.5.9"), "vault", &tls.Config{Certificates: []tls.Certificate{pair.TLS}})
	const greeter = "route: [{destination: {host: cart, port: {number: 90}}}]"
	e.with("servers that read no HTTP", e.secret("db", "db", "db.example.com"),
		istioObject("ServiceEntry", "shop", "vault", "hosts: [vault.internal], resolution: STATIC, "+
			"ports: [{number: 9443, name: tls, protocol: TLS}], endpoints: [{address: 10.1.5.9}]"),
		`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: public}, spec: {clusterIP: 10.96.0.30,
  selector: {app: edge-istio}, ports: [{name: tcp, port: 70, targetPort: 7000}]}}`,
		withServers(`{port: {number: 70, name: tcp, protocol: TCP}, hosts: ["*"]}`,
			`{port: {number: 71, name: local, protocol: TCP}, bind: 127.0.0.1, hosts: ["*"]}`,
			`{port: {number: 443, name: db, protocol: TLS}, hosts: [db.example.com], tls: {mode: SIMPLE, credentialName: db}}`,
			`{port: {number: 443, name: rest, protocol: TLS}, hosts: ["*.example.com"], tls: {mode: PASSTHROUGH}}`),
		onPublic("streams", `"*.example.com"`, `tcp: [{match: [{port: 70}, {port: 71}, {port: 443}], `+greeter+`}],
  tls: [{match: [{sniHosts: [vault.example.com]}], route: [{destination: {host: vault.internal}}]}]`))
	named := func(host string) *tls.Config { return &tls.Config{ServerName: host, RootCAs: e.ca.Pool()} }
	eventually(e.t, func() error {
		got := []string{
			e.greeting(7000, nil), e.greeting(443, named("db.example.com")),
			e.greeting(443, named("vault.example.com")),
			e.greeting(443, named("other.example.com")), e.greeting(71, nil),
			greetingAt(e.envoy.Netns, "127.0.0.1:71", nil),
		}
		const want = "cart-1,cart-1,vault,,,cart-1"
		return unless(strings.Join(got, ",") == want, "got %q, want %s", got, want)
	})
}
