package health

import (
	"cmp"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// The series that are read from the control plane.
const (
	metricConnected   = "mizzen_api_server_connected"
	metricRootExpiry  = "citadel_server_root_cert_expiry_timestamp"
	metricChainExpiry = "citadel_server_cert_chain_expiry_timestamp"
)

const (
	day = 24 * time.Hour
	// A CA's certificate is a warning, and then a failure, this long before it expires.
	expiryWarning, expiryFailure = 30 * day, 7 * day
)

// cause leaves out which pod an error is about, so that like errors merge.
func cause(err error) error { return cmp.Or(errors.Unwrap(err), err) }

func (r *results) controlPlane(o *Observation) {
	ready := 0
	for _, replica := range o.Replicas {
		if connect.IsReady(replica.Pod) {
			ready++
		}
	}
	if ready == 0 {
		r.add(Failure, checkPlane, "", "kubectl describe its pods, or istioctl install",
			"no replica is ready, so proxies get no changes and no certificates")
	}
	for _, replica := range o.Replicas {
		connected, reports := replica.Metrics[metricConnected]
		switch name := replica.Pod.Name; {
		case !connect.IsReady(replica.Pod):
			r.add(Warning, checkPlane, name, "kubectl logs says what it waits for", "a replica is not ready")
		case replica.Error != nil:
			r.add(Failure, checkPlane, name, "this needs create on pods/portforward", "a replica cannot be asked: %v",
				cause(replica.Error))
		case reports && connected == 0:
			r.add(Failure, checkPlane, name, "kubectl logs has the cause",
				"a replica has lost the API server, and serves what it last saw")
		}
	}
	r.okIfEmpty(checkPlane, "%d of %d replicas are ready", ready, len(o.Replicas))
}

func (r *results) certificates(o *Observation) {
	var root time.Time
	for _, replica := range o.Replicas {
		for metric, what := range map[string]string{metricRootExpiry: "root", metricChainExpiry: "CA's own"} {
			seconds := replica.Metrics[metric]
			if seconds <= 0 {
				continue
			}
			expiry := time.Unix(int64(seconds), 0).UTC()
			if metric == metricRootExpiry && (root.IsZero() || expiry.Before(root)) {
				root = expiry
			}
			const fix = "replace the CA, as docs/reference/identity.md describes"
			switch left := expiry.Sub(o.Time); {
			case left <= 0:
				r.add(Failure, checkCertificates, "", fix, "the %s certificate expired at %s", what,
					expiry.Format(time.RFC3339))
			case left < expiryFailure:
				r.add(Failure, checkCertificates, "", fix, "the %s certificate expires at %s", what,
					expiry.Format(time.RFC3339))
			case left < expiryWarning:
				r.add(Warning, checkCertificates, "", fix, "the %s certificate expires in %d days", what, left/day)
			}
		}
	}
	if root.IsZero() {
		r.add(Warning, checkCertificates, "", "", "no replica says when the root certificate expires")
	}
	held := 0
	for _, node := range o.Nodes {
		for identity, expiry := range node.Certificates {
			const fix = "istioctl ztunnel-config certificate --node NODE has the state"
			held++
			if expiry.IsZero() {
				r.add(Failure, checkCertificates, identity+" on "+node.Name, fix,
					"a ztunnel has no certificate for an identity")
			} else if expiry.Before(o.Time) {
				r.add(Failure, checkCertificates, identity+" on "+node.Name, fix,
					"a workload's certificate has expired")
			}
		}
	}
	r.okIfEmpty(checkCertificates, "the root is valid until %s, and ztunnels hold %d valid certificates",
		root.Format(time.DateOnly), held)
}

func (r *results) nodes(o *Observation) {
	// A node that DaemonSets do not cover is a fault only if pods there need the mesh.
	needed := map[string]bool{}
	for i := range o.Pods {
		if o.asksForMesh(&o.Pods[i]) {
			needed[o.Pods[i].Spec.NodeName] = true
		}
	}
	for _, node := range o.Nodes {
		absence := Warning
		if needed[node.Name] {
			absence = Failure
		}
		part := func(name string, pod *corev1.Pod, err error) bool {
			switch {
			case pod == nil && absence == Warning:
				r.add(absence, checkNodes, node.Name, "look at the DaemonSet's tolerations and node selector",
					"a node has no %s, and no pod there needs one yet", name)
			case pod == nil:
				r.add(absence, checkNodes, node.Name, "look at the DaemonSet's tolerations and node selector",
					"a node has no %s", name)
			case !connect.IsReady(pod):
				r.add(Failure, checkNodes, node.Name, "kubectl logs says what it waits for",
					"a node's %s is not ready", name)
			case err != nil:
				r.add(Failure, checkNodes, node.Name, "this needs create on pods/portforward",
					"a node's %s cannot be asked: %v", name, cause(err))
			default:
				return true
			}
			return false
		}
		agent, ztunnel := part("agent", node.Agent, node.AgentError), part("ztunnel", node.Ztunnel, node.ZtunnelError)
		if agent && ztunnel && node.State.Ztunnels == 0 {
			r.add(Failure, checkNodes, node.Name, "kubectl logs of the ztunnel has the cause",
				"a node's ztunnel is not connected to its agent")
		}
	}
	r.okIfEmpty(checkNodes, "each of %d nodes has a ready agent and ztunnel", len(o.Nodes))
}

// staleAfter is how long a proxy may take to acknowledge.
const staleAfter = 5 * time.Second

func (r *results) proxies(o *Observation) {
	connected := map[string]bool{}
	for _, proxy := range o.Proxies {
		connected[proxy.Name] = true
		for _, state := range proxy.Types {
			if state.Status == "ERROR" {
				r.add(Failure, checkProxies, proxy.Name, "istioctl proxy-status has the whole reason",
					"a proxy rejects its %s: %.120s", state.Name, state.Error)
			} else if state.Status == "STALE" && o.Time.Sub(state.Updated) > staleAfter {
				r.add(Warning, checkProxies, proxy.Name, "look at its load and its logs",
					"a proxy has not acknowledged its %s", state.Name)
			}
		}
	}
	if o.ProxiesError != nil {
		r.add(Failure, checkProxies, "", "", "the control plane cannot be asked about its proxies: %v", o.ProxiesError)
		return
	}
	for i := range o.Pods {
		pod := &o.Pods[i]
		if name := pod.Name + "." + pod.Namespace; (o.isZtunnel(pod) || connect.IsWaypoint(pod)) &&
			connect.IsReady(pod) && !connected[name] {
			r.add(Failure, checkProxies, name, "kubectl logs has the cause",
				"a proxy is not connected to the control plane, and keeps its last configuration")
		}
	}
	r.okIfEmpty(checkProxies, "%d proxies are connected and up to date", len(o.Proxies))
}

func (o *Observation) isZtunnel(pod *corev1.Pod) bool {
	return connect.IsZtunnel(pod) && slices.ContainsFunc(o.Nodes, func(n Node) bool { return n.Ztunnel == pod })
}

// asksForMesh goes by the well-known label alone. The agent's own rule may be another.
func (o *Observation) asksForMesh(pod *corev1.Pod) bool {
	rule, namespace := enrol.Default(), enrol.Namespace{}
	rule.ExcludedNamespaces = nil
	if o.Enrolling[pod.Namespace] {
		namespace.Labels = map[string]string{config.LabelDataplaneMode: "ambient"}
	}
	facts := enrol.Pod{
		Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations,
		HostNetwork: pod.Spec.HostNetwork,
	}
	return rule.Decide(facts, &namespace) == enrol.Selected
}

// optsIn reports a pod whose labels ask for the mesh, whatever else keeps it out.
func (o *Observation) optsIn(pod *corev1.Pod) bool {
	mode := pod.Labels[config.LabelDataplaneMode]
	return mode == "ambient" || o.Enrolling[pod.Namespace] && mode != "none"
}

func (r *results) pods(o *Observation) {
	running := map[string]*corev1.Pod{}
	for i := range o.Pods {
		// Before its sandbox is made, and as it ends, a pod is rightly neither in nor out.
		if pod := &o.Pods[i]; pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			running[pod.Name+"."+pod.Namespace] = pod
		}
	}
	const fix = "the agent's log on that node has more"
	enrolled := 0
	for _, node := range o.Nodes {
		for _, status := range node.State.Pods {
			name := status.Name + "." + status.Namespace
			pod := running[name]
			delete(running, name)
			problem := ""
			if status.Problem != "" {
				problem = ": " + status.Problem
			}
			switch {
			case pod == nil:
			case status.Wanted && status.State != "enrolled":
				r.add(Failure, checkPods, name, fix, "a pod belongs in the mesh and is %s%s", status.State, problem)
			case status.Wanted && status.Annotation != string(enrol.Enabled):
				r.add(Failure, checkPods, name, fix,
					"a pod is enrolled and not annotated so, so its peers send it plaintext")
			case status.Wanted:
				enrolled++
			case status.State != "outside":
				r.add(Failure, checkPods, name, fix, "a pod does not belong in the mesh and is %s%s", status.State,
					problem)
			case o.optsIn(pod) && status.Reason != string(enrol.MeshComponent):
				r.add(Warning, checkPods, name, "label it "+config.LabelDataplaneMode+"=none if that is meant",
					"a pod's labels ask for the mesh, and it is outside since %s", status.Reason)
			}
		}
	}
	for name, pod := range running {
		if o.asksForMesh(pod) || pod.Annotations[enrol.AnnotationRedirection] == string(enrol.Enabled) {
			r.add(Failure, checkPods, name, "mend the agent of its node",
				"a pod's labels ask for the mesh, and no agent confirms that it is enrolled")
		}
	}
	r.okIfEmpty(checkPods, "%d pods are enrolled, and every pod is as its labels say", enrolled)
}
