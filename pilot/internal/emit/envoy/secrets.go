package envoy

import (
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// KeyPair writes a certificate with its key.
func KeyPair(name string, pair model.KeyPair) *resource.Resource {
	return resource.NewSecret(name, &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{
		TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: inline(pair.Chain), PrivateKey: inline(pair.Key.PEM())},
	}}, pair.Chain)
}

// Roots writes the certificates of some CAs, with their revocation lists.
func Roots(name string, all []model.Roots) *resource.Resource {
	var certificates, lists string
	for _, roots := range all {
		certificates, lists = certificates+roots.Certificates, lists+roots.CRLs
	}
	context := &tlsv3.CertificateValidationContext{TrustedCa: inline(certificates)}
	if lists != "" {
		context.Crl = inline(lists)
	}
	return encode(&tlsv3.Secret{Name: name, Type: &tlsv3.Secret_ValidationContext{ValidationContext: context}})
}

// sentSecret names one that the control plane sends. Envoy waits 15 s for it, and then refuses the connections that
// need it and serves the rest.
func sentSecret(s ir.Secret) *tlsv3.SdsSecretConfig {
	return &tlsv3.SdsSecretConfig{Name: s.Name, SdsConfig: xdsproto.OverADS()}
}
