package waypoint

import (
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file gathers the policies that apply at a waypoint: a service's, its Gateway's and those of every waypoint.

// authorize returns the rules for one port. Port 0 stands for any.
func (t *Translator) authorize(
	ctx *krt.Context, use serviceUse, enforcer istioapi.Enforcer, port uint16,
) *istioapi.Authorizer {
	authorizer := &istioapi.Authorizer{Enforcer: enforcer, Port: port}
	targets := t.from.Waypoints.TargetsOf(ctx, use.gateway, use.service)
	authorizer.AddAll(t.from.Policies.OnTargets(ctx, targets), t.from.Authentications.OnTargets(ctx, targets))
	return authorizer
}

func (t *Translator) jwtRules(ctx *krt.Context, use serviceUse) []istioapi.JWTRule {
	targets := t.from.Waypoints.TargetsOf(ctx, use.gateway, use.service)
	return t.from.Upstreams.JWTRules(ctx, use.gateway, t.from.Authentications.OnTargets(ctx, targets))
}
