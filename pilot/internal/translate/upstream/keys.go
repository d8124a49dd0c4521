package upstream

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// JWTRules lists the issuers whose tokens a proxy checks, each with the upstream that its keys come from.
func (t *Translator) JWTRules(
	ctx *krt.Context, gateway model.Key, authentications []*istioapi.Authentication,
) (rules []istioapi.JWTRule) {
	for _, authentication := range authentications {
		for _, rule := range authentication.Rules {
			if rule.Remote != nil {
				rule.Remote = new(*rule.Remote)
				rule.Remote.Upstream, _ = t.KeyServer(ctx, gateway, rule)
			}
			rules = append(rules, rule)
		}
	}
	return rules
}

// KeyServer returns where a rule's remote keys are fetched from. A Service that is asked in plain HTTP is reached
// through the mesh. No ServiceEntry counts, since any namespace could write one and supply its own keys.
//
// Another namespace's Service needs a ReferenceGrant for that, which is described if it is missing. The rule's author
// could otherwise have the waypoint ask any tenant for any path, under the waypoint's identity.
func (t *Translator) KeyServer(
	ctx *krt.Context, gateway model.Key, rule istioapi.JWTRule,
) (_ ir.Upstream, grant string) {
	outside := rule.Remote.Upstream
	if outside.Scheme != "http" {
		return outside, ""
	}
	var author tenant // The root namespace is not confined, since it sets policy for every tenant.
	if namespace := rule.Source.Namespace; namespace != t.from.Settings.Fetch(ctx).Root {
		author = t.tenant(ctx, gateway, model.Referrer{Kind: istioapi.KindAuthentication, Namespace: namespace})
	}
	for _, form := range t.ClusterNames(outside.Hostname) {
		key, _ := t.from.Settings.ServiceAt(form)
		service := model.ServiceRef{Key: key}
		_, exists := t.from.Endpoints.Service(ctx, service).Port(outside.Port)
		if !exists || !t.from.Settings.Discovers(ctx, key.Namespace) {
			continue
		}
		grant = t.missingGrant(ctx, author, attach.ServiceID(service))
		if grant == "" {
			return ir.Upstream{Service: service, Hostname: form, Port: outside.Port}, ""
		}
	}
	return outside, grant
}
