package gatewayapi

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The kinds of object that have listeners.
const (
	KindGateway     = attach.KindGateway
	KindListenerSet = "ListenerSet"
)

// Gateways has the ingress gateways of the namespaces that count, with their listeners and routes. None of it depends
// on whether a proxy is connected.
type Gateways struct {
	// Sites has the Gateways themselves.
	Sites *krt.Collection[model.Key, *Site]
	// Listeners has those of each Gateway and then those of its ListenerSets, oldest set first.
	Listeners *krt.Collection[model.Key, []*Listener]
	// Hosts has the routes for each hostname of each listener.
	Hosts *krt.Collection[HostKey, Host]
	// Uses has the services that each Gateway's routes send to.
	Uses *krt.Collection[Use, struct{}]
	// Wanted has the Secrets and ConfigMaps that each Gateway and ListenerSet refers to, and may use.
	Wanted *krt.Collection[krt.Part[model.Key, model.ID], struct{}]

	routes *Routes

	sitesByService *krt.Index[model.Key, model.Key, *Site]
	// parents has only what routes attach by, so that a certificate's change disturbs no route.
	parents       *krt.Collection[parentKey, *parent]
	setsByGateway *krt.Index[model.Key, parentKey, *parent]
	checked       *krt.Collection[parentKey, []*Listener]
	settled       *krt.Collection[krt.Part[model.Key, model.ID], []*Listener]

	attached *krt.Collection[routeKey, *attachedRoute]
	counts   *krt.Collection[ListenerKey, int]
	cutoffs  *krt.Collection[tenancy, model.Age]
	shadows  *krt.Index[model.ID, krt.Part[HostKey, model.ID], []diag.Diagnostic]
}

// Site is what a Gateway says about its proxies.
type Site struct {
	model.Age
	// Services lead to its proxies. With Manual, the pods that they select are its proxies. Otherwise those are the
	// pods with its label, and Services has just the one that is deployed for it.
	Services []model.Key
	Manual   bool
	// Account is the service account of its proxies. It is empty if a Manual one names none.
	Account string

	// ClientCertificate is the one that it shows to backends, or nil. ResolvedRefs says why if that cannot be used.
	ClientCertificate *ir.Secret
	ResolvedRefs      diag.Diagnostic
	// Refused has a diagnostic for each Service in spec.addresses that it may not use.
	Refused []diag.Diagnostic

	wants []model.ID
}

// parentKey has a Gateway's or a ListenerSet's key, and its kind.
type parentKey = krt.Part[model.Key, string]

func keyOfParent(id model.ID) parentKey { return parentKey{Of: id.Key, Name: id.Kind} }

// parent is a Gateway of ours, or a ListenerSet that names one.
type parent struct {
	id        model.ID
	age       model.Age
	gateway   model.Key
	listeners []model.IngressListener
	// refused marks a ListenerSet that the Gateway's allowedListeners leaves out.
	refused bool
}

func deepEqual[V any](a, b V) bool { return reflect.DeepEqual(a, b) }

// NewGateways adds the gateways to the graph of some routes.
func NewGateways(routes *Routes) *Gateways {
	g := &Gateways{routes: routes}
	g.Sites = krt.Map("ingress gateways", routes.in.Gateways.Collection, deepEqual, g.site)
	g.sitesByService = krt.NewIndex(g.Sites, func(_ model.Key, s *Site) []model.Key { return s.Services })
	g.parents = krt.Join("parents of listeners",
		krt.Expand("Gateways with listeners", routes.in.Gateways.Collection, deepEqual, g.gatewayParent),
		krt.Expand("ListenerSets of ingress gateways", routes.in.ListenerSets.Collection, deepEqual, g.setParent))
	g.setsByGateway = krt.NewIndex(g.parents, func(_ parentKey, p *parent) []model.Key {
		if p.id.Kind != KindListenerSet || p.refused {
			return nil
		}
		return []model.Key{p.gateway}
	})
	g.findListeners()
	g.findRoutes()
	return g
}

func (g *Gateways) isOurs(ctx *krt.Context, key model.Key, gateway *model.Gateway) bool {
	return attach.IsIngress(ctx, g.routes.in, gateway) && g.routes.mesh.Discovers(ctx, key.Namespace)
}

func (g *Gateways) site(ctx *krt.Context, key model.Key, gateway *model.Gateway) (*Site, bool) {
	if !g.isOurs(ctx, key, gateway) {
		return nil, false
	}
	name, account := attach.IngressNames(key.Name, gateway.Class, gateway.Annotations)
	s := &Site{
		Age: model.Age{Created: gateway.Created, Key: key}, Account: account,
		Services: []model.Key{{Namespace: key.Namespace, Name: name}},
	}
	if hostnames := gateway.Ingress.Services; len(hostnames) > 0 {
		s.Manual, s.Services, s.Account = true, nil, gateway.Annotations.Get(config.AnnotationGatewayAccount)
		for _, hostname := range hostnames {
			g.addService(ctx, s, hostname)
		}
	}
	g.setClientCertificate(ctx, s, gateway.Ingress.ClientCertificate)
	return s, true
}

// addService demands a grant for another namespace's Service. Anyone who can write a Gateway could otherwise put
// listeners on that namespace's proxies, and use their address and their identity.
func (g *Gateways) addService(ctx *krt.Context, s *Site, hostname string) {
	service, inFull := g.routes.mesh.ServiceAt(hostname)
	if !inFull && !strings.Contains(hostname, ".") {
		service = model.Key{Namespace: s.Key.Namespace, Name: hostname}
	} else if !inFull {
		s.Refused = append(s.Refused, diag.NoEffect("spec.addresses",
			"spec.addresses: %.300q is not the name of a Service, so it leads to no proxy.", hostname).
			WithRemedy("Write a Service of this namespace as NAME, or any Service as "+
				g.routes.mesh.Hostname(model.Key{Namespace: "NAMESPACE", Name: "NAME"})+"."))
		return
	}
	from := model.ID{Kind: KindGateway, Key: s.Key}
	if cause := g.missingGrant(ctx, from, model.ID{Kind: attach.KindService, Key: service}); cause != "" {
		s.Refused = append(s.Refused, diag.NoEffect("spec.addresses",
			"spec.addresses: the proxies of Service %s do not serve this Gateway, because %s.", service, cause).
			WithRemedy(addGrant(service.Namespace)).
			Lacking("a Gateway on another namespace's proxies, with no ReferenceGrant"))
	} else if !slices.Contains(s.Services, service) {
		s.Services = append(s.Services, service)
	}
}

// addGrant is the remedy for a reference into a namespace that has not granted it.
func addGrant(namespace string) string {
	return fmt.Sprintf("Add a ReferenceGrant in namespace %.63s.", namespace)
}

// missingGrant has a clause if an object may not refer to another.
func (g *Gateways) missingGrant(ctx *krt.Context, from, to model.ID) string {
	if from.Key.Namespace == to.Key.Namespace ||
		g.routes.grants.Permit(ctx, model.Referrer{Kind: from.Kind, Namespace: from.Key.Namespace}, to) {
		return ""
	}
	return "no ReferenceGrant lets a " + from.Kind + " in namespace " + from.Key.Namespace + " refer to " + to.String()
}

func (g *Gateways) gatewayParent(ctx *krt.Context, key model.Key, gateway *model.Gateway) map[string]*parent {
	if !g.isOurs(ctx, key, gateway) {
		return nil
	}
	return map[string]*parent{KindGateway: {
		id: model.ID{Kind: KindGateway, Key: key}, gateway: key, listeners: gateway.Ingress.Listeners,
	}}
}

func (g *Gateways) setParent(ctx *krt.Context, key model.Key, set *model.ListenerSet) map[string]*parent {
	gateway, exists := g.routes.in.Gateways.Fetch(ctx, set.Parent)
	if !exists || !g.isOurs(ctx, set.Parent, gateway) || !g.routes.mesh.Discovers(ctx, key.Namespace) {
		return nil
	}
	return map[string]*parent{KindListenerSet: {
		id: model.ID{Kind: KindListenerSet, Key: key}, age: model.Age{Created: set.Created, Key: key},
		gateway: set.Parent, listeners: set.Listeners,
		refused: !g.admits(ctx, gateway.Ingress.Sets, set.Parent.Namespace, key.Namespace),
	}}
}

func (g *Gateways) admits(ctx *krt.Context, allowed model.Namespaces, owner, namespace string) bool {
	var object model.Namespace
	if allowed.ByLabels() {
		var known bool
		if object, known = g.routes.mesh.Namespaces.Fetch(ctx, model.Key{Name: namespace}); !known {
			return false
		}
	}
	return allowed.Admits(object.Labels, owner == namespace)
}

// GatewayOf returns the ingress gateway that a Gateway is, or that a ListenerSet names.
func (g *Gateways) GatewayOf(ctx *krt.Context, id model.ID) (gateway model.Key, ours bool) {
	if p, exists := g.parents.Fetch(ctx, keyOfParent(id)); exists {
		return p.gateway, true
	}
	return gateway, false
}

// ListenersOf returns those of one Gateway or ListenerSet, in the order of its spec. A ListenerSet that its Gateway
// does not allow has none.
func (g *Gateways) ListenersOf(ctx *krt.Context, id model.ID) []*Listener {
	gateway, _ := g.GatewayOf(ctx, id)
	list, _ := g.settled.Fetch(ctx, krt.Part[model.Key, model.ID]{Of: gateway, Name: id})
	return list
}

// AttachedRoutes counts those on a listener.
func (g *Gateways) AttachedRoutes(ctx *krt.Context, listener ListenerKey) int {
	count, _ := g.counts.Fetch(ctx, listener)
	return count
}

// AcceptanceOfSet is the condition Accepted of a ListenerSet that names an ingress gateway.
func (g *Gateways) AcceptanceOfSet(ctx *krt.Context, key model.Key) diag.Diagnostic {
	id := model.ID{Kind: KindListenerSet, Key: key}
	if p, ours := g.parents.Fetch(ctx, keyOfParent(id)); ours && p.refused {
		return diag.NoEffect("spec.parentRef", "This ListenerSet has no effect, because spec.allowedListeners of "+
			"Gateway %s does not allow namespace %s.", p.gateway, key.Namespace).
			WithRemedy("Allow the namespace in the Gateway's spec.allowedListeners.").
			Sets(accepted, false, string(gatewayv1.ListenerSetReasonNotAllowed))
	}
	if !slices.ContainsFunc(g.ListenersOf(ctx, id), func(l *Listener) bool { return l.Usable }) {
		return diag.Fails(accepted, string(gatewayv1.ListenerSetReasonListenersNotValid), "No listener can be used.")
	}
	return holds(accepted, "The Gateway has these listeners.")
}

// sitesSharing returns the older Gateways whose Services one has too, oldest first.
func (g *Gateways) sitesSharing(ctx *krt.Context, s *Site) (older []*Site) {
	for _, service := range s.Services {
		for _, other := range g.sitesByService.Fetch(ctx, service) {
			if other.Compare(s.Age) < 0 && !slices.Contains(older, other) {
				older = append(older, other)
			}
		}
	}
	slices.SortFunc(older, func(a, b *Site) int { return a.Compare(b.Age) })
	return older
}

func compareParents(a, b *parent) int {
	return cmp.Or(a.age.Compare(b.age), strings.Compare(a.id.Kind, b.id.Kind))
}
