package model

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Service is a Kubernetes Service of any type but ExternalName.
type Service struct {
	ServiceFacts
	// VIPs is empty for a headless Service.
	VIPs  []netip.Addr
	Ports []ServicePort
	// Families lists the primary family first.
	Families []corev1.IPFamily
	// Conditions holds only [WaypointBound] and [ConfigWarning].
	Conditions []Condition
	// External has the IPs and hostnames of its load balancer, and then spec.externalIPs.
	External []string
	// Balanced means that it has the type LoadBalancer.
	Balanced bool
}

// WaypointBound is the type of the condition that says whether an object has the waypoint that it asks for.
const WaypointBound = "istio.io/WaypointBound"

// ServiceRef names a Kubernetes Service or a ServiceEntry.
type ServiceRef struct {
	Key   Key
	Entry bool
}

func (r ServiceRef) String() string {
	if r.Entry {
		return "ServiceEntry " + r.Key.String()
	}
	return "Service " + r.Key.String()
}

// ServiceFacts are the fields of a [Service] that == can compare.
type ServiceFacts struct {
	UID string
	// Created is as in [Meta].
	Created int64
	// Labels and Annotations hold only Istio's.
	Labels, Annotations krt.Labels
	// Selector selects nothing when it is empty.
	Selector       krt.Labels
	Distribution   Distribution
	NodeLocal      bool
	PublishUnready bool
	// SessionAffinity is true for sessionAffinity: ClientIP.
	SessionAffinity bool
}

// ServicePort is one port of a Service. Exactly one of TargetNumber and TargetName is set.
type ServicePort struct {
	Name         string
	Number       uint16
	TargetNumber uint16
	TargetName   string
	Protocol     corev1.Protocol
	AppProtocol  string
	// OfEntry marks a ServiceEntry's port, whose target is overruled by a container port of the same name.
	OfEntry bool
}

// NewService makes the model of service, or nil for an ExternalName, which is only an alias in DNS. An error
// describes a field that was left out; the model is usable all the same.
func NewService(service *corev1.Service) (*Service, error) {
	spec := &service.Spec
	if spec.Type == corev1.ServiceTypeExternalName {
		return nil, nil
	}
	s := &Service{Families: spec.IPFamilies, ServiceFacts: ServiceFacts{
		UID: string(service.UID), Labels: istioKeys(service.Labels), Annotations: istioKeys(service.Annotations),
		Created:         createdAt(service),
		Selector:        krt.NewLabels(spec.Selector),
		NodeLocal:       deref(spec.InternalTrafficPolicy) == corev1.ServiceInternalTrafficPolicyLocal,
		PublishUnready:  spec.PublishNotReadyAddresses,
		SessionAffinity: spec.SessionAffinity == corev1.ServiceAffinityClientIP,
	}}
	s.Distribution = ParseDistribution(deref(spec.TrafficDistribution))
	if s.Distribution == DistributionUnset || s.Distribution == DistributionUnknown {
		s.Distribution = ParseDistribution(service.Annotations[config.AnnotationTrafficDistribution])
	}
	for _, port := range spec.Ports {
		p := ServicePort{
			Name: intern(port.Name), Number: uint16(port.Port), TargetName: intern(port.TargetPort.StrVal),
			Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP), AppProtocol: deref(port.AppProtocol),
		}
		if p.TargetName == "" {
			p.TargetNumber = uint16(cmp.Or(port.TargetPort.IntVal, port.Port))
		}
		s.Ports = append(s.Ports, p)
	}
	s.Conditions = conditionsOfTypes(service.Status.Conditions, WaypointBound, ConfigWarning)
	for i := range s.Conditions {
		s.Conditions[i].ObservedGeneration = "0" // A Service has no generation.
	}

	if s.Balanced = spec.Type == corev1.ServiceTypeLoadBalancer; s.Balanced {
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			if address := cmp.Or(ingress.IP, ingress.Hostname); address != "" {
				s.External = append(s.External, address)
			}
		}
	}
	s.External = append(s.External, spec.ExternalIPs...)

	vips := spec.ClusterIPs
	if len(vips) == 0 && spec.ClusterIP != "" {
		vips = []string{spec.ClusterIP}
	}
	var err error
	if !slices.Contains(vips, corev1.ClusterIPNone) {
		s.VIPs, err = parseIPs("spec.clusterIPs", vips, func(vip string) string { return vip })
	}
	if len(s.Families) == 0 {
		s.Families = defaultFamilies(spec, s.VIPs)
	}
	return s, cmp.Or(err, s.Distribution.Check())
}

// defaultFamilies chooses as a cluster whose primary family is IPv4 would.
func defaultFamilies(spec *corev1.ServiceSpec, vips []netip.Addr) (families []corev1.IPFamily) {
	for _, vip := range vips {
		families = append(families, FamilyOf(vip))
	}
	policy := deref(spec.IPFamilyPolicy)
	unrestricted := policy == "" && spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0
	dualStack := policy == corev1.IPFamilyPolicyRequireDualStack || policy == corev1.IPFamilyPolicyPreferDualStack
	switch {
	case len(families) > 0:
		return families
	case unrestricted || dualStack:
		return []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
	}
	return []corev1.IPFamily{corev1.IPv4Protocol}
}

// FamilyOf returns the family of ip.
func FamilyOf(ip netip.Addr) corev1.IPFamily {
	if ip.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

// Equal reports whether the two are the same in every field.
func (s *Service) Equal(other *Service) bool {
	return s.ServiceFacts == other.ServiceFacts && slices.Equal(s.VIPs, other.VIPs) &&
		slices.Equal(s.Ports, other.Ports) && slices.Equal(s.Families, other.Families) &&
		slices.Equal(s.Conditions, other.Conditions) && slices.Equal(s.External, other.External) &&
		s.Balanced == other.Balanced
}

// Target returns the port of pod that p leads to, or false if pod lacks the named one.
func (p ServicePort) Target(pod *Pod) (uint16, bool) {
	if p.TargetName != "" {
		return pod.Port(p.TargetName)
	}
	if p.OfEntry {
		if number, named := pod.Port(p.Name); named {
			return number, true
		}
	}
	return p.TargetNumber, true
}

// TargetAmong is [ServicePort.Target] for a WorkloadEntry or an inline endpoint, given its ports.
func (p ServicePort) TargetAmong(ports map[string]uint32) (uint16, bool) {
	if number, named := ports[cmp.Or(p.TargetName, p.Name)]; named {
		return uint16(number), true
	}
	return p.TargetNumber, p.TargetName == ""
}

func deref[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
