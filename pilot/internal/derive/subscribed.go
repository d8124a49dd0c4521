package derive

import (
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// generator makes resources by name for one kind of client. What a name means can depend on who asks, so a subscription
// is first reduced to a variant V: all that its resource depends on, beside the mesh's objects.
type generator[V comparable] interface {
	variant(*krt.Context, resource.Key) V
	generate(*krt.Context, V) generated
}

// generated is a resource, and what in it does not do what its objects say.
type generated struct {
	resource    *resource.Resource
	diagnostics []diag.Diagnostic
}

func (g generated) equal(other generated) bool {
	return g.resource.Name == other.resource.Name && g.resource.Equal(other.resource) &&
		slices.Equal(g.diagnostics, other.diagnostics)
}

// subscriptions derives resources for Envoy or gRPC only while a client names them, so a mesh of ztunnels pays
// nothing for them. Each variant is derived once, however many clients have it and whenever they come and go.
type subscriptions[V comparable] struct {
	wanted    *krt.Input[resource.Key, struct{}]
	generated *krt.Collection[V, generated]
	resources *krt.Collection[resource.Key, *resource.Resource]
}

func newSubscriptions[V comparable](graph *krt.Graph, kind string, from generator[V]) subscriptions[V] {
	s := subscriptions[V]{wanted: krt.NewInput[resource.Key](graph, kind+" subscriptions", krt.Same[struct{}])}
	s.wanted.Replace(nil)
	variants := krt.Map(kind+" variants by subscription", s.wanted.Collection, krt.Same,
		func(ctx *krt.Context, key resource.Key, _ struct{}) (V, bool) { return from.variant(ctx, key), true })
	byVariant := krt.NewIndex(variants, func(_ resource.Key, v V) []V { return []V{v} })
	distinct := krt.Group(kind+" variants", byVariant, krt.Same,
		func(*krt.Context, V, iter.Seq2[resource.Key, V]) (struct{}, bool) { return struct{}{}, true })
	s.generated = krt.Map(kind+" generated resources", distinct, generated.equal,
		func(ctx *krt.Context, v V, _ struct{}) (generated, bool) { return from.generate(ctx, v), true })
	s.resources = krt.Map(kind+" subscribed resources", variants, krt.Same,
		func(ctx *krt.Context, _ resource.Key, v V) (*resource.Resource, bool) {
			found, has := s.generated.Fetch(ctx, v)
			return found.resource, has
		})
	return s
}

// Types lists the type URLs that [Mesh.Want] takes for any client. For an Envoy it also takes extensions.
func (m *Mesh) Types() []string {
	return []string{resource.ClusterType, resource.EndpointType, resource.ListenerType, resource.RouteType}
}

// Want starts or stops the derivation of one resource. While it is wanted it has a value, if only a missing one.
func (m *Mesh) Want(key resource.Key, wanted bool) {
	into := m.forWaypoints.wanted
	switch {
	case key.Proxy == ir.Proxy{}:
		into = m.forGRPC.wanted
	case isExtension(key):
		into = m.forExtensions.wanted
	case key.TypeURL == resource.EndpointType && (key.Name != envoy.Main || key.Proxy.Ingress):
		into = m.forClusters.wanted
	case key.Proxy.Ingress:
		into = m.forGateways.wanted
	}
	toggle(into, key, wanted)
}

// Configure starts or stops the derivation of a proxy's listeners, clusters and Secrets.
func (m *Mesh) Configure(proxy ir.Proxy, wanted bool) {
	if proxy.Ingress {
		toggle(m.gateways.connected, proxy, wanted)
	} else {
		toggle(m.waypoints.connected, proxy, wanted)
	}
}

// Unwritable sends the access logs that have a file to the proxy's standard output instead, or ends that.
func (m *Mesh) Unwritable(file ir.LogFile, is bool) { toggle(m.telemetry.Unwritable, file, is) }

func toggle[K comparable](set *krt.Input[K, struct{}], key K, present bool) {
	if present {
		set.Set(key, struct{}{})
	} else {
		set.Delete(key)
	}
}
