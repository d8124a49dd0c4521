//go:build e2e

package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"
)

// TestManual follows the quick start in a cluster with no mesh, and then each task that builds on it. Every page must
// undo what it did.
func TestManual(t *testing.T) {
	loadSampleImages(t)
	// The pages' messages about the cluster must not be about what other tests have left.
	eventually(t, "the other tests' pods have gone", func() error {
		left := must(kubectl("", "get", "pods", "-A", "-o", "name", "-l", "app,!istio.io/dataplane-mode"))(t)
		return expect(left == "", "these are left:\n%s", left)
	})
	t.Cleanup(func() {
		must(kubectl("", "delete", "namespace", "demo", "legacy", "--ignore-not-found"))(t)
		check(t, installMesh())
	})
	apply(t, "uninstall")

	start := openPage(t, "docs/start/quick-start.md")
	start.followUntil(t, "Clean up")
	task(t, "docs/tasks/enrol-namespace.md", nil)
	task(t, "docs/tasks/require-mtls.md", nil)
	task(t, "docs/tasks/allow-one-caller.md", nil)
	task(t, "docs/tasks/network-policy.md", nil)
	task(t, "docs/tasks/expose-service.md", nil)
	task(t, "docs/tasks/route-with-virtual-service.md", nil)
	task(t, "docs/tasks/add-waypoint.md", func(t *testing.T) {
		task(t, "docs/tasks/inspect-proxy.md", nil)
		task(t, "docs/tasks/split-traffic.md", nil)
		task(t, "docs/tasks/check-jwt.md", nil)
		task(t, "docs/tasks/access-logs.md", nil)
		task(t, "docs/tasks/tracing.md", nil)
		task(t, "docs/tasks/dry-run.md", nil)
		task(t, "docs/tasks/external-authorization.md", nil)
		task(t, "docs/tasks/metrics.md", nil)
		task(t, "docs/tasks/extend-proxy.md", nil)
		task(t, "docs/tasks/rate-limit.md", nil)
		task(t, "docs/tasks/patch-envoy.md", nil)
		t.Run("with external hosts", func(t *testing.T) {
			serveExternalHosts(t)
			task(t, "docs/tasks/control-egress.md", nil)
		})
	})
	t.Run("troubleshooting", troubleshoot)
	start.followToEnd(t)
}

// task follows a page in a subtest. Before the page's section Undo it runs the tasks that build on it, if any.
func task(t *testing.T, page string, dependents func(*testing.T)) {
	t.Helper()
	// A page that fails leaves the sample in a state that the next page does not expect.
	if !t.Run(regexp.MustCompile(`.*/|\.md`).ReplaceAllString(page, ""), func(t *testing.T) {
		before, r := sampleState(t), openPage(t, page)
		r.followUntil(t, "Undo")
		if dependents != nil {
			dependents(t)
		}
		r.followToEnd(t)
		eventually(t, "the page has undone its changes", func() error {
			after := sampleState(t)
			return expect(after == before, "there was\n%s\nand there is\n%s", before, after)
		})
	}) {
		t.FailNow()
	}
}

// sampleState lists the labels of the sample's namespaces, and the objects that the pages create in them.
func sampleState(t *testing.T) string {
	t.Helper()
	const columns = "custom-columns=KIND:.kind,NAME:.metadata.name,LABELS:.metadata.labels"
	state := must(kubectl("", "get", "namespaces", "demo", "legacy", "-o", columns))(t)
	for _, namespace := range []string{"demo", "legacy"} {
		state += "\n" + must(kubectl("", "-n", namespace, "get", "-o", columns, "pods,services,configmaps,"+
			"networkpolicies,poddisruptionbudgets,gateways.gateway.networking.k8s.io,httproutes,serviceentries,"+
			"authorizationpolicies,peerauthentications,requestauthentications,telemetries,envoyfilters,wasmplugins,"+
			"trafficextensions"))(t)
	}
	return state
}

// loadSampleImages gives the nodes, which pull nothing, an image under each name that the sample and the charts use.
func loadSampleImages(t *testing.T) {
	t.Helper()
	useDefaultZtunnel(t)
	proxy := []string{root + "/out/e2e/testapp=/usr/local/bin/testapp"}
	if haveWaypoint {
		proxy = proxyFiles(t)
	}
	loadImage(t, installer(released).defaultImages(t)["proxyv2"], proxy...)
	loadSampleTools(t)
}

// loadSampleTools gives the samples' images this machine's busybox and curl.
func loadSampleTools(t *testing.T) {
	t.Helper()
	files := withLibraries(must(exec.LookPath("curl"))(t), "/usr/local/bin/curl")
	for _, applet := range []string{"sh", "sleep", "httpd", "wget"} {
		files = append(files, withLibraries(must(exec.LookPath("busybox"))(t), "/usr/local/bin/"+applet)...)
	}
	var names []string
	for _, match := range regexp.MustCompile(`image: (\S+)`).
		FindAllStringSubmatch(string(must(os.ReadFile(root+"/samples/demo/demo.yaml"))(t)), -1) {
		names = append(names, match[1])
	}
	const tools = "localhost/sample-tools:test"
	loadImage(t, tools, slices.Compact(slices.Sorted(slices.Values(files)))...)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		alias(t, tools, name)
	}
}

// serveExternalHosts answers HTTP for externalHosts until the test ends.
func serveExternalHosts(t *testing.T) {
	t.Helper()
	address := os.Getenv("TEST_CLUSTER_DNS")
	if address == "" {
		t.Skip("needs the suite's name server, so that no call leaves the cluster")
	}
	listener := must(net.Listen("tcp", net.JoinHostPort(address, "80")))(t)
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	t.Cleanup(func() { server.Close() })
	go func() { _ = server.Serve(listener) }() // It ends with the server.
}
