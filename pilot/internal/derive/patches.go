package derive

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/patch"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// patches wires package envoyfilter to package patch.
//
// Whether a patch matches anything has to be known with no proxy connected. So each proxy that an EnvoyFilter is
// attached to is also derived as a foreseen one, by the same collections, and what those hit is in [patches.hits].
type patches struct {
	*envoyfilter.Translator
	names     clusterNames
	upstreams *upstream.Translator
	services  *endpoints.Endpoints

	summaries *krt.Collection[site, envoyfilter.Summary]

	// Each collection that applies patches adds to these.
	hits  []*krt.Collection[hitKey, struct{}]
	added []*krt.Collection[resource.Key, *resource.Resource]
}

type site = envoyfilter.Site

// hitKey is one patch.
type hitKey struct {
	filter model.Key
	index  int
}

func (p *patches) at(ctx *krt.Context, s site, class envoyfilter.Class) patch.Set {
	return p.At(ctx, s, class)
}

// hitsOf keeps those of a foreseen proxy.
func hitsOf(proxy ir.Proxy, hits []patch.Hit) (keys []hitKey) {
	for _, hit := range hits {
		if proxy.Foreseen {
			keys = append(keys, hitKey{model.Key{Namespace: hit.Namespace, Name: hit.Name}, hit.Index})
		}
	}
	return keys
}

// recordHits adds those in the items of a collection.
func recordHits[K comparable, V any](p *patches, what string, from *krt.Collection[K, V], hits func(K, V) []hitKey) {
	p.hits = append(p.hits, keysOf("patches that match "+what, krt.NewIndex(from, hits)))
}

// matched reports whether a patch has changed anything at a foreseen proxy.
func (p *patches) matched(ctx *krt.Context, key hitKey) bool {
	return slices.ContainsFunc(p.hits, func(hits *krt.Collection[hitKey, struct{}]) bool {
		_, has := hits.Fetch(ctx, key)
		return has
	})
}

// withForeseen adds to the connected proxies those of the sites of each EnvoyFilter.
func (p *patches) withForeseen(
	what string, connected *krt.Collection[ir.Proxy, struct{}], sites func(*krt.Context, *envoyfilter.Filter) []site,
) *krt.Collection[ir.Proxy, struct{}] {
	each := krt.Expand(what+" of each EnvoyFilter", p.All, krt.Same,
		func(ctx *krt.Context, _ model.Key, f *envoyfilter.Filter) map[ir.Proxy]struct{} {
			found := map[ir.Proxy]struct{}{}
			for _, s := range sites(ctx, f) {
				found[s.Proxy] = struct{}{}
			}
			return found
		})
	return krt.Join("connected and foreseen "+what, connected, anyByName("foreseen "+what, each, krt.Same))
}

// called adds the clusters that the patches for a site name. They get the names that istiod would give them.
func (p *patches) called(ctx *krt.Context, s site, uses upstreamUses) upstreamUses {
	names, hostnames := p.Called(ctx, s)
	for _, hostname := range hostnames {
		u := p.names.upstream(ctx, resource.Key{Name: "outbound|0||" + hostname, Proxy: s.Proxy})
		for _, port := range p.services.Service(ctx, u.Service).Ports {
			names = append(names, fmt.Sprintf("outbound|%d||%s", port.Number, hostname))
		}
	}
	for _, name := range names {
		if u, cause := p.resolve(ctx, s.Proxy, name); cause == "" {
			uses[resource.Key{TypeURL: resource.ClusterType, Name: name, Proxy: s.Proxy}] = u
		}
	}
	return uses
}

// resolve returns the upstream that a patch means by the name of a cluster, or says why there is none.
func (p *patches) resolve(ctx *krt.Context, proxy ir.Proxy, name string) (_ ir.Upstream, cause string) {
	u := p.names.upstream(ctx, resource.Key{Name: name, Proxy: proxy})
	_, exists := p.services.Service(ctx, u.Service).Port(u.Port)
	switch {
	case proxy.Ingress && !u.Outbound:
		cause = "only a waypoint has such clusters"
	case !exists:
		cause = "no Service or ServiceEntry has that host and port"
	case !p.upstreams.HasSubset(ctx, proxy, u):
		cause = "no DestinationRule has that subset"
	case !p.upstreams.MayRouteTo(ctx, u):
		cause = "its ServiceEntry has resolution NONE or DYNAMIC_DNS"
	}
	return u, cause
}

// forCluster lets an EnvoyFilter for one service patch only the clusters that a waypoint has for that service.
func (p *patches) forCluster(ctx *krt.Context, proxy ir.Proxy, u ir.Upstream) patch.Set {
	s := site{Proxy: proxy}
	if !u.Outbound {
		s.Service = u.Service
	}
	return p.at(ctx, s, envoyfilter.Clusters)
}

// recordAdded adds the clusters that patches add at the sites of a collection.
func recordAdded[K comparable](p *patches, what string, from *krt.Collection[K, struct{}], siteOf func(K) site) {
	type part = krt.Part[K, resource.Key]
	each := krt.Expand("clusters added for each of the "+what, from, (*resource.Resource).Equal,
		func(ctx *krt.Context, key K, _ struct{}) (found map[resource.Key]*resource.Resource) {
			s := siteOf(key)
			for name, r := range p.at(ctx, s, envoyfilter.Clusters).AddedClusters() {
				put(&found, resource.Key{TypeURL: resource.ClusterType, Name: name, Proxy: s.Proxy}, r)
			}
			return found
		})
	byName := krt.NewIndex(each, func(key part, _ *resource.Resource) []resource.Key {
		return []resource.Key{key.Name}
	})
	p.added = append(p.added, krt.Group("clusters added for "+what, byName, (*resource.Resource).Equal,
		func(_ *krt.Context, _ resource.Key, all iter.Seq2[part, *resource.Resource]) (*resource.Resource, bool) {
			var first *resource.Resource
			for _, r := range all {
				if first = cmp.Or(first, r); r.Version < first.Version {
					first = r
				}
			}
			return first, true
		}))
}

// withAdded has the clusters that patches add too, unless one of ours has the name.
func (p *patches) withAdded(own *krt.Collection[resource.Key, cluster]) *krt.Collection[resource.Key, cluster] {
	added := krt.Map("added clusters", krt.Join("clusters that patches add", p.added[0], p.added[1:]...), cluster.equal,
		func(_ *krt.Context, _ resource.Key, r *resource.Resource) (cluster, bool) {
			return cluster{Resource: r}, true
		})
	return krt.Join("our clusters and the added ones", own, added)
}
