package pilot

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestProxiesWriteAccessLogs(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "")
	inMesh, outside := e.startCollectors()
	const get = "GET " + cartURL
	visitor := e.visitor()
	send := func(from shopper, line string) func() { return func() { from.send(line) } }
	textOf := func(proxy *harness.Envoy) func() []record {
		return func() (lines []record) {
			for _, line := range regexp.MustCompile(`(?m)^\[\S+\] ".*$`).FindAllString(proxy.Log(), -1) {
				lines = append(lines, record{"line": line})
			}
			return lines
		}
	}
	settings := harness.MeshSettings(`
accessLogFile: /dev/stdout
extensionProviders:
- name: fields
  envoyFileAccessLog:
    path: /dev/stderr
    logFormat:
      labels:
        path: "%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%"
        bare: "%REQ_WITHOUT_QUERY(:PATH)% %REQ_WITHOUT_QUERY(REFERER)%"
        code: "%RESPONSE_CODE%"
        tokens: "%REQ(AUTHORIZATION)% %REQ(X-A?COOKIE)% %REQ(X-LOGIN)% %QUERY_PARAM(login)%
          %CEL(request.headers.cookie)%"
        referer: "%REQ(REFERER)%"
        challenge: "%RESP(WWW-AUTHENTICATE)%"
        query: "%CEL(request.query)%"
        wrong: "100% %NO_SUCH_THING% %CEL(nothing())%"
- {name: near, envoyOtelAls: {service: ` + inMeshCollector + `, port: 4317}}
- name: far
  envoyOtelAls:
    service: ` + outsideCollector + `
    port: 4317
    logFormat: {text: "%PATH(NQ)%", labels: {code: "%RESPONSE_CODE%"}}`)
	base := []string{settings, listeners(httpListener), everythingToNext, collectorService, collectorEntry}

	e.with("accessLogFile", base...)
	awaitRecord(t, textOf(e.Envoy), send(e.alice, get+"/a?hush Cookie=hush"),
		`line=\S+ "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 \d+ \d+ \d+ "-" "Go-http-client/1.1" "\S+" "`+cartVIP+
			`" "\S+" inbound-vip\|80\|\|cart\S+ \S+ `+cartVIP+`:80 10.1.1.1:\d+ - default`)
	awaitRecord(t, textOf(e.Envoy), func() { e.alice.netns.Call(cartVIP + ":90") }, `line=\S+ "- - -" 0 .*\|90\|.*`)
	awaitRecord(t, textOf(e.Envoy), func() { e.alice.netns.Call(cartVIP + ":5432") }, `line=.*:5432 10.1.1.1:.*`)
	awaitRecord(t, textOf(e.envoy), send(visitor, "GET http://shop.example/b?hush"),
		`line=\S+ "GET /b HTTP/1.1" 200 .*`)

	e.with("layers", append(base,
		onCart("RequestAuthentication", "login", fmt.Sprintf(
			"jwtRules: [{issuer: a, jwks: %q, fromHeaders: [{name: X-Login}], fromParams: [login]}]",
			newIssuer(t).keys())),
		telemetry("istio-system", "all", "accessLogging: [{providers: [{name: near}]}, "+
			"{match: {mode: CLIENT}, providers: [{name: far}], filter: {expression: "+
			"'request.host.lowerAscii() == 1'}}]"),
		telemetry("shop", "cart", targetsCart+`accessLogging: [{providers: [{name: near}]},
  {providers: [{name: fields}],
   filter: {expression: "request.url_path.matches('^/kept.*') || response.code >= 500"}}]`),
	)...)
	fields := jsonLines(t, e.Envoy.Process)
	awaitRecord(t, fields, send(e.alice, get+"/kept?page=2 Referer=/from?a"), `path=/kept\?page=2`, "code=200",
		"bare=/kept /from", `referer=/from\?a`, "query=page=2", "wrong=100% - -")
	for _, referer := range []string{"#access_token=hush", "?rd=%3Faccess_token%3Dhush", "?rd=%3Flogin%3Dhush"} {
		e.alice.getsNow(get+"/kept/0 Referer=https://app/back"+referer, "^200")
	}
	awaitRecord(t, fields, nil, "path=/kept/0", "referer=https://app/back")
	e.alice.getsNow(get+"/dropped", "^200")
	e.alice.getsNow(get+"/kept/1?login=hush Authorization=hush Cookie=hush X-Login=hush", "^401")
	e.alice.getsNow(get+"/kept/2?a=b&access_token=hush", "^200")
	awaitRecord(t, fields, nil, "log=", "path=/kept/1", "tokens=(redacted ?){5}", "query=redacted",
		"challenge=Bearer.*/kept/1")
	awaitRecord(t, fields, nil, "path=/kept/2")
	if lines := having(fields(), "path=/dropped"); len(lines) > 0 {
		t.Errorf("the filter let %v pass", lines)
	}

	t.Log("OpenTelemetry")
	awaitRecord(t, inMesh.records, nil, `body=\S+ "GET /dropped HTTP/1.1" 200 .*inbound-vip.*`)
	awaitRecord(t, outside.records, send(visitor, "GET http://shop.example/c?hush"), "body=/c", "code=200")
	if lines := having(textOf(e.Envoy)(), "line=.*/dropped.*"); len(lines) > 0 {
		t.Errorf("accessLogFile still applies: %v", lines)
	}
	if lines := having(outside.records(), "body=/(dropped|kept).*"); len(lines) > 0 {
		t.Errorf("the waypoint logs as a client: %v", lines)
	}
	showsNoSecret(t, fmt.Sprint(e.Envoy.Log(), e.envoy.Log(), inMesh.records(), outside.records()))
}

func TestPolicyStillAppliesIfALogCannotBeOpened(t *testing.T) {
	t.Parallel()
	e := newEdge(t, "")
	e.mayReject = true
	visitor := e.visitor()
	base := []string{
		listeners(httpListener), everythingToNext, harness.MeshSettings(`
accessLogFile: /no/such/folder/all.log
extensionProviders:
- {name: lost, envoyFileAccessLog: {path: "/no/such/folder/it's.log", logFormat: {labels: {lost: "%PATH%"}}}}`),
		telemetry("shop", "cart", targetsCart+"accessLogging: [{providers: [{name: lost}]}]"),
	}
	e.with("two files that cannot be opened", base...)
	e.AwaitLog(t, "shop/waypoint cannot open", `the provider \"lost\"`)
	e.AwaitLog(t, "shop/edge cannot open", "accessLogFile")
	awaitRecord(t, jsonLines(t, e.Envoy.Process), func() { e.alice.send(getCart + "/kept") }, "lost=.*/kept")

	rules := fmt.Sprintf("jwtRules: [{issuer: a, jwks: %q}]", newIssuer(t).keys())
	e.with("tokens are checked, which changes the listeners", append(base,
		onCart("RequestAuthentication", "cart", rules),
		harness.Security("RequestAuthentication", "shop", "edge", "{"+targetsEdge+rules+"}"))...)
	e.alice.gets(getCart+"?access_token=forged", "^401")
	visitor.gets(enterShop+"?access_token=forged", "^401")
}
