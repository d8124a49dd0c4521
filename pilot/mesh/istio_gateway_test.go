package mesh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
)

// These are the cases about Istio's Gateways that the comparison with a real Envoy cannot reach.

const (
	istioAPI = "networking.istio.io/v1"
	// chart is a gateway as the chart deploys it, with a Service that maps its ports.
	chart = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: gw, namespace: front}, spec: {template: {
  metadata: {labels: {app: gw, istio: ingressgateway, sidecar.istio.io/inject: 'true'},
    annotations: {inject.istio.io/templates: gateway}},
  spec: {serviceAccountName: gw, containers: [{name: istio-proxy, image: auto}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: gw, namespace: front}, spec: {type: LoadBalancer, selector: {app: gw},
  ports: [{name: a, port: 80, targetPort: 8080}, {name: b, port: 443, targetPort: 8443}]}}
`
	versions = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: v2},
  spec: {template: {metadata: {labels: {app: web, v: '2'}}}}}
---
{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: web}, spec: {host: web,
  subsets: [{name: v2, labels: {v: '2'}}, {name: v3, labels: {v: '3'}}]}}
`
	plainServer = "{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*.example.com']}"
	routeToWeb  = "route: [{destination: {host: web}}]"
	routeToAPI  = "route: [{destination: {host: api, port: {number: 80}}}]"
)

func servers(list ...string) string {
	return named(istioAPI, "Gateway", "public",
		"selector: {istio: ingressgateway}, servers: ["+strings.Join(list, ", ")+"]")
}

func tlsServer(name, host, settings string) string {
	return "{port: {number: 443, name: " + name + ", protocol: HTTPS}, hosts: ['" + host + "'], tls: {" +
		settings + "}}"
}

func virtualService(spec string) string {
	return named(istioAPI, "VirtualService", "shop", "hosts: [shop.example.com], gateways: [public], "+spec)
}

func httpRules(rules string) string { return virtualService("http: [" + rules + "]") }

func overHTTP(edit func(*report.Query)) report.Query {
	return fromInternet(func(q *report.Query) {
		if q.Scheme, q.Port = report.SchemeHTTP, 80; edit != nil {
			edit(q)
		}
	})
}

func withHeaders(pairs ...string) report.Query {
	return overHTTP(func(q *report.Query) {
		q.Headers = map[string]string{}
		for pair := range slices.Chunk(pairs, 2) {
			if pair[1] == "" {
				q.Absent = append(q.Absent, pair[0])
			} else {
				q.Headers[pair[0]] = pair[1]
			}
		}
	})
}

func TestFindingAGatewayOfIstios(t *testing.T) {
	plain, all := overHTTP(nil), servers(plainServer)+httpRules("{"+routeToWeb+"}")
	through := func(name string) report.Query { return overHTTP(func(q *report.Query) { q.Gateway = name }) }
	bound := func(ip string) string { return strings.Replace(all, "hosts:", "bind: "+ip+", hosts:", 1) }
	deployment, _, _ := strings.Cut(chart, "---\n{apiVersion: v1")
	const local = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: istiod, namespace: istio-system}, spec: {template: {
  metadata: {labels: {app: istiod}},
  spec: {containers: [{name: a, env: [{name: PILOT_SCOPE_GATEWAY_TO_NAMESPACE, value: 'true'}]}]}}}}
`
	for _, q := range []question{
		{chart + all, plain, report.Allowed, "Listener:spec.servers[0] of Gateway default/public"},
		{chart + all, plain, report.Allowed, "Route:VirtualService default/shop spec.http[0] "},
		{chart + all, plain, report.Allowed, "Identity:cluster.local/ns/front/sa/gw"},
		{chart + all, through("gw.front"), report.Allowed, ""},
		{chart + all, through("public"), report.Allowed, "Gateway:gw.front"},
		{chart + strings.Replace(all, "number: 80", "number: 8080", 1), plain, report.Allowed, ""},
		{chart + all, report.Query{Destination: "svc/gw.front"}, report.Unknown, "When:the host is shop.example.com"},
		{chart, report.Query{Destination: "svc/gw.front"}, report.Refused, "no listener on port 8080"},
		{chart + all + local, through("gw.front"), report.Refused, "no listener on port 8080"},
		{chart + bound("127.0.0.1"), plain, report.Refused, "only at 127.0.0.1"},
		{chart + bound("10.1.0.9"), plain, report.Unknown, "own address is not known"},
		{deployment + all, plain, report.Refused, "has no Service"},
		{strings.Replace(deployment, "auto", "auto, ports: [{containerPort: 80, hostPort: 80}]", 1) + all, plain,
			report.Allowed, "host port 80 of deploy/gw.front"},
		{chart + strings.Replace(all, "gateways:", "exportTo: [.], gateways:", 1), plain, report.Refused,
			"it is not exported there"},

		// Injection keeps a pod out of the mesh, and gives it the label by which a Gateway with no selector finds it.
		{strings.NewReplacer("istio: ingressgateway, ", "", "namespace: front", "namespace: default").Replace(chart) +
			strings.Replace(all, "selector: {istio: ingressgateway}, ", "", 1), plain, report.Allowed, "sa/gw"},

		// A selector that matches an application makes no gateway of it.
		{strings.Replace(all, "istio: ingressgateway", "app: web", 1), report.Query{Destination: "web"},
			report.Allowed, ""},

		// Files need not have the gateway's pods.
		{all, plain, report.Unknown, "To:job/web.default"},
		{all, plain, report.Unknown, "gateway istio=ingressgateway, whose pods are not in the input"},
		{all + "---\n" + denyAll + "\n", plain, report.Unknown, "Fixes:[]"},
		{servers(plainServer), plain, report.Unknown, "Status:404"},
		{strings.Replace(all, "number: 80", "number: 8080", 1), plain, report.Unknown, "may lead there from port 80"},
		{all, fromInternet(func(*report.Query) {}), report.Refused, "no Gateway has a listener"},
		{httpRules("{" + routeToWeb + "}"), plain, report.Unknown, "default/public is not in the input"},
	} {
		q.check(t, shop)
	}
	if got := open(t, shop+httpRules("{"+routeToWeb+"}")).Warnings(); !strings.Contains(fmt.Sprint(got),
		"default/public, so what it exposes is not known") {
		t.Errorf("a VirtualService with no Gateway gives the warnings %q", got)
	}
}

func TestTheTLSOfAServer(t *testing.T) {
	server := func(settings string) string { return servers(tlsServer("https", "*.example.com", settings)) }
	mutual := func(more string) string { return server("mode: MUTUAL, credentialName: cert" + more) }
	showing := func(name string) report.Query {
		return fromInternet(func(q *report.Query) { q.ClientCertificate = name })
	}
	pair := certtest.NewAuthority(t).Issue(t, "it", "www.example.com")
	secret := fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: cert, namespace: front}, "+
		"stringData: {tls.crt: %q, tls.key: %q}}\n", pair.Certificate, pair.Key)
	const simple, files = "mode: SIMPLE, credentialName: cert",
		"serverCertificate: /a, privateKey: /b, caCertificates: /c"
	const names = ", subjectAltNames: [ann.test]"
	pin := ", verifyCertificateHash: [" + strings.Repeat("ab", 32) + "]"
	plain, none := fromInternet(nil), showing(report.NoCertificate)
	beside := servers(tlsServer("https", "www.example.com", simple), strings.Replace(plainServer, "80", "443", 1))
	for _, q := range []question{
		{server(simple), plain, report.Allowed, "may list the Secrets of its namespace. That is assumed"},
		{server(simple), plain, report.Allowed, "Secret front/cert was not read"},
		{server(simple) + secret, plain, report.Unknown, "Secret front/cert is not for shop.example.com"},
		{server("mode: SIMPLE, credentialName: a-cacert"), plain, report.Refused, "stands for CAs"},
		{server("mode: MUTUAL, " + files), showing("ann.test"), report.Allowed, "file /a is assumed"},
		{server(simple + ", minProtocolVersion: TLSV1_0, maxProtocolVersion: TLSV1_1"), plain, report.Unknown,
			"the client speaks TLS 1.1 or earlier"},
		{mutual(names), plain, report.Unknown, "the name in the client certificate is ann.test"},
		{mutual(names), showing("ann.test"), report.Allowed, ""},
		{mutual(names), showing("bob.test"), report.Refused, "subjectAltNames (ann.test)"},
		{mutual(pin), showing("ann.test"), report.Unknown, "a hash that the listener pins"},
		{mutual(", insecureSkipVerify: true"), none, report.Refused, "requires a client certificate"},
		{mutual(", insecureSkipVerify: true"), showing("bob.test"), report.Allowed, ""},
		{server("mode: OPTIONAL_MUTUAL, credentialName: cert"), plain, report.Allowed, ""},
		{server("mode: ISTIO_MUTUAL"), showing("ann.test"), report.Refused, "trust domain"},
		{beside, overHTTP(func(q *report.Query) { q.Port = 443 }), report.Allowed, "spec.servers[1]"},
		{beside, plain, report.Refused, "expects plain HTTP"},
	} {
		q.check(t, shop+chart+httpRules("{"+routeToWeb+"}"))
	}
}

func TestTheRulesOfAVirtualService(t *testing.T) {
	plain := overHTTP(nil)
	matching := func(match string) string { return httpRules("{match: [{" + match + "}], " + routeToWeb + "}") }
	with := func(more string) string { return httpRules("{" + more + ", " + routeToWeb + "}") }
	toSubset := func(name string) string {
		return versions + httpRules("{route: [{destination: {host: web, subset: "+name+"}}]}")
	}
	tokens := named("security.istio.io/v1", "RequestAuthentication", "tokens, namespace: front",
		"jwtRules: [{issuer: me, "+
			"jwksUri: 'https://a.test/', outputClaimToHeaders: [{header: x-user, claim: sub}]}]")
	const admin, cors = "{'@request.auth.claims.role': {exact: admin}}", "corsPolicy: {allowOrigins: [{exact: a}]}"
	noToken := overHTTP(func(q *report.Query) { q.NoToken = true })
	preflight := func(origin string) report.Query {
		q := withHeaders("origin", origin, "access-control-request-method", "PUT")
		q.Method = "OPTIONS"
		return q
	}
	anyPath := report.Query{Destination: "svc/gw.front", Headers: map[string]string{"host": "shop.example.com"}}
	for _, q := range []question{
		{matching("headers: {x-a: {}}"), plain, report.Unknown, "When:header x-a is sent"},
		{matching("withoutHeaders: {x-a: {exact: b}}"), plain, report.Unknown, "When:header x-a is not b"},
		{matching("withoutHeaders: {x-a: {regex: 'b*'}}"), withHeaders("x-a", ""), report.Refused, "Status:404"},
		{matching("scheme: {exact: https}"), plain, report.Refused, "Status:404"},
		{matching("authority: {exact: 'shop.example.com:80'}"), withHeaders("host", "shop.example.com:80"),
			report.Allowed, ""},
		{matching("headers: "+admin) + tokens, plain, report.Unknown, "the token's claim role is admin"},
		{matching("headers: "+admin) + tokens, noToken, report.Refused, "Status:404"},
		{matching("withoutHeaders: "+admin) + tokens, noToken, report.Allowed, ""},
		{matching("headers: " + admin), plain, report.Refused, "Status:404"},
		{matching("headers: {x-user: {exact: ann}}") + tokens, withHeaders("x-user", "ann", "authorization", ""),
			report.Unknown, "x-user after the token is checked"},
		{httpRules("{match: [{uri: {prefix: /a}}], directResponse: {status: 403}}, " +
			"{match: [{uri: {prefix: /a}, ignoreUriCase: true}], " + routeToWeb + "}"), anyPath, report.Unknown,
			"starts with /a in any case"},
		{httpRules("{directResponse: {status: 200}}"), plain, report.Refused, "spec.http[0] sends it to no backend"},
		{with("fault: {abort: {httpStatus: 418, percentage: {value: 100}}}"), plain, report.Refused, "Status:418"},
		{with("fault: {abort: {httpStatus: 418, percentage: {value: 0.5}}}"), plain, report.Unknown,
			"is not among the 0.5% that a fault aborts"},
		{with("fault: {delay: {fixedDelay: 1s, percentage: {value: 100}}}"), plain, report.Allowed, ""},
		{with(cors), plain, report.Allowed, ""},
		{with(cors), preflight("a"), report.Refused, "answers a CORS preflight"},
		{with(cors), preflight("b"), report.Allowed, ""},
		{toSubset("v2"), plain, report.Allowed, "To:deploy/v2.default"},
		{toSubset("v3"), plain, report.Refused, "no ready endpoint in subset v3"},
		{toSubset("v4"), plain, report.Refused, `has no subset "v4"`},
	} {
		q.check(t, shop+chart+servers(plainServer))
	}

	redirecting := servers(strings.Replace(plainServer, "hosts:", "tls: {httpsRedirect: true}, hosts:", 1)) +
		httpRules("{"+routeToWeb+"}")
	trusting := strings.Replace(chart, "annotations: {",
		"annotations: {proxy.istio.io/config: 'gatewayTopology: {numTrustedProxies: 1}', ", 1)
	for _, q := range []question{
		{chart, withHeaders("x-forwarded-proto", "https"), report.Refused, "Status:301"},
		{trusting, withHeaders("x-forwarded-proto", "https"), report.Allowed, ""},
		{trusting, plain, report.Unknown, "When:header x-forwarded-proto is https"},
	} {
		q.check(t, shop+redirecting)
	}
}

func TestAWaypointSeesWhatAVirtualServicePassesOn(t *testing.T) {
	base := strings.Replace(shop, "{istio.io/use-waypoint: waypoint}",
		"{istio.io/use-waypoint: waypoint, istio.io/ingress-use-waypoint: 'true'}", 1) + chart + servers(plainServer)
	const team = "when: [{key: 'request.headers[x-team]', values: ['5%']}]"
	path := func(want string) string { return "to: [{operation: {paths: ['" + want + "']}}]" }
	for _, c := range []struct {
		rule, policy string
		want         report.Verdict
	}{
		{"match: [{uri: {prefix: /CA}, ignoreUriCase: true}], rewrite: {uri: /pa}, " + routeToAPI, path("/part"),
			report.Allowed},
		{"match: [{uri: {regex: /c.*}}], rewrite: {uri: /pa}, " + routeToAPI, path("/pa"), report.Allowed},
		{`rewrite: {uriRegexRewrite: {match: '/(c)(.*)', rewrite: '/\2$1\1x'}}, ` + routeToAPI, path("/art$1cx"),
			report.Allowed},
		{"headers: {request: {set: {x-team: '5%%'}}}, " + routeToAPI, team, report.Allowed},
		{"headers: {request: {set: {x-team: '%HOSTNAME%'}}}, " + routeToAPI, team, report.Unknown},
		{"route: [{destination: {host: api, port: {number: 80}}, weight: 1, headers: {request: {set: {host: " +
			"in.test}}}}, " +
			"{destination: {host: web}, weight: 1}]", "to: [{operation: {hosts: [in.test]}}]", report.Allowed},
	} {
		question{httpRules("{"+c.rule+"}") + object("security.istio.io/v1", "AuthorizationPolicy",
			"targetRefs: [{kind: Service, name: api}], rules: [{"+c.policy+"}]"), overHTTP(nil), c.want,
			""}.check(t, base)
	}
}

func TestAVirtualServiceAtAWaypoint(t *testing.T) {
	rules := func(spec string) string { return named(istioAPI, "VirtualService", "api", "hosts: [api], "+spec) }
	subsets := strings.Replace(versions, "host: web", "host: api", 1)
	byUser := func(subset string) string {
		return rules("http: [{match: [{headers: {x-user: {exact: ann}}}], route: [{destination: {host: api, subset: " +
			subset + "}}]}, {route: [{destination: {host: api}}]}]")
	}
	as := func(user string) report.Query {
		return report.Query{Destination: "api", Headers: map[string]string{"x-user": user}}
	}
	plain := report.Query{Destination: "api"}
	for _, q := range []question{
		{byUser("v2"), as("ann"), report.Allowed, "Route:VirtualService default/api spec.http[0] Subset:v2"},
		{byUser("v3"), as("ann"), report.Refused, "no ready endpoint in subset v3"},
		{byUser("v3"), as("bob"), report.Allowed, "spec.http[1]"},
		{byUser("v3"), plain, report.Unknown, "When:header x-user is not ann"},
		{rules("http: [{fault: {abort: {httpStatus: 418, percentage: {value: 100}}}, " + routeToWeb + "}]"), plain,
			report.Refused, "Status:418"},
		{rules("tcp: [{route: [{destination: {host: api, subset: v3}}]}]"),
			report.Query{Destination: "api", Port: 81, Scheme: report.SchemeTLS}, report.Refused, "subset v3"},
	} {
		q.check(t, shop+subsets)
	}

	m := open(t, shop+subsets+byUser("v2"))
	change(t, t.TempDir(), m, byUser("v3"), "")
	targets := m.Preview().Targets
	if len(targets) != 1 || targets[0].Flows[0].Change != report.Closed ||
		targets[0].Flows[0].When != "header x-user is ann" ||
		!strings.Contains(targets[0].Flows[0].Reason, "subset v3") {
		t.Errorf("a route to an empty subset gives %+v", targets)
	}
}

func TestAnIngress(t *testing.T) {
	class := named("networking.k8s.io/v1", "IngressClass", "istio", "controller: istio.io/ingress-controller")
	ingress := named("networking.k8s.io/v1", "Ingress", "shop", "ingressClassName: istio, "+
		"tls: [{hosts: [shop.example.com], secretName: cert}], rules: [{host: shop.example.com, http: {paths: ["+
		"{path: /cart, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]}}]")
	for _, q := range []question{
		{chart + class, fromInternet(nil), report.Allowed, "Route:Ingress default/shop spec.rules[0].http.paths[0]"},
		{chart + class, overHTTP(nil), report.Allowed, "Gateway:gw.front"},
		{chart + class, overHTTP(func(q *report.Query) { q.Path = "/cartel" }), report.Refused, "Status:404"},
		{chart + class + "---\n" + denyAll + "\n", fromInternet(nil), report.Refused, "matchLabels: {app: gw}"},
		{class, fromInternet(nil), report.Unknown, "whose pods are not in the input"},
		{chart, fromInternet(nil), report.Unknown, "IngressClass istio is not in the input"},
	} {
		q.check(t, shop+ingress)
	}
	m := open(t, shop+chart+class)
	change(t, t.TempDir(), m, ingress, "")
	const cart = "://shop.example.com svc/web.default the path is at or under /cart"
	want := []string{"opened internet http" + cart, "opened internet https" + cart}
	if diff := cmp.Diff(want, entrances(m.Preview().Targets)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheSuggestedPolicySelectsTheGatewaysPods(t *testing.T) {
	closed := shop + chart + servers(plainServer) + httpRules("{"+routeToWeb+"}") + "---\n" + denyAll + "\n"
	answer, err := open(t, closed).CanReach(overHTTP(nil))
	if err != nil || len(answer.Fixes) != 2 || !strings.Contains(answer.Fixes[0].Manifest, "matchLabels: {app: gw}") {
		t.Fatalf("got %+v, %v", answer, err)
	}
	fixes := "---\n" + answer.Fixes[0].Manifest + "---\n" + answer.Fixes[1].Manifest
	question{fixes, overHTTP(nil), report.Allowed, ""}.check(t, closed)
}

func TestPreviewShowsWhatIstiosGatewaysExpose(t *testing.T) {
	const web, api = " internet http://shop.example.com svc/web.default",
		" internet http://shop.example.com svc/api.default"
	plain, all := chart+servers(plainServer), httpRules("{"+routeToWeb+"}")
	const simple, unseen = "mode: SIMPLE, credentialName: cert",
		" gateway istio=ingressgateway, whose pods are not in " +
			"the input, gets it through"
	mutual := tlsServer("a", "shop.example.com", "mode: MUTUAL, credentialName: cert")
	split := func(subset string) string {
		return httpRules("{route: [{destination: {host: web}, weight: 1}, " +
			"{destination: {host: web, subset: " + subset + "}, weight: 1}]}")
	}
	passed := func(host, backend string) string {
		return "{match: [{sniHosts: [" + host + "]}], route: [{destination: {host: " + backend +
			", port: {number: 80}}}]}"
	}
	for name, c := range map[string]struct {
		base, apply, remove string
		want                []string
	}{
		"a VirtualService":    {plain, all, "", []string{"opened" + web}},
		"a Gateway":           {chart + all, servers(plainServer), "", []string{"opened" + web}},
		"the gateway's pods":  {servers(plainServer) + all, chart, "", []string{"opened" + web}},
		"no more pods":        {plain + all, "", chart, []string{"closed" + web}},
		"pods in other files": {servers(plainServer), all, "", []string{"opened" + web + unseen}},
		"nothing new":         {plain + all, plain + all, "", nil},
		"a prefix": {plain + all,
			httpRules("{match: [{uri: {prefix: /a}}], " + routeToAPI + "}, {" + routeToWeb + "}"), "",
			[]string{"closed" + web + " the path starts with /a", "opened" + api + " the path starts with /a"}},
		"an authority": {plain,
			httpRules("{match: [{authority: {exact: 'shop.example.com:1'}}], " + routeToWeb + "}"), "",
			[]string{"opened" + web + " the Host header is shop.example.com:1"}},
		"a mirror": {plain + all, httpRules("{mirror: {host: api, port: {number: 80}}, " + routeToWeb + "}"), "",
			[]string{"opened" + api}},
		"a fault": {plain + all,
			httpRules("{fault: {abort: {httpStatus: 500, percentage: {value: 100}}}, " + routeToWeb + "}"),
			"", []string{"closed" + web}},
		"a redirect": {plain + all,
			servers(strings.Replace(plainServer, "hosts:", "tls: {httpsRedirect: true}, hosts:", 1)),
			"", []string{"closed" + web}},
		"a canary": {plain + versions + all, split("v2"), "", nil},
		"an empty subset": {plain + versions + all, split("v3"), "",
			[]string{"closed" + web + " the traffic falls to a backend of the route that fails"}},
		"a subset's labels": {plain + versions + httpRules("{route: [{destination: {host: web, subset: v2}}]}"),
			strings.Replace(versions, "{v: '2'}}, ", "{v: '1'}}, ", 1), "", []string{"closed" + web}},
		"a way round mTLS": {chart + servers(mutual) + all,
			servers(mutual, tlsServer("b", "*.example.com", simple)), "",
			[]string{"opened internet https://shop.example.com svc/web.default the TLS server name is not " +
				"shop.example.com and a valid client certificate is not sent"}},
		"passthrough": {chart + servers(tlsServer("a", "*.example.com", "mode: PASSTHROUGH")),
			strings.Replace(virtualService("tls: ["+passed("a.example.com", "web")+", "+
				passed("b.example.com", "api")+"]"),
				"[shop.example.com]", "['*.example.com']", 1), "", []string{
				"opened internet tls://a.example.com:443 svc/web.default",
				"opened internet tls://b.example.com:443 svc/api.default",
			}},
	} {
		m := open(t, shop+c.base)
		change(t, t.TempDir(), m, c.apply, c.remove)
		if diff := cmp.Diff(c.want, entrances(m.Preview().Targets)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	graph := open(t, shop+plain+all).Graph()
	if got := entrances(graph.Targets); !slices.Equal(got, []string{"kept" + web}) ||
		slices.ContainsFunc(graph.Nodes, func(n report.Node) bool { return n.Namespace == "front" }) {
		t.Errorf("the graph has %q and the nodes %+v", got, graph.Nodes)
	}
}

func TestPreviewTellsManyPrefixesApart(t *testing.T) {
	var text strings.Builder
	var rules []string
	for i := range 200 {
		text.WriteString(named("v1", "Service", fmt.Sprint("s", i),
			"selector: {app: web}, ports: [{name: http, port: 80}]"))
		rules = append(rules,
			fmt.Sprintf("{match: [{uri: {prefix: /v%d/}}], route: [{destination: {host: s%[1]d}}]}", i))
	}
	m := open(t, shop+chart+servers(plainServer)+text.String()+httpRules(strings.Join(rules, ", ")))
	change(t, t.TempDir(), m, httpRules(strings.Join(rules[1:], ", ")), "")
	want := []string{"closed internet http://shop.example.com svc/s0.default the path starts with /v0/"}
	if diff := cmp.Diff(want, entrances(m.Preview().Targets)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
