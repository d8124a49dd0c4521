package gatewayapi

import (
	"fmt"
	"strconv"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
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
	// remedy is empty if the usual one will do.
	remedy string
}

// Backend resolves a reference in a route on parent, which is zero for a Gateway. A service in a third namespace has to
// be granted. One in the parent's need not be, since the route's callers could have called it in any case.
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
	if refusal := r.checkGrant(ctx, from, parent, b.Service); refusal.Reason != "" {
		return refusal
	}
	if r.hasPort(ctx, b.Upstream) {
		return b
	}
	if target, isAlias := r.in.Aliases.Fetch(ctx, ref.Service); isAlias &&
		r.mesh.Discovers(ctx, ref.Service.Namespace) {
		for key := range r.tlsByService.Fetch(ctx, model.ServiceRef{Key: ref.Service}) {
			return Backend{Reason: gatewayv1.RouteReasonUnsupportedValue, Cause: fmt.Sprintf("A BackendTLSPolicy of "+
				"namespace %s targets Service %s, but works only on what that ExternalName leads to, %s.",
				key.Namespace, ref.Service, target)}
		}
		b.Hostname = target
		b.Service, _ = r.entries.Resolve(ctx, target, ref.Service.Namespace)
		// An alias must not be a way round the grant that its target needs.
		if refusal := r.checkGrant(ctx, from, parent, b.Service); refusal.Reason != "" {
			return refusal
		} else if r.hasPort(ctx, b.Upstream) {
			return b
		}
		return r.notFound(ctx, b.Upstream, fmt.Sprintf("Service %s is an ExternalName, so it must lead to a Service "+
			"or to a ServiceEntry's host.", ref.Service))
	}
	return r.notFound(ctx, b.Upstream, "Correct the name, or create the service.")
}

// notFound refuses a backend that lacks its port. remedy is for a service that does not exist at all.
func (r *Routes) notFound(ctx *krt.Context, u ir.Upstream, remedy string) Backend {
	b := Backend{
		Reason: gatewayv1.RouteReasonBackendNotFound, remedy: remedy,
		Cause: fmt.Sprintf("The mesh has no %s with TCP port %d.", u.Hostname, u.Port),
	}
	ports := r.endpoints.Service(ctx, u.Service).Ports
	if len(ports) == 0 || !r.mesh.Discovers(ctx, u.Service.Key.Namespace) {
		return b
	}
	b.remedy = "Use one of those ports, or add this one to the service."
	numbers := make([]string, len(ports))
	for i, port := range ports {
		if numbers[i] = strconv.Itoa(int(port.Number)); port.TargetNumber == u.Port {
			b.remedy = fmt.Sprintf("Use port %d: a backend names the service's port, and %d is its targetPort.",
				port.Number, u.Port)
		}
	}
	b.Cause = fmt.Sprintf("%s has no TCP port %d, only %s.", u.Service, u.Port, diag.Some(numbers))
	return b
}

func (r *Routes) hasPort(ctx *krt.Context, u ir.Upstream) bool {
	_, exists := r.endpoints.Service(ctx, u.Service).Port(u.Port)
	return exists && r.mesh.Discovers(ctx, u.Service.Key.Namespace)
}

func (r *Routes) checkGrant(ctx *krt.Context, from model.ID, parent, service model.ServiceRef) (refusal Backend) {
	key := service.Key
	if key.Name == "" || key.Namespace == from.Key.Namespace || key.Namespace == parent.Key.Namespace ||
		r.grants.Permit(ctx, model.Referrer{Kind: from.Kind, Namespace: from.Key.Namespace},
			attach.ServiceID(service)) {
		return refusal
	}
	return Backend{Reason: gatewayv1.RouteReasonRefNotPermitted, remedy: addGrant(key.Namespace), Cause: fmt.Sprintf(
		"No ReferenceGrant lets the %ss of namespace %s refer to %s.", from.Kind, from.Key.Namespace, service)}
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
