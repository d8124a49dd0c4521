package health

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/syncz"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/ztunnel"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// The ports that are asked.
const (
	portXDS        = 15012
	portMonitoring = 15014
	portAgent      = 8001
)

// Observe asks every part of the mesh. It fails only if the cluster itself cannot be read.
func Observe(ctx context.Context, cluster *connect.Cluster) (*Observation, error) {
	o, err := list(ctx, cluster)
	if err != nil {
		return nil, err
	}
	unready := o.unreadyPods() // This reads what the questions below write to.
	var asking errgroup.Group
	asking.SetLimit(connect.MaxForwards)
	start := func(question func(context.Context)) {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, connect.PodTimeout)
			defer cancel()
			question(ctx)
			return nil
		})
	}
	ask := func(pod *corev1.Pod, failure *error, question func(context.Context) error) {
		if pod != nil && connect.IsReady(pod) {
			start(func(ctx context.Context) { *failure = question(ctx) })
		}
	}
	get := func(pod *corev1.Pod, failure *error, port int, path string, parse func([]byte) error) {
		ask(pod, failure, func(ctx context.Context) error {
			body, err := cluster.HTTP(ctx, pod, port, http.MethodGet, path)
			if err != nil {
				return err
			}
			return parse(body)
		})
	}

	caller := sync.OnceValues(func() (syncz.Caller, error) {
		return syncz.Authenticated(ctx, cluster.Client, cluster.System)
	})
	proxies, failures := make([][]syncz.Proxy, len(o.Replicas)), make([]error, len(o.Replicas))
	for i := range o.Replicas {
		replica := &o.Replicas[i]
		ask(replica.Pod, &replica.Error, func(ctx context.Context) error { return replica.ask(ctx, cluster) })
		ask(replica.Pod, &failures[i], func(ctx context.Context) error {
			caller, err := caller()
			if err != nil {
				return err
			}
			return cluster.Forward(ctx, replica.Pod, portXDS, func(address string) (err error) {
				proxies[i], err = caller.Ask(ctx, address)
				return err
			})
		})
	}
	for i := range o.Nodes {
		node := &o.Nodes[i]
		get(node.Agent, &node.AgentError, portAgent, "/pods", func(body []byte) error {
			return json.Unmarshal(body, &node.State)
		})
		get(node.Ztunnel, &node.ZtunnelError, connect.ProxyAdminPort, "/config_dump", func(body []byte) (err error) {
			node.Certificates, err = ztunnel.Expiries(body)
			return err
		})
	}
	for i := range o.Envoys { // An Envoy that waits for a cluster at its start is running and not ready.
		start(func(ctx context.Context) { o.Envoys[i].Error = o.Envoys[i].ask(ctx, cluster) })
	}
	causes := make([][]string, len(unready))
	for i, pod := range unready {
		start(func(ctx context.Context) { causes[i] = whyUnready(ctx, cluster, pod) })
	}
	_ = asking.Wait() // Each failure is kept where it belongs.
	for i, pod := range unready {
		o.Unready[pod] = causes[i]
	}
	if len(o.Replicas) == 0 {
		o.Deployments, o.DeploymentsError = planeDeployments(ctx, cluster)
	}
	o.Deployed, o.DeployedError = listDeployed(ctx, cluster)
	for _, some := range proxies {
		o.Proxies = append(o.Proxies, some...)
	}
	o.ProxiesError = errors.Join(failures...)
	o.Risks, o.RisksError = o.surveyRisks(ctx, cluster)
	return o, nil
}

// unreadyPods returns the replicas, agents, ztunnels, waypoints and gateways that are not ready and are not stopping.
func (o *Observation) unreadyPods() (pods []*corev1.Pod) {
	for _, replica := range o.Replicas {
		pods = append(pods, replica.Pod)
	}
	for _, node := range o.Nodes {
		pods = append(pods, node.Agent, node.Ztunnel)
	}
	gateways := o.gatewayPods()
	for i := range o.Pods {
		if connect.IsWaypoint(&o.Pods[i]) || gateways[&o.Pods[i]] {
			pods = append(pods, &o.Pods[i])
		}
	}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return pod == nil || connect.IsReady(pod) || pod.DeletionTimestamp != nil
	})
}

// list reads the cluster, and finds the mesh's own pods in it.
func list(ctx context.Context, cluster *connect.Cluster) (*Observation, error) {
	core := cluster.Client.CoreV1()
	pods, err := core.Pods("").
		List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Failed,status.phase!=Succeeded"})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	namespaces, err := core.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list namespaces: %w", err)
	}
	o := &Observation{
		Time: time.Now(), Pods: pods.Items, Enrolling: map[string]bool{}, Nodes: make([]Node, len(nodes.Items)),
		System: cluster.System, Unready: map[*corev1.Pod][]string{}, NamespaceLabels: map[string]map[string]string{},
	}
	for _, namespace := range namespaces.Items {
		o.Enrolling[namespace.Name] = namespace.Labels[config.LabelDataplaneMode] == "ambient"
		o.NamespaceLabels[namespace.Name] = namespace.Labels
	}
	byName := map[string]*Node{}
	for i, node := range nodes.Items {
		o.Nodes[i].Name, byName[node.Name] = node.Name, &o.Nodes[i]
	}
	prefer := func(held **corev1.Pod, pod *corev1.Pod) { // A node has two while they are replaced.
		if *held == nil || !connect.IsReady(*held) {
			*held = pod
		}
	}
	o.Gateways, o.GatewaysError = listGateways(ctx, cluster, o.Pods)
	gateways := o.gatewayPods()
	for i := range o.Pods {
		switch pod, node := &o.Pods[i], byName[o.Pods[i].Spec.NodeName]; {
		case (connect.IsWaypoint(pod) || gateways[pod]) && pod.Status.Phase == corev1.PodRunning &&
			pod.DeletionTimestamp == nil:
			o.Envoys = append(o.Envoys, Envoy{Pod: pod, Gateway: gateways[pod]})
		case pod.Namespace != cluster.System && pod.Namespace != metav1.NamespaceSystem:
		case pod.Namespace == cluster.System && isReplica(pod) && pod.DeletionTimestamp == nil:
			o.Replicas = append(o.Replicas, Replica{Pod: pod})
		case node != nil && connect.IsZtunnel(pod):
			prefer(&node.Ztunnel, pod)
		case node != nil && pod.Labels["k8s-app"] == "istio-cni-node":
			prefer(&node.Agent, pod)
		}
	}
	return o, nil
}

// gauges returns those that have no labels.
func gauges(text []byte) (map[string]float64, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	values := map[string]float64{}
	for name, family := range families {
		if series := family.GetMetric(); len(series) == 1 && series[0].Gauge != nil {
			values[name] = series[0].GetGauge().GetValue()
		}
	}
	return values, err
}
