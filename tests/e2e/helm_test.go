//go:build e2e

package e2e

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/mizzen-mesh/mizzen/internal/netns"
)

// serveRegistry starts a registry on loopback: without TLS on each node, for images, and with TLS for charts. It
// returns the hub of the images, and the environment in which make and Helm use the registry.
func serveRegistry(t *testing.T) (imageHub string, env []string) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	images, charts := httptest.NewServer(store), httptest.NewTLSServer(store)
	t.Cleanup(images.Close)
	t.Cleanup(charts.Close)
	// The suite runs in the first node's network.
	other := must(os.Open("/run/netns/" + os.Getenv("TEST_CLUSTER_NAME") + "-2"))(t)
	defer other.Close()
	var listener net.Listener
	check(t, netns.Do(other, func() (err error) {
		listener, err = net.Listen("tcp", images.Listener.Addr().String())
		return err
	}))
	t.Cleanup(func() { listener.Close() })
	go func() { _ = http.Serve(listener, store) }() // It ends with the listener.

	home, repository := t.TempDir(), charts.Listener.Addr().String()+"/mizzen/charts"
	trusted := scratchFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: charts.Certificate().Raw}))
	imageHub = images.Listener.Addr().String() + "/mizzen"
	return imageHub, []string{
		"VERSION=1.2.3", "HUB=" + imageHub, "CHART_HUB=" + repository, "CHARTS=oci://" + repository,
		"PUSH_ARCHES=" + runtime.GOARCH, "MAKEFLAGS=", "SSL_CERT_FILE=" + trusted,
		"HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home, "DOCKER_CONFIG=" + home,
	}
}

// helm starts in a cluster with no mesh and no CRDs, and ends in one with no mesh.
func (p pair) helm(t *testing.T) {
	if os.Getenv("TEST_CLUSTER_NAME") == "" {
		t.Skip("needs a registry on each node's loopback, and so a cluster of the suite's own")
	}
	useDefaultZtunnel(t)
	must(kubectl("", "delete", "crds", "-l", "!absent"))(t)
	ns := p.server.Namespace
	must(kubectl("", "label", "namespace", ns, "istio.io/dataplane-mode-"))(t)
	imageHub, env := serveRegistry(t)
	h := openPage(t, "docs/tasks/gitops.md", append(env, "NAMESPACE="+ns)...)
	h.follow(t, "Publish the charts")

	if notes := h.follow(t, "Install"); strings.Contains(notes, "WARNING") {
		t.Errorf("the notes have a warning:\n%s", notes)
	}
	matches(t, must(kubectl("", "-n", systemNamespace, "get", "deployments,daemonsets", "-o", "wide"))(t),
		imageHub+"/pilot:", imageHub+"/install-cni:", "docker.io/istio/ztunnel:")
	state := func() string {
		return objects(t, "app.kubernetes.io/part-of=mizzen") + objects(t, "istio.io/dataplane-mode=none")
	}
	eventually(t, "the webhooks have their root", func() error {
		roots, err := kubectl("", "get", "validatingwebhookconfigurations", "-o", "jsonpath={..caBundle}")
		return errors.Join(err, expect(len(strings.Fields(roots)) == 2, "not both have"))
	})
	before := state()
	if h.follow(t, "Install"); state() != before {
		t.Errorf("a second sync changed\n%s\nto\n%s", before, state())
	}

	h.follow(t, "Install with Flux or Argo CD")
	h.follow(t, "Enrol a namespace")
	p.awaitMeshed(t)
	// The webhook admits this, and it makes each side refuse the other unless they leave the mesh in the right order.
	must(kubectl(strict, "-n", ns, "apply", "-f", "-"))(t)
	p.awaitMeshed(t)
	_, err := istioctl("install", "-y")
	matches(t, fmt.Sprint(err), "of Helm release ambient")
	p.leaveUnderTraffic(t, func() { h.follow(t, "Uninstall") })

	// The CRDs have stayed, and belong to the release that made them.
	must(kubectl("", "-n", ns, "get", "peerauthentication/strict"))(t)
	must(kubectl("", "delete", "crds", "-l", "!absent"))(t)
	h.follow(t, "Install the charts one by one")
	p.awaitMeshed(t)
	p.leaveUnderTraffic(t, func() { h.follow(t, "Uninstall the charts one by one") })
	must(kubectl("", "get", "crd/httproutes.gateway.networking.k8s.io"))(t)
}

// leaveUnderTraffic fails the test if a request in either direction fails while the mesh is removed.
func (p pair) leaveUnderTraffic(t *testing.T, uninstall func()) {
	t.Helper()
	defer startLoad(t, node1, p.caller, "http://"+p.service, "server saw ")()
	defer startLoad(t, node2, p.server, p.caller.url(), "caller saw ")()
	uninstall()
	eventually(t, "the mesh's pods have gone", func() error {
		left := objects(t, "istio.io/dataplane-mode=none")
		return expect(left == "", "these are left:\n%s", left)
	})
	p.wantFreed(t)
}
