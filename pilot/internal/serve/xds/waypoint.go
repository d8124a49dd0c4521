package xds

import (
	"net/netip"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// poolKeyExtension is the Envoy extension that keeps different callers off one pooled connection.
const poolKeyExtension = "envoy.hashable_string"

// parseWaypoint reads what the proxy claims to be.
func parseWaypoint(node *corev3.Node, namespace string, ips []string) (w ir.Waypoint, unsupported string) {
	labels := map[string]string{}
	for key, value := range node.GetMetadata().GetFields()["LABELS"].GetStructValue().GetFields() {
		labels[key] = value.GetStringValue()
	}
	w = ir.Waypoint{Namespace: namespace, Name: labels[config.LabelGatewayName], Labels: krt.NewLabels(labels)}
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
	switch {
	case w.Name == "":
		unsupported = "the waypoint's node metadata has no " + config.LabelGatewayName + " in LABELS"
	case len(node.GetExtensions()) > 0 && !has(poolKeyExtension):
		unsupported = "the waypoint's Envoy is too old: it does not have the extension " + poolKeyExtension
	}
	return w, unsupported
}

// collectClusters goes first in a waypoint's push, and names the types that have to be left out of the rest.
//
// A new or changed cluster is unusable until Envoy has had its endpoints, even those that it already holds, and Envoy
// puts off its ACK until then. Listeners and routes, which may send traffic there, wait for that.
func (s *session) collectClusters() (push []response, later []string) {
	clusters, isWaypoint := s.watches[clusterType].(*waypointWatch)
	if !isWaypoint {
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
