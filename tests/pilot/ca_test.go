package pilot

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const webID = "spiffe://cluster.local/ns/shop/sa/web"

// twoNodes has the web pod and a ztunnel on node-a, and the db pod on node-b.
var twoNodes = harness.Documents(shop, harness.ServiceAccount("shop", "web"),
	harness.ServiceAccount("istio-system", "ztunnel"), ztunnelPod("node-a").YAML(),
	webPod("web-1", "10.1.0.1"), harness.Pod{Name: "db", App: "db", Node: "node-b"}.YAML(),
	harness.Pod{Name: "job", App: "job", Phase: "Failed"}.YAML())

func nodeToken(t testing.TB, c *harness.Cluster) string {
	return c.Token(t, "istio-system", "ztunnel", "ztunnel-node-a", "istio-ca")
}

func TestEachRefusalSaysWhichCheckFailed(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	m.Become(t, twoNodes)
	c, client := m.Cluster, dialSecure(t, m.Plane, m.Cluster.Roots(t))
	good, web := nodeToken(t, c), c.Token(t, "shop", "web", "web-1", "istio-ca")
	csr, _ := newCSR(t, &x509.CertificateRequest{})
	block, _ := pem.Decode([]byte(csr))
	block.Bytes[len(block.Bytes)-1]++
	forged := string(pem.EncodeToMemory(block))
	elsewhere, unnamed := client, client
	elsewhere.cluster, unnamed.cluster = "east", ""

	for name, r := range map[string]struct {
		client          secureClient
		token, identity string
		reason          string
		xdsToo          bool
	}{
		"no token": {client, "", webID, "no token", true},
		"an expired token": {client, expiring(t, c, good, time.Now().Add(-time.Second)), webID,
			"expired", true},
		"a wrong audience": {client, c.Token(t, "istio-system", "ztunnel", "ztunnel-node-a", "vault"),
			webID, "audience", true},
		"a token for the API server": {client, c.Token(t, "istio-system", "ztunnel", "ztunnel-node-a", ""), webID,
			"audience", true},
		"a forged token": {client, good[:strings.LastIndex(good, ".")] +
			web[strings.LastIndex(web, "."):], webID, "does not accept the token", true},
		"a user's token":       {client, c.AdminToken, webID, "not a service account token", true},
		"an unknown cluster":   {elsewhere, good, webID, `clusterid "east"`, true},
		"no cluster":           {unnamed, good, webID, "names no cluster", false},
		"an untrusted account": {client, web, webID, "shop/web is not a trusted node account", false},
		"a token bound to no pod": {client, c.Token(t, "istio-system", "ztunnel", "", "istio-ca"), webID,
			"bound to a pod", false},
		"an identity of another node": {client, good, "spiffe://cluster.local/ns/shop/sa/db",
			"no pod on the caller's node node-a runs as shop/db", false},
		"an identity that has failed": {client, good, "spiffe://cluster.local/ns/shop/sa/job", "runs as shop/job",
			false},
		"a foreign trust domain": {client, good, "spiffe://example.com/ns/shop/sa/web",
			"trust domain example.com", false},
		"an identity with more behind": {client, good, webID + "/../db", "is not spiffe://", false},
	} {
		_, err := r.client.certify(r.token, r.identity, csr, 0)
		if err := refusal(err, codes.Unauthenticated, r.reason); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if r.xdsToo {
			must(t, refusal(r.client.subscribe(r.token, "istio-system", ""), codes.Unauthenticated, r.reason))
		}
		if r.token != "" && strings.Contains(m.Log(), r.token) {
			t.Errorf("%s: the token is in the log", name)
		}
	}

	_, err := client.certify(good, webID, forged, 0)
	must(t, refusal(err, codes.InvalidArgument, "signature is not valid"))
	_, err = client.certify(good, webID, "text", 0)
	must(t, refusal(err, codes.InvalidArgument, "not PEM"))
	_, err = client.certify(good, webID, csr, 91*24*time.Hour)
	must(t, refusal(err, codes.InvalidArgument, "90 days"))
	must(t, refusal(client.subscribe(web, "istio-system", ""), codes.PermissionDenied, "the caller is shop/web"))
	must(t, refusal(client.subscribe(web, "shop", "db"), codes.PermissionDenied, "the caller is shop/web"))
	must(t, client.subscribe(web, "shop", "web"))

	// A review is remembered, but not past the token's expiry.
	brief := expiring(t, c, good, time.Now().Add(3*time.Second))
	_, err = client.certify(brief, webID, csr, 0)
	must(t, err)
	eventually(t, func() error {
		_, err := client.certify(brief, webID, csr, 0)
		return refusal(err, codes.Unauthenticated, "expired")
	})

	// Nor does it let a token act for a later pod of the same name.
	good = nodeToken(t, c)
	_, err = client.certify(good, webID, csr, 0)
	must(t, err)
	remade := ztunnelPod("node-a")
	remade.UID = "second"
	m.Become(t, strings.Replace(twoNodes, ztunnelPod("node-a").YAML(), remade.YAML(), 1))
	eventually(t, func() error {
		_, err := client.certify(good, webID, csr, 0)
		return refusal(err, codes.Unauthenticated, "the UID and service account of its token")
	})
}

func TestACertificateHasTheCheckedIdentityAndNothingFromTheCSR(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	m.Become(t, twoNodes)
	roots := m.Cluster.Roots(t)
	client := dialSecure(t, m.Plane, roots)
	admin, _ := url.Parse("spiffe://cluster.local/ns/istio-system/sa/admin")
	csr, key := newCSR(t, &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, URIs: []*url.URL{admin},
		DNSNames: []string{"istiod.istio-system.svc"}, IPAddresses: []net.IP{{10, 0, 0, 1}},
		EmailAddresses: []string{"a@example.com"},
	})
	check := func(chain []string, err error, lifetime time.Duration) *x509.Certificate {
		t.Helper()
		must(t, err)
		leaf := verifiedLeaf(t, chain)
		got := fmt.Sprint(leaf.URIs, leaf.DNSNames, leaf.IPAddresses, leaf.EmailAddresses, leaf.Subject.Names,
			leaf.IsCA, leaf.NotAfter.Sub(leaf.NotBefore))
		if want := fmt.Sprint("[", webID, "] [] [] [] [] false ", lifetime+2*time.Minute); got != want ||
			len(chain) != 2 || chain[1] != roots || !key.PublicKey.Equal(leaf.PublicKey) {
			t.Fatalf("got %s in a chain of %d\nwant %s, the CSR's key and then the root", got, len(chain), want)
		}
		return leaf
	}
	chain, err := client.certify(nodeToken(t, m.Cluster), webID, csr, time.Hour)
	check(chain, err, time.Hour)
	chain, err = client.certify(m.Cluster.Token(t, "shop", "web", "", "istio-ca"), "", csr, 0)
	leaf := check(chain, err, 24*time.Hour)

	// The certificate stands in for a token.
	holder := dialSecure(t, m.Plane, roots, tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key})
	chain, err = holder.certify("", "", csr, 0)
	check(chain, err, 24*time.Hour)
	must(t, holder.subscribe("", "shop", "web"))
	must(t, refusal(holder.subscribe("", "istio-system", ""), codes.PermissionDenied, "the caller is shop/web"))
	selfSigned, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{URIs: leaf.URIs, NotAfter: leaf.NotAfter},
		&x509.Certificate{}, key.Public(), key)
	must(t, err)
	if err := dialSecure(t, m.Plane, roots, tls.Certificate{Certificate: [][]byte{selfSigned}, PrivateKey: key}).
		subscribe("", "shop", "web"); err == nil {
		t.Error("a certificate from another issuer is accepted")
	}

	m.Become(t, twoNodes, harness.MeshSettings("trustDomain: example.com"))
	eventually(t, func() error {
		return refusal(holder.subscribe("", "shop", "web"), codes.Unauthenticated, "trust domain cluster.local")
	})
}

// The control plane reaches the API server through a proxy that lets no watch of pods or namespaces say anything.
func TestAFreshPodIsCertifiedAtOnceThoughTheWatchLags(t *testing.T) {
	c := harness.SharedCluster(t)
	forward := c.Proxy(t)
	lagging := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if kind := path.Base(r.URL.Path); r.URL.Query().Get("watch") == "true" &&
			(kind == "pods" || kind == "namespaces") {
			<-r.Context().Done()
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(lagging.Close)
	selectors := harness.MeshSettings("discoverySelectors: [{matchLabels: {kubernetes.io/metadata.name: shop}}]")
	must(t, c.Become(t.Context(), selectors))
	p := harness.StartPlane(t, harness.PlaneOptions{
		Args: []string{kubeconfigFlag(t, lagging.Listener.Addr().String(), c.AdminToken)},
	}).AwaitReady(t)

	must(t, c.Become(t.Context(), harness.Documents(selectors, twoNodes)))
	csr, _ := newCSR(t, &x509.CertificateRequest{})
	client := dialSecure(t, p, c.Roots(t))
	_, err := client.certify(nodeToken(t, c), webID, csr, 0)
	must(t, err)
	_, err = client.certify(nodeToken(t, c), "spiffe://cluster.local/ns/istio-system/sa/ztunnel", csr, 0)
	must(t, refusal(err, codes.Unauthenticated, "outside the mesh's discoverySelectors"))
	if seen := p.Metric(t, `pilot_k8s_reg_events{event="add",type="Pods"}`); seen != 0 {
		t.Errorf("the watch saw %v pods, so it did not lag", seen)
	}
}

// forgetCA leaves the shared cluster as one that has never had a control plane, now and after the test.
func forgetCA(t *testing.T, c *harness.Cluster) {
	forget := func() {
		must(t, c.Typed.CoreV1().Secrets("istio-system").
			DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		must(t, c.Typed.CoreV1().ConfigMaps("istio-system").
			DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	forget()
	t.Cleanup(forget)
}

func servesUnder(t *testing.T, p *harness.Plane, roots string) error {
	conn, err := tls.Dial("tcp", p.Webhook, trusting(t, roots))
	if err == nil {
		_ = conn.Close()
	}
	return err
}

func TestReplicasThatStartTogetherAgreeOnOneRoot(t *testing.T) {
	c := harness.SharedCluster(t)
	forgetCA(t, c)
	var replicas []*harness.Plane
	for range 3 {
		replicas = append(replicas,
			harness.StartPlane(t, harness.PlaneOptions{Args: []string{"--kubeconfig=" + c.Kubeconfig}}))
	}
	roots, leaders := c.Roots(t), 0.0
	for _, p := range replicas {
		must(t, servesUnder(t, p.AwaitReady(t), roots))
		leaders += p.Metric(t, "mizzen_leader")
	}
	secret, err := c.Typed.CoreV1().Secrets("istio-system").Get(t.Context(), "istio-ca-secret", metav1.GetOptions{})
	must(t, err)
	if leaders != 1 || secret.Type != "istio.io/ca-root" || string(secret.Data["ca-cert.pem"]) != roots {
		t.Errorf("%v leaders, and a Secret of type %s that should hold the published root", leaders, secret.Type)
	}
}

func TestIstiodAndMizzenKeepEachOthersRoot(t *testing.T) {
	istiod, mizzen := harness.Peer(t, "ISTIOD_BIN"), harness.Program(t, "pilot/cmd/pilot-discovery")
	for name, programs := range map[string][2]string{"from istiod": {istiod, mizzen}, "to istiod": {mizzen, istiod}} {
		t.Run(name, func(t *testing.T) {
			c := harness.SharedCluster(t)
			forgetCA(t, c)
			first := harness.OnCluster(t, harness.PlaneOptions{Program: programs[0]})
			secret, err := c.Typed.CoreV1().Secrets("istio-system").
				Get(t.Context(), "istio-ca-secret", metav1.GetOptions{})
			must(t, err)
			_, err = first.Terminate()
			must(t, err)
			must(t, servesUnder(t, harness.OnCluster(t, harness.PlaneOptions{Program: programs[1]}).Plane,
				string(secret.Data["ca-cert.pem"])))
		})
	}
}
