package ingress

import (
	"maps"
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Listener puts together one port. Streams has the hosts of its listeners that read no HTTP, and table names the route
// table of each of the others.
func (t *Translator) Listener(
	ctx *krt.Context, p ir.Proxy, port uint16, listeners []*gatewayapi.Listener, streams []*Host,
	table func(gatewayapi.ListenerKey) string,
) ir.EdgeListener {
	out := ir.EdgeListener{
		Port: port, IPv4: p.IPv4, IPv6: p.IPv6, ProxyProtocol: p.Edge.ProxyProtocol,
		ByServerName: listeners[0].Family() == gatewayapi.ProtocolTLS,
	}
	byGateway := map[model.Key]*guards{}
	chains, byKey := map[string]ir.EdgeChain{}, map[gatewayapi.ListenerKey]*gatewayapi.Listener{}
	// Without the agent a proxy has no certificate of its own to show.
	possible := func(tls *ir.ServerTLS) bool { return tls == nil || len(tls.Certificates) > 0 || !p.Edge.NoAgent }
	for _, l := range listeners {
		chain := ir.EdgeChain{ServerName: gatewayapi.AnyHost}
		if out.ByServerName {
			chain.ServerName = l.Host()
		} else if len(chains) > 0 { // The first listener's chain serves the others.
			break
		}
		if byGateway[l.Gateway] == nil {
			byGateway[l.Gateway] = t.guards(ctx, p, l.Gateway)
		}
		if name := table(l.Key); name != "" && possible(l.TLS) {
			chain.TLS, chain.HTTP = l.TLS, byGateway[l.Gateway].http(name, rulesOf(l, port))
		}
		chains[chain.ServerName], byKey[l.Key] = chain, l
	}
	for _, h := range streams {
		if l := byKey[h.Listener]; l != nil && possible(l.TLS) {
			chain := t.streamChain(ctx, p, h)
			chain.Authorization = byGateway[l.Gateway].connections(out.ByServerName, rulesOf(l, port))
			chains[h.Hostname] = ir.EdgeChain{ServerName: h.Hostname, TLS: l.TLS, TCP: chain}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(chains)) {
		out.Chains = append(out.Chains, chains[name])
	}
	return out
}

// streamChain takes its timeouts from the DestinationRule of the first backend.
func (t *Translator) streamChain(ctx *krt.Context, p ir.Proxy, h *Host) *ir.TCPChain {
	var policy *networkingapi.TrafficPolicy
	if len(h.Upstreams) > 0 {
		policy, _ = t.from.Upstreams.TrafficPolicy(ctx, p, h.Upstreams[0])
	}
	chain := istioapi.TCPChain(policy)
	chain.Split, chain.Metrics = h.Split, p.Telemetry
	return chain
}
