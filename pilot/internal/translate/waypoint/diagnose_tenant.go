package waypoint

import (
	"fmt"
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file tells tenants what tenant.go refuses them.

// refusedAddresses has a clause for each address of a ServiceEntry that a waypoint does not serve it at.
func (t *Translator) refusedAddresses(ctx *krt.Context, use serviceUse) (clauses []string) {
	entry := t.from.Endpoints.Service(ctx, use.service).Entry
	if entry == nil {
		return nil
	}
	for _, block := range entry.Addresses {
		if upstream.IsLocal(block) && entry.Key.Namespace != use.gateway.Namespace {
			clauses = append(clauses, fmt.Sprintf("%s in spec.addresses %s", block.Addr(), upstream.CauseLocal))
		} else if owner, taken := t.from.Waypoints.ServiceAt(ctx, block.Addr()); taken && block.IsSingleIP() &&
			owner.Key.Namespace != entry.Key.Namespace &&
			slices.Contains(t.from.Waypoints.ForService(ctx, owner).Gateways(), use.gateway) {
			clauses = append(clauses,
				fmt.Sprintf("%s in spec.addresses belongs to %s, so the entry needs another", block.Addr(), owner))
		}
	}
	return clauses
}

func refusalNote(gateway model.Key, what string, clauses []string) string {
	if len(clauses) == 0 {
		return ""
	}
	return fmt.Sprintf("Waypoint %s is shared by several namespaces, so it refuses part of %s: %s.", gateway, what,
		diag.Clauses(clauses))
}

// DiagnoseService adds to a service's condition [model.WaypointBound] what its waypoints refuse of it.
func (t *Translator) DiagnoseService(ctx *krt.Context, service model.ServiceRef) (list []diag.Diagnostic) {
	for _, gateway := range t.from.Waypoints.ForService(ctx, service).Gateways() {
		use := serviceUse{gateway, service}
		if cause := t.excess(ctx, use); cause != "" {
			list = append(list,
				diag.Differs("spec", "Waypoint %s closes every connection to this service, since %s.", gateway, cause))
		} else if clauses := append(t.refusedAddresses(ctx, use),
			t.from.Upstreams.Refusals(ctx, use.gateway, use.service)...); len(clauses) > 0 {
			list = append(list, diag.Differs("spec", "%s", refusalNote(gateway, "this service", clauses)))
		}
	}
	return diag.In(model.WaypointBound, list...)
}

// backendUses lists the backends that the waypoints of a parent send to for a route.
func (t *Translator) backendUses(
	ctx *krt.Context, from model.ID, r *model.Route, parent model.ServiceRef,
) (uses []serviceUse) {
	if from.Key.Namespace != parent.Key.Namespace {
		return nil
	}
	for _, gateway := range t.from.Waypoints.ForService(ctx, parent).Gateways() {
		for i := range r.Rules {
			for _, ref := range gatewayapi.References(&r.Rules[i]) {
				b := t.from.Routes.Backend(ctx, from, parent, ref)
				if use := (serviceUse{gateway, b.Service}); b.Reason == "" && b.Service != parent &&
					!slices.Contains(uses, use) {
					uses = append(uses, use)
				}
			}
		}
	}
	return uses
}

// findBackendRefusals works out a backend's refusals once, however many routes have it.
func (t *Translator) findBackendRefusals() {
	t.backendRefusals = krt.Map("refusals of backends", t.usage.backends, krt.Same,
		func(ctx *krt.Context, use serviceUse, _ struct{}) (string, bool) {
			if t.from.Gateways.IsGateway(ctx, use.gateway) {
				return "", false
			}
			note := refusalNote(use.gateway, use.service.String(),
				t.from.Upstreams.Refusals(ctx, use.gateway, use.service))
			return note, note != ""
		})
}

// DiagnoseBackends adds to a route's condition ResolvedRefs what waypoints refuse of the first backend that is at
// fault. A backend need not be bound itself, and then has no condition of its own.
func (t *Translator) DiagnoseBackends(ctx *krt.Context, from model.ID, r *model.Route) (list []diag.Diagnostic) {
	for i, parent := range r.Parents {
		for _, use := range t.backendUses(ctx, from, r, parent.Service) {
			if note, refused := t.backendRefusals.Fetch(ctx, use); refused {
				d := diag.Differs("spec.rules", "%s", note)
				d.Status = diag.Status{Type: gatewayapi.ResolvedRefs, Parent: i}
				list = append(list, d)
				break
			}
		}
	}
	return list
}

// DiagnoseWorkloadEntry adds to the entry's condition [entries.Accepted] where it would stand for what is another's.
func (t *Translator) DiagnoseWorkloadEntry(
	ctx *krt.Context, key model.Key, spec *networkingapi.WorkloadEntry,
) (list []diag.Diagnostic) {
	if upstream.HasComma(spec.GetServiceAccount()) {
		list = append(list, diag.Differs("spec.serviceAccount",
			"Waypoints open no tunnel to this entry, since spec.serviceAccount has a comma and should be one name."))
	}
	if ip, isIP := entries.ParseIP(spec.GetAddress()); isIP {
		if owner, taken := t.from.Waypoints.ForeignServiceAt(ctx, ip, key.Namespace); taken {
			list = append(list, diag.Differs("spec.address",
				"Calls to spec.address do not come to this entry, since %s has that address.", owner))
		}
	}
	return diag.In(entries.Accepted, list...)
}

// DiagnoseServiceEntry reports the ports that its waypoint has to refuse, and target ports that need a waypoint.
func (t *Translator) DiagnoseServiceEntry(ctx *krt.Context, key model.Key) (list []diag.Diagnostic) {
	ref := model.ServiceRef{Key: key, Entry: true}
	service, bound := t.from.Endpoints.Service(ctx, ref), t.from.Waypoints.ForService(ctx, ref).Bound()
	choosesPort := upstream.ResolvesRequests(service) &&
		slices.ContainsFunc(service.Entry.Spec.GetHosts(), func(host string) bool { return !upstream.FixesPort(host) })
	for _, port := range service.Ports {
		refuse := func(cause string) {
			list = append(list,
				diag.Differs("spec.ports", "The waypoint refuses port %d, since %s.", port.Number, cause))
		}
		switch {
		case !bound && service.Entry.Passthrough() && port.TargetNumber != port.Number:
			list = append(list, diag.New(diag.NeedsWaypoint, diag.Warning,
				"The targetPort of port %d has no effect without a waypoint: "+
					"under resolution NONE, ztunnel keeps the port that was called.", port.Number).At("spec.ports"))
		case !bound:
		case upstream.ReachesProxy(port):
			refuse("it could lead to an admin port of the proxy (15000, 15004 or 15020)")
		case upstream.ResolvesRequests(service) && port.Traffic().Opaque():
			refuse("resolution DYNAMIC_DNS needs HTTP to tell the host")
		case choosesPort:
			refuse("one of spec.hosts is so wide that a request could choose its own port; " +
				"give a host such as *.example.com")
		}
	}
	return diag.Abridge(list)
}
