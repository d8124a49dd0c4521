package envoy

import (
	"fmt"
	"time"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	proxyheaderv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	tlsinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file writes the listeners of an ingress gateway.

// Clients are not trusted to finish what they start. These bound how long one can hold a connection before the gateway
// knows what it wants. Nothing bounds a request after that, since streams and uploads may rightly take hours.
const (
	handshakeTimeout = 15 * time.Second
	headersTimeout   = time.Minute
)

// EdgeListeners writes those of one port, with the names and addresses that istiod would give them. If a change of
// control plane changed a listener's addresses, Envoy would close its socket, and reset the connections that wait
// there. So IPv6 has a listener of its own beside IPv4, unless istiod would put them together.
func EdgeListeners(from ir.EdgeListener, together bool) []*resource.Resource {
	if together || from.Bind.IsValid() || !from.IPv4 || !from.IPv6 {
		return []*resource.Resource{edgeListener(from)}
	}
	v4, v6 := from, from
	v4.IPv6, v6.IPv4 = false, false
	return []*resource.Resource{edgeListener(v4), edgeListener(v6)}
}

func edgeListener(from ir.EdgeListener) *resource.Resource {
	l := &listenerv3.Listener{
		Name: fmt.Sprint("0.0.0.0_", from.Port), Address: xdsproto.SocketAddress("0.0.0.0", from.Port),
		TrafficDirection: corev3.TrafficDirection_OUTBOUND, DefaultFilterChain: &listenerv3.FilterChain{Name: refused},
		ListenerFiltersTimeout: durationpb.New(handshakeTimeout),
	}
	switch v6 := xdsproto.SocketAddress("::", from.Port); {
	case from.Bind.IsValid():
		l.Name, l.Address = fmt.Sprint(from.Bind, "_", from.Port), xdsproto.SocketAddress(from.Bind.String(), from.Port)
	case from.IPv6 && from.IPv4:
		l.AdditionalAddresses = []*listenerv3.AdditionalAddress{{Address: v6}}
	case from.IPv6:
		l.Name, l.Address = fmt.Sprint("[::]_", from.Port), v6
	}
	if from.ProxyProtocol {
		l.ListenerFilters = append(l.ListenerFilters,
			listenerFilter("proxy_protocol", &proxyheaderv3.ProxyProtocol{}, nil))
	}
	if from.ByServerName {
		l.ListenerFilters = append(l.ListenerFilters,
			listenerFilter("tls_inspector", &tlsinspectorv3.TlsInspector{}, nil))
	}
	choices := map[string]*xdsmatcherv3.Matcher_OnMatch{}
	var rules []ir.Authorization
	for _, chain := range from.Chains {
		if chain.TCP != nil {
			rules = append(rules, chain.TCP.Authorization)
		}
		choices[chain.ServerName] = toChain(refused)
		if written := edgeChain(l.GetName(), chain, from.NoAgent); written != nil {
			l.FilterChains, choices[chain.ServerName] = append(l.FilterChains, written), edgeChoice(chain)
		}
	}
	l.FilterChainMatcher = asMatcher(byServerName(choices))
	addRefusalChains(l, rules)
	addListenerLogs(l, from.Logs)
	return encode(l)
}

// EdgeChainName has a prefix, so that no hostname can take the name of the chain that closes connections.
func EdgeChainName(chain ir.EdgeChain) string { return "host|" + chain.ServerName }

func edgeChoice(chain ir.EdgeChain) *xdsmatcherv3.Matcher_OnMatch {
	choice := toChain(EdgeChainName(chain))
	if chain.TCP == nil {
		return choice
	}
	// A client's certificate is not known when its chain is chosen, so a rule about that is left to the filter.
	needsHandshake := false
	ir.Leaves(chain.TCP.Authorization.Refused(), func(p ir.Predicate) {
		_, is := p.(ir.ClientIdentity)
		needsHandshake = needsHandshake || is
	})
	if needsHandshake {
		return choice
	}
	return unlessRefused(chain.TCP.Authorization, choice)
}

// edgeChain is nil for a chain that closes its connections.
func edgeChain(listener string, from ir.EdgeChain, noAgent bool) *listenerv3.FilterChain {
	chain := &listenerv3.FilterChain{Name: EdgeChainName(from)}
	var protocols []string
	switch {
	case from.HTTP != nil:
		chain.Filters, protocols = edgeManager("outbound_"+listener+";", from.HTTP), []string{"h2", "http/1.1"}
	case from.TCP != nil:
		chain.Filters = tcpFilters("outbound_"+listener+";", from.TCP, from.TCP.Split)
	default:
		return nil
	}
	if from.TLS != nil {
		chain.TransportSocket = xdsproto.TLS(terminatedTLS(from.TLS, protocols, noAgent))
		chain.TransportSocketConnectTimeout = durationpb.New(handshakeTimeout)
	}
	return chain
}

var certificateHeaders = map[ir.CertificateHeader]hcmv3.HttpConnectionManager_ForwardClientCertDetails{
	ir.CertificateSet:           hcmv3.HttpConnectionManager_SANITIZE_SET,
	ir.CertificateRemove:        hcmv3.HttpConnectionManager_SANITIZE,
	ir.CertificateForward:       hcmv3.HttpConnectionManager_FORWARD_ONLY,
	ir.CertificateAppend:        hcmv3.HttpConnectionManager_APPEND_FORWARD,
	ir.CertificateAlwaysForward: hcmv3.HttpConnectionManager_ALWAYS_FORWARD_ONLY,
}

func edgeManager(statPrefix string, from *ir.EdgeHTTP) []*listenerv3.Filter {
	c := newHTTPChain(statPrefix, from.Table, from.Paths)
	c.UseRemoteAddress, c.XffNumTrustedHops = wrapperspb.Bool(true), from.TrustedProxies
	c.RequestHeadersTimeout = durationpb.New(headersTimeout)
	c.ForwardClientCertDetails = certificateHeaders[from.ClientCertificates]
	c.SetCurrentClientCertDetails = &hcmv3.HttpConnectionManager_SetCurrentClientCertDetails{
		Subject: wrapperspb.Bool(true), Cert: true, Uri: true, Dns: true,
	}
	return c.finish(from.Filters)
}

// EdgeTunnels returns the listener and the cluster by which a gateway opens tunnels.
func EdgeTunnels(tunnels ir.Tunnels) (listener, cluster *resource.Resource) {
	c := originateCluster(tunnels.TrustDomains)
	c.GetOriginalDstLbConfig().MetadataKey = &metadatav3.MetadataKey{
		Key: endpointMetadata, Path: []*metadatav3.MetadataKey_PathSegment{
			{Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: fieldWaypoint}},
		},
	}
	return encode(originateListener(tunnels, true)), encode(c)
}
