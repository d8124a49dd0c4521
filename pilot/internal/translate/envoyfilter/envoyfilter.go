// Package envoyfilter reads EnvoyFilters, and says which of their patches apply to each part of a waypoint or an
// ingress gateway. Package emit/patch applies them.
//
// An object applies whole or not at all. If one of its patches cannot be applied, the object has failed, and those of
// its patches that may be guards close what they match. effect.go says which those are, and guest.go what a guest may
// do at another namespace's waypoint.
package envoyfilter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Kind is that of the objects.
const Kind = "EnvoyFilter"

// Class is a type of resource.
type Class uint8

// The classes, and their number.
const (
	Listeners Class = iota
	Routes
	Clusters
	Classes
)

func (c Class) has(target ir.PatchTarget) bool {
	switch {
	case target < ir.PatchTable:
		return c == Listeners
	case target < ir.PatchCluster:
		return c == Routes
	}
	return c == Clusters
}

// Site is a gateway, one service at a waypoint or, with no service, all of a waypoint.
type Site struct {
	ir.Proxy
	Service model.ServiceRef
}

func (s Site) place() attach.Place {
	return attach.Place{
		Pod: krt.Scoped{Scope: s.Namespace, Labels: s.Labels}, Gateway: s.Gateway(), Waypoint: !s.Ingress,
		Service: s.Service,
	}
}

// Translator finds the patches for a site.
type Translator struct {
	// All has the objects of the namespaces that count.
	All *krt.Collection[model.Key, *Filter]

	mesh     *settings.Settings
	grants   *attach.Grants
	attached *attach.Index[model.Key, *Filter]
	// addedForServices has the names of the HTTP filters that objects add for single services.
	addedForServices *krt.Collection[string, struct{}]
	// exists spares a mesh with no EnvoyFilter the record of each look-up.
	exists *krt.Singleton[bool]
}

// New adds the translator's collections to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, grants *attach.Grants) *Translator {
	t := &Translator{mesh: mesh, grants: grants}
	t.All = krt.Map("parsed EnvoyFilters", in.EnvoyFilters.Collection, (*Filter).equal,
		func(ctx *krt.Context, key model.Key, object *model.EnvoyFilter) (*Filter, bool) {
			if !mesh.HeedsPolicies(ctx, key.Namespace) {
				return nil, false
			}
			return parse(key, object, mesh.Fetch(ctx).Root), true
		})
	t.attached = attach.NewIndex(t.All, mesh, func(f *Filter) attach.Attachment { return f.Attachment })
	t.addedForServices = filtersForServices(t.All)
	t.exists = krt.NewSingleton(in.Graph, "any EnvoyFilter", krt.Same, func(ctx *krt.Context) bool {
		for range t.All.All(ctx) {
			return true
		}
		return false
	})
	return t
}

// At returns the patches of a class for a site, in the order in which they apply.
func (t *Translator) At(ctx *krt.Context, site Site, class Class) (list []*ir.EnvoyFilter) {
	for _, a := range t.applying(ctx, site) {
		if out := a.write(class); len(out.Patches) > 0 {
			list = append(list, out)
		}
	}
	return list
}

// IsAttached reports whether an object is attached to a site, whatever its patches are for.
func (t *Translator) IsAttached(ctx *krt.Context, f *Filter, site Site) bool {
	return f.Attachment.Covers(site.place(), t.mesh.Fetch(ctx).Root)
}

// Called returns what the patches for a site need clusters for: the names in their values, and the hosts in the
// annotation [ReferencedServices].
func (t *Translator) Called(ctx *krt.Context, site Site) (clusters, services []string) {
	for _, a := range t.applying(ctx, site) {
		if a.fault.cause != "" || a.guest {
			continue
		}
		for _, p := range a.patches {
			clusters = append(clusters, p.clusters...)
		}
		services = append(services, a.services...)
	}
	return clusters, services
}

// application is what becomes of an object at one site.
type application struct {
	*Filter
	// patches has those that are for that kind of proxy.
	patches []*patch
	ingress bool
	// scoped means that it is for one service, and guest that it is also held to the patches that guests may have.
	scoped, guest bool
	fault         fault
}

// fault is why an object fails.
type fault struct{ field, cause, remedy string }

// application does not know whether the object is past its namespace's limit.
func (t *Translator) application(ctx *krt.Context, f *Filter, site Site) application {
	root := t.mesh.Fetch(ctx).Root
	wide := Site{Proxy: site.Proxy}.place().Targets(root)
	a := application{Filter: f, ingress: site.Ingress}
	a.patches = slices.DeleteFunc(slices.Clone(f.patches), func(p *patch) bool { return !p.isFor(site.Proxy) })
	a.scoped = !site.Ingress && !slices.ContainsFunc(f.Attachment.Targets(), func(to attach.Target) bool {
		return slices.Contains(wide, to)
	})
	a.guest = a.scoped && !t.grants.MayExtend(ctx, model.ID{Kind: Kind, Key: f.Key}, site.Gateway(), root)
	a.fault = a.findFault(site.Gateway())
	return a
}

func (t *Translator) applying(ctx *krt.Context, site Site) (list []application) {
	if !t.exists.Fetch(ctx) {
		return nil
	}
	for _, f := range t.attached.At(ctx, site.place()) {
		list = append(list, t.application(ctx, f, site))
	}
	root := t.mesh.Fetch(ctx).Root
	inRoot := func(a application) int {
		if a.Key.Namespace == root {
			return 0
		}
		return 1
	}
	slices.SortFunc(list, func(a, b application) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), inRoot(a)-inRoot(b), a.Compare(b.Age))
	})
	failExcess(list)
	return list
}

func (a application) findFault(gateway model.Key) fault {
	if a.unreadable != "" {
		return fault{"spec", a.unreadable, "Correct the object."}
	}
	for _, p := range a.patches {
		switch {
		case p.fault.cause != "":
			return p.fault
		case a.guest && p.asGuest.cause != "":
			return fault{p.field(), fmt.Sprintf("waypoint %s belongs to another namespace, so %s", gateway,
				p.asGuest.cause), fmt.Sprintf("Use a waypoint of your own, or ask for a ReferenceGrant in namespace "+
				"%s from EnvoyFilters in %s to Gateway %s.", gateway.Namespace, a.Key.Namespace, gateway.Name)}
		case a.scoped && p.Target <= ir.PatchListenerFilter:
			return fault{p.field(), "all the services of a waypoint share its listener, so an EnvoyFilter for one " +
				"service cannot patch that", "Name the waypoint's Gateway in targetRefs."}
		}
	}
	return fault{}
}

// failExcess fails the objects that take their namespace past the limit of any class at one site.
func failExcess(list []application) {
	type account struct {
		namespace string
		scoped    bool
	}
	used := map[account][Classes]int{}
	for i, a := range list {
		own, most := account{a.Key.Namespace, a.scoped}, limit.PatchBytes
		if a.guest {
			most = limit.GuestPatchBytes
		}
		sizes := used[own]
		for _, p := range a.patches {
			for class := range Classes {
				if class.has(p.Target) {
					sizes[class] += p.weight(a.guest)
				}
			}
		}
		if a.fault.cause == "" && slices.Max(sizes[:]) > most {
			list[i].fault = fault{"spec.configPatches", fmt.Sprintf("with it, the patches that its namespace has "+
				"there come to more than the limit of %d KiB, in which a value that is copied counts several times",
				most>>10), "See docs/reference/limits.md."}
		} else if a.fault.cause == "" {
			used[own] = sizes
		}
	}
}

func (a application) write(class Class) *ir.EnvoyFilter {
	out := &ir.EnvoyFilter{Key: a.Key, Generation: a.generation, Failed: a.fault.cause != "", Checked: a.guest}
	var indexes strings.Builder
	for _, p := range a.patches {
		own := p.Patch
		switch {
		case !class.has(p.Target):
			continue
		case out.Failed && a.scoped && p.Target <= ir.PatchListenerFilter: // It closes only its own service.
			own.Target, own.Match = ir.PatchChain, ir.PatchMatch{}
		case a.guest && !out.Failed:
			own.Value = p.asGuest.value
		}
		if out.Failed {
			own.Value = ""
		}
		if out.Failed && a.guest { // With no name it holds no place, which could take another's patch.
			own.Name = ""
		}
		if a.ingress {
			own.Match.OnlyInbound, own.Match.OnlyOutbound = false, false
		}
		out.Patches = append(out.Patches, own)
		fmt.Fprint(&indexes, p.Index, " ")
	}
	out.Digest = xxhash.Sum64String(fmt.Sprint(a.digest, out.Failed, a.guest, a.scoped, indexes.String()))
	return out
}
