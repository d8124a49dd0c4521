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
	// Certificates is empty if the proxy shows its own certificate of the mesh.
	Certificates []Secret
	Clients      ClientCheck
	// Roots are the CAs of clients. If it is nil and clients are checked, they need an identity in TrustDomains.
	Roots        *Secret
	TrustDomains []string
	// Ciphers is for TLS 1.2. It is empty for the proxy's default.
	Ciphers []string
}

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
)

// Verifies reports whether a certificate that a client has shown is known to be valid. It is false for a nil t.
func (t *ServerTLS) Verifies() bool {
	return t != nil && (t.Clients == ClientRequired || t.Clients == ClientOptional)
}

// Secrets lists those that it names. It is empty for a nil t.
func (t *ServerTLS) Secrets() []Secret {
	if t == nil {
		return nil
	}
	return withSecrets(t.Certificates, t.Roots)
}

// Secrets lists those that it names. It is empty for a nil t.
func (t *ClientTLS) Secrets() []Secret {
	if t == nil {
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
