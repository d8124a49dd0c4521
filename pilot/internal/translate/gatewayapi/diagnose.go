package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The types of a route's conditions. The last says whether a waypoint applies the route.
const (
	accepted          = string(gatewayv1.RouteConditionAccepted)
	ResolvedRefs      = string(gatewayv1.RouteConditionResolvedRefs)
	partiallyInvalid  = string(gatewayv1.RouteConditionPartiallyInvalid)
	resolvedWaypoints = "ResolvedWaypoints"
)

// reasonTooLarge is for a route that is past [limit.RouteMatches].
const reasonTooLarge = "LimitExceeded"

// Diagnose gives the conditions of a route, for each of its parents in turn.
func (r *Routes) Diagnose(
	ctx *krt.Context, from model.ID, route *model.Route, waypoints *attach.Waypoints,
) (list []diag.Diagnostic) {
	if !r.mesh.Discovers(ctx, from.Key.Namespace) {
		return nil
	}
	for i, parent := range route.Parents {
		attached := r.diagnoseAttachment(ctx, from, parent).At("spec.parentRefs")
		own := append([]diag.Diagnostic{attached}, r.diagnoseBackends(ctx, from, route, parent.Service)...)
		if attached.Status.Holds {
			own = append(own, diagnoseWaypoint(ctx, from, parent.Service, waypoints))
			shadows, _ := r.kindOf(from).shadows.Fetch(ctx, krt.Part[attachment, model.Key]{
				Of: attachment{parent.Service, from.Key.Namespace}, Name: from.Key,
			})
			own = slices.Concat(own, diagnoseFlaws(route), diagnoseRules(from, route), shadows)
		}
		if attached.Code != diag.NotFound {
			own = append(own, diagnoseFilters(from, route)...)
		}
		for _, d := range own {
			d.Status.Parent = i
			list = append(list, d)
		}
	}
	for i, parent := range route.OtherParents {
		if d, found := r.diagnoseOtherParent(ctx, parent, waypoints); found {
			d.Status.Parent = len(route.Parents) + i
			list = append(list, d.At("spec.parentRefs"))
		}
	}
	return list
}

// diagnoseOtherParent reports a parent that is one of Istio's Gateways, or that was meant to be a service.
func (r *Routes) diagnoseOtherParent(
	ctx *krt.Context, parent model.OtherParent, waypoints *attach.Waypoints,
) (diag.Diagnostic, bool) {
	if parent.Fault != "" {
		return diag.New(diag.NotFound, diag.Error, "This route has no effect on one of its parents: %s.", parent.Fault).
			WithRemedy("Correct that field.").Quietly().
			Sets(accepted, false, string(gatewayv1.RouteReasonNoMatchingParent)), true
	}
	if parent.Kind != KindGateway {
		return diag.Diagnostic{}, false
	}
	key := parent.Key
	const toService = `To route a Service's traffic, name it in parentRefs with group: "" and kind: Service.`
	gateway, exists := r.in.Gateways.Fetch(ctx, key)
	switch {
	case !exists:
		_, isService := r.in.Services.Fetch(ctx, key)
		return diag.New(diag.NotFound, diag.Warning, "This route has no effect on Service %s: a parent's kind is "+
			"Gateway by default, and there is no Gateway of that name.", key).WithRemedy(toService).Quietly(), isService
	case attach.RoleOf(ctx, r.in, gateway) == attach.OwnWaypoint:
		return diag.NoEffect("", "This route has no effect on Gateway %s: a waypoint takes its routes from the "+
			"services that use it.", key).WithRemedy(toService).
			Sets(accepted, false, string(gatewayv1.RouteReasonNotAllowedByListeners)), true
	}
	return diag.NoEffect("", "This route has no effect on Gateway %s: Mizzen configures no proxy for its class, %s.",
			key, gateway.Class).WithRemedy("Attach it to the Gateway of another controller.").Quietly(),
		waypoints.Unserved(ctx, gateway)
}

func holds(condition, message string) diag.Diagnostic {
	return diag.Holds(condition, condition, message)
}

func fails(condition string, reason gatewayv1.RouteConditionReason, format string, args ...any) diag.Diagnostic {
	code, severity := diag.NotAsWritten, diag.Warning
	if reason == gatewayv1.RouteReasonNoMatchingParent || reason == gatewayv1.RouteReasonBackendNotFound {
		code, severity = diag.NotFound, diag.Error
	}
	return diag.New(code, severity, format, args...).Sets(condition, false, string(reason))
}

func (r *Routes) diagnoseAttachment(ctx *krt.Context, from model.ID, parent model.RouteParent) diag.Diagnostic {
	service := r.endpoints.Service(ctx, parent.Service)
	covered := func(p model.ServicePort) bool { return covers(parent, PortOf(parent.Service, p)) }
	if !slices.ContainsFunc(service.Ports, covered) || !r.mesh.Discovers(ctx, parent.Service.Key.Namespace) {
		return fails(accepted, gatewayv1.RouteReasonNoMatchingParent, "%s does not exist, or has no such TCP port.",
			parent.Service)
	}
	if cause := r.pastLimit(ctx, from, service); cause != "" {
		return fails(accepted, reasonTooLarge,
			"The route has no effect on %s, since %s more than the limit of %d matches. "+
				"A match counts once for each parent, port and host, and more in a large rule.", parent.Service, cause,
			limit.RouteMatches).Lacking(from.Kind + " past the limit on matches")
	}
	var grpc sections
	if from.Kind == KindHTTP {
		grpc, _ = r.grpcSections.Fetch(ctx, attachment{parent.Service, from.Key.Namespace})
	}
	conflicted := false
	for _, port := range service.Ports {
		if !covered(port) || !carries(port, from.Kind) {
			continue
		}
		if !grpc.has(port) {
			return holds(accepted, "The route is attached to "+parent.Service.String()+".")
		}
		conflicted = true
	}
	if conflicted {
		return fails(accepted, "Conflicted", "This route has no effect on %s, since a GRPCRoute is on the same port.",
			parent.Service)
	}
	if isStream(from.Kind) {
		return fails(accepted, gatewayv1.RouteReasonUnsupportedValue, "This route has no effect on %s, whose port is "+
			"not declared to carry %s.", parent.Service, strings.TrimSuffix(from.Kind, "Route")).
			WithRemedy("Give the protocol in the port's name or appProtocol.")
	}
	return fails(accepted, gatewayv1.RouteReasonUnsupportedValue,
		"This route has no effect on %s, whose port is declared to carry something other than HTTP.", parent.Service)
}

// pastLimit says what has too many matches, if a route is not admitted to a service.
func (r *Routes) pastLimit(ctx *krt.Context, from model.ID, service endpoints.Service) string {
	k := r.kindOf(from)
	route, _ := k.specs.Fetch(ctx, from.Key)
	if tablesOf(service, k.name).cost(route) > limit.RouteMatches {
		return "it has"
	}
	if cutoff, has := k.cutoffs.Fetch(ctx, attachment{service.Ref, from.Key.Namespace}); has &&
		route.age.Compare(cutoff) >= 0 {
		return "it and the older routes there have"
	}
	return ""
}

// diagnoseBackends reports the first backend that cannot be used, and the first that lacks a ReferenceGrant. Istio
// would send to that one.
func (r *Routes) diagnoseBackends(
	ctx *krt.Context, from model.ID, route *model.Route, parent model.ServiceRef,
) (found []diag.Diagnostic) {
	traffic := "requests"
	if isStream(from.Kind) {
		traffic = "connections"
	}
	for i := range route.Rules {
		for _, ref := range References(&route.Rules[i]) {
			b := r.Backend(ctx, from, parent, ref)
			ungranted := b.Reason == gatewayv1.RouteReasonRefNotPermitted
			if b.Reason == "" || !ungranted && found != nil {
				continue
			}
			field := fmt.Sprintf("spec.rules[%d]", i)
			d := fails(ResolvedRefs, b.Reason, "%s: %s The %s that would go there fail.", field, b.Cause, traffic).
				At(field)
			d.Remedy = cmp.Or(b.remedy, d.Remedy)
			if ungranted && parent == (model.ServiceRef{}) && ref.Hostname == "" {
				return append(found, d) // Istio refuses it too.
			} else if ungranted {
				return append(found, d.Lacking(from.Kind+" with a backend in a third namespace and no ReferenceGrant"))
			}
			found = append(found, d)
		}
	}
	if found == nil {
		return []diag.Diagnostic{holds(ResolvedRefs, "Every backend exists.")}
	}
	return found
}

// diagnoseWaypoint keeps out of the log, since a route with no waypoint may well be meant for gRPC.
func diagnoseWaypoint(
	ctx *krt.Context, from model.ID, parent model.ServiceRef, waypoints *attach.Waypoints,
) diag.Diagnostic {
	outcome := "Only proxyless gRPC clients apply this route: "
	if isStream(from.Kind) {
		outcome = "This route has no effect: "
	}
	if from.Key.Namespace != parent.Key.Namespace {
		d := diag.NoEffect("spec.parentRefs", "%sa waypoint takes only the routes in its service's namespace.",
			outcome).
			WithRemedy("Move the route to namespace "+parent.Key.Namespace+".").Quietly().
			Sets(resolvedWaypoints, false, "ConsumerRoute")
		if waypoints.AnyIn(ctx, from.Key.Namespace) {
			d = d.Lacking(from.Kind + " in a waypoint's namespace, for a service in another")
		}
		return d
	}
	d := diag.New(diag.NeedsWaypoint, diag.Warning, "%s%s has no waypoint.", outcome, parent)
	if cause, remedy := waypoints.Missed(ctx, parent); cause != "" {
		d = diag.New(diag.NeedsWaypoint, diag.Warning, "%s%s %s.", outcome, parent, cause).WithRemedy(remedy)
	} else if binding := waypoints.ForService(ctx, parent); binding.Bound() {
		return holds(resolvedWaypoints, "Waypoint "+binding.Gateway.String()+" applies this route.")
	}
	return d.Quietly().Sets(resolvedWaypoints, false, "NoWaypoint")
}
