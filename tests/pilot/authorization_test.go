package pilot

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// The first has the settings that Authentik documents.
const testProviders = `{name: authentik, envoyExtAuthzHttp: {` + loginAt + `port: 4180,
  pathPrefix: /outpost.goauthentik.io/auth/envoy, includeRequestHeadersInCheck: [cookie],
  headersToUpstreamOnAllow: [set-cookie, x-authentik-*], headersToDownstreamOnAllow: [cookie]}},
{name: every-field, envoyExtAuthzHttp: {` + loginAt + `port: 4180, timeout: 0.3s, statusOnError: "503",
  includeHeadersInCheck: [Cookie, "*-sent"], includeAdditionalHeadersInCheck: {X-Added: "%REQ(:path)%%%"},
  includeRequestBodyInCheck: {maxRequestBytes: 4}, clearRouteCache: true,
  headersToUpstreamOnAllow: [x-asked, x-authentik-username], headersToDownstreamOnAllow: [set-cookie],
  headersToDownstreamOnDeny: [x-asked]}},
{name: lenient, envoyExtAuthzHttp: {` + loginAt + `port: 4180, failOpen: true, includeRequestHeadersInCheck: [cookie],
  headersToUpstreamOnAllow: [x-authentik-username]}},
{name: judge, envoyExtAuthzGrpc: {` + loginAt + `port: 9191,
  includeRequestBodyInCheck: {maxRequestBytes: 4, allowPartialMessage: true, packAsBytes: true}}},
{name: homeless, envoyExtAuthzHttp: {service: absent.shop.svc.cluster.local, port: 80, failOpen: true}},
{name: faulty, envoyExtAuthzHttp: {` + loginAt + `port: 4180, includeAdditionalHeadersInCheck: {a: "%NOTHING%"}}}`

const asAnn = " Cookie=session=ann"

func TestHTTPProvidersDecide(t *testing.T) {
	t.Parallel()
	e := newGuardedEdge(t, testProviders)
	serveSessions(t, e.login)
	with := func(what string, documents ...string) {
		t.Helper()
		e.with(what, append(documents, everythingToNext)...)
	}
	// opened has connections that stay on the filter chain of the moment.
	opened := func(want string) []entrance {
		callers := e.entrances()
		for _, at := range callers {
			at.gets("GET "+at.url+"/private"+asAnn, want)
		}
		return callers
	}
	guarded, public := opened(`^200 `), opened(`^200 `)

	closed := onBoth("AuthorizationPolicy", "closed", "action: DENY, "+onPaths("/private/closed"))
	with("the first CUSTOM policy", askProvider("authentik", onPrivate), closed)
	e.bothGet("/private",
		`^302 Location=https://login.example/start .*X-Asked=\[GET /outpost.goauthentik.io/auth/envoy/private `)
	for i, at := range guarded {
		at.getsNow("GET "+at.url+"/private", `^403 `)
		public[i].getsNow("GET "+at.url+"/public", `^200 `)
	}
	e.bothGetNow("/private X-Authentik-Username=root X-Authentik-Groups=admins X-Other=1"+asAnn,
		`^200 .*\| .* Cookie=session=ann Set-Cookie=session=renewed `+
			`X-Authentik-Username=ann (X-Forwarded-For=\S+ )?X-Other=1$`)
	e.bothGetNow("/private/closed"+asAnn, `^403 `)
	e.bothGetNow("/private Cookie=session=broken", `^403 `)
	e.bothGetNow("/public X-Authentik-Username=upstream", `^200 .*X-Authentik-Username=upstream`)

	before, guarded := e.listenerUpdates(), opened(`X-Authentik-Username=ann`)
	stop := e.visitor().keepCalling("GET http://shop.example.com/private"+asAnn, `^200 .*X-Authentik-Username=ann`)
	with("an edit of its rules", askProvider("authentik", onPaths("/private*, /more")), closed)
	for _, at := range guarded {
		at.gets("GET "+at.url+"/more", `^302 `)
	}
	stop()
	if now := e.listenerUpdates(); now != before {
		t.Errorf("an edit of a rule changed listeners %d times", now-before)
	}

	byUser := `{matches: [{headers: [{name: X-Authentik-Username, value: ann}]}], backendRefs: [{name: %s, port: 80}]}`
	with("another provider", askProvider("every-field", onPrivate),
		cartRoute("[{backendRefs: [{name: cart, port: 80}]}, "+fmt.Sprintf(byUser, "next")+"]"),
		onEdge("HTTPRoute", "ann", "", "rules: ["+fmt.Sprintf(byUser, "cart")+"]"))
	e.bothGet("/private?q X-Sent=1 X-Kept=1"+asAnn,
		`^200 .*Set-Cookie=session=renewed .*X-Asked=\[GET /private\?q Cookie=session=ann `+
			`X-Added=/private\?q% (X-Forwarded-For=\S+ )?X-Sent=1 body=\]`)
	for i, at := range e.entrances() {
		guarded[i].getsNow("GET "+at.url+"/private"+asAnn, `^403 `)
		at.getsNow("GET "+at.url+"/private"+asAnn, []string{`\| next-1 `, `\| cart-1 `}[i])
		for body, want := range map[string]string{"abc": `^200 .* body=abc\]`, "too long": `^413 `} {
			if got := at.post("/private", "Cookie=session=ann", body); !regexp.MustCompile(want).MatchString(got) {
				t.Errorf("%s posts %q: got %q, want %q", at.name, body, got, want)
			}
		}
	}
	e.bothGetNow("/private", `^302 Location=\S+ Server=\S+ X-Asked=\[[^|]*\] \|`)
	e.bothGetNow("/private Cookie=session=slow", `^503 `)

	with("several providers, of which some cannot be asked", askProvider("authentik", onPaths("/a, /both")),
		askProvider("lenient", onPaths("/b, /both")), askProvider("homeless", onPaths("/homeless")),
		askProvider("faulty", onPaths("/faulty")), askProvider("unknown", onPaths("/unknown")))
	e.bothGet("/b", `^302 .*X-Asked=\[GET /b `)
	e.bothGet("/a", `^302 .*X-Asked=\[GET /outpost`)
	e.bothGetNow("/b Cookie=session=broken X-Authentik-Username=root",
		`^200 .*Cookie=session=broken( X-Forwarded-For=\S+)?$`)
	e.bothGetNow("/both Cookie=session=broken", `^403 `)
	e.bothGetNow("/both"+asAnn, `^200 `)
	for _, path := range []string{"/homeless", "/faulty", "/unknown"} {
		e.bothGetNow(path+asAnn, `^403 `)
	}
	e.bothGetNow("/private", `^200 `)
	answers(t, "alice, on a port without HTTP,", e.alice.netns, cartVIP+":90", "")

	// Envoy asks no provider about a request that has no route.
	visitor := e.visitor()
	for _, c := range []struct{ phase, path, moved string }{{"AUTHN", "/inner", "403"}, {"STATS", "/late", "404"}} {
		e.with("a script that gives a request its route, in the phase "+c.phase, askProvider("authentik", onPrivate),
			onEdge("HTTPRoute", "inner", "",
				"rules: [{matches: [{path: {value: "+c.path+"}}], backendRefs: [{name: next, port: 80}]}]"),
			extensionObject("TrafficExtension", "shop", "rewrite"+strings.ToLower(c.phase),
				targetsEdge+fmt.Sprintf(`phase: %s, lua: {inlineCode: %q}`, c.phase,
					`function envoy_on_request(r) if r:headers():get("x-move") then
  r:headers():replace(":path", "`+c.path+`") end end`)))
		visitor.gets("GET http://shop.example.com/public X-Move=1", `^200 .*`+c.path+` `)
		visitor.gets("GET http://shop.example.com/private", `^404 `)
		visitor.getsNow("GET http://shop.example.com/private X-Move=1", `^`+c.moved+` `)
	}

	till := harness.Pod{Name: "till-1", Namespace: "guest", App: "till", IPs: []string{"10.1.0.3"}}
	with("a guest of the waypoint asks a provider", harness.Namespace("guest", ""), till.YAML(),
		`{apiVersion: v1, kind: Service, metadata: {name: till, namespace: guest, labels: {`+harness.UseWaypoint+`}},
  spec: {clusterIP: 10.96.0.30, selector: {app: till}, ports: [{name: http, port: 80, targetPort: 8080}]}}`,
		harness.Security("AuthorizationPolicy", "guest", "login",
			`{targetRefs: [{group: "", kind: Service, name: till}],
  action: CUSTOM, provider: {name: authentik}, rules: [{}]}`))
	e.bob.gets("GET http://10.96.0.30/private", `^302 `)
	e.bob.gets("GET "+cartURL+"/private", `^200 `)
}

func TestAGRPCProviderDecides(t *testing.T) {
	t.Parallel()
	e := newGuardedEdge(t, testProviders)
	j := serveJudge(t, e.login)
	e.with("requests", askProvider("judge", onPrivate), everythingToNext)
	e.bothGet("/private X-Pass=1", `^200 .*X-Judged=/private,`)
	e.bothGetNow("/private", `^403 `)
	e.bothGetNow("/public", `^200 `)
	for _, at := range e.entrances() {
		if got := at.post("/private", "X-Pass=1", "abcdefgh"); !strings.Contains(got, "X-Judged=/private,abcd ") {
			t.Errorf("%s: the provider was not sent the start of the body: %s", at.name, got)
		}
	}

	j.refuses.Store("10.1.1.2")
	toCart := onEdge("TCPRoute", "tcp", "", toBackend("cart", 90))
	e.with("connections", askProvider("judge", "rules: [{}]"), toCart)
	says := func(who string, from *harness.Netns, address, want string) {
		t.Helper()
		eventually(t, func() error {
			got := exchange(from, address, "hello")
			return unless(got == want, "%s got %q from %s, want %q", who, got, address, want)
		})
	}
	const direct, outer = cartVIP + ":90", harness.IngressIP + ":90"
	says("alice", e.alice.netns, direct, "cart-1")
	says("the visitor", e.outside, outer, "cart-1")
	// The server greets at once, so any answer shows that it was connected.
	if got := exchange(e.bob.netns, direct, "hello"); got != "" {
		t.Errorf("bob got %q", got)
	}
	j.refuses.Store(visitorIP)
	if got := exchange(e.outside, outer, "hello"); got != "" {
		t.Errorf("the visitor got %q", got)
	}

	e.with("some connections", askProvider("judge", "rules: [{from: [{source: {ipBlocks: [10.1.1.2]}}]}]"))
	answers(t, "alice, who waits for the server to speak,", e.alice.netns, direct, "cart-1")
	says("bob", e.bob.netns, direct, "cart-1")
	j.stop()
	says("bob", e.bob.netns, direct, "")
	e.bob.gets("GET "+cartURL+"/ X-Pass=1", `^403 `)

	e.with("ztunnel", harness.Security("AuthorizationPolicy", "shop", "ask", `{selector: {matchLabels: {app: next}},
  action: CUSTOM, provider: {name: judge}, rules: [{to: [{operation: {ports: ["9090"], paths: [/private]}}]}]}`))
	answers(t, "alice", e.alice.netns, "10.1.0.2:9090", "")
	e.alice.gets("GET http://10.1.0.2:8080/", `^200 `)
}
