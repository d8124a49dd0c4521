//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// installMesh installs the mesh, or puts back what a test has changed, and waits until it is ready.
func installMesh() error {
	api, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "istio.io/api"))
	if err != nil {
		return err
	}
	if _, err := kubectl("", "apply", "--server-side", "-f", api+"/kubernetes/customresourcedefinitions.gen.yaml"); err != nil {
		return err
	}
	apply := func(file, istiodIP string) error {
		manifest, err := os.ReadFile(file)
		if err == nil {
			_, err = kubectl(strings.NewReplacer("$HUB", hub, "$TAG", tag, "$ISTIOD_IP", istiodIP).Replace(string(manifest)),
				"apply", "--server-side", "--force-conflicts", "-f", "-")
		}
		return err
	}
	if err := apply("testdata/istiod.yaml", ""); err != nil {
		return err
	}
	// There may be no cluster DNS, so ztunnel is told the Service's address.
	istiodIP, err := kubectl("", "-n", systemNamespace, "get", "service", "istiod", "-o", "jsonpath={.spec.clusterIP}")
	if err != nil {
		return err
	}
	if err := awaitRollout("deployment/istiod"); err != nil {
		return err
	}
	if err := apply("testdata/node.yaml", istiodIP); err != nil {
		return err
	}
	return awaitRollout("daemonset/istio-cni-node", "daemonset/ztunnel")
}

// setAgentEnabled changes AMBIENT_ENABLED and waits for the agents to be ready. installMesh undoes it.
func setAgentEnabled(t *testing.T, value string) {
	t.Helper()
	must(kubectl("", "-n", systemNamespace, "set", "env", "daemonset/istio-cni-node", "AMBIENT_ENABLED="+value))(t)
	check(t, awaitRollout("daemonset/istio-cni-node"))
}
