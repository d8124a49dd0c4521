package ir

import (
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Secret names a key pair, or the certificates of some CAs, that the control plane sends to a proxy. The IR never
// holds their contents.
type Secret struct {
	// Name stays the same when the contents change, so that a renewal disturbs no connection.
	Name string
	// Either KeyPair or Roots is set.
	KeyPair model.ID
	Roots   []model.ID
}

// KeyPairIn names the certificate and key in a Secret.
func KeyPairIn(id model.ID) Secret { return Secret{Name: secretName(id), KeyPair: id} }

// RootsIn names the certificates of the CAs in some objects.
func RootsIn(ids ...model.ID) Secret {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = secretName(id) + "/ca"
	}
	return Secret{Name: strings.Join(names, ","), Roots: ids}
}

// RootsFor is [RootsIn] for the one of several objects that a Secret's name leads to. Its name does not depend on
// which.
func RootsFor(named, found model.ID) Secret {
	return Secret{Name: secretName(named) + "/cacert", Roots: []model.ID{found}}
}

func secretName(id model.ID) string {
	if id.Kind == model.KindConfigMap {
		return "configmap://" + id.Key.String()
	}
	return "kubernetes-gateway://" + id.Key.String()
}

// ServerTLS is TLS that a proxy terminates.
type ServerTLS struct {
	// With neither Certificates nor Files, the proxy shows its own certificate of the mesh.
	Certificates []Secret
	Files        []KeyFiles
	// Withheld means that the proxy is told the names of its Secrets, and not yet sent them.
	Withheld bool

	Clients ClientCheck
	// Roots or RootsFile has the CAs of clients. With neither, those are the mesh's, and a client needs an identity in
	// TrustDomains unless there are ClientNames.
	Roots              *Secret
	RootsFile, CRLFile string
	TrustDomains       []string
	// ClientNames are subject alternative names of any type, of which a client needs one. The pins are SHA-256 hashes,
	// of a key in base 64 or of a certificate in hex, of which it needs one too.
	ClientNames, KeyPins, CertificatePins []string

	// MinVersion and MaxVersion are as in crypto/tls. They are 0 for TLS 1.2 and for the latest.
	MinVersion, MaxVersion uint16
	// Ciphers is for TLS 1.2 and before. It and Curves are empty for the proxy's default.
	Ciphers, Curves []string
	// Protocols are offered by ALPN. If it is empty, a chain for HTTP offers both versions and any other nothing.
	Protocols []string
}

// KeyFiles are files in a proxy's pod.
type KeyFiles struct{ Certificate, PrivateKey string }

// Ciphers are those that Envoy has for TLS 1.2. Another name would make it refuse the whole port.
var Ciphers = strings.Fields(`
	ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
	ECDHE-ECDSA-CHACHA20-POLY1305 ECDHE-RSA-CHACHA20-POLY1305 ECDHE-ECDSA-AES128-SHA ECDHE-RSA-AES128-SHA
	ECDHE-ECDSA-AES256-SHA ECDHE-RSA-AES256-SHA AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-SHA AES256-SHA`)

// ClientCheck says what a server demands of a client's certificate.
type ClientCheck uint8

// The checks.
const (
	// NoClientCheck asks for no certificate.
	NoClientCheck ClientCheck = iota
	// ClientRequired demands a valid one.
	ClientRequired
	// ClientOptional admits a client with none, and refuses one with an invalid one.
	ClientOptional
	// ClientUnchecked asks for one, and admits every client.
	ClientUnchecked
	// ClientAny demands one, and does not check it.
	ClientAny
)

// Verifies reports whether a certificate that a client has shown is known to be valid. It is false for a nil t.
func (t *ServerTLS) Verifies() bool {
	return t != nil && (t.Clients == ClientRequired || t.Clients == ClientOptional)
}

// NeedsAgent reports whether it uses the proxy's own certificate or the mesh's CAs. It is false for a nil t.
func (t *ServerTLS) NeedsAgent() bool { return t != nil && len(t.Certificates)+len(t.Files) == 0 }

// Secrets lists those that the proxy is to be sent. It is empty for a nil t.
func (t *ServerTLS) Secrets() []Secret {
	if t == nil || t.Withheld {
		return nil
	}
	return withSecrets(t.Certificates, t.Roots)
}

// Secrets lists those that the proxy is to be sent. It is empty for a nil t.
func (t *ClientTLS) Secrets() []Secret {
	if t == nil || t.Withheld {
		return nil
	}
	return withSecrets(nil, t.CertificateSecret, t.RootsSecret)
}

func withSecrets(list []Secret, others ...*Secret) []Secret {
	list = list[:len(list):len(list)]
	for _, s := range others {
		if s != nil {
			list = append(list, *s)
		}
	}
	return list
}
