package reach

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// Site is an ingress gateway. It is one of these:
//
//   - A Gateway of the Gateway API, whether or not it has a pod.
//   - A workload that Istio's Gateways can select, such as a Deployment from the gateway chart.
//   - A selector of Istio's Gateways that matches no pod.
type Site struct {
	// Name is NAME.NAMESPACE, or else the selector. Key is zero for a selector.
	Name string
	Key  model.Key
	// Services lead to its pods. [Mesh.Index] adds those of Pods.
	Services  []model.Key
	Listeners []*gatewayapi.Listener
	// Detached has the routes that name it and that it does not accept.
	Detached []gatewayapi.DetachedRoute

	// IstioGateways are those that it serves, and Pods those of its pods that can serve such Gateways.
	IstioGateways []*istiogateway.Gateway
	Pods          []*Workload
	// StandIn is set for a selector. See [NewStandIn].
	StandIn *Workload
}

// SiteName is that of a site with a key.
func SiteName(key model.Key) string { return key.Name + "." + key.Namespace }

func (s *Site) String() string {
	if s.StandIn != nil {
		return s.Name
	}
	return s.Key.String()
}

// NewStandIn returns what stands for the pods that a selector does not find, were they in a namespace. It is none of
// the mesh's workloads.
func NewStandIn(namespace string, g *Ingress) *Workload {
	name := "pods with " + g.Site
	w := &Workload{Workload: &api.Workload{Namespace: namespace}, Ref: name, Group: name, Ingress: g}
	w.party = party{name: name, workload: w, identity: identity{namespace: namespace}, standsIn: true}
	return w
}

// withoutPods is the decision of a stand-in, and of whatever goes by its identity.
func withoutPods(standIn *Workload) decision {
	return because(maybe(topic{
		name: "gateway " + standIn.Ingress.Site + ", whose pods are not in the input,",
		hint: "Add the gateway's Deployment, Service and policies to the files, or ask the cluster, without -f.",
	}, verb{"gets it through", "does not get it through"}, ""),
		"the gateway's pods are not in the input, so their Service, policies and identity are not known")
}

// Configs returns the distinct configurations with which it serves Istio's Gateways, each by one of its pods.
func (s *Site) Configs() (pods []*Workload) {
	if s.StandIn != nil {
		return []*Workload{s.StandIn}
	}
	for _, w := range s.Pods {
		if !slices.ContainsFunc(pods, func(other *Workload) bool { return other.Ingress == w.Ingress }) {
			pods = append(pods, w)
		}
	}
	return pods
}

// goesBy reports whether --gateway can call it so. That is its own name, or that of one of its Gateways.
func (s *Site) goesBy(name, namespace string) bool {
	is := func(key model.Key) bool {
		return name == SiteName(key) || name == key.String() || key == model.Key{Namespace: namespace, Name: name}
	}
	return name == s.Name || is(s.Key) ||
		slices.ContainsFunc(s.IstioGateways, func(g *istiogateway.Gateway) bool { return is(g.ID.Key) })
}

func (m *Mesh) indexSites() {
	slices.SortStableFunc(m.Sites, func(a, b *Site) int {
		return cmp.Or(a.Key.Compare(b.Key), strings.Compare(a.Name, b.Name))
	})
	for _, site := range m.Sites {
		slices.SortFunc(site.Pods, func(a, b *Workload) int { return strings.Compare(a.Uid, b.Uid) })
		site.Services = slices.Clip(site.Services)
		for _, w := range site.Pods {
			for _, key := range slices.Sorted(maps.Keys(w.Services)) {
				if s := m.byKey[key]; s != nil && !s.Entry {
					site.Services = appendNew(site.Services, s.id().Key)
				}
			}
		}
		if site.StandIn != nil {
			site.StandIn.network = m.Network
		}
	}
}
