package endpoints

import (
	"cmp"
	"math"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// maxWeight keeps the sum of a cluster's weights within the 32 bits that clients allow.
const maxWeight = math.MaxUint16

// Weight is its share of the traffic, in relation to the others.
func (e Endpoint) Weight() uint32 { return min(max(e.weight, 1), maxWeight) }

// Weighing returns the endpoint with another weight.
func (e Endpoint) Weighing(weight uint32) Endpoint {
	e.weight = weight
	return e
}

// Place is where an endpoint or a caller is.
type Place struct {
	model.Locality
	Node string
}

// PlaceOf returns where a pod is.
func (e *Endpoints) PlaceOf(ctx *krt.Context, pod *model.Pod) Place {
	if labelled := labelledLocality(pod.Labels); labelled != "" {
		return Place{model.ParseLocality(labelled), pod.Node}
	}
	node, _ := e.in.Nodes.Fetch(ctx, model.Key{Name: pod.Node})
	return Place{node.Locality, pod.Node}
}

// PlaceOfEntry returns where a WorkloadEntry, or an endpoint of a ServiceEntry, is.
func PlaceOfEntry(spec *networkingapi.WorkloadEntry, labels krt.Labels) Place {
	return Place{Locality: model.ParseLocality(cmp.Or(spec.GetLocality(), labelledLocality(labels)))}
}

// labelledLocality reads dots as slashes, which a label's value cannot have.
func labelledLocality(labels krt.Labels) string {
	return strings.ReplaceAll(cmp.Or(labels.Get(config.LabelLocality), labels.Get(config.LabelOldLocality)), ".", "/")
}

// CommonPlace returns as much of a locality as all the pods that a selector matches have in common.
func (e *Endpoints) CommonPlace(ctx *krt.Context, selector krt.Scoped) (common Place) {
	first := true
	for _, pod := range e.cache.Selected(ctx, selector, true) {
		switch at := e.PlaceOf(ctx, pod); {
		case first:
			common.Locality, first = at.Locality, false
		case at.Region != common.Region:
			common = Place{}
		case at.Zone != common.Zone:
			common.Zone, common.Subzone = "", ""
		case at.Subzone != common.Subzone:
			common.Subzone = ""
		}
	}
	return common
}

// Distribution is the traffic distribution in force for a service.
func (e *Endpoints) Distribution(ctx *krt.Context, s Service) model.Distribution {
	return e.mesh.Distribution(ctx, s.Ref.Key.Namespace, s.distribution)
}

// Origin is as much of a caller's place as a service cares about. Callers with equal origins share a list of endpoints.
// The zero value prefers nothing.
type Origin struct {
	place Place
	// depth is how many of region, zone, subzone and node count.
	depth     int
	nodeLocal bool
}

// Origin returns the origin of a caller of s.
func (e *Endpoints) Origin(ctx *krt.Context, s Service, caller Place) Origin {
	switch distribution := e.Distribution(ctx, s); {
	case s.nodeLocal:
		return Origin{place: Place{Node: caller.Node}, nodeLocal: true}
	case caller == Place{}:
	case distribution == model.DistributionSameZone:
		return Origin{place: Place{Locality: model.Locality{Region: caller.Region, Zone: caller.Zone}}, depth: 2}
	case distribution == model.DistributionSameNode:
		return Origin{place: caller, depth: 4}
	}
	return Origin{}
}

// Distance counts the levels that are left when one first differs, as ztunnel does.
func (o Origin) Distance(to Place) int {
	same := [...]bool{
		o.place.Region == to.Region, o.place.Zone == to.Zone, o.place.Subzone == to.Subzone, o.place.Node == to.Node,
	}
	if at := slices.Index(same[:o.depth], false); at >= 0 {
		return o.depth - at
	}
	return 0
}

// Excludes reports whether a caller from here may not be sent to an endpoint.
func (o Origin) Excludes(e Endpoint) bool {
	return o.nodeLocal && (e.Place.Node == "" || e.Place.Node != o.place.Node)
}
