package precheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// StuckPod is one of the mesh's own pods that cannot start or stop, because its node's runtime cannot run the plugin.
type StuckPod struct {
	*corev1.Pod
	// Cause is the runtime's error.
	Cause string
}

// StuckPods finds them in a namespace, by kubelet's Events. The plugin lets these pods pass whatever the mesh's state,
// so an error that names it means that the node's chain of CNI plugins is broken for every pod.
func StuckPods(ctx context.Context, client *cluster.Client, namespace string) ([]StuckPod, error) {
	core, own := client.Typed.CoreV1(), enrol.Rule{MeshNamespaces: []string{namespace}}
	events, err := core.Events(namespace).
		List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.kind=Pod"})
	if err != nil {
		return nil, fmt.Errorf("list the events in %s: %w", namespace, err)
	}
	failures := slices.DeleteFunc(events.Items, func(event corev1.Event) bool {
		_, isOwn := own.Exempts(namespace, event.InvolvedObject.Name)
		return !isOwn || !strings.Contains(strings.ReplaceAll(event.Message, `\`, ""), `plugin type="istio-cni"`)
	})
	if len(failures) == 0 {
		return nil, nil
	}
	pods, err := core.Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the pods in %s: %w", namespace, err)
	}
	var stuck []StuckPod
	for n := range pods.Items {
		pod := &pods.Items[n]
		// An Event stays after its cause has gone, so it counts only while the pod is still at that step.
		atStep := map[string]bool{
			"FailedCreatePodSandBox": !hasSandbox(pod),
			"FailedKillPod":          pod.DeletionTimestamp != nil || !connect.IsReady(pod),
		}
		if i := slices.IndexFunc(failures, func(event corev1.Event) bool {
			return event.InvolvedObject.UID == pod.UID && atStep[event.Reason]
		}); i >= 0 {
			stuck = append(stuck, StuckPod{pod, failures[i].Message})
		}
	}
	return stuck, nil
}

func hasSandbox(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
	})
}

func brokenChains(namespace string) check {
	return func(ctx context.Context, client *cluster.Client) ([]installapi.Finding, error) {
		stuck, err := StuckPods(ctx, client, namespace)
		if len(stuck) == 0 {
			return nil, err
		}
		return []installapi.Finding{newFinding(installapi.Error, "Node "+stuck[0].Spec.NodeName,
			"the container runtime cannot run the mesh's CNI plugin, so no new pod starts on this node. To repair "+
				"every such node, upgrade with the right values.cni.cniBinDir, or uninstall. The runtime "+
				"says: "+stuck[0].Cause)}, nil
	}
}
