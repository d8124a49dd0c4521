package mesh_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// These are the cases that the comparisons with real proxies cannot reach: what is not known, and what is only noted.

const shop = `{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {istio.io/dataplane-mode: ambient}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: client}, spec: {template: {metadata: {labels: {app: client}}, spec: {serviceAccountName: client}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: web}, spec: {jobTemplate: {spec: {template: {metadata: {labels: {app: web}}}}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: 8080}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: waypoint}, spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: api, labels: {istio.io/use-waypoint: waypoint}},
  spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: 8080}, {name: any, port: 81}]}}
`

func object(api, kind, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: it}, spec: {%s}}\n", api, kind, spec)
}

func TestWhatIsNotKnownIsSaid(t *testing.T) {
	const onAPI = "targetRefs: [{kind: Service, name: api}], "
	policy := func(spec string) string { return object("security.istio.io/v1", "AuthorizationPolicy", spec) }
	entry := func(spec string) string {
		return object("networking.istio.io/v1", "ServiceEntry", "ports: [{name: p, number: 80, protocol: HTTP}], "+spec)
	}
	network := func(spec string) string { return object("networking.k8s.io/v1", "NetworkPolicy", spec) }
	tokens := object("security.istio.io/v1", "RequestAuthentication",
		onAPI+"jwtRules: [{issuer: me, jwksUri: 'https://example.com/keys'}]") +
		policy(onAPI+"rules: [{from: [{source: {requestPrincipals: [me/you]}}]}]")
	pod := func(name, node, ip, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: "+
			"{ambient.istio.io/redirection: %s}}, spec: {nodeName: %s, %s}, status: {phase: Running, podIP: %s}}\n",
			name, map[bool]string{true: "enabled", false: "disabled"}[spec == ""], node, spec, ip)
	}
	hosts := policy("") + pod("real", "one", "10.1.0.1", "") + pod("near", "one", "192.0.2.1", "hostNetwork: true") +
		pod("far", "two", "192.0.2.2", "hostNetwork: true")
	for _, q := range []question{
		{policy("rules: [{from: [{source: {ipBlocks: [10.0.0.0/8]}}]}]"), report.Query{Destination: "web"},
			report.Unknown, "the caller's address is in 10.0.0.0/8"},
		{policy("rules: [{from: [{source: {ipBlocks: [10.0.0.0/8]}}, {source: {notIpBlocks: [10.0.0.0/8]}}]}]"),
			report.Query{Destination: "web"}, report.Allowed, ""},
		{policy("rules: [{to: [{operation: {methods: [GET]}}]}, {from: [{source: {namespaces: [default]}}]}]"),
			report.Query{Destination: "web"}, report.Allowed, "default/it rules[1]"},
		{"", report.Query{Destination: "example.com"}, report.Unknown, "DNS"},
		{policy(""), report.Query{Destination: "10.1.2.3"}, report.Unknown, "which pod or Service has that address"},
		{policy(""), report.Query{Destination: "203.0.113.1"}, report.Allowed, "outside the mesh"},
		{entry("hosts: [example.com], resolution: DNS"), report.Query{Destination: "example.com"}, report.Allowed,
			"comes from DNS"},
		{entry("hosts: [example.com], resolution: STATIC, endpoints: [{address: 10.9.0.1, network: far}]"),
			report.Query{Destination: "example.com"}, report.Refused, "has no gateway"},
		{policy(onAPI + "rules: [{when: [{key: 'request.headers[x-a]', values: [b]}]}]"),
			report.Query{Destination: "api", Method: "GET"}, report.Unknown, "header x-a is b"},
		{policy(onAPI + "action: DENY, rules: [{to: [{operation: {methods: [PUT]}}]}]"),
			report.Query{Destination: "api", Port: 81}, report.Unknown, "the caller speaks HTTP"},
		{tokens, report.Query{Destination: "api", Headers: map[string]string{"authorization": "Bearer x"}},
			report.Unknown, "the token is valid for issuer me and the token's claim iss is me"},
		{tokens, report.Query{Destination: "api", Path: "/", Absent: []string{"authorization"}}, report.Refused,
			"no rule allows it"},
		{policy(onAPI), report.Query{Source: "203.0.113.1", Destination: "svc/api"}, report.Allowed,
			"does not pass through the waypoint"},
		{hosts, report.Query{Source: "pod/near", Destination: "pod/real"}, report.Allowed, "own node"},
		{hosts, report.Query{Source: "pod/far", Destination: "pod/real"}, report.Refused, "uses its node's network"},
		{"", report.Query{Destination: "job/web", Port: 15008}, report.Refused, "ztunnel's own"},
		{network("podSelector: {}, ingress: [{ports: [{port: 8080}]}]"), report.Query{Destination: "web"},
			report.Allowed, "into job/web.default on the tunnel port 15008"},
		{network("podSelector: {}, policyTypes: [Egress]"), report.Query{Destination: "web"}, report.Allowed,
			"out of deploy/client.default on the tunnel port"},
		{network("podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}], ports: [{port: " +
			"15000, endPort: 15010}]}]"), report.Query{Destination: "web"}, report.Allowed, "Notes:[] "},
	} {
		q.check(t, shop)
	}
}

func TestInputThatProvesNothingIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		object("security.istio.io/v1", "AuthorizationPolicy", ""): "no workloads",
		object("app/v1", "Deployment",
			"template: {}"): "apiVersion app/v1 has no kind Deployment",
		object("apps/v1", "Deploymnet",
			"template: {}"): "apiVersion apps/v1 has no kind Deploymnet",
		object("apps/v1", "Deployment",
			"replicas: 1"): "document 1: Deployment default/it: spec.template is required",
		object("apps/v1", "Deployment",
			"template: {metadata: {labels: {app: 'a b'}}}"): "Deployment default/it: Pod default/it: metadata.labels",
		object("apps/v1", "Deployment", "template: {}") +
			object("apps/v1", "Deployment", "paused: 1"): "is defined differently",
	} {
		if _, err := mesh.Open(t.Context(), report.Scope{}, mesh.Options{
			Paths: []string{"-"}, Stdin: strings.NewReader(text),
		}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", text, want, err)
		}
	}
	for destination, want := range map[string]string{
		"svc/wbe": "did you mean svc/web.default?", "deploy/nothing": "has no pod", "cm/web": "is not TYPE/NAME",
		"a b": "neither",
	} {
		if _, err := open(t, shop).CanReach(report.Query{
			Source: "deploy/client", Destination: destination, Port: 80,
		}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", destination, want, err)
		}
	}
}
