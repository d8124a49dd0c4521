//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	gatewayPods = config.LabelGatewayName + "=edge"

	edgeGateway = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge}, spec: {
  gatewayClassName: istio, listeners: [
    {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}},
    {name: https, port: 443, protocol: HTTPS, allowedRoutes: {namespaces: {from: All}},
      tls: {certificateRefs: [{name: edge}]}}]}}`

	// A server that is deleted keeps answering until its callers have heard of that, as any must.
	serverDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {
  selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {
    nodeName: %[2]s, containers: [{name: app, image: "%[3]s", imagePullPolicy: Never, args: [serve],
      readinessProbe: {periodSeconds: 1, httpGet: {port: 8080}}, lifecycle: {preStop: {sleep: {seconds: 3}}}}]}}}}`

	admitOnly = `{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: admit-only},
  spec: {selector: {matchLabels: {app: server}}, rules: [{from: [{source: {principals: [%s]}}]}]}}`
)

// gateway is the ingress gateway edge, in a namespace of its own.
type gateway struct{ namespace, address string }

func applyIn(t *testing.T, namespace, format string, args ...any) {
	t.Helper()
	must(kubectl(fmt.Sprintf(format, args...), "-n", namespace, "apply", "-f", "-"))(t)
}

// deployGateway waits until the gateway is programmed, and logs what it said if the test fails.
func deployGateway(t *testing.T, namespace string) gateway {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			status, _ := kubectl("", "-n", namespace, "get", "gateways.gateway.networking.k8s.io", "-o", "yaml")
			log, _ := kubectl("", "-n", namespace, "logs", "-l", gatewayPods, "--tail=60")
			t.Log("\n" + status + "\n" + log)
		}
	})
	assignLoadBalancers(t)
	g := gateway{namespace: namespace}
	g.issue(t, "first.example.com")
	applyIn(t, namespace, edgeGateway)
	const object = "gateways.gateway.networking.k8s.io/edge"
	must(kubectl("", "-n", namespace, "wait", "--for=condition=Programmed", "--timeout", patience.String(), object))(t)
	g.address = must(kubectl("", "-n", namespace, "get", object, "-o", "jsonpath={.status.addresses[0].value}"))(t)
	return g
}

// issue gives the gateway a new certificate.
func (g gateway) issue(t *testing.T, host string) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	check(t, err)
	applyIn(t, g.namespace, `{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: edge},
  stringData: {tls.crt: %q, tls.key: %q}}`, certificate, key)
}

// route makes a route of the same name as its backend, with a rule for each path.
func (g gateway) route(t *testing.T, namespace, backend string, paths ...string) {
	t.Helper()
	var rules []string
	for _, path := range paths {
		rules = append(rules, fmt.Sprintf("{matches: [{path: {value: %s}}], backendRefs: [{name: %s, port: 80}]}",
			path, backend))
	}
	applyIn(t, namespace, `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s},
  spec: {parentRefs: [{namespace: %s, name: edge}], rules: [%s]}}`, backend, g.namespace, strings.Join(rules, ","))
}

// await waits until a request from outside the mesh gets an answer, or an error, with some text in it.
func (g gateway) await(t *testing.T, path, want string) {
	t.Helper()
	eventually(t, path+" is answered with "+want, func() error {
		answer, err := onNode(node1, "%s get http://%s%s", testapp, g.address, path)
		return expect(strings.Contains(fmt.Sprint(answer, err), want), "got %q, %v", answer, err)
	})
}

func (g gateway) service(t *testing.T) *corev1.Service {
	t.Helper()
	return must(client.CoreV1().Services(g.namespace).Get(t.Context(), "edge-istio", metav1.GetOptions{}))(t)
}

// load sends requests from outside the mesh until the test ends, and fails it unless each is answered: over HTTP on new
// connections to a node port, and over HTTPS to the load balancer, both on new connections and on one that is kept.
func (g gateway) load(t *testing.T, path, answer string) {
	t.Helper()
	g.loadExcusing(t, path, answer, func() func([]string) bool { return nil })
}

// loadExcusing asks for each client which of its failures may pass, as [startClient] does.
func (g gateway) loadExcusing(t *testing.T, path, answer string, excused func() func(failures []string) bool) {
	t.Helper()
	node := must(client.CoreV1().Nodes().Get(t.Context(), node2, metav1.GetOptions{}))(t).Status.Addresses[0].Address
	nodePort := net.JoinHostPort(node, strconv.Itoa(int(g.service(t).Spec.Ports[1].NodePort)))
	for _, client := range [][2]string{
		{"load", "http://" + nodePort}, {"load", "https://" + g.address}, {"reuse", "https://" + g.address},
	} {
		finish := startClient(t, client[0], node1, nil, client[1]+path, answer, excused())
		t.Cleanup(finish)
	}
}

// awaitOnlyPod waits until one pod has a label, and that pod is ready and is not old.
func awaitOnlyPod(t *testing.T, namespace, label string, old *pod) (only *pod) {
	t.Helper()
	eventually(t, "one new pod has the label "+label, func() error {
		list := must(client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: label}))(t)
		if len(list.Items) == 1 {
			only = &pod{Pod: &list.Items[0]}
		}
		return expect(len(list.Items) == 1 && only.isReady() && (old == nil || only.UID != old.UID), "%d have it",
			len(list.Items))
	})
	return only
}

func TestGateway(t *testing.T) {
	loadProxyImage(t)
	front, ns := newNamespace(t, "ambient"), newNamespace(t, "ambient")
	must(kubectl("", "label", "namespace", front, "pod-security.kubernetes.io/enforce=restricted"))(t)
	identity := "cluster.local/ns/" + front + "/sa/edge-istio"
	applyIn(t, ns, strict)
	applyIn(t, ns, admitOnly, identity)
	applyIn(t, ns, serverDeployment, "server", node2, hub+"/testapp:"+tag)
	service, stranger := createService(t, ns, "server"), createPod(t, ns, "stranger", node1)
	g := deployGateway(t, front)
	g.route(t, ns, "server", "/")
	awaitReady(t, stranger)
	proxy, server := awaitOnlyPod(t, front, gatewayPods, nil), awaitOnlyPod(t, ns, "app=server", nil)

	t.Run("under STRICT, a pod admits the gateway alone", func(t *testing.T) {
		g.await(t, "/", server.Name+" saw "+proxy.Status.PodIP)
		if answer, err := stranger.get("http://" + service); err == nil {
			t.Errorf("another pod of the mesh got %q", answer)
		}
		if answer, err := onNode(node1, "%s get %s", testapp, server.url()); err == nil {
			t.Errorf("plaintext got %q", answer)
		}
		applyIn(t, ns, admitOnly, "cluster.local/ns/"+ns+"/sa/default")
		g.await(t, "/", "503")
		must(stranger.get("http://" + service))(t)
		applyIn(t, ns, admitOnly, identity)
		g.await(t, "/", server.Name)
	})
	t.Run("route edits lose no request", func(t *testing.T) {
		other := createPod(t, ns, "other", node1)
		createService(t, ns, "other")
		awaitReady(t, other)
		g.load(t, "/", server.Name)
		for i := range 10 {
			path := fmt.Sprint("/other-", i)
			g.route(t, ns, "server", "/", fmt.Sprint("/server-", i))
			g.route(t, ns, "other", path)
			g.await(t, path, "other saw")
			must(kubectl("", "-n", ns, "delete", "httproute", "other"))(t)
			g.await(t, path, server.Name)
		}
	})
	t.Run("a certificate's renewal loses no request", func(t *testing.T) {
		g.load(t, "/", server.Name)
		defer startClient(t, "hold", node1, nil, "https://"+g.address, server.Name, nil)()
		g.issue(t, "second.example.com")
		eventually(t, "the new certificate is served", func() error {
			names, err := onNode(node1, "%s certificate %s:443", testapp, g.address)
			return expect(names == "second.example.com", "got %q, %v", names, err)
		})
	})
	t.Run("a backend's rollout loses no request", func(t *testing.T) {
		g.load(t, "/", "server-")
		must(kubectl("", "-n", ns, "rollout", "restart", "deployment/server"))(t)
		server = awaitOnlyPod(t, ns, "app=server", server)
	})
	t.Run("the gateway's rollout loses no request", func(t *testing.T) {
		g.load(t, "/", server.Name)
		defer startClient(t, "hold", node1, nil, "https://"+g.address, server.Name, nil)()
		must(kubectl("", "-n", front, "rollout", "restart", "deployment/edge-istio"))(t)
		proxy = awaitOnlyPod(t, front, gatewayPods, proxy)
	})
	t.Run("a restart of the control plane loses no request", func(t *testing.T) {
		g.load(t, "/", server.Name+" saw "+proxy.Status.PodIP)
		must(kubectl("", "-n", systemNamespace, "delete", "pods", "-l", "app=istiod"))(t)
		g.route(t, ns, "absent", "/absent")
		g.await(t, "/absent", "500") // Only the new control plane can have sent this.
		must(kubectl("", "-n", ns, "wait", "--timeout", patience.String(), "httproute/absent",
			"--for=jsonpath={.status.parents[0].controllerName}=istio.io/gateway-controller"))(t)
	})
	t.Run("a waypoint is used only where the Service asks for that", func(t *testing.T) {
		applyIn(t, ns, admitOnly, identity+", cluster.local/ns/"+ns+"/sa/waypoint")
		deployWaypoint(t, ns)
		waypoint := awaitOnlyPod(t, ns, waypointPods, nil)
		applyIn(t, ns, refuseAdmin)
		eventually(t, "the waypoint refuses a pod of the mesh", func() error {
			answer, err := stranger.get("http://" + service + "/admin")
			return expect(strings.Contains(fmt.Sprint(err), "403"), "got %q, %v", answer, err)
		})
		g.await(t, "/admin", "saw "+proxy.Status.PodIP)
		g.load(t, "/", server.Name)
		must(kubectl("", "-n", ns, "label", "service/server", "istio.io/ingress-use-waypoint=true"))(t)
		g.await(t, "/", "saw "+waypoint.Status.PodIP)
		g.await(t, "/admin", "403")
	})

	must(kubectl("", "-n", front, "delete", "gateways.gateway.networking.k8s.io/edge"))(t)
	eventually(t, "its objects are gone", func() error {
		left := must(kubectl("", "-n", front, "get", "deployments,services,serviceaccounts", "-l", gatewayPods,
			"-o", "name"))(t)
		return expect(left == "", "there are %q", left)
	})
}
