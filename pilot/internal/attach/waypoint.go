// Package attach says what applies to what: which Gateways are waypoints, which waypoint each service and workload is
// bound to, what a policy's selector or targetRefs reach, and what ReferenceGrants permit.
//
// A binding that fails leaves traffic to go direct, without the waypoint's policies, as it does in Istio. So each
// failure comes with a diagnostic.
package attach

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/networks"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	protocolHBONE = "HBONE"
	protocolProxy = "istio.io/PROXY"
	portHBONE     = 15008
)

// The values of [config.LabelWaypointFor].
const (
	forService  = "service"
	forWorkload = "workload"
	forAll      = "all"
	forNone     = "none"
)

// Inbound says how ztunnel hands connections to a waypoint that runs behind it.
type Inbound struct {
	// Set is false for a waypoint that ends the tunnel itself.
	Set bool
	// Proxy asks for a PROXY protocol header.
	Proxy bool
	// Port replaces the destination's, unless it is 0.
	Port uint16
}

// waypoint is a Gateway that has addresses. As in Istio, traffic can be bound to one of any class.
type waypoint struct {
	address  networks.Address
	traffic  string
	inbound  Inbound
	listener model.Listener // Its allowedRoutes say who may bind.
	fault    diag.Diagnostic
}

// Waypoints are the derived bindings.
type Waypoints struct {
	// Services and Entries have a binding for each Service and ServiceEntry that asks for one.
	Services, Entries *krt.Collection[model.Key, Binding]

	in       *model.Inputs
	mesh     *settings.Settings
	entries  *entries.Entries
	gateways *krt.Collection[model.Key, waypoint]
	own      *krt.Collection[model.Key, struct{}]
	ownIn    *krt.Collection[string, struct{}]
	// byIP finds the waypoints that are addressed by IP.
	byIP *krt.Index[netip.Addr, model.Key, waypoint]
	// byClusterIP finds the Services that are bound.
	byClusterIP *krt.Index[netip.Addr, model.Key, []netip.Addr]
	// defaults has the binding that each namespace gives its workloads, and anyDefault says whether one of them leads
	// to a waypoint. Few meshes have such a one, and in the others a pod need not depend on its namespace.
	defaults   *krt.Collection[model.Key, Binding]
	anyDefault *krt.Singleton[bool]

	serviceMisses, entryMisses *krt.Collection[model.Key, miss]
	sharedAddresses            *krt.Collection[claimed, rivals]
}

// New adds the bindings to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, cache *podcache.Cache, external *entries.Entries) *Waypoints {
	w := &Waypoints{in: in, mesh: mesh, entries: external}
	w.gateways = krt.Map("waypoints", in.Gateways.Collection, krt.Same,
		func(ctx *krt.Context, key model.Key, gateway *model.Gateway) (waypoint, bool) {
			if len(gateway.Addresses) == 0 || !mesh.Discovers(ctx, key.Namespace) {
				return waypoint{}, false
			}
			class, _ := in.GatewayClasses.Fetch(ctx, model.Key{Name: gateway.Class})
			return newWaypoint(key, gateway, class, mesh.Fetch(ctx).Network), true
		})
	w.findOwn()
	w.byIP = krt.NewIndex(w.gateways, func(_ model.Key, found waypoint) []netip.Addr {
		if !found.address.IP.IsValid() || found.listener.Protocol == "" {
			// A Gateway with no listener for tunnels is no waypoint.
			return nil
		}
		return []netip.Addr{found.address.IP}
	})
	w.Services = krt.Map("Service bindings", in.Services.Collection, krt.Same,
		func(ctx *krt.Context, key model.Key, s *model.Service) (Binding, bool) {
			b := w.bindService(ctx, subject{namespace: key.Namespace, labels: s.Labels, annotations: s.Annotations})
			return b, b != Binding{} && mesh.Discovers(ctx, key.Namespace)
		})
	w.Entries = krt.Map("ServiceEntry bindings", external.Services, krt.Same,
		func(ctx *krt.Context, key model.Key, s *entries.Service) (Binding, bool) {
			b := w.bindService(ctx, subject{key.Namespace, s.Labels, s.Annotations, s.Private})
			return b, b != Binding{}
		})
	clusterIPs := krt.Map("cluster IPs of bound Services", w.Services, slices.Equal,
		func(ctx *krt.Context, key model.Key, b Binding) ([]netip.Addr, bool) {
			s, exists := in.Services.Fetch(ctx, key)
			if !exists {
				return nil, false
			}
			return s.VIPs, b.Bound()
		})
	w.byClusterIP = krt.NewIndex(clusterIPs, func(_ model.Key, ips []netip.Addr) []netip.Addr { return ips })
	w.defaults = krt.Map("namespace bindings", mesh.Namespaces, krt.Same, w.bindNamespace)
	w.anyDefault = krt.NewSingleton(in.Graph, "any namespace binds workloads", krt.Same, func(ctx *krt.Context) bool {
		for _, b := range w.defaults.All(ctx) {
			if b.Bound() {
				return true
			}
		}
		return false
	})
	w.findMisses(cache)
	w.findSharedAddresses()
	return w
}

// Private reports whether a waypoint exists and admits no namespace but its own.
func (w *Waypoints) Private(ctx *krt.Context, gateway model.Key) bool {
	found, exists := w.gateways.Fetch(ctx, gateway)
	return exists && found.listener.Protocol != "" && found.listener.Private()
}

// ServiceAt returns the bound service that was given an address, as its cluster IP or as an automatic one. An address
// that a user wrote in a ServiceEntry does not count, since anyone can write any.
func (w *Waypoints) ServiceAt(ctx *krt.Context, ip netip.Addr) (service model.ServiceRef, found bool) {
	for key := range w.byClusterIP.Fetch(ctx, ip) { // Only files can give two Services one address.
		if !found || key.Compare(service.Key) < 0 {
			service.Key, found = key, true
		}
	}
	if key, held := w.entries.Holder(ctx, ip); held && !found {
		service = model.ServiceRef{Key: key, Entry: true}
		found = w.ForService(ctx, service).Bound()
	}
	return service, found
}

// ForeignServiceAt is [Waypoints.ServiceAt] for the services outside a namespace. An entry's endpoint must not stand
// for such an address: proxies look for a workload first, so every caller would miss the service's waypoint.
func (w *Waypoints) ForeignServiceAt(ctx *krt.Context, ip netip.Addr, namespace string) (model.ServiceRef, bool) {
	service, found := w.ServiceAt(ctx, ip)
	return service, found && service.Key.Namespace != namespace
}

// ForeignOwner names the waypoint or the bound service, outside a namespace, that has block as its address. It is empty
// if there is none. An entry must not be served there: ztunnel would send the owner's callers to whichever came last.
func (w *Waypoints) ForeignOwner(ctx *krt.Context, block netip.Prefix, namespace string) (owner string) {
	if !block.IsSingleIP() {
		return ""
	}
	if service, taken := w.ForeignServiceAt(ctx, block.Addr(), namespace); taken {
		return service.String()
	}
	for key := range w.byIP.Fetch(ctx, block.Addr()) {
		if key.Namespace != namespace {
			owner = max(owner, "waypoint "+key.String())
		}
	}
	return owner
}

func newWaypoint(key model.Key, gateway *model.Gateway, class model.GatewayClass, network string) waypoint {
	w := waypoint{traffic: forService}
	if i := slices.IndexFunc(gateway.Addresses, func(a model.GatewayAddress) bool { return a.Hostname != "" }); i >= 0 {
		w.address = networks.Address{Namespace: key.Namespace, Hostname: gateway.Addresses[i].Hostname, Port: portHBONE}
	} else if i := slices.IndexFunc(gateway.Addresses, func(a model.GatewayAddress) bool {
		return a.IP.IsValid()
	}); i >= 0 {
		w.address = networks.Address{Network: network, IP: gateway.Addresses[i].IP, Port: portHBONE}
	}
	if traffic, set := lookup(config.LabelWaypointFor, gateway.Labels, class.Labels); set {
		w.traffic = traffic
	}
	if !slices.Contains([]string{forService, forWorkload, forAll, forNone}, w.traffic) {
		w.fault = diag.New(diag.NotAsWritten, diag.Warning,
			"Label %s: %q is not service, workload, all or none, so nothing can bind to it.",
			config.LabelWaypointFor, w.traffic).At("metadata.labels")
	}
	if text, set := lookup(config.AnnotationInboundBinding, gateway.Annotations, class.Annotations); set {
		var sound bool
		w.inbound, sound = parseInbound(text)
		if !sound {
			w.fault = diag.New(diag.NotAsWritten, diag.Warning,
				"Annotation %s: %q is not NONE or PROXY, with or without /PORT.",
				config.AnnotationInboundBinding, text).At("metadata.annotations")
		}
	}

	at := slices.IndexFunc(gateway.Listeners, func(l model.Listener) bool {
		if w.inbound.Port != 0 {
			return l.Port == w.inbound.Port
		}
		return w.inbound.Proxy && l.Protocol == protocolProxy
	})
	if at < 0 {
		at = slices.IndexFunc(gateway.Listeners, func(l model.Listener) bool {
			return l.Protocol == protocolHBONE && l.Port == portHBONE
		})
	}
	if at >= 0 {
		w.listener = gateway.Listeners[at]
	}
	return w
}

// parseInbound keeps the protocol if only the port is at fault.
func parseInbound(text string) (in Inbound, sound bool) {
	protocol, port, hasPort := strings.Cut(text, "/")
	if protocol != "NONE" && protocol != "PROXY" || strings.Contains(port, "/") {
		return in, false
	}
	in = Inbound{Set: true, Proxy: protocol == "PROXY"}
	number, err := strconv.ParseUint(port, 10, 16)
	if err == nil {
		in.Port = uint16(number)
	}
	return in, !hasPort || err == nil
}

// lookup returns the value of key in own, or failing that in inherited.
func lookup(key string, own, inherited krt.Labels) (string, bool) {
	if value, set := own.Lookup(key); set {
		return value, true
	}
	return inherited.Lookup(key)
}
