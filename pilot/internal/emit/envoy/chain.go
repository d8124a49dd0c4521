package envoy

import (
	"fmt"
	"slices"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// websocket is the only upgrade that a proxy carries.
const websocket = "websocket"

// otherUpgrades holds for each protocol in an Upgrade header except WebSocket.
var otherUpgrades = xdsproto.StringMatch(ir.Regex(anyWordBut(websocket)))

// anyWordBut is an expression for every text but one word of lower-case letters, in any case. RE2 has no negation, so
// it follows the word letter by letter: a text differs if it stops early, has another letter, or goes on.
func anyWordBut(word string) string {
	expression := ".+"
	for _, letter := range slices.Backward([]byte(word)) {
		expression = fmt.Sprintf("(?:|[^%c].*|%[1]c%s)", letter, expression)
	}
	return "(?i)" + expression
}

// portChains writes the filter chains of a port, each of which starts with first, and the choice between them.
func portChains(
	port ir.Port, first ...*listenerv3.Filter,
) (chains []*listenerv3.FilterChain, choice *xdsmatcherv3.Matcher_OnMatch) {
	if port.HTTP != nil {
		chains = append(chains, httpFilterChain(port.HTTP, first))
		choice = toChain(chains[0].GetName())
	}
	if port.TCP == nil {
		return chains, choice
	}
	tcp, toTCP := checkedChains(port.TCP, first)
	if !port.TCP.ReadsServerName { // Otherwise the client has spoken before the chain is chosen.
		toTCP = unlessRefused(port.TCP.Authorization, toTCP)
	}
	if port.HTTP == nil {
		return append(chains, tcp...), toTCP
	}
	// The HTTP inspector has found the protocol.
	toHTTP := map[string]*xdsmatcherv3.Matcher_OnMatch{"'http/1.0'": choice, "'http/1.1'": choice, "'h2c'": choice}
	return append(chains, tcp...), byValue(&inputsv3.ApplicationProtocolInput{}, toHTTP, toTCP)
}

func newHTTPChain(statPrefix, table string, paths ir.PathNormalization) *httpChain {
	c := &httpChain{HttpConnectionManager: &hcmv3.HttpConnectionManager{
		StatPrefix: statPrefix, ServerName: "istio-envoy", StreamIdleTimeout: unlimited(),
		RouteSpecifier: &hcmv3.HttpConnectionManager_Rds{
			Rds: &hcmv3.Rds{ConfigSource: patiently(), RouteConfigName: table},
		},
		UpgradeConfigs: []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: websocket}},
		HttpProtocolOptions: &corev3.Http1ProtocolOptions{
			// Envoy answers 403 to an upgrade that it does not carry, though a server may ignore the offer (RFC 9110,
			// 7.8).
			IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{otherUpgrades},
		},
		// The server decides whether it wants a request's body. Otherwise Envoy would ask for it at once.
		Proxy_100Continue: true,
		NormalizePath:     wrapperspb.Bool(paths.Normalize), MergeSlashes: paths.MergeSlashes,
	}}
	if paths.DecodeSlashes {
		c.PathWithEscapedSlashesAction = hcmv3.HttpConnectionManager_UNESCAPE_AND_FORWARD
	}
	return c
}

// finish adds the HTTP filters, and returns the network filters.
func (c *httpChain) finish(filters []ir.Filter) []*listenerv3.Filter {
	for _, f := range filters {
		httpFilters[f.Kind()].add(f, c)
	}
	c.HttpFilters = append(c.HttpFilters, xdsproto.Router())
	return append(c.before, xdsproto.Manager(c.HttpConnectionManager))
}

func httpFilterChain(chain *ir.HTTPChain, first []*listenerv3.Filter) *listenerv3.FilterChain {
	name := RoutesName(chain.Routes)
	c := newHTTPChain("inbound", name, chain.Paths)
	c.before = slices.Clone(first)
	c.HttpProtocolOptions.AcceptHttp_10, c.HttpProtocolOptions.DefaultHostForHttp_10 = true, "unknown"
	// Once an HTTP connection is closing, Envoy drops what it has not written if the caller pauses for this long, by
	// default 1 s. With 0 it would wait for ever. But it would also close under a caller that is still uploading, and
	// an early answer such as a 403 would be lost.
	c.DelayedCloseTimeout = optionalDuration(chain.CloseDelay)
	return &listenerv3.FilterChain{Name: name + "|http", Filters: c.finish(chain.Filters)}
}

// Checked follows "tcp" in the name of a chain whose connections a provider is asked about.
const Checked = "-checked"

// tcpFilterChains has one for each server name that has a route, and one for the rest.
func tcpFilterChains(
	chain *ir.TCPChain, first []*listenerv3.Filter,
) (chains []*listenerv3.FilterChain, choice *xdsmatcherv3.Matcher_OnMatch) {
	choices := map[string]*xdsmatcherv3.Matcher_OnMatch{}
	for _, route := range append([]ir.NamedSplit{{ServerName: "*", Split: chain.Split}}, chain.ByServerName...) {
		name := RoutesName(chain.Upstream) + "|tcp"
		if len(chain.Authorization.Checks) > 0 {
			name += Checked
		}
		if route.ServerName != "*" {
			name += "|" + route.ServerName
		}
		filters := slices.Concat(first, tcpFilters("inbound", chain, route.Split))
		chains, choices[route.ServerName] = append(chains,
			&listenerv3.FilterChain{Name: name, Filters: filters}), toChain(name)
	}
	return chains, byServerName(choices)
}

// tcpFilters sends to the backends of split or, if that is nil, to the chain's upstream.
func tcpFilters(statPrefix string, chain *ir.TCPChain, split *ir.Split) (filters []*listenerv3.Filter) {
	// The choice of a chain has applied the rules already. They are here too, so that a change of policy drains the
	// connections that it may no longer admit.
	filters = append(connectionChecks(statPrefix, chain.Authorization.Checks),
		aroundRules(connectionRules(statPrefix, chain.Authorization), chain.Extensions)...)
	proxy := &tcpv3.TcpProxy{
		StatPrefix: statPrefix, ClusterSpecifier: &tcpv3.TcpProxy_Cluster{Cluster: nowhere},
		IdleTimeout:                     nullableDuration(chain.IdleTimeout),
		MaxDownstreamConnectionDuration: optionalDuration(chain.MaxDuration),
		AccessLog:                       accessLogs(chain.AccessLogs),
	}
	awaitChecks(proxy, chain.Authorization.Checks)
	switch {
	case split == nil:
		proxy.ClusterSpecifier = &tcpv3.TcpProxy_Cluster{Cluster: ClusterName(chain.Upstream)}
	case len(split.Backends) > 0:
		shares := xdsproto.Each(split.Backends, func(b ir.Backend) *tcpv3.TcpProxy_WeightedCluster_ClusterWeight {
			return &tcpv3.TcpProxy_WeightedCluster_ClusterWeight{Name: backendName(b), Weight: b.Weight}
		})
		proxy.ClusterSpecifier = &tcpv3.TcpProxy_WeightedClusters{
			WeightedClusters: &tcpv3.TcpProxy_WeightedCluster{Clusters: shares},
		}
	}
	if chain.HashSourceIP {
		proxy.HashPolicy = []*typev3.HashPolicy{
			{PolicySpecifier: &typev3.HashPolicy_SourceIp_{SourceIp: &typev3.HashPolicy_SourceIp{}}},
		}
	}
	filters = append(filters, countConnections(chain.Metrics, proxy)...)
	return append(filters, xdsproto.NetworkFilter(tcpFilter, proxy))
}
