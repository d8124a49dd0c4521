// Package derive wires the derivation: from the inputs to encoded resources, as one pure function that the server
// and istioctl both run.
package derive

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ambient"
	"github.com/mizzen-mesh/mizzen/pilot/internal/eds"
	"github.com/mizzen-mesh/mizzen/pilot/internal/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/grpcgen"
	"github.com/mizzen-mesh/mizzen/pilot/internal/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/route"
	"github.com/mizzen-mesh/mizzen/pilot/internal/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Mesh is the graph of one mesh. Fill its inputs, and run or flush its graph.
type Mesh struct {
	*model.Inputs
	Settings *settings.Settings
	Cache    *podcache.Cache
	Policies *policy.Policies
	Entries  *entries.Entries
	Findings Findings

	addresses    *ambient.Addresses
	envoy        *envoy.Generator
	forGRPC      subscriptions[grpcgen.Variant]
	forWaypoints subscriptions[envoy.Variant]
}

// New builds the graph.
func New(install model.Install, options policy.Options) *Mesh {
	in := model.NewInputs()
	m := &Mesh{Inputs: in, Settings: settings.New(in, install)}
	m.Cache = podcache.New(in.Pods.Collection, m.Settings)
	m.Policies = policy.New(in, m.Settings, options)
	m.Entries = entries.New(in, m.Settings)
	waypoints := waypoint.New(in, m.Settings, m.Entries)
	m.addresses = ambient.New(ambient.Sources{
		Inputs: in, Settings: m.Settings, Cache: m.Cache, Policies: m.Policies,
		Entries: m.Entries, Waypoints: waypoints, Networks: waypoint.NewNetworks(in, m.Settings),
	})
	endpoints := eds.New(in, m.Settings, m.Cache, m.Entries)
	routes := route.New(in, m.Settings, m.Entries, endpoints)
	m.envoy = envoy.New(envoy.Sources{Inputs: in, Settings: m.Settings, Entries: m.Entries, Endpoints: endpoints, Routes: routes, Waypoints: waypoints})
	m.Findings = m.newFindings(waypoints, routes)
	m.forWaypoints = newSubscriptions(in.Graph, "waypoint", m.envoy)
	m.forGRPC = newSubscriptions(in.Graph, "gRPC", grpcgen.New(grpcgen.Sources{
		Inputs: in, Settings: m.Settings, Entries: m.Entries, Policies: m.Policies, Endpoints: endpoints, Routes: routes,
	}))
	return m
}

// OnUpdate calls publish with what each batch changed. It is called for the first batch even if the mesh is empty.
func (m *Mesh) OnUpdate(publish func(*resource.Update)) {
	var update resource.Update
	itself := func(r *resource.Resource) *resource.Resource { return r }
	converted := func(c *policy.Converted) *resource.Resource { return c.Resource }
	gather(&update.Addresses, m.addresses.Services, itself)
	gather(&update.Addresses, m.addresses.Pods, itself)
	gather(&update.Addresses, m.addresses.Endpoints, itself)
	gather(&update.Addresses, m.addresses.Hosts, itself)
	gather(&update.Addresses, m.addresses.InlineEndpoints, itself)
	gather(&update.Addresses, m.addresses.WorkloadEntries, itself)
	gather(&update.Addresses, m.addresses.NetworkGateways, itself)
	gather(&update.Policies, m.Policies.Authorizations, converted)
	gather(&update.Policies, m.Policies.PeerAuthentications, converted)
	gather(&update.Policies, m.Policies.Strict, itself)
	subscribed := func(changes []krt.Change[resource.Key, *resource.Resource]) {
		for _, c := range changes {
			put(&update.Subscribed, c.Key, c.New)
		}
	}
	m.forGRPC.resources.Subscribe(subscribed)
	m.forWaypoints.resources.Subscribe(subscribed)
	m.envoy.OnOwned(func(key resource.Key, r *resource.Resource) { put(&update.Owned, key, r) })
	first := true
	m.Graph.AfterBatch(func(batch krt.Batch) {
		if whole := update; first || !whole.Empty() {
			whole.Queued = batch.Queued
			publish(&whole)
		}
		first, update = false, resource.Update{}
	})
}

func put(into *map[resource.Key]*resource.Resource, key resource.Key, r *resource.Resource) {
	if *into == nil {
		*into = map[resource.Key]*resource.Resource{}
	}
	(*into)[key] = r
}

func gather[K comparable, V any](into *[]resource.Change, from *krt.Collection[K, V], encoded func(V) *resource.Resource) {
	from.Subscribe(func(changes []krt.Change[K, V]) {
		*into = slices.Grow(*into, len(changes))
		for _, c := range changes {
			var change resource.Change
			if c.Had {
				change.Old = encoded(c.Old)
			}
			if c.Has {
				change.New = encoded(c.New)
			}
			if change.Old != nil || change.New != nil {
				*into = append(*into, change)
			}
		}
	})
}
