package health

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/connect"
)

// whyUnready finds out why a pod is not ready. It uses only what stays available for as long as the fault lasts: the
// answer to the pod's readiness probe, its status, and the log of its last crash. Events and older log lines expire.
func whyUnready(ctx context.Context, c *connect.Cluster, pod *corev1.Pod) []string {
	container := cluster.TroubledContainer(pod)
	if pod.Status.Phase == corev1.PodRunning && (container == nil || container.State.Running != nil) {
		if reasons := askProbe(ctx, c, pod); len(reasons) > 0 {
			return reasons
		}
	}
	fault := cluster.PodFault(pod)
	if container == nil {
		return []string{fault}
	}
	ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
	if ended == nil {
		return []string{fault}
	}
	words := ended.Message
	if words == "" {
		options := &corev1.PodLogOptions{
			Container: container.Name, Previous: container.State.Running != nil, TailLines: new(int64(20)),
		}
		// Without the log, the exit status is still worth reporting.
		if log, err := c.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx); err == nil {
			words = string(log)
		}
	}
	return []string{cluster.Exit(container.Name, ended, lastWords(words))}
}

// askProbe returns the lines with which a pod refuses its readiness probe.
func askProbe(ctx context.Context, c *connect.Cluster, pod *corev1.Pod) []string {
	port, path := portMonitoring, "/ready" // The control plane serves this, whatever its pod's spec says.
	if i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.ReadinessProbe != nil && c.ReadinessProbe.HTTPGet != nil && c.ReadinessProbe.HTTPGet.Port.IntVal != 0
	}); i >= 0 && !isReplica(pod) {
		probe := pod.Spec.Containers[i].ReadinessProbe.HTTPGet
		port, path = probe.Port.IntValue(), probe.Path
	} else if !isReplica(pod) {
		return nil
	}
	_, err := c.HTTP(ctx, pod, port, http.MethodGet, path)
	if refusal, answered := errors.AsType[*connect.StatusError](err); answered && refusal.Body != "" {
		return condense(refusal.Body)
	}
	return nil
}

// condense splits the control plane's reasons into lines. Missing permissions have one fix, so they share a line.
func condense(text string) (reasons []string) {
	const forbidden = "missing permission to list and watch "
	var resources []string
	for line := range strings.Lines(text) {
		if rest, is := strings.CutPrefix(line, forbidden); is {
			resource, _, _ := strings.Cut(rest, ":")
			resources = append(resources, resource)
		} else {
			reasons = append(reasons, strings.TrimSpace(line))
		}
	}
	if len(resources) > 0 {
		reasons = slices.Insert(reasons, 0, forbidden+strings.Join(slices.Compact(resources), ", "))
	}
	return reasons
}

// lastWords picks the cause from the end of a crashed program's log: its last error or panic, or else its last line.
func lastWords(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	for _, line := range slices.Backward(lines) {
		if strings.HasPrefix(line, "Error: ") || strings.HasPrefix(line, "panic: ") {
			return strings.TrimPrefix(line, "Error: ")
		}
	}
	return lines[len(lines)-1]
}

// remedies has the fix for a cause that contains one of some phrases. The first row that matches counts. Causes come
// as text from other programs, which may be of another release, so there is no type to go by.
var remedies = []struct {
	phrases []string
	fix     string
}{
	{[]string{"that proxies trust, according to", "shows that the mesh has a CA", "no replica can start without it"},
		`restore the CA's Secret from a backup, or see "If the CA is lost" in docs/reference/identity.md`},
	{[]string{"missing permission", "is forbidden"},
		"restore the ClusterRole, the Role and their bindings: run istioctl upgrade, or helm upgrade"},
	{[]string{"the CA in "},
		"put a matching ca-cert.pem, ca-key.pem, cert-chain.pem and root-cert.pem in the CA's Secret " +
			"(cacerts, if you provide the CA). The pods then recover by themselves"},
	{[]string{"the CA's certificate"}, "replace the CA, as docs/reference/identity.md describes"},
	{[]string{"Kubernetes API server"},
		"check the API server, and any NetworkPolicy or firewall between the pod and the API server"},
	{[]string{"ImagePull", "ErrImage", "InvalidImageName"},
		"correct the image or its pull secret, for example with istioctl upgrade --set hub=REGISTRY --set tag=TAG"},
	{[]string{"OOMKilled"}, "raise the container's memory limit"},
	{[]string{"Unschedulable"}, "add node capacity, or change the pod's resource requests, tolerations or affinity"},
	{[]string{"unknown flag", "invalid argument"}, "correct the container's arguments in the installation's values"},
}

// remedy returns the fix for a cause, or else the commands that show more about the pod.
func remedy(cause string, pod *corev1.Pod) string {
	for _, r := range remedies {
		if slices.ContainsFunc(r.phrases, func(phrase string) bool { return strings.Contains(cause, phrase) }) {
			return r.fix
		}
	}
	where := " -n " + pod.Namespace + " " + pod.Name
	return "see kubectl describe pod" + where + " and kubectl logs" + where
}

// unready reports each cause of a pod that is not ready.
func (r *results) unready(o *Observation, level Level, check, subject, what string, pod *corev1.Pod) {
	causes := o.Unready[pod]
	if len(causes) == 0 {
		r.add(level, check, subject, remedy("", pod), "%s is not ready", what)
	}
	for i, cause := range causes {
		// The list of what the control plane still waits for only follows from the causes before it.
		if i == 0 || !strings.HasPrefix(cause, "waiting for: ") {
			r.add(level, check, subject, remedy(cause, pod), "%s is not ready: %s", what, cause)
		}
	}
}
