// Package pki reads and makes the files that hold the mesh's CA, for the control plane and for istioctl.
package pki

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
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Files are the keys of a CA Secret, or the files of a folder that has one mounted. The names are Istio's.
type Files map[string][]byte

// The Secrets of the system namespace that can hold the CA, in order of preference.
const (
	OperatorSecret   = "cacerts"
	SelfSignedSecret = "istio-ca-secret"
)

// The files of Istio's layout, of the one that cert-manager writes, and our own.
const (
	CertFile  = "ca-cert.pem"
	KeyFile   = "ca-key.pem"
	chainFile = "cert-chain.pem"
	// RootFile holds what proxies trust.
	RootFile = "root-cert.pem"
	CRLFile  = "ca-crl.pem"
	// generatedFile marks a cacerts Secret that istiod filled with a self-signed root.
	generatedFile = "istio-generated"

	tlsCertFile = "tls.crt"
	tlsKeyFile  = "tls.key"
	tlsRootFile = "ca.crt"

	// bridgeFile leads from the signer to the roots that were rotated away from.
	bridgeFile = "mizzen-bridge.pem"
	// lifetimeFile holds a duration that no workload's certificate exceeds.
	lifetimeFile = "mizzen-max-cert-ttl"
)

// ClockSkew is how far in the past a certificate starts, for proxies whose clocks run behind.
const ClockSkew = 2 * time.Minute

// ReadFolder reads those of the files that dir has.
func ReadFolder(dir string) (Files, error) {
	files := Files{}
	for _, name := range []string{
		CertFile, KeyFile, chainFile, RootFile, CRLFile, generatedFile, tlsCertFile, tlsKeyFile, tlsRootFile,
		bridgeFile, lifetimeFile,
	} {
		switch content, err := os.ReadFile(filepath.Join(dir, name)); {
		case err == nil:
			files[name] = content
		case !errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("read the CA: %w", err)
		}
	}
	return files, nil
}

// Bundle is a signing key with all that vouches for it. It is immutable.
type Bundle struct {
	// Trusted is every trusted root. Roots has them in PEM, and Pool as a pool.
	Trusted []*x509.Certificate
	Roots   string
	Pool    *x509.CertPool

	// Chain leads from Signer up to Root, which is left out. So it is empty for a self-signed signer.
	Signer, Root *x509.Certificate
	Chain        []*x509.Certificate
	// Expiring is the certificate of that chain, the root included, that expires first.
	Expiring *x509.Certificate
	// Bridge goes after Chain in the control plane's own certificate, for clients that know only an earlier root.
	Bridge []*x509.Certificate
	// MaxLifetime, unless it is 0, bounds the life of workloads' certificates.
	MaxLifetime time.Duration

	key crypto.Signer
}

// Parse reads either layout. A selfSigned one needs only its certificate and key.
func Parse(files Files, selfSigned bool) (*Bundle, error) {
	b, err := ParseAnyStrength(files, selfSigned)
	if err != nil {
		return nil, err
	}
	if err := b.checkKeys(); err != nil {
		return nil, err
	}
	return b, nil
}

// ParseAnyStrength is [Parse] that also takes keys that are too short, so that such a CA can be rotated away from.
func ParseAnyStrength(files Files, selfSigned bool) (*Bundle, error) {
	cert, key, chain, root := CertFile, KeyFile, chainFile, RootFile
	if len(files[CertFile])+len(files[KeyFile]) == 0 && len(files[tlsCertFile])+len(files[tlsKeyFile]) > 0 {
		cert, key, chain, root = tlsCertFile, tlsKeyFile, tlsCertFile, tlsRootFile
	} else if _, generated := files[generatedFile]; selfSigned || generated {
		chain = cert
		if len(files[root]) == 0 {
			root = cert
		}
	}
	needed := slices.Compact(slices.Sorted(slices.Values([]string{cert, key, chain, root})))
	for _, name := range []string{cert, key, chain, root} {
		if len(files[name]) == 0 {
			return nil, fmt.Errorf("%s is missing or empty. This CA needs %s", name, strings.Join(needed, ", "))
		}
	}
	pair, err := tls.X509KeyPair(files[cert], files[key])
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", cert, key, err)
	}
	b := &Bundle{Signer: pair.Leaf, Pool: x509.NewCertPool()}
	b.key, _ = pair.PrivateKey.(crypto.Signer) // All that X509KeyPair returns are.
	if !b.Signer.IsCA || b.Signer.KeyUsage != 0 && b.Signer.KeyUsage&x509.KeyUsageCertSign == 0 {
		return nil, fmt.Errorf("%s is not allowed to sign certificates", cert)
	}

	if b.Trusted, err = ParseCertificates(files[root]); err != nil {
		return nil, fmt.Errorf("%s: %w", root, err)
	}
	for _, c := range b.Trusted {
		b.Pool.AddCert(c)
	}
	b.Roots = Encode(b.Trusted...)
	intermediates := x509.NewCertPool()
	if !intermediates.AppendCertsFromPEM(slices.Concat(files[chain], []byte("\n"), files[cert])) {
		return nil, fmt.Errorf("%s holds no certificate", chain)
	}
	paths, err := b.Signer.Verify(x509.VerifyOptions{
		Roots: b.Pool, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err != nil {
		return nil, fmt.Errorf("%s does not chain to a root in %s: %w", cert, root, err)
	}
	path := paths[0]
	b.Chain, b.Root = path[:len(path)-1], path[len(path)-1]
	b.Expiring = slices.MinFunc(path, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	return b, b.readOwnFiles(files)
}

func (b *Bundle) readOwnFiles(files Files) (err error) {
	if len(files[bridgeFile]) > 0 {
		if b.Bridge, err = ParseCertificates(files[bridgeFile]); err != nil {
			return fmt.Errorf("%s: %w", bridgeFile, err)
		}
		if !bytes.Equal(b.Bridge[0].RawSubjectPublicKeyInfo, b.Signer.RawSubjectPublicKeyInfo) {
			b.Bridge = nil // The CA has since been replaced by other means.
		}
	}
	if text := string(bytes.TrimSpace(files[lifetimeFile])); text != "" {
		b.MaxLifetime, err = time.ParseDuration(text)
		if err != nil || b.MaxLifetime < ShortestLifetime {
			return fmt.Errorf("%s: %.40q is not a duration of at least %s", lifetimeFile, text, ShortestLifetime)
		}
	}
	return nil
}

// Sign fills in what all leaves share, and returns the leaf in DER.
func (b *Bundle) Sign(leaf *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	now, end := time.Now(), b.Expiring.NotAfter
	if !now.Before(end) {
		return nil, fmt.Errorf("the CA's signing certificate expired on %s", end.Format(time.RFC3339))
	}
	leaf.NotBefore, leaf.NotAfter = now.Add(-ClockSkew), now.Add(min(lifetime, end.Sub(now)))
	leaf.BasicConstraintsValid = true
	leaf.KeyUsage = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
	return x509.CreateCertificate(rand.Reader, leaf, b.Signer, key, b.key) // It chooses a random serial number.
}

// Warning is empty unless a key is too short, or the CA is within 90 days of expiring and in the last fifth of its
// life.
func (b *Bundle) Warning() string {
	if err := b.checkKeys(); err != nil {
		return fmt.Sprintf(
			"%v, so a control plane of this release refuses the CA: replace it with istioctl x ca rotate", err)
	}
	c := b.Expiring
	if time.Until(c.NotAfter) > min(90*24*time.Hour, c.NotAfter.Sub(c.NotBefore)/5) {
		return ""
	}
	return fmt.Sprintf("the CA's certificate %q expires on %s, and all mTLS will then fail: replace it with istioctl "+
		"x ca rotate", c.Subject, c.NotAfter.Format(time.RFC3339))
}

// Report is what a replica of the control plane serves at /ca. All of it is public.
type Report struct {
	// Chain starts with the signer. Both are in PEM.
	Chain string `json:"chain"`
	Roots string `json:"roots"`
	// Problem says why the latest files are not in use.
	Problem string `json:"problem,omitempty"`
}

// ParseCertificates reads one or more certificates in PEM.
func ParseCertificates(text []byte) (certificates []*x509.Certificate, err error) {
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

// Encode writes certificates in PEM. It reads only their field Raw.
func Encode(certificates ...*x509.Certificate) (text string) {
	for _, c := range certificates {
		text += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}))
	}
	return text
}

// RootLifetime is that of a root that NewRoot makes.
const RootLifetime = 10 * 365 * 24 * time.Hour

// NewRoot makes a self-signed root as istiod does, so that either program can use it.
func NewRoot(subject pkix.Name) (Files, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: subject, NotBefore: now.Add(-ClockSkew), NotAfter: now.Add(RootLifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert := []byte(Encode(&x509.Certificate{Raw: der}))
	return Files{
		CertFile: cert, RootFile: cert, chainFile: {}, "key.pem": {},
		KeyFile: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
	}, nil
}
