package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file keeps what Services and Nodes say about names and addresses. The control plane has no use for that, so its
// model leaves it out.

// addresses is the part of a [World] that becomes a [reach.Cluster].
type addresses struct {
	// ServiceObjects has the spec and status of every Service, with those of type ExternalName.
	ServiceObjects map[model.Key]*corev1.Service

	nodes        map[string]node
	serviceCIDRs map[string][]string
	podSpecs     map[model.Key]podSpec
	// slices has the EndpointSlices that the mesh reads, and endpoints the Endpoints objects from files.
	slices    map[model.Key]*discoveryv1.EndpointSlice
	endpoints map[model.Key]*endpoints
	// noMeshDNS means that the node agent does not send pods' DNS queries to ztunnel, unless a pod asks for that.
	noMeshDNS bool
}

type node struct {
	addresses []corev1.NodeAddress
	podCIDRs  []string
}

func newAddresses() addresses {
	return addresses{
		ServiceObjects: map[model.Key]*corev1.Service{}, nodes: map[string]node{}, serviceCIDRs: map[string][]string{},
		podSpecs: map[model.Key]podSpec{}, slices: map[model.Key]*discoveryv1.EndpointSlice{},
		endpoints: map[model.Key]*endpoints{},
	}
}

// eachItem lists a kind page by page. T is the type of its items.
func eachItem[T, L runtime.Object](
	ctx context.Context, what string, list func(context.Context, metav1.ListOptions) (L, error),
	options metav1.ListOptions, use func(T),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	err := pages.EachListItemWithAlloc(ctx, options, func(item runtime.Object) error {
		use(item.(T))
		return nil
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", what, err)
	}
	return nil
}

// readServices reads a cluster's Services and EndpointSlices again, for the fields that their models leave out.
func (w *World) readServices(ctx context.Context) error {
	return errors.Join(
		eachItem(ctx, "Services", w.cluster.core.Services("").List, metav1.ListOptions{}, func(s *corev1.Service) {
			s.ManagedFields, w.ServiceObjects[model.KeyOf(s)] = nil, s
		}),
		eachItem(ctx, "EndpointSlices", w.cluster.discovery.EndpointSlices("").List,
			metav1.ListOptions{LabelSelector: kinds.EndpointSlice.LabelSelector},
			func(s *discoveryv1.EndpointSlice) { w.slices[model.KeyOf(s)] = s }))
}

// ReadAddresses reads a cluster's Pods and Nodes again, for their hostnames, host ports and addresses. Only questions
// about connections need that. Call it before any change.
func (w *World) ReadAddresses(ctx context.Context) error {
	w.snapshot = nil
	ranges := eachItem(ctx, "ServiceCIDRs", w.cluster.networking.ServiceCIDRs().List, metav1.ListOptions{},
		func(r *networkingv1.ServiceCIDR) { w.serviceCIDRs[r.Name] = r.Spec.CIDRs })
	// They only tell of addresses that are not in use.
	if apierrors.IsNotFound(ranges) || apierrors.IsForbidden(ranges) {
		ranges = nil
	}
	return errors.Join(ranges,
		eachItem(ctx, "Nodes", w.cluster.core.Nodes().List, metav1.ListOptions{}, w.keepNode),
		eachItem(ctx, "Pods", w.cluster.core.Pods("").List, metav1.ListOptions{FieldSelector: kinds.Pod.FieldSelector},
			func(pod *corev1.Pod) { w.podSpecs[model.KeyOf(pod)] = specOf(pod) }))
}

func (a *addresses) keepNode(n *corev1.Node) {
	a.nodes[n.Name] = node{n.Status.Addresses, append(n.Spec.PodCIDRs, n.Spec.PodCIDR)}
}

// keepAddresses takes what it needs of an object from a file.
func (w *World) keepAddresses(o object) error {
	switch o.kind {
	case kindService:
		return decodeAnd(o, func(s *corev1.Service) error { return w.keepService(o, s) })
	case kindNode:
		return decodeAnd(o, func(n *corev1.Node) error { w.keepNode(n); return nil })
	case kindServiceCIDR:
		return decodeAnd(o, func(r *networkingv1.ServiceCIDR) error {
			w.serviceCIDRs[r.Name] = r.Spec.CIDRs
			return nil
		})
	case kindPod:
		return decodeAnd(o, func(pod *corev1.Pod) error { w.podSpecs[o.id.Key] = specOf(pod); return nil })
	case kindSlice:
		return decodeAnd(o, func(s *discoveryv1.EndpointSlice) error { w.slices[o.id.Key] = s; return nil })
	}
	return nil
}

func decodeAnd[T any](o object, use func(*T) error) error {
	object := new(T)
	if err := o.decode(object); err != nil {
		return err
	}
	return use(object)
}

// keepService lets a Service that is applied again keep what the cluster has given it.
func (w *World) keepService(o object, s *corev1.Service) error {
	s.ObjectMeta = o.Meta
	if held := w.ServiceObjects[o.id.Key]; held != nil {
		if len(s.Status.LoadBalancer.Ingress) == 0 && s.Spec.LoadBalancerIP == held.Spec.LoadBalancerIP {
			s.Status.LoadBalancer = held.Status.LoadBalancer
		}
		for i, port := range s.Spec.Ports {
			if at := slices.IndexFunc(held.Spec.Ports, func(p corev1.ServicePort) bool {
				return p.Name == port.Name
			}); at >= 0 {
				s.Spec.Ports[i].NodePort = cmp.Or(port.NodePort, held.Spec.Ports[at].NodePort)
			}
		}
	}
	_, err := exposureOf(s)
	if s.Spec.Type == corev1.ServiceTypeExternalName && strings.Trim(s.Spec.ExternalName, ".") == "" {
		err = errors.New("spec.externalName is required for type ExternalName")
	}
	if err != nil {
		return o.fault(err)
	}
	w.ServiceObjects[o.id.Key] = s
	return nil
}

// sameAddresses compares what two copies of a Service say beyond their models.
func sameAddresses(a, b object) bool {
	var one, other corev1.Service
	if a.decode(&one) != nil || b.decode(&other) != nil {
		return false
	}
	one.Namespace = other.Namespace
	e, _ := exposureOf(&one)
	f, _ := exposureOf(&other)
	return one.Spec.ExternalName == other.Spec.ExternalName && reflect.DeepEqual(e, f)
}

// forget reports whether it held the object.
func (a *addresses) forget(o object) (held bool) {
	switch key := o.id.Key; o.kind {
	case kindService:
		held = a.ServiceObjects[key] != nil
		delete(a.ServiceObjects, key)
	case kindNode:
		delete(a.nodes, key.Name)
	case kindServiceCIDR:
		delete(a.serviceCIDRs, key.Name)
	case kindSlice:
		delete(a.slices, key)
	case kindEndpoints:
		delete(a.endpoints, key)
	case kindNamespace:
		deleteNamespace(a.ServiceObjects, key.Name)
		deleteNamespace(a.slices, key.Name)
		deleteNamespace(a.endpoints, key.Name)
	}
	return held
}

func deleteNamespace[V any](objects map[model.Key]V, namespace string) {
	maps.DeleteFunc(objects, func(key model.Key, _ V) bool { return key.Namespace == namespace })
}

func dnsName(text string) string { return strings.TrimSuffix(strings.ToLower(text), ".") }

// exposureOf is nil for a Service that has only a cluster IP. An error is about values that are left out.
func exposureOf(s *corev1.Service) (_ *reach.Exposure, err error) {
	spec := &s.Spec
	isBalancer := spec.Type == corev1.ServiceTypeLoadBalancer
	hasNodePorts := isBalancer || spec.Type == corev1.ServiceTypeNodePort
	if spec.Type == corev1.ServiceTypeExternalName || spec.ClusterIP == corev1.ClusterIPNone ||
		!hasNodePorts && len(spec.ExternalIPs) == 0 {
		return nil, nil
	}
	addIP := func(list *[]netip.Addr, field, text string) {
		if ip, bad := netip.ParseAddr(text); bad == nil {
			*list = append(*list, ip.Unmap())
		} else if text != "" {
			err = cmp.Or(err, fmt.Errorf("%s: %q is not an IP address", field, text))
		}
	}
	e := &reach.Exposure{
		Service: model.KeyOf(s), NodePorts: map[uint16]uint16{},
		Local: spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
	}
	for _, text := range spec.ExternalIPs {
		addIP(&e.ExternalIPs, "spec.externalIPs", text)
	}
	allocates := !isBalancer || spec.AllocateLoadBalancerNodePorts == nil || *spec.AllocateLoadBalancerNodePorts
	for _, port := range spec.Ports {
		if hasNodePorts && isTCP(port.Protocol) && (allocates || port.NodePort != 0) {
			e.NodePorts[uint16(port.Port)] = uint16(port.NodePort)
		}
	}
	if !isBalancer {
		return e, err
	}

	e.Balancer = &reach.Balancer{}
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		addIP(&e.Balancer.IPs, "status.loadBalancer.ingress", ingress.IP)
		if ingress.Hostname != "" {
			e.Balancer.Hostnames = append(e.Balancer.Hostnames, dnsName(ingress.Hostname))
		}
		e.Balancer.Proxies = e.Balancer.Proxies ||
			ingress.IPMode != nil && *ingress.IPMode == corev1.LoadBalancerIPModeProxy
	}
	if e.Balancer.IPs == nil {
		addIP(&e.Balancer.IPs, "spec.loadBalancerIP", spec.LoadBalancerIP)
	}
	ranges := spec.LoadBalancerSourceRanges
	if text := strings.TrimSpace(s.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(ranges) == 0 &&
		text != "" {
		ranges = strings.Split(text, ",")
	}
	for _, text := range ranges {
		if block, bad := netip.ParsePrefix(strings.TrimSpace(text)); bad == nil {
			e.Balancer.SourceRanges = append(e.Balancer.SourceRanges, block.Masked())
		} else {
			err = cmp.Or(err, fmt.Errorf("spec.loadBalancerSourceRanges: %q is not a CIDR block", text))
		}
	}
	return e, err
}

func isTCP(protocol corev1.Protocol) bool {
	return cmp.Or(protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP
}

// surroundings gathers the names and addresses that the proxies are not told of.
func (w *World) surroundings(ctx *krt.Context) reach.Cluster {
	c := reach.Cluster{
		Aliases: map[string]string{}, Endpoints: w.endpointNames(), AllNodes: w.Live(),
		Nodes: map[netip.Addr]string{}, NodeNames: map[string][]netip.Addr{},
		UnwatchedPods: map[netip.Addr]bool{}, UnwatchedServices: map[string]bool{},
	}
	for key, s := range w.ServiceObjects {
		if s.Spec.Type == corev1.ServiceTypeExternalName {
			c.Aliases[w.install.Hostname(key)] = dnsName(s.Spec.ExternalName)
		} else if !w.Settings.Discovers(ctx, key.Namespace) {
			c.UnwatchedServices[w.install.Hostname(key)] = true
			addRanges(&c, "the cluster IP of Service "+key.String()+", which discoverySelectors leave out",
				append([]string{s.Spec.ClusterIP}, s.Spec.ClusterIPs...)...)
		}
		if e, _ := exposureOf(s); e != nil {
			c.Exposures = append(c.Exposures, e)
		}
	}
	for key, pod := range w.Pods.All(ctx) {
		onNode := w.podSpecs[key].nodeIPs
		if pod.HostNetwork {
			onNode = pod.IPs
		} else if pod.Live() && !w.Settings.Discovers(ctx, key.Namespace) {
			for _, ip := range pod.IPs {
				c.UnwatchedPods[ip] = true
			}
		}
		for _, ip := range onNode {
			if pod.Node != "" {
				c.Nodes[ip] = pod.Node
			}
		}
	}
	for name, n := range w.nodes {
		addNode(&c, name, n)
	}
	for name, blocks := range w.serviceCIDRs {
		addRanges(&c, "in ServiceCIDR "+name, blocks...)
	}
	for key, gateway := range w.Gateways.All(ctx) {
		for _, address := range gateway.Addresses {
			addRanges(&c, "the address of Gateway "+key.String(), address.IP.String())
		}
	}
	slices.SortFunc(c.Ranges, func(a, b reach.Range) int {
		return cmp.Or(b.Block.Bits()-a.Block.Bits(), strings.Compare(a.Owner, b.Owner))
	})
	return c
}

// addRanges takes blocks and single addresses, and skips any other text.
func addRanges(c *reach.Cluster, owner string, texts ...string) {
	for _, text := range texts {
		if block, err := literal.ParseBlock(text); err == nil {
			c.Ranges = append(c.Ranges, reach.Range{Block: block, Owner: owner})
		}
	}
}

func addNode(c *reach.Cluster, name string, n node) {
	var ips []netip.Addr
	names := []string{name}
	for _, address := range n.addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil {
			ips, c.Nodes[ip.Unmap()], c.AllNodes = append(ips, ip.Unmap()), name, true
		} else {
			names = append(names, address.Address)
		}
	}
	for _, name := range names {
		c.NodeNames[dnsName(name)] = ips
	}
	addRanges(c, "in the pod range of node "+name, n.podCIDRs...)
}
