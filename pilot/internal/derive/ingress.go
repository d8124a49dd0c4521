package derive

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// gateways wires package ingress to package envoy. A gateway's listeners, virtual hosts and clusters are derived while
// it is connected. Its route tables and its authorization rules are put together by name, as a [generator].
type gateways struct {
	*ingress.Translator
	patches *patches

	connected *krt.Input[ir.Proxy, struct{}]
	layouts   *krt.Collection[ir.Proxy, *ingress.Layout]
	sockets   *krt.Collection[socketKey, ingress.Socket]
	routes    routeTables

	fixed     *krt.Collection[krt.Part[ir.Proxy, resource.Key], *resource.Resource]
	listeners *krt.Collection[socketKey, listener]
	secrets   *krt.Collection[resource.Key, *resource.Resource]
	used      *krt.Collection[resource.Key, ir.Upstream]
}

type socketKey = krt.Part[ir.Proxy, netip.AddrPort]

// listener has one resource, or one for each address family.
type listener struct {
	resources []*resource.Resource
	secrets   []ir.Secret
	hits      []hitKey
}

func (l listener) equal(other listener) bool {
	return slices.EqualFunc(l.resources, other.resources, (*resource.Resource).Equal) &&
		slices.EqualFunc(l.secrets, other.secrets, sameSecret) && slices.Equal(l.hits, other.hits)
}

func newGateways(patches *patches, from ingress.Sources) *gateways {
	g := &gateways{
		Translator: ingress.New(from), patches: patches,
		connected: krt.NewInput[ir.Proxy](from.Inputs.Graph, "connected gateways", krt.Same[struct{}]),
	}
	g.connected.Replace(nil)
	proxies := patches.withForeseen("gateways", g.connected.Collection, g.sitesOf)
	recordAdded(patches, "gateways", proxies, func(p ir.Proxy) site { return site{Proxy: p} })
	g.layouts = krt.Map("layouts of gateways", proxies, krt.Same,
		func(ctx *krt.Context, proxy ir.Proxy, _ struct{}) (*ingress.Layout, bool) {
			return g.Layout(ctx, proxy), true
		})
	g.sockets = ingress.PartsOf("sockets of gateways", g.layouts, ingress.Socket.Equal, (*ingress.Layout).Sockets)
	hosts, shares := g.hosts(from.Gateways), g.shares(from.IstioGateways)
	g.routes = g.newRouteTables(hosts, shares)
	g.listeners = g.listenersOf(hosts, shares)
	recordHits(patches, "gateways' listeners", g.listeners, func(_ socketKey, l listener) []hitKey { return l.hits })
	g.secrets = secretsOf(from.Inputs, "listeners", g.listeners,
		func(key socketKey, l listener) (ir.Proxy, []ir.Secret) {
			return key.Of, l.secrets
		})
	g.fixed = krt.Expand("other gateway resources", g.connected.Collection, (*resource.Resource).Equal,
		g.fixedResources)
	g.used = krt.Join("upstreams of gateways",
		upstreamsOf("hostnames", hosts, func(_ *krt.Context, key hostKey, h host) upstreamUses {
			return usesOf(key.Name, slices.Values(h.Upstreams))
		}),
		upstreamsOf("VirtualServices on servers", shares, func(_ *krt.Context, key shareKey, s share) upstreamUses {
			return usesOf(key.Name.Of, slices.Values(s.Upstreams))
		}),
		upstreamsOf("gateways' filters", proxies,
			func(ctx *krt.Context, p ir.Proxy, _ struct{}) upstreamUses {
				return patches.called(ctx, site{Proxy: p}, usesOf(p, slices.Values(g.FilterUpstreams(ctx, p))))
			}))
	return g
}

// wantedByServers has one map of the layouts of all gateways, whether or not they are connected.
func wantedByServers[N comparable](
	g *gateways, what string, wants func(*ingress.Layout) map[N]struct{},
) *krt.Collection[N, struct{}] {
	return anyByName(what+" that servers want", krt.Join(what+" of servers",
		ingress.PartsOf(what+" of connected gateways", g.layouts, krt.Same, wants),
		ingress.PartsOf(what+" of gateways' pods", g.Samples, krt.Same, wants)), krt.Same)
}

func (g *gateways) listenersOf(
	hosts *krt.Collection[hostKey, host], shares *krt.Collection[shareKey, share],
) *krt.Collection[socketKey, listener] {
	ofHosts := krt.NewIndex(hosts, func(key hostKey, h host) []socketKey {
		if h.Split == nil {
			return nil
		}
		return []socketKey{{Of: key.Name, Name: ingress.AllAddresses(h.Seat.Port)}}
	})
	ofShares := krt.NewIndex(shares, func(key shareKey, s share) []socketKey {
		if s.Streams == nil {
			return nil
		}
		return []socketKey{{Of: key.Name.Of, Name: s.Seat.Socket}}
	})
	return krt.Map("listeners of gateways", g.sockets, listener.equal,
		func(ctx *krt.Context, key socketKey, socket ingress.Socket) (out listener, _ bool) {
			var streams ingress.Streams
			for _, h := range ofHosts.Fetch(ctx, key) {
				streams.Hosts = append(streams.Hosts, h.Host)
			}
			for _, s := range ofShares.Fetch(ctx, key) {
				streams.Shares = append(streams.Shares, s.Share)
			}
			l := g.Listener(ctx, key.Of, key.Name, socket, streams)
			for _, chain := range l.Chains {
				out.secrets = append(out.secrets, chain.TLS.Secrets()...)
			}
			out.resources = envoy.EdgeListeners(l, key.Of.Edge.DualStack)
			g.patchListeners(ctx, key.Of, l, &out)
			return out, true
		})
}

// fixedResources has a placeholder of each type, by which the server tells that a gateway's resources are there.
func (g *gateways) fixedResources(ctx *krt.Context, proxy ir.Proxy, _ struct{}) map[resource.Key]*resource.Resource {
	listener, cluster := resource.NewMissing(""), resource.NewMissing("")
	if !proxy.Edge.NoAgent {
		listener, cluster = envoy.EdgeTunnels(g.Tunnels(ctx, proxy))
	}
	fixed := map[resource.Key]*resource.Resource{
		{TypeURL: resource.ListenerType, Name: listener.Name, Proxy: proxy}: listener,
		{TypeURL: resource.ClusterType, Name: cluster.Name, Proxy: proxy}:   cluster,
	}
	for _, r := range envoy.MeterClusters(proxy.Meter()) {
		fixed[resource.Key{TypeURL: resource.ClusterType, Name: r.Name, Proxy: proxy}] = r
	}
	return withRefusalRelay(fixed, proxy)
}

// onOwned calls set for each listener and Secret that a batch changed. A nil resource is a removal.
func (g *gateways) onOwned(set func(resource.Key, *resource.Resource)) {
	follow(g.fixed, set, func(key krt.Part[ir.Proxy, resource.Key]) resource.Key { return key.Name })
	g.listeners.Subscribe(func(changes []krt.Change[socketKey, listener]) {
		for _, c := range changes {
			for _, r := range c.New.resources {
				set(resource.Key{TypeURL: resource.ListenerType, Name: r.Name, Proxy: c.Key.Of}, r)
			}
			for _, r := range c.Old.resources {
				if !c.Has { // Otherwise the new ones have the same names.
					set(resource.Key{TypeURL: resource.ListenerType, Name: r.Name, Proxy: c.Key.Of}, nil)
				}
			}
		}
	})
}

func (*gateways) variant(_ *krt.Context, key resource.Key) resource.Key { return key }

func (g *gateways) generate(ctx *krt.Context, key resource.Key) generated {
	if key.TypeURL == resource.RouteType {
		return generated{resource: g.routes.table(ctx, tableKey{Of: key.Proxy, Name: key.Name})}
	}
	if key.TypeURL == resource.BucketType {
		return generated{resource: envoy.LogBucket(key.Name)}
	}
	name, valid := envoy.ParseRulesName(key.Name)
	if !valid {
		return generated{resource: resource.NewMissing(key.Name)}
	}
	socket, _ := g.sockets.Fetch(ctx, socketKey{Of: key.Proxy, Name: ingress.AllAddresses(name.Port)})
	return generated{resource: envoy.Rules(name, g.Authorization(ctx, key.Proxy, name.EdgeRules, socket.Listeners))}
}

// Gateway returns the IR of an ingress gateway's proxy, whether or not it is connected.
func (m *Mesh) Gateway(ctx *krt.Context, proxy ir.Proxy) ingress.Config {
	return m.patches.markGateway(ctx, proxy, m.gateways.Config(ctx, proxy))
}

// GatewaysOf returns the Gateways that the proxy of an ingress gateway serves, oldest first.
func (m *Mesh) GatewaysOf(ctx *krt.Context, proxy ir.Proxy) []*gatewayapi.Site {
	return m.gateways.Sites(ctx, proxy)
}

// ServesGateway reports whether a proxy has a Gateway of either API.
func (m *Mesh) ServesGateway(ctx *krt.Context, proxy ir.Proxy) bool {
	return m.gateways.Serves(ctx, proxy)
}
