package endpoints

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Subset returns the service with only the endpoints that have some labels.
func (s Service) Subset(labels krt.Labels) Service {
	s.subset = labels
	return s
}

// Label returns the value of an endpoint's label, as [Place.Label] does.
func (e Endpoint) Label(name string) string { return e.Place.Label(e.Labels, name) }

// Label returns the value of a label of a workload that is here. As in Istio, the place adds the labels of topology.
func (p Place) Label(own krt.Labels, name string) string {
	var value string
	switch name {
	case corev1.LabelTopologyRegion:
		value = p.Region
	case corev1.LabelTopologyZone:
		value = p.Zone
	case config.LabelSubzone:
		value = p.Subzone
	case corev1.LabelHostname:
		value = p.Node
	}
	return cmp.Or(value, own.Get(name))
}

// addedLabels are those that an endpoint can have though its pod does not.
var addedLabels = []string{
	corev1.LabelTopologyRegion, corev1.LabelTopologyZone, config.LabelSubzone, corev1.LabelHostname,
	config.LabelCluster, config.LabelNetwork,
}

func (f *finder) inSubset(e Endpoint) bool {
	for name, wanted := range f.service.subset.All() {
		value := e.Label(name)
		switch name {
		case config.LabelCluster:
			value = f.mesh.ClusterID
		case config.LabelNetwork:
			value = cmp.Or(value, f.mesh.Fetch(f.ctx).Network)
		}
		if value != wanted || value == "" && !e.Labels.Has(name) {
			return false
		}
	}
	return true
}

// Any reports whether a host of s has an endpoint, ready or not. It stops at the first pod that it finds.
func (e *Endpoints) Any(ctx *krt.Context, s Service, host string) bool {
	if !s.selector.Empty() {
		labels := maps.Collect(s.subset.All())
		maps.DeleteFunc(labels, func(name, _ string) bool { return slices.Contains(addedLabels, name) })
		maps.Insert(labels, s.selector.All())
		f := finder{Endpoints: e, ctx: ctx, service: s}
		selector := krt.Scoped{Scope: s.Ref.Key.Namespace, Labels: krt.NewLabels(labels)}
		for _, pod := range e.cache.Selected(ctx, selector, true) {
			if f.inSubset(Endpoint{Place: e.PlaceOf(ctx, pod), Labels: pod.Labels}) {
				return true
			}
		}
	}
	return len(s.Ports) > 0 && len(e.Listed(ctx, s, host, s.Ports[0].Number)) > 0
}
