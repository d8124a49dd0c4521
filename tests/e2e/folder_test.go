//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// TestWrongCNIFolder gives the agent a folder of CNI programs that the runtime of node2 does not search. On the other
// nodes that folder is a link to the right one. Each step builds on the one before.
func TestWrongCNIFolder(t *testing.T) {
	const (
		folder      = "/opt/mizzen-e2e-cni"
		wrongFolder = "--set=values.cni.cniBinDir=" + folder
		override    = "--set=values.cni.skipBinDirCheck=true"
		reason      = "the node's folder " + folder + " has no CNI program"
	)
	ns := newNamespace(t, "ambient")
	setAgentEnabled(t, "false")
	t.Cleanup(func() {
		check(t, installMesh())
		for _, node := range nodes {
			must(onNode(node, "rm -rf %s", folder))(t)
		}
	})
	for _, node := range nodes[:len(nodes)-1] {
		must(onNode(node, "ln -s /opt/cni/bin %s", folder))(t)
	}
	// A stale copy proves nothing.
	must(onNode(node2, "mkdir %[1]s; cp /opt/cni/bin/portmap %[1]s/istio-cni", folder))(t)

	step := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}
	// breakChain leaves node2 with an entry whose program the runtime cannot find, so that a new pod cannot start.
	breakChain := func(t *testing.T, newPod func() *pod) {
		must(onNode(node2, "rm /opt/cni/bin/istio-cni"))(t)
		awaitEvent(t, newPod().UID, "FailedCreatePodSandBox", `failed to find plugin "istio-cni"`)
	}
	// useSecondFolder makes the runtime find the program in the agent's folder, as one with several folders would.
	useSecondFolder := func(t *testing.T) {
		must(onNode(node2, "ln -sf %s/istio-cni /opt/cni/bin/istio-cni", folder))(t)
		check(t, installMesh(wrongFolder, override))
	}

	step("pods go on starting, and the agent says why it is not ready", func(t *testing.T) {
		check(t, says(installMesh(wrongFolder, "--readiness-timeout=1ms"), "Node agent"))
		awaitEvent(t, types.UID(node2), "MeshFailed", reason)
		check(t,
			says(installMesh(wrongFolder, "--readiness-timeout=3s"), reason, "cni.cniBinDir", "cni.skipBinDirCheck"))
		agent := podOn(t, agents, node2)
		agent.pid = must(agent.sandboxPID())(t)
		_, err := agent.get("http://127.0.0.1:8000/readyz")
		check(t, says(err, reason))
		must(onNode(node2, "! grep -r istio-cni /etc/cni/net.d"))(t)

		outside, meshed := createPod(t, ns, "outside", node2, inMode("none")), createPod(t, ns, "late", node2)
		awaitReady(t, outside, meshed)
		awaitEvent(t, meshed.UID, "MeshRepaired", "started without the CNI plugin")
		meshed.awaitAnnotation(t, enrol.Enabled)
		meshed.remove(t, true) // Or each ztunnel that stops would drain it.
	})

	step("the override adds the entry, which then stays without it", func(t *testing.T) {
		useSecondFolder(t)
		check(t, installMesh(wrongFolder))
		must(onNode(node2, "grep -r istio-cni /etc/cni/net.d"))(t)
	})

	step("an upgrade to the right folder repairs a broken node", func(t *testing.T) {
		breakChain(t, func() *pod {
			podOn(t, ztunnels, node2).remove(t, true)
			return podOn(t, ztunnels, node2)
		})
		must(istioctl("upgrade", "-y", "--readiness-timeout", patience.String(), "--set=values.cni.cniBinDir=null"))(t)
		if daemon(t, agents, node2).Spec.HostNetwork {
			t.Error("the agent has stayed on the host's network")
		}
	})

	step("the documented commands repair a broken node", func(t *testing.T) {
		useSecondFolder(t)
		breakChain(t, func() *pod { return createPod(t, ns, "first", node2, inMode("none")) })
		manual := must(os.ReadFile(root + "/docs/reference/node-agent.md"))(t)
		commands := regexp.MustCompile(`(?s)### Repairing a node.*?\n\n(    kubectl .*?)\n\n`).FindSubmatch(manual)
		must(output(exec.Command("timeout", fmt.Sprint(patience.Seconds()), "sh", "-ec", string(commands[1]))))(t)
		check(t, nodeIsClean(node2))
		awaitReady(t, createPod(t, ns, "repaired", node2, inMode("none")))
		must(kubectl("", "-n", systemNamespace, "patch", "daemonset/istio-cni-node", "-p",
			`{"spec": {"template": {"spec": {"hostNetwork": null}}}}`))(t)
	})

	step("uninstall repairs a broken node", func(t *testing.T) {
		useSecondFolder(t)
		breakChain(t, func() *pod { return createPod(t, ns, "second", node2, inMode("none")) })
		must(istioctl("uninstall", "-y", "--readiness-timeout", patience.String()))(t)
		check(t, nodeIsClean(node2))
		awaitReady(t, createPod(t, ns, "uninstalled", node2))
	})
}

// says returns nil if failure is an error with all these parts.
func says(failure error, parts ...string) (err error) {
	for _, part := range parts {
		err = errors.Join(err, expect(failure != nil && strings.Contains(failure.Error(), part),
			"want an error with %q, got: %v", part, failure))
	}
	return err
}

// podOn returns a node's agent or ztunnel, ready or not.
func podOn(t testing.TB, selector, node string) (p *pod) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s has one pod with %s", node, selector), func() error {
		list, err := client.CoreV1().Pods(systemNamespace).
			List(t.Context(), metav1.ListOptions{LabelSelector: selector, FieldSelector: "spec.nodeName=" + node})
		if err != nil || len(list.Items) != 1 {
			return errors.Join(err, errors.New("it has none, or several"))
		}
		p = &pod{Pod: &list.Items[0]}
		return nil
	})
	return p
}
