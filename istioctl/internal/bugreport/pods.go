package bugreport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/envoy"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Options say what to collect.
type Options struct {
	Selection
	// Start and End bound the logs, unless they are zero. Tail is the most lines of each, unless it is 0.
	Start, End time.Time
	Tail       int64
	AdminPort  int
	// SkipObjects leaves out Kubernetes objects, and SkipProxies what the admin ports of proxies say.
	SkipObjects, SkipProxies bool
}

// collector makes the parts that come from one cluster.
type collector struct {
	*connect.Cluster
	Options
}

// Parts lists the cluster's pods, and returns what there is to collect. The control plane comes first, so that a limit
// of time or size does not cost the most useful parts.
func Parts(ctx context.Context, cluster *connect.Cluster, options Options) []Part {
	c := collector{cluster, options}
	pods, err := c.listPods(ctx, metav1.NamespaceAll)
	if err != nil { // The user may have rights in only some namespaces.
		pods = nil
		for _, namespace := range slices.Compact(slices.Sorted(slices.Values(append(c.namedNamespaces(), c.System)))) {
			some, _ := c.listPods(ctx, namespace) // The first error is reported.
			pods = append(pods, some...)
		}
		err = fmt.Errorf("only the pods of %s and of the namespaces in --include were looked for: %w", c.System, err)
	}
	parts := []Part{{"cluster/pods.yaml", func(context.Context) ([]byte, error) {
		if c.SkipObjects {
			return nil, err
		}
		return c.podList(pods), err
	}}}
	for i, role := range roles {
		for _, pod := range pods {
			if c.roleOf(pod) == role {
				parts = append(parts, c.podParts(pod, role)...)
			}
		}
		if i == 0 && !c.SkipObjects {
			parts = append(parts, c.objectParts()...)
		}
	}
	return parts
}

// listPods returns the pods that have a selected container. Those that are not the mesh's own are cut down.
func (c collector) listPods(ctx context.Context, namespace string) (pods []*corev1.Pod, _ error) {
	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.Client.CoreV1().Pods(namespace).List(ctx, options)
	})
	err := list.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		pod := object.(*corev1.Pod)
		if len(c.containers(pod)) == 0 {
			return nil
		}
		if pod.ManagedFields = nil; c.roleOf(pod) == nil {
			keepWhatTheMeshReads(pod)
		}
		pods = append(pods, pod)
		return nil
	})
	return pods, err
}

// keepWhatTheMeshReads drops an application's commands, variables, volumes and last words.
func keepWhatTheMeshReads(pod *corev1.Pod) {
	spec, status := pod.Spec, pod.Status
	pod.Spec = corev1.PodSpec{
		ServiceAccountName: spec.ServiceAccountName, NodeName: spec.NodeName, HostNetwork: spec.HostNetwork,
		Hostname: spec.Hostname, Subdomain: spec.Subdomain, DNSPolicy: spec.DNSPolicy,
	}
	for _, container := range spec.Containers {
		pod.Spec.Containers = append(pod.Spec.Containers,
			corev1.Container{Name: container.Name, Image: container.Image, Ports: container.Ports})
	}
	pod.Status = corev1.PodStatus{
		Phase: status.Phase, Conditions: status.Conditions, PodIP: status.PodIP, PodIPs: status.PodIPs,
		HostIP: status.HostIP, StartTime: status.StartTime,
	}
}

func (collector) podList(pods []*corev1.Pod) []byte {
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: []corev1.Pod{}}
	for _, pod := range pods {
		list.Items = append(list.Items, *pod)
	}
	text, _ := json.Marshal(list) // The API's own types always have a JSON form.
	return text
}

func (c collector) containers(pod *corev1.Pod) (names []string) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.takesContainer(pod, container.Name) {
			names = append(names, container.Name)
		}
	}
	return names
}

// role is one kind of the mesh's pods.
type role struct {
	folder string
	// pages are what it is asked for, by the names of their files.
	pages []page
}

// page is on the admin port of a proxy if its port is 0.
type page struct {
	file string
	port int
	path string
}

const (
	monitoringPort = 15014
	agentPort      = 8001
	ztunnelMetrics = 15020
)

var (
	controlPlane = &role{"istiod", []page{
		{"syncz.json", monitoringPort, "/debug/syncz"}, {"problems.txt", monitoringPort, "/problems"},
		{"metrics.txt", monitoringPort, "/metrics"},
	}}
	envoys = &role{"proxies", []page{
		{"config_dump.json", 0, envoy.FullPath}, {"clusters.json", 0, envoy.EndpointsPath},
		{"server_info.json", 0, "/server_info"}, {"stats.txt", 0, "/stats?usedonly"},
	}}
	ztunnels = &role{"ztunnel", []page{
		{"config_dump.json", 0, "/config_dump"}, {"metrics.txt", ztunnelMetrics, "/metrics"},
	}}
	agents = &role{"cni", []page{{"pods.json", agentPort, "/pods"}}}
	roles  = []*role{controlPlane, envoys, ztunnels, agents}
)

// roleOf is nil for an application's pod. One with a sidecar counts as an application's.
func (c collector) roleOf(pod *corev1.Pod) *role {
	isSystem := pod.Namespace == c.System || pod.Namespace == metav1.NamespaceSystem
	switch {
	case pod.Namespace == c.System && pod.Labels["app"] == "istiod":
		return controlPlane
	case isSystem && connect.IsZtunnel(pod):
		return ztunnels
	case isSystem && pod.Labels["k8s-app"] == "istio-cni-node":
		return agents
	case pod.Labels[config.LabelGatewayManaged] != "" || proxypod.RunsGateway(&pod.Spec):
		return envoys
	}
	return nil
}

func (c collector) podParts(pod *corev1.Pod, r *role) (parts []Part) {
	dir := path.Join(r.folder, pod.Namespace, pod.Name)
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, container := range c.containers(pod) {
		parts = append(parts, c.logPart(path.Join(dir, container+".log"), pod, container, false))
		if slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool {
			return s.Name == container && s.RestartCount > 0
		}) {
			parts = append(parts, c.logPart(path.Join(dir, container+".previous.log"), pod, container, true))
		}
	}
	if c.SkipProxies && (r == envoys || r == ztunnels) {
		return parts
	}
	for _, p := range r.pages {
		port := cmp.Or(p.port, c.AdminPort)
		if own, err := strconv.Atoi(pod.Annotations["prometheus.io/port"]); err == nil && r == controlPlane {
			port = own
		}
		parts = append(parts, Part{path.Join(dir, p.file), func(ctx context.Context) ([]byte, error) {
			if pod.Status.Phase != corev1.PodRunning {
				return nil, errors.New("the pod is not running")
			}
			body, err := c.LimitedHTTP(ctx, pod, port, http.MethodGet, p.path, maxPart)
			if err != nil { // The body is an error page, or half an answer.
				return nil, err
			}
			return body, nil
		}})
	}
	return parts
}
