//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"
)

var haveIstio = stock && os.Getenv("ISTIOD_BIN") != "" && os.Getenv("ISTIOCTL_BIN") != "" &&
	os.Getenv("ISTIO_CNI_DIR") != ""

// startOverWithIstio removes our mesh and its root, and installs Istio.
func startOverWithIstio(t testing.TB, backend string, flags ...string) {
	t.Helper()
	var loading errgroup.Group
	for _, node := range nodes {
		loading.Go(func() error {
			return feed(node, map[string]string{"e2e/istiod.tar": importImage, "e2e/istio-cni.tar": importImage})
		})
	}
	must(istioctl("uninstall", "-y"))(t)
	must(kubectl("", "-n", systemNamespace, "delete", "secret/istio-ca-secret", "configmap/istio-ca-root-cert"))(t)
	check(t, loading.Wait())
	installIstio(t, backend, flags...)
}

// installIstio runs Istio's own installer.
func installIstio(t testing.TB, backend string, flags ...string) {
	t.Helper()
	must(output(outside(os.Getenv("ISTIOCTL_BIN"), append([]string{
		"install", "-y", "-f", scratchFile(t, []byte(istioInput(backend))), "--readiness-timeout",
		(2 * patience).String(),
	}, flags...)...)))(t)
	awaitIstio(t)
}

// istioInput is the file for Istio's own installer, with Istio's agent on one of its backends.
func istioInput(backend string) string {
	return fmt.Sprintf(`apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  profile: ambient
  values:
    global: {imagePullPolicy: Never, nativeNftables: %[3]t}
    pilot: {image: "%[1]s/istiod:%[2]s", resources: {requests: {cpu: 10m, memory: 100Mi}}}
    cni: {image: "%[1]s/istio-cni:%[2]s", env: {PATH: "/usr/local/bin:/%[4]s"}}
    ztunnel: {image: "%[1]s/ztunnel:%[2]s", terminationGracePeriodSeconds: 6}
`, hub, tag, backend == "nftables", backend)
}

func awaitIstio(t testing.TB) {
	t.Helper()
	check(t, awaitRollout("deployment/istiod", "daemonset/istio-cni-node", "daemonset/ztunnel"))
}
