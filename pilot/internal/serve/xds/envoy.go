package xds

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// poolKeyExtension is the Envoy extension that keeps different callers off one pooled connection.
const poolKeyExtension = "envoy.hashable_string"

// features has the name, or the type of the settings, of the extension behind each feature.
var features = map[ir.Features]string{
	ir.LogBucket:         "envoy.extensions.access_loggers.filters.process_ratelimit.v3.ProcessRateLimitFilter",
	ir.Wasm:              "envoy.wasm.runtime.v8",
	ir.LogsStats:         "envoy.access_loggers.stats",
	ir.ExchangesMetadata: "envoy.tcp.metadataexchange.config.MetadataExchange",
}

// parseProxy reads what the proxy claims to be.
func parseProxy(node *corev3.Node, nodeType, namespace string, ips []string) (w ir.Proxy, unsupported string) {
	labels := map[string]string{}
	for key, value := range node.GetMetadata().GetFields()["LABELS"].GetStructValue().GetFields() {
		labels[key] = value.GetStringValue()
	}
	w = ir.Proxy{Namespace: namespace, Name: labels[config.LabelGatewayName], Labels: krt.NewLabels(labels)}
	w.Version = node.GetMetadata().GetFields()["ISTIO_VERSION"].GetStringValue()
	w.ServiceName = fmt.Sprintf("%.320s", node.GetCluster())
	w.MeshID = fmt.Sprintf("%.320s", node.GetMetadata().GetFields()["MESH_ID"].GetStringValue())
	for _, text := range ips {
		ip, _ := netip.ParseAddr(text)
		w.IPv4, w.IPv6 = w.IPv4 || ip.Is4(), w.IPv6 || ip.Is6() && !ip.IsLinkLocalUnicast()
	}
	// Envoy lists the extensions that it was built with.
	has := func(name string) bool {
		return slices.ContainsFunc(node.GetExtensions(), func(e *corev3.Extension) bool {
			return !e.GetDisabled() && (e.GetName() == name || slices.Contains(e.GetTypeUrls(), name))
		})
	}
	w.Telemetry = has("io.istio.http.peer_metadata.Config") && has("stats.PluginConfig")
	for feature, name := range features {
		if has(name) {
			w.Has |= feature
		}
	}
	// An older logger lacks some of the settings, and would refuse the listener.
	if v := node.GetUserAgentBuildVersion().GetVersion(); v.GetMajorNumber() <= 1 && v.GetMinorNumber() < 40 {
		w.Has &^= ir.LogsStats
	}
	if w.Ingress = nodeType == typeRouter; w.Ingress {
		w.Edge, unsupported = parseEdge(node.GetMetadata().GetFields())
	}
	switch {
	case w.Name == "" && !w.Ingress:
		unsupported = "the waypoint's node metadata has no " + config.LabelGatewayName + " in LABELS"
	case len(node.GetExtensions()) > 0 && !has(poolKeyExtension) && !w.Edge.NoAgent:
		unsupported = "the proxy's Envoy is too old: it does not have the extension " + poolKeyExtension
	}
	return w, unsupported
}

// certificateHeaders has the values of gatewayTopology.forwardClientCertDetails.
var certificateHeaders = map[string]ir.CertificateHeader{
	"": ir.CertificateSet, "UNDEFINED": ir.CertificateSet, "SANITIZE_SET": ir.CertificateSet,
	"SANITIZE": ir.CertificateRemove, "FORWARD_ONLY": ir.CertificateForward, "APPEND_FORWARD": ir.CertificateAppend,
	"ALWAYS_FORWARD_ONLY": ir.CertificateAlwaysForward,
}

// parseEdge reads a gateway's own settings, which pilot-agent has merged from the mesh's and its pod's.
func parseEdge(metadata map[string]*structpb.Value) (edge ir.Edge, unsupported string) {
	settings := metadata["PROXY_CONFIG"].GetStructValue().GetFields()
	topology := settings["gatewayTopology"].GetStructValue().GetFields()
	variables := settings["proxyMetadata"].GetStructValue().GetFields()
	header, known := certificateHeaders[topology["forwardClientCertDetails"].GetStringValue()]
	trusted := topology["numTrustedProxies"].GetNumberValue()
	if !known || trusted != float64(uint32(trusted)) {
		return edge, "the gateway's gatewayTopology has an invalid numTrustedProxies or forwardClientCertDetails"
	}
	isSet := func(value *structpb.Value) bool {
		set, _ := strconv.ParseBool(value.GetStringValue())
		return set
	}
	return ir.Edge{
		Forwarding:    ir.Forwarding{TrustedProxies: uint32(trusted), ClientCertificates: header},
		ProxyProtocol: topology["proxyProtocol"].GetStructValue() != nil,
		Unprivileged:  isSet(metadata["UNPRIVILEGED_POD"]), NoAgent: isSet(metadata["MIZZEN_NO_AGENT"]),
		DualStack: isSet(variables["ISTIO_DUAL_STACK"]),
	}, ""
}

// collectClusters goes first in an Envoy's push, and names the types that have to be left out of the rest.
//
// A new or changed cluster is unusable until Envoy has had its endpoints, even those that it already holds, and Envoy
// puts off its ACK until then. Listeners and routes, which may send traffic there, wait for that.
func (s *session) collectClusters() (push []response, later []string) {
	clusters, isEnvoy := s.watches[clusterType].(*ownedWatch)
	if !isEnvoy {
		return nil, nil
	}
	push, changed := clusters.take()
	if endpoints, subscribed := s.watches[endpointType].(*namedWatch); subscribed {
		for _, r := range changed {
			endpoints.resend(r.Name)
		}
	}
	if clusters.settled() {
		return push, []string{clusterType}
	}
	return push, []string{clusterType, listenerType, routeType}
}
