package waypoint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/ztunnel"
)

// Bypass is the open connections that lead to what a waypoint serves, and do not pass through the waypoint.
type Bypass struct {
	Connections int
	// Callers has the workloads that opened them, the one with the most first.
	Callers []Caller
	// Ztunnels is how many are running. Unasked has an error for each whose connections are missing from the count.
	Ztunnels int
	Unasked  []error
}

// Caller is a workload that has such connections.
type Caller struct {
	// ID has the kind Deployment, StatefulSet or DaemonSet if one of those owns the pods, and otherwise Pod.
	model.ID
	Connections int
	// Targets names what the connections lead to, in order.
	Targets []string
}

// Bypass asks every running ztunnel for its open connections. It fails only if it finds no ztunnel to ask.
func (c *Client) Bypass(ctx context.Context, cluster *connect.Cluster, served *Served) (*Bypass, error) {
	pods, err := cluster.Ztunnels(ctx, "")
	if err != nil {
		return nil, err
	}
	var (
		asking   errgroup.Group
		mu       sync.Mutex
		calls    []ztunnel.Call
		failures = make([]error, len(pods))
	)
	asking.SetLimit(connect.MaxForwards)
	for i := range pods {
		asking.Go(func() error {
			some, err := callsOf(ctx, cluster, &pods[i])
			some = slices.DeleteFunc(some, func(call ztunnel.Call) bool { return !served.Bypasses(call) })
			mu.Lock()
			defer mu.Unlock()
			calls, failures[i] = append(calls, some...), err
			return nil
		})
	}
	_ = asking.Wait() // Each failure is in failures.
	return &Bypass{
		Connections: len(calls), Callers: c.callers(ctx, calls), Ztunnels: len(pods),
		Unasked: slices.DeleteFunc(failures, func(err error) bool { return err == nil }),
	}, nil
}

func callsOf(ctx context.Context, cluster *connect.Cluster, pod *corev1.Pod) ([]ztunnel.Call, error) {
	ctx, cancel := context.WithTimeout(ctx, connect.PodTimeout)
	defer cancel()
	var dump *ztunnel.Dump
	text, err := cluster.HTTP(ctx, pod, connect.ProxyAdminPort, http.MethodGet, "/config_dump")
	if err == nil {
		dump, err = ztunnel.Parse(text)
	}
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", pod.Spec.NodeName, err)
	}
	return dump.Calls(), nil
}

// callers groups calls by the workload to restart. Pods whose owners cannot be read stand for themselves.
func (c *Client) callers(ctx context.Context, calls []ztunnel.Call) (callers []Caller) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	listed, owners, byOwner := map[string]bool{}, map[model.Key]model.ID{}, map[model.ID][]string{}
	for _, call := range calls {
		if namespace := call.Caller.Namespace; !listed[namespace] {
			listed[namespace] = true
			pods, _ := c.labelled(ctx, kinds.Pod, namespace, "")
			for _, pod := range pods {
				owners[model.KeyOf(&pod)] = restartable(&pod)
			}
		}
		owner := cmp.Or(owners[call.Caller], model.ID{Kind: "Pod", Key: call.Caller})
		byOwner[owner] = append(byOwner[owner], call.Target.String())
	}
	for _, owner := range slices.SortedFunc(maps.Keys(byOwner), func(a, b model.ID) int {
		return cmp.Or(len(byOwner[b])-len(byOwner[a]), a.Key.Compare(b.Key), strings.Compare(a.Kind, b.Kind))
	}) {
		targets := byOwner[owner]
		callers = append(callers, Caller{owner, len(targets), slices.Compact(slices.Sorted(slices.Values(targets)))})
	}
	return callers
}

// restartable returns the pod's owner if "kubectl rollout restart" accepts it, and otherwise the zero ID.
func restartable(pod metav1.Object) model.ID {
	owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{})
	id := model.ID{Kind: owner.Kind, Key: model.Key{Namespace: pod.GetNamespace(), Name: owner.Name}}
	switch name, hashed := strings.CutSuffix(owner.Name, "-"+pod.GetLabels()["pod-template-hash"]); {
	case owner.Kind == "ReplicaSet" && hashed:
		id.Kind, id.Key.Name = "Deployment", name
	case owner.Kind != "StatefulSet" && owner.Kind != "DaemonSet":
		return model.ID{}
	}
	return id
}
