package gatewayapi

import (
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file resolves a Gateway's references to certificates. It checks a grant before it looks at the object, so that
// status reveals nothing of another namespace, and nothing is read that may not be used.

// The keys of tls.options that have a meaning.
const (
	optionMode    = "gateway.istio.io/tls-terminate-mode"
	optionCiphers = "gateway.istio.io/tls-cipher-suites"
)

const fixCertificate = "Create or correct that object. The listener recovers by itself."

// badReference is why a reference to certificates cannot be used. The zero value means that it can.
type badReference struct {
	cause                string
	wrongKind, ungranted bool
	// namespace is the one that has not granted it.
	namespace string
}

func (b badReference) diagnose(format string, args ...any) diag.Diagnostic {
	d := diag.New(diag.NotFound, diag.Error, "%s, because %s.", fmt.Sprintf(format, args...), b.cause)
	if b.ungranted {
		return d.WithRemedy(addGrant(b.namespace))
	}
	return d.WithRemedy(fixCertificate)
}

// checkKeyPair adds the Secret to wants if it may be read.
func (g *Gateways) checkKeyPair(ctx *krt.Context, from, to model.ID, wants *[]model.ID) badReference {
	if to.Kind != model.KindSecret {
		return badReference{cause: fmt.Sprintf("%.300s is not a Secret", to), wrongKind: true}
	}
	if cause := g.missingGrant(ctx, from, to); cause != "" {
		return badReference{cause: cause, ungranted: true, namespace: to.Key.Namespace}
	}
	*wants = append(*wants, to)
	return badReference{cause: credentials.KeyPairFault(ctx, g.routes.in, to)}
}

// checkRoots is [Gateways.checkKeyPair] for the certificates of CAs.
func (g *Gateways) checkRoots(ctx *krt.Context, from, to model.ID, wants *[]model.ID) badReference {
	if to.Kind != model.KindSecret && to.Kind != model.KindConfigMap {
		return badReference{cause: fmt.Sprintf("%.300s is not a ConfigMap or a Secret", to), wrongKind: true}
	}
	if cause := g.missingGrant(ctx, from, to); cause != "" {
		return badReference{cause: cause, ungranted: true, namespace: to.Key.Namespace}
	}
	if to.Key.Name != "" {
		*wants = append(*wants, to)
	}
	return badReference{cause: credentials.RootsFault(ctx, g.routes.in, to)}
}

func (g *Gateways) setClientCertificate(ctx *krt.Context, s *Site, secret model.ID) {
	s.ResolvedRefs = holds(ResolvedRefs, "Every reference is valid.")
	if secret == (model.ID{}) {
		return
	}
	bad := g.checkKeyPair(ctx, model.ID{Kind: KindGateway, Key: s.Key}, secret, &s.wants)
	if bad.cause == "" {
		s.ClientCertificate = new(ir.KeyPairIn(secret))
		return
	}
	reason := gatewayv1.GatewayReasonInvalidClientCertificateRef
	if bad.ungranted {
		reason = gatewayv1.GatewayReasonRefNotPermitted
	}
	s.ResolvedRefs = bad.diagnose("The gateway shows no certificate to its backends").At("spec.tls.backend").
		Sets(ResolvedRefs, false, string(reason))
}

// setTLS leaves the listener unusable if it cannot do TLS as written.
func (g *Gateways) setTLS(ctx *krt.Context, l *Listener) {
	if l.Passthrough {
		if len(l.Certificates) > 0 || !l.Options.Empty() {
			l.unused("tls", "a listener in mode Passthrough uses no certificateRefs or options")
		}
		return
	}
	l.TLS = &ir.ServerTLS{}
	mode := l.Options.Get(optionMode)
	switch mode {
	case "ISTIO_MUTUAL":
		l.TLS.Clients, l.TLS.TrustDomains = ir.ClientRequired, g.routes.mesh.Fetch(ctx).TrustDomains()
		fallthrough
	case "ISTIO_SIMPLE":
		if len(l.Certificates) > 0 {
			l.unused("tls.certificateRefs", "in mode "+mode+" the proxy shows its own certificate")
		}
	case "", "SIMPLE", "MUTUAL", "OPTIONAL_MUTUAL":
		g.setCertificates(ctx, l)
	default:
		l.refuse(gatewayv1.ListenerReasonUnsupportedValue, fmt.Sprintf("its option %s is %.100q", optionMode, mode),
			"Use MUTUAL, OPTIONAL_MUTUAL, ISTIO_MUTUAL or ISTIO_SIMPLE.")
		return
	}
	tls := l.TLS
	if mode != "ISTIO_MUTUAL" {
		g.setClientCheck(ctx, l, tls, mode)
	} else if validation := g.frontend(ctx, l); len(validation.Roots) > 0 && !validation.Insecure {
		l.refuse(gatewayv1.ListenerReasonUnsupportedValue,
			"mode ISTIO_MUTUAL trusts the mesh's CA, and the Gateway's spec.tls.frontend demands others on that port",
			"Remove the option, or exempt the port in spec.tls.frontend.perPort.")
	}
	l.setOptions(tls)
	if !l.Usable {
		l.TLS = nil
	}
}

// setCertificates keeps those that are valid.
func (g *Gateways) setCertificates(ctx *krt.Context, l *Listener) {
	var faults []badReference
	for i, secret := range l.Certificates {
		if slices.Contains(l.Certificates[:i], secret) {
			continue
		}
		if bad := g.checkKeyPair(ctx, l.Key.Parent, secret, &l.wants); bad.cause != "" {
			faults = append(faults, bad)
		} else {
			l.TLS.Certificates = append(l.TLS.Certificates, ir.KeyPairIn(secret))
		}
	}
	if len(l.Certificates) == 0 {
		faults = []badReference{{cause: "it has no tls.certificateRefs"}}
	}
	outcome := "Listener %.253s goes without one of its certificates"
	if l.Usable = len(l.TLS.Certificates) > 0; !l.Usable {
		outcome = "Listener %.253s refuses every connection"
	}
	for _, bad := range faults {
		reason := gatewayv1.ListenerReasonInvalidCertificateRef
		if bad.ungranted {
			reason = gatewayv1.ListenerReasonRefNotPermitted
		}
		l.unresolved(reason, bad.diagnose(outcome, l.Name))
	}
}

// frontend returns what the Gateway's spec.tls.frontend says of a listener's port.
func (g *Gateways) frontend(ctx *krt.Context, l *Listener) model.ClientValidation {
	gateway, _ := g.routes.in.Gateways.Fetch(ctx, l.Gateway)
	if validation, own := gateway.Ingress.Clients[l.Port]; own {
		return validation
	}
	return gateway.Ingress.Clients[0]
}

// setClientCheck applies the Gateway's spec.tls.frontend or, if that says nothing of the port, the listener's option.
func (g *Gateways) setClientCheck(ctx *krt.Context, l *Listener, tls *ir.ServerTLS, mode string) {
	validation := g.frontend(ctx, l)
	from, refs := model.ID{Kind: KindGateway, Key: l.Gateway}, validation.Roots
	switch {
	case len(refs) > 0 && validation.Insecure && mode != "MUTUAL":
		tls.Clients = ir.ClientUnchecked
	case len(refs) > 0:
		tls.Clients = ir.ClientRequired
	case mode != "MUTUAL" && mode != "OPTIONAL_MUTUAL" || len(tls.Certificates) == 0:
		return
	default:
		tls.Clients = ir.ClientRequired
		if mode == "OPTIONAL_MUTUAL" {
			tls.Clients = ir.ClientOptional
		}
		from, refs = l.Key.Parent, []model.ID{g.rootsOfSecret(ctx, l, l.Certificates[0])}
	}
	var valid []model.ID
	for _, ref := range refs {
		bad, reason := g.checkRoots(ctx, from, ref, &l.wants), gatewayv1.ListenerReasonInvalidCACertificateRef
		switch {
		case bad.cause == "":
			valid = append(valid, ref)
			continue
		case bad.wrongKind:
			reason = gatewayv1.ListenerReasonInvalidCACertificateKind
		case bad.ungranted:
			reason = gatewayv1.ListenerReasonRefNotPermitted
		}
		l.unresolved(reason, bad.diagnose("Listener %.253s cannot check clients against one of their CAs", l.Name))
	}
	if valid == nil {
		l.refuse(gatewayv1.ListenerReasonNoValidCACertificate, "it has no valid CA to check clients against",
			fixCertificate)
		return
	}
	tls.Roots = new(ir.RootsIn(valid...))
	// Listeners that share a name share its contents, so one that may not use NAME-cacert must not have this one.
	if len(validation.Roots) == 0 && g.mayUseRootsBeside(ctx, l, l.Certificates[0]) {
		tls.Roots = new(ir.RootsFor(l.Certificates[0], valid[0]))
	}
}

func (g *Gateways) mayUseRootsBeside(ctx *krt.Context, l *Listener, secret model.ID) bool {
	return secret.Kind == model.KindSecret && g.missingGrant(ctx, l.Key.Parent, credentials.RootsBeside(secret)) == ""
}

func (g *Gateways) rootsOfSecret(ctx *krt.Context, l *Listener, secret model.ID) model.ID {
	if !g.mayUseRootsBeside(ctx, l, secret) {
		return secret
	}
	l.wants = append(l.wants, credentials.RootsBeside(secret))
	return credentials.PickRoots(ctx, g.routes.in, secret)
}

func (l *Listener) setOptions(tls *ir.ServerTLS) {
	for key := range l.Options.All() {
		if key != optionMode && key != optionCiphers {
			l.unused(fmt.Sprintf("tls.options[%.100s]", key), "Mizzen does not know that option")
		}
	}
	for cipher := range strings.SplitSeq(l.Options.Get(optionCiphers), ",") {
		switch cipher = strings.TrimSpace(cipher); {
		case cipher == "":
		case slices.Contains(ir.Ciphers, cipher):
			tls.Ciphers = append(tls.Ciphers, cipher)
		default:
			l.refuse(gatewayv1.ListenerReasonUnsupportedValue, fmt.Sprintf("Envoy has no cipher suite %.100q", cipher),
				"List suites of TLS 1.2 by their OpenSSL names, such as "+ir.Ciphers[0]+".")
		}
	}
}
