package mesh_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
)

// These are the cases about ingress gateways that the comparison with a real Envoy cannot reach.

const (
	gatewayAPI = "gateway.networking.k8s.io/v1"
	onEdge     = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}], "
	toWeb      = "backendRefs: [{name: web, port: 80}]"
	webPorts   = "{name: http, port: 80, protocol: HTTP}, " +
		"{name: https, port: 443, protocol: HTTPS, hostname: '*.example.com', tls: {certificateRefs: [{name: cert}]}}"
)

func named(api, kind, name, spec string) string {
	return strings.Replace(object(api, kind, spec), "{name: it}", "{name: "+name+"}", 1)
}

// gateway takes further metadata after the name.
func gateway(name, listeners string) string {
	return named(gatewayAPI, "Gateway", name, "gatewayClassName: istio, listeners: ["+listeners+"]")
}

func edgeRoute(name, host, rules string) string {
	return named(gatewayAPI, "HTTPRoute", name, "parentRefs: [{name: edge}], hostnames: ["+host+"], rules: ["+rules+"]")
}

func edgePolicy(spec string) string {
	return named("security.istio.io/v1", "AuthorizationPolicy", "edge", onEdge+spec)
}

var (
	edge     = gateway("edge", webPorts)
	cartPage = edgeRoute("cart", "shop.example.com", "{matches: [{path: {value: /cart}}], "+toWeb+"}")
)

func fromInternet(edit func(*report.Query)) report.Query {
	q := report.Query{
		Source: report.Internet, Scheme: report.SchemeHTTPS, Destination: "shop.example.com", Port: 443, Path: "/cart",
	}
	if edit != nil {
		edit(&q)
	}
	return q
}

func TestFromOutside(t *testing.T) {
	plain, fromIP := fromInternet(nil), fromInternet(func(q *report.Query) { q.Source = "203.0.113.7" })
	pair := certtest.NewAuthority(t).Issue(t, "it", "www.example.com")
	secret := fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: cert}, "+
		"stringData: {tls.crt: %q, tls.key: %q}}\n", pair.Certificate, pair.Key)
	topology := func(settings string) string {
		return gateway("edge, annotations: {proxy.istio.io/config: '"+settings+"'}", webPorts)
	}
	const unreadable = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: edge-istio}, spec: {template: {
  metadata: {labels: {gateway.networking.k8s.io/gateway-name: edge, istio.io/dataplane-mode: none},
    annotations: {proxy.istio.io/config: 'gatewayTopology: 7'}},
  spec: {serviceAccountName: edge-istio, containers: [{name: istio-proxy}]}}}}
`
	office := func(field string) string { return edgePolicy("rules: [{from: [{source: {" + field + "}}]}]") }
	const remote, trusted = "remoteIpBlocks: [203.0.113.0/24]", "gatewayTopology: {numTrustedProxies: 1}"
	local := "---\n{apiVersion: v1, kind: Service, metadata: {name: edge-istio}, spec: {type: LoadBalancer, " +
		"externalTrafficPolicy: Local, selector: {gateway.networking.k8s.io/gateway-name: edge}, " +
		"ports: [{port: 443}]}, status: {loadBalancer: {ingress: [{ip: 192.0.2.80}]}}}\n"
	defaults := "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: istio, namespace: istio-system}, " +
		"data: {mesh: 'defaultConfig: {" + trusted + "}'}}\n"
	const onHost = `---
{apiVersion: v1, kind: Pod, metadata: {name: edge, labels: {gateway.networking.k8s.io/gateway-name: edge}},
  spec: {nodeName: one, hostNetwork: true, serviceAccountName: edge-istio}, status: {phase: Running, podIP: 192.0.2.1}}
`
	mutual := strings.Replace(edge, "listeners:", "tls: {frontend: {default: {validation: "+
		"{caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]}}}}, listeners:", 1)
	set := strings.Replace(edge, "listeners:", "allowedListeners: {namespaces: {from: Same}}, listeners:", 1) +
		named(gatewayAPI, "ListenerSet", "db",
			"parentRef: {name: edge}, listeners: [{name: db, port: 5432, protocol: TCP}]") +
		named(gatewayAPI, "TCPRoute", "db", "parentRefs: [{kind: ListenerSet, name: db}], rules: [{"+toWeb+"}]")
	database := report.Query{Source: report.Internet, Scheme: report.SchemeTCP, Destination: "db.test", Port: 5432}
	at := func(host string, port uint16) report.Query {
		return fromInternet(func(q *report.Query) { q.Scheme, q.Destination, q.Port = report.SchemeHTTP, host, port })
	}
	stranger := named(gatewayAPI, "HTTPRoute", "www, namespace: team",
		"parentRefs: [{name: edge, namespace: default}], hostnames: [www.example.com]")
	for _, q := range []question{
		{edge, plain, report.Allowed, "Identity:cluster.local/ns/default/sa/edge-istio"},
		{edge, plain, report.Allowed, "Secret default/cert was not read"},
		{edge + secret, plain, report.Unknown, "the certificate in Secret default/cert is not for shop.example.com"},
		{edge, fromInternet(func(q *report.Query) { q.Destination = "shop.test" }), report.Refused,
			"no Gateway has a listener for shop.test on port 443"},
		{edge, fromInternet(func(q *report.Query) { q.Scheme, q.Path = report.SchemeTLS, "" }), report.Unknown,
			"When:the path is at or under /cart"},
		{edge + gateway("other", webPorts), plain, report.Allowed, "Gateway:edge.default"},
		{edge + gateway("other", webPorts), fromInternet(func(q *report.Query) { q.Gateway = "other" }), report.Refused,
			"Status:404"},
		{gateway("edge, annotations: {networking.istio.io/service-type: ClusterIP}", webPorts), plain, report.Refused,
			"has no load balancer"},
		{set, database, report.Allowed, "listener db of ListenerSet default/db"},
		{mutual, plain, report.Unknown, "Flags:[--client-cert]"},
		{mutual, plain, report.Unknown, "ConfigMap default/ca was not read"},

		// A loopback address is the gateway's, for a caller outside.
		{edge, report.Query{Source: report.Internet, Destination: "localhost"}, report.Refused, "Gateway:edge.default"},
		{edge, report.Query{Source: "203.0.113.7", Destination: "127.0.0.1"}, report.Refused, "Gateway:edge.default"},
		{edge, report.Query{Destination: "localhost"}, report.Allowed, "stays with the caller"},

		// A refusal names its cause, where that is easy to miss.
		{edge, at("Shop.Example.com.", 80), report.Refused, "Destination:shop.example.com. "},
		{edge, at("Shop.Example.com.", 80), report.Refused, "The Host ends with a dot"},
		{edge, at("www.example.com", 80), report.Refused, "istioctl analyze"},
		{edge + stranger, at("www.example.com", 80), report.Refused, "HTTPRoute team/www: This route has no effect"},
		{edge + stranger, at("blog.example.com", 80), report.Refused, "Notes:[No route for this host"},
		{gateway("edge", "{name: http, port: 8000, protocol: HTTP}") +
			edgePolicy("rules: [{to: [{operation: {hosts: [shop.example.com]}}]}]"), at("shop.example.com", 8000),
			report.Refused, `add "shop.example.com:*" to that rule's hosts`},
		{gateway("edge", "{name: http, port: 8000, protocol: HTTP}") +
			edgePolicy("rules: [{to: [{operation: {hosts: [www.example.com]}}]}]"), at("shop.example.com", 8000),
			report.Refused, "Notes:[] "},
		{set + edgePolicy("action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"), database, report.Refused,
			"an HTTP condition in a DENY always matches"},
		{set + edgePolicy("action: DENY, rules: [{to: [{operation: {ports: ['5432']}}]}]"), database, report.Refused,
			"Notes:[] "},

		{edge + office(remote), fromIP, report.Unknown, "the address that replaces the caller's"},
		{edge + office(remote), fromIP, report.Unknown, "and remoteIpBlocks are checked"},
		{edge + office("ipBlocks: [203.0.113.7]"), fromIP, report.Unknown, "and ipBlocks are checked"},
		{edge + office(remote) + local, fromIP, report.Allowed, ""},
		{edge + office(remote) + local, plain, report.Unknown, "give its IP address as the source"},
		{edge + office("ipBlocks: [10.0.0.0/8]") + local, plain, report.Refused, "no rule allows it"},
		{edge + office("ipBlocks: [10.0.0.0/8]") + local, fromIP, report.Refused, "remoteIpBlocks: [203.0.113.7]"},
		{topology(trusted) + office(remote), fromIP, report.Allowed, "numTrustedProxies: 1"},
		{edge + defaults + office(remote), fromIP, report.Allowed, "numTrustedProxies: 1"},
		{topology(trusted) + office("ipBlocks: [203.0.113.7]") + local, fromIP, report.Unknown, "replaces"},
		{topology("gatewayTopology: {proxyProtocol: {}}") + office(remote), fromIP, report.Allowed, "PROXY protocol"},
		{edge + unreadable + office(remote) + local, fromIP, report.Unknown, "cannot read"},

		// Whatever leads to the gateway's pod goes through the gateway.
		{edge, report.Query{Destination: "svc/edge-istio"}, report.Unknown,
			"When:the host is shop.example.com and the path is at or under /cart"},
		{edge, report.Query{Destination: "svc/edge-istio", Port: 443}, report.Unknown, "--server-name"},
		{edge, report.Query{Destination: "deploy/edge-istio", Port: 81}, report.Refused, "no listener on port 81"},
		{edge, report.Query{Destination: "svc/edge-istio", Port: 15021}, report.Allowed, ""},
		{edge + local + edgePolicy(""), report.Query{Destination: "192.0.2.80", Port: 443}, report.Refused, "no rule"},
		{edge + onHost, report.Query{Destination: "192.0.2.1", Path: "/"}, report.Refused, "Status:404"},
		{edge, fromInternet(func(q *report.Query) { q.Source = "" }), report.Unknown, "add --gateway edge.default"},
		{edge, fromInternet(func(q *report.Query) { q.Source, q.Gateway = "", "edge" }), report.Allowed, ""},
		{edge + edgeRoute("loop", "shop.example.com", "{backendRefs: [{name: edge-istio, port: 80}]}"),
			fromInternet(func(q *report.Query) { q.Path = "/" }), report.Unknown, "may form a loop"},
	} {
		q.check(t, shop+cartPage)
	}
	second := strings.NewReplacer("edge", "other", "name: cart", "name: other").Replace(edge + cartPage)
	if _, err := open(t, shop+edge+cartPage+second).CanReach(plain); err == nil ||
		!strings.Contains(err.Error(), "edge.default and other.default each serve") {
		t.Errorf("two Gateways for one hostname give %v", err)
	}
	loopback := fromInternet(func(q *report.Query) { q.Destination = "localhost" })
	if _, err := open(t, shop+edge).CanReach(loopback); err == nil || !strings.Contains(err.Error(), "--gateway") {
		t.Errorf("localhost, which no listener is for, gives %v", err)
	}
}

func TestAWaypointSeesWhatTheGatewayPassesOn(t *testing.T) {
	base := strings.Replace(shop, "{istio.io/use-waypoint: waypoint}",
		"{istio.io/use-waypoint: waypoint, istio.io/ingress-use-waypoint: 'true'}", 1) + edge
	const onAPI = "targetRefs: [{kind: Service, name: api}], "
	const issuer = "jwtRules: [{issuer: me, jwksUri: 'https://a.test/'"
	tokens := func(more string) string {
		return edgeRoute("api", "", "{"+toAPI+"}") + allowing(onAPI, "requestPrincipals: ['*']") +
			named("security.istio.io/v1", "RequestAuthentication", "edge", onEdge+issuer+more+"}]") +
			object("security.istio.io/v1", "RequestAuthentication", onAPI+issuer+"}]")
	}
	rewritten := edgeRoute("api", "", "{matches: [{path: {value: /a}}], filters: [{type: URLRewrite, urlRewrite: "+
		"{path: {type: ReplacePrefixMatch, replacePrefixMatch: /b}}}], "+toAPI+"}") +
		object("security.istio.io/v1", "AuthorizationPolicy", onAPI+"rules: [{to: [{operation: {paths: ['/b/*']}}]}]")
	for _, q := range []question{
		{tokens(""), fromInternet(nil), report.Refused, "no rule allows it"},
		{tokens(", forwardOriginalToken: true"), fromInternet(nil), report.Unknown, "the token behind the gateway"},
		{rewritten, fromInternet(func(q *report.Query) { q.Path = "/a/1" }), report.Allowed, "Waypoint:true"},
		{rewritten, fromInternet(func(q *report.Query) { q.Scheme, q.Path = report.SchemeTLS, "" }), report.Unknown,
			"the path behind the gateway starts with /b/"},
	} {
		q.check(t, base)
	}
	question{edgeRoute("api", "", "{"+toAPI+"}") + allowing(onAPI, "namespaces: [none]"), fromInternet(nil),
		report.Allowed, "skips the waypoint of svc/api.default"}.check(t, shop+edge)
}

func TestTheSuggestedPoliciesOpenAGatewayUnderDefaultDeny(t *testing.T) {
	closed := shop + edge + cartPage + "---\n" + denyAll + "\n"
	answer, err := open(t, closed).CanReach(fromInternet(nil))
	if err != nil || answer.Verdict != report.Refused || len(answer.Fixes) != 2 ||
		!strings.Contains(fmt.Sprint(answer.Notes), "it is in the root namespace") {
		t.Fatalf("got %+v, %v", answer, err)
	}
	fixes := "---\n" + answer.Fixes[0].Manifest + "---\n" + answer.Fixes[1].Manifest
	question{fixes, fromInternet(nil), report.Allowed, ""}.check(t, closed)
	other := fromInternet(func(q *report.Query) { q.Destination = "www.example.com" })
	www := edgeRoute("www", "www.example.com", "{"+toWeb+"}")
	question{fixes + www, other, report.Refused, "Status:403"}.check(t, closed)
}

func TestTheFixesKeepAWaypointBehindAGateway(t *testing.T) {
	closed := edge + edgeRoute("api", "", "{"+toAPI+"}") + "---\n" + denyAll + "\n" +
		allowing("targetRefs: [{kind: Service, name: api}], ", "namespaces: [none]")
	labelled := strings.Replace(shop, "{istio.io/use-waypoint: waypoint}",
		"{istio.io/use-waypoint: waypoint, istio.io/ingress-use-waypoint: 'true'}", 1)
	for base, advice := range map[string][]string{
		shop:     {"opens it to every caller", "istio.io/ingress-use-waypoint=true", "if the gateway is meant to skip"},
		labelled: {"opens it to every caller", "deploy/waypoint.default refuses the gateway", "refuses the waypoint"},
	} {
		answer, err := open(t, base+closed).CanReach(fromInternet(nil))
		says := func(fix report.Fix, part string) bool { return strings.Contains(fix.Advice, part) }
		if err != nil || !slices.EqualFunc(answer.Fixes, advice, says) ||
			strings.Contains(fmt.Sprint(answer.Notes), "skips the waypoint of svc/api.default") != (base == shop) {
			t.Fatalf("want %q, got %+v, %v", advice, answer, err)
		}
		var policies strings.Builder
		for _, fix := range answer.Fixes {
			policies.WriteString("---\n" + fix.Manifest)
		}
		question{policies.String(), fromInternet(nil), report.Allowed, ""}.check(t, base+closed)
	}
}

// entrances writes each flow that comes in through a gateway.
func entrances(targets []report.Target) (lines []string) {
	for _, target := range targets {
		for _, f := range target.Flows {
			if f.Entrance != nil {
				lines = append(lines, strings.TrimSpace(fmt.Sprintln(f.Change, f.From.Names[0], f.Entrance.URL(),
					target.Name, f.When)))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func TestPreviewShowsWhatGatewaysExpose(t *testing.T) {
	const http = "{name: http, port: 80, protocol: HTTP}"
	const internal = "edge, annotations: {networking.istio.io/service-type: ClusterIP}"
	const cart = "http://shop.example.com svc/web.default the path is at or under /cart"
	plain := gateway("edge", http)
	for name, c := range map[string]struct {
		base, apply, remove string
		want                []string
	}{
		"a route":           {plain, cartPage, "", []string{"opened internet " + cart}},
		"a gateway":         {cartPage, plain, "", []string{"opened internet " + cart}},
		"a deleted gateway": {plain + cartPage, "", plain, []string{"closed internet " + cart}},
		"nothing new":       {plain + cartPage, plain + cartPage, "", nil},
		"a default-deny":    {plain + cartPage, denyAll, "", []string{"closed internet " + cart}},
		"a load balancer":   {gateway(internal, http) + cartPage, plain, "", []string{"opened internet " + cart}},
		"a private gateway": {gateway(internal, http), cartPage, "", []string{"opened everyone " + cart}},
		"a backend's policy": {plain + cartPage,
			allowing("selector: {matchLabels: {app: web}}, ", "namespaces: [none]"), "",
			[]string{"closed internet " + cart}},
		"a listener": {plain + cartPage, edge, "",
			[]string{"opened internet https://shop.example.com svc/web.default the path is at or under /cart"}},
		"a policy": {plain + cartPage, edgePolicy("rules: [{to: [{operation: {methods: [GET]}}]}]"), "",
			[]string{"closed internet " + cart + " and the method is not GET"}},
		"a narrower path": {plain + edgeRoute("all", "shop.example.com", "{"+toAPI+"}"), cartPage, "",
			[]string{"closed internet " + strings.Replace(cart, "web", "api", 1), "opened internet " + cart}},
		"a narrower host": {plain + edgeRoute("all", "'*.example.com'", "{"+toAPI+"}"), cartPage, "",
			[]string{"closed internet http://shop.example.com svc/api.default", "opened internet " + cart}},
		"a TCPRoute": {gateway("edge", "{name: db, port: 5432, protocol: TCP}"),
			named(gatewayAPI, "TCPRoute", "db", "parentRefs: [{name: edge}], rules: [{"+toWeb+"}]"), "",
			[]string{"opened internet tcp://*:5432 svc/web.default"}},
	} {
		m := open(t, shop+c.base)
		change(t, t.TempDir(), m, c.apply, c.remove)
		if diff := cmp.Diff(c.want, entrances(m.Preview().Targets)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	graph := open(t, shop+plain+cartPage).Graph()
	isWeb := func(n report.Node) bool { return n.Exposed && n.Name == "svc/web.default" }
	if got := entrances(graph.Targets); !slices.Equal(got, []string{"kept internet " + cart}) ||
		!slices.ContainsFunc(graph.Nodes, isWeb) {
		t.Errorf("the graph has %q and the nodes %+v", got, graph.Nodes)
	}
}

// The work is counted in allocated bytes, which do not depend on the machine's load.
func TestWorkIsLinearInAGatewaysRoutes(t *testing.T) {
	own := func(i int, host, match string) string {
		rule := fmt.Sprintf("{matches: [{%s}], backendRefs: [{name: s%d, port: 80}]}", match, i)
		return edgeRoute(fmt.Sprint("r", i), host, rule) +
			named("v1", "Service", fmt.Sprint("s", i), "selector: {app: web}, ports: [{name: http, port: 80}]")
	}
	for shape, route := range map[string]func(int) string{
		"hosts":   func(i int) string { return own(i, fmt.Sprintf("h%d.example.com", i), "") },
		"paths":   func(i int) string { return own(i, "", fmt.Sprintf("path: {value: /v%d}", i)) },
		"headers": func(i int) string { return own(i, "", fmt.Sprintf("headers: [{name: x-a, value: v%d}]", i)) },
		"expressions": func(i int) string {
			return own(i, "", fmt.Sprintf("path: {type: RegularExpression, value: '/v%d/.*'}", i))
		},
	} {
		var work [2]uint64
		for i, n := range []int{200, 2000} {
			var text strings.Builder
			for j := range n {
				text.WriteString(route(j))
			}
			m := open(t, shop+gateway("edge", "{name: http, port: 80, protocol: HTTP}")+text.String())
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			answer, err := m.CanReach(report.Query{
				Source: report.Internet, Destination: "external/edge-istio", Port: 80,
			})
			change(t, t.TempDir(), m, edgePolicy(""), "")
			closed := len(entrances(m.Preview().Targets))
			runtime.ReadMemStats(&after)
			work[i] = after.TotalAlloc - before.TotalAlloc
			if short, _ := json.Marshal(answer); err != nil || len(short) > 8<<10 || closed != n {
				t.Errorf("%d %s: %d flows close, and can-reach gives %v, %.2000s", n, shape, closed, err, short)
			}
		}
		if t.Logf("%s: %d and %d bytes", shape, work[0], work[1]); work[1] > 15*work[0] {
			t.Errorf("ten times as many %s take %d times the work", shape, work[1]/work[0])
		}
	}
}
