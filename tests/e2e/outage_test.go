//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// cutAPI takes the API server away from a node's pods and plugin, which reach it by its Service. kubelet keeps it, so
// it can still be given pods.
func cutAPI(t *testing.T, node string) (restore func()) {
	t.Helper()
	ip := must(client.CoreV1().Services("default").
		Get(t.Context(), "kubernetes", metav1.GetOptions{}))(t).Spec.ClusterIP
	must(onNode(node, `nft 'table ip outage {
		chain pods { type filter hook forward priority 0; ct original ip daddr %[1]s drop; }
		chain node { type filter hook output priority 0; ct original ip daddr %[1]s meta l4proto tcp reject with tcp reset; }
	}'`, ip))(t)
	restore = func() { must(onNode(node, "nft add table ip outage; nft delete table ip outage"))(t) }
	t.Cleanup(restore)
	return restore
}

// waits checks that the plugin has held each pod back, for a reason that contains why.
func waits(t *testing.T, why string, pods ...*pod) {
	t.Helper()
	for _, p := range pods {
		awaitEvent(t, p.UID, "FailedCreatePodSandBox", why)
		if check(t, p.refresh()); p.Status.Phase != corev1.PodPending {
			t.Errorf("%s is %s", p.Name, p.Status.Phase)
		}
		t.Logf("%s waits: %s", p.Name, why)
	}
}

func TestOutages(t *testing.T) {
	ns := newNamespace(t, "ambient")
	pair := func(t *testing.T, name, node string) (mesh, other *pod) {
		return createPod(t, ns, name+"-mesh", node), createPod(t, ns, name+"-other", node, inMode("none"))
	}
	captured := func(t *testing.T, want bool, p *pod) {
		t.Helper()
		if left := must(p.leftovers())(t); (left != "") != want {
			t.Errorf("%s should be captured: %t; it has:\n%s", p.Name, want, left)
		}
	}

	t.Run("no ztunnel", func(t *testing.T) {
		t.Parallel()
		restart := stopDaemon(t, ztunnels, node1)
		mesh, other := pair(t, "no-ztunnel", node1)
		awaitReady(t, other)
		waits(t, "no ztunnel is connected", mesh)
		restart()
		awaitReady(t, mesh)
		captured(t, true, mesh)
		captured(t, false, other)
	})

	t.Run("the API server, then the agent too, then only the agent", func(t *testing.T) {
		t.Parallel()
		seenMesh, seenOther := pair(t, "seen", node2)
		awaitReady(t, seenMesh, seenOther)
		captured(t, true, seenMesh)
		captured(t, false, seenOther)

		restoreAPI := cutAPI(t, node2)
		unseenMesh, unseenOther := pair(t, "unseen", node2)
		seenMesh.rebuildSandbox(t)
		seenOther.rebuildSandbox(t)
		captured(t, true, seenMesh)
		captured(t, false, seenOther)
		waits(t, "the node agent has not seen the pod", unseenMesh, unseenOther)

		restartAgent := stopDaemon(t, agents, node2)
		excluded := createPod(t, "kube-system", ns, node2)
		t.Cleanup(func() { excluded.remove(t, true) })
		bothMesh, bothOther := pair(t, "both-down", node2)
		awaitReady(t, excluded)
		waits(t, "the API server cannot say", bothMesh, bothOther)

		restoreAPI()
		mesh, other := pair(t, "agent-down", node2)
		awaitReady(t, other)
		waits(t, "the pod is in the mesh", mesh)

		restartAgent()
		for _, p := range []*pod{unseenMesh, bothMesh, mesh} {
			awaitReady(t, p)
			p.awaitAnnotation(t, enrol.Enabled)
			captured(t, true, p)
		}
		awaitReady(t, unseenOther, bothOther)
		awaitAgreement(t, node2)
	})
}
