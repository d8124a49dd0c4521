package locality

import (
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Setting is a localityLbSetting that has an effect. The zero value has none.
type Setting struct {
	active bool
	// spec is nil for the mesh's default. It is never changed, so its address can be part of a key.
	spec *networkingapi.LocalityLoadBalancerSetting
}

// Active reports whether it can make a difference between endpoints.
func (s Setting) Active() bool { return s.active }

// Distributes reports whether it gives localities weights, and not priorities.
func (s Setting) Distributes() bool { return len(s.spec.GetDistribute()) > 0 }

// Choose follows Istio: a DestinationRule's setting goes before a service's traffic distribution, and that before the
// mesh's setting, which is on by default. It reports true if the traffic distribution counts.
func Choose(policy *networkingapi.TrafficPolicy, mesh *config.Mesh, service model.Distribution) (Setting, bool) {
	spec := policy.GetLoadBalancer().GetLocalityLbSetting()
	if spec == nil {
		if service == model.DistributionSameZone || service == model.DistributionSameNode {
			return Setting{}, true
		}
		spec = mesh.Locality
	}
	// Without outlier detection, Envoy would never leave a priority whose endpoints are ready and failing.
	if Disabled(spec) || len(spec.GetDistribute()) == 0 && policy.GetOutlierDetection() == nil {
		return Setting{}, false
	}
	return Setting{true, spec}, false
}

// Disabled reports whether a setting says enabled: false.
func Disabled(spec *networkingapi.LocalityLoadBalancerSetting) bool {
	return spec.GetEnabled() != nil && !spec.GetEnabled().GetValue()
}

// Preference is how one caller ranks the endpoints of a service. It holds only what matters of the caller, so callers
// with equal preferences share a list. The zero value prefers nothing.
type Preference struct {
	// Origin is for a service's traffic distribution, and for internalTrafficPolicy.
	Origin endpoints.Origin

	// shares is the item of distribute for the caller's locality.
	shares *networkingapi.LocalityLoadBalancerSetting_Distribute
	// failover is active if endpoints have priorities. Then wanted has the values of the labels in failoverPriority.
	failover Setting
	wanted   krt.Labels
	// byLocality means that endpoints are ranked by their distance from the locality from. If nextRegion is set, it
	// goes before the other regions.
	byLocality bool
	from       model.Locality
	nextRegion string
}

// Caller is a proxy or a gRPC client.
type Caller struct {
	Place  endpoints.Place
	Labels krt.Labels
}

// Prefer returns a caller's preference among the endpoints of a service, under a policy that may be nil.
func Prefer(
	ctx *krt.Context, registry *endpoints.Endpoints, mesh *config.Mesh, service endpoints.Service,
	policy *networkingapi.TrafficPolicy, caller Caller,
) Preference {
	setting, byService := Choose(policy, mesh, registry.Distribution(ctx, service))
	p := setting.For(caller)
	if byService || service.NodeLocal() {
		p.Origin = registry.Origin(ctx, service, caller.Place)
	}
	return p
}

// For returns a caller's preference under the setting alone.
func (s Setting) For(caller Caller) (p Preference) {
	if !s.active {
		return p
	}
	if s.Distributes() {
		covers := patterns(caller.Place.Locality)
		for _, item := range s.spec.GetDistribute() {
			if slices.Contains(covers[:], parsePattern(item.GetFrom())) {
				return Preference{shares: item}
			}
		}
		return p
	}
	wanted := map[string]string{}
	for _, item := range s.labels() {
		name, value, fixed := strings.Cut(item, "=")
		if !fixed {
			value = caller.Place.Label(caller.Labels, name)
		}
		wanted[name] = value
	}
	p.failover, p.wanted = s, krt.NewLabels(wanted)
	if p.byLocality = len(wanted) == 0 || len(s.spec.GetFailover()) > 0; p.byLocality {
		p.from = caller.Place.Locality
		for _, item := range s.spec.GetFailover() {
			if item.GetFrom() == p.from.Region {
				p.nextRegion = item.GetTo()
				break
			}
		}
	}
	return p
}

func (s Setting) labels() []string {
	all := s.spec.GetFailoverPriority()
	return all[:min(len(all), limit.FailoverLabels)]
}

// distance is lower for an endpoint that is to be tried sooner. Labels count first, and then locality.
func (p Preference) distance(e endpoints.Endpoint) int {
	if !p.failover.active {
		return p.Origin.Distance(e.Place)
	}
	const localityLevels = 5
	labels, distance := p.failover.labels(), 0
	for i, item := range labels {
		name, _, _ := strings.Cut(item, "=")
		// Every endpoint is in the caller's cluster and network.
		if name != config.LabelNetwork && name != config.LabelCluster && e.Label(name) != p.wanted.Get(name) {
			distance = (len(labels) - i) * localityLevels
			break
		}
	}
	switch to := e.Place; {
	case !p.byLocality:
	case to.Region != p.from.Region && p.nextRegion != "" && to.Region != p.nextRegion:
		distance += 4
	case to.Region != p.from.Region:
		distance += 3
	case to.Zone != p.from.Zone:
		distance += 2
	case to.Subzone != p.from.Subzone:
		distance++
	}
	return distance
}
