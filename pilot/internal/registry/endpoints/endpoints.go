// Package endpoints finds the endpoints of a service: pods from the pod IP cache, WorkloadEntries, and the addresses
// that slices and ServiceEntries list.
package endpoints

import (
	"cmp"
	"net/netip"
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Endpoints finds the endpoints of services.
type Endpoints struct {
	in              *model.Inputs
	mesh            *settings.Settings
	cache           *podcache.Cache
	entries         *entries.Entries
	slicesByService *krt.Index[model.Key, model.Key, *model.EndpointSlice]
}

// New adds the indexes that it needs to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, cache *podcache.Cache, external *entries.Entries) *Endpoints {
	return &Endpoints{in, mesh, cache, external, krt.NewIndex(in.Slices.Collection, model.SliceOwner)}
}

// Service is a Kubernetes Service or a ServiceEntry, as far as its endpoints go.
type Service struct {
	Ref model.ServiceRef
	// Ports has the TCP ones. It may be shared.
	Ports []model.ServicePort
	// Entry is nil for a Kubernetes Service.
	Entry *entries.Service

	selector           krt.Labels
	families           []corev1.IPFamily // With none, any will do.
	distribution       model.Distribution
	nodeLocal, unready bool
	subset             krt.Labels
}

// NodeLocal reports whether callers may use only the endpoints on their own node.
func (s Service) NodeLocal() bool { return s.nodeLocal }

// SelectsPods reports whether it is a Kubernetes Service with a selector.
func (s Service) SelectsPods() bool { return s.Entry == nil && !s.selector.Empty() }

// Service returns the service that ref names. One that does not exist has no ports.
func (e *Endpoints) Service(ctx *krt.Context, ref model.ServiceRef) Service {
	s := Service{Ref: ref}
	if ref.Entry {
		if entry, exists := e.entries.Services.Fetch(ctx, ref.Key); exists {
			s.Entry, s.Ports, s.selector, s.distribution = entry, entry.Ports, entry.Selector, entry.Distribution()
		}
	} else if service, exists := e.in.Services.Fetch(ctx, ref.Key); exists {
		s.Ports, s.selector, s.families, s.distribution = service.Ports, service.Selector, service.Families,
			service.Distribution
		s.nodeLocal, s.unready = service.NodeLocal, service.PublishUnready
	}
	notTCP := func(p model.ServicePort) bool { return p.Protocol != corev1.ProtocolTCP }
	if slices.ContainsFunc(s.Ports, notTCP) {
		s.Ports = slices.DeleteFunc(slices.Clone(s.Ports), notTCP)
	}
	return s
}

// Port returns the TCP port of that number.
func (s Service) Port(number uint16) (model.ServicePort, bool) {
	if at := slices.IndexFunc(s.Ports, func(p model.ServicePort) bool { return p.Number == number }); at >= 0 {
		return s.Ports[at], true
	}
	return model.ServicePort{}, false
}

// Endpoint is one place to send traffic to.
type Endpoint struct {
	// IPs is in the Service's order of families. It is empty if Hostname has to be looked up instead.
	IPs      []netip.Addr
	Hostname string
	Port     uint16
	// Account is zero for an address that a slice lists.
	Account identity.Account
	// Tunnel means that it takes HBONE. UID tells a pod from an earlier one at the same address.
	Tunnel bool
	UID    string
	// Pod means that it is one. Source is the EndpointSlice or WorkloadEntry that it comes from, if there is one.
	Pod    bool
	Source Source

	Place Place
	// Workload is its name in metrics. It is empty for an address that a slice lists.
	Workload string
	// Labels are those of its pod or WorkloadEntry, or those that a ServiceEntry gives it.
	Labels krt.Labels
	weight uint32
}

// Source is an object in the namespace of a service.
type Source struct{ Kind, Name string }

// Ready returns the endpoints that may be sent traffic for a host and port of s.
func (e *Endpoints) Ready(ctx *krt.Context, s Service, host string, port uint16) []Endpoint {
	return e.find(ctx, s, host, port, s.unready, true)
}

// All returns the unready ones too.
func (e *Endpoints) All(ctx *krt.Context, s Service, host string, port uint16) []Endpoint {
	return e.find(ctx, s, host, port, true, true)
}

// Listed is [Endpoints.All] without the pods that a selector finds, so it has those that a user wrote down.
func (e *Endpoints) Listed(ctx *krt.Context, s Service, host string, port uint16) []Endpoint {
	return e.find(ctx, s, host, port, true, false)
}

func (e *Endpoints) find(ctx *krt.Context, s Service, host string, number uint16, unready, selectPods bool) []Endpoint {
	port, exists := s.Port(number)
	if !exists || s.Entry != nil && s.Entry.TooLarge {
		return nil
	}
	f := finder{Endpoints: e, ctx: ctx, service: s, port: port, unready: unready}
	if !s.selector.Empty() {
		if selectPods {
			f.addSelectedPods()
		}
		f.addSelectedEntries()
	}
	switch {
	case s.Entry == nil:
		f.addSlices()
	case s.Entry.ResolvesHosts() || s.Entry.Passthrough() && s.selector.Empty():
		f.addEntry(s.Ref.Key.Name, &networkingapi.WorkloadEntry{Address: host}, krt.Labels{}, false)
	default:
		tunnel := model.Redirected(s.Entry.Annotations) || model.EndsTunnel(s.Entry.Labels)
		for _, endpoint := range s.Entry.Spec.GetEndpoints() {
			labels := krt.NewLabels(endpoint.GetLabels())
			f.addEntry(s.Ref.Key.Name, endpoint, labels, tunnel || model.EndsTunnel(labels))
		}
	}
	return f.found
}

// finder gathers the endpoints of one port.
type finder struct {
	*Endpoints
	ctx     *krt.Context
	service Service
	port    model.ServicePort
	unready bool
	found   []Endpoint
	source  Source // Of the endpoints that are being added.
}

func (f *finder) addSelectedPods() {
	selector := krt.Scoped{Scope: f.service.Ref.Key.Namespace, Labels: f.service.selector}
	for key, pod := range f.cache.Selected(f.ctx, selector, f.unready) {
		if target, ok := f.port.Target(pod); ok {
			f.addPod(key, pod, target)
		}
	}
}

func (f *finder) addSelectedEntries() {
	for key, entry := range f.entries.WorkloadsBySelector.Fetch(f.ctx,
		krt.Scoped{Scope: f.service.Ref.Key.Namespace, Labels: f.service.selector}) {
		f.source = Source{"WorkloadEntry", key.Name}
		name := model.EntryWorkloadName(key.Name, entry.Labels, entry.Annotations)
		f.addEntry(name, entry.Spec, entry.Labels, entry.Tunnel())
	}
	f.source = Source{}
}

func (f *finder) addSlices() {
	pods := f.cache.Endpoints
	if f.unready {
		pods = f.in.Pods.Collection
	}
	for key, slice := range f.slicesByService.Fetch(f.ctx, f.service.Ref.Key) {
		f.source = Source{"EndpointSlice", key.Name}
		target, ok := slice.Port(f.port.Name)
		if !ok {
			continue
		}
		for _, ref := range slice.Pods {
			if !ref.Ready && !f.unready {
				continue
			}
			if pod, ok := pods.Fetch(f.ctx, ref.Key); ok && ref.Is(pod) && pod.Live() &&
				f.mesh.Discovers(f.ctx, ref.Key.Namespace) {
				f.addPod(ref.Key, pod, target)
			}
		}
		for _, endpoint := range slice.Endpoints {
			if endpoint.Ready || f.unready {
				f.add(Endpoint{IPs: endpoint.IPs[:1], Port: target})
			}
		}
	}
}

func (f *finder) addPod(key model.Key, pod *model.Pod, target uint16) {
	f.add(Endpoint{
		IPs: pod.IPs, Port: target, Account: Account(key.Namespace, pod.ServiceAccount), Tunnel: pod.Tunnel(),
		UID: pod.UID, Pod: true, Place: f.PlaceOf(f.ctx, pod), Labels: pod.Labels, Workload: pod.WorkloadName(key.Name),
	})
}

// addEntry leaves out an endpoint on another network, which only a tunnel could reach.
func (f *finder) addEntry(workload string, spec *networkingapi.WorkloadEntry, labels krt.Labels, tunnel bool) {
	local := f.mesh.Fetch(f.ctx).Network
	target, ok := f.port.TargetAmong(spec.GetPorts())
	if !ok || cmp.Or(spec.GetNetwork(), local) != local {
		return
	}
	endpoint := Endpoint{
		Port: target, Account: Account(f.service.Ref.Key.Namespace, spec.GetServiceAccount()),
		Place: PlaceOfEntry(spec, labels), Labels: labels, weight: spec.GetWeight(), Tunnel: tunnel,
		Workload: workload,
	}
	if ip, isIP := entries.ParseIP(spec.GetAddress()); isIP {
		endpoint.IPs = []netip.Addr{ip}
	} else {
		endpoint.Hostname = spec.GetAddress()
	}
	f.add(endpoint)
}

func (f *finder) add(endpoint Endpoint) {
	if len(f.service.families) > 0 {
		endpoint.IPs = inFamilies(endpoint.IPs, f.service.families)
	}
	if (len(endpoint.IPs) > 0 || endpoint.Hostname != "") && f.inSubset(endpoint) {
		endpoint.Source = f.source
		f.found = append(f.found, endpoint)
	}
}

// Account is the identity of a workload that may name no service account.
func Account(namespace, name string) identity.Account {
	return identity.Account{Namespace: namespace, ServiceAccount: cmp.Or(name, "default")}
}

func inFamilies(ips []netip.Addr, families []corev1.IPFamily) (usable []netip.Addr) {
	for _, family := range families {
		if i := slices.IndexFunc(ips, func(ip netip.Addr) bool { return model.FamilyOf(ip) == family }); i >= 0 {
			usable = append(usable, ips[i])
		}
	}
	return usable
}
