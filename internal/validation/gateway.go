package validation

import (
	"errors"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// The protocols of a server, in upper case.
var (
	httpProtocols  = []string{"HTTP", "HTTP2", "HTTP_PROXY", "GRPC", "GRPC-WEB"}
	tlsProtocols   = []string{"HTTPS", "TLS"}
	otherProtocols = []string{"TCP", "UDP", "MONGO", "MYSQL", "REDIS"}
)

func speaks(server *networkingapi.Server, protocols []string) bool {
	return slices.Contains(protocols, strings.ToUpper(server.GetPort().GetProtocol()))
}

// Gateway checks Istio's Gateway. The key may be empty.
func Gateway(key model.Key, gateway *model.IstioGateway) error {
	var c checker
	if key.Name != "" {
		c.text("metadata.name", key.Name, checkLabel)
	}
	c.annotations(gateway.Meta)
	if len(gateway.Spec.GetServers()) == 0 {
		c.refuse("spec.servers", "needs at least one server")
	}
	named := map[string]string{}
	for path, server := range items("spec.servers", gateway.Spec.GetServers()) {
		c.server(path, server)
		if name := server.GetPort().GetName(); named[name] == "" {
			named[name] = path
		} else if name != "" {
			c.refuse(path+".port.name", "%q is also the name in %s", name, named[name])
		}
	}
	return c.err()
}

func (c *checker) server(path string, server *networkingapi.Server) {
	if len(server.GetHosts()) == 0 {
		c.refuse(path+".hosts", "needs at least one host")
	}
	c.texts(path+".hosts", server.GetHosts(), checkServerHost)
	c.address(path, server)
	tls := server.GetTls()
	switch {
	case tls == nil && speaks(server, tlsProtocols):
		c.refuse(path+".tls", "is required with protocol %s", server.GetPort().GetProtocol())
	case tls == nil:
	case speaks(server, otherProtocols):
		c.refuse(path+".tls", "cannot be set with protocol %s; use protocol TLS", server.GetPort().GetProtocol())
	case speaks(server, httpProtocols):
		// The default mode is PASSTHROUGH, which is what a server with httpsRedirect alone has.
		c.none(path+".tls", "on a plaintext port; use protocol HTTPS", field{"mode", !passesThrough(tls)},
			field{"serverCertificate", tls.GetServerCertificate() != ""},
			field{"privateKey", tls.GetPrivateKey() != ""},
			field{"caCertificates", tls.GetCaCertificates() != ""})
		c.oneKeySource(path+".tls", tls)
	default:
		c.serverTLS(path+".tls", tls)
	}
}

// checkServerHost checks [NAMESPACE/]HOST.
func checkServerHost(text string) error {
	host := text
	if namespace, rest, has := strings.Cut(text, "/"); has {
		if host = rest; namespace != "*" && namespace != "." && checkLabel(namespace) != nil {
			return errors.New(`has a namespace that is not "*", "." or a DNS label`)
		}
	}
	switch {
	case host == "*":
		return nil
	case !strings.Contains(host, "."):
		return errors.New("is not a fully qualified name")
	case strings.Contains(host, "*") && !strings.HasPrefix(host, "*."):
		return errors.New("has a wildcard that is not the whole first label")
	case isIP(host):
		return nil
	}
	return checkHost(host)
}

// address checks a server's port and bind.
func (c *checker) address(path string, server *networkingapi.Server) {
	port := server.GetPort()
	if port == nil {
		c.refuse(path+".port", "is required")
		return
	}
	if port.GetName() == "" {
		c.refuse(path+".port.name", "is required")
	}
	if !speaks(server, slices.Concat(httpProtocols, tlsProtocols, otherProtocols)) {
		c.refuse(path+".port.protocol", "%q is not HTTP, HTTPS, HTTP2, GRPC, GRPC-WEB, TLS, TCP, MONGO, MYSQL or REDIS",
			port.GetProtocol())
	}
	if port.GetTargetPort() != 0 { //nolint:staticcheck // It is read to refuse it.
		c.refuse(path+".port.targetPort", "cannot be set; the gateway's Service gives the target port")
	}
	socket, isSocket := strings.CutPrefix(server.GetBind(), "unix://")
	if !isSocket {
		c.port(path+".port.number", port.GetNumber())
		if server.GetBind() != "" && !isIP(server.GetBind()) {
			c.refuse(path+".bind", "%q is not an IP address or a Unix socket", server.GetBind())
		}
		return
	}
	if port.GetNumber() != 0 {
		c.refuse(path+".port.number", "must be 0 with a Unix socket")
	}
	if !strings.HasPrefix(socket, "@") && (!strings.HasPrefix(socket, "/") || strings.HasSuffix(socket, "/")) {
		c.refuse(path+".bind", "%q is not unix:///PATH or unix://@NAME", server.GetBind())
	}
}

func passesThrough(tls *networkingapi.ServerTLSSettings) bool {
	return tls.GetMode() == networkingapi.ServerTLSSettings_PASSTHROUGH ||
		tls.GetMode() == networkingapi.ServerTLSSettings_AUTO_PASSTHROUGH
}

// keyFields are those that say where a server's certificates are.
func keyFields(tls *networkingapi.ServerTLSSettings) []field {
	return []field{
		{"credentialName", tls.GetCredentialName() != ""}, {"credentialNames", len(tls.GetCredentialNames()) > 0},
		{"serverCertificate", tls.GetServerCertificate() != ""}, {"privateKey", tls.GetPrivateKey() != ""},
		{"caCertificates", tls.GetCaCertificates() != ""}, {"tlsCertificates", len(tls.GetTlsCertificates()) > 0},
	}
}

func (c *checker) oneKeySource(path string, tls *networkingapi.ServerTLSSettings) {
	c.atMostOne(path, field{"credentialName", tls.GetCredentialName() != ""},
		field{"credentialNames", len(tls.GetCredentialNames()) > 0},
		field{"serverCertificate", tls.GetServerCertificate() != "" && tls.GetPrivateKey() != ""},
		field{"tlsCertificates", len(tls.GetTlsCertificates()) > 0})
	if passesThrough(tls) && tls.GetCredentialName() != "" {
		c.none(path, "with credentialName; put the list in the Secret", field{"caCrl", tls.GetCaCrl() != ""})
	}
}

func (c *checker) serverTLS(path string, tls *networkingapi.ServerTLSSettings) {
	if tls.GetMode() == networkingapi.ServerTLSSettings_ISTIO_MUTUAL {
		c.none(path, "in mode ISTIO_MUTUAL, which uses the mesh's certificates", keyFields(tls)...)
		return
	}
	c.oneKeySource(path, tls)
	if passesThrough(tls) || tls.GetCredentialName() != "" || len(tls.GetCredentialNames()) > 0 {
		return
	}
	if tls.GetMode() == networkingapi.ServerTLSSettings_SIMPLE {
		c.none(path, "in mode SIMPLE, which checks no client", field{"caCrl", tls.GetCaCrl() != ""})
	} else if tls.GetCaCertificates() == "" {
		c.refuse(path+".caCertificates", "is required in mode %s without credentialName", tls.GetMode())
	}
	if len(tls.GetTlsCertificates()) == 0 && (tls.GetServerCertificate() == "" || tls.GetPrivateKey() == "") {
		c.refuse(path, "mode %s needs credentialName, or both serverCertificate and privateKey", tls.GetMode())
	}
	for path, pair := range items(path+".tlsCertificates", tls.GetTlsCertificates()) {
		if pair.GetServerCertificate() == "" || pair.GetPrivateKey() == "" {
			c.refuse(path, "needs both serverCertificate and privateKey")
		}
	}
}
