package model

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

// The kinds of object that hold certificates.
const (
	KindSecret    = "Secret"
	KindConfigMap = "ConfigMap"
)

// Credential is the certificates or the pull secret in a Secret or a ConfigMap, in a form that Envoy is sure to take.
type Credential struct {
	// Unavailable, if set, completes a sentence about the object, as in "does not exist". The rest is then zero.
	Unavailable string
	KeyPair     KeyPair
	Roots       Roots
	PullSecret  PullSecret
}

// PullSecret is a Docker configuration, with the passwords of some registries. Neither fmt nor encoding/json shows it.
type PullSecret struct{ text *string }

// JSON returns the configuration itself. It is empty if the object has none.
func (s PullSecret) JSON() string { return deref(s.text) }

// NotFound is the [Credential] of an object that does not exist.
var NotFound = &Credential{Unavailable: "does not exist"}

// KeyPair is a certificate with its chain and its key, in PEM.
type KeyPair struct {
	// Fault, if set, completes a sentence about the object. It never quotes the object's data.
	Fault    string
	Chain    string
	Key      PrivateKey
	NotAfter time.Time
	// Hostnames are the DNS names of the first certificate.
	Hostnames []string
}

// PrivateKey is a key in PEM. Neither fmt nor encoding/json shows it.
type PrivateKey struct{ pem *string }

// PEM returns the key itself.
func (k PrivateKey) PEM() string { return deref(k.pem) }

// Roots is the certificates of some CAs and their revocation lists, in PEM.
type Roots struct {
	// Fault is as in [KeyPair].
	Fault              string
	Certificates, CRLs string
}

// NewCredential reads an object's data. It tries Istio's own keys first, and then those of Kubernetes.
func NewCredential(data map[string][]byte) *Credential {
	pick := func(istio, usual string) string {
		if len(data[istio]) > 0 {
			return istio
		}
		return usual
	}
	c := &Credential{}
	if text := data[corev1.DockerConfigJsonKey]; utf8.Valid(text) {
		c.PullSecret = PullSecret{new(string(withoutMark(text)))}
	}
	var err error
	chain, key := "tls.crt", "tls.key"
	if len(data["cert"]) > 0 && len(data["key"]) > 0 {
		chain, key = "cert", "key"
	}
	if c.KeyPair, err = newKeyPair(data, chain, key); err != nil {
		c.KeyPair = KeyPair{Fault: err.Error()}
	}
	if c.Roots, err = newRoots(data, pick("cacert", "ca.crt"), pick("crl", "ca.crl")); err != nil {
		c.Roots = Roots{Fault: err.Error()}
	}
	return c
}

func newKeyPair(data map[string][]byte, chainName, keyName string) (KeyPair, error) {
	if len(data[chainName]) == 0 || len(data[keyName]) == 0 {
		return KeyPair{}, fmt.Errorf("needs the keys %s and %s", chainName, keyName)
	}
	chain, certificates, err := readCertificates(data, chainName)
	if err != nil {
		return KeyPair{}, err
	}
	pair, err := tls.X509KeyPair([]byte(chain), withoutMark(data[keyName]))
	if err != nil { // Its text can quote the input.
		return KeyPair{}, keyFault(data, chainName, keyName)
	}
	leaf := certificates[0]
	if !envoyTakes(leaf) {
		return KeyPair{}, errors.New("has a key that is neither RSA of at least 2048 bits, nor ECDSA on P-256, " +
			"P-384 or P-521")
	}
	if leaf.Subject.CommonName == "" && !hasExtension(leaf, subjectAltName) {
		return KeyPair{}, errors.New("has a certificate with neither a subject alternative name nor a common name")
	}
	if hasExtension(leaf, mustStaple) {
		return KeyPair{}, errors.New("has a certificate that is marked OCSP Must-Staple, and gateways send no staples")
	}
	der, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	return KeyPair{Chain: chain, Key: PrivateKey{&key}, NotAfter: leaf.NotAfter, Hostnames: leaf.DNSNames}, err
}

// keyFault says why a private key cannot be used with its certificate. It never quotes the data.
func keyFault(data map[string][]byte, chainName, keyName string) error {
	for block, rest := pem.Decode(withoutMark(data[keyName])); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED"):
			return fmt.Errorf("has an encrypted private key in %s, and needs one with no passphrase", keyName)
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			return fmt.Errorf("has a private key in %s that is not that of the first certificate in %s",
				keyName, chainName)
		}
	}
	return fmt.Errorf("has no PEM block of type PRIVATE KEY in %s", keyName)
}

// The extensions of a certificate that decide whether Envoy takes it.
var subjectAltName, mustStaple = asn1.ObjectIdentifier{2, 5, 29, 17}, asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}

func hasExtension(leaf *x509.Certificate, id asn1.ObjectIdentifier) bool {
	return slices.ContainsFunc(leaf.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(id) })
}

func envoyTakes(leaf *x509.Certificate) bool {
	switch key := leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		return key.N.BitLen() >= 2048
	case *ecdsa.PublicKey:
		return slices.Contains([]elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()}, key.Curve)
	}
	return false
}

func newRoots(data map[string][]byte, rootsName, listsName string) (r Roots, err error) {
	if len(data[rootsName]) == 0 {
		return r, fmt.Errorf("needs the key %s", rootsName)
	}
	if r.Certificates, _, err = readCertificates(data, rootsName); err != nil || len(data[listsName]) == 0 {
		return r, err
	}
	r.CRLs, _, err = readPEM(data, listsName, "X509 CRL", x509.ParseRevocationList)
	return r, err
}

func readCertificates(data map[string][]byte, name string) (string, []*x509.Certificate, error) {
	return readPEM(data, name, "CERTIFICATE", x509.ParseCertificate)
}

// readPEM keeps only the blocks of one type, so a private key that is among them goes no further.
func readPEM[T any](
	data map[string][]byte, name, blockType string, parse func([]byte) (T, error),
) (_ string, items []T, _ error) {
	var text bytes.Buffer
	for block, rest := pem.Decode(withoutMark(data[name])); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != blockType {
			continue
		}
		item, err := parse(block.Bytes)
		if err != nil {
			return "", nil, fmt.Errorf("has an invalid %s block in %s: %w", blockType, name, err)
		}
		items = append(items, item)
		text.Write(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: block.Bytes}))
	}
	if items == nil {
		return "", nil, fmt.Errorf("has no PEM block of type %s in %s", blockType, name)
	}
	return text.String(), items, nil
}

func withoutMark(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// Equal reports whether the two are the same. A chain has only one key, and its other facts follow from it too.
func (c *Credential) Equal(other *Credential) bool {
	return c.Unavailable == other.Unavailable && c.Roots == other.Roots &&
		c.PullSecret.JSON() == other.PullSecret.JSON() &&
		c.KeyPair.Fault == other.KeyPair.Fault && c.KeyPair.Chain == other.KeyPair.Chain
}
