package analyze

import (
	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func (a *analyzer) routes() map[*kinds.Kind]*krt.Input[model.Key, *model.Route] {
	return map[*kinds.Kind]*krt.Input[model.Key, *model.Route]{
		kinds.HTTPRoute: a.HTTPRoutes, kinds.GRPCRoute: a.GRPCRoutes, kinds.TLSRoute: a.TLSRoutes,
		kinds.TCPRoute: a.TCPRoutes,
	}
}

// misspeltParents reports a Gateway or a ListenerSet that does not exist only if another has nearly its name, or has
// that name in a namespace that the reference leaves out. It may otherwise be in another team's files.
func (a *analyzer) misspeltParents() {
	gateway, set := kinds.Gateway.Name, kinds.ListenerSet.Name
	exists, names := map[model.ID]bool{}, map[[2]string][]string{}
	namespaces := map[[2]string][]string{} // By kind and name.
	note := func(id model.ID, takesRoutes bool) {
		at := [...]string{id.Kind, id.Key.Namespace}
		exists[id], names[at] = true, append(names[at], id.Key.Name)
		if named := [...]string{id.Kind, id.Key.Name}; takesRoutes {
			namespaces[named] = append(namespaces[named], id.Key.Namespace)
		}
	}
	for key, object := range a.Gateways.All(a.ctx) {
		note(kinds.Gateway.ID(key), attach.RoleOf(a.ctx, a.Inputs, object) == attach.NoWaypoint)
	}
	for key := range a.ListenerSets.All(a.ctx) {
		note(kinds.ListenerSet.ID(key), true)
	}
	check := func(at place, parent model.ID) {
		if exists[parent] || parent.Kind != gateway && parent.Kind != set {
			return
		}
		remedy := a.suggest(parent.Kind+"s in "+parent.Key.Namespace, parent.Key.Name, func() []string {
			return names[[...]string{parent.Kind, parent.Key.Namespace}]
		})
		switch others := namespaces[[...]string{parent.Kind, parent.Key.Name}]; {
		case others == nil || parent.Key.Namespace != at.id.Key.Namespace:
		case len(others) == 1:
			remedy = "To name " + parent.Kind + " " + others[0] + "/" + parent.Key.Name + ", add namespace: " +
				others[0] + "."
		default:
			remedy = "Add the namespace of the one that you mean: " + diag.Some(others) + "."
		}
		if at.id.Kind != set && exists[kinds.ListenerSet.ID(parent.Key)] {
			remedy = "To name the ListenerSet, add kind: ListenerSet."
		}
		if remedy != "" { // It has no field, which would hide what the derivation says of the other parents.
			a.add(at.id,
				diag.New(diag.NotFound, diag.Warning, "%s: there is no %s.", at.field, parent).WithRemedy(remedy))
		}
	}
	for kind, routes := range a.routes() {
		for key, route := range routes.All(a.ctx) {
			for _, parent := range route.OtherParents {
				if parent.Fault == "" {
					check(place{kind.ID(key), "spec.parentRefs"}, parent.ID)
				}
			}
		}
	}
	for key, object := range a.ListenerSets.All(a.ctx) {
		check(place{kinds.ListenerSet.ID(key), "spec.parentRef"}, kinds.Gateway.ID(object.Parent))
	}
}

// misspeltClasses reports a Gateway's class that does not exist only if it is nearly one of Mizzen's. The derivation
// reports that of a Gateway with an HBONE listener.
func (a *analyzer) misspeltClasses() {
	for key, gateway := range a.Gateways.All(a.ctx) {
		if attach.ControllerOf(a.ctx, a.Inputs, gateway.Class) != "" ||
			attach.RoleOf(a.ctx, a.Inputs, gateway) != attach.NoWaypoint {
			continue
		}
		ours := func() []string { return []string{attach.IngressClass, config.WaypointClass} }
		if remedy := a.suggest("classes", gateway.Class, ours); remedy != "" {
			a.add(kinds.Gateway.ID(key), diag.New(diag.NotFound, diag.Warning,
				"spec.gatewayClassName: there is no GatewayClass %q, so nothing serves this Gateway.", gateway.Class).
				WithRemedy(remedy))
		}
	}
}
