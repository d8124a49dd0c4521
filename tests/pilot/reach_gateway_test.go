package pilot

import (
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	toEdge      = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]"
	partnerName = "spiffe://cluster.local/ns/shop/sa/partner"
)

// edgeServices are the gateway's own, and the backends that the storefront does not have. Only guarded asks the gateway
// to use its waypoint.
var edgeServices = []string{
	`{apiVersion: v1, kind: Service, metadata: {name: edge-istio, namespace: shop}, spec: {type: LoadBalancer,
  externalTrafficPolicy: Local, clusterIP: 10.96.9.2, selector: {app: edge-istio}, ports: [{name: a, port: 80},
  {name: b, port: 8080}, {name: c, port: 443}, {name: d, port: 8443}, {name: e, port: 9000}, {name: f, port: 7000}]}}`,
	`{apiVersion: v1, kind: Service, metadata: {name: guarded, namespace: shop,
  labels: {istio.io/ingress-use-waypoint: 'true', ` + harness.UseWaypoint + `}}, spec: {clusterIP: 10.96.0.22,
  selector: {app: cart}, ports: [{name: http, port: 80, targetPort: 8080}, {name: tcp, port: 90, targetPort: 8080}]}}`,
	`{apiVersion: v1, kind: Service, metadata: {name: secure, namespace: shop},
  spec: {clusterIP: 10.96.0.23, selector: {app: next}, ports: [{name: tls, port: 443, targetPort: 8443}]}}`,
	`{apiVersion: v1, kind: Service, metadata: {name: empty, namespace: shop},
  spec: {clusterIP: 10.96.0.24, selector: {app: none}, ports: [{name: http, port: 80}]}}`,
}

func edgeObject(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s, namespace: shop}, "+
		"spec: {%s}}", kind, name, spec)
}

// edgeGateway draws a Gateway, and a route for each of its listeners that reads no HTTP.
func (d dice) edgeGateway() (objects []string) {
	listeners := []string{"{name: marker, port: 7000, protocol: HTTP}"}
	listen := func(port int, hostname, rest string) (name string) {
		if name = fmt.Sprint("l", len(listeners)); hostname != "" {
			rest += ", hostname: '" + hostname + "'"
		}
		listeners = append(listeners, fmt.Sprintf("{name: %s, port: %d, %s}", name, port, rest))
		return name
	}
	stream := func(kind, listener, hostnames, backend string) {
		objects = append(objects, edgeObject(kind, listener, "parentRefs: [{name: edge, sectionName: "+listener+"}], "+
			hostnames+"rules: [{backendRefs: [{name: "+backend+"}]}]"))
	}
	terminate := func() string {
		return "tls: {certificateRefs: [{name: " + d.pick("all", "all", "all", "all", "all", "shop", "broken") + "}]}"
	}
	plain := func() string {
		return d.pick("next, port: 80", "next, port: 80", "guarded, port: 90", "absent, port: 80")
	}
	for _, host := range []string{"", "*.example.com", "shop.example.com", "*.eu.example.com"} {
		if d.IntN(3) > 0 {
			listen(80, host, "protocol: HTTP")
		}
		if d.IntN(4) == 0 {
			listen(8080, host, "protocol: HTTP")
		}
		if d.IntN(2) == 0 {
			listen(8443, host, "protocol: HTTPS, "+terminate())
		}
		hostnames := "hostnames: ['" + d.pick(host, host, "a.eu.example.com") + "'], "
		switch kind := d.IntN(8); {
		case kind < 5:
			listen(443, host, "protocol: HTTPS, "+terminate())
		case kind == 5 && host != "":
			stream("TLSRoute", listen(443, host, "protocol: TLS, "+terminate()), hostnames, plain())
		case kind == 6 && host != "":
			stream("TLSRoute", listen(443, host, "protocol: TLS, tls: {mode: Passthrough}"), hostnames,
				"secure, port: 443")
		}
	}
	if d.IntN(4) > 0 {
		stream("TCPRoute", listen(9000, "", "protocol: TCP"), "", plain())
	}
	return append(objects, edgeObject("Gateway", "edge", "gatewayClassName: istio, listeners: ["+
		strings.Join(listeners, ", ")+"], tls: {frontend: {default: {}, "+
		"perPort: [{port: 8443, tls: {validation: {mode: "+
		d.pick("AllowValidOnly", "AllowValidOnly", "AllowInsecureFallback")+
		", caCertificateRefs: [{group: '', kind: ConfigMap, name: clients}]}}}]}}"))
}

func (d dice) edgeRouteRule() string {
	match := d.pick("path: {value: /}", "path: {value: /}", "path: {value: /}", "path: {value: /admin}",
		"path: {type: Exact, value: /items/list}", "method: GET", "headers: [{name: x-team, value: blue}]",
		"queryParams: [{name: v, value: '2'}]", "path: {type: RegularExpression, value: '/items/[0-9]+'}",
		"headers: [{name: x-forwarded-proto, value: https}]")
	edit := func(what string) string {
		return "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {" + what + "}}], "
	}
	rewrite := func(what string) string { return "filters: [{type: URLRewrite, urlRewrite: {" + what + "}}], " }
	changes := []string{
		"", edit("set: [{name: X-Team, value: blue}]"), edit("remove: [x-team]"),
		edit("add: [{name: x-team, value: blue}]"), rewrite("hostname: inner.test"),
		rewrite("path: {type: ReplaceFullPath, replaceFullPath: /admin/users}"),
	}
	if strings.HasPrefix(match, "path: {value") {
		changes = append(changes, rewrite("path: {type: ReplacePrefixMatch, replacePrefixMatch: /items}"))
	}
	guarded := d.pick(changes...) + "backendRefs: [{name: guarded, port: 80}]"
	return "{matches: [{" + match + "}], " + d.pick(guarded, guarded, guarded, guarded,
		"backendRefs: [{name: cart, port: 80}]", "backendRefs: [{name: cart, port: 80}]",
		"backendRefs: [{name: next, port: 80}, {name: absent, port: 80, weight: 0}]",
		"backendRefs: [{name: next, port: 80}]", "backendRefs: [{name: "+d.pick("absent", "empty")+", port: 80}]",
		"filters: [{type: RequestRedirect, requestRedirect: {scheme: https, statusCode: 301}}]") + "}"
}

func (d dice) edgePolicyRule() string {
	from := "from: [{source: {" + d.fields("ipBlocks: [10.1.7.1]", "remoteIpBlocks: [10.1.7.2]",
		"remoteIpBlocks: [192.0.2.0/24]", "principals: [cluster.local/ns/shop/sa/partner]", "namespaces: [shop]",
		"requestPrincipals: ['*']") + "}}]"
	to := "to: [{operation: {" + d.fields("methods: [GET]", "paths: ['/admin*']", "ports: ['443', '9000']",
		"hosts: [shop.example.com]", "hosts: ['*.example.com']", "hosts: ['shop.*']") + "}}]"
	when := "when: [{" + d.pick("key: 'request.headers[x-team]', values: [blue]",
		"key: connection.sni, values: [shop.example.com]",
		"key: connection.sni, notValues: ['*.eu.example.com']") + "}]"
	return "{" + d.pick(from, to, to, when, from+", "+to) + "}"
}

// edgeObjects draws a gateway, its routes, and policies for it, for the waypoint and for the pods.
func (d dice) edgeObjects(keys string) []string {
	objects := d.edgeGateway()
	for i := range 2 + d.IntN(3) {
		objects = append(objects, edgeObject("HTTPRoute", fmt.Sprint("r", i), "parentRefs: [{name: edge"+
			d.pick("", "", "", ", port: 80", ", port: 443")+"}], hostnames: ["+d.pick("", "", "shop.example.com",
			"'*.example.com'", "a.eu.example.com, other.test")+"], rules: ["+d.some(3, d.edgeRouteRule)+"]"))
	}
	policy := func(kind, namespace, name, spec string) {
		objects = append(objects, harness.Security(kind, namespace, name, "{"+spec+"}"))
	}
	for i := range d.IntN(3) {
		action := d.pick("ALLOW", "DENY")
		policy("AuthorizationPolicy", "shop", fmt.Sprint("edge-", i),
			d.pick(toEdge, toEdge, "selector: {matchLabels: {app: edge-istio}}")+", action: "+action+", rules: ["+
				d.some(map[string]int{"ALLOW": 4, "DENY": 1}[action], d.edgePolicyRule)+"]")
	}
	if d.IntN(5) == 0 {
		policy("RequestAuthentication", "shop", "tokens", fmt.Sprintf("%s, jwtRules: [{issuer: me, jwks: %q, "+
			"presence: %s}]", toEdge, keys, d.pick("OPTIONAL", "OPTIONAL", "REQUIRED")))
	}
	if d.IntN(3) > 0 {
		policy("AuthorizationPolicy", "shop", "guarded", "targetRefs: [{group: '', kind: Service, name: guarded}], "+
			"action: "+d.pick("ALLOW", "DENY")+", rules: [{"+d.pick("to: [{operation: {paths: ['/admin*']}}]",
			"to: [{operation: {paths: ['/items*']}}]", "to: [{operation: {hosts: [inner.test]}}]",
			"when: [{key: 'request.headers[x-team]', values: [blue]}]",
			"from: [{source: {remoteIpBlocks: [10.1.7.1]}}]",
			"from: [{source: {serviceAccounts: [edge-istio]}}]")+"}]")
	}
	switch d.IntN(10) {
	case 0, 1, 2:
		policy("AuthorizationPolicy", "shop", "behind", "selector: {matchLabels: {app: "+d.pick("cart", "next")+
			"}}, rules: [{from: [{source: {serviceAccounts: ["+d.pick("waypoint", "edge-istio")+"]}}]}]")
	case 3:
		policy("AuthorizationPolicy", "istio-system", "deny", "")
	}
	return objects
}

// edgeQuery draws a request that has nothing left open, and writes it as a shopper sends it.
func (d dice) edgeQuery() (query report.Query, line string) {
	host := func() string {
		return d.pick("shop.example.com", "shop.example.com", "www.example.com", "a.eu.example.com", "other.test")
	}
	var port string
	query.Scheme, port, _ = strings.Cut(d.pick("http:80", "http:80", "http:80", "http:80", "http:80", "https:443",
		"https:443", "https:443", "https:443", "https:443", "https:8443", "https:8443", "http:9000",
		d.pick("http:8080", "http:8080", "http:443", "https:80")), ":")
	number, _ := strconv.ParseUint(port, 10, 16)
	query.Destination, query.Port, query.NoToken, query.Method = host(), uint16(number), true, d.pick("GET", "POST")
	query.Path = d.pick("/", "/admin", "/admin/users", "/administrator", "/items/list", "/items/7?v=2", "/x/../admin",
		"/%61dmin", "//admin")
	query.Headers, query.Absent = map[string]string{}, []string{"x-forwarded-proto"}
	query.ClientCertificate = d.pick(partnerName, partnerName, report.NoCertificate)
	query.Gateway = d.pick("", "edge.shop")
	line = query.Method + " " + report.URL(query.Scheme, query.Destination, query.Port) + query.Path
	for _, header := range [][2]string{
		{"x-team", d.pick("", "blue", "red")},
		{"x-forwarded-for", d.pick("", "", "192.0.2.9", "192.0.2.9,10.1.7.2", "nonsense")},
	} {
		if header[1] == "" {
			query.Absent = append(query.Absent, header[0])
		} else {
			query.Headers[header[0]], line = header[1], line+" "+header[0]+"="+header[1]
		}
	}
	if d.IntN(4) == 0 {
		other := d.pick(host(), host(), "Shop.Example.com", "shop.example.com:1", "shop.example.com.")
		query.Headers["host"], query.Gateway, line = other, "edge.shop", line+" Host="+other
	}
	return query, line
}

// ownStatus returns the status with which can-reach says that a proxy answers, or 0.
func ownStatus(hops []report.Hop) int {
	if hops[0].Status == 0 && len(hops[0].Next) > 0 {
		return ownStatus(hops[0].Next)
	}
	return hops[0].Status
}

// agreesAtEdge compares an answer with what a client that checks certificates has got.
func agreesAtEdge(answer *report.Reach, got string) bool {
	status, _ := strconv.Atoi(got[:3])
	_, body, _ := strings.Cut(got, "| ")
	server, _, _ := strings.Cut(body, " ")
	switch own := ownStatus(answer.Hops); {
	case strings.Contains(got, "x509: certificate is valid for"):
		return answer.When == "the client accepts the gateway's certificate" || answer.Verdict == report.Refused
	case status == 200:
		return answer.Verdict == report.Allowed && lastHop(answer.Hops) == "pod/"+server+".shop"
	case answer.Gateway == "": // None has a listener for it.
		return answer.Verdict == report.Refused && (status == 0 || status == 404 || status == 400 ||
			status == 401 || status == 403)
	default: // Envoy answers 400 to TLS on a plain port, and 503 if it gets no answer from a backend.
		return answer.Verdict == report.Refused && (own == status || own == 0 && (status == 400 || status == 503))
	}
}

// edgeBed has two proxies of one Gateway, of which the second trusts one proxy in front of it.
type edgeBed struct {
	*storefront
	proxies [2]harness.Pod
	envoys  [2]*harness.Envoy
	fixed   []string
	rounds  int
}

// serve waits until one of the proxies has some objects. That one is the only ready pod of the gateway.
func (b *edgeBed) serve(which int, objects []string) *mesh.Mesh {
	b.rounds++
	b.proxies[which].Unready, b.proxies[1-which].Unready = false, true
	m := b.round(b.rounds, slices.Concat(b.fixed, objects, []string{
		b.proxies[0].YAML(), strings.Replace(b.proxies[1].YAML(), "metadata: {",
			"metadata: {annotations: {proxy.istio.io/config: 'gatewayTopology: {numTrustedProxies: 1}'}, ", 1),
		edgeObject("HTTPRoute", marker(b.rounds), "parentRefs: [{name: edge, sectionName: marker}], "+
			"rules: [{matches: [{path: {type: Exact, value: /marker}}]}]"),
		harness.Security("AuthorizationPolicy", "shop", "edge-"+marker(b.rounds),
			"{"+toEdge+", action: DENY, rules: [{from: [{source: {ipBlocks: [198.51.100.1]}}]}]}"),
	}))
	if b.envoys[which] == nil {
		pod := b.proxies[which]
		b.envoys[which] = harness.StartEnvoy(b.t, harness.EnvoyOptions{
			Plane: b.Plane, Roots: b.Roots, Token: b.Token("shop", pod.App, pod.Name), Pod: pod.Name, Namespace: "shop",
			Netns: b.Network.Host(b.t, pod.IPs[0]), Gateway: "edge", Ingress: true,
			Topology: fmt.Sprint("numTrustedProxies: ", which),
		})
	}
	envoy := b.envoys[which]
	for _, part := range []string{"dynamic_route_configs", "ecds_filters"} {
		eventually(b.t, func() error {
			text, err := envoy.Get("/config_dump?resource=" + part)
			return unless(strings.Contains(text, marker(b.rounds)), "no round %d in %s yet: %v", b.rounds, part, err)
		})
	}
	eventually(b.t, func() error {
		return unless(envoyStat(b.t, envoy, "(total_listeners_warming|warming_clusters)") == 0, "Envoy is warming")
	})
	return m
}

func TestCanReachAgreesWithAGateway(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority(t)
	all := ca.Issue(t, "all", "*.example.com", "*.eu.example.com", "other.test")
	shop, partner := ca.Issue(t, "shop", "shop.example.com"), ca.Issue(t, "partner", partnerName)
	b := &edgeBed{storefront: newStorefront(t), proxies: [2]harness.Pod{harness.IngressPod, harness.IngressPod}}
	b.proxies[1].Name, b.proxies[1].IPs = "edge-istio-2", []string{"10.1.9.3"}
	b.fixed = append(slices.Clone(edgeServices), harness.ServiceAccount("shop", harness.IngressPod.App),
		harness.TLSSecret("shop", "all", all.Certificate, all.Key, ""),
		harness.RootsConfigMap("shop", "clients", ca.Root),
		harness.TLSSecret("shop", "shop", shop.Certificate, shop.Key, ""),
		harness.TLSSecret("shop", "broken", all.Certificate, shop.Key, ""))
	// A new selector policy closes no connection, so one that a proxy had pooled would outlive its round.
	b.cart.SetKeepAlivesEnabled(false)
	b.next.SetKeepAlivesEnabled(false)
	secure := tls.NewListener(b.next.netns.Listen(t, ":8443"), &tls.Config{Certificates: []tls.Certificate{all.TLS}})
	go func() { _ = b.next.Serve(secure) }()
	callers := []*harness.Netns{b.Network.Host(t, "10.1.7.1"), b.Network.Host(t, "10.1.7.2")}

	d, keys, counts := dice{rand.New(rand.NewPCG(19, 19))}, newIssuer(t).keys(), map[string]int{}
	for round := range 25 {
		objects := d.edgeObjects(keys)
		m := b.serve(round%2, objects)
		for range 24 {
			query, line := d.edgeQuery()
			from, config := callers[d.IntN(2)], &tls.Config{RootCAs: ca.Pool()}
			if query.Source = from.IP; query.ClientCertificate == partnerName {
				config.Certificates = []tls.Certificate{partner.TLS}
			}
			client := shopper{t: t, client: from.EdgeClient(b.proxies[round%2].IPs[0], config)}
			got := client.send(line)
			client.client.CloseIdleConnections()
			answer, err := m.CanReach(query)
			must(t, err)
			counts[got[:3]]++
			if !agreesAtEdge(answer, got) {
				t.Errorf("round %d: %s from %s with certificate %s got %.200q, "+
					"and can-reach says %s, status %d (%s %s)",
					round, line, from.IP, query.ClientCertificate, got, answer.Verdict, ownStatus(answer.Hops),
					answer.Reason, answer.When)
				counts["disagreements"]++
			}
		}
		if t.Failed() {
			t.Fatalf("the objects are\n%s", strings.Join(objects, "\n"))
		}
	}
	t.Logf("%v", counts)
	for _, outcome := range []string{"200", "301", "401", "403", "404", "421", "500", "503", "fai"} {
		if counts[outcome] == 0 {
			t.Errorf("no request has had the outcome %s", outcome)
		}
	}
}
