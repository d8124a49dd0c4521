package traffic

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// The shop has a pod at 10.1.0.N for each of these, and a Service at 10.96.0.N for most. catalog is behind the
// waypoint, cart has two versions, and legacy is outside the mesh.
var hosts = map[string]int{
	"web": 1, "cart": 2, "cart-v2": 3, "catalog": 4, "stock": 5, "legacy": 6, "waypoint": 7, "edge-istio": 8, "job": 9,
}

func podIP(name string) string { return fmt.Sprint("10.1.0.", hosts[name]) }
func vip(name string) string   { return fmt.Sprint("10.96.0.", hosts[name]) }
func podName(name string) string {
	return name + "-6d9f8b7c54-k2x4p"
}
func account(name string) string { return strings.TrimSuffix(name, "-v2") }
func spiffe(name string) string  { return "spiffe://cluster.local/ns/shop/sa/" + account(name) }

func shop() string {
	text := `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: waypoint},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge},
  spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web},
  spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: web, port: 80}]}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: idle, labels: {istio.io/use-waypoint: waypoint}},
  spec: {selector: {app: catalog}, ports: [{name: http, port: 80, targetPort: 8080}]}}
`
	for name := range hosts {
		labels, redirection := "version: v1", "enabled"
		switch name {
		case "job": // Its pod has gone.
			continue
		case "cart-v2":
			labels = "version: v2"
		case "legacy":
			redirection = "disabled"
		case "waypoint", "edge-istio":
			labels = "gateway.networking.k8s.io/gateway-name: " + strings.TrimSuffix(name, "-istio")
			redirection = "disabled"
		default:
			bound := map[string]string{"catalog": "istio.io/use-waypoint: waypoint"}[name]
			ports := map[string]string{"stock": "{name: admin, port: 90, targetPort: 9090}"}[name]
			text += fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, labels: {%s}}, "+
				"spec: {clusterIP: %s, "+
				"selector: {app: %[1]s}, ports: [{name: http, port: 80, targetPort: 8080}, %[4]s]}}\n",
				name, bound, vip(name), ports)
		}
		text += fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s, generateName: %s-6d9f8b7c54-,
  annotations: {ambient.istio.io/redirection: %s}, labels: {app: %s, pod-template-hash: 6d9f8b7c54, %s},
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[2]s-6d9f8b7c54, uid: a, controller: true}]},
  spec: {nodeName: node%[7]d, serviceAccountName: %[4]s},
  status: {phase: Running, podIP: %[6]s, conditions: [{type: Ready, status: "True"}]}}
`, podName(name), name, redirection, account(name), labels, podIP(name), hosts[name]%2+1)
	}
	return text
}

func write(t *testing.T, texts ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	if err := os.WriteFile(path, []byte(strings.Join(texts, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t *testing.T, documents ...string) *mesh.Mesh {
	t.Helper()
	path := write(t, strings.Join(append(documents, shop()), "\n---\n"))
	m, err := mesh.Open(t.Context(), report.Scope{Namespace: "shop"}, mesh.Options{Paths: []string{path}})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func policy(name, spec string) string {
	return "{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: " + name + "}, spec: {" +
		strings.ReplaceAll(spec, "@", "cluster.local/ns/shop/sa/") + "}}"
}

const (
	onCatalog = "targetRefs: [{kind: Service, name: catalog}], "
	strict    = "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: all}, " +
		"spec: {mtls: {mode: STRICT}}}"
	notAllowed = "connection closed due to policy rejection: allow policies exist, but none allowed"
	second     = "2026-08-20T09:14:07"
)

func onPods(app string) string { return "selector: {matchLabels: {app: " + app + "}}, " }

// connection is a line of ztunnel's. The fields that depend on the way are given.
func connection(direction, from, to, fields, cause string) string {
	if cause != "" {
		fields += fmt.Sprintf(" error=%q", cause)
	}
	return fmt.Sprintf("%s.200000Z\tinfo\taccess\tconnection complete\tsrc.addr=%s:4000 src.workload=%q "+
		`src.namespace="shop" dst.workload=%q dst.namespace="shop" direction=%q duration="5ms" %s`,
		second, podIP(from), podName(from), podName(to), direction, fields)
}

func tunnel(from, to, target, service string) string {
	if service != "" {
		service = fmt.Sprintf(` dst.service="%s.shop.svc.cluster.local"`, service)
	}
	return fmt.Sprintf("src.identity=%q dst.addr=%s:15008 dst.hbone_addr=%s%s",
		spiffe(from), podIP(to), target, service)
}

// arrives is the server's line for a connection, and calls has the caller's too.
func arrives(from, to, cause string) string {
	return connection("inbound", from, to, tunnel(from, to, podIP(to)+":8080", account(to)), cause)
}

func calls(from, to, cause string) string {
	status := map[bool]string{true: "http status: 401 Unauthorized"}[cause != ""]
	return arrives(from, to, cause) + "\n" +
		connection("outbound", from, to, tunnel(from, to, podIP(to)+":8080", account(to)), status)
}

func callsPod(from, to string) string {
	return arrives(from, to, "") + "\n" + connection("outbound", from, to, tunnel(from, to, podIP(to)+":8080", ""), "")
}

func plaintext(from, to, cause string) string {
	return connection("inbound", from, to, fmt.Sprintf(`dst.addr=%s:8080 dst.service="%s.shop.svc.cluster.local"`,
		podIP(to), to), cause)
}

func tunnels(from string) string {
	return connection("outbound", from, "waypoint", tunnel(from, "waypoint", vip("catalog")+":80", "catalog"), "")
}

// gets has all the lines of a request to catalog that is allowed. who is the fields that say who has made it.
func gets(from, who, method, path string) string {
	return tunnels(from) + "\n" + arrives("waypoint", "catalog", "") + fmt.Sprintf(`
{"start_time":"%s.196Z",%s,"method":%q,"path":%q,"authority":"catalog","response_code":200,"duration":2,`+
		`"response_code_details":"via_upstream","downstream_local_address":"%s:80",`+
		`"upstream_host":"envoy://connect_originate/%s:8080"}`,
		second, who, method, path, vip("catalog"), podIP("catalog"))
}

func proved(name string) string {
	return fmt.Sprintf(`"caller":%q,"caller_address":"%s:4000"`, spiffe(name), podIP(name))
}

func request(from, method, path string) string { return gets(from, proved(from), method, path) }

// turnedAway has the lines of a request that the waypoint answers itself.
func turnedAway(from, path, fields string) string {
	return tunnels(from) + fmt.Sprintf(`
{"log":"refusals","time":"%s.196Z",%s,"method":"GET","path":%q,"destination":"%s:80",%s}`,
		second, proved(from), path, vip("catalog"), fields)
}

// counted is a line of a page of metrics. Labels are NAME=VALUE with spaces between.
func counted(metric, from, to, labels string, n int) string {
	labels += fmt.Sprintf(" source_workload=%s source_workload_namespace=shop source_principal=%s "+
		"destination_workload=%s destination_workload_namespace=shop connection_security_policy=mutual_tls",
		from, spiffe(from), to)
	return fmt.Sprintf("%s{%s} %d", metric, regexp.MustCompile(`(\w+)=(\S+) ?`).ReplaceAllString(labels, `$1="$2",`), n)
}

func of(service string) string { return " destination_service=" + service + ".shop.svc.cluster.local" }

func fromLines(t *testing.T, m *mesh.Mesh, lines ...string) *Sources {
	return &Sources{Files: []string{write(t, lines...)}, Namer: m.Namer("shop")}
}

func flowsOf(t *testing.T, m *mesh.Mesh, lines ...string) flow.Traffic {
	t.Helper()
	traffic, err := fromLines(t, m, lines...).Flows(t.Context())
	if err != nil || traffic.Gaps != nil {
		t.Fatal(err, traffic.Gaps)
	}
	return traffic
}

// short drops what most names have in common.
var short = strings.NewReplacer(".shop", "", "deploy/", "", "AuthorizationPolicy ", "",
	"cluster.local/ns/shop/sa/", "@",
	second+".200Z", "T", second+".196Z", "T", second+"Z", "T").Replace

// squeezed has one space between words.
func squeezed(text string) string {
	return strings.TrimSpace(regexp.MustCompile(` +`).ReplaceAllString(short(text), " "))
}
