package analyze

import (
	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func (a *analyzer) routes() map[*kinds.Kind]*krt.Input[model.Key, *model.Route] {
	return map[*kinds.Kind]*krt.Input[model.Key, *model.Route]{
		kinds.HTTPRoute: a.HTTPRoutes, kinds.GRPCRoute: a.GRPCRoutes, kinds.TLSRoute: a.TLSRoutes,
		kinds.TCPRoute: a.TCPRoutes,
	}
}

// misspeltParents reports a Gateway or a ListenerSet that does not exist only if another has nearly its name. It may
// otherwise be in another team's files.
func (a *analyzer) misspeltParents() {
	gateway, set := kinds.Gateway.Name, kinds.ListenerSet.Name
	exists, names := map[model.ID]bool{}, map[[2]string][]string{}
	note := func(id model.ID) {
		at := [...]string{id.Kind, id.Key.Namespace}
		exists[id], names[at] = true, append(names[at], id.Key.Name)
	}
	for key := range a.Gateways.All(a.ctx) {
		note(kinds.Gateway.ID(key))
	}
	for key := range a.ListenerSets.All(a.ctx) {
		note(kinds.ListenerSet.ID(key))
	}
	check := func(at place, parent model.ID) {
		if exists[parent] || parent.Kind != gateway && parent.Kind != set {
			return
		}
		remedy := a.suggest(parent.Kind+"s in "+parent.Key.Namespace, parent.Key.Name, func() []string {
			return names[[...]string{parent.Kind, parent.Key.Namespace}]
		})
		if at.id.Kind != set && exists[kinds.ListenerSet.ID(parent.Key)] {
			remedy = "To name the ListenerSet, add kind: ListenerSet."
		}
		if remedy != "" { // It has no field, which would hide what the derivation says of the other parents.
			a.add(at.id, diag.New(diag.NotFound, diag.Warning, "%s: there is no %s.", at.field, parent).WithRemedy(remedy))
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
