package harness

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// WaypointBed is a mesh with upstream Envoy as waypoint shop/waypoint, which takes services and workloads of any
// namespace. Each of node-a and node-b has the stock ztunnel or, if ZTUNNEL_BIN is unset, the stand-in.
type WaypointBed struct {
	*Mesh
	Network  *Network
	Ztunnels map[string]NodeProxy
	Envoy    *Envoy

	// Roots are the mesh's, in PEM.
	Roots string

	t      testing.TB
	tokens string
}

// UseWaypoint is the labels that bind an object to the bed's waypoint, as the inside of a flow mapping.
const UseWaypoint = "istio.io/use-waypoint: waypoint, istio.io/use-waypoint-namespace: shop"

var (
	waypointPod = Pod{
		Name: "waypoint-1", App: "waypoint", Labels: "gateway.networking.k8s.io/gateway-name: waypoint",
		IPs: []string{"10.1.9.1"}, Unenrolled: true,
	}
	bedNodes = []string{"node-a", "node-b"}
)

// NewWaypointBed starts the proxies, or skips the test. It declares the namespace shop.
func NewWaypointBed(t testing.TB, m *Mesh) *WaypointBed {
	t.Helper()
	Peer(t, "ENVOY_BIN")
	b := &WaypointBed{Mesh: m, Network: NewNetwork(t), Ztunnels: map[string]NodeProxy{}, t: t}
	b.Become()
	if m.Cluster != nil {
		b.Roots = m.Cluster.Roots(t)
	} else {
		text, err := os.ReadFile(filepath.Join(m.Dir, "state", "ca", "root-cert.pem"))
		Must(t, err)
		b.Roots = string(text)
	}
	var options []ZtunnelOptions
	for _, node := range bedNodes {
		options = append(options, ZtunnelOptions{
			Plane: m.Plane, Roots: b.Roots, Pod: "ztunnel-" + node, Node: node,
			Token: b.Token("istio-system", "ztunnel", "ztunnel-"+node),
		})
	}
	b.Envoy = StartEnvoy(t, EnvoyOptions{
		Plane: m.Plane, Roots: b.Roots, Token: b.Token("shop", "waypoint", waypointPod.Name),
		Netns: b.Network.Host(t, waypointPod.IPs[0]), Pod: waypointPod.Name, Namespace: "shop", Gateway: "waypoint",
	})
	for _, o := range options {
		b.Ztunnels[o.Node] = StartNodeProxy(t, o)
	}
	return b
}

// Token returns one that is bound to a pod.
func (b *WaypointBed) Token(namespace, account, pod string) string {
	if b.Cluster != nil {
		return b.Cluster.Token(b.t, namespace, account, pod, "istio-ca")
	}
	b.tokens += fmt.Sprintf("- {token: a-token-for-%[1]s, pod: %[1]s, namespace: %s, serviceAccount: %s}\n", pod,
		namespace, account)
	WriteFile(b.t, filepath.Join(b.Dir, "state", "tokens.yaml"), b.tokens)
	return "a-token-for-" + pod
}

// Documents returns the bed's own objects.
func (b *WaypointBed) Documents() []string {
	documents := []string{
		Namespace("shop", ""), ServiceAccount("istio-system", "ztunnel"), ServiceAccount("shop", "waypoint"),
		waypointPod.YAML(),
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: waypoint, labels: {istio.io/waypoint-for: all}},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE, allowedRoutes: {namespaces: {from: All}}}]},
  status: {addresses: [{type: Hostname, value: waypoint.shop.svc.cluster.local}]}}`,
		`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: waypoint, labels: {gateway.istio.io/managed: istio.io-mesh-controller}},
  spec: {clusterIP: 10.96.9.1, selector: {app: waypoint}, ports: [{name: mesh, port: 15008, appProtocol: hbone}]}}`,
	}
	for _, node := range bedNodes {
		documents = append(documents, Pod{
			Name: "ztunnel-" + node, Namespace: "istio-system", App: "ztunnel", Node: node, Unenrolled: true,
		}.YAML())
	}
	return documents
}

// Become makes documents all that the source holds, beside the bed's own.
func (b *WaypointBed) Become(documents ...string) {
	b.t.Helper()
	b.Mesh.Become(b.t, slices.Concat(b.Documents(), documents)...)
}

// Run makes the network namespace of a pod, and enrols it. The pod has to be among the documents too.
func (b *WaypointBed) Run(p Pod) *Netns {
	b.t.Helper()
	host := b.Network.Host(b.t, p.IPs[0])
	b.Ztunnels[cmp.Or(p.Node, "node-a")].Enrol(b.t, host, cmp.Or(p.Namespace, "shop"), p.Name,
		cmp.Or(p.Account, p.App, "web"))
	return host
}

// HTTPClient makes requests from the namespace to an IP and port, in HTTP/1.1 or in HTTP/2 without TLS. It keeps its
// connections, and follows no redirect.
func (n *Netns) HTTPClient(h2 bool) *http.Client {
	transport := &http.Transport{
		Protocols: &http.Protocols{},
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return n.Dial(network, address)
		},
	}
	transport.Protocols.SetHTTP1(!h2)
	transport.Protocols.SetUnencryptedHTTP2(h2)
	return &http.Client{
		Transport: transport, Timeout: 20 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
