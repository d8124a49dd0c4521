// Package health examines a running mesh: what its parts say of themselves, and whether that agrees with the cluster.
package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/skew"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/syncz"
)

// Level says how severe a result is.
type Level string

// The levels, the most severe first.
const (
	Failure Level = "error"
	Warning Level = "warning"
	Fine    Level = "ok"
)

var levels = []Level{Failure, Warning, Fine}

// The checks, in the order in which a fault in one explains faults in the next.
const (
	checkPlane        = "control plane"
	checkCertificates = "certificates"
	checkNodes        = "nodes"
	checkProxies      = "proxies"
	checkVersions     = "versions"
	checkWaypoints    = "waypoints"
	checkGateways     = "gateways"
	checkPods         = "pods"
)

var checks = []string{
	checkPlane, checkCertificates, checkNodes, checkProxies, checkVersions, checkWaypoints, checkGateways, checkPods,
}

// Result is one thing that was found, about some subjects.
type Result struct {
	Level    Level    `json:"level"`
	Check    string   `json:"check"`
	Text     string   `json:"message"`
	Subjects []string `json:"subjects,omitempty"`
	Fix      string   `json:"fix,omitempty"`
}

// Observation is what was seen of a mesh. Wherever asking failed, the error is kept: not knowing is a result too.
type Observation struct {
	Time time.Time
	// System is the control plane's namespace.
	System   string
	Replicas []Replica
	// Deployments has those of the control plane, if it has no replica.
	Deployments      []appsv1.Deployment
	DeploymentsError error
	// Unready has the causes for the mesh's own pods that are not ready. Its keys point into Pods.
	Unready       map[*corev1.Pod][]string
	Deployed      []Deployed
	DeployedError error
	Gateways      []Gateway
	GatewaysError error
	Envoys        []Envoy
	Nodes         []Node
	// Proxies is whole only if ProxiesError is nil.
	Proxies      []syncz.Proxy
	ProxiesError error
	// Risks are looked for only if some ztunnel is old enough to be affected.
	Risks      []skew.Risk
	RisksError error
	// Pods are those that have not finished.
	Pods []corev1.Pod
	// Enrolling has the namespaces whose label asks for their pods to be enrolled.
	Enrolling map[string]bool
	// NamespaceLabels has the labels of each namespace.
	NamespaceLabels map[string]map[string]string
}

// Replica is a pod of the control plane.
type Replica struct {
	Pod     *corev1.Pod
	Metrics map[string]float64
	// Problems are the faults that it reports although it is ready.
	Problems []string
	Error    error
}

// Node is a node, and the mesh's pods on it, which are nil if it has none.
type Node struct {
	Name           string
	Agent, Ztunnel *corev1.Pod
	State          AgentState
	AgentError     error
	// Certificates has, by identity, when the ztunnel's certificate expires. The zero time means that it has none.
	Certificates map[string]time.Time
	ZtunnelError error
}

// AgentState is the node agent's answer to /pods, which it reads from the kernel.
type AgentState struct {
	Ztunnels int `json:"ztunnels"`
	Pods     []struct {
		Namespace  string `json:"namespace"`
		Name       string `json:"name"`
		Wanted     bool   `json:"wanted"`
		Reason     string `json:"reason"`
		State      string `json:"state"`
		Annotation string `json:"annotation"`
		Problem    string `json:"problem"`
	} `json:"pods"`
}

// results merges what is alike, so that a fault on every node takes one line.
type results struct {
	list []Result
	at   map[[2]string]int
}

func (r *results) add(level Level, check, subject, fix, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	i, seen := r.at[[2]string{check, text}]
	if !seen {
		i, r.list = len(r.list), append(r.list, Result{Level: level, Check: check, Text: text, Fix: fix})
		r.at[[2]string{check, text}] = i
	}
	if subject != "" {
		r.list[i].Subjects = append(r.list[i].Subjects, subject)
	}
}

// okIfEmpty says that all is well, if the check has found nothing.
func (r *results) okIfEmpty(check, format string, args ...any) {
	if !slices.ContainsFunc(r.list, func(result Result) bool { return result.Check == check }) {
		r.add(Fine, check, "", "", format, args...)
	}
}

// counted puts a number before the words that agree with it, such as "pod is" or "pods are".
func counted(n int, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return fmt.Sprint(n, " ", plural)
}

// Judge returns the results, the worst first. Every check has at least one.
func Judge(o *Observation) []Result {
	r := &results{at: map[[2]string]int{}}
	r.controlPlane(o)
	r.certificates(o)
	r.nodes(o)
	r.envoys(o)
	r.proxies(o)
	r.versions(o)
	r.waypoints(o)
	r.gateways(o)
	r.pods(o)
	for _, result := range r.list {
		slices.Sort(result.Subjects)
	}
	slices.SortFunc(r.list, func(a, b Result) int {
		return cmp.Or(slices.Index(levels, a.Level)-slices.Index(levels, b.Level),
			slices.Index(checks, a.Check)-slices.Index(checks, b.Check),
			min(len(a.Subjects), 1)-min(len(b.Subjects), 1), // What is said of the whole check comes first.
			strings.Compare(a.Text, b.Text))
	})
	return r.list
}

// recheckDelay is how long Check waits before it looks again, in case a fault was a change in progress.
const recheckDelay = 2 * time.Second

// Check observes and judges. If anything is wrong it looks again shortly after, since a pod that is just starting
// is no fault.
func Check(ctx context.Context, observe func(context.Context) (*Observation, error)) ([]Result, error) {
	o, err := observe(ctx)
	if err != nil {
		return nil, err
	}
	first := Judge(o)
	if first[0].Level == Fine {
		return first, nil
	}
	select {
	case <-time.After(recheckDelay):
	case <-ctx.Done():
		return first, nil
	}
	o, err = observe(ctx)
	if err != nil || ctx.Err() != nil {
		return first, nil //nolint:nilerr // The first look stands.
	}
	return Judge(o), nil
}
