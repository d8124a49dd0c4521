package pilot

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const planeName = "istiod.istio-system.svc"

// issue signs a certificate for a DNS name or a SPIFFE ID, and returns its chain and its key.
func (ca operatorCA) issue(t *testing.T, name string, life time.Duration) (chain, key string) {
	signer, err := tls.X509KeyPair([]byte(ca.cert), []byte(ca.key))
	must(t, err)
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	leaf := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().Add(life), DNSNames: []string{name}}
	if id, _ := url.Parse(name); id.Scheme != "" {
		leaf.DNSNames, leaf.URIs = nil, []*url.URL{id}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, signer.Leaf, private.Public(), signer.PrivateKey)
	must(t, err)
	chain = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})) + ca.cert
	der, err = x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return chain, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func (ca operatorCA) client(t *testing.T, id string) tls.Certificate {
	chain, key := ca.issue(t, id, time.Hour)
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	must(t, err)
	return pair
}

// mount writes a serving certificate where the chart has the Secret istiod-tls, and returns its chain.
func (ca operatorCA) mount(t *testing.T, dir, name string, life time.Duration) string {
	chain, key := ca.issue(t, name, life)
	for file, text := range map[string]string{"tls.crt": chain, "tls.key": key, "ca.crt": ca.root} {
		harness.WriteFile(t, filepath.Join(dir, "var/run/secrets/istiod/tls", file), text)
	}
	return chain
}

// awaitServing waits until both TLS ports show a chain.
func awaitServing(t *testing.T, p *harness.Plane, roots, chain string) {
	t.Helper()
	want, _ := pem.Decode([]byte(chain))
	for _, address := range []string{p.Webhook, p.Secure} {
		config := trusting(t, roots)
		config.NextProtos = []string{"h2", "http/1.1"}
		eventually(t, func() error {
			conn, err := tls.Dial("tcp", address, config)
			if err != nil {
				return err
			}
			defer conn.Close()
			return unless(string(conn.ConnectionState().PeerCertificates[0].Raw) == string(want.Bytes),
				"%s has another certificate", address)
		})
	}
}

func awaitProblem(t *testing.T, p *harness.Plane, want string) {
	t.Helper()
	eventually(t, func() error {
		problems, err := p.Get("/problems")
		return unless(err == nil && strings.Contains(problems, want) && (want != "" || problems == "") &&
			(p.Metric(t, "mizzen_ca_problems") > 0) == (want != ""), "%v: the problems are %q", err, problems)
	})
}

func TestWithAnExternalCAThePlaneServesFromFilesAndPublishesNoRoot(t *testing.T) {
	c, company := harness.SharedCluster(t), newOperatorCA(t)
	forgetCA(t, c)
	const theirs = "written by the other CA"
	must(t, c.Become(t.Context(), harness.Documents(twoNodes,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-root-cert, namespace: istio-system},
  data: {root-cert.pem: `+theirs+`}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: ours},
  webhooks: [{name: validation.istio.io, sideEffects: None, admissionReviewVersions: [v1],
    clientConfig: {url: "https://localhost/validate"}}]}`)))
	p := harness.StartPlane(t, harness.PlaneOptions{
		Args: []string{"--kubeconfig=" + c.Kubeconfig},
		Env:  []string{"ENABLE_CA_SERVER=false", "VALIDATION_WEBHOOK_CONFIG_NAME=ours"},
	})
	awaitUnready := func(want string) {
		t.Helper()
		eventually(t, func() error {
			err := p.Ready()
			return unless(err != nil && strings.Contains(err.Error(), want), "/ready says %v", err)
		})
	}
	awaitBundle := func(want string) {
		t.Helper()
		eventually(t, func() error {
			stored, err := c.Typed.AdmissionregistrationV1().ValidatingWebhookConfigurations().
				Get(t.Context(), "ours", metav1.GetOptions{})
			must(t, err)
			return unless(string(stored.Webhooks[0].ClientConfig.CABundle) == want, "the webhook has other roots")
		})
	}
	awaitUnready("tls/tls.crt: no such file")
	chain := company.mount(t, p.Dir, planeName, time.Hour)
	awaitServing(t, p.AwaitReady(t), company.root, chain)
	awaitBundle(company.root)

	// A client needs a token, or a certificate of that CA. None is issued here.
	stranger := newOperatorCA(t)
	must(t, dialSecure(t, p, company.root).subscribe(nodeToken(t, c), "istio-system", "ztunnel"))
	must(t, dialSecure(t, p, company.root, company.client(t, webID)).subscribe("", "shop", "web"))
	if dialSecure(t, p, company.root, stranger.client(t, webID)).subscribe("", "shop", "web") == nil {
		t.Error("a certificate of another CA is accepted")
	}
	csr, _ := newCSR(t, &x509.CertificateRequest{})
	_, err := dialSecure(t, p, company.root).certify(nodeToken(t, c), webID, csr, 0)
	must(t, refusal(err, codes.Unimplemented, "IstioCertificateService"))

	// Bad files leave the last good ones in use. The ConfigMap's roots come before those of the Secret.
	company.mount(t, p.Dir, "other.example", time.Hour)
	awaitProblem(t, p, "has none of the control plane's names")
	awaitServing(t, p, company.root, chain)
	roots := filepath.Join(p.Dir, "var/run/secrets/istiod/ca/root-cert.pem")
	harness.WriteFile(t, roots, company.root)
	next := stranger.mount(t, p.Dir, planeName, time.Hour)
	awaitProblem(t, p, "does not verify with the roots in var/run/secrets/istiod/ca/root-cert.pem")
	awaitServing(t, p, company.root, chain)
	harness.WriteFile(t, roots, company.root+stranger.root)
	awaitServing(t, p, stranger.root, next)
	awaitBundle(company.root + stranger.root)
	awaitProblem(t, p, "")

	company.mount(t, p.Dir, planeName, 6*time.Second)
	awaitUnready("check that its issuer renews it")
	awaitServing(t, p, company.root, company.mount(t, p.Dir, planeName, time.Hour))
	p.AwaitReady(t)

	secrets, err := c.Typed.CoreV1().Secrets("istio-system").List(t.Context(), metav1.ListOptions{})
	if must(t, err); len(secrets.Items) > 0 || c.Roots(t) != theirs {
		t.Errorf("there are %d Secrets, and the root ConfigMap has %q", len(secrets.Items), c.Roots(t))
	}
}

func TestAServingCertificatesCAVouchesForNoClientOfOurOwn(t *testing.T) {
	company, dir := newOperatorCA(t), t.TempDir()
	chain, key := company.issue(t, planeName, time.Hour)
	var flags []string
	for flag, text := range map[string]string{"tlsCertFile": chain, "tlsKeyFile": key, "caCertFile": company.root} {
		harness.WriteFile(t, filepath.Join(dir, flag), text)
		flags = append(flags, fmt.Sprintf("--%s=%[1]s", flag))
	}
	mesh := newOperatorCA(t)
	for file, text := range mesh.istioLayout() {
		harness.WriteFile(t, filepath.Join(dir, "etc/cacerts", file), text)
	}
	m := harness.OnFolder(t, harness.PlaneOptions{Dir: dir, Args: flags})
	awaitServing(t, m.Plane, company.root, chain)
	must(t, dialSecure(t, m.Plane, company.root, mesh.client(t, webID)).subscribe("", "shop", "web"))
	if dialSecure(t, m.Plane, company.root, company.client(t, webID)).subscribe("", "shop", "web") == nil {
		t.Error("a certificate that the mesh's CA has not issued is accepted")
	}
}

// A second control plane stands in for istio-csr, whose API it has.
func TestStockZtunnelWithAnExternalCACarriesTrafficThroughARenewal(t *testing.T) {
	harness.Peer(t, "ZTUNNEL_BIN")
	company, issuerDir, dir := newOperatorCA(t), t.TempDir(), t.TempDir()
	for file, text := range company.istioLayout() {
		harness.WriteFile(t, filepath.Join(issuerDir, "etc/cacerts", file), text)
	}
	company.mount(t, dir, planeName, time.Hour)
	issuer := harness.OnFolder(t, harness.PlaneOptions{Dir: issuerDir})
	m := harness.OnFolder(t, harness.PlaneOptions{
		Dir: dir, Env: []string{"ENABLE_CA_SERVER=false"}, Args: []string{"--keepaliveMaxServerConnectionAge=1s"},
	})
	network := harness.NewNetwork(t)
	web, client := network.Host(t, "10.1.0.1"), network.Host(t, "10.1.0.2")
	web.Greet(t, 8080, "hello")
	base := harness.Documents(webService, ztunnelPod("node-a").YAML(), webPod("web", web.IP),
		harness.Pod{Name: "client", App: "client", IPs: []string{client.IP}}.YAML(),
		harness.Security("PeerAuthentication", "shop", "default", `{mtls: {mode: STRICT}}`))
	const token = "a-token-for-node-a"
	for _, plane := range []*harness.Mesh{issuer, m} {
		plane.Become(t, base)
		harness.WriteFile(t, filepath.Join(plane.Dir, "state", "tokens.yaml"),
			"- {token: "+token+", namespace: istio-system, serviceAccount: ztunnel, pod: ztunnel-node-a}")
	}
	z := harness.StartZtunnel(t, harness.ZtunnelOptions{
		Plane: m.Plane, CA: issuer.Plane, Roots: company.root, Token: token, Pod: "ztunnel-node-a", Node: "node-a",
	})
	z.Enrol(t, web, "shop", "web", "web")
	z.Enrol(t, client, "shop", "client", "client")
	const service = "10.96.0.10:80"
	answers(t, "client", client, service, "hello")

	awaitServing(t, m.Plane, company.root, company.mount(t, dir, planeName, time.Hour))
	streams := func() int { return strings.Count(z.Log(), "Stream established") }
	before := streams()
	eventually(t, func() error {
		if got := client.Call(service); got != "hello" {
			t.Fatalf("a call got %q", got)
		}
		return unless(streams() > before, "ztunnel has not connected again")
	})
	m.Become(t, base, harness.Security("AuthorizationPolicy", "shop", "deny", `{}`))
	answers(t, "client", client, service, "")
	if n := issuer.Metric(t, "citadel_server_success_cert_issuance_count"); n != 2 {
		t.Errorf("the other CA has issued %v certificates", n)
	}
}
