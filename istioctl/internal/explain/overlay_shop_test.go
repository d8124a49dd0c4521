package explain_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// manifests builds the YAML of a mesh.
type manifests struct{ strings.Builder }

func (m *manifests) add(api, kind, namespace, name, metadata, spec string) {
	fmt.Fprintf(m, "---\n{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, %s}, spec: {%s}}\n", api, kind,
		namespace, name, metadata, spec)
}

func (m *manifests) namespace(name, mode string) {
	m.add("v1", "Namespace", name, name, "labels: {istio.io/dataplane-mode: "+mode+"}", "")
}

func (m *manifests) workload(namespace, name string) {
	m.add("apps/v1", "Deployment", namespace, name, "",
		fmt.Sprintf("template: {metadata: {labels: {app: %s}}, spec: {serviceAccountName: %[1]s}}", name))
}

func (m *manifests) policy(namespace, name, spec string) {
	m.add("security.istio.io/v1", "AuthorizationPolicy", namespace, name, "", spec)
}

func (m *manifests) allow(namespace, workload string, rules ...string) {
	m.policy(namespace, workload,
		"selector: {matchLabels: {app: "+workload+"}}, rules: ["+strings.Join(rules, ", ")+"]")
}

func rule(source, port string) string {
	return "{from: [{source: {" + source + "}}], to: [{operation: {ports: ['" + port + "']}}]}"
}

// shop has default-deny, a gateway in front of web, a waypoint in front of pay, and a namespace outside the mesh.
func shop() string {
	var m manifests
	m.namespace("shop", "ambient")
	m.namespace("old", "none")
	m.workload("old", "ftp")
	m.policy("shop", "deny", "")
	for _, name := range []string{"web", "cart", "pay", "db", "docs"} {
		m.workload("shop", name)
		labels := map[string]string{"pay": "labels: {istio.io/use-waypoint: waypoint}"}[name]
		m.add("v1", "Service", "shop", name, labels,
			"selector: {app: "+name+"}, ports: [{name: http, port: 80, targetPort: 8080}]")
	}
	m.allow("shop", "web", rule("serviceAccounts: [shop/edge-istio, shop/docs]", "8080"))
	m.allow("shop", "cart", rule("serviceAccounts: [shop/web, shop/pay]", "8080"),
		rule("serviceAccounts: [shop/web]", "9090"))
	m.allow("shop", "pay", rule("namespaces: [shop]", "8080"))
	m.allow("shop", "db", rule("serviceAccounts: [ops/backup]", "5432"), rule("ipBlocks: [192.0.2.0/24]", "5432"))
	m.allow("shop", "docs", "{}")
	m.policy("shop", "not-db", "action: DENY, selector: {matchLabels: {app: docs}}, "+
		"rules: [{from: [{source: {serviceAccounts: [shop/db]}}]}]")
	const service, gateways = "targetRefs: [{group: '', kind: Service, name: pay}], ", "gateway.networking.k8s.io/v1"
	m.policy("shop", "charges", service+"rules: [{from: [{source: {serviceAccounts: [shop/cart, shop/web]}}]}]")
	m.policy("shop", "no-delete", service+"action: DENY, "+
		"rules: [{from: [{source: {serviceAccounts: [shop/web]}}], to: [{operation: {methods: [DELETE]}}]}]")
	m.add(gateways, "Gateway", "shop", "waypoint", "",
		"gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]")
	m.add(gateways, "Gateway", "shop", "edge", "",
		"gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]")
	m.policy("shop", "edge", "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}], rules: [{}]")
	m.add(gateways, "HTTPRoute", "shop", "web", "",
		"parentRefs: [{name: edge}], hostnames: [shop.example.com], rules: [{backendRefs: [{name: web, port: 80}]}]")
	return m.String()
}

func party(name string) flow.Party {
	p := flow.Party{Name: name}
	if strings.Contains(name, "/") {
		p.Namespace = name[strings.LastIndex(name, ".")+1:]
	}
	switch name {
	case "deploy/waypoint.shop":
		p.Role, p.Gateway = flow.Waypoint, "waypoint.shop"
	case "deploy/edge-istio.shop":
		p.Role, p.Gateway = flow.Gateway, "edge.shop"
	}
	return p
}

// call is 3 allowed calls with mTLS, unless an option says otherwise.
func call(from, to string, port uint16, options ...func(*flow.Flow)) flow.Flow {
	f := flow.Flow{Count: 3, Call: flow.Call{
		Caller: party(from), Destination: party(to), Port: port, Transport: report.MutualTLS, Verdict: flow.Allowed,
	}}
	for _, option := range options {
		option(&f)
	}
	return f
}

func reaching(workload string, port uint16) func(*flow.Flow) {
	return func(f *flow.Flow) { f.Workload, f.WorkloadPort = workload, port }
}

func as(principal string) func(*flow.Flow) { return func(f *flow.Flow) { f.Identity = principal } }
func plaintext(f *flow.Flow)               { f.Transport = report.Plaintext }
func viaWaypoint(f *flow.Flow)             { f.Via = "deploy/waypoint.shop" }
func refused(f *flow.Flow)                 { f.Verdict, f.Reason = flow.Refused, "no rule allows it" }
func failed(f *flow.Flow)                  { f.Verdict, f.Reason = flow.Failed, "no endpoint" }

func shopTraffic() flow.Traffic {
	noon := time.Date(2026, 5, 4, 12, 0, 0, 0, time.UTC)
	request := func(method, path string, status uint16, count int64) func(*flow.Flow) {
		return func(f *flow.Flow) {
			f.Request, f.Count = flow.Request{Method: method, Path: path, Status: status}, count
			f.First, f.Last = noon, noon.Add(time.Hour)
		}
	}
	return flow.Traffic{Gaps: []flow.Gap{{Text: "node-2 did not answer", Lost: true}}, Flows: []flow.Flow{
		call("deploy/edge-istio.shop", "svc/web.shop", 80, reaching("deploy/web.shop", 8080)),
		call("deploy/web.shop", "svc/cart.shop", 80, reaching("deploy/cart.shop", 8080)),
		call("deploy/web.shop", "deploy/cart.shop", 8080),
		call("deploy/web.shop", "svc/gone.shop", 80, failed),
		call("deploy/web.shop", "deploy/db.shop", 5432, refused),
		call("deploy/cart.shop", "svc/pay.shop", 80, viaWaypoint, request("GET", "/a", 500, 2)),
		call("deploy/cart.shop", "svc/pay.shop", 80, viaWaypoint, request("POST", "/b", 200, 1200)),
		call("deploy/waypoint.shop", "svc/pay.shop", 80, reaching("deploy/pay.shop", 8080)),
		call("198.51.100.1", "deploy/docs.shop", 80, plaintext),
		call("198.51.100.2", "deploy/docs.shop", 80, plaintext),
		call("deploy/cart.shop", "203.0.113.9", 443, plaintext),
	}}
}

// changedShop has cart admit docs in the place of web, and enrols the namespace that was outside the mesh.
func changedShop(t *testing.T) *report.Graph {
	var m manifests
	m.allow("shop", "cart", rule("serviceAccounts: [shop/pay]", "8080"), rule("serviceAccounts: [shop/docs]", "8080"))
	m.namespace("old", "ambient")
	path := filepath.Join(t.TempDir(), "change.yaml")
	must(t, os.WriteFile(path, []byte(m.String()), 0o600))
	return graphOf(t, shop(), []string{"-"}, path)
}
