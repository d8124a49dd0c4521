package reach

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	spiffe "github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file has the certificates in a TLS handshake with an ingress gateway.

const flagClientCertificate = "--client-cert"

func sendsCertificate() *cond {
	return maybe(topic{name: "a valid client certificate", flag: flagClientCertificate}, isSent, "")
}

// showsCertificate says whether the gateway accepts the client's. One that is shown is taken to be valid.
func (r request) showsCertificate(tls *ir.ServerTLS) decision {
	if tls == nil || tls.Clients == ir.NoClientCheck || tls.Clients == ir.ClientUnchecked {
		return decision{ok: yes}
	}
	shown, fits := known(r.certificate != report.NoCertificate), decision{ok: yes}
	if r.certificate == "" {
		shown = sendsCertificate()
	}
	if tls.Verifies() {
		fits = r.certificateFits(tls)
	}
	switch {
	case tls.Clients == ir.ClientOptional && !narrowsClients(tls):
		fits.ok = or(not(shown), fits.ok)
	case shown == no, shown != yes && fits.ok == yes:
		return because(shown, "the listener requires a client certificate")
	default:
		fits.ok = and(shown, fits.ok)
	}
	return fits
}

// narrowsClients reports whether names or pins limit the certificates. Envoy then demands one, even if it is optional.
func narrowsClients(tls *ir.ServerTLS) bool {
	return len(tls.ClientNames)+len(tls.KeyPins)+len(tls.CertificatePins) > 0
}

var theClientName = topic{name: "the name in the client certificate", flag: flagClientCertificate, single: true}

// certificateFits is for a client that shows a valid one.
func (r request) certificateFits(tls *ir.ServerTLS) decision {
	d := decision{ok: yes}
	inDomain := func(domain string) bool { return strings.HasPrefix(r.certificate, spiffe.Scheme+domain+"/") }
	switch {
	case len(tls.ClientNames) > 0:
		d = because(anyOf(tls.ClientNames, func(name string) *cond {
			if r.certificate == "" {
				return theClientName.matching(ir.Exact(name))
			}
			return known(name == r.certificate || coversName(r.certificate, name))
		}), "the listener requires a client certificate for one of its subjectAltNames (%s)",
			enumerate(tls.ClientNames))
	case tls.Roots == nil && tls.RootsFile == "" && r.certificate != "":
		d = because(known(slices.ContainsFunc(tls.TrustDomains, inDomain)),
			"the listener requires a client certificate of trust domain %s", enumerate(tls.TrustDomains))
	}
	if len(tls.KeyPins)+len(tls.CertificatePins) == 0 || d.ok == no {
		return d
	}
	return d.and(because(maybe(topic{
		name: "the client certificate", hint: "can-reach reads no client certificate, so it cannot compare a hash.",
	}, verb{"has", "does not have"}, "a hash that the listener pins"), "the listener pins client certificates"))
}

// coversName reports whether a DNS name in a certificate is for a host.
func coversName(name, host string) bool {
	_, parent, _ := strings.Cut(host, ".")
	return strings.EqualFold(name, host) || strings.EqualFold(name, "*."+parent)
}

// agreesOnVersion takes a client to speak TLS 1.2 and 1.3.
func agreesOnVersion(server *ir.ServerTLS) decision {
	switch {
	case server == nil:
	case server.MaxVersion != 0 && server.MaxVersion < tls.VersionTLS12:
		old := tls.VersionName(server.MaxVersion) + " or earlier"
		return because(maybe(topic{name: "the client"}, verb{"speaks", "does not speak"}, old),
			"the listener speaks only %s", old)
	case server.MinVersion == tls.VersionTLS13:
		return decision{
			ok: yes, notes: []string{"The listener requires TLS 1.3, which the client is assumed to speak."},
		}
	}
	return decision{ok: yes}
}

// assumptions notes what could not be checked of the gateway's rights and of its clients' CAs.
func (g *Ingress) assumptions(port *edgePort, tls *ir.ServerTLS) decision {
	d := decision{ok: yes}
	if tls != nil && port.hasServers && len(tls.Certificates) > 0 {
		d.notes = append(d.notes, "The gateway is sent its certificates only if its service account may list the "+
			"Secrets of its namespace. That is assumed.")
	}
	if tls.Verifies() && tls.RootsFile != "" {
		d.notes = append(d.notes, "The gateway's file "+tls.RootsFile+" is assumed to hold a valid CA for clients.")
	}
	if !tls.Verifies() || tls.Roots == nil {
		return d
	}
	for _, id := range tls.Roots.Roots {
		if !g.Roots[id] {
			d.notes = append(d.notes, id.String()+" was not read, so it is assumed to hold a valid CA for clients.")
		}
	}
	return d
}

func (p passage) hasClientName(m ir.StringMatch) *cond {
	switch name := p.request.certificate; name {
	case report.NoCertificate:
		return no
	case "":
		return and(sendsCertificate(), theClientName.matching(m))
	default:
		return known(p.matches(m, name))
	}
}

// trustsCertificate says whether a client goes on with the certificate that the gateway shows. Which CAs the client
// trusts is not known, so only the names and the end of the certificate count.
func (a attempt) trustsCertificate(g *Ingress, tls *ir.ServerTLS) decision {
	name := a.request.serverName
	if tls == nil || name == nil || *name == "" {
		return decision{ok: yes}
	}
	covers := func(host string) bool { return coversName(host, *name) }
	fault := "the gateway shows its certificate of the mesh, which has no hostname"
	var unread model.ID
	for _, secret := range slices.Backward(tls.Certificates) {
		switch c, read := g.Certificates[secret.KeyPair]; {
		case !read:
			unread = secret.KeyPair
		case !slices.ContainsFunc(c.Hostnames, covers):
			fault = fmt.Sprintf("the certificate in %s is not for %s", secret.KeyPair, *name)
		case c.Expired:
			fault = fmt.Sprintf("the certificate in %s has expired", secret.KeyPair)
		default:
			return decision{ok: yes}
		}
	}
	switch {
	case unread != model.ID{}:
		return decision{ok: yes, notes: []string{
			fmt.Sprintf("%s was not read, so it is assumed to hold a valid certificate for %s.", unread, *name),
		}}
	case tls.Files != nil:
		return decision{ok: yes, notes: []string{
			fmt.Sprintf("The gateway's file %s is assumed to hold a valid certificate for %s.",
				tls.Files[0].Certificate, *name),
		}}
	case tls.Certificates == nil && tls.Roots == nil && tls.Verifies(): // A client in the mesh checks an identity.
		return decision{ok: yes}
	}
	d := because(maybe(topic{name: "the client"}, verb{"accepts", "rejects"}, "the gateway's certificate"), "%s", fault)
	d.notes = []string{"A client that checks certificates gives up, since " + fault + "."}
	return d
}
