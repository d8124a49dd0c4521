package envoy

import (
	"cmp"
	"crypto/tls"

	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

var tlsVersions = map[uint16]tlsv3.TlsParameters_TlsProtocol{
	tls.VersionTLS10: tlsv3.TlsParameters_TLSv1_0, tls.VersionTLS11: tlsv3.TlsParameters_TLSv1_1,
	tls.VersionTLS12: tlsv3.TlsParameters_TLSv1_2, tls.VersionTLS13: tlsv3.TlsParameters_TLSv1_3,
}

// terminatedTLS offers protocols by ALPN, unless the settings have their own.
func terminatedTLS(from *ir.ServerTLS, protocols []string, noAgent bool) *tlsv3.DownstreamTlsContext {
	common := &tlsv3.CommonTlsContext{
		AlpnProtocols: protocols, TlsCertificateSdsSecretConfigs: xdsproto.Each(from.Certificates, sentSecret),
		TlsParams: &tlsv3.TlsParameters{
			TlsMinimumProtocolVersion: tlsVersions[cmp.Or(from.MinVersion, tls.VersionTLS12)],
			TlsMaximumProtocolVersion: tlsVersions[from.MaxVersion], CipherSuites: from.Ciphers,
			EcdhCurves: from.Curves,
		},
	}
	if len(from.Protocols) > 0 {
		common.AlpnProtocols = from.Protocols
	}
	for _, files := range from.Files {
		addKeyFiles(common, files, noAgent)
	}
	if from.NeedsAgent() {
		common.TlsCertificateSdsSecretConfigs = []*tlsv3.SdsSecretConfig{ownSecret("default")}
	}
	out := &tlsv3.DownstreamTlsContext{CommonTlsContext: common}
	if from.Clients == ir.NoClientCheck {
		return out
	}
	checkClients(common, from, noAgent)
	out.RequireClientCertificate = wrapperspb.Bool(from.Clients == ir.ClientRequired || from.Clients == ir.ClientAny)
	// A resumed session would skip the check of a certificate that has since expired or been revoked.
	out.DisableStatefulSessionResumption = true
	out.SessionTicketKeysType = &tlsv3.DownstreamTlsContext_DisableStatelessSessionResumption{
		DisableStatelessSessionResumption: true,
	}
	return out
}

func checkClients(common *tlsv3.CommonTlsContext, from *ir.ServerTLS, noAgent bool) {
	check := &tlsv3.CertificateValidationContext{
		VerifyCertificateSpki: from.KeyPins, VerifyCertificateHash: from.CertificatePins,
	}
	for _, name := range from.ClientNames {
		for _, of := range [...]ir.NameType{ir.NameDNS, ir.NameURI, ir.NameEmail, ir.NameIP} {
			check.MatchTypedSubjectAltNames = append(check.MatchTypedSubjectAltNames,
				subjectAltName(ir.SubjectAltName{Type: of, Match: ir.Exact(name)}))
		}
	}
	if from.CRLFile != "" {
		check.Crl = file(from.CRLFile)
	}
	if !from.Verifies() {
		check.TrustChainVerification = tlsv3.CertificateValidationContext_ACCEPT_UNTRUSTED
	}
	var roots *tlsv3.SdsSecretConfig
	switch {
	case from.Roots != nil:
		roots = sentSecret(*from.Roots)
	case from.RootsFile == "":
		if roots = ownSecret("ROOTCA"); len(from.ClientNames) == 0 {
			check.MatchTypedSubjectAltNames = inTrustDomains(from.TrustDomains)
		}
	case noAgent:
		check.TrustedCa = file(from.RootsFile)
		common.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: check}
		return
	default:
		roots = secret("file-root:" + from.RootsFile)
	}
	validation := trusting(roots, nil)
	validation.CombinedValidationContext.DefaultValidationContext = check
	common.ValidationContextType = validation
}
