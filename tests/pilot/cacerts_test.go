package pilot

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// operatorCA is a root and an intermediate, which expires in an hour.
type operatorCA struct{ root, cert, key string }

func newOperatorCA(t *testing.T) operatorCA { return newOperatorCAFor(t, time.Hour) }

func newOperatorCAFor(t *testing.T, life time.Duration) (ca operatorCA) {
	var parent *x509.Certificate
	var parentKey *ecdsa.PrivateKey
	for i, out := range []*string{&ca.root, &ca.cert} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: rand.Text()}, NotAfter: time.Now().Add(time.Duration(1-i)*time.Hour + life),
			NotBefore: time.Now().AddDate(-1, 0, 0), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}
		if parent == nil {
			parent, parentKey = template, key
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
		must(t, err)
		*out = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		der, err = x509.MarshalPKCS8PrivateKey(key)
		must(t, err)
		ca.key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	}
	return ca
}

func (ca operatorCA) istioLayout() map[string]string {
	return map[string]string{
		"ca-cert.pem": ca.cert, "ca-key.pem": ca.key, "cert-chain.pem": ca.cert + ca.root, "root-cert.pem": ca.root,
	}
}

func (ca operatorCA) tlsLayout() map[string]string {
	return map[string]string{"tls.crt": ca.cert, "tls.key": ca.key, "ca.crt": ca.root}
}

func TestAnOperatorsCAIsUsedAndFollowed(t *testing.T) {
	for name, layout := range map[string]func(operatorCA) map[string]string{
		"mounted": operatorCA.istioLayout, "Secret": operatorCA.tlsLayout,
	} {
		t.Run(name, func(t *testing.T) {
			c, dir := harness.SharedCluster(t), t.TempDir()
			forgetCA(t, c)
			provide := func(ca operatorCA) {
				documents := []string{twoNodes}
				if name == "mounted" {
					for file, content := range layout(ca) {
						harness.WriteFile(t, filepath.Join(dir, "etc", "cacerts", file), content)
					}
				} else {
					data, _ := json.Marshal(layout(ca))
					documents = append(documents,
						fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: istio-system, name: "+
							"cacerts}, stringData: %s}", data))
				}
				must(t, c.Become(t.Context(), harness.Documents(documents...)))
			}
			first, second := newOperatorCA(t), newOperatorCA(t)
			provide(first)
			m := harness.OnCluster(t, harness.PlaneOptions{Dir: dir})
			csr, _ := newCSR(t, &x509.CertificateRequest{})
			signsWith := func(ca operatorCA) {
				t.Helper()
				eventually(t, func() error { return unless(c.Roots(t) == ca.root, "the root is not published") })
				chain, err := dialSecure(t, m.Plane, ca.root).certify(nodeToken(t, c), webID, csr, 0)
				must(t, err)
				if leaf := verifiedLeaf(t, chain); !slices.Equal(chain[1:], []string{ca.cert, ca.root}) ||
					time.Until(leaf.NotAfter) > time.Hour {
					t.Fatalf("the leaf outlives its signer, or the chain is not the signer and then the root:\n%s",
						chain)
				}
			}
			signsWith(first)

			provide(operatorCA{root: second.root, cert: first.cert, key: first.key})
			m.AwaitLog(t, "ERROR", "does not chain to")
			signsWith(first)
			provide(second)
			m.AwaitLog(t, "ERROR", unknownRoot)
			signsWith(first)

			// A rotation by hand: trust the new root first.
			provide(operatorCA{root: first.root + second.root, cert: first.cert, key: first.key})
			eventually(t, func() error {
				return unless(c.Roots(t) == first.root+second.root, "both roots are not published")
			})
			provide(second)
			signsWith(second)
		})
	}
}
