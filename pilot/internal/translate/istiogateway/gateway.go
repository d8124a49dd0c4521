// Package istiogateway reads Istio's own kind Gateway: its servers (server.go), their TLS (tls.go and keys.go) and the
// VirtualServices that attach to them (attach.go). None of that depends on a proxy. Package ingress merges the servers
// of all the Gateways that select one.
package istiogateway

import (
	"cmp"
	"iter"
	"reflect"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Gateway is one that has been read.
type Gateway struct {
	Age
	// Name is its key, or for that of an Ingress the one that istiod makes up.
	Name model.Key
	// Selector matches pods in every namespace. If it is empty, it matches those for which [IsGatewayPod] holds.
	Selector krt.Labels
	// Servers has those that are valid.
	Servers []*Server
	// Flaws follow from the object alone.
	Flaws []diag.Diagnostic
}

// Age orders Gateways from oldest to youngest.
type Age struct {
	ID      model.ID
	Created int64
}

// Compare is negative if a is the older.
func (a Age) Compare(b Age) int {
	if a.Created != b.Created {
		return cmp.Compare(a.Created, b.Created)
	}
	return virtualservice.CompareNames(a.ID, b.ID)
}

// Parse reads a spec. Unreadable is as in [model.Custom].
func Parse(age Age, spec *networkingapi.Gateway, unreadable string) *Gateway {
	g := &Gateway{Age: age, Name: age.ID.Key, Selector: krt.NewLabels(spec.GetSelector())}
	if unreadable != "" {
		g.Flaws = append(g.Flaws, diag.New(diag.NotAsWritten, diag.Error, "spec: %s. Its servers therefore serve "+
			"nothing.", unreadable).At("spec").Lacking("a Gateway that cannot be read"))
	}
	for i, written := range spec.GetServers() {
		if s := g.parseServer(i, written); s != nil {
			s.Closed = s.Closed || unreadable != ""
			g.Servers = append(g.Servers, s)
		}
	}
	g.Flaws = diag.Standalone(diag.Abridge(g.Flaws)...)
	return g
}

// Gateways has those of the namespaces that count.
type Gateways struct {
	All *krt.Collection[model.ID, *Gateway]
	// Attached has the VirtualServices that name some Gateway.
	Attached *krt.Collection[virtualservice.Key, *Attached]

	in         *model.Inputs
	mesh       *settings.Settings
	bySelector *krt.SelectorIndex[model.ID, *Gateway]
}

// KindIngress is the kind of the Gateways and VirtualServices that are derived from Kubernetes Ingresses.
const KindIngress = "Ingress"

// Derived has those.
type Derived struct {
	Gateways *krt.Collection[model.ID, *Gateway]
	Services *krt.Collection[virtualservice.Key, *virtualservice.Service]
}

// New adds the Gateways to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, services *virtualservice.Services, derived Derived) *Gateways {
	g := &Gateways{in: in, mesh: mesh}
	written := rekeyed("Istio's Gateways", krt.Map("parsed Gateways of Istio's", in.IstioGateways.Collection, deepEqual,
		func(ctx *krt.Context, key model.Key, object *model.IstioGateway) (*Gateway, bool) {
			age := Age{model.ID{Kind: virtualservice.KindGateway, Key: key}, object.Created}
			return Parse(age, object.Spec, object.Unreadable), mesh.Discovers(ctx, key.Namespace)
		}), func(g *Gateway) []model.ID { return []model.ID{g.ID} })
	g.All = krt.Join("Gateways with servers", written, derived.Gateways)
	g.bySelector = krt.NewSelectorIndex(g.All, func(_ model.ID, gateway *Gateway) (krt.Scoped, bool) {
		return krt.Scoped{Scope: krt.Everywhere, Labels: gateway.Selector}, true
	})
	forGateways := rekeyed("VirtualServices for gateways", services.All,
		func(s *virtualservice.Service) []virtualservice.Key {
			if len(s.Hosts) == 0 || len(s.Gateways) == 1 && s.Gateways[0] == virtualservice.Mesh {
				return nil
			}
			return []virtualservice.Key{s.Key}
		})
	g.attach(krt.Join("routes for servers", forGateways, derived.Services))
	return g
}

func deepEqual[V any](a, b V) bool { return reflect.DeepEqual(a, b) }

// rekeyed has each item under the keys that it gives, which no other item may give.
func rekeyed[K, N, V comparable](name string, from *krt.Collection[K, V], keys func(V) []N) *krt.Collection[N, V] {
	return krt.Group(name, krt.NewIndex(from, func(_ K, item V) []N { return keys(item) }), krt.Same,
		func(_ *krt.Context, _ N, all iter.Seq2[K, V]) (only V, _ bool) {
			for _, only = range all {
				break
			}
			return only, true
		})
}

// Selecting yields the Gateways whose selectors match a pod.
func (g *Gateways) Selecting(ctx *krt.Context, pod krt.Scoped) iter.Seq[*Gateway] {
	selecting := g.bySelector.Fetch(ctx, pod)
	return func(yield func(*Gateway) bool) {
		for _, gateway := range selecting {
			if (!gateway.Selector.Empty() || IsGatewayPod(pod.Labels)) && !yield(gateway) {
				return
			}
		}
	}
}

// IsGatewayPod tells a gateway's pod by a label that the charts, the injection or a Gateway's deployment give it. Any
// pod can claim to be a gateway, and a Gateway with no selector must not hand its routes to them all.
func IsGatewayPod(labels krt.Labels) bool {
	const (
		canonicalName   = "service.istio.io/canonical-name"
		managedWaypoint = "istio.io-mesh-controller"
	)
	if role, has := labels.Lookup("istio"); has {
		return role != "pilot" && role != "istiod"
	}
	return (labels.Has(config.LabelGatewayName) || labels.Has(canonicalName)) &&
		labels.Get(config.LabelGatewayManaged) != managedWaypoint
}
