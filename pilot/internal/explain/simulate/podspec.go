package simulate

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// annotationDNS turns the capture of one pod's DNS queries on or off.
const annotationDNS = "ambient.istio.io/dns-capture"

// podSpec is what a pod says about names and addresses.
type podSpec struct {
	reach.PodSpec
	nodeIPs []netip.Addr
	// dnsCapture is the value of [annotationDNS].
	dnsCapture string
	// replicas has all the ordinals of the pod's template. Ordinals has those that this pod stands for.
	replicas *reach.Ordinals
	agent    agentConfig
	// autoImage means that the pod cannot start unless it is injected.
	autoImage bool
}

func specOf(pod *corev1.Pod) podSpec {
	spec := &pod.Spec
	policy := cmp.Or(spec.DNSPolicy, corev1.DNSClusterFirst)
	s := podSpec{agent: agentConfigOf(pod), dnsCapture: pod.Annotations[annotationDNS], PodSpec: reach.PodSpec{
		Hostname: spec.Hostname, Subdomain: spec.Subdomain,
		// With the policy None, the pod's own nameservers may well be the cluster's.
		NoClusterDNS: policy == corev1.DNSDefault || policy == corev1.DNSClusterFirst && spec.HostNetwork,
	}}
	s.autoImage = proxypod.HasAutoImage(spec)
	if spec.DNSConfig != nil {
		for _, domain := range spec.DNSConfig.Searches {
			s.Searches = append(s.Searches, dnsName(domain))
		}
	}
	for _, alias := range slices.Backward(spec.HostAliases) { // The first line of a hosts file wins.
		for _, name := range alias.Hostnames {
			if ip, err := netip.ParseAddr(alias.IP); err == nil {
				if s.HostAliases == nil {
					s.HostAliases = map[string]netip.Addr{}
				}
				s.HostAliases[dnsName(name)] = ip.Unmap()
			}
		}
	}
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		for _, port := range container.Ports {
			if port.HostPort == 0 || !isTCP(port.Protocol) || spec.HostNetwork {
				continue
			}
			hostPort := reach.HostPort{Host: uint16(port.HostPort), Container: uint16(port.ContainerPort)}
			if ip, err := netip.ParseAddr(port.HostIP); err == nil && !ip.IsUnspecified() {
				hostPort.IP = ip.Unmap()
			}
			s.HostPorts = append(s.HostPorts, hostPort)
		}
	}
	for _, host := range append(pod.Status.HostIPs, corev1.HostIP{IP: pod.Status.HostIP}) {
		if ip, err := netip.ParseAddr(host.IP); err == nil {
			s.nodeIPs = append(s.nodeIPs, ip.Unmap())
		}
	}
	return s
}

// templateSpec is [specOf] with the hostnames that a StatefulSet or an indexed Job gives its pods. Without
// spec.replicas, an autoscaler may make any number of them.
func templateSpec(o object, template *corev1.Pod) (podSpec, error) {
	s := specOf(template)
	if o.Kind != kindStatefulSet && o.Kind != kindJob {
		return s, nil
	}
	var set struct {
		Spec struct {
			ServiceName    string                     `json:"serviceName"`
			Replicas       *int32                     `json:"replicas"`
			Ordinals       appsv1.StatefulSetOrdinals `json:"ordinals"`
			CompletionMode batchv1.CompletionMode     `json:"completionMode"`
			Completions    *int32                     `json:"completions"`
		} `json:"spec"`
	}
	err := o.decode(&set)
	count := set.Spec.Completions
	if o.Kind == kindStatefulSet {
		s.Subdomain, count = set.Spec.ServiceName, set.Spec.Replicas
	} else if set.Spec.CompletionMode != batchv1.IndexedCompletion {
		return s, err
	}
	s.Hostname, s.Ordinals = o.id.Key.Name, &reach.Ordinals{First: int(set.Spec.Ordinals.Start), Last: math.MaxInt}
	if count != nil {
		s.Ordinals.Last = s.Ordinals.First + max(1, int(*count)) - 1
	}
	s.replicas = s.Ordinals
	return s, err
}

// over returns a template's spec for a pod that exists, which keeps its node and its place in a StatefulSet.
func (s podSpec) over(old podSpec) podSpec {
	if s.nodeIPs = old.nodeIPs; s.Ordinals != nil && old.Ordinals == nil {
		s.Hostname, s.Ordinals = old.Hostname, nil
	}
	return s
}

// CapturesDNS reports whether ztunnel gets a pod's DNS queries while the pod is in the mesh. For a cluster's pod, its
// own annotation counts only after [World.ReadAddresses].
func (w *World) CapturesDNS(pod model.Key) bool {
	if captures, err := strconv.ParseBool(w.podSpecs[pod].dnsCapture); err == nil {
		return captures
	}
	return !w.noMeshDNS
}

// NeedsInjection reports whether a pod in files has the image [proxypod.AutoImage].
func (w *World) NeedsInjection(pod model.Key) bool {
	_, written := w.written[pod]
	return written && w.podSpecs[pod].autoImage
}

func (w *World) specAt(pod model.Key) reach.PodSpec {
	s := w.podSpecs[pod].PodSpec
	s.NoMeshDNS = !w.CapturesDNS(pod)
	return s
}
