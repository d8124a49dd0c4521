// Package ztunnel turns Pods, Services and entries into the WDS resources that ztunnel is sent, which have the type
// istio.workload.Address. A pod's Workload is made in workload.go, a Service in service.go, and those of ServiceEntries
// and WorkloadEntries in entry.go. Package policy, below this one, writes ztunnel's Authorization resources.
package ztunnel

import (
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/networks"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// promptWorkloads is how many pods a second may be derived at once because something else has changed, such as a
// policy or their node. Any more give way to pods that have changed themselves.
const promptWorkloads = 128

// Sources are what addresses are derived from.
type Sources struct {
	Inputs    *model.Inputs
	Settings  *settings.Settings
	Cache     *podcache.Cache
	Policies  *policy.Policies
	Entries   *entries.Entries
	Waypoints *attach.Waypoints
	Networks  *networks.Networks
}

// Addresses are the resources of type istio.workload.Address. No name is in two of the collections.
type Addresses struct {
	Services  *krt.Collection[model.Key, *resource.Resource]
	Pods      *krt.Collection[model.Key, *resource.Resource]
	Endpoints *krt.Collection[krt.Part[model.Key, netip.Addr], *resource.Resource]

	Hosts           *krt.Collection[model.Key, *resource.Resource]
	InlineEndpoints *krt.Collection[krt.Part[model.Key, string], *resource.Resource]
	WorkloadEntries *krt.Collection[model.Key, *resource.Resource]
	NetworkGateways *krt.Collection[string, *resource.Resource]

	servicesBySelector *krt.SelectorIndex[serviceKey, *service]
}

// builder holds what the derivation's functions read.
type builder struct {
	Sources
	// services holds what membership needs of a Service or a ServiceEntry's host, so that a change to the rest
	// leaves its pods alone. Both kinds share one index, so that a pod makes one query.
	services           *krt.Collection[serviceKey, *service]
	servicesBySelector *krt.SelectorIndex[serviceKey, *service]
	slicesByPod        *krt.Index[model.Key, model.Key, *model.EndpointSlice]
	slicesByService    *krt.Index[model.Key, model.Key, *model.EndpointSlice]
	scratch            scratch
}

// New adds the addresses to the graph of their sources.
func New(sources Sources) *Addresses {
	b, in := &builder{Sources: sources}, sources.Inputs
	b.services = krt.Join("membership",
		krt.Expand("Service membership", in.Services.Collection, (*service).equal, b.serviceMembership),
		krt.Expand("ServiceEntry membership", b.Entries.Hosts, (*service).equal, hostMembership))
	b.servicesBySelector = krt.NewSelectorIndex(b.services, func(key serviceKey, s *service) (krt.Scoped, bool) {
		return krt.Scoped{Scope: key.Of.Namespace, Labels: s.selector}, !s.selector.Empty()
	})
	b.slicesByPod = krt.NewIndex(in.Slices.Collection,
		func(_ model.Key, slice *model.EndpointSlice) (pods []model.Key) {
			for _, pod := range slice.Pods {
				pods = append(pods, pod.Key)
			}
			return pods
		})
	b.slicesByService = krt.NewIndex(in.Slices.Collection, model.SliceOwner)
	equal := (*resource.Resource).Equal
	// ztunnel forgets the members of a service that goes, and the unhealthy ones of a service that stops taking them,
	// until they are sent again. Were the change undone before its turn, a pod would come out as it was, and not be
	// sent.
	b.services.Barrier(func(c krt.Change[serviceKey, *service]) bool {
		return !c.Has || c.Had && c.Old.admitsAll && !c.New.admitsAll
	})
	limit := rate.NewLimiter(promptWorkloads, promptWorkloads)
	allow := func(pods int) bool { return limit.AllowN(time.Now(), pods) }
	return &Addresses{
		Services:  krt.Map("Service addresses", in.Services.Collection, equal, b.serviceAddress),
		Pods:      krt.PacedMap("pod Workloads", in.Pods.Collection, equal, b.podAddress, allow),
		Endpoints: krt.Expand("slice Workloads", in.Slices.Collection, equal, b.sliceAddresses),

		Hosts:           krt.Map("ServiceEntry addresses", b.Entries.Hosts, equal, b.hostAddress),
		InlineEndpoints: krt.Expand("ServiceEntry Workloads", b.Entries.Services, equal, b.inlineAddresses),
		WorkloadEntries: krt.Map("WorkloadEntry Workloads", b.Entries.Workloads, equal, b.workloadEntryAddress),
		NetworkGateways: krt.Map("network gateway Workloads", b.Networks.Gateways, equal, b.networkGatewayAddress),

		servicesBySelector: b.servicesBySelector,
	}
}
