package istiogateway

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds a server's certificates for one proxy.
//
// A Gateway of any namespace can select a pod and name a Secret beside it. So that pod is sent a key only if its
// service account could have read the Secret for itself.

// Keys is a server's TLS on one proxy.
type Keys struct {
	// TLS is nil if the server has to refuse every connection.
	TLS *ir.ServerTLS
	// Wants has the objects to look up. Reader, if it has a name, is the service account whose access decides.
	Wants  []model.ID
	Reader model.Key
	Notes  []diag.Diagnostic
}

type keyFinder struct {
	Keys
	*Gateways

	ctx    *krt.Context
	server *Server
	proxy  ir.Proxy
}

// KeysOf is for a server that terminates TLS.
func (g *Gateways) KeysOf(ctx *krt.Context, s *Server, p ir.Proxy) Keys {
	if s.Closed {
		return Keys{}
	}
	f := &keyFinder{Gateways: g, ctx: ctx, server: s, proxy: p}
	tls := s.tls.ServerTLS
	if s.tls.ofMesh {
		tls.TrustDomains = g.mesh.Fetch(ctx).TrustDomains()
	}
	if f.mayUseFiles(&tls) && f.addKeyPairs(&tls) && f.addRoots(&tls) {
		f.TLS = &tls
	}
	return f.Keys
}

// refuse always reports false.
func (f *keyFinder) refuse(field, cause, remedy string) bool {
	f.note("refuses every connection", field, cause, remedy)
	return false
}

func (f *keyFinder) note(outcome, field, cause, remedy string) {
	server := f.server.Key.Field()
	f.Notes = append(f.Notes, diag.New(diag.NotFound, diag.Error, "%s %s on the proxies in namespace %s, because %s.",
		server, outcome, f.proxy.Namespace, cause).At(server+".tls."+field).WithRemedy(remedy))
}

func (f *keyFinder) lacking(feature string) { f.Notes[len(f.Notes)-1].Feature = feature }

// mayUseFiles guards the one file that Envoy reads itself. If that is missing, Envoy refuses the whole port.
func (f *keyFinder) mayUseFiles(tls *ir.ServerTLS) bool {
	if tls.CRLFile == "" || f.server.Key.Gateway.Key.Namespace == f.proxy.Namespace {
		return true
	}
	defer f.lacking("caCrl in a Gateway of another namespace than its proxies'")
	return f.refuse("caCrl", "only a Gateway of that namespace may have caCrl",
		"Move the Gateway, or use credentialName and put the list in the Secret, as ca.crl.")
}

const (
	rootsSuffix    = "-cacert"
	fixCertificate = "Create or correct that object, in the namespace of the gateway's pods. " +
		"The server recovers by itself."
)

// secret resolves a credential's name.
func (f *keyFinder) secret(field, written string) (id model.ID, valid bool) {
	scheme, name, hasScheme := strings.Cut(written, "://")
	if !hasScheme {
		scheme, name = "kubernetes", written
	}
	id = model.ID{Kind: model.KindSecret, Key: model.Key{Namespace: f.proxy.Namespace, Name: name}}
	if namespace, rest, has := strings.Cut(name, "/"); has {
		id.Key = model.Key{Namespace: namespace, Name: rest}
	}
	reachable := id.Key.Namespace == f.proxy.Namespace && (scheme == "kubernetes" || scheme == "kubernetes-gateway")
	if scheme == "configmap" && field == "caCertCredentialName" {
		id.Kind, id.Key.Name = model.KindConfigMap, strings.TrimSuffix(id.Key.Name, rootsSuffix)
		reachable = id.Key.Namespace == f.proxy.Namespace || id.Key.Namespace == f.server.Key.Gateway.Key.Namespace
	}
	if !reachable || len(validation.IsDNS1123Subdomain(id.Key.Name)) > 0 {
		f.refuse(field, fmt.Sprintf("%.300q is not the name of an object there", written),
			"Give the name of a Secret in the namespace of the gateway's pods.")
		if scheme != "kubernetes" {
			f.lacking("a Gateway's credential from another namespace, or from another SDS server")
		}
		return id, false
	}
	return id, true
}

// mayRead reports true too while the answer is on its way. The proxy is then sent no key.
func (f *keyFinder) mayRead(tls *ir.ServerTLS, field string) bool {
	f.Reader = f.proxy.Account()
	allowed, known := credentials.MayRead(f.ctx, f.in, f.Reader)
	tls.Withheld = !known
	return allowed || !known || f.refuse(field, credentials.Forbidden(f.Reader), credentials.LetRead)
}

// lookUp returns an object's fault. Until the review has answered, nothing is read and nothing is revealed.
func (f *keyFinder) lookUp(
	tls *ir.ServerTLS, id model.ID, fault func(*krt.Context, *model.Inputs, model.ID) string,
) string {
	if tls.Withheld {
		return ""
	}
	f.Wants = append(f.Wants, id)
	return fault(f.ctx, f.in, id)
}

// addKeyPairs keeps those that are valid.
func (f *keyFinder) addKeyPairs(tls *ir.ServerTLS) bool {
	const field = "credentialName"
	names := f.server.tls.keyPairs
	if len(names) == 0 || names[0] == "builtin://" {
		return true
	}
	var faults []string
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		id, valid := f.secret(field, name)
		switch {
		case !valid || !f.mayRead(tls, field):
			return false
		case strings.HasSuffix(id.Key.Name, rootsSuffix):
			return f.refuse(field, "a name that ends in "+rootsSuffix+" stands for CAs", "Rename the Secret.")
		}
		if fault := f.lookUp(tls, id, credentials.KeyPairFault); fault != "" {
			faults = append(faults, fault)
		} else {
			tls.Certificates = append(tls.Certificates, ir.Secret{Name: secretName(id), KeyPair: id})
		}
	}
	if len(tls.Certificates) == 0 {
		return f.refuse(field, faults[0], fixCertificate)
	}
	for _, fault := range faults {
		f.note("goes without one of its certificates", field, fault, fixCertificate)
	}
	return true
}

// secretName is istiod's, so that a proxy keeps its keys through a change of control plane.
func secretName(id model.ID) string { return "kubernetes://" + id.Key.Name }

func (f *keyFinder) addRoots(tls *ir.ServerTLS) bool {
	settings := f.server.tls
	if tls.Clients == ir.NoClientCheck || settings.ofMesh || tls.RootsFile != "" {
		return true
	}
	field, name := "caCertCredentialName", settings.roots
	if name == "" {
		field, name = "credentialName", settings.keyPairs[0]+rootsSuffix
	}
	id, valid := f.secret(field, name)
	if !valid || id.Kind == model.KindSecret && !f.mayRead(tls, field) {
		return false
	}
	roots := ir.RootsIn(id)
	if bare, beside := strings.CutSuffix(id.Key.Name, rootsSuffix); beside && id.Kind == model.KindSecret {
		own := model.ID{Kind: id.Kind, Key: model.Key{Namespace: id.Key.Namespace, Name: bare}}
		roots = ir.Secret{Name: secretName(id), Roots: []model.ID{credentials.PickRoots(f.ctx, f.in, own)}}
		if !tls.Withheld {
			f.Wants = append(f.Wants, id, own)
		}
	}
	if fault := f.lookUp(tls, roots.Roots[0], credentials.RootsFault); fault != "" {
		return f.refuse(field, fault, fixCertificate)
	}
	tls.Roots = &roots
	return true
}
