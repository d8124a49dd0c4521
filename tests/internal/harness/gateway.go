package harness

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
)

// IngressIP is the address of the pod that [WaypointBed.StartIngress] runs.
const IngressIP = "10.1.9.2"

// IngressPod is a proxy of Gateway shop/edge, with the labels and the account that its Deployment would give it.
var IngressPod = Pod{
	Name: "edge-istio-1", App: "edge-istio", IPs: []string{IngressIP}, Unenrolled: true,
	Labels: "gateway.networking.k8s.io/gateway-name: edge, gateway.istio.io/managed: istio.io-gateway-controller",
}

// Ingress is the YAML of Gateway shop/edge of class istio, with its account and its pod. Spec is the inside of a flow
// mapping, such as "listeners: [...]".
func Ingress(spec string) string {
	return Documents(ServiceAccount("shop", IngressPod.App), IngressPod.YAML(),
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: edge},
  spec: {gatewayClassName: istio, `+spec+`}}`)
}

// StartIngress runs the Envoy of [IngressPod] until it is ready. [Ingress] has to be among the bed's documents.
// Topology is the inside of its gatewayTopology, such as "numTrustedProxies: 1".
func (b *WaypointBed) StartIngress(topology string) *Envoy {
	b.t.Helper()
	return StartEnvoy(b.t, EnvoyOptions{
		Plane: b.Plane, Roots: b.Roots, Token: b.Token("shop", IngressPod.App, IngressPod.Name),
		Netns: b.Network.Host(b.t, IngressIP), Pod: IngressPod.Name, Namespace: "shop", Gateway: "edge",
		Ingress: true, Topology: topology,
	})
}

// EdgeClient makes requests from the namespace for any URL, and connects to the same port of one IP. It keeps its
// connections, and follows no redirect. For HTTPS it uses config, which may be nil, and HTTP/2 if the server has it.
func (n *Netns) EdgeClient(ip string, config *tls.Config) *http.Client {
	client := n.HTTPClient(false)
	transport := client.Transport.(*http.Transport)
	transport.TLSClientConfig = config
	transport.Protocols.SetHTTP2(true)
	transport.DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return n.Dial(network, net.JoinHostPort(ip, port))
	}
	return client
}

// TLSSecret is the YAML of a Secret with a certificate and its key, and with the certificates of CAs unless roots is
// empty.
func TLSSecret(namespace, name, certificate, key, roots string) string {
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s},
  data: {tls.crt: %q, tls.key: %q, ca.crt: %q}}`, namespace, name, encoded(certificate), encoded(key), encoded(roots))
}

// RootsConfigMap is the YAML of a ConfigMap with the certificates of CAs.
func RootsConfigMap(namespace, name, roots string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, data: {ca.crt: %q}}",
		namespace, name, roots)
}
