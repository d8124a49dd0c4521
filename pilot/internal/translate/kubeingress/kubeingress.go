// Package kubeingress translates Kubernetes Ingresses, as Istio does: into servers of the gateway that the mesh
// settings choose, and into one VirtualService for each host, which has the paths of all the Ingresses for that host.
//
// An Ingress of another controller costs a look-up of its class, and its spec is never decoded.
package kubeingress

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Kind is that of an Ingress's [model.ID].
const Kind = istiogateway.KindIngress

func idOf(key model.Key) model.ID { return model.ID{Kind: Kind, Key: key} }

// Ingresses has those that the mesh serves.
type Ingresses struct {
	istiogateway.Derived
	// Ours has them as they are in the input.
	Ours *krt.Collection[model.Key, model.KubeIngress]

	in     *model.Inputs
	mesh   *settings.Settings
	parsed *krt.Collection[model.Key, *ingress]
	// servers has the one for each certificate, which is that of the first Ingress by name.
	servers *krt.Collection[certificateUse, istiogateway.ServerKey]
	// cutoffs has, for a namespace that is past the limit, the oldest Ingress that does not fit.
	cutoffs *krt.Collection[string, istiogateway.Age]
	repeats *krt.Index[model.Key, krt.Part[virtualservice.Key, model.Key], []diag.Diagnostic]
}

// ingress is one that has been parsed.
type ingress struct {
	charge
	// paths are by host, where "*" stands for a rule with none.
	paths        map[string][]path
	certificates []certificate
	flaws        []diag.Diagnostic
}

// New adds the Ingresses to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings) *Ingresses {
	t := &Ingresses{in: in, mesh: mesh}
	t.Ours = krt.Map("the mesh's Ingresses", in.KubeIngresses.Collection, krt.Same,
		func(ctx *krt.Context, key model.Key, object model.KubeIngress) (model.KubeIngress, bool) {
			return object, t.isOurs(ctx, key, object)
		})
	t.parsed = krt.Map("parsed Ingresses", t.Ours, deepEqual, t.parse)
	t.addLimit()
	t.addServers()
	t.addHosts()
	return t
}

func deepEqual[V any](a, b V) bool { return reflect.DeepEqual(a, b) }

// Namespace has the gateway's Service, and the pods whose nodes give an Ingress its addresses if there is none.
func (t *Ingresses) Namespace() string { return cmp.Or(t.mesh.IngressNamespace, t.mesh.Namespace) }

func (t *Ingresses) parse(ctx *krt.Context, key model.Key, object model.KubeIngress) (*ingress, bool) {
	p, spec := &parser{Ingresses: t, ctx: ctx, source: idOf(key)}, object.Spec()
	out := &ingress{paths: map[string][]path{}}
	out.Age = istiogateway.Age{ID: p.source, Created: object.Created}
	if !object.Foreign.Empty() {
		var keys []string
		for key := range object.Foreign.All() {
			keys = append(keys, key)
		}
		p.flaws = append(p.flaws, diag.NoEffect("metadata.annotations", "These annotations are for other controllers, "+
			"and have no effect: %s.", diag.Some(keys)).
			WithRemedy("Use an AuthorizationPolicy to limit access, and an HTTPRoute to redirect or rewrite."))
	}
	if spec.DefaultBackend != nil {
		p.flaws = append(p.flaws, diag.NoEffect("spec.defaultBackend", "spec.defaultBackend has no effect, as in "+
			"Istio: a request that matches no rule gets 404.").
			WithRemedy("Add a rule with the path / and the pathType Prefix."))
	}
	secureHosts := 0
	for i, tls := range spec.TLS {
		if use, usable := p.certificate(fmt.Sprintf("spec.tls[%d]", i), tls); usable {
			out.certificates, secureHosts = append(out.certificates, certificate{i, use}), secureHosts+
				max(1, len(tls.Hosts))
		}
	}
	for i, rule := range spec.Rules {
		field, host := fmt.Sprintf("spec.rules[%d]", i), cmp.Or(rule.Host, "*")
		if rule.HTTP == nil {
			p.flaws = append(p.flaws, diag.NoEffect(field, "%s has no effect, because it has no paths.", field).
				WithRemedy("Add http.paths, or remove the rule."))
			continue
		}
		for j, written := range rule.HTTP.Paths {
			if parsed, usable := p.path(fmt.Sprintf("%s.http.paths[%d]", field, j), written); usable {
				out.paths[host] = append(out.paths[host], parsed)
				if out.cost += parsed.weight(); host[0] == '*' { // A wildcard can be on every server.
					out.cost += parsed.weight() * secureHosts
				}
			}
		}
	}
	out.cost += len(out.paths)*secureHosts/hostPairsPerPath + secureHosts + len(out.certificates)*pathsPerCertificate
	out.flaws = diag.Abridge(p.flaws)
	return out, true
}

// pathsPerCertificate is what one counts for beside its hosts, since each is a server and a Secret to watch.
const pathsPerCertificate = 16

// hostPairsPerPath is how many comparisons of a rule's host with a certificate's count as one path.
const hostPairsPerPath = 20

func (p *parser) certificate(field string, tls networkingv1.IngressTLS) (_ certificateUse, usable bool) {
	if len(validation.IsDNS1123Subdomain(tls.SecretName)) > 0 {
		p.flaws = append(p.flaws,
			diag.NoEffect(field, "%s has no effect, because it has no valid secretName and there "+
				"is no default certificate.", field).WithRemedy("Name a Secret in the gateway's namespace."))
		return certificateUse{}, false
	}
	hosts := slices.Compact(slices.Sorted(slices.Values(tls.Hosts)))
	return certificateUse{cmp.Or(strings.Join(hosts, " "), "*"), tls.SecretName}, true
}
