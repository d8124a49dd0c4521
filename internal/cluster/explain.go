package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

// logLines is how much of a failing container's log an error quotes.
const logLines = 5

// firstUnready prefers a pod that should be starting to one that is stopping.
func firstUnready(pods []corev1.Pod) *corev1.Pod {
	var stopping *corev1.Pod
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.DeletionTimestamp != nil:
			stopping = cmp.Or(stopping, pod)
		case !connect.IsReady(pod):
			return pod
		}
	}
	return stopping
}

// podState says, from its status alone, why a pod is not ready.
func podState(pod *corev1.Pod) string {
	name := "pod " + pod.Name
	if pod.Spec.NodeName != "" {
		name += " on " + pod.Spec.NodeName
	}
	if pod.DeletionTimestamp != nil {
		return name + " is stopping"
	}
	if container := TroubledContainer(pod); container != nil && container.State.Running != nil {
		return name + " is running and not ready"
	}
	return clauses(name, PodFault(pod))
}

// PodFault says, from its status alone, why a pod that is not stopping is not ready.
func PodFault(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return clauses(condition.Reason, condition.Message)
		}
	}
	container := TroubledContainer(pod)
	switch {
	case container == nil:
		return clauses(string(pod.Status.Phase), pod.Status.Reason, pod.Status.Message)
	case container.State.Running != nil:
		return "it fails its readiness probe"
	}
	if ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated); ended != nil {
		return Exit(container.Name, ended, ended.Message)
	}
	waiting := cmp.Or(container.State.Waiting, &corev1.ContainerStateWaiting{})
	return clauses(waiting.Reason, waiting.Message)
}

// Exit says how a container ended, followed by the container's own message.
func Exit(container string, ended *corev1.ContainerStateTerminated, message string) string {
	return clauses(fmt.Sprintf("%s exited with status %d", container, ended.ExitCode), ended.Reason, message)
}

// TroubledContainer returns the first container that is not ready, or nil.
func TroubledContainer(pod *corev1.Pod) *corev1.ContainerStatus {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return !s.Ready }); i >= 0 {
		return &statuses[i]
	}
	return nil
}

func clauses(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// explain gathers what the cluster says of a workload that is not ready. What cannot be read is left out, since the
// failure that it would explain matters more.
func (c *Client) explain(ctx context.Context, workload *unstructured.Unstructured) []string {
	pods, _ := c.pods(ctx, workload)
	pod := firstUnready(pods)
	if pod == nil {
		lines := c.lastWarning(ctx, workload.GetNamespace(), workload.GetUID())
		if deployment, err := As[appsv1.Deployment](workload); err == nil {
			for _, condition := range deployment.Status.Conditions {
				if condition.Type == appsv1.DeploymentReplicaFailure {
					lines = append(lines, clauses(condition.Reason, condition.Message))
				}
			}
		}
		return lines
	}
	lines := append([]string{podState(pod)}, c.lastWarning(ctx, pod.Namespace, pod.UID)...)
	if container := TroubledContainer(pod); container != nil && hasRun(container) {
		options := &corev1.PodLogOptions{Container: container.Name, TailLines: new(int64(logLines))}
		if log, err := c.Typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx); err == nil {
			for line := range strings.Lines(string(log)) {
				lines = append(lines, "log: "+strings.TrimSpace(line))
			}
		}
	}
	return lines
}

func (c *Client) lastWarning(ctx context.Context, namespace string, uid types.UID) []string {
	events, err := c.Typed.CoreV1().Events(namespace).
		List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(uid)})
	if err != nil || len(events.Items) == 0 {
		return nil
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		return a.LastTimestamp.Compare(b.LastTimestamp.Time)
	})
	return []string{clauses("event", last.Reason, last.Message)}
}

func hasRun(container *corev1.ContainerStatus) bool {
	return container.State.Waiting == nil || container.LastTerminationState.Terminated != nil
}

// NeverRan reports whether it is certain that no container of a DaemonSet has started: it is as it was created, and its
// pods all still wait.
func (c *Client) NeverRan(ctx context.Context, set *unstructured.Unstructured) (bool, error) {
	if set.GetGeneration() > 1 || tree.Get[int64](set.Object, "status", "numberReady") > 0 {
		return false, nil
	}
	pods, err := c.pods(ctx, set)
	for _, pod := range pods {
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
			return hasRun(&s)
		}) {
			return false, nil
		}
	}
	return err == nil, err
}
