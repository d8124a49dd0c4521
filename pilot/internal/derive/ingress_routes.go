package derive

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/patch"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file puts a gateway's route tables together. Routes are kept only as bytes. The virtual hosts of a table are
// spread over buckets, so that an edit sorts one bucket, and the table is a copy of them all.

const buckets = 64

type (
	piece    = ingress.Piece[envoy.EdgeRoutes]
	tableKey = krt.Part[ir.Proxy, string]
	hostKey  = krt.Part[gatewayapi.HostKey, ir.Proxy]
	shareKey = krt.Part[virtualservice.Key, krt.Part[ir.Proxy, istiogateway.ServerKey]]
)

// host is that of a listener, and share that of a server.
type (
	host struct {
		*ingress.Host
		piece *piece
	}
	share struct {
		*ingress.Share
		piece *piece
	}
)

func deepEqual[V any](a, b V) bool { return reflect.DeepEqual(a, b) }

type bucketKey struct {
	table  tableKey
	number uint8
}

func bucketOf(proxy ir.Proxy, table, hostname string) bucketKey {
	return bucketKey{tableKey{Of: proxy, Name: table}, uint8(xxhash.Sum64String(hostname) % buckets)}
}

// bucket has some virtual hosts, in order of their hostnames.
type bucket struct {
	hostnames []string
	encoded   envoy.EdgeHosts
	// patched is the same text as encoded, unless there are hits.
	patched envoy.EdgeHosts
	hits    []patch.Hit
}

func (b bucket) equal(other bucket) bool {
	return b.encoded == other.encoded && slices.Equal(b.hits, other.hits) &&
		(b.hits == nil || b.patched == other.patched)
}

// routeTables has those of the connected gateways.
type routeTables struct {
	tables  *krt.Collection[tableKey, ingress.Table]
	buckets *krt.Index[tableKey, bucketKey, bucket]
	patches *krt.Collection[tableKey, tablePatches]
}

// hosts derives each hostname for each connected proxy that serves its listener.
func (g *gateways) hosts(from *gatewayapi.Gateways) *krt.Collection[hostKey, host] {
	type seatKey = krt.Part[ir.Proxy, gatewayapi.ListenerKey]
	seats := krt.NewIndex(
		ingress.PartsOf("seats of gateways", g.layouts, krt.Same,
			func(l *ingress.Layout) map[gatewayapi.ListenerKey]ingress.Seat { return l.Seats }),
		func(key seatKey, _ ingress.Seat) []gatewayapi.ListenerKey { return []gatewayapi.ListenerKey{key.Name} })
	owners := ingress.PartsOf("hostnames of gateways", g.layouts, krt.Same,
		func(l *ingress.Layout) map[ingress.PortHost]gatewayapi.ListenerKey { return l.Owners })
	return krt.Expand("hosts of gateways", from.Hosts, deepEqual,
		func(ctx *krt.Context, key gatewayapi.HostKey, routes gatewayapi.Host) map[ir.Proxy]host {
			found := map[ir.Proxy]host{}
			for at, seat := range seats.Fetch(ctx, key.Listener) {
				if !ingress.Owns(key, seat.Port, func(claim ingress.PortHost) (gatewayapi.ListenerKey, bool) {
					return owners.Fetch(ctx, krt.Part[ir.Proxy, ingress.PortHost]{Of: at.Of, Name: claim})
				}) {
					continue
				}
				h := host{Host: g.Host(ctx, at.Of, seat, key, routes)}
				if h.Split == nil {
					h.piece, h.Routes = ingress.NewPiece(nil, seat.Called.Number, h.Routes, envoy.NewEdgeRoutes), nil
				}
				found[at.Of] = h
			}
			return found
		})
}

// shares derives each VirtualService for each of its servers on each connected proxy.
func (g *gateways) shares(from *istiogateway.Gateways) *krt.Collection[shareKey, share] {
	type serverOn = krt.Part[ir.Proxy, istiogateway.ServerKey]
	seats := ingress.IndexSeats("gateways", g.layouts)
	return krt.Expand("VirtualServices of gateways", from.Attached, deepEqual,
		func(ctx *krt.Context, _ virtualservice.Key, a *istiogateway.Attached) map[serverOn]share {
			found := map[serverOn]share{}
			for _, place := range a.Places {
				for on, seat := range seats.Fetch(ctx, place.Server) {
					if s := (share{Share: g.Share(ctx, on.Of, a, place, seat)}); s.Share != nil {
						s.piece, s.Routes = ingress.NewPiece(&s.Standing, s.Called, s.Routes, envoy.NewEdgeRoutes), nil
						found[on] = s
					}
				}
			}
			return found
		})
}

func (g *gateways) newRouteTables(
	hosts *krt.Collection[hostKey, host], shares *krt.Collection[shareKey, share],
) routeTables {
	ofHosts := krt.NewIndex(hosts, func(key hostKey, h host) []bucketKey {
		if h.piece == nil {
			return nil
		}
		return []bucketKey{bucketOf(key.Name, h.Seat.Table, h.Hostname)}
	})
	ofShares := krt.NewIndex(shares, func(key shareKey, s share) (list []bucketKey) {
		for _, hostname := range s.Hostnames {
			if at := bucketOf(key.Name.Of, s.Seat.Table, hostname); !slices.Contains(list, at) {
				list = append(list, at)
			}
		}
		return list
	})
	ofRedirects := krt.NewIndex(ingress.PartsOf("redirects of gateways", g.layouts, krt.Same,
		func(l *ingress.Layout) map[ingress.TableHost]uint16 { return l.Redirected }),
		func(key krt.Part[ir.Proxy, ingress.TableHost], _ uint16) []bucketKey {
			return []bucketKey{bucketOf(key.Of, key.Name.Table, key.Name.Hostname)}
		})
	used := krt.Join("buckets in use", keysOf("buckets of listeners", ofHosts),
		keysOf("buckets of VirtualServices", ofShares), keysOf("buckets of redirects", ofRedirects))
	patches := g.tablePatches()
	filled := krt.Map("buckets of virtual hosts", used, bucket.equal,
		func(ctx *krt.Context, key bucketKey, _ struct{}) (bucket, bool) {
			pieces := map[string][]*piece{}
			for _, h := range ofHosts.Fetch(ctx, key) {
				pieces[h.Hostname] = append(pieces[h.Hostname], h.piece)
			}
			for _, s := range ofShares.Fetch(ctx, key) {
				for _, hostname := range s.Hostnames {
					if len(s.Hostnames) == 1 || bucketOf(key.table.Of, key.table.Name, hostname).number == key.number {
						pieces[hostname] = append(pieces[hostname], s.piece)
					}
				}
			}
			for at, port := range ofRedirects.Fetch(ctx, key) {
				pieces[at.Name.Hostname] = append(pieces[at.Name.Hostname], &piece{Port: port, Redirect: true})
			}
			own, _ := patches.Fetch(ctx, key.table)
			return own.bucket(newBucket(pieces)), true
		})
	recordHits(g.patches, "gateways' virtual hosts", filled, func(key bucketKey, b bucket) []hitKey {
		return hitsOf(key.table.Of, b.hits)
	})
	return routeTables{
		patches: patches,
		tables: ingress.PartsOf("route tables of gateways", g.layouts, ingress.Table.Equal,
			func(l *ingress.Layout) map[string]ingress.Table { return l.Tables }),
		buckets: krt.NewIndex(filled, func(key bucketKey, _ bucket) []tableKey { return []tableKey{key.table} }),
	}
}

// keysOf has each key under which an index has something.
func keysOf[I, K comparable, V any](name string, index *krt.Index[I, K, V]) *krt.Collection[I, struct{}] {
	return krt.Group(name, index, krt.Same,
		func(*krt.Context, I, iter.Seq2[K, V]) (struct{}, bool) { return struct{}{}, true })
}

func newBucket(pieces map[string][]*piece) bucket {
	b := bucket{hostnames: slices.Sorted(maps.Keys(pieces))}
	hosts := make([]string, len(b.hostnames))
	for i, hostname := range b.hostnames {
		host, routes := ingress.VirtualHost(hostname, pieces[hostname])
		hosts[i] = string(envoy.NewEdgeHost(host, routes...))
	}
	b.encoded = envoy.EdgeHosts(strings.Join(hosts, ""))
	return b
}

// table is empty for a name that means nothing any more, since Envoy ignores the removal of a table.
func (r routeTables) table(ctx *krt.Context, key tableKey) *resource.Resource {
	table, exists := r.tables.Fetch(ctx, key)
	if !exists {
		return envoy.EdgeRouteTable(key.Name, nil)
	}
	var all [buckets]bucket
	for at, b := range r.buckets.Fetch(ctx, key) {
		all[at.number] = b
	}
	var rest envoy.EdgeHosts
	for _, host := range table.Rest(func(hostname string) bool {
		_, found := slices.BinarySearch(all[bucketOf(key.Of, key.Name, hostname).number].hostnames, hostname)
		return found
	}) {
		rest += envoy.NewEdgeHost(host)
	}
	encoded := make([]envoy.EdgeHosts, buckets, buckets+1)
	for i, b := range all {
		encoded[i] = b.encoded
	}
	own, _ := r.patches.Fetch(ctx, key)
	return own.table(envoy.EdgeRouteTable(key.Name, append(encoded, rest)), all[:], rest)
}
