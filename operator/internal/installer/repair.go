package installer

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/operator/internal/precheck"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// A runtime that cannot run the plugin neither starts nor stops any pod of the pod network, and the agent is one. On
// the host's network it needs no plugin, and can put the program in the right folder or take the entry out.

// rescueInterval spaces the lists of Events during a rollout.
const rescueInterval = time.Second

// hasBrokenChain reports whether one of the mesh's pods in these namespaces shows that its node is in that state. If
// that cannot be read, the run goes on as usual.
func (r *run) hasBrokenChain(ctx context.Context, namespaces ...string) bool {
	return slices.ContainsFunc(slices.Compact(slices.Sorted(slices.Values(namespaces))), func(namespace string) bool {
		stuck, _ := precheck.StuckPods(ctx, r.client, namespace)
		return len(stuck) > 0
	})
}

// repairStages puts the agent first if a node is broken, since the control plane could not start there. The agent's
// usual stage follows, and takes it off the host's network again.
func (r *run) repairStages(ctx context.Context) []stage {
	steps := slices.DeleteFunc(slices.Clone(r.plan.writes), func(s *step) bool { return s.component != spec.CNI })
	agent := slices.IndexFunc(steps, func(s *step) bool { return s.ref.Kind == "DaemonSet" })
	if agent < 0 || r.plan.Releases { // A release repairs the nodes itself.
		return nil
	}
	namespaces := []string{r.plan.intent.namespace}
	for _, write := range r.plan.writes {
		if write.ref.Kind == "DaemonSet" {
			namespaces = append(namespaces, write.ref.Namespace)
		}
	}
	if !r.hasBrokenChain(ctx, namespaces...) {
		return nil
	}
	return []stage{{"Repair of nodes", func(ctx context.Context, wait cluster.Wait) error {
		return r.install(ctx, steps, r.withRescue(ctx, steps[agent].ref, wait))
	}}}
}

// withRescue returns a wait for the agent's rollout that, between its polls, helps the rollout past broken nodes.
func (r *run) withRescue(ctx context.Context, agent cluster.Ref, wait cluster.Wait) cluster.Wait {
	report := wait.Progress
	var last time.Time
	var failure error
	wait.Progress = func(awaited string) {
		if time.Since(last) > rescueInterval {
			last, failure = time.Now(), r.rescue(ctx, agent, wait.Warn)
		}
		if failure != nil {
			awaited += "; cannot repair nodes: " + failure.Error()
		}
		report(awaited)
	}
	return wait
}

// rescue moves the agent to the host's network if any of its pods is stuck, and deletes those pods by force, as their
// replacements would wait for them for ever. None of them has a running container.
func (r *run) rescue(ctx context.Context, agent cluster.Ref, warn func(string)) error {
	stuck, err := precheck.StuckPods(ctx, r.client, agent.Namespace)
	if len(stuck) == 0 {
		return err
	}
	sets := r.client.Typed.AppsV1().DaemonSets(agent.Namespace)
	set, err := sets.Get(ctx, agent.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, pod := range stuck {
		if !metav1.IsControlledBy(pod.Pod, set) {
			continue
		}
		if !set.Spec.Template.Spec.HostNetwork {
			warn("the container runtime of node " + pod.Spec.NodeName +
				" cannot run the CNI plugin, so the agents run on the host's network to repair it")
			if set, err = r.moveToHostNetwork(ctx, set); err != nil {
				return err
			}
		}
		options := metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		}
		if err := r.client.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options); err != nil {
			return err
		}
	}
	return nil
}

// moveToHostNetwork adds the field to those that the installer has applied, so that its next apply removes it.
func (r *run) moveToHostNetwork(ctx context.Context, set *appsv1.DaemonSet) (*appsv1.DaemonSet, error) {
	applied, err := appsv1ac.ExtractDaemonSet(set, cluster.FieldManager)
	if err != nil {
		return nil, err
	}
	if applied.Spec == nil || applied.Spec.Template == nil || applied.Spec.Template.Spec == nil {
		return nil, errors.New("istioctl did not apply the agent's DaemonSet")
	}
	applied.Spec.Template.Spec.WithHostNetwork(true)
	return r.client.Typed.AppsV1().DaemonSets(set.Namespace).
		Apply(ctx, applied, metav1.ApplyOptions{FieldManager: cluster.FieldManager, Force: true})
}
