package waypoint

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file gathers the policies that apply at a waypoint: a service's, its Gateway's and those of every waypoint.

// authorize returns the rules for one port. Port 0 stands for any.
func (t *Translator) authorize(
	ctx *krt.Context, use serviceUse, enforcer istioapi.Enforcer, port uint16,
) *istioapi.Authorizer {
	authorizer := &istioapi.Authorizer{Enforcer: enforcer, Port: port, Providers: t.from.Upstreams.Authorizers(ctx)}
	targets := t.from.Waypoints.TargetsOf(ctx, use.gateway, use.service)
	policies := append(t.from.Policies.OnTargets(ctx, targets), t.from.Policies.Observed.OnTargets(ctx, targets)...)
	authorizer.AddAll(policies, t.from.Authentications.OnTargets(ctx, targets))
	return authorizer
}

// enforcerOn is that of a port's connections that are not HTTP.
func enforcerOn(port model.ServicePort) istioapi.Enforcer {
	if port.Traffic() == model.TLS {
		return istioapi.TLS
	}
	return istioapi.TCP
}

// providerFilters has the filter for CUSTOM policies, if there are any.
func (t *Translator) providerFilters(ctx *krt.Context, use serviceUse) []ir.Filter {
	policies := t.from.Policies.Custom.OnTargets(ctx, t.from.Waypoints.TargetsOf(ctx, use.gateway, use.service))
	return t.from.Upstreams.Authorizers(ctx).Filters(policies, ir.EdgeRules{})
}

func (t *Translator) jwtRules(ctx *krt.Context, use serviceUse) []istioapi.JWTRule {
	targets := t.from.Waypoints.TargetsOf(ctx, use.gateway, use.service)
	return t.from.Upstreams.JWTRules(ctx, use.gateway, t.from.Authentications.OnTargets(ctx, targets))
}
