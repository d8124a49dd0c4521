package istiogateway

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
)

// Mode is what a server does with a connection.
type Mode uint8

// The modes.
const (
	HTTP Mode = iota
	// HTTPS and TLS terminate TLS. TLS then goes by the rules under tcp.
	HTTPS
	TLS
	Passthrough
	TCP
)

// ReadsHTTP reports whether it goes by the rules under http.
func (m Mode) ReadsHTTP() bool { return m == HTTP || m == HTTPS }

// Terminates reports whether it needs a certificate.
func (m Mode) Terminates() bool { return m == HTTPS || m == TLS }

// Plain reports whether its clients speak no TLS.
func (m Mode) Plain() bool { return m == HTTP || m == TCP }

// ServerKey names a server by its place in a Gateway.
type ServerKey struct {
	Gateway model.ID
	Index   int
}

// Field is its path in the Gateway or the Ingress. All Ingresses share one server that is in none of them.
func (k ServerKey) Field() string {
	switch {
	case k.Gateway.Kind != KindIngress:
		return fmt.Sprintf("spec.servers[%d]", k.Index)
	case k.Gateway.Key.Name == "":
		return "The server for plain HTTP"
	}
	return fmt.Sprintf("spec.tls[%d]", k.Index)
}

func (k ServerKey) String() string {
	if k.Gateway == (model.ID{Kind: KindIngress}) {
		return "the server for the plain HTTP of Ingresses"
	} else if k.Gateway.Kind != virtualservice.KindGateway {
		return k.Gateway.String()
	}
	return k.Field() + " of Gateway " + k.Gateway.Key.String()
}

// Server is a valid one.
type Server struct {
	Key  ServerKey
	Mode Mode
	// Port is the one that clients use, and PortName its name.
	Port     uint16
	PortName string
	// Bind is zero for all of the pod's addresses.
	Bind  netip.Addr
	Hosts []Host
	// HasTLS means that it has the field tls, if only for Redirect.
	HasTLS, Redirect, GRPCWeb bool
	// Closed means that it keeps its hosts from other servers, and serves nothing.
	Closed bool

	tls *settingsOfTLS
}

// Host is a hostname, and the namespace whose VirtualServices may use it. That is empty for any.
type Host struct{ Namespace, Name string }

// ServerNames has its hosts in lower case, each once.
func (s *Server) ServerNames() []string {
	names := make([]string, len(s.Hosts))
	for i, host := range s.Hosts {
		names[i] = strings.ToLower(host.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// RedirectedHosts has those that redirect to HTTPS even with no VirtualService. As in Istio, one that is limited to a
// namespace does not.
func (s *Server) RedirectedHosts() (names []string) {
	for _, host := range s.Hosts {
		if s.Redirect && s.Mode.ReadsHTTP() && host.Namespace == "" {
			names = append(names, strings.ToLower(host.Name))
		}
	}
	return names
}

// parseServer returns nil for one that cannot even have a port.
func (g *Gateway) parseServer(index int, written *networkingapi.Server) *Server {
	port := written.GetPort()
	s := &Server{
		Key: ServerKey{g.ID, index}, Port: uint16(port.GetNumber()), PortName: port.GetName(),
		HasTLS: written.GetTls() != nil, Redirect: written.GetTls().GetHttpsRedirect(),
		GRPCWeb: strings.EqualFold(port.GetProtocol(), "GRPC-WEB"),
	}
	field := s.Key.Field()
	drop := func(part, format string, args ...any) *Server {
		g.Flaws = append(g.Flaws, diag.New(diag.Ignored, diag.Error, "%s serves nothing, because %s.", field,
			fmt.Sprintf(format, args...)).At(field+"."+part))
		return nil
	}
	var cause string
	if s.Mode, cause = modeOf(written); cause != "" {
		return drop("port.protocol", "%s", cause)
	}
	if bind := written.GetBind(); bind != "" {
		address, err := netip.ParseAddr(bind)
		if err != nil || address.Zone() != "" {
			drop("bind", "%.100q is not an IP address", bind)
			g.Flaws[len(g.Flaws)-1].Feature = "a Gateway's server on a Unix socket"
			return nil
		} else if !address.IsUnspecified() {
			s.Bind = address.Unmap()
		}
	}
	if port.GetNumber() == 0 || port.GetNumber() > math.MaxUint16 {
		return drop("port.number", "it has no port.number from 1 to 65535")
	}
	if s.Hosts = g.hosts(field, written.GetHosts()); len(s.Hosts) == 0 {
		return drop("hosts", "it has no valid host")
	}
	if written.GetDefaultEndpoint() != "" {
		g.unused(field+".defaultEndpoint", "no gateway reads it, in Istio either")
	}
	if port.GetTargetPort() != 0 { //nolint:staticcheck // Objects still have it.
		g.unused(field+".port.targetPort", "the gateway's Service decides the pod's port")
	}
	g.parseTLS(s, written.GetTls())
	return s
}

// modeOf has a cause if the protocol and the TLS settings do not go together.
func modeOf(written *networkingapi.Server) (_ Mode, cause string) {
	tls := written.GetTls()
	passes := tls.GetMode() == networkingapi.ServerTLSSettings_PASSTHROUGH ||
		tls.GetMode() == networkingapi.ServerTLSSettings_AUTO_PASSTHROUGH
	switch protocol := strings.ToUpper(written.GetPort().GetProtocol()); protocol {
	case "HTTP", "HTTP2", "GRPC", "GRPC-WEB", "HTTP_PROXY":
		if !passes { // Istio would serve plaintext.
			return 0, "protocol " + protocol + " has no TLS, so it cannot have tls.mode " + tls.GetMode().String()
		}
		return HTTP, ""
	case "HTTPS", "TLS", "TCP", "MONGO", "MYSQL", "REDIS":
		switch {
		case tls == nil && (protocol == "HTTPS" || protocol == "TLS"):
			return 0, "protocol " + protocol + " needs the field tls"
		case tls == nil:
			return TCP, ""
		case passes:
			return Passthrough, ""
		case protocol == "HTTPS":
			return HTTPS, ""
		}
		return TLS, ""
	default:
		return 0, fmt.Sprintf("a gateway has no protocol %.100q", protocol)
	}
}

func (g *Gateway) hosts(server string, written []string) (hosts []Host) {
	for i, text := range written {
		namespace, name, limited := strings.Cut(text, "/")
		switch {
		case !limited:
			namespace, name = "", text
		case namespace == "*":
			namespace = ""
		case namespace == ".":
			namespace = g.ID.Key.Namespace
		default:
			namespace = cmp.Or(namespace, "~") // No namespace has that name.
		}
		if virtualservice.IsHost(name) {
			hosts = append(hosts, Host{namespace, name})
		} else {
			g.unused(fmt.Sprintf("%s.hosts[%d]", server, i), fmt.Sprintf("%.300q is not a hostname", name))
		}
	}
	return hosts
}

func (g *Gateway) unused(field, cause string) {
	g.Flaws = append(g.Flaws, diag.NoEffect(field, "%s has no effect, because %s.", field, cause))
}
