package mesh_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

const providers = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: login}, spec: {template: {metadata: {labels: {app: login}}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: login}, spec: {selector: {app: login}, ports: [{port: 4180}]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: istio-system, name: istio}
data:
  mesh: |
    extensionProviders:
    - name: sso
      envoyExtAuthzHttp:
        {service: login.default.svc.cluster.local, port: 4180, headersToUpstreamOnAllow: [authorization, x-auth-*]}
    - {name: lenient, envoyExtAuthzHttp: {service: login.default.svc.cluster.local, port: 4180, failOpen: true}}
`

const (
	targetsAPI  = "targetRefs: [{kind: Service, name: api}], "
	securityAPI = "security.istio.io/v1"
)

func onPath(path string) string { return "rules: [{to: [{operation: {paths: [" + path + "]}}]}]" }

func asking(target, provider string) string {
	return named(securityAPI, "AuthorizationPolicy", "ask",
		target+"action: CUSTOM, provider: {name: "+provider+"}, "+onPath("/cart*"))
}

func TestAProviderDecides(t *testing.T) {
	policy := func(spec string) string { return object(securityAPI, "AuthorizationPolicy", targetsAPI+spec) }
	sso, cart := asking(targetsAPI, "sso"), report.Query{Destination: "api", Path: "/cart", NoToken: true}
	byHeader := func(name string) string {
		return policy("rules: [{when: [{key: 'request.headers[" + name + "]', values: [admins]}]}]")
	}
	without := func(name string) report.Query {
		return report.Query{Destination: "api", Path: "/cart", Absent: []string{name}}
	}
	tokens := object(securityAPI, "RequestAuthentication",
		targetsAPI+"jwtRules: [{issuer: me, jwksUri: 'https://example.com/keys'}]") +
		allowing(targetsAPI, "requestPrincipals: ['*']")
	routedAgain := named(gatewayAPI, "HTTPRoute", "r", `parentRefs: [{group: "", kind: Service, name: api}],
  rules: [{matches: [{headers: [{name: x-auth-group, value: admins}]}], `+toWeb+`}]`) +
		object(securityAPI, "RequestAuthentication",
			targetsAPI+"jwtRules: [{issuer: me, jwksUri: 'https://example.com/keys', outputPayloadToHeader: x-a}]")
	unreachable := object(securityAPI, "AuthorizationPolicy", "selector: {matchLabels: {app: login}}")
	for _, q := range []question{
		{sso, cart, report.Unknown, "provider sso decides, for AuthorizationPolicy default/ask rules[0]"},
		{sso, report.Query{Destination: "api", Path: "/"}, report.Allowed, ""},
		{sso, report.Query{Destination: "api"}, report.Unknown, "the path starts with /cart and provider sso refuses"},
		{sso + policy("action: DENY, "+onPath("/cart")), cart, report.Refused,
			"denied by AuthorizationPolicy default/it"},
		{sso + policy(onPath("/other")), cart, report.Refused, "no rule allows it"},
		{sso + byHeader("x-auth-group"), without("x-auth-group"), report.Unknown,
			"x-auth-group after the provider is admins"},
		{sso + byHeader("x-group"), without("x-group"), report.Refused, "cannot lift this refusal"},
		{sso + routedAgain, without("x-auth-group"), report.Unknown, "x-auth-group after the provider"},
		{sso + tokens, cart, report.Unknown, "the token after the provider is valid"},
		{asking(targetsAPI, "lenient") + tokens, cart, report.Refused, "no rule allows it"},
		{asking(targetsAPI, "typo"), cart, report.Refused, `"typo" is not in the mesh setting extensionProviders`},
		{sso, report.Query{Destination: "api", Port: 81, Scheme: report.SchemeTLS}, report.Refused, "is asked in HTTP"},
		{sso + unreachable, cart, report.Refused, "deploy/login.default refuses the waypoint"},
		{asking(targetsAPI, "lenient") + unreachable, cart, report.Allowed, ""},
		{edge + cartPage + asking(onEdge, "sso"), fromInternet(nil), report.Unknown, "provider sso decides"},
	} {
		q.check(t, shop+providers)
	}

	m := open(t, shop+providers)
	change(t, t.TempDir(), m, sso, "")
	if got := fmt.Sprintf("%+v", m.Preview()); !strings.Contains(got,
		"the path starts with /cart and provider sso refuses") {
		t.Errorf("the preview does not say what the provider can close: %s", got)
	}
}

func TestDryRunsAreNotes(t *testing.T) {
	dry := func(spec string) string {
		return named(securityAPI, "AuthorizationPolicy", "trial, annotations: {istio.io/dry-run: 'true'}",
			targetsAPI+spec)
	}
	closed, cart := allowing(targetsAPI, "namespaces: [none]"), report.Query{Destination: "api", Path: "/cart"}
	for _, q := range []question{
		{dry("action: DENY, " + onPath("/cart")), cart, report.Allowed,
			"default/trial rules[0] is a dry run. If it were enforced, it would deny"},
		{dry("action: DENY, " + onPath("/cart")), report.Query{Destination: "api"}, report.Allowed, "it might deny"},
		{dry("action: DENY, " + onPath("/other")), cart, report.Allowed, "Notes:[]"},
		{dry(onPath("/other")), cart, report.Allowed, "this would be refused for lack of an ALLOW rule"},
		{dry(onPath("/cart")) + closed, cart, report.Refused, "it would allow this"},
		{dry("action: CUSTOM, provider: {name: sso}, rules: [{}]"), cart, report.Allowed,
			"its provider would be asked"},
		{object(securityAPI, "AuthorizationPolicy", targetsAPI+"action: AUDIT, rules: [{}]"), cart, report.Allowed,
			"is an AUDIT rule"},
	} {
		q.check(t, shop+providers)
	}
}
