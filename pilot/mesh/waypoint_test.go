package mesh_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// question is a call, and what the answer must be. The source is deploy/client unless it is set, and the port 80.
type question struct {
	objects string
	query   report.Query
	verdict report.Verdict
	says    string
}

func (q question) check(t *testing.T, base string) {
	t.Helper()
	if q.query.Source == "" {
		q.query.Source = "deploy/client"
	}
	if q.query.Port == 0 {
		q.query.Port = 80
	}
	answer, err := open(t, base+q.objects).CanReach(q.query)
	if err != nil || answer.Verdict != q.verdict || !strings.Contains(fmt.Sprintf("%+v", answer), q.says) {
		t.Errorf("%+v under %s\nwant %s and %q\ngot %+v, %v", q.query, q.objects, q.verdict, q.says, answer, err)
	}
}

func TestTokens(t *testing.T) {
	const onAPI, keys = "targetRefs: [{kind: Service, name: api}], ", "jwksUri: 'https://example.com/keys'"
	trust := func(rule string) string {
		return object("security.istio.io/v1", "RequestAuthentication", onAPI+"jwtRules: [{issuer: me, "+rule+"}]")
	}
	require := allowing(onAPI, "requestPrincipals: ['*']")
	clientOnly := allowing("", "serviceAccounts: [client]")
	plain, none := report.Query{Destination: "api"}, report.Query{Destination: "api", NoToken: true}
	bearer := report.Query{Destination: "api", Headers: map[string]string{"authorization": "Bearer x"}}
	cookie := func(value string) report.Query {
		return report.Query{Destination: "api", Headers: map[string]string{"cookie": value}}
	}
	questions := []question{
		{trust(keys + ", presence: REQUIRED"), none, report.Refused, "requires a valid token"},
		{trust(keys) + require, none, report.Refused, "send a token instead of adding a policy"},
		{trust(keys+", fromCookies: [id]") + require, cookie("a=b; sid=c"), report.Refused, "no rule allows it"},
		{trust(keys+", fromCookies: [id]") + require, cookie("a=b; id=c"), report.Unknown, "is valid for issuer me"},
		{trust("jwks: '{\"keys\": []}'"), bearer, report.Refused, "jwtRules[0] has no usable keys"},
		{trust("") + require, plain, report.Refused, "has no usable keys"},
		{trust(""), plain, report.Unknown, "When:a token is not sent Cases"},
		{trust("jwksUri: 'http://example.com:15000/keys'"), bearer, report.Refused, "may not connect to"},
		{trust("jwksUri: 'http://web.default.svc.cluster.local/keys'"), bearer, report.Unknown, "is valid for"},
		{trust("jwksUri: 'http://web.default.svc.cluster.local/keys'") + clientOnly, bearer, report.Refused,
			"job/web.default, which refuses the waypoint (no rule allows it in AuthorizationPolicy default/it)"},
	}
	for _, place := range []string{
		"", ", fromHeaders: [{name: X-Token}]", ", fromParams: [token]", ", fromCookies: [id]",
		", fromHeaders: [{name: a, prefix: b}], fromParams: [c], fromCookies: [d]",
	} {
		questions = append(questions,
			question{trust(keys + place), plain, report.Unknown, "--no-token"},
			question{trust(keys + place), none, report.Allowed, ""},
			question{trust(keys+place) + require, none, report.Refused, "no rule allows it"})
	}
	for _, q := range questions {
		q.check(t, shop)
	}
}

func TestTheRuleThatKeepsAWaypointFromAnEndpointIsNamed(t *testing.T) {
	const guest = `---
{apiVersion: v1, kind: Namespace, metadata: {name: guest, labels: {istio.io/dataplane-mode: ambient}}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: shared}, spec: {gatewayClassName: istio-waypoint,
  listeners: [{name: mesh, port: 15008, protocol: HBONE, allowedRoutes: {namespaces: {from: All}}}]}}
---
{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: it, namespace: guest,
  labels: {istio.io/use-waypoint: shared, istio.io/use-waypoint-namespace: default}},
  spec: {hosts: [it.example], resolution: STATIC, ports: [{name: http, number: 80, protocol: HTTP}], endpoints: [%s]}}
`
	rule := func(host, policy string) string {
		return object("networking.istio.io/v1", "DestinationRule", "host: "+host+", trafficPolicy: {"+policy+"}")
	}
	outside := func(ports string) string {
		return serviceWith("istio.io/use-waypoint: waypoint", "selector: {app: vm}, ports: [{name: http, "+ports+"}]")
	}
	selects := serviceWith("istio.io/use-waypoint: waypoint", "selector: {app: a}, ports: [{name: http, port: 80}]")
	it, entry := report.Query{Destination: "svc/it"}, report.Query{Destination: "it.example"}
	for _, q := range []question{
		{selects + allowing("selector: {matchLabels: {app: a}}, ", "serviceAccounts: [default]"), it, report.Refused,
			"sees the identity of the waypoint, not that of the caller"},
		{selects + rule("it", "tls: {mode: SIMPLE, credentialName: a}") +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: a}}\n" +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: a-cacert}}\n", it, report.Refused,
			"sends nothing to it.default.svc.cluster.local: Secret default/a"},
		{outside("port: 80") + rule("it", "tls: {mode: ISTIO_MUTUAL}"), it, report.Refused,
			"DestinationRule default/it sets tls.mode ISTIO_MUTUAL, and endpoint 192.0.2.9 of WorkloadEntry vm"},
		{outside("port: 80, targetPort: 15000"), it, report.Refused, "the waypoint's own admin ports"},
		{fmt.Sprintf(guest, "{address: 10.1.0.1}"), entry, report.Refused,
			"endpoint 10.1.0.1 is the address of another namespace's pod, which needs a ReferenceGrant"},
		{fmt.Sprintf(guest, "{address: 127.0.0.1}, {address: 192.0.2.1}"), entry, report.Allowed,
			"leaves out an endpoint of it.example: waypoint default/shared is shared by several namespaces"},
		{fmt.Sprintf(guest, "{address: 192.0.2.1, network: far}"), entry, report.Refused, "on another network"},
		{selects + strings.Replace(routeOnAPI("r", "", "backendRefs: [{name: gone, port: 80}]"), "name: api",
			"name: it",
			1), it, report.Refused, "Notes:[HTTPRoute default/r: "},
	} {
		q.check(t, trafficBase)
	}
}

func TestAWaypointFollowsStreamRoutesAndBackendTLS(t *testing.T) {
	const streams = `---
{apiVersion: v1, kind: Service, metadata: {name: db, labels: {istio.io/use-waypoint: waypoint}},
  spec: {selector: {app: web}, ports: [{name: tcp, port: 90}, {name: tls, port: 443}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: empty}, spec: {selector: {app: none}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: vm, labels: {istio.io/use-waypoint: waypoint}},
  spec: {selector: {app: vm}, ports: [{name: http, port: 80}]}}
---
{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, metadata: {name: vm},
  spec: {address: 192.0.2.9, labels: {app: vm}}}
`
	route := func(kind, more, backend string) string {
		return object("gateway.networking.k8s.io/v1", kind, "parentRefs: [{group: '', kind: Service, name: db}], "+
			more+"rules: [{backendRefs: [{name: "+backend+", port: 80}]}]")
	}
	backendTLS := func(roots string) string {
		return object("gateway.networking.k8s.io/v1", "BackendTLSPolicy",
			"targetRefs: [{group: '', kind: Service, name: vm}], validation: {hostname: vm.example, "+roots+"}")
	}
	tcp, tls := report.Query{Destination: "svc/db", Port: 90}, report.Query{Destination: "svc/db", Port: 443}
	vm := report.Query{Destination: "svc/vm"}
	for _, q := range []question{
		{route("TCPRoute", "", "web"), tcp, report.Allowed, "Port:8080 Waypoint:false"},
		{route("TCPRoute", "", "empty"), tcp, report.Refused, "no ready endpoint of empty"},
		{route("TCPRoute", "", "gone"), tcp, report.Refused, "a backend of TCPRoute default/it cannot be used"},
		{route("TLSRoute", "hostnames: [a.example], ", "web"), tls, report.Allowed,
			"TLSRoute default/it if the TLS server name is a.example"},
		{route("TLSRoute", "hostnames: ['*.example'], ", "gone"), tls, report.Unknown,
			"When:the TLS server name does not end with .example"},
		{backendTLS("wellKnownCACertificates: System"), vm, report.Allowed, "Transport:TLS"},
		{backendTLS("caCertificateRefs: [{group: '', kind: Pod, name: a}]"), vm, report.Refused,
			"BackendTLSPolicy default/it cannot be applied"},
		{object("networking.istio.io/v1", "DestinationRule",
			"host: vm, trafficPolicy: {tls: {mode: MUTUAL, credentialName: a}}"), vm, report.Allowed, "Transport:TLS"},
	} {
		q.check(t, shop+streams)
	}
}
