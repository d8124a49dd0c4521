package certtest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/url"
	"testing"
	"time"
)

// Authority is a CA for one test.
type Authority struct {
	// Root is its certificate, in PEM.
	Root string

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority makes one with a new key.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{}
	var pair Pair
	pair, a.certificate, a.key = a.sign(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign,
	})
	a.Root = pair.Certificate
	return a
}

// Pool trusts the authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.certificate)
	return pool
}

// Pair is a certificate and its key, in PEM and for crypto/tls.
type Pair struct {
	Certificate, Key string
	TLS              tls.Certificate
}

// Issue signs a certificate with a common name, for servers and clients. Each of names is a hostname or a URI.
func (a *Authority) Issue(t testing.TB, commonName string, names ...string) Pair {
	t.Helper()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}}
	for _, name := range names {
		if uri, err := url.Parse(name); err == nil && uri.Scheme != "" {
			template.URIs = append(template.URIs, uri)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	pair, _, _ := a.sign(t, template)
	return pair
}

// IssueUntil signs a certificate of 90 days for a host.
func (a *Authority) IssueUntil(t testing.TB, host string, end time.Time) Pair {
	t.Helper()
	pair, _, _ := a.sign(t, &x509.Certificate{
		DNSNames: []string{host}, NotBefore: end.AddDate(0, 0, -90), NotAfter: end,
	})
	return pair
}

func (a *Authority) sign(t testing.TB, template *x509.Certificate) (Pair, *x509.Certificate, *ecdsa.PrivateKey) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, cmp.Or(a.certificate, template), key.Public(),
		cmp.Or(a.key, key))
	check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)
	pair := Pair{
		Certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		Key:         string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
	pair.TLS, err = tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
	check(err)
	return pair, pair.TLS.Leaf, key
}
