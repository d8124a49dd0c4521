package pilot

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

var istiodPod = harness.Pod{Name: "istiod-0", Namespace: "istio-system", App: "istiod", Unenrolled: true}.YAML()

// operator runs "istioctl x ca" against a control plane.
type operator struct {
	*testing.T
	*harness.Forwarder
}

func newOperator(t *testing.T, m *harness.Mesh) operator {
	o := operator{t, harness.NewForwarder(t, m.Cluster)}
	o.reach("istiod-0", m.Monitoring)
	return o
}

func (o operator) reach(pod, address string) {
	o.Pod(pod, func(string) (net.Conn, error) { return net.Dial("tcp", address) })
}

func (o operator) start(args ...string) *harness.Process {
	p, err := harness.Start(o.TempDir(), []string{"GORACE=atexit_sleep_ms=0"}, istioctl(o.T),
		slices.Concat([]string{"x", "ca", "-c", o.Kubeconfig}, args)...)
	must(o, err)
	o.Cleanup(p.Stop)
	return p
}

// ca fails the test unless the command ends with the status, and has printed the texts.
func (o operator) ca(command string, status int, texts ...string) string {
	o.Helper()
	cmd := exec.Command(istioctl(o.T), append([]string{"x", "ca", "-c", o.Kubeconfig}, strings.Fields(command)...)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	output, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(string(output), text) }) {
		o.Fatalf("%s: want status %d and %q, got %s:\n%s", command, status, texts, cmd.ProcessState, output)
	}
	return string(output)
}

// slowProxy shows a certificate as ztunnel does, and renews it only when told to.
type slowProxy struct{ chain atomic.Pointer[[]string] }

func (p *slowProxy) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	type shown struct {
		PEM []byte `json:"pem"`
	}
	var own, roots []shown
	chain := *p.chain.Load()
	for _, text := range chain[:len(chain)-1] {
		own = append(own, shown{[]byte(text)})
	}
	for block, rest := pem.Decode([]byte(chain[len(chain)-1])); block != nil; block, rest = pem.Decode(rest) {
		roots = append(roots, shown{pem.EncodeToMemory(block)})
	}
	ownText, _ := json.Marshal(own)
	rootsText, _ := json.Marshal(roots)
	fmt.Fprintf(w, `{"certificates": [{"identity": %q, "state": "Available", "certChain": %s, "rootCerts": %s}]}`,
		webID, ownText, rootsText)
}

type rotatingMesh struct {
	operator
	*harness.Mesh
	firstRoots string
	proxy      slowProxy
}

func newRotatingMesh(t *testing.T, documents ...string) *rotatingMesh {
	c := harness.SharedCluster(t)
	forgetCA(t, c)
	must(t, c.Become(t.Context(), harness.Documents(append(documents, twoNodes, istiodPod)...)))
	r := &rotatingMesh{Mesh: harness.OnCluster(t, harness.PlaneOptions{})}
	r.operator, r.firstRoots = newOperator(t, r.Mesh), c.Roots(t)
	admin := httptest.NewServer(&r.proxy)
	t.Cleanup(admin.Close)
	pods, err := c.Typed.CoreV1().Pods("istio-system").
		List(t.Context(), metav1.ListOptions{LabelSelector: "app=ztunnel"})
	must(t, err)
	for _, pod := range pods.Items {
		r.reach(pod.Name, admin.Listener.Addr().String())
	}
	r.renew(1)
	return r
}

// renew waits for the control plane to hand out this many roots. Like a proxy whose file of roots is never updated,
// it knows the control plane only by the first.
func (r *rotatingMesh) renew(roots int) *x509.Certificate {
	r.Helper()
	eventually(r.T, func() error {
		var report struct{ Chain, Roots string }
		text, err := r.Get("/ca")
		must(r.T, err)
		must(r.T, json.Unmarshal([]byte(text), &report))
		stored := r.secret()
		return unless(report.Roots == stored["root-cert.pem"] && report.Chain == stored["ca-cert.pem"],
			"the control plane has yet to load the Secret")
	})
	csr, _ := newCSR(r.T, &x509.CertificateRequest{})
	chain, err := dialSecure(r.T, r.Plane, r.firstRoots).certify(nodeToken(r.T, r.Cluster), webID, csr, 0)
	must(r.T, err)
	must(r.T, unless(strings.Count(chain[len(chain)-1], "BEGIN") == roots, "want %d roots, got:\n%s", roots,
		chain[len(chain)-1]))
	r.proxy.chain.Store(&chain)
	return verifiedLeaf(r.T, chain)
}

func (r *rotatingMesh) secret() map[string]string {
	secrets, err := r.Cluster.Typed.CoreV1().Secrets("istio-system").List(r.Context(), metav1.ListOptions{})
	must(r.T, err)
	files := map[string]string{}
	for name, content := range secrets.Items[0].Data {
		files[name] = string(content)
	}
	return files
}

// waits runs a command until it says what it waits for, and then kills it.
func (r *rotatingMesh) waits(command string, texts ...string) {
	r.Helper()
	p := r.start(strings.Fields(command)...)
	p.AwaitLog(r.T, append(texts, "Waiting for ztunnel")...)
	p.Stop()
}

func TestARotationWaitsForEvidenceAndCanBeResumedAndUndone(t *testing.T) {
	r := newRotatingMesh(t)
	original := r.secret()
	r.ca("rotate --undo -y", 1, "no rotation is in progress")
	r.ca("rotate", 1, "not confirmed")

	r.waits("rotate -y --cert-lifetime 10m", "does not trust the root")
	r.ca("status", 0, "stage trust", "renews by")
	if leaf := r.renew(2); time.Until(leaf.NotAfter) > 10*time.Minute {
		t.Errorf("a certificate lasts until %s", leaf.NotAfter)
	}
	r.waits("rotate -y --force", "is not signed by")
	r.renew(2)
	r.ca("rotate -y --until drop", 0, "Stage drop")
	r.renew(1)

	r.waits("rotate -y --undo", "does not trust the root")
	r.renew(2)
	r.waits("rotate -y --undo", "is not signed by")
	r.renew(2)
	r.waits("rotate -y --undo", "still trusts the root")
	r.renew(1)
	r.ca("rotate -y --undo", 0, "key has been deleted")
	if !maps.Equal(r.secret(), original) {
		t.Errorf("an undone rotation leaves the keys %v, or other contents", slices.Sorted(maps.Keys(r.secret())))
	}
}

func TestARotationToAnOperatorsCAStopsWhereThereIsNoEvidence(t *testing.T) {
	first, second, folder := newOperatorCA(t), newOperatorCA(t), t.TempDir()
	for file, content := range second.istioLayout() {
		harness.WriteFile(t, filepath.Join(folder, file), content)
	}
	data, _ := json.Marshal(first.istioLayout())
	r := newRotatingMesh(t,
		fmt.Sprintf(
			"{apiVersion: v1, kind: Secret, metadata: {namespace: istio-system, name: cacerts}, stringData: %s}", data))
	secrets := r.Cluster.Typed.CoreV1().Secrets("istio-system")
	applied := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, corev1.LastAppliedConfigAnnotation, data)
	_, err := secrets.Patch(t.Context(), "cacerts", types.MergePatchType, applied, metav1.PatchOptions{})
	must(t, err)
	r.ca("rotate -y", 1, "issued by your own root", "--to")
	r.ca("status", 0, "Warning: the CA's certificate", "expires on")
	r.AwaitLog(t, "WARN", "expires on")
	if left := time.Until(time.Unix(int64(r.Metric(t, "citadel_server_cert_chain_expiry_timestamp")), 0)); left <= 0 ||
		left > time.Hour {
		t.Errorf("the chain is said to expire in %s", left)
	}

	conn, err := grpc.NewClient(r.XDS, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(t.Context())
	must(t, err)
	must(t, stream.Send(&discoveryv3.DiscoveryRequest{
		Node:          harness.Node("sidecar", "10.1.0.9", "greeter.shop", "GENERATOR", "grpc", "NAMESPACE", "shop"),
		TypeUrl:       "type.googleapis.com/envoy.config.listener.v3.Listener",
		ResourceNames: []string{"web.shop.svc.cluster.local:80"},
	}))
	_, err = stream.Recv()
	must(t, err)
	r.ca("rotate -y --to "+folder, 1, "cannot check the certificates of xDS client greeter.shop", "--force")
	must(t, unless(r.secret()["root-cert.pem"] == first.root, "a refused rotation has changed the Secret"))

	for stage, roots := range []int{2, 2, 1} {
		r.ca("rotate -y --force --to "+folder+" --until "+[]string{"trust", "sign", "drop"}[stage], 0,
			"continuing without checking xDS client")
		r.renew(roots)
	}
	r.ca("rotate -y --force", 0, "key has been deleted")
	secret, err := secrets.Get(t.Context(), "cacerts", metav1.GetOptions{})
	must(t, err)
	must(t, unless(secret.Annotations[corev1.LastAppliedConfigAnnotation] == "",
		"kubectl's copy of the old key is left"))
	stored := r.secret()
	delete(stored, "mizzen-bridge.pem")
	if !maps.Equal(stored, second.istioLayout()) {
		t.Errorf("the Secret has the keys %v, or other contents than the new CA's", slices.Sorted(maps.Keys(stored)))
	}
}
