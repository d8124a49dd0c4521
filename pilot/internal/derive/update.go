package derive

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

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
	gather(&update.Policies, m.ZtunnelPolicies.Authorizations, converted)
	gather(&update.Policies, m.ZtunnelPolicies.PeerAuthentications, converted)
	gather(&update.Policies, m.ZtunnelPolicies.Strict, itself)
	subscribed := func(changes []krt.Change[resource.Key, *resource.Resource]) {
		for _, c := range changes {
			put(&update.Subscribed, c.Key, c.New)
		}
	}
	m.forGRPC.resources.Subscribe(subscribed)
	m.forWaypoints.resources.Subscribe(subscribed)
	m.forGateways.resources.Subscribe(subscribed)
	m.forClusters.resources.Subscribe(subscribed)
	m.forExtensions.resources.Subscribe(subscribed)
	owned := func(key resource.Key, r *resource.Resource) {
		if !key.Proxy.Foreseen {
			put(&update.Owned, key, r)
		}
	}
	m.waypoints.onOwned(owned)
	m.gateways.onOwned(owned)
	follow(m.secrets, owned, func(key resource.Key) resource.Key { return key })
	m.clusters.all.Subscribe(func(changes []krt.Change[resource.Key, cluster]) {
		for _, c := range changes {
			owned(c.Key, c.New.Resource)
		}
	})

	editsPolicy := false
	onEdit(m.AuthorizationPolicies, &editsPolicy, func(p *model.AuthorizationPolicy) bool {
		return p.Spec.GetAction() == securityapi.AuthorizationPolicy_DENY
	})
	onEdit(m.PeerAuthentications, &editsPolicy, func(*model.PeerAuthentication) bool { return false })
	onEdit(m.RequestAuthentications, &editsPolicy, func(*model.RequestAuthentication) bool { return false })
	onEdit(m.EnvoyFilters, &editsPolicy, func(*model.EnvoyFilter) bool { return false })
	onEdit(m.WasmPlugins, &editsPolicy, func(*model.WasmPlugin) bool { return false })
	onEdit(m.TrafficExtensions, &editsPolicy, func(*model.TrafficExtension) bool { return false })
	first, held := true, heldPolicies{}
	var behindSince time.Time
	m.Graph.AfterBatch(func(batch krt.Batch) {
		whole := update
		whole.Queued, whole.Bulk, whole.Barrier = cmp.Or(batch.Queued, behindSince), batch.CatchUp, batch.Barrier
		whole.Policies = held.pass(whole.Policies, batch.Behind)
		behindSince = cmp.Or(behindSince, batch.Queued)
		if !batch.Behind {
			behindSince = time.Time{}
		}
		if first || !whole.Empty() {
			whole.EditsPolicy, editsPolicy = editsPolicy, false
			publish(&whole)
		}
		first, update = false, resource.Update{}
	})
}

// onEdit sets edited when a policy is made, edited or deleted. A write of its status does not count, nor does a new
// policy that can only refuse more.
func onEdit[S proto.Message](
	policies *krt.Input[model.Key, *model.Custom[S]], edited *bool, onlyRefuses func(*model.Custom[S]) bool,
) {
	policies.Subscribe(func(changes []krt.Change[model.Key, *model.Custom[S]]) {
		for _, c := range changes {
			*edited = *edited || !c.Has || c.Had && c.Old.Meta != c.New.Meta || !c.Had && !onlyRefuses(c.New)
		}
	})
}

// heldPolicies are the changes that wait, by name, while some Workloads have yet to be derived again. One of those
// may still name a policy that has gone, and without its ALLOW policies ztunnel admits everyone. Nor may it come
// under the new text of a policy that no longer selects it.
type heldPolicies map[string]resource.Change

// pass returns the changes that may be published now.
func (held heldPolicies) pass(changes []resource.Change, behind bool) (now []resource.Change) {
	if !behind && len(held) == 0 {
		return changes
	}
	release := func(name string) {
		if c, is := held[name]; is {
			now = append(now, c)
			delete(held, name)
		}
	}
	for _, c := range changes { // Removals go first, since a name may have passed from one object to another.
		if c.Old != nil {
			held[c.Old.Name] = resource.Change{Old: cmp.Or(held[c.Old.Name].Old, c.Old)}
		}
	}
	for _, c := range changes {
		if c.New == nil {
			continue
		}
		c.Old = held[c.New.Name].Old
		held[c.New.Name] = c
		if c.Old == nil || c.New.Class == resource.BroadPolicy {
			release(c.New.Name)
		}
	}
	if !behind {
		for name := range held {
			release(name)
		}
	}
	return now
}

func put(into *map[resource.Key]*resource.Resource, key resource.Key, r *resource.Resource) {
	if *into == nil {
		*into = map[resource.Key]*resource.Resource{}
	}
	(*into)[key] = r
}

func gather[K comparable, V any](
	into *[]resource.Change, from *krt.Collection[K, V], encoded func(V) *resource.Resource,
) {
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
