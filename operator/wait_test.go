package operator

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/operator/internal/cluster"
)

func TestNodeThatIsDownHoldsUpOnlyARelease(t *testing.T) {
	w := newWorld(t)
	w.do("install")
	w.create(`{apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {},
  metadata: {name: agent, namespace: istio-system, labels: {k8s-app: istio-cni-node, controller-revision-hash: new}}}`)
	for node, ready := range map[string]corev1.ConditionStatus{"up": corev1.ConditionTrue, "down": corev1.ConditionUnknown} {
		w.create(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {conditions: [{type: Ready, status: %q}]}}`, node, ready))
		w.create(fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {nodeName: %[1]s, containers: [{name: a, image: a}]},
  metadata: {name: agent-%[1]s, namespace: istio-system, labels: {k8s-app: istio-cni-node, controller-revision-hash: new}}}`, node))
		patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, ready)
		must(w.typed.CoreV1().Pods(system).Patch(t.Context(), "agent-"+node, types.MergePatchType, patch, metav1.PatchOptions{}, "status"))(t)
	}
	set := must(w.typed.AppsV1().DaemonSets(system).Get(t.Context(), "istio-cni-node", metav1.GetOptions{}))(t)
	set.Status = appsv1.DaemonSetStatus{
		ObservedGeneration: set.Generation, DesiredNumberScheduled: 2, CurrentNumberScheduled: 2, UpdatedNumberScheduled: 2, NumberReady: 1, NumberAvailable: 1,
	}
	must(w.typed.AppsV1().DaemonSets(system).UpdateStatus(t.Context(), set, metav1.UpdateOptions{}))(t)

	w.stuck = []string{"istio-cni-node"}
	w.do("install")
	wantText(t, w.progress(), "warning DaemonSet istio-system/istio-cni-node is not ready on nodes that are down: down")

	// It is given long enough to have looked at the pods.
	strict := cluster.Wait{Timeout: 4 * time.Second, EveryNode: true, Progress: func(string) {}}
	wantError(t, w.installer().client.Ready(t.Context(), daemon{set}.ref(), strict), "1 of 2 pods are ready", "pod agent-down on down")
}
