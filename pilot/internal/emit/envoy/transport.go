package envoy

import (
	"cmp"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	internalv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/internal_upstream/v3"
	proxyprotocolv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/proxy_protocol/v3"
	rawv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/raw_buffer/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

func orPlain(inner *corev3.TransportSocket) *corev3.TransportSocket {
	return cmp.Or(inner, xdsproto.Socket("raw_buffer", &rawv3.RawBuffer{}))
}

// internalSocket hands an endpoint's metadata to the listener that it leads to. For another endpoint it is inner.
func internalSocket(inner *corev3.TransportSocket) *corev3.TransportSocket {
	return xdsproto.Socket("internal_upstream", &internalv3.InternalUpstreamTransport{
		TransportSocket: orPlain(inner),
		PassthroughMetadata: []*internalv3.InternalUpstreamTransport_MetadataValueSource{{
			Name: endpointMetadata, Kind: &metadatav3.MetadataKind{
				Kind: &metadatav3.MetadataKind_Host_{Host: &metadatav3.MetadataKind_Host{}},
			},
		}},
	})
}

// secret names one that pilot-agent serves. It has the pod's own, and reads files.
func secret(name string) *tlsv3.SdsSecretConfig {
	return &tlsv3.SdsSecretConfig{Name: name, SdsConfig: &corev3.ConfigSource{
		ResourceApiVersion: corev3.ApiVersion_V3,
		ConfigSourceSpecifier: &corev3.ConfigSource_ApiConfigSource{ApiConfigSource: &corev3.ApiConfigSource{
			ApiType: corev3.ApiConfigSource_GRPC, TransportApiVersion: corev3.ApiVersion_V3,
			SetNodeOnFirstMessageOnly: true,
			GrpcServices: []*corev3.GrpcService{{
				TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
					EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: "sds-grpc"},
				},
			}},
		}},
	}}
}

// ownSecret is one that Envoy cannot be ready without.
func ownSecret(name string) *tlsv3.SdsSecretConfig {
	s := secret(name)
	s.SdsConfig.InitialFetchTimeout = unlimited()
	return s
}

func trusting(
	roots *tlsv3.SdsSecretConfig, names []*tlsv3.SubjectAltNameMatcher,
) *tlsv3.CommonTlsContext_CombinedValidationContext {
	return &tlsv3.CommonTlsContext_CombinedValidationContext{
		CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
			DefaultValidationContext:         &tlsv3.CertificateValidationContext{MatchTypedSubjectAltNames: names},
			ValidationContextSdsSecretConfig: roots,
		},
	}
}

func inTrustDomains(domains []string) []*tlsv3.SubjectAltNameMatcher {
	return xdsproto.Each(domains, func(domain string) *tlsv3.SubjectAltNameMatcher {
		return subjectAltName(ir.SubjectAltName{Type: ir.NameURI, Match: ir.Prefix(identity.Scheme + domain + "/")})
	})
}

// meshTLS is for either end of a tunnel.
func meshTLS(domains []string) *tlsv3.CommonTlsContext {
	return &tlsv3.CommonTlsContext{
		TlsParams: &tlsv3.TlsParameters{
			TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_3,
			TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3,
		},
		AlpnProtocols: []string{"h2"}, TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{ownSecret("default")},
		ValidationContextType: trusting(ownSecret("ROOTCA"), inTrustDomains(domains)),
	}
}

// transport has a cluster's layers: the way to a tunnel, a PROXY header, and TLS.
func transport(c ir.Cluster) (socket *corev3.TransportSocket) {
	if c.TLS != nil {
		socket = xdsproto.TLS(originatedTLS(c.TLS, c.NoAgent))
	}
	if c.ProxyProtocol != 0 {
		header := &corev3.ProxyProtocolConfig{Version: corev3.ProxyProtocolConfig_V1}
		if c.ProxyProtocol == 2 {
			header.Version = corev3.ProxyProtocolConfig_V2
		}
		settings := &proxyprotocolv3.ProxyProtocolUpstreamTransport{Config: header, TransportSocket: orPlain(socket)}
		socket = xdsproto.Socket("upstream_proxy_protocol", settings)
	}
	if _, mayTunnel := c.Discovery.(ir.Listed); mayTunnel && !c.NoAgent {
		return internalSocket(socket)
	}
	return socket
}

func namesFromRequest(tls *ir.ClientTLS) *corev3.UpstreamHttpProtocolOptions {
	if tls == nil || !tls.SNIFromHost {
		return nil
	}
	return &corev3.UpstreamHttpProtocolOptions{AutoSni: true, AutoSanValidation: tls.VerifyHost}
}

// systemRoots is where Debian, Ubuntu and Alpine keep the public CAs. pilot-agent looks for them itself.
const systemRoots = "/etc/ssl/certs/ca-certificates.crt"

func file(name string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: name}}
}

// addKeyFiles has pilot-agent read the files, and follow their changes. With no agent, Envoy reads them once.
func addKeyFiles(common *tlsv3.CommonTlsContext, files ir.KeyFiles, noAgent bool) {
	if noAgent {
		common.TlsCertificates = append(common.TlsCertificates,
			&tlsv3.TlsCertificate{CertificateChain: file(files.Certificate), PrivateKey: file(files.PrivateKey)})
	} else {
		common.TlsCertificateSdsSecretConfigs = append(common.TlsCertificateSdsSecretConfigs,
			secret("file-cert:"+files.Certificate+"~"+files.PrivateKey))
	}
}

func originatedTLS(tls *ir.ClientTLS, noAgent bool) *tlsv3.UpstreamTlsContext {
	common := &tlsv3.CommonTlsContext{TlsParams: &tlsv3.TlsParameters{
		TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_2, TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3,
	}}
	switch {
	case tls.CertificateSecret != nil:
		common.TlsCertificateSdsSecretConfigs = []*tlsv3.SdsSecretConfig{sentSecret(*tls.CertificateSecret)}
	case tls.Certificate != "":
		addKeyFiles(common, ir.KeyFiles{Certificate: tls.Certificate, PrivateKey: tls.PrivateKey}, noAgent)
	}
	switch names := xdsproto.Each(tls.Names, subjectAltName); {
	case tls.SkipVerify:
	case tls.RootsSecret != nil:
		common.ValidationContextType = trusting(sentSecret(*tls.RootsSecret), names)
	case noAgent:
		common.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContext{
			ValidationContext: &tlsv3.CertificateValidationContext{
				TrustedCa: file(cmp.Or(tls.Roots, systemRoots)), MatchTypedSubjectAltNames: names,
			},
		}
	default:
		common.ValidationContextType = trusting(secret("file-root:"+cmp.Or(tls.Roots, "system")), names)
	}
	return &tlsv3.UpstreamTlsContext{CommonTlsContext: common, Sni: tls.SNI}
}

var nameTypes = map[ir.NameType]tlsv3.SubjectAltNameMatcher_SanType{
	ir.NameDNS: tlsv3.SubjectAltNameMatcher_DNS, ir.NameIP: tlsv3.SubjectAltNameMatcher_IP_ADDRESS,
	ir.NameURI: tlsv3.SubjectAltNameMatcher_URI, ir.NameEmail: tlsv3.SubjectAltNameMatcher_EMAIL,
}

func subjectAltName(name ir.SubjectAltName) *tlsv3.SubjectAltNameMatcher {
	return &tlsv3.SubjectAltNameMatcher{SanType: nameTypes[name.Type], Matcher: xdsproto.StringMatch(name.Match)}
}
