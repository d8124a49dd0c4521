package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
)

const pluginNotFound = `failed to setup network for sandbox "1": plugin type="istio-cni" failed (add): failed to find plugin "istio-cni" in path [/elsewhere]`

// failPod makes a pod on the node "broken", with an Event as kubelet writes it. Its owner may be empty.
func (w *fixture) failPod(name, owner, reason, message string) {
	var owners string
	if owner != "" {
		owners = fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, name: %s, uid: %s, controller: true}`, owner,
			w.get("DaemonSet.apps", system+"/"+owner).GetUID())
	}
	w.create(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, ownerReferences: [%s]},
  spec: {nodeName: broken, containers: [{name: main, image: main}]}}`, name, system, owners))
	events := w.typed.CoreV1().Events(system)
	event := must(events.Create(w.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: name}, Type: corev1.EventTypeWarning, Reason: reason,
		Message: message,
		InvolvedObject: corev1.ObjectReference{
			Kind: "Pod", Namespace: system, Name: name, UID: w.get("Pod", system+"/"+name).GetUID(),
		},
	}, metav1.CreateOptions{}))(w)
	w.Cleanup(func() { w.check(events.Delete(context.Background(), event.Name, metav1.DeleteOptions{})) })
}

func TestOnlyABrokenChainPutsTheAgentFirst(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	// A pod that the plugin holds back, another plugin's failure, and a failure that has passed.
	w.failPod("waypoint-a", "", "FailedCreatePodSandBox",
		`plugin type="istio-cni" failed (add): pod istio-system/waypoint-a has to wait`)
	w.failPod("istio-cni-node-a", "istio-cni-node", "FailedCreatePodSandBox",
		`pod istio-cni-node-a: plugin type="bridge" failed (add)`)
	w.failPod("ztunnel-a", "ztunnel", "FailedCreatePodSandBox", pluginNotFound)
	pods := w.typed.CoreV1().Pods(system)
	started := must(pods.Get(t.Context(), "ztunnel-a", metav1.GetOptions{}))(t)
	started.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue},
	}
	must(pods.UpdateStatus(t.Context(), started, metav1.UpdateOptions{}))(t)
	if plan := w.do("upgrade", "tag=2"); strings.Contains(w.progress(), "Repair") || len(plan.Warnings) > 0 {
		t.Errorf("warnings %q, and progress:\n%s", plan.Warnings, w.progress())
	}

	w.failPod("ztunnel-b", "ztunnel", "FailedCreatePodSandBox", pluginNotFound)
	w.events = nil
	wantText(t, strings.Join(w.do("upgrade", "tag=3").Warnings, "\n"), "Node broken: the container runtime cannot run",
		"in path [/elsewhere]")
	if repair := slices.Index(w.events, "finished Repair of nodes: true"); repair < 0 ||
		repair > slices.Index(w.events, "finished Control plane: true") {
		t.Error(w.progress())
	}
}

func TestARescueLastsUntilTheNextApply(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	before := w.state()[agent]
	w.failPod("ztunnel-a", "ztunnel", "FailedCreatePodSandBox", pluginNotFound)
	w.failPod("istio-cni-node-a", "istio-cni-node", "FailedKillPod",
		"error killing pod: "+fmt.Sprintf("%q", pluginNotFound))
	r := &run{Installer: w.installer()}
	set := w.get("DaemonSet.apps", system+"/istio-cni-node")
	w.check(r.rescue(t.Context(), cluster.RefOf(set), w.Warn))
	if !podSpec(w.get("DaemonSet.apps", system+"/istio-cni-node")).HostNetwork ||
		w.get("Pod", system+"/istio-cni-node-a") != nil || w.get("Pod", system+"/ztunnel-a") == nil {
		t.Error("want the agent on the host's network, and its stuck pod alone deleted")
	}
	w.do("upgrade")
	same(t, "the agent", before, w.state()[agent])
}
