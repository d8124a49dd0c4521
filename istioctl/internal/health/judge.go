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
	metricProblems    = "mizzen_source_problems"
	metricRootExpiry  = "citadel_server_root_cert_expiry_timestamp"
	metricChainExpiry = "citadel_server_cert_chain_expiry_timestamp"
)

const (
	day = 24 * time.Hour
	// A CA's certificate is a warning, and then a failure, this long before it expires.
	expiryWarning, expiryFailure = 30 * day, 7 * day
)

const fixForwarding = "check that you may create pods/portforward, and that the API server can reach the node"

// cause leaves out which pod an error is about, so that like errors merge.
func cause(err error) error { return cmp.Or(errors.Unwrap(err), err) }

func (r *results) certificates(o *Observation) {
	var root time.Time
	for _, replica := range o.Replicas {
		for metric, what := range map[string]string{metricRootExpiry: "root", metricChainExpiry: "CA's signing"} {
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
		r.add(Warning, checkCertificates, "", "", "the root certificate was not checked, because no replica answered")
	}
	held := 0
	for _, node := range o.Nodes {
		for identity, expiry := range node.Certificates {
			const fix = "see istioctl ztunnel-config certificate --node NODE, and that ztunnel's log"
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
	r.okIfEmpty(checkCertificates, "the root is valid until %s, and ztunnels hold %s",
		root.Format(time.DateOnly), counted(held, "valid certificate", "valid certificates"))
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
				r.add(absence, checkNodes, node.Name, "check the DaemonSet's tolerations and node selector",
					"a node has no %s, and no pod there needs one yet", name)
			case pod == nil:
				r.add(absence, checkNodes, node.Name, "check the DaemonSet's tolerations and node selector",
					"a node has no %s", name)
			case !connect.IsReady(pod):
				r.unready(o, Failure, checkNodes, node.Name, "a node's "+name, pod)
			case err != nil:
				r.add(Failure, checkNodes, node.Name, fixForwarding, "cannot reach a node's %s: %v", name, cause(err))
			default:
				return true
			}
			return false
		}
		agent, ztunnel := part("agent", node.Agent, node.AgentError), part("ztunnel", node.Ztunnel, node.ZtunnelError)
		if agent && ztunnel && node.State.Ztunnels == 0 {
			r.add(Failure, checkNodes, node.Name, "see the log of the ztunnel on that node",
				"a node's ztunnel is not connected to its agent")
		}
	}
	r.okIfEmpty(checkNodes, "%s a ready agent and ztunnel", counted(len(o.Nodes), "node has", "nodes have"))
}

// staleAfter is how long a proxy may take to acknowledge.
const staleAfter = 5 * time.Second

func (r *results) proxies(o *Observation) {
	connected := map[string]bool{}
	for _, proxy := range o.Proxies {
		connected[proxy.Name] = true
		for _, state := range proxy.Types {
			if state.Status == "ERROR" {
				r.add(Failure, checkProxies, proxy.Name, "run istioctl proxy-status for the whole reason",
					"a proxy rejects its %s: %.120s", state.Name, state.Error)
			} else if state.Status == "STALE" && o.Time.Sub(state.Updated) > staleAfter {
				r.add(Warning, checkProxies, proxy.Name, "check the proxy's CPU usage and its log",
					"a proxy has not acknowledged its %s", state.Name)
			}
		}
	}
	if o.ProxiesError != nil {
		r.add(Failure, checkProxies, "", "", "cannot get the list of proxies from the control plane: %v",
			o.ProxiesError)
		return
	}
	gateways := o.gatewayPods()
	for i := range o.Pods {
		pod := &o.Pods[i]
		if name := pod.Name + "." + pod.Namespace; (o.isZtunnel(pod) || connect.IsWaypoint(pod) || gateways[pod]) &&
			connect.IsReady(pod) && !connected[name] {
			r.add(Failure, checkProxies, name, "see the proxy's log",
				"a proxy is not connected to the control plane, so it gets no configuration changes")
		}
	}
	if len(o.Proxies) == 0 {
		r.add(Warning, checkProxies, "", "", "no proxy is connected to the control plane")
	}
	r.okIfEmpty(checkProxies, "%s connected and up to date", counted(len(o.Proxies), "proxy is", "proxies are"))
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
	const fix = "see the log of the istio-cni-node pod on the same node"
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
				r.add(Failure, checkPods, name, fix, "a pod should be in the mesh, but its state is %s%s",
					status.State, problem)
			case status.Wanted && status.Annotation != string(enrol.Enabled):
				r.add(Failure, checkPods, name, fix,
					"a pod is enrolled but does not have the redirection annotation, so its peers send it plaintext")
			case status.Wanted:
				enrolled++
			case status.State != "outside":
				r.add(Failure, checkPods, name, fix, "a pod should be outside the mesh, but its state is %s%s",
					status.State, problem)
			case o.optsIn(pod) && status.Reason != string(enrol.MeshComponent):
				r.add(Warning, checkPods, name, "if that is intended, label the pod "+config.LabelDataplaneMode+"=none",
					"a pod is labelled for the mesh, but is not enrolled because %s", status.Reason)
			}
		}
	}
	for name, pod := range running {
		if o.asksForMesh(pod) || pod.Annotations[enrol.AnnotationRedirection] == string(enrol.Enabled) {
			r.add(Failure, checkPods, name, "get the istio-cni-node pod on the same node running and ready",
				"a pod is labelled for the mesh, but no node agent confirms that it is enrolled")
		}
	}
	r.okIfEmpty(checkPods, "%s enrolled, and every pod's state matches its labels",
		counted(enrolled, "pod is", "pods are"))
}
