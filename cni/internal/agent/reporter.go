package agent

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/mizzen-mesh/mizzen/cni/internal/reconcile"
	"github.com/mizzen-mesh/mizzen/internal/printable"
)

// reporter makes a log line, an Event and a count of each repair and failure. A nil pod stands for the node.
type reporter struct {
	node              string
	broadcaster       record.EventBroadcaster
	events            record.EventRecorder
	repairs, failures *prometheus.CounterVec
}

func newReporter(c *cluster, node string) *reporter {
	counter := func(name, help string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"part"})
		// A series that starts at zero lets an alert see its first increase.
		for _, part := range []reconcile.Part{
			reconcile.PartSandbox, reconcile.PartRules, reconcile.PartProxy, reconcile.PartAnnotation,
			reconcile.PartIstio, reconcile.PartHost, reconcile.PartPlugin,
		} {
			vec.WithLabelValues(string(part))
		}
		return vec
	}
	r := &reporter{
		node: node, broadcaster: record.NewBroadcaster(),
		repairs: counter("mizzen_cni_repairs_total",
			"Differences from the wanted state that the agent found and repaired."),
		failures: counter("mizzen_cni_failures_total",
			"Failures to enrol or release a pod, or to set up the node. A repeated failure counts once."),
	}
	r.broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.core.Events("")})
	r.events = r.broadcaster.NewRecorder(runtime.NewScheme(),
		corev1.EventSource{Component: "istio-cni-node", Host: node})
	return r
}

func (r *reporter) close() { r.broadcaster.Shutdown() }

func (r *reporter) Repaired(pod *reconcile.Pod, part reconcile.Part, message string) {
	r.repairs.WithLabelValues(string(part)).Inc()
	r.Notice(pod, "MeshRepaired", message)
}

func (r *reporter) Failed(pod *reconcile.Pod, part reconcile.Part, message string) {
	r.failures.WithLabelValues(string(part)).Inc()
	r.Notice(pod, "MeshFailed", message)
}

func (r *reporter) Notice(pod *reconcile.Pod, reason, message string) {
	// kubectl describe finds a Node's events by its name in place of a UID, as kubelet writes them.
	object := &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: r.node, UID: types.UID(r.node)}
	subject := slog.String("node", r.node)
	if pod != nil {
		object = &corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(pod.UID),
		}
		subject = slog.String("pod", pod.Namespace+"/"+pod.Name)
	}
	slog.Warn(message, subject, "reason", reason)
	r.events.Event(object, corev1.EventTypeWarning, reason, printable.Line(message))
}
