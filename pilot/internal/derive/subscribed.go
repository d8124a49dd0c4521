package derive

import (
	"iter"

	"github.com/mizzen-mesh/mizzen/pilot/internal/grpcgen"
	"github.com/mizzen-mesh/mizzen/pilot/internal/resource"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// subscriptions derives resources for Envoy and gRPC only while a client names them, so a mesh of ztunnels pays
// nothing for them. Each variant is derived once, however many clients have it and whenever they come and go.
type subscriptions struct {
	wanted    *krt.Input[resource.Key, struct{}]
	generated *krt.Collection[grpcgen.Variant, grpcgen.Generated]
	resources *krt.Collection[resource.Key, *resource.Resource]
}

func newSubscriptions(graph *krt.Graph, generator *grpcgen.Generator) subscriptions {
	s := subscriptions{wanted: krt.NewInput[resource.Key](graph, "subscriptions", krt.Same[struct{}])}
	s.wanted.Replace(nil)
	variants := krt.Map("variants by subscription", s.wanted.Collection, krt.Same,
		func(ctx *krt.Context, key resource.Key, _ struct{}) (grpcgen.Variant, bool) {
			return generator.Variant(ctx, key), true
		})
	byVariant := krt.NewIndex(variants, func(_ resource.Key, v grpcgen.Variant) []grpcgen.Variant { return []grpcgen.Variant{v} })
	distinct := krt.Group("variants", byVariant, krt.Same,
		func(*krt.Context, grpcgen.Variant, iter.Seq2[resource.Key, grpcgen.Variant]) (struct{}, bool) {
			return struct{}{}, true
		})
	s.generated = krt.Map("generated resources", distinct, grpcgen.Generated.Equal,
		func(ctx *krt.Context, v grpcgen.Variant, _ struct{}) (grpcgen.Generated, bool) {
			return generator.Generate(ctx, v), true
		})
	s.resources = krt.Map("subscribed resources", variants, krt.Same,
		func(ctx *krt.Context, _ resource.Key, v grpcgen.Variant) (*resource.Resource, bool) {
			generated, has := s.generated.Fetch(ctx, v)
			return generated.Resource, has
		})
	return s
}

// Types lists the type URLs that [Mesh.Want] takes.
func (m *Mesh) Types() []string { return grpcgen.Types() }

// Want starts or stops the derivation of one resource. While it is wanted it has a value, if only a missing one.
func (m *Mesh) Want(key resource.Key, wanted bool) {
	if wanted {
		m.subscriptions.wanted.Set(key, struct{}{})
	} else {
		m.subscriptions.wanted.Delete(key)
	}
}
