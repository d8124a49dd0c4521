//go:build soak

package soak

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	caapi "istio.io/api/security/v1alpha1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const goodToken = "a-token-of-sixteen-characters"

// onFolder starts a control plane on one JSON file, and returns how to call its TLS port with a token.
func onFolder(t *testing.T, objects string) (*harness.Plane, func(token string) *grpc.ClientConn) {
	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "config/mesh.json"), objects)
	harness.WriteFile(t, filepath.Join(dir, "state/tokens.yaml"),
		"- {namespace: istio-system, serviceAccount: ztunnel, token: "+goodToken+"}")
	p := harness.StartPlane(t, harness.PlaneOptions{Dir: dir, Args: []string{"--configDir=config", "--stateDir=state"}})
	must(t, harness.Await(4*harness.Timeout, p.Ready))
	roots, err := os.ReadFile(filepath.Join(dir, "state/ca/root-cert.pem"))
	must(t, err)
	return p, func(token string) *grpc.ClientConn { return dial(t, p.Secure, harness.Secure(string(roots), token)...) }
}

func dial(t *testing.T, address string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(address,
		append(options, grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(200<<20)))...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// addresses opens a stream as a ztunnel does, and returns the first answer about addresses.
func addresses(
	t *testing.T, conn *grpc.ClientConn, held map[string]string,
) (*discoveryv3.DeltaDiscoveryResponse, error) {
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(t.Context())
	if err != nil {
		return nil, err
	}
	node := harness.Node("ztunnel", "10.0.0.1", "ztunnel.istio-system", "NAMESPACE", "istio-system")
	// Recv has the error.
	_ = stream.Send(&discoveryv3.DeltaDiscoveryRequest{
		Node: node, TypeUrl: harness.AddressType, InitialResourceVersions: held,
	})
	_ = stream.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: harness.PolicyType})
	for {
		if response, err := stream.Recv(); err != nil || response.GetTypeUrl() == harness.AddressType {
			return response, err
		}
	}
}

func TestAReconnectNames200000Resources(t *testing.T) {
	const count = 200_000
	var pods strings.Builder
	for i := range count {
		fmt.Fprintf(&pods,
			`{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "team-%d", "name": "a-deployment-7d9c6b5f48-%06d"},
			"status": {"phase": "Running", "podIP": "10.%d.%d.%d"}}`, i/200, i, 100+i/62500, i/250%250, 1+i%250)
	}
	p, connect := onFolder(t, pods.String())
	everything, err := addresses(t, connect(goodToken), nil)
	must(t, cmp.Or(err,
		unless(len(everything.GetResources()) == count, "%d resources were sent", len(everything.GetResources()))))
	held := map[string]string{}
	for _, r := range everything.GetResources() {
		held[r.GetName()] = r.GetVersion()
	}
	missed, changed := everything.GetResources()[0].GetName(), everything.GetResources()[1].GetName()
	delete(held, missed)
	held[changed], held["gone"] = "old", "old"

	began, cpu := time.Now(), p.Metric(t, "process_cpu_seconds_total")
	answer, err := addresses(t, connect(goodToken), held)
	must(t, err)
	took := time.Since(began).Round(time.Millisecond)
	var sent []string
	for _, r := range answer.GetResources() {
		sent = append(sent, r.GetName())
	}
	if len(sent) != 2 || !slices.Contains(sent, missed) || !slices.Contains(sent, changed) ||
		!slices.Equal(answer.GetRemovedResources(), []string{"gone"}) {
		t.Fatalf("%d resources and %d removals were sent, want only the three differences", len(sent),
			len(answer.GetRemovedResources()))
	}
	t.Logf("a request of %.1f MB was answered in %v, for %.2f s of CPU, at a load average of %s; "+
		"the control plane has %.0f MiB resident",
		float64(proto.Size(&discoveryv3.DeltaDiscoveryRequest{InitialResourceVersions: held}))/1e6, took,
		p.Metric(t, "process_cpu_seconds_total")-cpu, loadAverage(),
		p.Metric(t, "process_resident_memory_bytes")/(1<<20))

	t.Run("istiod", func(t *testing.T) {
		istiod := harness.StartPlane(t, harness.PlaneOptions{
			Program: harness.Peer(t, "ISTIOD_BIN"), Args: []string{"--kubeconfig=" + harness.OwnCluster(t).Kubeconfig},
		})
		_, err := addresses(t,
			dial(t, istiod.AwaitReady(t).XDS, grpc.WithTransportCredentials(insecure.NewCredentials())), held)
		if t.Logf("istiod answers the same request with: %v", err); status.Code(err) != codes.ResourceExhausted {
			t.Error("docs/reference/callers.md says that istiod refuses it")
		}
	})
}

func TestLimitsAtTheirRealSize(t *testing.T) {
	p, connect := onFolder(t, "")
	expect := func(err error, code codes.Code, reason string) {
		t.Helper()
		if status.Code(err) != code || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %v and %q", err, code, reason)
		}
	}
	certify := func(conn *grpc.ClientConn, csr string) error {
		_, err := caapi.NewIstioCertificateServiceClient(conn).
			CreateCertificate(t.Context(), &caapi.IstioCertificateRequest{Csr: csr})
		return err
	}

	large, allocated := strings.Repeat("x", 100<<20), p.Metric(t, "go_memstats_alloc_bytes_total")
	_, err := addresses(t, connect("unknown"), map[string]string{"a": large})
	expect(err, codes.Unauthenticated, "token")
	expect(certify(connect("unknown"), large), codes.Unauthenticated, "token")
	allocated = p.Metric(t, "go_memstats_alloc_bytes_total") - allocated
	if t.Logf("two unknown callers offered 100 MiB each, and %.1f MiB was allocated",
		allocated/(1<<20)); allocated > 8<<20 {
		t.Error("that is too much")
	}

	conn := connect(goodToken)
	_, err = addresses(t, conn, map[string]string{"a": large, "b": large, "c": large})
	expect(err, codes.ResourceExhausted, "limit of 262144 KiB")
	expect(certify(conn, large[:2<<20]), codes.ResourceExhausted, "limit of 128 KiB")

	requests := 0
	for err = nil; status.Code(err) != codes.ResourceExhausted && requests < 20_000; requests++ {
		err = certify(conn, "not a CSR")
	}
	if expect(err, codes.ResourceExhausted, "5000 certificate requests"); requests < 5000 {
		t.Errorf("the refusal came at request %d", requests)
	}

	streams := 0
	for err = nil; err == nil && streams < 3000; streams++ {
		if streams%100 == 0 {
			conn = connect(goodToken)
		}
		_, err = addresses(t, conn, nil)
	}
	if expect(err, codes.ResourceExhausted, "limit of 2000 streams"); streams != 2001 {
		t.Errorf("the refusal came at stream %d", streams)
	}
}
