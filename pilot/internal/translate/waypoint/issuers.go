package waypoint

import (
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file works out whose tokens are checked where, for the diagnostics of rules about tokens.

// findIssuers works out those of each target once, however many policies it has.
func (t *Translator) findIssuers() {
	type authentications = iter.Seq2[model.Key, *istioapi.Authentication]
	t.issuers = krt.Group("issuers by target", t.from.Authentications.ByTarget, (*istioapi.Issuers).Equal,
		func(_ *krt.Context, _ attach.Target, all authentications) (*istioapi.Issuers, bool) {
			found := &istioapi.Issuers{}
			for _, authentication := range all {
				found.Add(authentication)
			}
			return found, true
		})
}

func (t *Translator) issuersAt(ctx *krt.Context, attachment attach.Attachment) *istioapi.Issuers {
	for _, target := range attachment.Targets() {
		// A policy for a whole waypoint also sees the tokens that are checked for just one of its services.
		if target.Kind == attach.KindGateway && has(ctx, t.usage.authenticating, target.Key) ||
			target.Kind == attach.KindGatewayClass && has(ctx, t.usage.authenticating, anyWaypoint) {
			return istioapi.AnyIssuers()
		}
	}
	found := t.from.Gateways.Enforcers(ctx, attachment).Issuers()
	for _, target := range slices.Concat(t.scopesOf(ctx, attachment)...) {
		if own, some := t.issuers.Fetch(ctx, target); some {
			found.Merge(own)
		}
	}
	return found
}
