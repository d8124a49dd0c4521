package derive

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/patch"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file patches a gateway's listeners and route tables. An edit of a route patches only its own bucket again.

func (g *gateways) patchListeners(ctx *krt.Context, proxy ir.Proxy, from ir.EdgeListener, l *listener) {
	set := g.patches.at(ctx, site{Proxy: proxy}, envoyfilter.Listeners)
	for i := 0; set != nil && i < len(l.resources); i++ {
		var hits []patch.Hit
		l.resources[i], hits = set.Listener(patch.EdgeListener(l.resources[i].Name, from), l.resources[i])
		l.hits = append(l.hits, hitsOf(proxy, hits)...)
	}
}

// tablePatches are those for one route table. The zero value has none.
type tablePatches struct {
	set    patch.Set
	name   string
	called []uint16
}

func (t tablePatches) equal(other tablePatches) bool {
	return t.set.Equal(other.set) && slices.Equal(t.called, other.called)
}

func (g *gateways) tablePatches() *krt.Collection[tableKey, tablePatches] {
	all := krt.Expand("patches of gateways' route tables", g.layouts, tablePatches.equal,
		func(ctx *krt.Context, proxy ir.Proxy, l *ingress.Layout) map[string]tablePatches {
			set := g.patches.at(ctx, site{Proxy: proxy}, envoyfilter.Routes)
			if set == nil {
				return nil
			}
			found, called := map[string]tablePatches{}, l.CalledPorts()
			for name := range l.Tables {
				found[name] = tablePatches{set, name, called[name]}
			}
			return found
		})
	recordHits(g.patches, "gateways' route tables", all, func(key tableKey, t tablePatches) []hitKey {
		var run patch.Run
		run.EdgeHead(t.set, t.view(), envoy.EdgeHead(t.name))
		return hitsOf(key.Of, run.Hits())
	})
	return all
}

func (t tablePatches) view() patch.Table { return patch.EdgeTable(t.name, t.called) }

func (t tablePatches) bucket(b bucket) bucket {
	if b.patched = b.encoded; t.set == nil {
		return b
	}
	var run patch.Run
	patched := run.EdgeHosts(t.set, t.view(), b.encoded)
	if b.hits = run.Hits(); b.hits != nil {
		b.patched = patched
	}
	return b
}

// table takes the buckets that base is made of. Rest has its other virtual hosts.
func (t tablePatches) table(base *resource.Resource, all []bucket, rest envoy.EdgeHosts) *resource.Resource {
	if t.set == nil {
		return base
	}
	r, _ := patch.Apply(base, func(run *patch.Run) *resource.Resource {
		parts := []envoy.EdgeHosts{run.EdgeHead(t.set, t.view(), envoy.EdgeHead(t.name))}
		for _, b := range all {
			if run.Include(b.hits...); !run.Whole() {
				b.patched = run.EdgeHosts(t.set, t.view(), b.encoded)
			}
			parts = append(parts, b.patched)
		}
		return resource.Join(t.name, resource.RouteType, append(parts, run.EdgeHosts(t.set, t.view(), rest)))
	})
	return r
}
