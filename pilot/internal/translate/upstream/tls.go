package upstream

import (
	"cmp"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// tls returns the TLS that a proxy originates to an upstream, or why it cannot. TLS in a DestinationRule goes before a
// BackendTLSPolicy. Mode DISABLE does not, since it would turn the policy's TLS into plaintext.
func (t *Translator) tls(
	ctx *krt.Context, w ir.Proxy, u ir.Upstream, policy *networkingapi.TrafficPolicy, clientCertificate *ir.Secret,
) (*ir.ClientTLS, Withheld) {
	service := t.from.Endpoints.Service(ctx, u.Service)
	var entryNames []string
	if service.Entry != nil {
		entryNames = service.Entry.Spec.GetSubjectAltNames()
	}
	if tls := istioapi.ClientTLS(policy, u.Hostname, entryNames); tls != nil {
		named := t.Credentials(ctx, w.Namespace, policy)
		if named.Fault != "" {
			return nil, Withheld{t.ruleID(ctx, w, u), named.Fault}
		}
		tls.CertificateSecret, tls.RootsSecret = named.certificate, named.roots
		return tls, Withheld{}
	}
	port, _ := service.Port(u.Port)
	backend := t.from.BackendTLS.For(ctx, u.Service, port.Name)
	if backend == nil {
		return nil, Withheld{}
	}
	id := model.ID{Kind: gatewayapi.KindBackendTLS, Key: backend.Key}
	if backend.TLS == nil {
		return nil, Withheld{
			id, id.String() + " cannot be applied. " + strings.TrimSuffix(backend.Accepted.Message, "."),
		}
	}
	// A guest could otherwise name someone else's server, and call it with the Gateway's certificate.
	if clientCertificate != nil && !service.SelectsPods() && u.Service.Key.Namespace != w.Namespace {
		if grant := t.missingGrant(ctx, t.tenantOf(ctx, w.Gateway(), u.Service),
			clientCertificate.KeyPair); grant != "" {
			return nil, Withheld{id, "the gateway would show its client certificate to whichever servers " +
				u.Service.String() + " lists, which needs " + grant}
		}
	}
	tls := *backend.TLS
	tls.CertificateSecret = clientCertificate
	return &tls, Withheld{}
}

func (t *Translator) ruleID(ctx *krt.Context, w ir.Proxy, u ir.Upstream) model.ID {
	return model.ID{Kind: attach.KindDestinationRule, Key: t.applied(ctx, w, u).Rule}
}

// Credentials is what a DestinationRule's credentialName and caCertCredentialName lead to.
type Credentials struct {
	// Wants has the objects that have to be looked up. Fault is a clause that says why one cannot be used.
	Wants []model.ID
	Fault string

	certificate, roots *ir.Secret
}

// Credentials resolves the names in a policy. As in Istio, they are those of objects in the proxy's namespace.
func (t *Translator) Credentials(
	ctx *krt.Context, namespace string, policy *networkingapi.TrafficPolicy,
) (c Credentials) {
	settings, in := policy.GetTls(), t.from.Inputs
	if settings.GetMode() != networkingapi.ClientTLSSettings_SIMPLE && !istioapi.ShowsCertificate(policy) {
		return c
	}
	if name := settings.GetCredentialName(); name != "" && istioapi.ShowsCertificate(policy) {
		id := model.ID{Kind: model.KindSecret, Key: model.Key{Namespace: namespace, Name: name}}
		c.Wants, c.certificate, c.Fault = []model.ID{id}, new(ir.KeyPairIn(id)), credentials.KeyPairFault(ctx, in, id)
	}
	name := cmp.Or(settings.GetCaCertCredentialName(), settings.GetCredentialName())
	if name == "" || settings.GetInsecureSkipVerify().GetValue() {
		return c
	}
	named := model.ID{Kind: model.KindSecret, Key: model.Key{Namespace: namespace, Name: name}}
	if name, isConfigMap := strings.CutPrefix(name, "configmap://"); isConfigMap {
		named.Kind, named.Key.Name = model.KindConfigMap, strings.TrimPrefix(name, namespace+"/")
	}
	if len(validation.IsDNS1123Subdomain(named.Key.Name))+len(validation.IsDNS1123Subdomain(
		cmp.Or(settings.GetCredentialName(), named.Key.Name))) > 0 {
		return Credentials{Fault: "a credential's name is not that of an object in namespace " + namespace}
	}
	c.Wants, c.roots = append(c.Wants, named), new(ir.RootsIn(named))
	if named.Kind == model.KindSecret {
		c.Wants, c.roots = append(c.Wants,
			credentials.RootsBeside(named)), new(ir.RootsFor(named, credentials.PickRoots(ctx, in, named)))
	}
	c.Fault = cmp.Or(c.Fault, credentials.RootsFault(ctx, in, c.roots.Roots[0]))
	return c
}

// Wants lists what has to be looked up for a proxy's cluster.
func (t *Translator) Wants(ctx *krt.Context, w ir.Proxy, u ir.Upstream) []model.ID {
	if policy, possible := t.TrafficPolicy(ctx, w, u); possible && u.Scheme == "" {
		return t.Credentials(ctx, w.Namespace, policy).Wants
	}
	return nil
}
