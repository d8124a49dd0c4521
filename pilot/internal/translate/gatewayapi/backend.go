package gatewayapi

import (
	"fmt"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Backend is the port that a reference leads to, unless it has a Reason not to.
type Backend struct {
	ir.Upstream

	Reason gatewayv1.RouteConditionReason
	Cause  string
}

// Backend resolves a reference in a route on parent. A service in a third namespace has to be granted. One in the
// parent's need not be, since the route's callers could have called it in any case.
func (r *Routes) Backend(ctx *krt.Context, from model.ID, parent model.ServiceRef, ref model.BackendRef) Backend {
	b := Backend{
		Upstream: ir.Upstream{Service: model.ServiceRef{Key: ref.Service}, Hostname: ref.Hostname, Port: ref.Port},
	}
	switch {
	case ref.Service.Name != "":
		b.Hostname = r.mesh.Hostname(ref.Service)
	case ref.Hostname != "":
		b.Service, _ = r.entries.Resolve(ctx, ref.Hostname, from.Key.Namespace)
	default:
		return Backend{
			Reason: gatewayv1.RouteReasonInvalidKind, Cause: "A backend must be a port of a Service or of a Hostname.",
		}
	}
	key := b.Service.Key
	foreign := key.Name != "" && key.Namespace != from.Key.Namespace && key.Namespace != parent.Key.Namespace
	if foreign && !r.grants.Permit(ctx, model.Referrer{Kind: from.Kind, Namespace: from.Key.Namespace},
		attach.ServiceID(b.Service)) {
		return Backend{Reason: gatewayv1.RouteReasonRefNotPermitted,
			Cause: fmt.Sprintf("No ReferenceGrant lets an %s in namespace %s refer to %s.", from.Kind,
				from.Key.Namespace, b.Service)}
	}
	if _, exists := r.endpoints.Service(ctx, b.Service).Port(ref.Port); !exists ||
		!r.mesh.Discovers(ctx, key.Namespace) {
		return Backend{
			Reason: gatewayv1.RouteReasonBackendNotFound,
			Cause:  fmt.Sprintf("The mesh has no %s with TCP port %d.", b.Hostname, ref.Port),
		}
	}
	return b
}

// References lists all that a rule sends requests to, mirrors included.
func References(rule *model.RouteRule) (refs []model.BackendRef) {
	for _, backend := range rule.Backends {
		refs = append(refs, backend.BackendRef)
	}
	for _, mirror := range rule.Filters.Mirrors {
		refs = append(refs, mirror.To)
	}
	return refs
}
