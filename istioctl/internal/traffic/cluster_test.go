package traffic

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

// These tests stand a small server in for the API server and kubelet, to make them misbehave. The end-to-end suite
// reads real ones.

func runningPod(name, node string) corev1.Pod {
	started := metav1.NewTime(time.Date(2026, 8, 20, 9, 0, 0, 0, time.UTC))
	return corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "shop", UID: types.UID(name), CreationTimestamp: started},
		Spec:       corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{
			Name:  "istio-proxy",
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}},
		}}},
	}
}

// fromCluster has a ztunnel on node1 alone.
func fromCluster(t *testing.T, logs http.HandlerFunc) *Sources {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/namespaces/shop/pods/{name}/log", logs)
	mux.HandleFunc("GET /api/v1/namespaces/shop/pods/{name}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(runningPod(r.PathValue("name"), "node1"))
	})
	mux.HandleFunc("GET /api/v1/namespaces/istio-system/pods", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(corev1.PodList{Items: []corev1.Pod{runningPod("ztunnel", "node1")}})
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	cluster, err := connect.New(&rest.Config{Host: server.URL, QPS: -1}, "istio-system")
	if err != nil {
		t.Fatal(err)
	}
	return &Sources{Cluster: cluster, Logs: true, Namer: open(t).Namer("shop")}
}

func TestWhatCannotBeSeenIsSaid(t *testing.T) {
	s := fromCluster(t, func(w http.ResponseWriter, r *http.Request) {
		switch name, first := r.PathValue("name"), r.FormValue("limitBytes") != ""; {
		case name == podName("edge-istio"):
			http.Error(w, "dial tcp: no route to host", http.StatusInternalServerError)
		case first && name == "ztunnel":
			fmt.Fprint(w, second+"Z a line")
		case first:
			fmt.Fprint(w, "2026-08-20T09:00:01Z a line")
		case name == "ztunnel":
			fmt.Fprintln(w, calls("web", "cart", "")+"\nnonsense")
		default: // It speaks for a ztunnel, and for another namespace's service.
			fmt.Fprintln(w, calls("web", "stock", "")+"\n"+strings.NewReplacer(vip("catalog"), "10.96.9.9").
				Replace(turnedAway("web", "/",
					`"skipped":7,"chain":"inbound-vip|80||pay.bank.svc.cluster.local|http"`)))
		}
	})
	got, err := s.Flows(t.Context())
	if err != nil || len(got.Flows) != 1 || got.Flows[0].Destination.Name != "svc/cart.shop" {
		t.Errorf("%v, %+v", err, got.Flows)
	}
	waypoint := "pod/" + podName("waypoint")
	want := []string{
		"true No ztunnel is running on node2,",
		"true These logs could not be read: pod/" + podName("edge-istio") + " (",
		"false Access logs are off or filtered at edge-istio, waypoint,",
		"false Older lines have been rotated away: the ztunnel on node1 has none from before T.",
		"false There is no log from before these pods began: " + waypoint + " at 2026-08-20T09:00:00Z.",
		"false Refusal logs have left out lines, to keep to their rate: 7 at the log of " + waypoint,
		"true Lines that do not parse were skipped: 1 in the log of the ztunnel on node1 (the first is line 3), 3 in",
		"false Records of " + waypoint + " were skipped",
	}
	var texts []string
	for i, gap := range got.Gaps {
		text := short(fmt.Sprint(gap.Lost, " ", gap.Text))
		texts = append(texts, text[:min(len(text), len(want[min(i, len(want)-1)]))])
	}
	if diff := cmp.Diff(want, texts); diff != "" {
		t.Error(diff, got.Gaps)
	}
}

func TestAWaypointCannotWinARuleAtWhatItDoesNotServe(t *testing.T) {
	toStock := strings.NewReplacer(podIP("catalog")+":8080", podIP("stock")+":8080")
	for name, lines := range map[string]string{
		"a Service's name for a hostname": strings.Replace(toStock.Replace(request("web", "GET", "/")),
			`"downstream_local_address":"`+vip("catalog"),
			`"upstream_cluster":"inbound-vip|80||svc/stock.shop","downstream_local_address":"192.0.2.1`, 1),
		"itself for a caller, and another endpoint": toStock.Replace(request("waypoint", "GET", "/")),
	} {
		s := fromCluster(t, func(w http.ResponseWriter, r *http.Request) {
			if r.PathValue("name") == podName("waypoint") {
				fmt.Fprintln(w, lines)
			}
		})
		traffic, err := s.Flows(t.Context())
		if err != nil || len(traffic.Flows) != 1 {
			t.Fatal(name, err, traffic)
		}
		text, _, err := open(t, adminRoute).Suggest(t.Context(), traffic, flow.Wish{})
		if err != nil || strings.Contains(text, "observed-stock") {
			t.Errorf("%s: %v\n%s", name, err, text)
		}
	}
}

// ztunnel takes the service of an open connection from the caller's Forwarded header.
func TestACallerCannotChooseTheServiceOfAnOpenConnection(t *testing.T) {
	for claim, want := range map[string]string{"cart": "svc/cart.shop", "stock": "deploy/cart.shop"} {
		r := flow.Record{
			Witness: flow.ServerOpen, To: flow.Peer{Name: podName("cart"), Namespace: "shop"}, ToPort: 8080,
			Service: claim + ".shop.svc.cluster.local",
		}
		if open(t).Namer("shop").Name(&r); r.Destination.Name != want {
			t.Errorf("a call to cart's pod that claims %s is to %s", claim, r.Destination.Name)
		}
	}
}

func TestZtunnelsLogLevels(t *testing.T) {
	for levels, want := range map[string]bool{
		"hickory_server::server=off,info\n": true, "warn": false, "access=warn,debug": false, "access=info,error": true,
	} {
		if logsAccess(levels) != want {
			t.Errorf("%q: want %v", levels, want)
		}
	}
}

func TestFollowGoesOnWhereALogBrokeOff(t *testing.T) {
	stampedLine := func(nanoseconds int, line string) string {
		return fmt.Sprintf("%s.%09dZ %s\n", second, nanoseconds, line)
	}
	var opened atomic.Int32
	s := fromCluster(t, func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("name") != "ztunnel" {
			<-r.Context().Done()
		} else if fmt.Fprint(w, stampedLine(1, arrives("web", "cart", notAllowed))); opened.Add(1) > 1 {
			fmt.Fprint(w, stampedLine(2, arrives("web", "stock", notAllowed)))
		} else {
			// A refusal has the mesh read again, and the proxies looked for.
			fmt.Fprint(w, stampedLine(1, arrives("cart", "web", "")))
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var lines string
	later := open(t, policy("new", "")).Namer("shop")
	err := s.Follow(ctx, Watcher{
		Reopen: func(context.Context) (flow.Namer, error) { return later, nil }, Warn: func(flow.Gap) {},
		Show: func(flows []flow.Flow) error {
			if lines += explain.Calls(flows); strings.Contains(lines, "stock") {
				cancel()
			}
			return nil
		},
	})
	want := "T refused web -> svc/cart:80 mTLS 5ms no rule allows it in shop/new\n" +
		"T allowed cart -> svc/web:80 mTLS 5ms\n" +
		"T refused web -> svc/stock:80 mTLS 5ms no rule allows it in shop/new"
	if got := squeezed(lines); err != nil || got != want {
		t.Errorf("%v\n%s", err, got)
	}
}
