package harness

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	secretv3 "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/anypb"
	caapi "istio.io/api/security/v1alpha1"
)

// Envoy is upstream Envoy as a waypoint or a gateway. The harness plays pilot-agent: it writes the bootstrap, relays
// xDS and serves secrets.
type Envoy struct {
	*Process
	// Relay carries its xDS stream.
	Relay *Relay
	Netns *Netns

	secrets *secrets
}

// EnvoyOptions say how a waypoint finds and trusts its control plane, and who it is.
type EnvoyOptions struct {
	Plane        *Plane
	Roots, Token string
	// Netns is its pod's. The pod is named Pod, and belongs to a Gateway in Namespace.
	Netns                   *Netns
	Pod, Namespace, Gateway string
	// Ingress marks an ingress gateway. Topology is the inside of its gatewayTopology.
	Ingress  bool
	Topology string
	// Labels, the inside of a flow mapping, are those of a pod that users deploy, which has no Gateway's label.
	Labels string
	// Agent sends xDS through Istio's pilot-agent, which downloads Wasm modules. The Envoy then has no Relay.
	Agent bool
}

// ResetFlag is the runtime flag that a waypoint's Deployment turns off.
const ResetFlag = "envoy.reloadable_features.enable_send_rst_on_user_space_socket"

// envoyBootstrap has what matters of Istio's, except that it keeps all statistics.
const envoyBootstrap = `
node:
  id: %[6]s~%[1]s~%[2]s.%[3]s~%[3]s.svc.cluster.local
  cluster: %[4]s.%[3]s
  metadata: {NAMESPACE: %[3]s, INSTANCE_IPS: %[1]s, CLUSTER_ID: Kubernetes, ISTIO_VERSION: 1.32.0, LABELS: {%[8]s},
    PROXY_CONFIG: {gatewayTopology: {%[7]s}}}
admin: {address: {socket_address: {address: 127.0.0.1, port_value: 15000}}}
layered_runtime: {layers: [{name: static, static_layer: {re2.max_program_size.error_level: 32768, ` + ResetFlag +
	`: false}}, {name: admin, admin_layer: {}}]}
bootstrap_extensions:
- {name: internal, typed_config: {"@type": type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener, buffer_size_kb: 64}}
dynamic_resources:
  ads_config: {api_type: DELTA_GRPC, transport_api_version: V3, set_node_on_first_message_only: true,
    grpc_services: [{envoy_grpc: {cluster_name: xds-grpc}, initial_metadata: [{key: authorization, value: "Bearer %[5]s"}, {key: clusterid, value: Kubernetes}]}]}
  cds_config: {ads: {}, initial_fetch_timeout: 0s, resource_api_version: V3}
  lds_config: {ads: {}, initial_fetch_timeout: 0s, resource_api_version: V3}
static_resources:
  clusters:
  - name: prometheus_stats
    load_assignment: {cluster_name: prometheus_stats, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 15000}}}}]}]}
`

const agentCluster = `
  - name: %[1]s
    connect_timeout: 10s
    load_assignment: {cluster_name: %[1]s, endpoints: [{lb_endpoints: [{endpoint: {address: {pipe: {path: %[2]q}}}}]}]}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        {"@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions, explicit_http_config: {http2_protocol_options: {}}}
`

// toControlPlane ends the cluster for xDS. In a pod it is pilot-agent that adds TLS and the token.
const toControlPlane = `    transport_socket:
      name: tls
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        sni: istiod.istio-system.svc
        common_tls_context: {alpn_protocols: [h2], validation_context: {trusted_ca: {inline_string: %q}}}
`

// StartEnvoy runs $ENVOY_BIN until it is ready, or skips the test.
func StartEnvoy(t testing.TB, o EnvoyOptions) *Envoy {
	t.Helper()
	program := Peer(t, "ENVOY_BIN")
	dir, err := os.MkdirTemp("", "envoy") // A test's own folder can be too long a path for a socket.
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	role := "waypoint"
	if o.Ingress {
		role = "router"
	}
	bootstrap := fmt.Sprintf(envoyBootstrap, o.Netns.IP, o.Pod, o.Namespace, o.Gateway, o.Token, role, o.Topology,
		cmp.Or(o.Labels, "gateway.networking.k8s.io/gateway-name: "+o.Gateway))
	listen := func(cluster string) net.Listener {
		listener, err := net.Listen("unix", filepath.Join(dir, cluster))
		Must(t, err)
		bootstrap += fmt.Sprintf(agentCluster, cluster, listener.Addr())
		return listener
	}
	e := &Envoy{Netns: o.Netns}
	if o.Agent {
		bootstrap += fmt.Sprintf(agentCluster, "xds-grpc", startAgent(t, dir, o))
	} else {
		e.Relay = NewRelay(t, listen("xds-grpc"), o.Plane.Secure)
		bootstrap += fmt.Sprintf(toControlPlane, o.Roots)
	}
	agent, socket := grpc.NewServer(), listen("sds-grpc")
	e.secrets = newSecrets(t, o)
	secretv3.RegisterSecretDiscoveryServiceServer(agent, e.secrets)
	go func() { _ = agent.Serve(socket) }()
	t.Cleanup(agent.Stop)

	WriteFile(t, filepath.Join(dir, "bootstrap.yaml"), bootstrap)
	e.Process, err = Start(dir, nil, "ip", inPod(o, program, "--config-path", "bootstrap.yaml",
		"--concurrency", "1", "--disable-hot-restart", "--drain-time-s", "2", "--drain-strategy", "immediate",
		"--file-flush-interval-msec", "50", "--log-level", "warning", "--component-log-level", "misc:error")...)
	Must(t, err)
	t.Cleanup(func() {
		e.Stop()
		if log := e.Log(); t.Failed() {
			t.Logf("Envoy's log:\n%s", log[max(0, len(log)-8000):])
		}
	})
	Eventually(t, func() error {
		if e.Ended() {
			t.Fatal("Envoy has exited")
		}
		_, err := e.Get("/ready")
		return err
	})
	return e
}

// Get reads a route on the admin port, such as /stats or /config_dump.
func (e *Envoy) Get(path string) (string, error) {
	client := e.Netns.HTTPClient(false)
	defer client.CloseIdleConnections()
	reply, err := client.Get("http://127.0.0.1:15000" + path)
	if err != nil {
		return "", err
	}
	return readReply(path, reply)
}

// Certificate is the one that it has of the mesh.
func (e *Envoy) Certificate(t testing.TB) tls.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(e.secrets.chain), []byte(e.secrets.key))
	Must(t, err)
	return pair
}

// SetRuntime overrides a runtime value.
func (e *Envoy) SetRuntime(t testing.TB, key, value string) {
	t.Helper()
	client := e.Netns.HTTPClient(false)
	defer client.CloseIdleConnections()
	reply, err := client.PostForm("http://127.0.0.1:15000/runtime_modify", url.Values{key: {value}})
	Must(t, err)
	_, err = readReply("/runtime_modify", reply)
	Must(t, err)
}

// secrets serves a pod's own certificate and its roots, and files by name.
type secrets struct {
	secretv3.UnimplementedSecretDiscoveryServiceServer
	chain, key, roots string
}

func newSecrets(t testing.TB, o EnvoyOptions) *secrets {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	s := &secrets{key: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), roots: o.Roots}

	conn, err := grpc.NewClient(o.Plane.Secure, tlsTrusting(o.Roots))
	Must(t, err)
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(context.Background(), "clusterid", "Kubernetes", "authorization",
		"Bearer "+o.Token)
	Eventually(t, func() error {
		issued, err := caapi.NewIstioCertificateServiceClient(conn).
			CreateCertificate(ctx, &caapi.IstioCertificateRequest{
				Csr:              string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})),
				ValidityDuration: 3600,
			})
		s.chain = strings.Join(issued.GetCertChain(), "\n")
		return err
	})
	return s
}

// WorkloadCertificate has the mesh's CA issue one for the options' token.
func WorkloadCertificate(t testing.TB, o EnvoyOptions) tls.Certificate {
	t.Helper()
	s := newSecrets(t, o)
	pair, err := tls.X509KeyPair([]byte(s.chain), []byte(s.key))
	Must(t, err)
	return pair
}

func (s *secrets) find(name string) *tlsv3.Secret {
	inline := func(text string) *corev3.DataSource {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
	}
	file := func(path string) *corev3.DataSource {
		return &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: path}}
	}
	own, roots := &tlsv3.TlsCertificate{CertificateChain: inline(s.chain), PrivateKey: inline(s.key)}, inline(s.roots)
	switch kind, paths, _ := strings.Cut(name, ":"); kind {
	case "file-cert":
		chain, key, _ := strings.Cut(paths, "~")
		own.CertificateChain, own.PrivateKey = file(chain), file(key)
		fallthrough
	case "default":
		return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: own}}
	case "file-root":
		if paths != "system" {
			roots = file(paths)
		}
	}
	return &tlsv3.Secret{
		Name: name, Type: &tlsv3.Secret_ValidationContext{
			ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: roots},
		},
	}
}

func (s *secrets) StreamSecrets(stream secretv3.SecretDiscoveryService_StreamSecretsServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		if request.GetResponseNonce() != "" {
			continue
		}
		response := &discoveryv3.DiscoveryResponse{TypeUrl: request.GetTypeUrl(), VersionInfo: "1", Nonce: "1"}
		for _, name := range request.GetResourceNames() {
			packed, err := anypb.New(s.find(name))
			if err != nil {
				return err
			}
			response.Resources = append(response.Resources, packed)
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}
