package installer

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
)

func TestNodeThatIsDownHoldsUpOnlyARelease(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	w.create(`{apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {},
  metadata: {name: agent, namespace: istio-system, labels: {k8s-app: istio-cni-node, controller-revision-hash: new}}}`)
	for node, ready := range map[string]corev1.ConditionStatus{
		"up": corev1.ConditionTrue, "down": corev1.ConditionUnknown,
	} {
		w.create(
			fmt.Sprintf(
				`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {conditions: [{type: Ready, status: %q}]}}`,
				node, ready))
		w.create(fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {nodeName: %[1]s, containers: [{name: a, image: a}]},
  metadata: {name: agent-%[1]s, namespace: istio-system, labels: {k8s-app: istio-cni-node, controller-revision-hash: new}}}`, node))
		patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, ready)
		must(w.typed.CoreV1().Pods(system).
			Patch(t.Context(), "agent-"+node, types.MergePatchType, patch, metav1.PatchOptions{}, "status"))(t)
	}
	set := must(w.typed.AppsV1().DaemonSets(system).Get(t.Context(), "istio-cni-node", metav1.GetOptions{}))(t)
	set.Status = appsv1.DaemonSetStatus{
		ObservedGeneration: set.Generation, DesiredNumberScheduled: 2, CurrentNumberScheduled: 2,
		UpdatedNumberScheduled: 2, NumberReady: 1, NumberAvailable: 1,
	}
	must(w.typed.AppsV1().DaemonSets(system).UpdateStatus(t.Context(), set, metav1.UpdateOptions{}))(t)

	w.stuck = []string{"istio-cni-node"}
	w.do("install")
	wantText(t, w.progress(), "warning DaemonSet istio-system/istio-cni-node is not ready on nodes that are down: down")

	// It is given long enough to have looked at the pods.
	strict := cluster.Wait{Timeout: 4 * time.Second, EveryNode: true, Progress: func(string) {}}
	wantError(t, w.installer().client.Ready(t.Context(), daemon{set}.ref(), strict), "1 of 2 pods are ready",
		"pod agent-down on down")
}

// Kubernetes would stop the unready ztunnel, which still carries traffic, before its successor had started.
func TestZtunnelsRolloutWaitsUntilItHasFoundTheNewAgent(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	readyAt := func(status corev1.ConditionStatus, ago time.Duration) corev1.PodStatus {
		return corev1.PodStatus{
			Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.NewTime(time.Now().Add(-ago))},
			},
			ContainerStatuses: []corev1.ContainerStatus{
				{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
			},
		}
	}
	w.putPod(system, "ztunnel-a", map[string]string{"app": "ztunnel"}, readyAt(corev1.ConditionFalse, 0))
	w.putPod(system, "agent-a", map[string]string{"k8s-app": "istio-cni-node"},
		readyAt(corev1.ConditionTrue, 20*time.Second))
	before := w.get("DaemonSet.apps", "istio-system/ztunnel").GetGeneration()
	w.timeout = 0
	_, err := w.try("upgrade", "values.ztunnel.logLevel=debug")
	wantError(t, err, "ztunnel-a has not connected to its node's new agent")
	same(t, "ztunnel's generation", before, w.get("DaemonSet.apps", "istio-system/ztunnel").GetGeneration())

	// One that stays unready has another fault, which the rollout may be meant to fix.
	w.check(w.typed.CoreV1().Pods(system).Delete(t.Context(), "agent-a", metav1.DeleteOptions{}))
	w.putPod(system, "agent-a", map[string]string{"k8s-app": "istio-cni-node"},
		readyAt(corev1.ConditionTrue, time.Hour))
	w.do("upgrade", "values.ztunnel.logLevel=debug")
}
