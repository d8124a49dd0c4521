package ingress

import (
	"fmt"
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports what goes wrong between a gateway and the backends of a route.

// findBackendFaults works out those of a service once, however many routes have it. The messages name no policy, so
// one more policy disturbs no route.
func (t *Translator) findBackendFaults() {
	t.guarded = krt.Join("targets of policies", t.from.Policies.Targeted(),
		krt.Group("targets of RequestAuthentications", t.from.Authentications.ByTarget, krt.Same,
			func(*krt.Context, attach.Target, iter.Seq2[model.Key, *istioapi.Authentication]) (struct{}, bool) {
				return struct{}{}, true
			}))
	t.ofBackend = krt.Map("faults of gateways' backends", t.Uses, slices.Equal,
		func(ctx *krt.Context, use gatewayapi.Use, _ struct{}) (list []diag.Diagnostic, _ bool) {
			p, _ := t.Sample(ctx, use.Gateway)
			if t.from.Upstreams.AlwaysThroughWaypoint(ctx, p, use.Service) {
				return nil, false
			}
			binding := t.from.Waypoints.ForService(ctx, use.Service)
			if binding.Bound() && t.Guarded(ctx, binding.Gateway, use.Service) {
				list = append(list, bypass(use, binding))
			}
			if clauses := t.from.Upstreams.Refusals(ctx, p.Gateway(), use.Service); len(clauses) > 0 {
				list = append(list, diag.In(gatewayapi.ResolvedRefs, diag.Differs("spec.rules",
					"Gateway %s keeps each service to its own namespace's endpoints, so it refuses part of %s: %s.",
					use.Gateway, use.Service, diag.Clauses(clauses)))...)
			}
			return list, len(list) > 0
		})
}

// Guarded reports whether a waypoint has some policy for a service or, if that is zero, for its workloads.
func (t *Translator) Guarded(ctx *krt.Context, waypoint model.Key, service model.ServiceRef) bool {
	return slices.ContainsFunc(t.from.Waypoints.TargetsOf(ctx, waypoint, service), func(target attach.Target) bool {
		_, has := t.guarded.Fetch(ctx, target)
		return has
	})
}

func bypass(use gatewayapi.Use, binding attach.Binding) diag.Diagnostic {
	cause, remedy := "", "Label the service or its namespace "+config.LabelIngressUseWaypoint+"=true, and let the "+
		"waypoint's policies admit the gateway. Or repeat those policies on the Gateway."
	if binding.Ingress {
		cause = " The label " + config.LabelIngressUseWaypoint + " has no effect on a service with no address."
		remedy = "Give the service an address, or repeat those policies on the Gateway."
	}
	return diag.New(diag.WaypointBypass, diag.Warning, "Gateway %s sends straight to the endpoints of %s, so the "+
		"policies at waypoint %s do not apply to this route's traffic.%s", use.Gateway, use.Service, binding.Gateway,
		cause).At("spec.rules").WithRemedy(remedy).Quietly()
}

// DiagnoseBackends reports on the backends of a route that is attached to a Gateway.
func (t *Translator) DiagnoseBackends(
	ctx *krt.Context, id model.ID, route *model.Route, gateway model.Key,
) (list []diag.Diagnostic) {
	refs, services := map[model.BackendRef]bool{}, map[model.ServiceRef]bool{}
	for i := range route.Rules {
		for _, ref := range gatewayapi.References(&route.Rules[i]) {
			if refs[ref] {
				continue
			}
			refs[ref] = true
			b := t.from.Routes.Backend(ctx, id, model.ServiceRef{}, ref)
			if b.Reason != "" {
				continue
			}
			if d, found := t.diagnosePort(ctx, id.Kind, gateway, b.Upstream); found {
				d.Field = fmt.Sprintf("spec.rules[%d]", i)
				d.Message = d.Field + ": " + d.Message
				list = append(list, d)
			}
			if !services[b.Service] {
				faults, _ := t.ofBackend.Fetch(ctx, gatewayapi.Use{Gateway: gateway, Service: b.Service})
				list, services[b.Service] = append(list, faults...), true
			}
		}
	}
	return diag.Abridge(list)
}

// The cause and the remedy for an upstream that [Translator.mayRouteTo] refuses.
const (
	noEndpoint    = "a gateway cannot choose an endpoint of an entry with resolution NONE or DYNAMIC_DNS"
	giveEndpoints = "Use resolution DNS or STATIC. Or give the entry an address and a waypoint, and label it " +
		config.LabelIngressUseWaypoint + "=true."
)

// diagnosePort reads the gateway's pods only for an unusual backend, so that their changes disturb few routes.
func (t *Translator) diagnosePort(
	ctx *krt.Context, kind string, gateway model.Key, u ir.Upstream,
) (_ diag.Diagnostic, found bool) {
	service := t.from.Endpoints.Service(ctx, u.Service)
	if site, ours := t.from.Gateways.Sites.Fetch(ctx, gateway); ours && site.ClientCertificate != nil &&
		!service.SelectsPods() {
		p, _ := t.Sample(ctx, gateway)
		if withheld := t.Withheld(ctx, p, u); len(withheld) > 0 && withheld[0].By.Kind == gatewayapi.KindBackendTLS {
			return diag.Differs("", "The traffic for %s fails, because %s.", u.Service, withheld[0].Cause), true
		}
	}
	port, _ := service.Port(u.Port)
	routable := t.from.Upstreams.MayRouteTo(ctx, u)
	if routable && kind != gatewayapi.KindGRPC && !upstream.ReachesProxy(port) {
		return diag.Diagnostic{}, false
	}
	p, _ := t.Sample(ctx, gateway)
	if !routable && !t.from.Upstreams.ThroughWaypoint(ctx, p, u).IsValid() {
		d := diag.Differs("", "The traffic for %s fails, because %s.", u.Service, noEndpoint).WithRemedy(giveEndpoints)
		d.Status.Type = gatewayapi.ResolvedRefs
		return d, true
	}
	switch c := t.from.Upstreams.Cluster(ctx, p, u, nil); {
	case c.Discovery == nil && upstream.ReachesProxy(port):
		return diag.Differs("", "The gateway sends nothing to port %d of %s, because that could lead to an admin port "+
			"of the proxy (15000, 15004 or 15020).", u.Port, u.Service).WithRemedy("Use another port."), true
	case kind == gatewayapi.KindGRPC && c.Policy != nil && c.Policy.Protocol == ir.HTTP1:
		return diag.Differs("", "gRPC calls to port %d of %s fail, because the gateway speaks HTTP/1.1 to a port that "+
			"is not declared to carry HTTP/2.", u.Port, u.Service).
			WithRemedy("Set the port's appProtocol to kubernetes.io/h2c or grpc, or start its name with grpc."), true
	}
	return diag.Diagnostic{}, false
}
