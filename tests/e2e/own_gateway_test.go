//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const (
	// ownGatewayPods selects those of a release of a gateway chart. Its name is the one that [gateway] expects.
	ownGatewayPods = "app=edge-istio"

	istioGateway = `{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: edge}, spec: {
  selector: {istio: %s}, servers: [
    {port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]},
    {port: {number: 443, name: https, protocol: HTTPS}, hosts: ["*"], tls: {mode: SIMPLE, credentialName: edge}}]}}`

	// ztunnel asks a gateway to leave its tunnel, but the connections inside are not told, and are cut when ztunnel
	// exits. So none may be reused for as long as ztunnel drains, which in this suite is 5 s.
	versions = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {tier: web},
  ports: [{name: http, port: 80, targetPort: 8080}]}}
---
{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: web}, spec: {host: web,
  trafficPolicy: {connectionPool: {tcp: {maxConnectionDuration: 3s}}},
  subsets: [{name: blue, labels: {app: blue}}, {name: green, labels: {app: green}}]}}`
)

// installGateway installs a gateway chart, and waits until its pod is ready.
func installGateway(t *testing.T, chart, namespace string, values ...string) *pod {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := kubectl("", "-n", namespace, "logs", "-l", ownGatewayPods, "--tail=60")
			t.Log("\n" + log)
		}
	})
	helm := exec.Command(os.Getenv("E2E_HELM"), "install", "edge-istio", chart, "-n", namespace, "--set",
		strings.Join(append(values, "imagePullPolicy=Never"), ","))
	helm.Env = append(os.Environ(), "HOME="+t.TempDir())
	must(output(helm))(t)
	return awaitOnlyPod(t, namespace, ownGatewayPods, nil)
}

// openGateway gives the pods with a label istio a certificate and a Gateway of Istio's.
func openGateway(t *testing.T, namespace, istio string) gateway {
	t.Helper()
	g := gateway{namespace: namespace}
	g.issue(t, "edge.example.com")
	applyIn(t, namespace, istioGateway, istio)
	g.address = g.service(t).Spec.ClusterIP
	return g
}

// deployVersions returns a namespace under STRICT, whose Service web has the subsets blue and green.
func deployVersions(t *testing.T) string {
	t.Helper()
	ns := newNamespace(t, "ambient")
	applyIn(t, ns, strict)
	applyIn(t, ns, "---\n"+versions)
	blue, green := createPod(t, ns, "blue", node1), createPod(t, ns, "green", node2)
	for _, p := range []*pod{blue, green} {
		p.set(t, "labels", "tier", "web")
	}
	awaitReady(t, blue, green)
	return ns
}

// routeToSubset makes a VirtualService that sends a path to a subset.
func routeToSubset(t *testing.T, namespace, path, subset string, gateways ...gateway) {
	t.Helper()
	var names []string
	for _, g := range gateways {
		names = append(names, g.namespace+"/edge")
	}
	applyIn(t, namespace, `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: %s}, spec: {
  hosts: ["*"], gateways: [%s], http: [{match: [{uri: {exact: %s}}], route: [{destination: {host: web, subset: %s}}]}]}}`,
		path[1:], strings.Join(names, ", "), path, subset)
}

func (g gateway) awaitTLS(t *testing.T, path, want string) {
	t.Helper()
	eventually(t, path+" is answered over TLS with "+want, func() error {
		answer, err := onNode(node1, "%s get https://%s%s", testapp, g.address, path)
		return expect(strings.Contains(answer, want), "got %q, %v", answer, err)
	})
}

func (g gateway) restart(t *testing.T, old *pod) *pod {
	t.Helper()
	must(kubectl("", "-n", g.namespace, "rollout", "restart", "deployment/edge-istio"))(t)
	return awaitOnlyPod(t, g.namespace, ownGatewayPods, old)
}

// Without Istio's programs, the injected pod runs the suite's stand-in for a proxy.
func TestGatewayChart(t *testing.T) {
	image := hub + "/testapp:" + tag
	if haveWaypoint {
		image = hub + "/proxyv2:" + tag
		loadImage(t, image, proxyFiles(t)...)
	}
	front := newNamespace(t, "ambient")
	must(kubectl("", "label", "namespace", front, "pod-security.kubernetes.io/enforce=restricted"))(t)
	proxy := installGateway(t, unpacked+"/manifests/charts/gateway", front,
		`podAnnotations.sidecar\.istio\.io/proxyImage=`+image)
	if got := proxy.Spec.Containers[0]; got.Image != image || got.Args[1] != "router" {
		t.Errorf("the pod runs %s %v", got.Image, got.Args)
	}
	t.Run("it serves", func(t *testing.T) {
		if !haveWaypoint {
			t.Skip("needs Istio's proxy: see docs/internals/e2e.md")
		}
		g := openGateway(t, front, "edge-istio")
		routeToSubset(t, deployVersions(t), "/green", "green", g)
		g.awaitTLS(t, "/green", "green saw "+proxy.Status.PodIP)
	})
}

// TestTakeoverOfIstiosGatewayChart moves a mesh to Mizzen and back, under load through a release of Istio's gateway
// chart. The mesh also has a gateway that Istio's installer made, whose pods each installer replaces.
func TestTakeoverOfIstiosGatewayChart(t *testing.T) {
	if !haveIstio || !haveWaypoint {
		t.Skip("needs Istio and its proxy: see docs/internals/e2e.md")
	}
	chart, image := peer(t, "ISTIO_SOURCE")+"/manifests/charts/gateway", hub+"/proxyv2:"+tag
	loadImage(t, image, proxyFiles(t)...)
	t.Cleanup(func() { check(t, installMesh()) })
	front, side := newNamespace(t, "ambient"), newNamespace(t, "ambient")
	ours := []string{"-f", scratchFile(t, fmt.Appendf(nil, `{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator,
  spec: {values: {global: {proxy: {image: %q}}},
    components: {ingressGateways: [{name: edge-istio, namespace: %s, enabled: true}]}}}`, image, side))}
	// These keep istiod to the filters that upstream Envoy has.
	theirs := append([]string{
		"--set", "values.telemetry.enabled=false", "--set", "values.pilot.env.PILOT_ENABLE_METADATA_EXCHANGE=false",
		"--set", "values.pilot.env.PILOT_ENABLE_ALPN_FILTER=false",
	}, ours...)
	const backend = "iptables-nft"
	startOverWithIstio(t, backend, theirs...)

	proxy, ns := installGateway(t, chart, front), deployVersions(t)
	g, component := openGateway(t, front, "edge-istio"), openGateway(t, side, "ingressgateway")
	for _, subset := range []string{"blue", "green"} {
		routeToSubset(t, ns, "/"+subset, subset, g, component)
		g.awaitTLS(t, "/"+subset, subset+" saw")
	}
	component.awaitTLS(t, "/blue", "blue saw")
	exposure := func() string {
		return fmt.Sprint(g.service(t).UID, g.service(t).Spec.String(), component.service(t).UID,
			component.service(t).Spec.String())
	}
	before := exposure()
	load := func(t *testing.T) {
		g.load(t, "/blue", "blue saw")
		g.load(t, "/green", "green saw")
	}

	move := func(name, subset string, byMizzen bool, install func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			load(t)
			install(t)
			eventually(t, "the old ztunnels have gone", func() error {
				pods := must(kubectl("", "-n", systemNamespace, "get", "pods", "-l", ztunnels, "-o", "name"))(t)
				return expect(len(strings.Fields(pods)) == len(nodes), "there are %q", pods)
			})
			// The control plane that has taken over applies edits, at the pod that ran before.
			routeToSubset(t, ns, "/edited", subset, g, component)
			g.awaitTLS(t, "/edited", subset+" saw "+proxy.Status.PodIP)
			replaced := awaitOnlyPod(t, side, "istio=ingressgateway", nil)
			component.awaitTLS(t, "/edited", subset+" saw "+replaced.Status.PodIP)
			if after := exposure(); after != before {
				t.Errorf("the Services were\n%s\nand are\n%s", before, after)
			}
		})
		// This is not under load, since a pod that istiod injected stops with no regard for its connections.
		t.Run("a pod restarts after the move "+name, func(t *testing.T) {
			proxy = g.restart(t, proxy)
			g.awaitTLS(t, "/edited", subset+" saw "+proxy.Status.PodIP)
			if pauses := proxy.Spec.Containers[0].Lifecycle != nil; pauses != byMizzen {
				t.Errorf("the other control plane has injected the pod: %v", proxy.Annotations)
			}
		})
	}
	move("to Mizzen", "blue", true, func(t *testing.T) { check(t, installMesh(ours...)) })
	t.Run("a pod that Mizzen injected restarts under load", func(t *testing.T) {
		load(t)
		proxy = g.restart(t, proxy)
	})
	move("back to Istio", "green", false, func(t *testing.T) {
		installIstio(t, backend, theirs...)
		must(istioctl("uninstall", "-y"))(t)
	})
}
