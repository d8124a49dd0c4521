//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestTakeoverOfAGateway moves a gateway that istiod deployed to Mizzen and back, under load.
func TestTakeoverOfAGateway(t *testing.T) {
	if !haveIstio || !haveWaypoint {
		t.Skip("needs Istio and its proxy: see docs/internals/e2e.md")
	}
	image := hub + "/proxyv2:" + tag
	loadImage(t, image, proxyFiles(t)...)
	ours := []string{"--set", "values.global.proxy.image=" + image}
	// These keep istiod to the filters that upstream Envoy has.
	theirs := append([]string{
		"--set", "values.telemetry.enabled=false", "--set", "values.pilot.env.PILOT_ENABLE_METADATA_EXCHANGE=false",
		"--set", "values.pilot.env.PILOT_ENABLE_ALPN_FILTER=false",
	}, ours...)
	const backend = "iptables-nft"
	startOverWithIstio(t, backend, theirs...)
	t.Cleanup(func() { check(t, installMesh()) })

	ns := newNamespace(t, "ambient")
	applyIn(t, ns, strict)
	meshed, plain := createPod(t, ns, "meshed", node2), createPod(t, ns, "plain", node2, inMode("none"))
	g := deployGateway(t, ns)
	awaitReady(t, meshed, plain)
	for _, name := range []string{"meshed", "plain"} {
		createService(t, ns, name)
		g.route(t, ns, name, "/"+name)
		g.await(t, "/"+name, name+" saw")
	}
	exposure := func() string {
		s := g.service(t)
		address := must(kubectl("", "-n", ns, "get", "gateways.gateway.networking.k8s.io/edge", "-o",
			"jsonpath={.status.addresses}"))(t)
		return fmt.Sprint(s.UID, s.Spec.String(), s.Status.LoadBalancer.String(), address)
	}
	before, proxy := exposure(), awaitOnlyPod(t, ns, gatewayPods, nil)

	move := func(name string, toMizzen bool, install func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			g.load(t, "/plain", "plain saw")
			// Each installer also replaces the backend's ztunnel, which cuts the gateway's tunnels when it exits.
			g.loadExcusing(t, "/meshed", "meshed saw", func() func([]string) bool {
				return resetAsZtunnelStopped(t, "connection termination")
			})
			install(t)
			eventually(t, "the Deployment is rewritten", func() error {
				d := must(client.AppsV1().Deployments(ns).Get(t.Context(), "edge-istio", metav1.GetOptions{}))(t)
				return expect(strings.Contains(fmt.Sprint(d.Annotations), "mizzen") == toMizzen, "%v", d.Annotations)
			})
			proxy = awaitOnlyPod(t, ns, gatewayPods, proxy)
			// The control plane that has taken over applies edits.
			path := fmt.Sprint("/mizzen-", toMizzen)
			g.route(t, ns, "meshed", "/meshed", path)
			g.await(t, path, "meshed saw "+proxy.Status.PodIP)
			if after := exposure(); after != before {
				t.Errorf("the Service and the address were\n%s\nand are\n%s", before, after)
			}
		})
	}
	move("to Mizzen", true, func(t *testing.T) { check(t, installMesh(ours...)) })
	move("back to Istio", false, func(t *testing.T) {
		installIstio(t, backend, theirs...)
		must(istioctl("uninstall", "-y"))(t)
	})
}
