package pilot

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// steadyMesh is two stock ztunnels with calls going through them all the time. Their control plane can be exchanged
// behind their backs, as the pods of a Service are, and their file of roots is never updated.
type steadyMesh struct {
	*testing.T
	*harness.Mesh
	ztunnels      map[string]*harness.Ztunnel
	plane         atomic.Pointer[harness.Plane]
	calls, faults atomic.Int64
}

const steadyEntry = `{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: alias, namespace: shop},
  spec: {hosts: [web.example.com], location: MESH_INTERNAL, resolution: STATIC, workloadSelector: {labels: {app: web}},
    ports: [{number: 80, name: tcp, protocol: TCP, targetPort: 8080}]}}`

func newSteadyMesh(t *testing.T, program string, documents ...string) *steadyMesh {
	harness.Peer(t, "ZTUNNEL_BIN")
	network := harness.NewNetwork(t)
	web, client, other := network.Host(t, "10.1.0.1"), network.Host(t, "10.1.0.2"), network.Host(t, "10.1.0.3")
	web.Greet(t, 8080, "hello")
	c := harness.SharedCluster(t)
	forgetCA(t, c)
	must(t, c.Become(t.Context(), harness.Documents(slices.Concat([]string{
		shop, webService, steadyEntry, istiodPod, harness.ServiceAccount("istio-system", "ztunnel"),
		ztunnelPod("node-a").YAML(), ztunnelPod("node-b").YAML(),
		webPod("web", web.IP),
		harness.Pod{Name: "client", App: "client", Node: "node-b", IPs: []string{client.IP}}.YAML(),
		harness.Pod{Name: "other", App: "other", Node: "node-b", IPs: []string{other.IP}}.YAML(),
		harness.Security("PeerAuthentication", "istio-system", "default", `{mtls: {mode: STRICT}}`),
		harness.Security("AuthorizationPolicy", "shop", "allow",
			`{selector: {matchLabels: {app: web}}, rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/client]}}]}]}`),
	}, documents)...)))
	s := &steadyMesh{T: t, ztunnels: map[string]*harness.Ztunnel{}}
	s.start(program)
	service := s.service(nil)
	for _, node := range []string{"node-a", "node-b"} {
		pod := ztunnelPod(node).Name
		s.ztunnels[pod] = harness.StartZtunnel(t, harness.ZtunnelOptions{
			Plane: &harness.Plane{Secure: service}, Roots: c.Roots(t), Pod: pod, Node: node,
			Token: c.Token(t, "istio-system", "ztunnel", pod, "istio-ca"),
			// A certificate's life starts two minutes back, so these are renewed every 2 and 3 s. Pooled connections
			// would spare the calls the handshakes that are under test.
			Env: []string{
				"SECRET_TTL=" + map[string]string{"node-a": "124s", "node-b": "126s"}[node],
				"POOL_MAX_STREAMS_PER_CONNECTION=1", "POOL_UNUSED_RELEASE_TIMEOUT=1ms", "RUST_LOG=info,access=off",
			},
		})
	}
	s.ztunnels["ztunnel-node-a"].Enrol(t, web, "shop", "web", "web")
	s.ztunnels["ztunnel-node-b"].Enrol(t, client, "shop", "client", "client")
	s.ztunnels["ztunnel-node-b"].Enrol(t, other, "shop", "other", "other")

	var stop atomic.Bool
	var calling sync.WaitGroup
	t.Cleanup(func() {
		stop.Store(true)
		calling.Wait()
		t.Logf("%d of %d calls went wrong", s.faults.Load(), s.calls.Load())
	})
	for _, call := range []struct {
		from          *harness.Netns
		address, want string
	}{{client, "10.96.0.10:80", "hello"}, {client, "10.1.0.1:8080", "hello"}, {client, s.automaticAddress() + ":80",
		"hello"}, {other, "10.96.0.10:80", ""}} {
		answers(t, call.from.IP, call.from, call.address, call.want)
		calling.Go(func() {
			for tick := time.Tick(20 * time.Millisecond); !stop.Load(); <-tick {
				if got := call.from.Call(call.address); got != call.want && s.faults.Add(1) <= 10 {
					t.Errorf("%s: %s -> %s answered %q, want %q", time.Now().Format(time.StampMilli), call.from.IP,
						call.address, got, call.want)
				}
				s.calls.Add(1)
			}
		})
	}
	return s
}

func (s *steadyMesh) automaticAddress() (address string) {
	eventually(s.T, func() error {
		text, err := s.Cluster.Typed.Discovery().RESTClient().Get().
			AbsPath("/apis/networking.istio.io/v1/namespaces/shop/serviceentries/alias").DoRaw(s.Context())
		must(s.T, err)
		_, rest, found := strings.Cut(string(text), `"value":"240.`)
		address, _, _ = strings.Cut("240."+rest, `"`)
		return unless(found, "the entry has no address")
	})
	return address
}

// service listens, on loopback unless it is given a listener, and passes each connection to the latest control plane.
func (s *steadyMesh) service(listener net.Listener) string {
	if listener == nil {
		var err error
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		must(s.T, err)
		s.Cleanup(func() { _ = listener.Close() })
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() {
				defer client.Close()
				if server, err := net.Dial("tcp", s.plane.Load().Secure); err == nil {
					go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
					_, _ = io.Copy(client, server)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func (s *steadyMesh) start(program string) {
	s.Mesh = harness.OnCluster(s.T, harness.PlaneOptions{
		Program: program, Env: []string{
			"CA_TRUSTED_NODE_ACCOUNTS=istio-system/ztunnel", "ISTIOD_CUSTOM_HOST=127.0.0.1",
		},
	})
	s.plane.Store(s.Plane)
}

// rollTo replaces the control plane as a Deployment does, and waits until the ztunnels have had their configuration
// and several certificates from the new one.
func (s *steadyMesh) rollTo(program string) {
	old := s.Plane
	s.start(program)
	_, err := old.Terminate()
	must(s.T, err)
	metrics := &harness.Plane{HTTP: s.Monitoring} // istiod has them only there.
	eventually(s.T, func() error {
		clients, certificates := metrics.Metric(s.T, "pilot_xds{"), metrics.Metric(s.T,
			"citadel_server_success_cert_issuance_count")
		return unless(clients == 2 && certificates >= 6, "%v proxies, and %v certificates", clients, certificates)
	})
	must(s.T, unless(metrics.Metric(s.T, "pilot_total_xds_rejects") == 0, "a ztunnel rejected a response"))
}

func TestSwitchingFromIstiodAndBackFailsNoRequest(t *testing.T) {
	istiod := harness.Peer(t, "ISTIOD_BIN")
	s := newSteadyMesh(t, istiod)
	address := s.automaticAddress()
	for _, program := range []string{"", istiod} {
		s.rollTo(program)
		must(t, unless(s.automaticAddress() == address, "the automatic address has changed"))
	}
}

func TestARootRotationFailsNoRequest(t *testing.T) {
	var waypoint []string
	if os.Getenv("ENVOY_BIN") != "" && os.Getenv("PILOT_AGENT_BIN") != "" {
		waypoint = []string{harness.ServiceAccount("shop", "waypoint"),
			harness.Pod{
				Name: "waypoint", App: "waypoint", Labels: "gateway.istio.io/managed: istio.io-mesh-controller",
				Unenrolled: true,
			}.YAML()}
	}
	s := newSteadyMesh(t, "", waypoint...)
	o, first := newOperator(t, s.Mesh), s.Cluster.Roots(t)
	for pod, ztunnel := range s.ztunnels {
		o.Pod(pod, ztunnel.DialOwn)
	}
	if waypoint != nil {
		o.Pod("waypoint", s.startEnvoy().DialOwn)
	}
	const rotate = "rotate -y --timeout 90s"
	o.ca(rotate+" --until drop", 0, "Stage drop")
	o.ca(rotate+" --undo", 0, "key has been deleted")
	must(t, unless(s.Cluster.Roots(t) == first, "the first root is not back"))

	t.Log(o.ca(rotate, 0, "Stage trust", "Stage sign", "Stage drop", "key has been deleted"))
	status := o.ca("status", 0, "Rotation:   none")
	t.Log(status)
	secret, err := s.Cluster.Typed.CoreV1().Secrets("istio-system").
		Get(t.Context(), "istio-ca-secret", metav1.GetOptions{})
	must(t, err)
	if root := s.Cluster.Roots(t); root == first || root != string(secret.Data["ca-cert.pem"]) ||
		strings.Count(status, "up to date") != 4+len(waypoint) {
		t.Error("not everything has the new root, and only that")
	}
	// The ztunnels connect afresh, knowing the control plane only by the root that has been dropped.
	s.rollTo("")
}

// envoyWithSecrets asks Istio's agent for its certificate and roots, as a waypoint does.
const envoyWithSecrets = `{node: {id: "waypoint~127.0.0.1~waypoint.shop~shop.svc.cluster.local", cluster: waypoint},
admin: {address: {socket_address: {address: 127.0.0.1, port_value: 15000}}},
static_resources: {clusters: [
  {name: sds, load_assignment: {cluster_name: sds, endpoints: [{lb_endpoints: [{endpoint: {address: {pipe: {path: var/run/secrets/workload-spiffe-uds/socket}}}}]}]},
   typed_extension_protocol_options: {envoy.extensions.upstreams.http.v3.HttpProtocolOptions: {
     "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions, explicit_http_config: {http2_protocol_options: {}}}}},
  {name: peer, transport_socket: {name: tls, typed_config: {"@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext,
   common_tls_context: {tls_certificate_sds_secret_configs: [{name: default, sds_config: %[1]s}], validation_context_sds_secret_config: {name: ROOTCA, sds_config: %[1]s}}}}}]}}`

// startEnvoy runs Envoy under Istio's agent, which renews its certificate every 3 s.
func (s *steadyMesh) startEnvoy() *harness.Netns {
	pod, dir := harness.NewNetns(s.T), s.TempDir()
	plane := s.service(pod.Listen(s.T, "127.0.0.1:15012"))
	harness.WriteFile(s.T, filepath.Join(dir, "var/run/secrets/istio/root-cert.pem"), s.Cluster.Roots(s.T))
	harness.WriteFile(s.T, filepath.Join(dir, "var/run/secrets/tokens/istio-token"),
		s.Cluster.Token(s.T, "shop", "waypoint", "waypoint", "istio-ca"))
	harness.WriteFile(s.T, filepath.Join(dir, "envoy.yaml"), fmt.Sprintf(envoyWithSecrets,
		`{resource_api_version: V3, api_config_source: {api_type: GRPC, transport_api_version: V3, grpc_services: [{envoy_grpc: {cluster_name: sds}}]}}`))
	must(s.T, os.MkdirAll(filepath.Join(dir, "etc/istio/proxy"), 0o755))
	settings := fmt.Sprintf(
		`{"discoveryAddress": %q, "binaryPath": %q, "customConfigFile": "envoy.yaml", "concurrency": 1}`, plane,
		os.Getenv("ENVOY_BIN"))
	// In a PID namespace of its own, Envoy ends with the agent.
	agent := pod.Start(s.T, "unshare", "--pid", "--kill-child", "env", "-C", dir, "SECRET_TTL=6s", "CA_ADDR="+plane,
		"CLOUD_PLATFORM=none", "PROXY_CONFIG="+settings,
		"POD_NAME=waypoint", "POD_NAMESPACE=shop", "SERVICE_ACCOUNT=waypoint", "INSTANCE_IP=127.0.0.1",
		"ISTIO_META_CLUSTER_ID=Kubernetes", "ECC_SIGNATURE_ALGORITHM=ECDSA", os.Getenv("PILOT_AGENT_BIN"), "proxy",
		"waypoint")
	s.Cleanup(func() {
		if log := agent.Log(); s.Failed() {
			s.Logf("the waypoint's log:\n%s", log[max(0, len(log)-4000):])
		}
	})
	return pod
}
