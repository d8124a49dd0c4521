package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// longestRedial is ztunnel's longest pause between attempts to reach the agent, and a little more.
	longestRedial = 17 * time.Second
	// rejoinTimeout adds the time that kubelet may take to see it ready. A ztunnel that is still unready by then has
	// some other fault.
	rejoinTimeout = time.Minute
)

// Rejoined waits until the pods of ztunnel's DaemonSet have found the agents that have lately restarted. A ztunnel
// without its agent goes on carrying traffic, but is unready, and a rollout stops an unready pod before its successor
// has started.
func (c *Client) Rejoined(ctx context.Context, ztunnel *unstructured.Unstructured, wait Wait) error {
	began := time.Now()
	var awaited string
	var looked time.Time
	return wait.Until(ctx, func(ctx context.Context) (string, error) {
		if awaited != "" && time.Since(looked) < time.Second { // Each list is large: a pod for each node.
			return awaited, nil
		}
		looked = time.Now()
		agents, err := c.Typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=istio-cni-node"})
		if err != nil {
			return "", fmt.Errorf("list the node agents: %w", err)
		}
		ages := map[string]time.Duration{}
		for n := range agents.Items {
			if since, ready := readySince(&agents.Items[n]); ready {
				// A node's clock may be ahead.
				ages[agents.Items[n].Spec.NodeName] = max(time.Since(since), time.Since(began))
			}
		}
		pods, err := c.pods(ctx, ztunnel)
		for n := range pods {
			pod := &pods[n]
			age, served := ages[pod.Spec.NodeName]
			running := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
				return s.State.Running != nil
			})
			if !served || age > rejoinTimeout || !running || pod.DeletionTimestamp != nil {
				continue
			}
			// Its status can say ready for a while after it has lost the agent.
			if _, ready := readySince(pod); !ready || age < longestRedial && !c.saysReady(ctx, pod) {
				awaited = pod.Name + " has not connected to its node's new agent yet"
				return awaited, nil
			}
		}
		return "", err
	})
}

func readySince(pod *corev1.Pod) (time.Time, bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.LastTransitionTime.Time, condition.Status == corev1.ConditionTrue
		}
	}
	return time.Time{}, false
}

// saysReady asks ztunnel itself. Where the API server cannot reach pods, the wait is only longer.
func (c *Client) saysReady(ctx context.Context, pod *corev1.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := c.Typed.CoreV1().Pods(pod.Namespace).ProxyGet("http", pod.Name, "15021", "/healthz/ready", nil).DoRaw(ctx)
	return err == nil
}
