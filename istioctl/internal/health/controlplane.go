package health

import (
	"context"
	"net/http"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
)

func isReplica(pod *corev1.Pod) bool { return pod.Labels["app"] == "istiod" }

// ask reads the replica's metrics and, if they count any problems, what those are.
func (replica *Replica) ask(ctx context.Context, c *connect.Cluster) error {
	body, err := c.HTTP(ctx, replica.Pod, portMonitoring, http.MethodGet, "/metrics")
	if err == nil {
		replica.Metrics, err = gauges(body)
	}
	if err != nil || replica.Metrics[metricProblems] == 0 {
		return err
	}
	body, err = c.HTTP(ctx, replica.Pod, portMonitoring, http.MethodGet, "/problems")
	if err != nil { // An earlier release has no such route.
		body = []byte("the cause is in its log")
	}
	replica.Problems = condense(string(body))
	return nil
}

// planeDeployments is asked only when the control plane has no pod, to say why.
func planeDeployments(ctx context.Context, c *connect.Cluster) ([]appsv1.Deployment, error) {
	list, err := c.Client.AppsV1().Deployments(c.System).List(ctx, metav1.ListOptions{LabelSelector: "app=istiod"})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (r *results) controlPlane(o *Observation) {
	ready := 0
	for _, replica := range o.Replicas {
		if connect.IsReady(replica.Pod) {
			ready++
		}
	}
	unready := Warning
	if ready == 0 {
		unready = Failure
		r.add(Failure, checkPlane, "", "", "no replica is ready, so proxies get no configuration and no certificates")
	}
	if len(o.Replicas) == 0 {
		r.noReplicas(o)
	}
	for _, replica := range o.Replicas {
		connected, reports := replica.Metrics[metricConnected]
		switch pod := replica.Pod; {
		case !connect.IsReady(pod):
			r.unready(o, unready, checkPlane, pod.Name, "a replica", pod)
		case replica.Error != nil:
			r.add(Failure, checkPlane, pod.Name, fixForwarding, "cannot reach a replica: %v", cause(replica.Error))
		case reports && connected == 0:
			r.add(Failure, checkPlane, pod.Name, remedy("Kubernetes API server", pod),
				"a replica has lost the API server, and serves the last configuration that it read")
		default:
			for _, problem := range replica.Problems {
				r.add(Failure, checkPlane, pod.Name, remedy(problem, pod),
					"a replica is ready, but reports a fault: %s", problem)
			}
		}
	}
	r.okIfEmpty(checkPlane, "%d of %d replicas are ready", ready, len(o.Replicas))
}

func (r *results) noReplicas(o *Observation) {
	if o.DeploymentsError != nil {
		r.add(Failure, checkPlane, "", "this needs the right to list Deployments",
			"there is no istiod pod in namespace %s, and its Deployment cannot be read: %v", o.System,
			o.DeploymentsError)
	} else if len(o.Deployments) == 0 {
		r.add(Failure, checkPlane, "", "run istioctl install, or name the right namespace with --istioNamespace",
			"there is no istiod Deployment in namespace %s", o.System)
	}
	for _, d := range o.Deployments {
		where := " -n " + d.Namespace + " " + d.Name
		i := slices.IndexFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
		})
		switch {
		case d.Spec.Replicas != nil && *d.Spec.Replicas == 0:
			r.add(Failure, checkPlane, d.Name, "kubectl scale deployment"+where+" --replicas=1",
				"the Deployment is scaled to 0")
		case i >= 0:
			r.add(Failure, checkPlane, d.Name, "change the quota or the admission rule that the message names",
				"the Deployment cannot create pods: %s", d.Status.Conditions[i].Message)
		default:
			r.add(Failure, checkPlane, d.Name, "see kubectl describe deployment"+where, "the Deployment has no pods")
		}
	}
}
