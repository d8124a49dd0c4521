package health

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/skew"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/syncz"
)

// healthyMesh is a mesh with one node and one enrolled pod, in which nothing is wrong.
func healthyMesh(t *testing.T) *Observation {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	o := &Observation{Time: now, Enrolling: map[string]bool{"shop": true}}
	for _, name := range []string{"istiod.istio-system", "agent.istio-system", "ztunnel.istio-system", "web.shop"} {
		name, namespace, _ := strings.Cut(name, ".")
		o.Pods = append(o.Pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace}, Spec: corev1.PodSpec{NodeName: "one"},
			Status: corev1.PodStatus{
				Phase:      corev1.PodRunning,
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		})
	}
	o.Pods[2].Labels = map[string]string{"app": "ztunnel"}
	o.Replicas = []Replica{
		{Pod: &o.Pods[0], Metrics: map[string]float64{
			metricConnected: 1, metricRootExpiry: float64(now.Add(400 * day).Unix()),
		}},
	}
	o.Nodes = []Node{
		{Name: "one", Agent: &o.Pods[1], Ztunnel: &o.Pods[2],
			Certificates: map[string]time.Time{"web": now.Add(time.Hour)}},
	}
	o.Proxies = []syncz.Proxy{
		{Name: "ztunnel.istio-system", Version: "1.32.0",
			Types: []syncz.Type{{Name: "WDS", Status: "STALE", Updated: now}}},
	}
	const state = `{"ztunnels": 1, "pods": [{"namespace": "shop", "name": "web", "wanted": true, "state": "enrolled", "annotation": "enabled"}]}`
	if err := json.Unmarshal([]byte(state), &o.Nodes[0].State); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestTheWorstFaultComesFirst(t *testing.T) {
	expiry := func(metric string, left time.Duration) func(*Observation) {
		return func(o *Observation) { o.Replicas[0].Metrics[metric] = float64(o.Time.Add(left).Unix()) }
	}
	for want, damage := range map[string]func(*Observation){
		"ok: 1 of 1 replicas are ready": func(*Observation) {},
		"error: no replica is ready": func(o *Observation) {
			o.Pods[0].Status.Conditions = nil
		},
		"error: a replica has lost the API server": func(o *Observation) {
			o.Replicas[0].Metrics[metricConnected] = 0
		},
		"error: cannot reach a replica: forbidden": func(o *Observation) {
			o.Replicas[0].Error = errors.New("forbidden")
		},
		"warning: the root certificate expires in 20 days": expiry(metricRootExpiry, 20*day),
		"error: the CA's signing certificate expires at":   expiry(metricChainExpiry, day),
		"error: the root certificate expired at":           expiry(metricRootExpiry, -day),
		"error: a workload's certificate has expired": func(o *Observation) {
			o.Nodes[0].Certificates["web"] = o.Time.Add(-time.Minute)
		},
		"error: a ztunnel has no certificate": func(o *Observation) {
			o.Nodes[0].Certificates["web"] = time.Time{}
		},
		"error: a node has no agent": func(o *Observation) {
			o.Nodes[0].Agent, o.Nodes[0].State = nil, AgentState{}
		},
		"warning: a node has no agent, and no pod there needs": func(o *Observation) {
			o.Nodes = append(o.Nodes, Node{Name: "two"})
		},
		"error: a node's ztunnel is not connected to its agent": func(o *Observation) { o.Nodes[0].State.Ztunnels = 0 },
		"error: a proxy rejects its WDS: bad": func(o *Observation) {
			o.Proxies[0].Types[0] = syncz.Type{Name: "WDS", Status: "ERROR", Error: "bad"}
		},
		"warning: a proxy has not acknowledged its WDS": func(o *Observation) {
			o.Time = o.Time.Add(time.Minute)
		},
		"error: a proxy is not connected": func(o *Observation) { o.Proxies = nil },
		"error: cannot get the list of proxies": func(o *Observation) {
			o.ProxiesError = errors.New("no token")
		},
		"error: a pod should be in the mesh, but its state is blocked": func(o *Observation) {
			o.Nodes[0].State.Pods[0].State = "blocked"
		},
		"error: a pod is enrolled but does not have": func(o *Observation) {
			o.Nodes[0].State.Pods[0].Annotation = ""
		},
		"error: a pod should be outside the mesh": func(o *Observation) {
			o.Nodes[0].State.Pods[0].Wanted = false
		},
		"error: a pod is labelled for the mesh, but no node": func(o *Observation) { o.Nodes[0].State.Pods = nil },
		"warning: a pod is labelled for the mesh, but is not enrolled because it has a sidecar": func(o *Observation) {
			pod := &o.Nodes[0].State.Pods[0]
			pod.Wanted, pod.State, pod.Reason = false, "outside", "it has a sidecar"
		},
	} {
		o := healthyMesh(t)
		damage(o)
		results := Judge(o)
		if got := fmt.Sprint(results[0].Level, ": ", results[0].Text); !strings.HasPrefix(got, want) {
			t.Errorf("want %q first, got %+v", want, results)
		}
		for _, check := range checks {
			if !slices.ContainsFunc(results, func(r Result) bool { return r.Check == check }) {
				t.Errorf("%s: nothing is said of %s", want, check)
			}
		}
	}
}

func TestProxiesThatAreTooOldAreNamed(t *testing.T) {
	o := healthyMesh(t)
	waypoint := func(name, image string) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, Namespace: "shop",
				Labels: map[string]string{"gateway.istio.io/managed": "istio.io-mesh-controller"},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "istio-proxy", Image: image}}},
		}
	}
	o.Pods = append(o.Pods, waypoint("old", "istio/proxyv2:1.29.3"), waypoint("new", "istio/proxyv2:1.30.0"),
		waypoint("mirrored", "mirror/proxyv2:stable"))
	o.Nodes[0].Ztunnel = &o.Pods[2]
	o.Risks = []skew.Risk{
		{Since: 25, Fault: "ignores accounts", Objects: []string{"AuthorizationPolicy shop/web"}},
		{Since: 31, Fault: "ignores visibility", Objects: []string{"ServiceEntry shop/db"}},
	}
	waypoints := []string{
		"error [old.shop] a proxy is from Istio 1.29, but the oldest supported release is 1.30",
		"warning [mirrored.shop] a proxy's version is unknown: neither the proxy nor its image tag gives one",
	}
	const visibility = "error [ztunnel.istio-system] a ztunnel older than 1.31 ignores visibility: ServiceEntry shop/db"
	for version, more := range map[string][]string{
		"1.31.0": nil,
		"1.30.9": {visibility},
		"1.24.2": {
			visibility,
			"error [ztunnel.istio-system] a ztunnel older than 1.25 ignores accounts: AuthorizationPolicy shop/web",
			"error [ztunnel.istio-system] a proxy is from Istio 1.24, but the oldest supported release is 1.30",
		},
	} {
		o.Proxies[0].Version = version
		var got []string
		for _, r := range Judge(o) {
			if r.Check == checkVersions {
				got = append(got, fmt.Sprint(r.Level, " ", r.Subjects, " ", r.Text))
			}
		}
		if want := slices.Sorted(slices.Values(append(more, waypoints...))); !slices.Equal(
			slices.Sorted(slices.Values(got)), want) {
			t.Errorf("with ztunnel %s:\ngot  %q\nwant %q", version, got, want)
		}
	}
}
