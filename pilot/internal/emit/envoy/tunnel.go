package envoy

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	httpstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file has what is the same whatever a waypoint serves: the ways into it and out of it.

const (
	portHBONE = 15008
	// tunnelIdle is how long a connection to a workload is kept with nothing on it.
	tunnelIdle = 10 * time.Second

	// tunnelWindow also bounds what Envoy holds for a caller that reads slowly, and so what is left to flush when the
	// server's side ends. By default it would hold 16 MiB.
	tunnelWindow = 256 << 10

	// An endpoint's metadata is under the name at which Envoy looks for the address to tunnel to.
	endpointMetadata = "envoy.filters.listener.original_dst"
	fieldAddress     = "local"
	// fieldIdentities lists the identities that an endpoint may show, with commas between.
	fieldIdentities = "identities"
	fieldUID        = "uid"
	// fieldWaypoint is where a gateway's tunnel goes, if that is not the address that it is for.
	fieldWaypoint = "waypoint"

	stateDestination = "envoy.filters.listener.original_dst.local_ip"
	stateIdentities  = "mizzen.endpoint.identities"
	stateUID         = "mizzen.endpoint.uid"
	// hashable is a text that keeps pooled connections apart. With envoy.string, a request could go over a
	// connection that was opened for another caller, and be taken for that one's.
	hashable = "envoy.hashable_string"

	// The endpoints of cluster main_internal are chosen by this key.
	subsetMetadata = "envoy.lb"
	subsetKey      = "ip"
	subsetOther    = "other"
)

// keepalive finds a peer that has gone without a word.
func keepalive() *corev3.KeepaliveSettings {
	return &corev3.KeepaliveSettings{
		Interval: durationpb.New(10 * time.Second), Timeout: durationpb.New(20 * time.Second),
	}
}

func terminateListener(tunnels ir.Tunnels) *listenerv3.Listener {
	filters := []*hcmv3.HttpFilter{
		xdsproto.HTTPFilter("connect_authority", &httpstatev3.Config{OnRequestHeaders: []*statev3.FilterStateValue{
			handOn(stateDestination, "", "%REQ(:AUTHORITY)%"),
			handOn(peerAddress, "", "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%"),
			handOn(peerIdentity, hashable, "%DOWNSTREAM_PEER_URI_SAN%"),
			handOn("io.istio.local_principal", hashable, "%DOWNSTREAM_LOCAL_URI_SAN%"),
		}}),
		xdsproto.HTTPFilter("destination_ip", &tometadatav3.Config{RequestRules: []*tometadatav3.Config_Rule{{
			Header: ":authority",
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{
				MetadataNamespace: subsetMetadata, Key: subsetKey,
				RegexValueRewrite: substitute(`^\[?(.*?)\]?:[0-9]+$`, `\1`),
			},
		}}}),
	}
	filters = append(callerFilters(tunnels.Meter), filters...)
	const connect = "CONNECT"
	toMain := &routev3.Route{
		Match: &routev3.RouteMatch{
			PathSpecifier: &routev3.RouteMatch_ConnectMatcher_{ConnectMatcher: &routev3.RouteMatch_ConnectMatcher{}},
		},
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: Main}, Timeout: unlimited(),
			UpgradeConfigs: []*routev3.RouteAction_UpgradeConfig{
				{UpgradeType: connect, ConnectConfig: &routev3.RouteAction_UpgradeConfig_ConnectConfig{}},
			},
		}},
	}
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix: terminate, CodecType: hcmv3.HttpConnectionManager_HTTP2, HttpFilters: filters,
		StreamIdleTimeout: unlimited(),
		RouteSpecifier:    onlyRoute(terminate, toMain),
		UpgradeConfigs:    []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: connect}},
		Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			AllowConnect: true, ConnectionKeepalive: keepalive(),
			InitialStreamWindowSize: wrapperspb.UInt32(tunnelWindow),
			MaxConcurrentStreams:    wrapperspb.UInt32(100), // ztunnel opens another connection at that many.
		},
	}
	l := &listenerv3.Listener{
		Name: terminate, Address: xdsproto.SocketAddress("::", portHBONE),
		// There are few connections, and each carries much.
		ConnectionBalanceConfig: &listenerv3.Listener_ConnectionBalanceConfig{
			BalanceType: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance_{
				ExactBalance: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance{},
			},
		},
		FilterChains: []*listenerv3.FilterChain{{
			Name: "default",
			TransportSocket: xdsproto.TLS(&tlsv3.DownstreamTlsContext{
				CommonTlsContext: meshTLS(tunnels.TrustDomains), RequireClientCertificate: wrapperspb.Bool(true),
				// A resumed session would skip the check of a certificate that has since expired.
				SessionTicketKeysType: &tlsv3.DownstreamTlsContext_DisableStatelessSessionResumption{
					DisableStatelessSessionResumption: true,
				},
			}),
		}},
	}
	addListenerLogs(l, ir.Logs{Refusals: tunnels.Refusals})
	if tunnels.FlushTimeout > 0 {
		addFlush(l, manager, toMain, tunnels.FlushTimeout)
	}
	manager.HttpFilters = append(manager.HttpFilters, xdsproto.Router())
	l.FilterChains[0].Filters = []*listenerv3.Filter{xdsproto.Manager(manager)}
	if tunnels.IPv4 && tunnels.IPv6 {
		l.AdditionalAddresses = []*listenerv3.AdditionalAddress{{Address: l.GetAddress()}}
	}
	if tunnels.IPv4 {
		l.Address = xdsproto.SocketAddress("0.0.0.0", portHBONE)
	}
	return l
}

// onlyRoute is a route table, held in the listener, with one route for every host.
func onlyRoute(name string, route *routev3.Route) *hcmv3.HttpConnectionManager_RouteConfig {
	return &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{
		Name: name, VirtualHosts: []*routev3.VirtualHost{
			{Name: name, Domains: []string{"*"}, Routes: []*routev3.Route{route}},
		},
		ValidateClusters: wrapperspb.Bool(false),
	}}
}

// mainCluster has an endpoint for each address of a bound workload, and one for all else.
func mainCluster() *clusterv3.Cluster {
	c := edsCluster(Main)
	c.TransportSocket = internalSocket(nil)
	c.LbSubsetConfig = &clusterv3.Cluster_LbSubsetConfig{
		SubsetSelectors: []*clusterv3.Cluster_LbSubsetConfig_LbSubsetSelector{
			{Keys: []string{subsetKey}, SingleHostPerSubset: true},
		},
		FallbackPolicy: clusterv3.Cluster_LbSubsetConfig_DEFAULT_SUBSET,
		DefaultSubset:  &structpb.Struct{Fields: texts(subsetKey, subsetOther)},
	}
	return c
}

// encapCluster leads to whichever workload listener direct has named. It has a pool for each.
func encapCluster() *clusterv3.Cluster {
	c := newCluster(encap, clusterv3.Cluster_STATIC)
	c.TransportSocket, c.LoadAssignment = internalSocket(nil), xdsproto.InlineAssignment(encap,
		internalEndpoint(originate, "", nil))
	speak(c, downstreamProtocol(nil), &corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(tunnelIdle)})
	return c
}

// originateListener learns of its endpoint from that one's metadata or, for a workload, from filter state. It demands
// the endpoint's own identity, and never uses a connection that was opened to another pod at the same address.
//
// A gateway that goes back to istiod gets istiod's endpoints, which name no identity, a moment before istiod's
// listener. With unnamed, such an endpoint only has to be in the trust domain, which is all that istiod demands.
func originateListener(tunnels ir.Tunnels, unnamed bool) *listenerv3.Listener {
	either := func(field, state string) string { return endpointField(field) + "%FILTER_STATE(" + state + ":PLAIN)%" }
	identities := handOn("envoy.network.upstream_subject_alt_names", "", either(fieldIdentities, stateIdentities))
	identities.SkipIfEmpty = unnamed
	l := internalListener(originate, &listenerv3.FilterChain{Name: originate, Filters: []*listenerv3.Filter{
		setState(identities, handOn("mizzen.tunnel", hashable, either(fieldUID, stateUID))),
		xdsproto.NetworkFilter(tcpFilter, &tcpv3.TcpProxy{
			StatPrefix: originate, ClusterSpecifier: &tcpv3.TcpProxy_Cluster{Cluster: originate},
			IdleTimeout: unlimited(),
			TunnelingConfig: &tcpv3.TcpProxy_TunnelingConfig{
				Hostname: "%DOWNSTREAM_LOCAL_ADDRESS%", HeadersToAdd: baggage(tunnels.Caller),
			},
		}),
	}})
	addListenerLogs(l, ir.Logs{Refusals: tunnels.Refusals})
	return l
}

func endpointField(name string) string {
	return "%DYNAMIC_METADATA(" + endpointMetadata + ":" + name + ")%"
}

func originateCluster(domains []string) *clusterv3.Cluster {
	c := originalDestinationCluster(originate, portHBONE)
	// A resumed session would skip the check of the endpoint's identity.
	c.TransportSocket = xdsproto.TLS(&tlsv3.UpstreamTlsContext{
		CommonTlsContext: meshTLS(domains), MaxSessionKeys: wrapperspb.UInt32(0),
	})
	speak(c, http2(&corev3.Http2ProtocolOptions{
		AllowConnect: true, MaxConcurrentStreams: wrapperspb.UInt32(100), ConnectionKeepalive: keepalive(),
	}),
		&corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(tunnelIdle)})
	return c
}
