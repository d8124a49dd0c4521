package derive

import (
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Secrets go only to a proxy whose listeners or clusters name them. So whatever decides who may have a configuration
// decides who may have a key.

// secretsOf derives the Secrets that the items of a collection name for their proxies. One that cannot be used, or that
// is still being looked up, is left out.
func secretsOf[K comparable, V any](
	in *model.Inputs, what string, users *krt.Collection[K, V], named func(K, V) (ir.Proxy, []ir.Secret),
) *krt.Collection[resource.Key, *resource.Resource] {
	uses := krt.Expand("Secrets that "+what+" name", users, sameSecret,
		func(_ *krt.Context, key K, user V) (found map[resource.Key]ir.Secret) {
			proxy, secrets := named(key, user)
			for _, s := range secrets {
				if found == nil { // Most name none.
					found = map[resource.Key]ir.Secret{}
				}
				found[resource.Key{TypeURL: resource.SecretType, Name: s.Name, Proxy: proxy}] = s
			}
			return found
		})
	return krt.Map("Secrets of "+what, anyByName("distinct Secrets of "+what, uses, sameSecret),
		(*resource.Resource).Equal, func(ctx *krt.Context, _ resource.Key, s ir.Secret) (*resource.Resource, bool) {
			if s.Roots == nil {
				c := credentials.Fetch(ctx, in, s.KeyPair)
				if c == nil || c.KeyPair.Chain == "" {
					return nil, false
				}
				return envoy.KeyPair(s.Name, c.KeyPair), true
			}
			var all []model.Roots
			for _, id := range s.Roots {
				c := credentials.Fetch(ctx, in, id)
				if c == nil || c.Roots.Certificates == "" {
					return nil, false
				}
				all = append(all, c.Roots)
			}
			return envoy.Roots(s.Name, all), true
		})
}

func sameSecret(a, b ir.Secret) bool {
	return a.Name == b.Name && a.KeyPair == b.KeyPair && slices.Equal(a.Roots, b.Roots)
}

// anyByName has one of the parts of each name. All parts that have one name must be equal.
func anyByName[K, N comparable, V any](
	name string, parts *krt.Collection[krt.Part[K, N], V], equal func(a, b V) bool,
) *krt.Collection[N, V] {
	byName := krt.NewIndex(parts, func(key krt.Part[K, N], _ V) []N { return []N{key.Name} })
	return krt.Group(name, byName, equal,
		func(_ *krt.Context, _ N, all iter.Seq2[krt.Part[K, N], V]) (first V, _ bool) {
			for _, first = range all {
				break
			}
			return first, true
		})
}

// wantedBy has the credentials that some objects refer to.
func wantedBy[K comparable](
	what string, references *krt.Collection[krt.Part[K, model.ID], struct{}],
) *krt.Collection[model.ID, struct{}] {
	return anyByName("credentials that "+what+" want", references, krt.Same)
}
