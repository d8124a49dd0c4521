package derive

import (
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/patch"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// cluster is an encoded one, with the Secrets that it names and the credentials that it has to have looked up.
type cluster struct {
	*resource.Resource
	secrets []ir.Secret
	wants   []model.ID
	// reader, unless it is zero, is the account that has to be allowed to read those.
	reader model.Key
	hits   []hitKey
}

func (c cluster) equal(other cluster) bool {
	return c.Equal(other.Resource) && slices.EqualFunc(c.secrets, other.secrets, sameSecret) &&
		slices.Equal(c.wants, other.wants) && c.reader == other.reader && slices.Equal(c.hits, other.hits)
}

// upstreamUses has, under the key of its cluster, each upstream that something sends to.
type upstreamUses = map[resource.Key]ir.Upstream

func usesOf(proxy ir.Proxy, upstreams iter.Seq[ir.Upstream]) upstreamUses {
	uses := upstreamUses{}
	for u := range upstreams {
		uses[resource.Key{TypeURL: resource.ClusterType, Name: envoy.ClusterName(u), Proxy: proxy}] = u
	}
	return uses
}

// upstreamsOf has each upstream that some users send to, once for each proxy.
func upstreamsOf[K comparable, V any](
	what string, users *krt.Collection[K, V], uses func(*krt.Context, K, V) upstreamUses,
) *krt.Collection[resource.Key, ir.Upstream] {
	return anyByName("clusters used by "+what, krt.Expand("upstreams of "+what, users, krt.Same, uses), krt.Same)
}

// clusters has those of the connected proxies, with what follows from them.
type clusters struct {
	all     *krt.Collection[resource.Key, cluster]
	secrets *krt.Collection[resource.Key, *resource.Resource]
	wanted  *krt.Collection[model.ID, struct{}]
	readers *krt.Collection[model.Key, struct{}]
}

func (m *Mesh) newClusters() (c clusters) {
	own := krt.Map("clusters", krt.Join("upstreams in use", m.waypoints.used, m.gateways.used), cluster.equal,
		func(ctx *krt.Context, key resource.Key, u ir.Upstream) (cluster, bool) {
			set := m.patches.forCluster(ctx, key.Proxy, u)
			if key.Proxy.Foreseen && set == nil {
				return cluster{}, false
			}
			var derived ir.Cluster
			var reader model.Key
			if key.Proxy.Ingress {
				derived, reader = m.gateways.Cluster(ctx, key.Proxy, u), m.gateways.Reader(ctx, key.Proxy, u)
			} else {
				derived = m.upstreams.Cluster(ctx, key.Proxy, u, nil)
			}
			wants := m.upstreams.Wants(ctx, key.Proxy, u)
			r, hits := set.Cluster(u, patch.Renamed(envoy.Cluster(derived), key.Name))
			return cluster{r, derived.TLS.Secrets(), wants, reader, hitsOf(key.Proxy, hits)}, true
		})
	recordHits(m.patches, "clusters", own, func(_ resource.Key, c cluster) []hitKey { return c.hits })
	c.all = m.patches.withAdded(own)
	c.readers = keysOf("readers that clusters want", krt.NewIndex(c.all, func(_ resource.Key, c cluster) []model.Key {
		if c.reader.Name == "" {
			return nil
		}
		return []model.Key{c.reader}
	}))
	c.secrets = secretsOf(m.Inputs, "clusters", c.all, func(key resource.Key, c cluster) (ir.Proxy, []ir.Secret) {
		return key.Proxy, c.secrets
	})
	c.wanted = wantedBy("clusters", krt.Expand("credentials of clusters", c.all, krt.Same,
		func(_ *krt.Context, _ resource.Key, c cluster) (wanted map[model.ID]struct{}) {
			for _, id := range c.wants {
				if wanted == nil {
					wanted = map[model.ID]struct{}{}
				}
				wanted[id] = struct{}{}
			}
			return wanted
		}))
	return c
}

// endpointLists makes the endpoints of waypoints' and gateways' clusters, as a [generator].
type endpointLists struct {
	*upstream.Translator
	names clusterNames
}

type endpointsVariant struct {
	name string
	key  upstream.EndpointsKey
}

func (e endpointLists) variant(ctx *krt.Context, key resource.Key) endpointsVariant {
	return endpointsVariant{key.Name, e.EndpointsKey(ctx, key.Proxy, key.Client, e.names.upstream(ctx, key))}
}

// generate answers every name, even one that means nothing any more, since Envoy ignores the removal of endpoints.
func (e endpointLists) generate(ctx *krt.Context, v endpointsVariant) generated {
	return generated{resource: envoy.Endpoints(v.name, v.key.Meter, e.Endpoints(ctx, v.key))}
}

// clusterNames reads the names that proxies ask for.
type clusterNames struct {
	settings *settings.Settings
	entries  *entries.Entries
}

// upstream has no service if the name means none.
func (n clusterNames) upstream(ctx *krt.Context, asked resource.Key) ir.Upstream {
	if asked.Name == envoy.Direct {
		return ir.CalledWorkload
	}
	name, valid := envoy.ParseName(asked.Name)
	u := ir.Upstream{Hostname: name.Hostname, Port: name.Port, Subset: name.Subset, Outbound: name.Outbound}
	switch key, inCluster := n.settings.ServiceAt(name.Hostname); {
	case !valid:
	case name.EntryNamespace != "":
		if entry, exists := n.entries.Hosts.Fetch(ctx,
			model.Key{Namespace: name.EntryNamespace, Name: name.Hostname}); exists {
			u.Service = model.ServiceRef{Key: entry.Key, Entry: true}
		}
	case name.FromIstiod || name.Outbound && !inCluster:
		u.Service, _ = n.entries.Resolve(ctx, name.Hostname, asked.Proxy.Namespace)
	case inCluster && n.settings.Discovers(ctx, key.Namespace):
		u.Service.Key = key
	}
	return u
}
