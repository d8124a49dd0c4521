package xds

import (
	"cmp"
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// The types of proxy, as the first part of a node id has them.
const (
	typeZtunnel  = "ztunnel"
	typeWaypoint = "waypoint"
	typeSidecar  = "sidecar"
	typeRouter   = "router"
)

// maxNodeText bounds each text that is kept of a node.
const maxNodeText = 1 << 10

// Node is what a client says about itself, as corrected by [Server.verify].
type Node struct {
	// ID is <pod>.<namespace>.
	ID             string `json:"proxy"`
	Type           string `json:"proxy_type"`
	Version        string `json:"istio_version"`
	Namespace      string `json:"namespace"`
	ServiceAccount string `json:"service_account,omitempty"`
	ClusterID      string `json:"cluster_id,omitempty"`
	NodeName       string `json:"node,omitempty"`

	// grpc marks gRPC's own client, and injected marks the Envoy of a sidecar. Both call themselves sidecars, as do
	// tools.
	grpc, injected bool
	// ownsNode marks a ztunnel that is trusted to say which node it runs on.
	ownsNode bool
	// workload is set for gRPC's own client, a waypoint and a gateway.
	workload ir.Client
	// proxy is set for a waypoint or a gateway, unless unsupported says why it cannot be configured.
	proxy       ir.Proxy
	unsupported string
}

func parseNode(node *corev3.Node) (Node, error) {
	if node.GetId() == "" {
		return Node{}, status.Error(codes.InvalidArgument, "the first request has no node id")
	}
	parts := strings.Split(node.GetId(), "~")
	if len(parts) != 4 || !slices.Contains([]string{typeZtunnel, typeWaypoint, typeSidecar, typeRouter}, parts[0]) {
		return Node{}, status.Errorf(codes.InvalidArgument,
			"node id %.200q is not TYPE~IP~POD.NAMESPACE~DOMAIN with a type of ztunnel, waypoint, router or sidecar",
			node.GetId())
	}
	fields := node.GetMetadata().GetFields()
	text := func(key string) string { return fields[key].GetStringValue() }
	isIP := func(text string) bool {
		_, err := netip.ParseAddr(text)
		return err == nil
	}
	if !isIP(parts[1]) && !slices.ContainsFunc(strings.Split(text("INSTANCE_IPS"), ","), isIP) {
		return Node{}, status.Errorf(codes.InvalidArgument,
			"node %.200q has no IP address in its id or in INSTANCE_IPS", node.GetId())
	}
	n := Node{
		ID: parts[2], Type: parts[0], Version: text("ISTIO_VERSION"),
		Namespace:      cmp.Or(text("NAMESPACE"), parts[2][strings.LastIndex(parts[2], ".")+1:]),
		ServiceAccount: text("SERVICE_ACCOUNT"), ClusterID: text("CLUSTER_ID"), NodeName: text("NODE_NAME"),
		grpc:     text("GENERATOR") == "grpc" || strings.HasPrefix(node.GetUserAgentName(), "gRPC"),
		injected: text("GENERATOR") == "" && (fields["INTERCEPTION_MODE"] != nil || fields["PROXY_CONFIG"] != nil),
	}
	locality := node.GetLocality()
	kept := []string{
		node.GetId(), n.Version, n.Namespace, n.ServiceAccount, n.ClusterID, n.NodeName, locality.GetRegion(),
		locality.GetZone(), locality.GetSubZone(),
	}
	if slices.ContainsFunc(kept, func(text string) bool { return len(text) > maxNodeText }) {
		return Node{}, status.Errorf(codes.InvalidArgument,
			"node %.200q has an id, a name, a version or a locality of more than %d bytes", node.GetId(), maxNodeText)
	}
	if n.isEnvoy() {
		n.proxy, n.unsupported = parseProxy(node, n.Type, n.Namespace,
			append(strings.Split(text("INSTANCE_IPS"), ","), parts[1]))
	}
	if n.grpc || n.isEnvoy() {
		n.workload = ir.Client{
			Namespace: n.Namespace, Name: strings.TrimSuffix(n.ID, "."+n.Namespace),
			Region: locality.GetRegion(), Zone: locality.GetZone(), Subzone: locality.GetSubZone(),
		}
	}
	return n, nil
}

// isEnvoy reports whether it is a waypoint or an ingress gateway.
func (n *Node) isEnvoy() bool { return n.Type == typeWaypoint || n.Type == typeRouter }

// warnIfUnsupported names a proxy that is too old. It is served all the same: refused, it would keep older policies.
func (n *Node) warnIfUnsupported() {
	if release, known := istiorelease.Parse(n.Version); known && release < istiorelease.Oldest &&
		(n.Type == typeZtunnel || n.isEnvoy()) {
		slog.Warn("a proxy is older than the oldest supported release, and may not enforce every policy; istioctl x "+
			"check lists the policies at risk",
			"proxy", n.ID, "release", release.String(), "oldest", istiorelease.Oldest.String())
	}
}

// proxiedNode returns the Kubernetes node of a trusted ztunnel, and "" for any other client.
func (n *Node) proxiedNode() string {
	if !n.ownsNode {
		return ""
	}
	return n.NodeName
}

// checkSupported returns an error, which ends the stream, for an Envoy that we cannot configure. Answering that it has
// no listeners or clusters would wipe those that it holds; refused, it keeps them and keeps trying.
func (n *Node) checkSupported(typeURL string, sotw bool) error {
	const consequence = "the stream is refused so that the proxy keeps its current configuration"
	wholeEnvoy := !n.grpc && (typeURL == listenerType || typeURL == clusterType)
	switch {
	case n.Type == typeSidecar && (wholeEnvoy || n.injected && !n.grpc):
		return status.Error(codes.Unimplemented, "Mizzen serves the ambient mesh and not Envoy sidecars; "+consequence)
	case n.unsupported != "":
		return status.Error(codes.FailedPrecondition, n.unsupported+"; "+consequence)
	case n.isEnvoy() && sotw:
		return status.Error(codes.Unimplemented, "a waypoint or a gateway has to use delta xDS; "+consequence)
	}
	return nil
}
