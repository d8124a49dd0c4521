package istiogateway

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// settingsOfTLS is how a server terminates TLS, apart from what depends on its proxy.
type settingsOfTLS struct {
	ir.ServerTLS
	// keyPairs and roots are credentials' names, as they were written.
	keyPairs []string
	roots    string
	// ofMesh marks mode ISTIO_MUTUAL.
	ofMesh bool
}

// tlsParser reads the field tls of one server.
type tlsParser struct {
	gateway *Gateway
	server  *Server
	written *networkingapi.ServerTLSSettings
	out     *settingsOfTLS
}

func (p tlsParser) field(name string) string { return p.server.Key.Field() + ".tls." + name }

func (p tlsParser) unused(name string, set bool, cause string) {
	if set {
		p.gateway.unused(p.field(name), cause)
	}
}

func (p tlsParser) close(name, cause string) *diag.Diagnostic {
	p.server.Closed = true
	p.gateway.Flaws = append(p.gateway.Flaws, diag.New(diag.NotAsWritten, diag.Error,
		"%s refuses every connection, because %s.", p.server.Key.Field(), cause).At(p.field(name)))
	return &p.gateway.Flaws[len(p.gateway.Flaws)-1]
}

func (g *Gateway) parseTLS(s *Server, written *networkingapi.ServerTLSSettings) {
	p := tlsParser{g, s, written, &settingsOfTLS{}}
	p.unused("httpsRedirect", s.Redirect && !s.Mode.ReadsHTTP(), "the server reads no HTTP")
	if written.GetMode() == networkingapi.ServerTLSSettings_AUTO_PASSTHROUGH && s.Mode == Passthrough {
		p.close("mode", "Mizzen does not implement AUTO_PASSTHROUGH, which only sidecars in other networks use").
			Feature = "a Gateway with TLS mode AUTO_PASSTHROUGH"
	}
	if !s.Mode.Terminates() {
		const cause = "the server does not terminate TLS"
		before := len(g.Flaws)
		p.unused("credentialName", written.GetCredentialName() != "" || len(written.GetCredentialNames()) > 0, cause)
		p.unused("serverCertificate", written.GetServerCertificate() != "", cause)
		for i := before; i < len(g.Flaws); i++ {
			g.Flaws[i].Remedy = "Use protocol HTTPS or TLS, and set tls.mode to SIMPLE. The default is PASSTHROUGH."
		}
		return
	}
	s.tls = p.out
	p.readCertificates()
	p.readClientCheck()
	p.readParameters()
}

// maxCertificates is as many as a listener of the Gateway API can have. Istio's webhook allows two.
const maxCertificates = 64

func (p tlsParser) readCertificates() {
	written, out := p.written, p.out
	if out.keyPairs = written.GetCredentialNames(); len(out.keyPairs) > 0 {
		p.unused("credentialName", written.GetCredentialName() != "", "credentialNames goes before it")
	} else if name := written.GetCredentialName(); name != "" {
		out.keyPairs = []string{name}
	}
	files := written.GetTlsCertificates()
	if len(out.keyPairs) > maxCertificates || len(files) > maxCertificates {
		p.close("credentialNames", fmt.Sprintf("it has more than %d certificates", maxCertificates))
	}
	if len(files) == 0 && written.GetServerCertificate()+written.GetPrivateKey() != "" {
		files = []*networkingapi.ServerTLSSettings_TLSCertificate{
			{ServerCertificate: written.GetServerCertificate(), PrivateKey: written.GetPrivateKey()},
		}
	}
	switch out.ofMesh = written.GetMode() == networkingapi.ServerTLSSettings_ISTIO_MUTUAL; {
	case out.ofMesh:
		p.unused("credentialName", len(out.keyPairs) > 0, "the proxy shows its own certificate in mode ISTIO_MUTUAL")
		p.unused("serverCertificate", len(files) > 0, "the proxy shows its own certificate in mode ISTIO_MUTUAL")
		out.keyPairs = nil
	case len(out.keyPairs) > 0:
		p.unused("serverCertificate", len(files) > 0, "credentialName goes before it")
	case len(files) == 0:
		p.close("credentialName", "it has neither credentialName nor serverCertificate")
	default:
		for _, pair := range files {
			out.Files = append(out.Files, ir.KeyFiles{
				Certificate: p.file("serverCertificate", pair.GetServerCertificate()),
				PrivateKey:  p.file("privateKey", pair.GetPrivateKey()),
			})
		}
	}
}

// special matches the files that may never end, and the character that parts two files in a name for pilot-agent.
var special = regexp.MustCompile(`^(?:/|(?:\.\./)+)(?:dev|proc|sys)/|[~\x00-\x1f]`)

func (p tlsParser) file(field, name string) string {
	if name == "" || special.MatchString(path.Clean(name)) {
		p.close(field, fmt.Sprintf("%s is %.300q, and not the name of an ordinary file", field, name))
	}
	return name
}

func (p tlsParser) readClientCheck() {
	written, out := p.written, p.out
	skips := written.GetInsecureSkipVerify().GetValue()
	switch mode := written.GetMode(); {
	case mode == networkingapi.ServerTLSSettings_SIMPLE:
		const cause = "mode SIMPLE asks for no client certificate"
		if len(written.GetSubjectAltNames()) > 0 {
			p.close("subjectAltNames", "it has subjectAltNames, and "+cause).Remedy = "Use mode MUTUAL, or remove them."
		}
		p.unused("verifyCertificateSpki", len(written.GetVerifyCertificateSpki()) > 0, cause)
		p.unused("verifyCertificateHash", len(written.GetVerifyCertificateHash()) > 0, cause)
		p.unused("caCertificates", written.GetCaCertificates()+written.GetCaCrl() != "", cause)
		p.unused("caCertCredentialName", written.GetCaCertCredentialName() != "", cause)
		return
	case mode == networkingapi.ServerTLSSettings_OPTIONAL_MUTUAL && skips:
		out.Clients = ir.ClientUnchecked
	case mode == networkingapi.ServerTLSSettings_OPTIONAL_MUTUAL:
		out.Clients = ir.ClientOptional
	case skips:
		out.Clients = ir.ClientAny
	default:
		out.Clients = ir.ClientRequired
	}
	out.ClientNames = slices.DeleteFunc(slices.Clone(written.GetSubjectAltNames()), func(s string) bool {
		return s == ""
	})
	if len(out.ClientNames) < len(written.GetSubjectAltNames()) {
		p.close("subjectAltNames", "one of its subjectAltNames is empty")
	}
	p.unused("subjectAltNames", skips && len(out.ClientNames) > 0, "insecureSkipVerify admits any certificate")
	p.readPins()
	p.unused("verifyCertificateHash", skips && len(out.CertificatePins) > 0,
		"insecureSkipVerify admits any certificate")
	p.unused("verifyCertificateSpki", skips && len(out.KeyPins) > 0, "insecureSkipVerify admits any certificate")
	switch out.roots = written.GetCaCertCredentialName(); {
	case out.ofMesh:
		p.unused("caCertCredentialName", out.roots != "", "mode ISTIO_MUTUAL trusts the mesh's CAs")
		out.roots = ""
	case len(out.keyPairs) > 0 || out.roots != "":
		p.unused("caCertificates", written.GetCaCertificates() != "", "the CAs come from a credential")
	default:
		out.RootsFile = p.file("caCertificates", written.GetCaCertificates())
	}
	if crl := written.GetCaCrl(); crl != "" && len(out.keyPairs) > 0 {
		p.close("caCrl", "caCrl cannot go with credentialName").Remedy = "Put the list in the Secret, as ca.crl."
	} else if crl != "" {
		out.CRLFile = p.file("caCrl", crl)
	}
}

func (p tlsParser) readPins() {
	p.out.KeyPins, p.out.CertificatePins = p.written.GetVerifyCertificateSpki(), p.written.GetVerifyCertificateHash()
	for _, pin := range p.out.KeyPins {
		if hash, err := base64.StdEncoding.Strict().DecodeString(pin); err != nil || len(hash) != sha256.Size ||
			len(pin) != base64.StdEncoding.EncodedLen(sha256.Size) {
			p.close("verifyCertificateSpki", fmt.Sprintf("%.100q is not a SHA-256 hash in base 64", pin))
		}
	}
	for _, pin := range p.out.CertificatePins {
		if hash, err := hex.DecodeString(strings.ReplaceAll(pin, ":", "")); err != nil || len(hash) != sha256.Size ||
			len(pin) != 2*sha256.Size && len(pin) != 3*sha256.Size-1 {
			p.close("verifyCertificateHash", fmt.Sprintf("%.100q is not a SHA-256 hash in hex", pin))
		}
	}
}

var versions = map[networkingapi.ServerTLSSettings_TLSProtocol]uint16{
	networkingapi.ServerTLSSettings_TLSV1_0: tls.VersionTLS10,
	networkingapi.ServerTLSSettings_TLSV1_1: tls.VersionTLS11,
	networkingapi.ServerTLSSettings_TLSV1_2: tls.VersionTLS12,
	networkingapi.ServerTLSSettings_TLSV1_3: tls.VersionTLS13,
}

// maxProtocols keeps their list within what fits in a handshake.
const maxProtocols = 64

// knownCurves are those that Envoy has. Another name would make it refuse the whole port.
var knownCurves = []string{"X25519MLKEM768", "X25519", "P-256", "P-384", "P-521"}

func (p tlsParser) readParameters() {
	written, out := p.written, p.out
	out.MinVersion, out.MaxVersion = versions[written.GetMinProtocolVersion()],
		versions[written.GetMaxProtocolVersion()]
	if least := out.MinVersion; out.MaxVersion != 0 && (out.MaxVersion < least || least == 0 &&
		out.MaxVersion < tls.VersionTLS12) {
		p.close("maxProtocolVersion", "maxProtocolVersion is below minProtocolVersion, which is TLSV1_2 by default")
	}
	for _, curve := range written.GetEcdhCurves() {
		if !slices.Contains(knownCurves, curve) {
			p.unknown("ecdhCurves", curve)
		} else if !slices.Contains(out.Curves, curve) {
			out.Curves = append(out.Curves, curve)
		}
	}
	for _, entry := range written.GetCipherSuites() {
		p.addCiphers(entry)
	}
	// Istio offers these on a server for TCP too, and gRPC's clients will not do without h2.
	out.Protocols = []string{"h2", "http/1.1"}
	if own := written.GetAlpnProtocols(); len(own) > 0 {
		out.Protocols = own
	}
	if len(out.Protocols) > maxProtocols {
		p.close("alpnProtocols", fmt.Sprintf("it has more than %d alpnProtocols", maxProtocols))
	}
	for _, name := range out.Protocols {
		if name == "" || len(name) > 255 || strings.Contains(name, ",") {
			p.close("alpnProtocols", fmt.Sprintf("%.100q is not the name of a protocol", name))
		}
	}
}

// addCiphers takes one entry of OpenSSL's list: a name, ALL or [A|B], which ! or - takes out.
func (p tlsParser) addCiphers(entry string) {
	names := strings.Split(strings.Trim(entry, "!+-[]"), "|")
	if names[0] == "ALL" {
		names = ir.Ciphers
	}
	for _, name := range names {
		switch {
		case !slices.Contains(ir.Ciphers, name):
			p.unknown("cipherSuites", name)
		case entry[0] == '!' || entry[0] == '-':
			p.out.Ciphers = slices.DeleteFunc(p.out.Ciphers, func(other string) bool { return other == name })
		case entry[0] != '+' && !slices.Contains(p.out.Ciphers, name):
			p.out.Ciphers = append(p.out.Ciphers, name)
		}
	}
}

func (p tlsParser) unknown(list, name string) {
	field := p.field(list)
	p.gateway.Flaws = append(p.gateway.Flaws, diag.NoEffect(field, "%s: %.100q is left out, because Envoy has no such "+
		"choice. If none is left, Envoy's defaults apply.", field, name))
}
