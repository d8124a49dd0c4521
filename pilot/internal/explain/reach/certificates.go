package reach

import (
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

// showsCertificate says whether the gateway accepts the client's. One that is optional is taken to be valid or absent.
func (r request) showsCertificate(tls *ir.ServerTLS) decision {
	inDomain := func(domain string) bool { return strings.HasPrefix(r.certificate, spiffe.Scheme+domain+"/") }
	switch named := r.certificate != "" && r.certificate != report.NoCertificate; {
	case !tls.Verifies() || tls.Clients == ir.ClientOptional && !named:
	case r.certificate == "":
		return because(sendsCertificate(), "the listener requires a client certificate")
	case r.certificate == report.NoCertificate:
		return because(no, "the listener requires a client certificate")
	case tls.Roots == nil && !slices.ContainsFunc(tls.TrustDomains, inDomain):
		return because(no, "the listener requires a client certificate of trust domain %s", enumerate(tls.TrustDomains))
	}
	return decision{ok: yes}
}

// assumesRoots notes the objects with the clients' CAs that could not be checked.
func (g *Ingress) assumesRoots(tls *ir.ServerTLS) decision {
	d := decision{ok: yes}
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
		about := topic{name: "the name in the client certificate", flag: flagClientCertificate, single: true}
		return and(sendsCertificate(), about.matching(m))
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
	_, parent, _ := strings.Cut(*name, ".")
	covers := func(host string) bool { return strings.EqualFold(host, *name) || strings.EqualFold(host, "*."+parent) }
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
	case tls.Certificates == nil && tls.Roots == nil && tls.Verifies(): // A client in the mesh checks an identity.
		return decision{ok: yes}
	}
	d := because(maybe(topic{name: "the client"}, verb{"accepts", "rejects"}, "the gateway's certificate"), "%s", fault)
	d.notes = []string{"A client that checks certificates gives up, since " + fault + "."}
	return d
}
