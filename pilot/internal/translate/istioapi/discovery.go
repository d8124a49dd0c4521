package istioapi

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file gives keys to the rules that have neither jwks nor jwksUri, by OpenID discovery.

// discovery knows which issuers are looked up.
type discovery struct {
	found *krt.Collection[string, model.Issuer]
	// allowed has, by namespace, the issuers that are within its limit. The oldest objects' come first.
	allowed *krt.Collection[string, []string]
	wanted  *krt.Collection[string, struct{}]
}

// askedIssuers are those that one object needs looked up.
type askedIssuers struct {
	age     model.Age
	issuers []string
}

func needsDiscovery(rule *securityapi.JWTRule) bool {
	return rule.GetJwks() == "" && rule.GetJwksUri() == ""
}

func newDiscovery(in *model.Inputs, mesh *settings.Settings) discovery {
	equal := func(a, b askedIssuers) bool { return a.age == b.age && slices.Equal(a.issuers, b.issuers) }
	asked := krt.Map("issuers to discover", in.RequestAuthentications.Collection, equal,
		func(ctx *krt.Context, key model.Key, object *model.RequestAuthentication) (a askedIssuers, _ bool) {
			a.age = model.Age{Created: object.Created, Key: key}
			for _, rule := range object.Spec.GetJwtRules() {
				if needsDiscovery(rule) && literal.CheckIssuerURL(rule.GetIssuer()) == nil {
					a.issuers = append(a.issuers, rule.GetIssuer())
				}
			}
			return a, len(a.issuers) > 0 && mesh.HeedsPolicies(ctx, key.Namespace)
		})
	byNamespace := krt.NewIndex(asked, func(key model.Key, _ askedIssuers) []string { return []string{key.Namespace} })
	d := discovery{found: in.Issuers.Collection}
	d.allowed = krt.Group("issuers of namespaces", byNamespace, slices.Equal, firstIssuers)
	d.wanted = krt.Group("wanted issuers",
		krt.NewIndex(d.allowed, func(_ string, issuers []string) []string { return issuers }), krt.Same,
		func(*krt.Context, string, iter.Seq2[string, []string]) (struct{}, bool) { return struct{}{}, true })
	return d
}

func firstIssuers(_ *krt.Context, _ string, objects iter.Seq2[model.Key, askedIssuers]) (first []string, _ bool) {
	byAge := func(a, b askedIssuers) int { return a.age.Compare(b.age) }
	for _, object := range slices.SortedFunc(maps.Values(maps.Collect(objects)), byAge) {
		for _, issuer := range object.issuers {
			if len(first) < limit.DiscoveredIssuers && !slices.Contains(first, issuer) {
				first = append(first, issuer)
			}
		}
	}
	return first, true
}

// resolve applies what has been found to the rules of a that wait for it.
func (d discovery) resolve(ctx *krt.Context, a *Authentication) {
	var notes []diag.Diagnostic
	for i := range a.Rules {
		rule := &a.Rules[i]
		if rule.Keys != awaitedKey {
			continue
		}
		issuer, _ := d.found.Fetch(ctx, rule.Issuer)
		if allowed, _ := d.allowed.Fetch(ctx, a.Key.Namespace); !slices.Contains(allowed, rule.Issuer) {
			issuer = model.Issuer{Fault: fmt.Sprintf("the namespace is past the limit of %d discovered issuers",
				limit.DiscoveredIssuers)}
		}
		a.discovered = append(a.discovered, issuer)
		notes = append(notes, rule.setDiscovered(a.spec.GetJwtRules()[i], issuer)...)
	}
	a.Diagnostics = append(a.Diagnostics, diag.Abridge(notes)...)
}

// setDiscovered leaves the rule waiting if the issuer is zero.
func (r *JWTRule) setDiscovered(written *securityapi.JWTRule, issuer model.Issuer) []diag.Diagnostic {
	if issuer.KeysURL != "" {
		var err error
		if r.Remote, err = remoteKeys(issuer.KeysURL, written); err != nil {
			issuer.Fault = "its jwks_uri " + err.Error()
		}
		r.Keys = ""
	}
	if issuer.Fault == "" {
		return nil
	}
	outcome := "The jwks_uri that it last gave is still used."
	if r.Remote == nil {
		r.Keys, outcome = noKey, "The tokens of this issuer are refused."
	}
	field := fmt.Sprintf("spec.jwtRules[%d].issuer", r.Rule)
	return []diag.Diagnostic{
		diag.Differs(field, "%s: OpenID discovery fails, since %s. %s", field, issuer.Fault, outcome).
			WithRemedy("Give the rule a jwksUri, which needs no discovery."),
	}
}
