package derive

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// ByObject has the diagnostics of the objects of one kind that there is something to say about.
type ByObject = krt.Collection[model.Key, []diag.Diagnostic]

// Diagnostics is all that the derivation has to say of users' objects. The kinds that have a field here are those whose
// diagnostics the leader writes, as status or as Events.
type Diagnostics struct {
	Namespaces, Pods, Services, ServiceEntries, WorkloadEntries, DestinationRules *ByObject
	AuthorizationPolicies, PeerAuthentications, RequestAuthentications            *ByObject
	Gateways, ListenerSets, HTTPRoutes, GRPCRoutes, TLSRoutes, TCPRoutes          *ByObject
	VirtualServices, IstioGateways, EnvoyFilters                                  *ByObject
	Telemetries, WasmPlugins, TrafficExtensions                                   *ByObject
	// BackendTLSPolicies has the index of a target where a route has that of a parent.
	BackendTLSPolicies *ByObject

	readers     []func(*krt.Context) []diag.Diagnostic
	subscribers []func(changed func(before, now []diag.Diagnostic))
}

// All returns every diagnostic that reports a problem or names a missing feature, by object and without its status.
func (d *Diagnostics) All(ctx *krt.Context) (all []diag.Diagnostic) {
	for _, read := range d.readers {
		all = append(all, read(ctx)...)
	}
	seen := map[diag.Diagnostic]bool{}
	var kept []diag.Diagnostic
	for _, one := range all {
		one.Status = diag.Status{} // A route has the same for each of its parents.
		if !seen[one] && (one.Severity != diag.None || one.Feature != "") {
			kept, seen[one] = append(kept, one), true
		}
	}
	slices.SortStableFunc(kept, diag.Compare)
	return kept
}

// OnWarning calls warn for each thing that is accepted and does not do what it says, when it first appears.
func (m *Mesh) OnWarning(warn func(string)) {
	holders := map[string]int{} // Several of gRPC's resources can have one diagnostic, as can a route's parents.
	count := func(list []diag.Diagnostic, by int) {
		for _, d := range list {
			if !d.Logged() {
				continue
			}
			text := d.String()
			holders[text] += by
			if holders[text] == 0 {
				delete(holders, text)
			} else if holders[text] == 1 && by > 0 {
				warn(text)
			}
		}
	}
	for _, subscribe := range m.Diagnostics.subscribers {
		subscribe(func(before, now []diag.Diagnostic) {
			count(now, 1)
			count(before, -1)
		})
	}
}

// include makes the diagnostics in a collection's values a part of d.
func include[K comparable, V any](d *Diagnostics, from *krt.Collection[K, V], list func(V) []diag.Diagnostic) {
	d.readers = append(d.readers, func(ctx *krt.Context) (all []diag.Diagnostic) {
		for _, value := range from.All(ctx) {
			all = append(all, list(value)...)
		}
		return all
	})
	d.subscribers = append(d.subscribers, func(changed func(before, now []diag.Diagnostic)) {
		from.Subscribe(func(changes []krt.Change[K, V]) {
			for _, c := range changes {
				changed(list(c.Old), list(c.New))
			}
		})
	})
}

func asIs(list []diag.Diagnostic) []diag.Diagnostic { return list }

// diagnose derives the diagnostics of each object of a kind, and makes them a part of d.
func diagnose[V any](
	d *Diagnostics, kind *kinds.Kind, objects *krt.Collection[model.Key, V],
	find func(*krt.Context, model.Key, V) []diag.Diagnostic,
) *ByObject {
	found := krt.Map(kind.ID(model.Key{}).Kind+" diagnostics", objects, slices.Equal,
		func(ctx *krt.Context, key model.Key, object V) ([]diag.Diagnostic, bool) {
			list := slices.Clone(find(ctx, key, object)) // It may be part of another collection's value.
			for i := range list {
				list[i].Object = kind.ID(key)
			}
			diag.InStatus(list)
			return list, len(list) > 0
		})
	include(d, found, asIs)
	return found
}

// diagnoseByID is [diagnose] for a stage that looks the object up itself.
func diagnoseByID[V any](
	d *Diagnostics, kind *kinds.Kind, objects *krt.Collection[model.Key, V],
	find func(*krt.Context, model.ID) []diag.Diagnostic,
) *ByObject {
	return diagnose(d, kind, objects, func(ctx *krt.Context, key model.Key, _ V) []diag.Diagnostic {
		return find(ctx, kind.ID(key))
	})
}

// Standalone returns the diagnostics that follow from one object and the mesh settings alone. It runs the derivation on
// a mesh that holds nothing else. Set puts the object in its input.
func Standalone(
	install model.Install, options policy.Options, mesh config.Mesh, set func(*model.Inputs),
) (found []diag.Diagnostic) {
	m := newMesh(install, options, false)
	for kind := range kinds.Implemented() {
		kind.Input.Replace(m.Inputs, nil)
	}
	mesh.DiscoverySelectors = nil // They would hide the object, since its namespace is not there to match.
	m.MeshFile.Set(model.Key{}, &mesh)
	set(m.Inputs)
	m.Graph.Flush()
	m.Graph.Read(func(ctx *krt.Context) { found = m.Diagnostics.All(ctx) })
	return exceptAtGateways(slices.DeleteFunc(found, func(d diag.Diagnostic) bool { return !d.Standalone }))
}
