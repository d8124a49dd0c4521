package upstream

import (
	"cmp"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/locality"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// ResolvesRequests reports whether the host of each request is looked up, which lets an entry have a wildcard.
func ResolvesRequests(s endpoints.Service) bool {
	return s.Entry != nil && s.Entry.Spec.GetResolution() == networkingapi.ServiceEntry_DYNAMIC_DNS
}

// FixesPort reports whether every Host header under an entry's host is a plain name. Envoy strips one port from the
// header, and would connect to a second, as in localhost:15000:80.
func FixesPort(host string) bool {
	return !strings.Contains(host, ":") && (!entries.IsWildcard(host) || strings.Contains(host, "."))
}

// DNSCache gives each guest a cache of its own, which no other can fill up.
func DNSCache(w ir.Proxy, service model.ServiceRef) ir.DNSCache {
	cache := ir.DNSCache{IPv4: w.IPv4}
	if namespace := service.Key.Namespace; namespace != w.Namespace {
		cache.Tenant, cache.Refused = namespace, LocalBlocks
	}
	return cache
}

// isProxyPort tells those on which Envoy and pilot-agent take orders from their own pod. A name or an address that a
// user gives may lead there, so nothing is sent to these ports outside a tunnel.
func isProxyPort(number uint16) bool { return number == 15000 || number == 15004 || number == 15020 }

// ReachesProxy reports whether a port, or its target, is such a one.
func ReachesProxy(port model.ServicePort) bool {
	return isProxyPort(port.Number) || isProxyPort(port.TargetNumber)
}

// TrafficPolicy returns what a proxy is to do on the way to a port, and reports false if it cannot.
func (t *Translator) TrafficPolicy(
	ctx *krt.Context, w ir.Proxy, u ir.Upstream,
) (_ *networkingapi.TrafficPolicy, possible bool) {
	a := t.applied(ctx, w, u)
	return a.Policy, t.possible(ctx, w, u, a)
}

func (t *Translator) applied(ctx *krt.Context, w ir.Proxy, u ir.Upstream) istioapi.Applied {
	return t.Rules.Apply(ctx, u, krt.Scoped{Scope: w.Namespace, Labels: w.Labels})
}

func (t *Translator) possible(ctx *krt.Context, w ir.Proxy, u ir.Upstream, a istioapi.Applied) bool {
	return a.Possible() && t.refuseCertificate(ctx, w.Gateway(), u.Service, a.Rule, a.Policy) == ""
}

// Cluster says how a proxy reaches an upstream. It shows clientCertificate, which may be nil, to a backend that has a
// BackendTLSPolicy.
func (t *Translator) Cluster(ctx *krt.Context, w ir.Proxy, u ir.Upstream, clientCertificate *ir.Secret) ir.Cluster {
	if u.Scheme != "" {
		return keyServerCluster(w, u)
	}
	a := t.applied(ctx, w, u)
	policy, service := a.Policy, t.from.Endpoints.Service(ctx, u.Service).Subset(a.Labels)
	port, _ := service.Port(u.Port)
	traffic := port.Traffic()
	if w.Ingress && (traffic == model.Undeclared || traffic.Opaque()) {
		traffic = model.HTTP1 // A browser's HTTP/2 says nothing of what the backend speaks.
	}
	if u.Outbound && t.from.Settings.Fetch(ctx).Observability.SpeaksGRPC(u.Hostname, u.Port) {
		traffic = model.HTTP2
	}
	c := ir.Cluster{
		Upstream: u, Discovery: ir.Listed{}, Policy: istioapi.TrafficPolicy(policy, traffic), Meter: w.Meter(),
		NoAgent: w.Edge.NoAgent, FindsTCPPeers: w.Ingress && w.Telemetry && w.Has.Includes(ir.ExchangesMetadata),
	}
	if t.ThroughWaypoint(ctx, w, u).IsValid() { // The waypoint applies the rest on its way to the endpoints.
		return c
	}
	setting, _ := locality.Choose(policy, t.from.Settings.Fetch(ctx).Mesh, t.from.Endpoints.Distribution(ctx, service))
	c.Discovery, c.ProxyProtocol = t.discovery(ctx, w, u, service, setting), istioapi.ProxyProtocol(policy)
	var withheld Withheld
	c.TLS, withheld = t.tls(ctx, w, u, policy, clientCertificate)
	_, canTunnel := c.Discovery.(ir.Listed)
	if !t.possible(ctx, w, u, a) || withheld.Cause != "" ||
		!canTunnel && (istioapi.NeedsTunnel(policy) || ReachesProxy(port)) {
		return ir.Cluster{Upstream: u}
	}
	dns, _ := c.Discovery.(ir.DNS)
	c.Policy.ByLocality = canTunnel && setting.Distributes() || len(dns.Hosts) > 0 && dns.Hosts[0].LocalityWeight > 0
	return c
}

func keyServerCluster(w ir.Proxy, u ir.Upstream) ir.Cluster {
	c := ir.Cluster{Upstream: u, NoAgent: w.Edge.NoAgent}
	if isProxyPort(u.Port) {
		return c
	}
	c.Discovery = ir.DNS{Hosts: []ir.DNSHost{{Host: u.Hostname, Port: u.Port, Weight: 1}}, Race: true, IPv4: w.IPv4}
	if u.Scheme == "https" {
		c.TLS = istioapi.VerifiedTLS(u.Hostname)
	}
	return c
}

func (t *Translator) discovery(
	ctx *krt.Context, w ir.Proxy, u ir.Upstream, service endpoints.Service, setting locality.Setting,
) ir.Discovery {
	switch entry := service.Entry; {
	case entry == nil || entry.Spec.GetResolution() == networkingapi.ServiceEntry_STATIC:
		return ir.Listed{}
	case ResolvesRequests(service):
		return ir.RequestHost{Cache: DNSCache(w, u.Service)}
	case entry.Passthrough():
		// The port is set even without a targetPort, since a route may lead here from another port.
		port, _ := service.Port(u.Port)
		return ir.OriginalDestination{Port: port.TargetNumber}
	}
	found, _ := t.readyEndpoints(ctx, t.tenantOf(ctx, w.Gateway(), u.Service), service, u)
	if !slices.ContainsFunc(found, func(e endpoints.Endpoint) bool { return e.Hostname != "" }) {
		return ir.Listed{}
	}
	// Such a cluster has no way to a tunnel, and must not go round one.
	found = slices.DeleteFunc(found, func(e endpoints.Endpoint) bool { return e.Tunnel || isProxyPort(e.Port) })
	tiers := []locality.Tier{{Endpoints: found}}
	if setting.Active() && (len(found) > 1 || setting.Distributes()) {
		// These endpoints are part of the cluster, which a proxy shares with its replicas.
		place := t.from.Endpoints.CommonPlace(ctx, krt.Scoped{Scope: w.Namespace, Labels: w.Labels})
		tiers = locality.Rank(found, setting.For(locality.Caller{Place: place, Labels: w.Labels}))
	}
	dns := ir.DNS{IPv4: w.IPv4}
	for _, tier := range tiers {
		dns.Hosts = append(dns.Hosts, t.dnsHosts(ctx, w.Meter(), tier)...)
	}
	roundRobin := service.Entry.Spec.GetResolution() == networkingapi.ServiceEntry_DNS_ROUND_ROBIN
	dns.Race = len(dns.Hosts) == 1 && (roundRobin || service.Entry.Races())
	return dns
}

func (t *Translator) dnsHosts(ctx *krt.Context, meter ir.Meter, tier locality.Tier) (hosts []ir.DNSHost) {
	for _, e := range tier.Endpoints {
		host := e.Hostname
		if host == "" {
			host = e.IPs[0].String()
		}
		hosts = append(hosts, ir.DNSHost{
			Host: host, Port: e.Port, Weight: e.Weight(), Peer: t.peerAt(ctx, meter, e),
			Locality: tier.Locality, Priority: tier.Priority, LocalityWeight: tier.Weight,
		})
	}
	slices.SortFunc(hosts, func(a, b ir.DNSHost) int {
		return cmp.Or(strings.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Weight, b.Weight))
	})
	return hosts
}
