package istioapi

import (
	"cmp"
	"net/netip"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
)

// NeedsTunnel reports that a policy lets nothing be sent in plaintext.
func NeedsTunnel(policy *networkingapi.TrafficPolicy) bool {
	return policy.GetTls().GetMode() == networkingapi.ClientTLSSettings_ISTIO_MUTUAL
}

// ShowsCertificate reports whether a policy has the proxy show a client certificate.
func ShowsCertificate(policy *networkingapi.TrafficPolicy) bool {
	return policy.GetTls().GetMode() == networkingapi.ClientTLSSettings_MUTUAL
}

// ClientTLS returns the TLS that a policy has a proxy originate to a host. It is nil for none, and for ISTIO_MUTUAL,
// which the tunnel already is. EntryNames are the subjectAltNames of the host's ServiceEntry.
//
// Unless the policy says not to, the server's certificate is checked: against the policy's subjectAltNames, or else
// the entry's, or else the name that was asked for.
func ClientTLS(policy *networkingapi.TrafficPolicy, hostname string, entryNames []string) *ir.ClientTLS {
	settings := policy.GetTls()
	if settings.GetMode() != networkingapi.ClientTLSSettings_SIMPLE && !ShowsCertificate(policy) {
		return nil
	}
	out := VerifiedTLS(cmp.Or(settings.GetSni(), hostname))
	out.SkipVerify, out.Roots = settings.GetInsecureSkipVerify().GetValue(), settings.GetCaCertificates()
	if ShowsCertificate(policy) {
		out.Certificate, out.PrivateKey = settings.GetClientCertificate(), settings.GetPrivateKey()
	}
	listed := settings.GetSubjectAltNames()
	if len(listed) == 0 {
		listed = entryNames
	}
	if len(listed) > 0 {
		out.Names = make([]ir.SubjectAltName, len(listed))
		for i, name := range listed {
			out.Names[i] = exactName(name)
		}
	}
	out.SNIFromHost = entries.IsWildcard(hostname) && settings.GetSni() == ""
	out.VerifyHost = out.SNIFromHost && len(listed) == 0 && !out.SkipVerify
	return out
}

// VerifiedTLS asks for a server by name, and checks its certificate against that name and the system's roots.
func VerifiedTLS(name string) *ir.ClientTLS {
	expected := exactName(name)
	out := &ir.ClientTLS{}
	if entries.IsWildcard(name) {
		expected.Match = endsWith(name[1:])
	} else if expected.Type != ir.NameIP {
		out.SNI = name
	}
	out.Names = []ir.SubjectAltName{expected}
	return out
}

// exactName tells the type of a subject alternative name from its form. As in Istio, *.example.com is no pattern: it
// asks for a wildcard certificate.
func exactName(name string) ir.SubjectAltName {
	out := ir.SubjectAltName{Type: ir.NameDNS, Match: ir.Exact(name)}
	switch _, err := netip.ParseAddr(name); {
	case err == nil:
		out.Type = ir.NameIP
	case strings.Contains(name, ":"):
		out.Type = ir.NameURI
	case strings.Contains(name, "@"):
		out.Type = ir.NameEmail
	}
	return out
}

// ProxyProtocol returns the version of the PROXY protocol header that a policy asks for, or 0.
func ProxyProtocol(policy *networkingapi.TrafficPolicy) int {
	switch header := policy.GetProxyProtocol(); {
	case header == nil:
		return 0
	case header.GetVersion() == networkingapi.TrafficPolicy_ProxyProtocol_V2:
		return 2
	}
	return 1
}
