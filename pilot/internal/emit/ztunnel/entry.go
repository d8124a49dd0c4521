package ztunnel

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

func entryMembership(s *entries.Service, hostname string) *service {
	return &service{
		name: s.Key.Namespace + "/" + hostname, selector: s.Selector, ports: ztunnelPorts(s.Ports),
		admitsAll: s.Passthrough(),
	}
}

func hostMembership(_ *krt.Context, host model.Key, s *entries.Service) map[serviceKind]*service {
	return map[serviceKind]*service{entryHost: entryMembership(s, host.Name)}
}

// hostAddress gives a Service to one host of a ServiceEntry.
func (b *builder) hostAddress(ctx *krt.Context, host model.Key, s *entries.Service) (*resource.Resource, bool) {
	out := &api.Service{
		Name: s.Key.Name, Namespace: host.Namespace, Hostname: host.Name,
		Canonical: b.Entries.Canonical(ctx, s, host.Name),
	}
	if !s.TooLarge {
		out.SubjectAltNames = s.Spec.GetSubjectAltNames()
	}
	if s.Private {
		out.Visibility = api.Service_NAMESPACE
	}
	for _, block := range b.Entries.Addresses(ctx, s, host.Name) {
		if b.Waypoints.ForeignOwner(ctx, block, host.Namespace) != "" {
			continue
		}
		address := &api.NetworkAddress{Network: b.Settings.Fetch(ctx).Network, Address: block.Addr().AsSlice()}
		if !block.IsSingleIP() {
			address.Length = new(uint32(block.Bits()))
		}
		out.Addresses = append(out.Addresses, address)
	}
	for _, port := range ztunnelPorts(s.Ports) {
		out.Ports = append(out.Ports, encodePort(port, port.TargetNumber))
	}
	if s.Passthrough() {
		out.LoadBalancing = &api.LoadBalancing{
			Mode: api.LoadBalancing_PASSTHROUGH, HealthPolicy: api.LoadBalancing_ALLOW_ALL,
		}
	} else {
		out.LoadBalancing = nearness(b.Settings.Distribution(ctx, host.Namespace, s.Distribution()))
	}
	binding, _ := b.Waypoints.Entries.Fetch(ctx, s.Key)
	bindService(out, binding)
	return encodeService(out), true
}

// inlineAddresses gives a Workload to each endpoint that a ServiceEntry lists or implies, as a member of the hosts
// that the entry has won.
func (b *builder) inlineAddresses(ctx *krt.Context, key model.Key, s *entries.Service) map[string]*resource.Resource {
	addresses := map[string]*resource.Resource{}
	// What follows from the entry's labels is looked up once, since it may have very many.
	common := workload{Workload: &api.Workload{}}
	common.describe(key.Name, s.Labels, model.Redirected(s.Annotations))
	policies := sync.OnceValue(func() []string { return b.Policies.Listed(ctx, key.Namespace, s.Labels) })
	start := func(endpoint *networkingapi.WorkloadEntry, services ...*service) workload {
		w := b.newEntryWorkload(ctx, "ServiceEntry/"+key.String()+"/"+endpoint.GetAddress(), key, endpoint)
		proto.Merge(w.Workload, common.Workload)
		w.AuthorizationPolicies = policies()
		for _, service := range services {
			w.joinAsEntry(service, endpoint)
		}
		return w
	}
	var won []*service
	for _, host := range s.Spec.GetHosts() {
		if !b.Entries.Serves(ctx, s, host) {
			continue
		}
		membership := entryMembership(s, host)
		won = append(won, membership)
		if s.ResolvesHosts() {
			w := start(&networkingapi.WorkloadEntry{Address: host}, membership)
			addresses[host] = w.encode()
		}
	}
	if len(won) == 0 {
		return nil
	}
	if s.TooLarge { // Its endpoints stay, so that calls to their own addresses meet their waypoints and policies.
		won = nil
	}
	for _, endpoint := range s.Spec.GetEndpoints() {
		w := start(endpoint, won...)
		b.bindWorkload(ctx, &w, krt.NewLabels(endpoint.GetLabels()))
		addresses[endpoint.GetAddress()] = w.encode()
	}
	return addresses
}

func (b *builder) workloadEntryAddress(
	ctx *krt.Context, key model.Key, entry *entries.Workload,
) (*resource.Resource, bool) {
	w := b.newEntryWorkload(ctx, "WorkloadEntry/"+key.String(), key, entry.Spec)
	name := model.EntryWorkloadName(key.Name, entry.Labels, entry.Annotations)
	w.describe(name, entry.Labels, model.Redirected(entry.Annotations))
	w.AuthorizationPolicies = b.Policies.Listed(ctx, key.Namespace, entry.Labels)
	b.bindWorkload(ctx, &w, entry.Labels)
	for _, s := range b.servicesBySelector.Fetch(ctx, krt.Scoped{Scope: key.Namespace, Labels: entry.Labels}) {
		w.joinAsEntry(s, entry.Spec)
	}
	return w.encode(), true
}

// newEntryWorkload fills in what a WorkloadEntry and an inline endpoint have in common.
func (b *builder) newEntryWorkload(
	ctx *krt.Context, source string, key model.Key, spec *networkingapi.WorkloadEntry,
) workload {
	w := b.newWorkload(ctx, model.NetworkingGroup+"/"+source, key, nil)
	if ip, isIP := entries.ParseIP(spec.GetAddress()); isIP {
		w.Addresses = [][]byte{ip.AsSlice()}
		if _, taken := b.Waypoints.ForeignServiceAt(ctx, ip, key.Namespace); taken {
			// It stays an endpoint, and ztunnel does not find it by its address.
			w.NetworkMode = api.NetworkMode_HOST_NETWORK
		}
	} else {
		w.Hostname = spec.GetAddress()
	}
	w.ServiceAccount, w.Network = spec.GetServiceAccount(), cmp.Or(spec.GetNetwork(), w.Network)
	w.NetworkGateway = gatewayAddress(b.Networks.Entrance(ctx, w.Network))
	w.setLocality(model.ParseLocality(spec.GetLocality()))
	if spec.GetWeight() > 0 {
		w.Capacity = wrapperspb.UInt32(spec.GetWeight())
	}
	return w
}

func (w *workload) joinAsEntry(s *service, spec *networkingapi.WorkloadEntry) {
	w.join(s, func(port model.ServicePort) (uint16, bool) { return port.TargetAmong(spec.GetPorts()) })
}

// DiagnoseMembership reports a WorkloadEntry that is no service's endpoint, and its ports that no service has.
func (a *Addresses) DiagnoseMembership(ctx *krt.Context, key model.Key, entry *entries.Workload) []diag.Diagnostic {
	unused, selected := maps.Clone(entry.Spec.GetPorts()), false
	for _, s := range a.servicesBySelector.Fetch(ctx, krt.Scoped{Scope: key.Namespace, Labels: entry.Labels}) {
		selected = true
		for _, port := range s.ports {
			delete(unused, cmp.Or(port.TargetName, port.Name))
		}
	}
	switch {
	case !selected && !entry.Tunnel(): // With a tunnel, calls to its own address get mTLS.
		return []diag.Diagnostic{diag.NoEffect("spec.labels", "No Service or ServiceEntry selects this entry.").
			WithRemedy("Match its labels to the selector of a service in its namespace.").Quietly()}
	case len(unused) > 0:
		return []diag.Diagnostic{diag.NoEffect("spec.ports",
			"spec.ports: no service that selects this entry has a port named %s, so that mapping has no effect.",
			diag.Some(slices.Collect(maps.Keys(unused)))).WithRemedy("Use the name of the service's port.").Quietly()}
	}
	return nil
}
