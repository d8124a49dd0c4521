package derive

import (
	"maps"
	"reflect"
	"slices"
	"strings"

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

	connected *krt.Input[ir.Proxy, struct{}]
	tables    *krt.Collection[krt.Part[ir.Proxy, string], ingress.Table]
	ports     *krt.Collection[portKey, port]
	byTable   *krt.Index[krt.Part[ir.Proxy, string], hostKey, *host]

	fixed     *krt.Collection[krt.Part[ir.Proxy, resource.Key], *resource.Resource]
	listeners *krt.Collection[portKey, listener]
	secrets   *krt.Collection[resource.Key, *resource.Resource]
	used      *krt.Collection[resource.Key, ir.Upstream]
}

type (
	portKey = krt.Part[ir.Proxy, uint16]
	hostKey = krt.Part[gatewayapi.HostKey, ir.Proxy]
)

// port has the listeners on one, and the route table of each.
type port struct {
	listeners []*gatewayapi.Listener
	tables    map[gatewayapi.ListenerKey]string
}

func (p port) equal(other port) bool {
	return slices.Equal(p.listeners, other.listeners) && maps.Equal(p.tables, other.tables)
}

// host keeps its routes only as bytes.
type host struct {
	*ingress.Host
	encoded envoy.EdgeHost
}

func (h *host) equal(other *host) bool { return reflect.DeepEqual(h, other) }

// listener has one resource, or one for each address family.
type listener struct {
	resources []*resource.Resource
	secrets   []ir.Secret
}

func (l listener) equal(other listener) bool {
	return slices.EqualFunc(l.resources, other.resources, (*resource.Resource).Equal) &&
		slices.EqualFunc(l.secrets, other.secrets, sameSecret)
}

func newGateways(from ingress.Sources) *gateways {
	g := &gateways{
		Translator: ingress.New(from),
		connected:  krt.NewInput[ir.Proxy](from.Inputs.Graph, "connected gateways", krt.Same[struct{}]),
	}
	g.connected.Replace(nil)
	layouts := krt.Map("layouts of gateways", g.connected.Collection, krt.Same,
		func(ctx *krt.Context, proxy ir.Proxy, _ struct{}) (*ingress.Layout, bool) {
			return g.Layout(ctx, proxy), true
		})
	g.tables = partsOf("route tables", layouts, ingress.Table.Equal,
		func(l *ingress.Layout) map[string]ingress.Table { return l.Tables })
	g.ports = partsOf("ports", layouts, port.equal, portsOf)
	hosts := g.hosts(from.Gateways, layouts)
	g.byTable = krt.NewIndex(hosts, func(key hostKey, h *host) []krt.Part[ir.Proxy, string] {
		return []krt.Part[ir.Proxy, string]{{Of: key.Name, Name: h.Seat.Table}}
	})
	g.listeners = g.listenersOf(hosts)
	g.secrets = secretsOf(from.Inputs, "listeners", g.listeners, func(key portKey, l listener) (ir.Proxy, []ir.Secret) {
		return key.Of, l.secrets
	})
	g.fixed = krt.Expand("other gateway resources", g.connected.Collection, (*resource.Resource).Equal,
		g.fixedResources)
	g.used = krt.Join("upstreams of gateways",
		upstreamsOf("hostnames", hosts, func(_ *krt.Context, key hostKey, h *host) upstreamUses {
			return usesOf(key.Name, slices.Values(h.Upstreams))
		}),
		upstreamsOf("gateways' tokens", g.connected.Collection,
			func(ctx *krt.Context, p ir.Proxy, _ struct{}) upstreamUses {
				return usesOf(p, slices.Values(g.KeyServers(ctx, p)))
			}))
	return g
}

// partsOf splits one map of each layout into items, so that a change to one disturbs no reader of another.
func partsOf[N comparable, V any](
	what string, layouts *krt.Collection[ir.Proxy, *ingress.Layout], equal func(a, b V) bool,
	parts func(*ingress.Layout) map[N]V,
) *krt.Collection[krt.Part[ir.Proxy, N], V] {
	return krt.Expand(what+" of gateways", layouts, equal,
		func(_ *krt.Context, _ ir.Proxy, l *ingress.Layout) map[N]V { return maps.Clone(parts(l)) })
}

func portsOf(l *ingress.Layout) map[uint16]port {
	ports := make(map[uint16]port, len(l.Ports))
	for number, listeners := range l.Ports {
		tables := make(map[gatewayapi.ListenerKey]string, len(listeners))
		for _, listener := range listeners {
			tables[listener.Key] = l.Seats[listener.Key].Table
		}
		ports[number] = port{listeners, tables}
	}
	return ports
}

// hosts derives each hostname for each connected proxy that serves its listener.
func (g *gateways) hosts(
	from *gatewayapi.Gateways, layouts *krt.Collection[ir.Proxy, *ingress.Layout],
) *krt.Collection[hostKey, *host] {
	type seatKey = krt.Part[ir.Proxy, gatewayapi.ListenerKey]
	seats := krt.NewIndex(
		partsOf("seats", layouts, krt.Same, func(l *ingress.Layout) map[gatewayapi.ListenerKey]ingress.Seat {
			return l.Seats
		}),
		func(key seatKey, _ ingress.Seat) []gatewayapi.ListenerKey { return []gatewayapi.ListenerKey{key.Name} })
	owners := partsOf("hostnames", layouts, krt.Same,
		func(l *ingress.Layout) map[ingress.PortHost]gatewayapi.ListenerKey {
			return l.Owners
		})
	return krt.Expand("hosts of gateways", from.Hosts, (*host).equal,
		func(ctx *krt.Context, key gatewayapi.HostKey, routes gatewayapi.Host) map[ir.Proxy]*host {
			found := map[ir.Proxy]*host{}
			for at, seat := range seats.Fetch(ctx, key.Listener) {
				if !ingress.Owns(key, seat.Port, func(claim ingress.PortHost) (gatewayapi.ListenerKey, bool) {
					return owners.Fetch(ctx, krt.Part[ir.Proxy, ingress.PortHost]{Of: at.Of, Name: claim})
				}) {
					continue
				}
				h := &host{Host: g.Host(ctx, at.Of, seat, key, routes)}
				if h.Routes != nil {
					h.encoded, h.Routes = envoy.NewEdgeHost(*h.Routes), nil
				}
				found[at.Of] = h
			}
			return found
		})
}

func (g *gateways) listenersOf(hosts *krt.Collection[hostKey, *host]) *krt.Collection[portKey, listener] {
	streams := krt.NewIndex(hosts, func(key hostKey, h *host) []portKey {
		if h.Split == nil {
			return nil
		}
		return []portKey{{Of: key.Name, Name: h.Seat.Port}}
	})
	return krt.Map("listeners of gateways", g.ports, listener.equal,
		func(ctx *krt.Context, key portKey, p port) (out listener, _ bool) {
			var own []*ingress.Host
			for _, h := range streams.Fetch(ctx, key) {
				own = append(own, h.Host)
			}
			l := g.Listener(ctx, key.Of, key.Name, p.listeners, own, func(key gatewayapi.ListenerKey) string {
				return p.tables[key]
			})
			for _, chain := range l.Chains {
				out.secrets = append(out.secrets, chain.TLS.Secrets()...)
			}
			out.resources = envoy.EdgeListeners(l, key.Of.Edge.DualStack)
			return out, true
		})
}

// fixedResources has a placeholder of each type, by which the server tells that a gateway's resources are there.
func (g *gateways) fixedResources(ctx *krt.Context, proxy ir.Proxy, _ struct{}) map[resource.Key]*resource.Resource {
	listener, cluster := resource.NewMissing(""), resource.NewMissing("")
	if !proxy.Edge.NoAgent {
		listener, cluster = envoy.EdgeTunnels(g.Tunnels(ctx))
	}
	return map[resource.Key]*resource.Resource{
		{TypeURL: resource.ListenerType, Name: listener.Name, Proxy: proxy}: listener,
		{TypeURL: resource.ClusterType, Name: cluster.Name, Proxy: proxy}:   cluster,
	}
}

// onOwned calls set for each listener and Secret that a batch changed. A nil resource is a removal.
func (g *gateways) onOwned(set func(resource.Key, *resource.Resource)) {
	follow(g.fixed, set, func(key krt.Part[ir.Proxy, resource.Key]) resource.Key { return key.Name })
	g.listeners.Subscribe(func(changes []krt.Change[portKey, listener]) {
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
		return generated{resource: g.routeTable(ctx, krt.Part[ir.Proxy, string]{Of: key.Proxy, Name: key.Name})}
	}
	name, valid := envoy.ParseRulesName(key.Name)
	if !valid {
		return generated{resource: resource.NewMissing(key.Name)}
	}
	port, _ := g.ports.Fetch(ctx, portKey{Of: key.Proxy, Name: name.Port})
	return generated{resource: envoy.Rules(name, g.Authorization(ctx, key.Proxy, name.EdgeRules, port.listeners))}
}

// routeTable is empty for a name that means nothing any more, since Envoy ignores the removal of a table.
func (g *gateways) routeTable(ctx *krt.Context, key krt.Part[ir.Proxy, string]) *resource.Resource {
	table, exists := g.tables.Fetch(ctx, key)
	if !exists {
		return envoy.EdgeRouteTable(key.Name, nil)
	}
	var routed []*host
	for _, h := range g.byTable.Fetch(ctx, key) {
		routed = append(routed, h)
	}
	byHostname := func(h *host, hostname string) int { return strings.Compare(h.Hostname, hostname) }
	slices.SortFunc(routed, func(a, b *host) int { return byHostname(a, b.Hostname) })
	encoded := make([]envoy.EdgeHost, len(routed))
	for i, h := range routed {
		encoded[i] = h.encoded
	}
	for _, rest := range table.Rest(func(hostname string) bool {
		_, found := slices.BinarySearchFunc(routed, hostname, byHostname)
		return found
	}) {
		encoded = append(encoded, envoy.NewEdgeHost(rest))
	}
	return envoy.EdgeRouteTable(key.Name, encoded)
}

// Gateway returns the IR of an ingress gateway's proxy, whether or not it is connected.
func (m *Mesh) Gateway(ctx *krt.Context, proxy ir.Proxy) ingress.Config {
	return m.gateways.Config(ctx, proxy)
}

// GatewaysOf returns the Gateways that the proxy of an ingress gateway serves, oldest first.
func (m *Mesh) GatewaysOf(ctx *krt.Context, proxy ir.Proxy) []*gatewayapi.Site {
	return m.gateways.Sites(ctx, proxy)
}
