package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

const (
	pollInterval = 250 * time.Millisecond
	// podInterval spaces the lists of pods, of which a DaemonSet has one for each node.
	podInterval = 3 * time.Second
	// requestTimeout bounds one look at the cluster, which may be a list of all its pods.
	requestTimeout = time.Minute
)

// Wait says how to wait for an object.
type Wait struct {
	Timeout time.Duration
	// EveryNode makes a DaemonSet ready when it is on all its nodes, even if some are down or there are none.
	EveryNode bool
	// Progress is told what is still awaited, and Warn what was given up on.
	Progress, Warn func(string)
}

// Until polls until check finds nothing more to wait for. An error from check may be transient, so polling goes on.
func (w Wait) Until(ctx context.Context, check func(context.Context) (awaited string, err error)) error {
	for deadline := time.Now().Add(w.Timeout); ; {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		awaited, err := check(attempt)
		cancel()
		switch {
		case err == nil && awaited == "":
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			awaited = err.Error()
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up after %s: %s", w.Timeout, awaited)
		}
		w.Progress(awaited)
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Ready waits until a CRD is served or a workload has rolled out. Other kinds are ready at once. If a workload does
// not get there, the error has its pod's own reason.
func (c *Client) Ready(ctx context.Context, ref Ref, wait Wait) error {
	judge, known := readinessChecks[ref.Kind]
	if !known {
		return nil
	}
	var (
		live    *unstructured.Unstructured
		trouble string
		looked  = time.Now()
	)
	err := wait.Until(ctx, func(ctx context.Context) (string, error) {
		object, err := c.Get(ctx, ref)
		if err != nil || object == nil {
			return ref.String() + " is gone", err
		}
		live = object
		awaited, err := judge(live)
		if err != nil || awaited == "" || awaited == noNodes && wait.EveryNode {
			return "", err
		}
		if !ref.IsCRD() && time.Since(looked) > podInterval {
			looked = time.Now()
			pods, err := c.pods(ctx, live)
			if err != nil {
				return "", err
			}
			if ref.Kind == "DaemonSet" && !wait.EveryNode {
				if down, err := c.onlyDownNodes(ctx, live, pods); err != nil {
					return "", err
				} else if len(down) > 0 {
					wait.Warn(fmt.Sprintf("%s is not ready on nodes that are down: %s", ref, strings.Join(down, ", ")))
					return "", nil
				}
			}
			trouble = ""
			if firstUnready(pods) != nil {
				trouble = "; " + podState(firstUnready(pods))
			}
		}
		return ref.String() + ": " + awaited + trouble, nil
	})
	if err == nil || ctx.Err() != nil || live == nil || ref.IsCRD() {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	summary := strings.TrimSuffix(err.Error(), trouble)
	return errors.Join(errors.New(summary), printable.Errors("  ", c.explain(ctx, live)))
}

const noNodes = "it selects no node"

// readinessChecks say, by kind, what an object still lacks.
var readinessChecks = map[string]func(*unstructured.Unstructured) (string, error){
	"CustomResourceDefinition": typedCheck(func(crd *apiextensionsv1.CustomResourceDefinition) string {
		for _, condition := range crd.Status.Conditions {
			if condition.Type == apiextensionsv1.Established && condition.Status == apiextensionsv1.ConditionTrue {
				return ""
			}
		}
		return "not served yet"
	}),
	"Deployment": typedCheck(func(d *appsv1.Deployment) string {
		status, wanted := d.Status, *d.Spec.Replicas
		return rollout(status.ObservedGeneration >= d.Generation, wanted, status.UpdatedReplicas,
			status.AvailableReplicas, status.Replicas)
	}),
	"DaemonSet": typedCheck(func(d *appsv1.DaemonSet) string {
		status, wanted := d.Status, d.Status.DesiredNumberScheduled
		observed := status.ObservedGeneration >= d.Generation
		if observed && wanted == 0 {
			return noNodes
		}
		if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			status.UpdatedNumberScheduled = wanted
		}
		return rollout(observed, wanted, status.UpdatedNumberScheduled, status.NumberAvailable,
			status.UpdatedNumberScheduled)
	}),
}

func typedCheck[T any](judge func(*T) string) func(*unstructured.Unstructured) (string, error) {
	return func(object *unstructured.Unstructured) (string, error) {
		typed, err := As[T](object)
		if err != nil {
			return "", err
		}
		return judge(typed), nil
	}
}

func rollout(observed bool, wanted, updated, available, total int32) string {
	switch {
	case !observed:
		return "waiting for Kubernetes to start it"
	case updated < wanted:
		return fmt.Sprintf("%d of %d pods are up to date", updated, wanted)
	case total > updated:
		return "the old pods stay until the new are ready"
	case available < wanted:
		return fmt.Sprintf("%d of %d pods are ready", available, wanted)
	}
	return ""
}

// onlyDownNodes returns the nodes that are down, if a DaemonSet has rolled out on all the others.
func (c *Client) onlyDownNodes(
	ctx context.Context, object *unstructured.Unstructured, pods []corev1.Pod,
) ([]string, error) {
	set, err := As[appsv1.DaemonSet](object)
	if err != nil || set.Status.ObservedGeneration < set.Generation ||
		set.Status.CurrentNumberScheduled < set.Status.DesiredNumberScheduled {
		return nil, err
	}
	down, err := c.downNodes(ctx)
	if err != nil || len(down) == 0 {
		return nil, err
	}
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)}
	revisions, err := c.Typed.AppsV1().ControllerRevisions(set.Namespace).List(ctx, options)
	if err != nil || len(revisions.Items) == 0 {
		return nil, err
	}
	newest := slices.MaxFunc(revisions.Items, func(a, b appsv1.ControllerRevision) int {
		return cmp.Compare(a.Revision, b.Revision)
	})
	var excused []string
	for _, pod := range pods {
		current := pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] ==
			newest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
		if node := nodeOf(&pod); down[node] {
			excused = append(excused, node)
		} else if !current || !connect.IsReady(&pod) {
			return nil, nil
		}
	}
	if len(excused) == len(pods) {
		return nil, nil
	}
	slices.Sort(excused)
	return slices.Compact(excused), nil
}

// nodeOf returns the node of a DaemonSet's pod, which names it in its affinity until it is scheduled.
func nodeOf(pod *corev1.Pod) string {
	if affinity := pod.Spec.Affinity; pod.Spec.NodeName == "" && affinity != nil && affinity.NodeAffinity != nil {
		if required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			for _, term := range required.NodeSelectorTerms {
				if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
					return term.MatchFields[0].Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeName
}

func (c *Client) downNodes(ctx context.Context) (map[string]bool, error) {
	nodes, err := c.Nodes(ctx)
	down := map[string]bool{}
	for _, node := range nodes {
		if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			down[node.Name] = true
		}
	}
	return down, err
}

// Nodes lists the nodes, from the API server's cache.
func (c *Client) Nodes(ctx context.Context) ([]corev1.Node, error) {
	nodes, err := c.Typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return nodes.Items, nil
}

// Gone waits until a deleted object has gone, and so have its pods on every node that is up.
func (c *Client) Gone(ctx context.Context, deleted *unstructured.Unstructured, wait Wait) error {
	ref := RefOf(deleted)
	return wait.Until(ctx, func(ctx context.Context) (string, error) {
		if live, err := c.Get(ctx, ref); err != nil || live != nil && live.GetUID() == deleted.GetUID() {
			return ref.String() + " is being deleted", err
		}
		if ref.Group != appsv1.GroupName {
			return "", nil
		}
		pods, err := c.pods(ctx, deleted)
		if err != nil || len(pods) == 0 {
			return "", err
		}
		down, err := c.downNodes(ctx)
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return down[nodeOf(&pod)] })
		if len(pods) == 0 {
			return "", err
		}
		return fmt.Sprintf("%s: %d pods are stopping", ref, len(pods)), err
	})
}

// pods lists a workload's pods, newest first.
func (c *Client) pods(ctx context.Context, workload *unstructured.Unstructured) ([]corev1.Pod, error) {
	selector, err := As[metav1.LabelSelector](&unstructured.Unstructured{
		Object: tree.Get[tree.Map](workload.Object, "spec", "selector"),
	})
	if err != nil {
		return nil, err
	}
	list, err := c.Typed.CoreV1().Pods(workload.GetNamespace()).
		List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	if err != nil {
		return nil, fmt.Errorf("list the pods of %s: %w", RefOf(workload), err)
	}
	// Two ztunnel DaemonSets have the same selector, and so may two gateways.
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		owner := cmp.Or(metav1.GetControllerOf(&pod), &metav1.OwnerReference{})
		return owner.Kind == "DaemonSet" && owner.UID != workload.GetUID() || owner.Kind == "ReplicaSet" &&
			owner.Name != workload.GetName()+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	})
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	return pods, nil
}
