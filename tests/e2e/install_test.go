//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// tools/e2e-prepare puts these in place.
var (
	// unpacked is the release archive.
	unpacked = absolute(root + "/out/e2e/unpacked")
	// cloned is the istioctl that `go install` made from a clone of the last commit.
	cloned = absolute(root + "/out/e2e/cloned/istioctl")

	released = unpacked + "/bin/istioctl"
)

func absolute(path string) string {
	path, err := filepath.Abs(path)
	if err != nil {
		panic(err)
	}
	return path
}

// outside returns a command that runs where it can find nothing of the checkout.
func outside(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir = os.TempDir()
	return command
}

func istioctl(args ...string) (string, error) { return output(outside(released, args...)) }

// installMesh installs the mesh, or puts back what a test has changed, and waits until it is ready.
func installMesh(flags ...string) error {
	_, err := istioctl(append([]string{
		"install", "-y", "--readiness-timeout", patience.String(),
		"-f", absolute("testdata/mesh.yaml"), "--set", "values.ztunnel.image=" + hub + "/ztunnel:" + tag,
	}, flags...)...)
	return err
}

// setAgentEnabled changes AMBIENT_ENABLED and waits for the agents to be ready. installMesh undoes it.
func setAgentEnabled(t *testing.T, value string) {
	t.Helper()
	must(kubectl("", "-n", systemNamespace, "set", "env", "daemonset/istio-cni-node", "AMBIENT_ENABLED="+value))(t)
	check(t, awaitRollout("daemonset/istio-cni-node"))
}
