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
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/mizzen-mesh/mizzen/internal/netns"
)

// helmUser follows docs/reference/helm.md.
type helmUser struct {
	hub string
	env []string
}

// newHelmUser starts a registry on loopback: without TLS on each node, for images, and with TLS for charts.
func newHelmUser(t *testing.T) *helmUser {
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
	h := &helmUser{hub: images.Listener.Addr().String() + "/mizzen"}
	h.env = append(os.Environ(),
		"VERSION=1.2.3", "HUB="+h.hub, "CHART_HUB="+repository, "CHARTS=oci://"+repository,
		"PUSH_ARCHES="+runtime.GOARCH, "MAKEFLAGS=", "SSL_CERT_FILE="+trusted,
		"PATH="+filepath.Dir(os.Getenv("E2E_HELM"))+":"+os.Getenv("PATH"),
		"HELM_CACHE_HOME="+home, "HELM_CONFIG_HOME="+home, "HELM_DATA_HOME="+home, "KUBECACHEDIR="+home,
		"DOCKER_CONFIG="+home)
	return h
}

// follow runs the commands under one heading of the page, as they are written there.
func (h *helmUser) follow(t *testing.T, heading string, env ...string) string {
	t.Helper()
	_, section, _ := strings.Cut(string(must(os.ReadFile(root+"/docs/reference/helm.md"))(t)), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	script := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(section)
	if script == nil {
		t.Fatalf("docs/reference/helm.md has no commands under %q", heading)
	}
	command := exec.Command("bash", "-euc", script[1])
	command.Dir, command.Env = root, slices.Concat(h.env, env)
	t.Logf("running:\n%s", script[1])
	return must(output(command))(t)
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
	h := newHelmUser(t)
	h.follow(t, "Publish the charts")

	if notes := h.follow(t, "Install"); strings.Contains(notes, "WARNING") {
		t.Errorf("the notes have a warning:\n%s", notes)
	}
	matches(t, must(kubectl("", "-n", systemNamespace, "get", "deployments,daemonsets", "-o", "wide"))(t),
		h.hub+"/pilot:", h.hub+"/install-cni:", "docker.io/istio/ztunnel:")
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

	h.follow(t, "Enrol a namespace", "NAMESPACE="+ns)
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
