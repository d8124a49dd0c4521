package pilot

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	caapi "istio.io/api/security/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// These tests try inputs of the kinds in Istio's security bulletins. docs/reference/bulletins.md says which is for which.

func TestEachTestInTheTableOfBulletinsExists(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/bulletins.md")
	must(t, err)
	rows := 0
	for row := range strings.Lines(string(page)) {
		if !regexp.MustCompile(`^\| (20\d\d-|1\.\d)`).MatchString(row) {
			continue
		}
		rows++
		links := regexp.MustCompile(`\[(\w+)\]\(\.\./\.\./([\w/]+_test\.go)\)`).FindAllStringSubmatch(row, -1)
		if len(links) == 0 || len(links) != strings.Count(row, "](../../") {
			t.Errorf("this row links to no test, or to something else: %s", row)
		}
		for _, link := range links {
			if source, err := os.ReadFile(filepath.Join("../..", link[2])); err != nil ||
				!bytes.Contains(source, []byte("\nfunc "+link[1]+"(")) {
				t.Errorf("%s has no %s", link[2], link[1])
			}
		}
	}
	if rows == 0 {
		t.Error("the table has no rows")
	}
}

// webToken is that of shop/web, at a control plane from [withToken].
const webToken = "a-token-for-the-web-pod"

// withToken starts a control plane on a folder, and returns it with its CA.
func withToken(t *testing.T) (*harness.Mesh, *pki.Bundle) {
	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "state", "tokens.yaml"),
		"- {token: "+webToken+", namespace: shop, serviceAccount: web}")
	m := harness.OnFolder(t, harness.PlaneOptions{Dir: dir})
	files, err := pki.ReadFolder(filepath.Join(dir, "state", "ca"))
	must(t, err)
	bundle, err := pki.Parse(files, true)
	must(t, err)
	return m, bundle
}

func TestMalformedXDSRequestsEndAtMostTheirOwnStream(t *testing.T) {
	t.Parallel()
	m, ca := withToken(t)
	client := dialSecure(t, m.Plane, ca.Roots)
	ads := discoveryv3.NewAggregatedDiscoveryServiceClient(client.conn)
	node := harness.Node("sidecar", "10.0.0.1", "web.shop", "NAMESPACE", "shop")
	nack := &statuspb.Status{Code: int32(codes.InvalidArgument), Message: "refused"}
	const secrets = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"

	// Each request is followed by a good one. The stream either answers that or ends with a reason.
	m.Become(t, harness.Security("AuthorizationPolicy", "bank", "private", "{}"))
	for _, c := range []struct {
		typeURL, name string
		nack          *statuspb.Status
	}{
		{harness.AddressType, "", nack}, {"type.googleapis.com/envoy.config.route.v3.RouteConfiguration", "", nack},
		{"unheard.of", "", nack},
		{"istio.io/debug", "%zz://\x7f", nil}, {"istio.io/debug/config_dump", "config_dump?proxyID=%", nil},
		{"istio.io/debug/syncz", ":", nack},
		{secrets, "kubernetes://istio-system/istio-ca-secret", nil}, {secrets, "ROOTCA", nil},
		{"security.istio.io/v1/AuthorizationPolicy", "bank/private", nil},
	} {
		check := func(protocol string, receive func() (typeURL string, resources int, err error)) {
			for {
				typeURL, resources, err := receive()
				if code := status.Code(err); code == codes.Unimplemented ||
					err == nil && typeURL == harness.PolicyType {
					return
				} else if err != nil || resources > 0 && c.nack == nil {
					t.Fatalf("%s, %s %q: got %d resources and %v", protocol, c.typeURL, c.name, resources, err)
				}
			}
		}
		names := strings.Fields(c.name)
		delta, err := ads.DeltaAggregatedResources(client.context(webToken))
		must(t, err)
		// Recv has the errors of these.
		_ = delta.Send(&discoveryv3.DeltaDiscoveryRequest{
			Node: node, TypeUrl: c.typeURL, ResourceNamesSubscribe: names, ResponseNonce: c.nack.GetMessage(),
			ErrorDetail: c.nack,
		})
		_ = delta.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: harness.PolicyType})
		check("delta", func() (string, int, error) {
			response, err := delta.Recv()
			return response.GetTypeUrl(), len(response.GetResources()), err
		})
		must(t, delta.CloseSend())
		sotw, err := ads.StreamAggregatedResources(client.context(webToken))
		must(t, err)
		_ = sotw.Send(&discoveryv3.DiscoveryRequest{
			Node: node, TypeUrl: c.typeURL, ResourceNames: names, ResponseNonce: c.nack.GetMessage(),
			ErrorDetail: c.nack,
		})
		_ = sotw.Send(&discoveryv3.DiscoveryRequest{TypeUrl: harness.PolicyType})
		check("state of the world", func() (string, int, error) {
			response, err := sotw.Recv()
			return response.GetTypeUrl(), len(response.GetResources()), err
		})
		must(t, sotw.CloseSend())
	}
	must(t, m.Ready())
}

func TestTheVersionsThatClientsReportAreNotKept(t *testing.T) {
	t.Parallel()
	m, ca := withToken(t)
	client := dialSecure(t, m.Plane, ca.Roots)
	for i := range 20 {
		stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(client.conn).
			DeltaAggregatedResources(client.context(webToken))
		must(t, err)
		node := harness.Node("sidecar", "10.0.0.1", "web.shop", "NAMESPACE", "shop", "ISTIO_VERSION",
			fmt.Sprint("odd", i, strings.Repeat("9", 1000)))
		must(t, stream.Send(&discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: harness.PolicyType}))
		_, err = stream.Recv()
		must(t, err)
		metrics, err := m.Get("/metrics")
		must(t, err)
		if !strings.Contains(metrics, fmt.Sprint(`"odd`, i)) || strings.Contains(metrics, strings.Repeat("9", 100)) {
			t.Fatal("the metric lacks the version, or has all of it")
		}
		must(t, stream.CloseSend())
	}
	eventually(t, func() error {
		metrics, err := m.Get("/metrics")
		return unless(err == nil && !strings.Contains(metrics, `"odd`), "a version outlasts its client, or %v", err)
	})
}

func TestMalformedTokensAreRefused(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	client := dialSecure(t, m.Plane, m.Cluster.Roots(t))
	withClaims := func(claims string) string {
		return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
	}
	for _, token := range []string{
		".", "..", "a.b", "a.b.c.d", withClaims("null"), withClaims("[]"), withClaims(`{"exp": "soon"}`),
		withClaims(`{"exp": 1e400}`),
		withClaims(strings.Repeat("[", 9000)),
		withClaims(`{"exp": 99999999999, "aud": [7, null], "sub": "system:serviceaccount", "iss": {}}`),
	} {
		if err := client.subscribe(token, "shop", "web"); status.Code(err) != codes.Unauthenticated {
			t.Errorf("%.60s: got %v", token, err)
		}
	}
	must(t, m.Ready())
}

func TestOnlyAVerifiedURIIsACallersIdentity(t *testing.T) {
	t.Parallel()
	m, ca := withToken(t)
	csr, key := newCSR(t, &x509.CertificateRequest{})
	const teller = "spiffe://cluster.local/ns/bank/sa/teller"

	// These callers are on loopback, where a proxy in front of the control plane would be.
	client := dialSecure(t, m.Plane, ca.Roots)
	forwarded := metadata.AppendToOutgoingContext(client.context(""), "x-forwarded-client-cert",
		"By="+teller+";URI="+teller)
	_, err := caapi.NewIstioCertificateServiceClient(client.conn).
		CreateCertificate(forwarded, &caapi.IstioCertificateRequest{Csr: csr})
	must(t, refusal(err, codes.Unauthenticated, "no token and no client certificate"))

	// Another signer under the same root may copy such entries from a CSR. A URI is context-specific, with the tag 6.
	own := asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 6, Bytes: []byte(webID)}
	for name, hidden := range map[string]asn1.RawValue{
		"a DNS name":      {Class: asn1.ClassContextSpecific, Tag: 2, Bytes: []byte(teller)},
		"another class":   {Class: asn1.ClassApplication, Tag: 6, Bytes: []byte(teller)},
		"a compound":      {Class: asn1.ClassContextSpecific, Tag: 6, IsCompound: true, Bytes: []byte(teller)},
		"a universal tag": {Class: asn1.ClassUniversal, Tag: 6, Bytes: []byte(teller)},
	} {
		names, err := asn1.Marshal([]asn1.RawValue{hidden, own})
		must(t, err)
		der, err := ca.Sign(&x509.Certificate{
			ExtraExtensions: []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 17}, Value: names}},
		}, key.Public(), time.Hour)
		must(t, err)
		chain, err := dialSecure(t, m.Plane, ca.Roots, tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}).
			certify("", "", csr, 0)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := fmt.Sprint(verifiedLeaf(t, chain).URIs); got != "["+webID+"]" {
			t.Errorf("%s: the caller is taken for %s", name, got)
		}
	}
}

func TestAShortRSAKeyGetsNoCertificateAndProvesNothing(t *testing.T) {
	t.Parallel()
	m, ca := withToken(t)
	short, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, short)
	must(t, err)
	_, err = dialSecure(t, m.Plane, ca.Roots).
		certify(webToken, "", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})), 0)
	must(t, refusal(err, codes.InvalidArgument, "csr: its key has 1024 bits"))

	// The root's key signs certificates that the control plane would not: a leaf, and an issuer of leaves.
	root, err := tls.LoadX509KeyPair(filepath.Join(m.Dir, "state", "ca", pki.CertFile),
		filepath.Join(m.Dir, "state", "ca", pki.KeyFile))
	must(t, err)
	issue := func(by tls.Certificate, key crypto.Signer, template x509.Certificate) tls.Certificate {
		template.NotAfter = time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, &template, by.Leaf, key.Public(), by.PrivateKey)
		must(t, err)
		leaf, err := x509.ParseCertificate(der)
		must(t, err)
		return tls.Certificate{Certificate: append([][]byte{der}, by.Certificate...), PrivateKey: key, Leaf: leaf}
	}
	strong, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	id, _ := url.Parse(webID)
	workload := x509.Certificate{URIs: []*url.URL{id}}
	weakIssuer := issue(root, short,
		x509.Certificate{Subject: pkix.Name{CommonName: "weak"}, IsCA: true, BasicConstraintsValid: true})
	must(t, dialSecure(t, m.Plane, ca.Roots, issue(root, strong, workload)).subscribe("", "shop", "web"))
	for _, certificate := range []tls.Certificate{issue(root, short, workload), issue(weakIssuer, strong, workload)} {
		must(t, refusal(dialSecure(t, m.Plane, ca.Roots, certificate).subscribe("", "shop", "web"),
			codes.Unauthenticated, "has 1024 bits"))
	}

	mounted := t.TempDir()
	for name, text := range map[string]string{
		pki.CertFile: pki.Encode(weakIssuer.Leaf), "cert-chain.pem": pki.Encode(weakIssuer.Leaf),
		pki.RootFile: ca.Roots,
		pki.KeyFile: string(pem.EncodeToMemory(&pem.Block{
			Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(short),
		})),
	} {
		harness.WriteFile(t, filepath.Join(mounted, name), text)
	}
	p := harness.StartPlane(t,
		harness.PlaneOptions{Args: []string{"--configDir=" + t.TempDir()}, Env: []string{"ROOT_CA_DIR=" + mounted}})
	if code, err := p.Wait(); err != nil || code != 1 || !strings.Contains(p.Log(), `"CN=weak" has 1024 bits`) {
		t.Errorf("a control plane with that CA: exit status %d, %v:\n%s", code, err, p.Log())
	}
}

func TestTheWebhookRefusesWhatIsTooLargeOrTooDeep(t *testing.T) {
	t.Parallel()
	m, ca := withToken(t)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(t, ca.Roots)}}
	defer client.CloseIdleConnections()
	review := func(group, kind, spec string) string {
		return fmt.Sprintf(`{"request": {"operation": "CREATE", "kind": {"group": %q, "kind": %q},
  "object": {"apiVersion": "%[1]s/v1", "kind": %[2]q, "metadata": {"namespace": "shop", "name": "a"}, "spec": %s}}}`,
			group, kind, spec)
	}
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	expression := `"` + strings.Repeat("(", 200_000) + strings.Repeat("x{1000})", 200_000) + `"`
	for name, c := range map[string]struct{ body, want string }{
		"too large": {review("security.istio.io", "AuthorizationPolicy", strings.Repeat(" ", 8<<20)+"{}"),
			"at most 8 MiB"},
		"too deep for a review": {review("security.istio.io", "AuthorizationPolicy", nested(500_000)),
			"expected an AdmissionReview"},
		"too deep for an object": {review("security.istio.io", "AuthorizationPolicy", nested(9000)), `"allowed":false`},
		"an expression in a kind that is not read": {
			review("networking.istio.io", "EnvoyFilter",
				`{"configPatches": [{"match": {"proxy": {"proxyVersion": `+expression+`}}}]}`), "EnvoyFilter"},
		"an expression in a route": {
			review("gateway.networking.k8s.io", "HTTPRoute",
				`{"parentRefs": [{"group": "", "kind": "Service", "name": "web"}],
  "rules": [{"matches": [{"path": {"type": "RegularExpression", "value": `+expression+`}}]}]}`), `"allowed":false`},
	} {
		reply, err := client.Post("https://"+m.Webhook+"/validate", "application/json", strings.NewReader(c.body))
		must(t, err)
		text, _ := io.ReadAll(reply.Body)
		if _ = reply.Body.Close(); !strings.Contains(string(text), c.want) || len(text) > 64<<10 {
			t.Errorf("%s: got %d bytes: %.300s", name, len(text), text)
		}
	}
	must(t, m.Ready())
}

func TestAFloodOfHTTP2FramesEndsAtMostItsOwnConnection(t *testing.T) {
	m := harness.OnFolder(t, harness.PlaneOptions{})
	connect := func() *http2.Framer {
		conn, err := net.Dial("tcp", m.XDS)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		_, err = io.WriteString(conn, http2.ClientPreface)
		must(t, err)
		framer := http2.NewFramer(conn, nil)
		must(t, framer.WriteSettings())
		return framer
	}
	block := func(pairs ...string) []byte {
		var out bytes.Buffer
		for i := 0; i < len(pairs); i += 2 {
			must(t, hpack.NewEncoder(&out).
				WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1], Sensitive: true}))
		}
		return out.Bytes()
	}
	call := block(":method", "POST", ":scheme", "http", ":authority", "istiod", "content-type", "application/grpc",
		":path", discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResources_FullMethodName)

	// Headers that never end. The 64 MiB are more than the sockets' buffers hold.
	framer, filler := connect(), block("filler", strings.Repeat("~", 8<<10))
	err := framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: call})
	for i := 0; i < 8<<10 && err == nil; i++ {
		err = framer.WriteContinuation(1, false, filler)
	}
	if err == nil || os.IsTimeout(err) {
		t.Errorf("the connection outlasts 64 MiB of headers: %v", err)
	}

	// Streams that are reset as soon as they are opened, which no limit on open streams stops.
	before := m.Metric(t, "go_goroutines")
	framer, err = connect(), nil
	for id := uint32(1); id < 10_000 && err == nil; id += 2 {
		if err = framer.WriteHeaders(http2.HeadersFrameParam{
			StreamID: id, BlockFragment: call, EndHeaders: true,
		}); err == nil {
			err = framer.WriteRSTStream(id, http2.ErrCodeCancel)
		}
	}
	m.Become(t, webPod("web-1", "10.1.0.1"))
	proxy := harness.Watch(t, m.XDS, nil)
	proxy.Has(t, "shop/web-1")
	eventually(t, func() error {
		now := m.Metric(t, "go_goroutines")
		return unless(now < before+50, "%v goroutines, where there were %v", now, before)
	})
}
