// Package derive wires the derivation: from the inputs to encoded resources, as one pure function that the server
// and istioctl both run.
package derive

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ambient"
	"github.com/mizzen-mesh/mizzen/pilot/internal/eds"
	"github.com/mizzen-mesh/mizzen/pilot/internal/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Mesh is the graph of one mesh. Fill its inputs, and run or flush its graph.
type Mesh struct {
	*model.Inputs
	Settings *settings.Settings
	Cache    *podcache.Cache
	Policies *policy.Policies

	addresses *ambient.Addresses
	// Resources for Envoy and gRPC are derived only for the names in subscriptions, so a mesh of ztunnels pays
	// nothing for them.
	generators    map[string]generator
	subscriptions *krt.Input[resource.Key, struct{}]
	subscribed    *krt.Collection[resource.Key, *resource.Resource]
}

// generator derives the resource of one type with a given name.
type generator func(ctx *krt.Context, name string) *resource.Resource

// New builds the graph.
func New(install model.Install, options policy.Options) *Mesh {
	in := model.NewInputs()
	m := &Mesh{Inputs: in, Settings: settings.New(in, install)}
	m.Cache = podcache.New(in.Pods.Collection, m.Settings)
	m.Policies = policy.New(in, m.Settings, options)
	m.addresses = ambient.New(ambient.Sources{Inputs: in, Settings: m.Settings, Cache: m.Cache, Policies: m.Policies})

	m.generators = map[string]generator{eds.Type: eds.New(in, m.Settings, m.Cache).Generate}
	m.subscriptions = krt.NewInput[resource.Key](in.Graph, "subscriptions", krt.Same[struct{}])
	m.subscriptions.Replace(nil)
	m.subscribed = krt.Map("subscribed resources", m.subscriptions.Collection, (*resource.Resource).Equal,
		func(ctx *krt.Context, key resource.Key, _ struct{}) (*resource.Resource, bool) {
			return m.generators[key.TypeURL](ctx, key.Name), true
		})
	return m
}

// Types lists the type URLs that [Mesh.Want] takes.
func (m *Mesh) Types() []string { return slices.Sorted(maps.Keys(m.generators)) }

// Want starts or stops the derivation of one resource. While it is wanted it has a value, if only a missing one.
func (m *Mesh) Want(key resource.Key, wanted bool) {
	if wanted {
		m.subscriptions.Set(key, struct{}{})
	} else {
		m.subscriptions.Delete(key)
	}
}

// OnUpdate calls publish with what each batch changed. It is called for the first batch even if the mesh is empty.
func (m *Mesh) OnUpdate(publish func(*resource.Update)) {
	var update resource.Update
	itself := func(r *resource.Resource) *resource.Resource { return r }
	converted := func(c *policy.Converted) *resource.Resource { return c.Resource }
	gather(&update.Addresses, m.addresses.Services, itself)
	gather(&update.Addresses, m.addresses.Pods, itself)
	gather(&update.Addresses, m.addresses.Endpoints, itself)
	gather(&update.Policies, m.Policies.Authorizations, converted)
	gather(&update.Policies, m.Policies.PeerAuthentications, converted)
	gather(&update.Policies, m.Policies.Strict, itself)
	m.subscribed.Subscribe(func(changes []krt.Change[resource.Key, *resource.Resource]) {
		update.Subscribed = make(map[resource.Key]*resource.Resource, len(changes))
		for _, c := range changes {
			update.Subscribed[c.Key] = c.New
		}
	})
	first := true
	m.Graph.AfterBatch(func(batch krt.Batch) {
		if whole := update; first || !whole.Empty() {
			whole.Queued = batch.Queued
			publish(&whole)
		}
		first, update = false, resource.Update{}
	})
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
