package health

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// This file checks the gateways that users deploy, and that no Gateway of the Gateway API names.

// isUsersGateway reports whether a pod comes from a gateway chart or component, or was written to do the same. It is
// false for one that is stopping.
func isUsersGateway(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && (proxypod.IsGateway(pod.Labels, pod.Annotations) ||
		proxypod.RunsGateway(&pod.Spec) && pod.Labels[config.LabelGatewayName] == "")
}

// usersGateways counts the pods of each workload. Those that have missed injection are reported for that.
func (r *results) usersGateways(o *Observation) {
	named, byWorkload := map[*corev1.Pod]bool{}, map[string][]*corev1.Pod{}
	for _, g := range o.Gateways {
		for _, pod := range g.Pods {
			named[pod] = true
		}
	}
	for pod := range o.gatewayPods() {
		if !named[pod] {
			described, _ := model.NewPod(pod) // Only its addresses can be at fault.
			subject := cmp.Or(described.Owner, pod.Name) + "." + pod.Namespace
			byWorkload[subject] = append(byWorkload[subject], pod)
		}
	}
	for subject, pods := range byWorkload {
		if !slices.ContainsFunc(pods, connect.IsReady) {
			r.add(Failure, checkGateways, subject, "see kubectl describe for its pods",
				"a gateway has no ready pod, so its clients get no answer")
		} else if len(pods) == 1 {
			r.add(Warning, checkGateways, subject,
				"run at least 2 replicas, or raise its autoscaler's minReplicas to 2",
				"a gateway has only one pod, so its clients get no answer while that pod is down")
		}
	}
}
