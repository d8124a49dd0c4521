// Package ca issues the mesh's certificates.
package ca

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Files are the keys of a CA Secret, or the files of a folder that has one mounted. The names are Istio's.
type Files map[string][]byte

// The files of Istio's layout, and of the one that cert-manager writes.
const (
	certFile  = "ca-cert.pem"
	keyFile   = "ca-key.pem"
	chainFile = "cert-chain.pem"
	// RootFile holds what proxies trust.
	RootFile = "root-cert.pem"
	crlFile  = "ca-crl.pem"
	// generatedFile marks a cacerts Secret that istiod filled with a self-signed root.
	generatedFile = "istio-generated"

	tlsCertFile = "tls.crt"
	tlsKeyFile  = "tls.key"
	tlsRootFile = "ca.crt"
)

var fileNames = []string{certFile, keyFile, chainFile, RootFile, crlFile, generatedFile, tlsCertFile, tlsKeyFile, tlsRootFile}

// Bundle is a signing key with all that vouches for it. It is immutable.
type Bundle struct {
	// Roots is every trusted root, in PEM.
	Roots string

	key        crypto.Signer
	signer     *x509.Certificate
	chain      []*x509.Certificate // From the signer up to a root, which is left out.
	pool       *x509.CertPool
	notAfter   time.Time // The earliest on the way from the signer to its root.
	rootExpiry time.Time
}

// parseBundle reads either layout. A selfSigned one needs only its certificate and key.
func parseBundle(files Files, selfSigned bool) (*Bundle, error) {
	cert, key, chain, root := certFile, keyFile, chainFile, RootFile
	if len(files[certFile])+len(files[keyFile]) == 0 && len(files[tlsCertFile])+len(files[tlsKeyFile]) > 0 {
		cert, key, chain, root = tlsCertFile, tlsKeyFile, tlsCertFile, tlsRootFile
	} else if _, generated := files[generatedFile]; selfSigned || generated {
		chain = cert
		if len(files[root]) == 0 {
			root = cert
		}
	}
	for _, name := range []string{cert, key, chain, root} {
		if len(files[name]) == 0 {
			return nil, fmt.Errorf("%s is missing or empty", name)
		}
	}
	pair, err := tls.X509KeyPair(files[cert], files[key])
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", cert, key, err)
	}
	b := &Bundle{signer: pair.Leaf, pool: x509.NewCertPool()}
	b.key, _ = pair.PrivateKey.(crypto.Signer) // All that X509KeyPair returns are.
	if !b.signer.IsCA || b.signer.KeyUsage != 0 && b.signer.KeyUsage&x509.KeyUsageCertSign == 0 {
		return nil, fmt.Errorf("%s is not allowed to sign certificates", cert)
	}

	roots, err := parseCertificates(files[root])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root, err)
	}
	for _, c := range roots {
		b.pool.AddCert(c)
		b.Roots += encodeCertificate(c.Raw)
	}
	intermediates := x509.NewCertPool()
	if !intermediates.AppendCertsFromPEM(slices.Concat(files[chain], []byte("\n"), files[cert])) {
		return nil, fmt.Errorf("%s holds no certificate", chain)
	}
	paths, err := b.signer.Verify(x509.VerifyOptions{Roots: b.pool, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
	if err != nil {
		return nil, fmt.Errorf("%s does not lead to %s: %w", cert, root, err)
	}
	path := paths[0]
	b.chain, b.rootExpiry = path[:len(path)-1], path[len(path)-1].NotAfter
	b.notAfter = slices.MinFunc(path, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	return b, nil
}

func parseCertificates(text []byte) (certificates []*x509.Certificate, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, c)
	}
	if len(certificates) == 0 || len(certificates) != bytes.Count(text, []byte("-----BEGIN")) {
		return nil, errors.New("is not a list of whole PEM certificates")
	}
	return certificates, nil
}

func encodeCertificate(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

const rootLifetime = 10 * 365 * 24 * time.Hour

// newRoot makes a self-signed root as istiod does, so that either program can use it.
func newRoot(trustDomain string) (Files, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{trustDomain}}, NotBefore: now.Add(-clockSkew), NotAfter: now.Add(rootLifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert := []byte(encodeCertificate(der))
	return Files{
		certFile: cert, RootFile: cert, chainFile: {}, "key.pem": {},
		keyFile: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
	}, nil
}
