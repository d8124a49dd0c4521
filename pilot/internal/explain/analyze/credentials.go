package analyze

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// misspeltCredentials reports a Secret or a ConfigMap that is not in the files only if they have one of nearly its
// name, which nothing refers to. It may otherwise be one that cert-manager makes. In a cluster, the derivation knows.
func (a *analyzer) misspeltCredentials() {
	if a.Live() {
		return
	}
	unused := map[[2]string][]string{} // By kind and namespace.
	for id := range a.Metadata {
		if _, wanted := a.WantedCredentials.Fetch(a.ctx, id); !wanted &&
			(id.Kind == model.KindSecret || id.Kind == model.KindConfigMap) {
			at := [...]string{id.Kind, id.Key.Namespace}
			unused[at] = append(unused[at], id.Key.Name)
		}
	}
	check := func(from, id model.ID) {
		names := unused[[...]string{id.Kind, id.Key.Namespace}]
		if _, known := a.Credentials.Fetch(a.ctx, id); known || a.Metadata[id] != nil || names == nil {
			return
		}
		scope := id.Kind + "s in " + id.Key.Namespace
		if remedy := a.suggest(scope, id.Key.Name, func() []string { return names }); remedy != "" {
			a.add(from, diag.New(diag.NotFound, diag.Warning, "The files have no %s.", id).WithRemedy(remedy))
		}
	}
	for key := range a.Ingresses.Wanted.All(a.ctx) {
		from := kinds.Gateway.ID(key.Of)
		listeners, _ := a.Ingresses.Listeners.Fetch(a.ctx, key.Of)
		for _, l := range listeners {
			if slices.Contains(l.Certificates, key.Name) {
				from = l.Key.Parent
				break
			}
		}
		check(from, key.Name)
	}
	for _, layout := range a.GatewayProxies().Samples.All(a.ctx) {
		for _, server := range slices.Concat(slices.Collect(maps.Values(layout.Servers))...) {
			for _, secret := range cmp.Or(server.TLS, &ir.ServerTLS{}).Certificates {
				if !a.misplacedSecret(server.Key.Gateway, secret.KeyPair) {
					check(server.Key.Gateway, secret.KeyPair)
				}
			}
		}
	}
	for key := range a.BackendTLS.Wanted.All(a.ctx) {
		check(kinds.BackendTLSPolicy.ID(key.Of), key.Name)
	}
}

// misplacedSecret reports a Secret that the files have beside the Gateway or the Ingress that names it, and not beside
// the gateway's pods.
func (a *analyzer) misplacedSecret(from, wanted model.ID) bool {
	beside := model.ID{Kind: wanted.Kind, Key: model.Key{Namespace: from.Key.Namespace, Name: wanted.Key.Name}}
	if _, known := a.Credentials.Fetch(a.ctx, wanted); known || a.Metadata[wanted] != nil || a.Metadata[beside] == nil {
		return false
	}
	a.add(from, diag.New(diag.NotFound, diag.Warning,
		"The files have %s, but the Secret must be in the namespace of the gateway's pods.", beside).
		WithRemedy("Create it in namespace "+wanted.Key.Namespace+"."))
	return true
}
