package attach

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Place is a part of a proxy that objects can apply to: one Gateway at an ingress gateway, or one service at a
// waypoint.
type Place struct {
	// Pod has the namespace and the labels of the proxy.
	Pod krt.Scoped
	// Gateway has no name at a proxy that only Istio's Gateways select.
	Gateway  model.Key
	Waypoint bool
	// Service is zero for a waypoint's workloads.
	Service model.ServiceRef
}

// Targets lists what an object has to target in order to apply there, narrowest first.
func (p Place) Targets(root string) (targets []Target) {
	if p.Service.Key.Name != "" {
		targets = append(targets, Target(ServiceID(p.Service)))
	}
	targets = append(targets, Target{KindGateway, p.Gateway})
	if p.Waypoint {
		targets = append(targets, Target{KindGatewayClass, model.Key{Namespace: root, Name: config.WaypointClass}})
	}
	return targets
}

// Index finds the objects of one kind that apply at a place.
type Index[K comparable, V any] struct {
	ByTarget *krt.Index[Target, K, V]

	bySelector *krt.SelectorIndex[K, V]
	mesh       *settings.Settings
}

// NewIndex adds an index of some objects to their graph.
func NewIndex[K comparable, V any](
	objects *krt.Collection[K, V], mesh *settings.Settings, attachment func(V) Attachment,
) *Index[K, V] {
	return &Index[K, V]{
		ByTarget: krt.NewIndex(objects, func(_ K, v V) []Target { return attachment(v).Targets() }),
		bySelector: krt.NewSelectorIndex(objects, func(_ K, v V) (krt.Scoped, bool) {
			return attachment(v).Selector, !attachment(v).ForWaypoints()
		}),
		mesh: mesh,
	}
}

// At returns each object that applies at a place once, in no fixed order. A waypoint takes only those that have
// targetRefs.
func (i *Index[K, V]) At(ctx *krt.Context, place Place) []V {
	found := map[K]V{}
	for _, target := range place.Targets(i.mesh.Fetch(ctx).Root) {
		maps.Insert(found, i.ByTarget.Fetch(ctx, target))
	}
	if !place.Waypoint {
		maps.Insert(found, i.bySelector.Fetch(ctx, place.Pod))
	}
	return slices.Collect(maps.Values(found))
}

// Covers reports whether [Index.At] finds an object that has this attachment.
func (a Attachment) Covers(place Place, root string) bool {
	if a.ForWaypoints() {
		targets := place.Targets(root)
		return slices.ContainsFunc(a.Targets(), func(t Target) bool { return slices.Contains(targets, t) })
	}
	inScope := a.Selector.Scope == place.Pod.Scope || a.Selector.Scope == krt.Everywhere
	return !place.Waypoint && inScope && a.Selector.Labels.Selects(place.Pod.Labels)
}
