package attach

import (
	"iter"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Grants says what the ReferenceGrants permit.
type Grants struct {
	// permits has an entry for each pair, so that a check reads none of the grants for other objects.
	permits *krt.Collection[permit, struct{}]
}

// permit lets a referrer use an object or, if that has no name, all of its kind in a namespace.
type permit struct {
	from model.Referrer
	to   model.ID
}

// NewGrants adds the grants to the inputs' graph.
func NewGrants(in *model.Inputs) *Grants {
	index := krt.NewIndex(in.ReferenceGrants.Collection, func(key model.Key, grant *model.ReferenceGrant) []permit {
		permits := map[permit]bool{}
		for _, to := range grant.To {
			to.Key.Namespace = key.Namespace
			for _, from := range grant.From {
				permits[permit{from, to}] = true
			}
		}
		return slices.Collect(maps.Keys(permits))
	})
	return &Grants{krt.Group("what ReferenceGrants permit", index, krt.Same,
		func(*krt.Context, permit, iter.Seq2[model.Key, *model.ReferenceGrant]) (struct{}, bool) {
			return struct{}{}, true
		})}
}

// Permit reports whether some grant in the namespace of an object lets a referrer use it.
func (g *Grants) Permit(ctx *krt.Context, from model.Referrer, to model.ID) bool {
	_, named := g.permits.Fetch(ctx, permit{from, to})
	to.Key.Name = ""
	_, all := g.permits.Fetch(ctx, permit{from, to})
	return named || all
}

// MayExtend reports whether an object may run code, or set what it likes, in the proxies of a Gateway. Those have the
// traffic and the keys of every namespace that shares them. So an object outside the Gateway's namespace and the root
// one needs a grant from its kind to the Gateway.
func (g *Grants) MayExtend(ctx *krt.Context, object model.ID, gateway model.Key, root string) bool {
	namespace := object.Key.Namespace
	return namespace == gateway.Namespace || namespace == root ||
		g.Permit(ctx, model.Referrer{Kind: object.Kind, Namespace: namespace},
			model.ID{Kind: KindGateway, Key: gateway})
}
