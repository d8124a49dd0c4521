package validation

import (
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
)

// largeBody is the size from which a direct response gets a warning.
const largeBody = 100 << 10

// GatewayWarnings says what in a valid Gateway is likely a mistake.
func GatewayWarnings(spec *networkingapi.Gateway) []diag.Diagnostic {
	var list []diag.Diagnostic
	for path, server := range items("spec.servers", spec.GetServers()) {
		tls, path := server.GetTls(), path+".tls"
		if tls.GetHttpsRedirect() && !speaks(server, httpProtocols) {
			list = append(list, diag.NoEffect(path+".httpsRedirect", "%s.httpsRedirect is for plaintext HTTP, and the "+
				"server's protocol is %s.", path, server.GetPort().GetProtocol()).
				WithRemedy("Set it on a server with protocol HTTP."))
		}
		unused := namesOfSet(append(keyFields(tls), field{"caCrl", tls.GetCaCrl() != ""})...)
		if passesThrough(tls) && len(unused) > 0 {
			list = append(list, diag.NoEffect(path+"."+unused[0], "%s has mode %s, which ends no TLS, so it does not "+
				"use %s.", path, tls.GetMode(), diag.Some(unused)).WithRemedy("Set mode to SIMPLE to end TLS here."))
		}
		if len(tls.GetTlsCertificates()) > 2 {
			list = append(list, diag.Differs(path+".tlsCertificates", "%s.tlsCertificates has more than the two "+
				"certificates that a server can use.", path).WithRemedy("Keep one for RSA and one for ECDSA."))
		}
		list = append(list, cipherWarnings(path, tls)...)
	}
	return diag.Standalone(diag.Abridge(list)...)
}

// ciphers are those of Envoy's TLS library, for TLS 1.2 and older.
var ciphers = []string{
	"ALL", "AES128-GCM-SHA256", "AES128-SHA", "AES256-GCM-SHA384", "AES256-SHA", "DES-CBC3-SHA",
	"ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES128-SHA", "ECDHE-ECDSA-AES256-GCM-SHA384",
	"ECDHE-ECDSA-AES256-SHA", "ECDHE-ECDSA-CHACHA20-POLY1305",
	"ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-AES128-SHA", "ECDHE-RSA-AES256-GCM-SHA384",
	"ECDHE-RSA-AES256-SHA", "ECDHE-RSA-CHACHA20-POLY1305",
}

func cipherWarnings(path string, tls *networkingapi.ServerTLSSettings) (list []diag.Diagnostic) {
	oldest := tls.GetMinProtocolVersion()
	if len(tls.GetCipherSuites()) == 0 &&
		(oldest == networkingapi.ServerTLSSettings_TLSV1_0 || oldest == networkingapi.ServerTLSSettings_TLSV1_1) {
		list = append(list, diag.NoEffect(path+".minProtocolVersion", "%s.minProtocolVersion is %s, but no default "+
			"cipher works below TLS 1.2.", path, oldest).WithRemedy("List the older ciphers in cipherSuites."))
	}
	var ignored []string
	seen := map[string]bool{}
	for _, name := range tls.GetCipherSuites() {
		isExpression := name == "" || checkLabel(name[:1]) != nil // Such as [A|B] or -A.
		if seen[name] || !isExpression && !slices.Contains(ciphers, name) {
			ignored = append(ignored, name)
		}
		seen[name] = true
	}
	if len(ignored) > 0 {
		list = append(list, diag.NoEffect(path+".cipherSuites", "%s.cipherSuites has entries that are unknown or "+
			"repeated: %s.", path, diag.Some(ignored)).WithRemedy("Use OpenSSL's names for the ciphers of TLS 1.2."))
	}
	return list
}

// VirtualServiceWarnings says what in a valid VirtualService is likely a mistake.
func VirtualServiceWarnings(spec *networkingapi.VirtualService) []diag.Diagnostic {
	list := gatewayNameWarnings(spec.GetGateways())
	for path, route := range items("spec.http", spec.GetHttp()) {
		if route.GetMirrorPercent() != nil { //nolint:staticcheck // It is read to warn of it.
			list = append(list, diag.New(diag.NotAsWritten, diag.Info, "%s.mirrorPercent is deprecated.", path).
				At(path+".mirrorPercent").WithRemedy("Use mirrorPercentage."))
		}
		if abort := route.GetFault().GetAbort(); abort != nil && abort.GetErrorType() == nil {
			list = append(list,
				diag.NoEffect(path+".fault.abort", "%s.fault.abort has no status, so it aborts nothing.",
					path).WithRemedy("Set httpStatus or grpcStatus."))
		}
		if size := bodySize(route.GetDirectResponse()); size > largeBody {
			list = append(list, diag.New(diag.NotAsWritten, diag.Info, "%s.directResponse.body has %d KiB, which a "+
				"proxy is sent again with each change to its routes.", path, size>>10).
				At(path+".directResponse.body").WithRemedy("Serve it from a workload."))
		}
	}
	for path, route := range items("spec.tls", spec.GetTls()) {
		for path, match := range items(path+".match", route.GetMatch()) {
			if i := slices.IndexFunc(match.GetSniHosts(), isIP); i >= 0 {
				list = append(list, diag.New(diag.NeverMatches, diag.Warning, "%s.sniHosts has the IP address %s, "+
					"and few clients send one as the server's name.", path, match.GetSniHosts()[i]).
					At(path+".sniHosts").WithRemedy("Use a DNS name, or a tcp route."))
			}
		}
	}
	return diag.Standalone(diag.Abridge(list)...)
}

func gatewayNameWarnings(names []string) (list []diag.Diagnostic) {
	for path, name := range items("spec.gateways", names) {
		if err := checkGatewayName(name); err != nil {
			list = append(list, diag.NoEffect(path, "%s: %q %v.", path, name, err).WithRemedy("Correct or remove it."))
		} else if labels := strings.Split(name, "."); len(labels) > 1 {
			list = append(list, diag.New(diag.NotAsWritten, diag.Info, "%s names a Gateway in the deprecated form %s.",
				path, name).At(path).WithRemedy("Write "+labels[1]+"/"+labels[0]+"."))
		}
	}
	return list
}
