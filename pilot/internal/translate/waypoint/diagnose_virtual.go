package waypoint

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// DiagnoseVirtualService reports what waypoints do not apply of a VirtualService for the mesh.
func (t *Translator) DiagnoseVirtualService(ctx *krt.Context, key model.Key) []diag.Diagnostic {
	v, exists := t.from.VirtualServices.All.Fetch(ctx, key)
	if !exists || !v.ForMesh() {
		return nil
	}
	hosts, counted, notes := map[string]bool{}, map[written]bool{}, map[noteKey]diag.Diagnostic{}
	// Of the notes on one part, the same one is kept on every replica.
	keep := func(at noteKey, d diag.Diagnostic) {
		if other, has := notes[at]; !has || d.Message < other.Message {
			notes[at] = d
		}
	}
	for at, e := range t.effects.Fetch(ctx, key) {
		maps.Copy(hosts, e.hosts)
		maps.Copy(counted, e.counted)
		for part, d := range e.notes {
			keep(part, d)
		}
		for service := range e.backends {
			if note, refused := t.backendRefusals.Fetch(ctx, serviceUse{at.Of.Name.gateway, service}); refused {
				keep(noteKey{written: written{field: service.String()}}, diag.Differs("spec", "%s", note))
			}
		}
	}
	list := slices.SortedFunc(maps.Values(notes), func(a, b diag.Diagnostic) int {
		return strings.Compare(a.Message, b.Message)
	})
	list = slices.Concat(diag.Abridge(t.unservedHosts(ctx, v, hosts)), diag.Abridge(list))
	if len(hosts) == 0 {
		return list
	}
	return append(list, diag.Abridge(uncounted(v, counted))...)
}

// unservedHosts takes the hosts of the services that a VirtualService applies to.
func (t *Translator) unservedHosts(
	ctx *krt.Context, v *virtualservice.Service, served map[string]bool,
) (list []diag.Diagnostic) {
	const maxHosts = 64 // Each is compared with all that are served. Only warnings are lost by that.
	for _, host := range v.Hosts[:min(len(v.Hosts), maxHosts)] {
		if served[host] || anyKey(served, func(other string) bool { return virtualservice.Overlaps(host, other) }) {
			continue
		}
		// Beside gateways, it is usual to have public names that no service has.
		if d, isService := t.whyUnserved(ctx, v, host); isService || len(v.Gateways) == 1 || len(served) == 0 {
			list = append(list, d.Quietly())
		}
	}
	return list
}

func anyKey(set map[string]bool, holds func(string) bool) bool {
	for key := range set {
		if holds(key) {
			return true
		}
	}
	return false
}

func (t *Translator) whyUnserved(
	ctx *krt.Context, v *virtualservice.Service, host string,
) (_ diag.Diagnostic, isService bool) {
	const lead = "Inside the mesh, this VirtualService has no effect on "
	namespace := v.Key.Key.Namespace
	service, exists := t.from.Entries.Resolve(ctx, host, namespace)
	switch {
	case !exists && entries.IsWildcard(host):
		return diag.New(diag.NeedsWaypoint, diag.Warning,
			lead+"%.300q: no waypoint applies it to a service under that "+
				"name, and ztunnel does not read VirtualServices.", host).At("spec.hosts"), false
	case !exists:
		return diag.New(diag.NotFound, diag.Warning, lead+"%.300q: no Service or ServiceEntry has that host.", host).
			At("spec.hosts").WithRemedy("Correct spec.hosts, or name a gateway in spec.gateways. Write a Service of " +
			"another namespace in full, as " +
			t.from.Settings.Hostname(model.Key{Namespace: "NAMESPACE", Name: "NAME"}) + "."), false
	}
	binding := t.from.Waypoints.ForService(ctx, service)
	switch use := (serviceUse{binding.Gateway, service}); {
	case !binding.Bound():
		return diag.New(diag.NeedsWaypoint, diag.Warning, lead+"%s: that has no waypoint, and ztunnel does not read "+
			"VirtualServices. Only proxyless gRPC clients apply it.", service).At("spec.hosts"), true
	case !slices.Contains(use.authors(), namespace):
		return diag.NoEffect("metadata.namespace", lead+"%s: its waypoint reads only those of the service's namespace "+
			"and of its own.", service).WithRemedy("Move it to namespace " + service.Key.Namespace + "."), true
	case !v.Exports.Cover(use.gateway.Namespace):
		return diag.NoEffect("spec.exportTo", lead+"%s: it is not exported to the namespace of waypoint %s.", service,
			use.gateway).WithRemedy("Add " + use.gateway.Namespace + " to spec.exportTo."), true
	default:
		return diag.Differs("spec.hosts", lead+"%s: its waypoint closes every connection to it, since %s.", service,
			cmp.Or(t.excess(ctx, use), "it has no TCP port")), true
	}
}

// uncounted reports the matches that are for the mesh, and that no waypoint tests as they are written.
func uncounted(v *virtualservice.Service, counted map[written]bool) (list []diag.Diagnostic) {
	check := func(source model.ID, field string, scope virtualservice.Scope, noPort string) {
		var d diag.Diagnostic
		switch isCounted := counted[written{source, field}]; {
		case len(scope.Gateways) > 0 && !slices.Contains(scope.Gateways, virtualservice.Mesh):
			return
		case isCounted && scope.Source.Scope != "" && len(scope.Gateways) == 0:
			d = diag.Differs(field, "%s holds for the callers of every namespace: as in Istio, a waypoint compares "+
				"sourceNamespace with its own namespace.", field).WithRemedy(byCaller)
		case isCounted:
			return
		case scope.Source != krt.Scoped{}:
			d = diag.NoEffect(field, "%s has no effect at a waypoint, which does not test sourceLabels or "+
				"sourceNamespace. Its traffic goes to the rules after it.", field).WithRemedy(byCaller)
		case len(v.Gateways) > 1 && len(scope.Gateways) == 0 && scope.Port != 0: // That port may be a gateway's.
			return
		default:
			d = diag.New(diag.NeverMatches, diag.Warning, "%s has no effect at a waypoint, because it matches no port "+
				"of the service %s.", field, noPort).At(field).
				WithRemedy("Give the service's own port, and not its targetPort. Check the port's name or appProtocol.")
		}
		list = append(list, v.About(source, d.Quietly()))
	}
	for i := range v.HTTP {
		for j := range v.HTTP[i].Matches {
			m := &v.HTTP[i].Matches[j]
			check(v.HTTP[i].Source, m.Field, m.Scope, "that can carry HTTP")
		}
	}
	for _, rule := range v.TLS {
		for _, m := range rule.Matches {
			check(rule.Source, m.Field, m.Scope, "that is declared as TLS")
		}
	}
	for _, rule := range v.TCP {
		for _, m := range rule.Matches {
			check(rule.Source, m.Field, m.Scope, "that can carry plain TCP")
		}
	}
	return list
}

const byCaller = "Match on a header instead. To keep some callers out, use an AuthorizationPolicy."
