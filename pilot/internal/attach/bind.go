package attach

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/networks"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The reasons of [model.WaypointBound].
const (
	reasonAccepted       = "WaypointAccepted"
	reasonNotReady       = "WaypointIsNotReady"
	reasonDenied         = "AttachmentDenied"
	reasonTrafficType    = "UnsupportedTrafficType"
	reasonCrossNamespace = "CrossNamespaceWaypointForbidden"
)

// optOut is the name that asks for no waypoint.
const optOut = "none"

// gatewayControllers make Services that lead to gateways, which never get a waypoint themselves.
var gatewayControllers = []string{ManagedBy, "istio.io-eastwest-controller"}

// Binding is the outcome of an object's request for a waypoint. It is zero if there was no request.
type Binding struct {
	// Gateway is the one that was asked for, and Address is zero if that failed.
	Gateway model.Key
	Address networks.Address
	// Canary, unless it is zero, gets CanaryWeight percent of a service's connections.
	Canary        networks.Address
	CanaryGateway model.Key
	CanaryWeight  uint32
	// Ingress asks ingress gateways to use a service's waypoint too.
	Ingress bool

	// refused says why Gateway cannot be used, and canaryRefused why CanaryGateway cannot.
	refused, canaryRefused refusal
	// weighted means that the canary's weight is given, even if it is 0.
	weighted bool
}

// Bound reports whether there is a waypoint.
func (b Binding) Bound() bool { return b.Address != networks.Address{} }

// Gateways lists those that get some of the traffic.
func (b Binding) Gateways() (keys []model.Key) {
	if b.Bound() {
		keys = append(keys, b.Gateway)
	}
	if b.Canary != (networks.Address{}) {
		keys = append(keys, b.CanaryGateway)
	}
	return keys
}

// subject is an object that may ask for a waypoint.
type subject struct {
	namespace           string
	labels, annotations krt.Labels
	private             bool // It is a ServiceEntry that other namespaces, and so their waypoints, cannot see.
}

// refusal is why a Gateway cannot be used. The zero value means that it can.
type refusal struct{ reason, cause string }

// named returns the Gateway that a pair of labels names.
func named(labels krt.Labels, nameKey, namespaceKey, namespace string) (gateway model.Key, asked bool) {
	name, asked := labels.Lookup(nameKey)
	if elsewhere, set := labels.Lookup(namespaceKey); set {
		namespace = elsewhere
	}
	return model.Key{Namespace: namespace, Name: name}, asked && name != optOut
}

func (w *Waypoints) attach(ctx *krt.Context, s subject, gateway model.Key, traffic string) (networks.Address, refusal) {
	found, _ := w.gateways.Fetch(ctx, gateway)
	if found.address == (networks.Address{}) {
		return networks.Address{}, refusal{reasonNotReady, "does not exist, or has no address in its status"}
	}
	own := gateway.Namespace == s.namespace
	namespace, _ := w.mesh.Namespaces.Fetch(ctx, model.Key{Name: s.namespace})
	switch {
	case !found.listener.Admits(namespace.Labels, own):
		return networks.Address{}, refusal{
			reasonDenied, "does not allow namespace " + s.namespace + " in its listener's allowedRoutes",
		}
	case found.traffic != traffic && found.traffic != forAll:
		return networks.Address{}, refusal{
			reasonTrafficType, fmt.Sprintf("takes no %s traffic, since its %s is %q", traffic, config.LabelWaypointFor,
				found.traffic),
		}
	case s.private && !own:
		return networks.Address{}, refusal{
			reasonCrossNamespace, "is in another namespace, from which serviceEntryVisibility hides this entry",
		}
	}
	return found.address, refusal{}
}

// bind follows the request in labels, which are the subject's or its namespace's.
func (w *Waypoints) bind(ctx *krt.Context, s subject, labels krt.Labels, traffic string) Binding {
	gateway, asked := named(labels, config.LabelUseWaypoint, config.LabelUseWaypointNamespace, s.namespace)
	if !asked {
		return Binding{}
	}
	address, refused := w.attach(ctx, s, gateway, traffic)
	return Binding{Gateway: gateway, Address: address, refused: refused}
}

func (w *Waypoints) bindService(ctx *krt.Context, s subject) Binding {
	if slices.Contains(gatewayControllers, s.labels.Get(config.LabelGatewayManaged)) {
		return Binding{}
	}
	namespace, _ := w.mesh.Namespaces.Fetch(ctx, model.Key{Name: s.namespace})
	// A service that names its own waypoint takes nothing of the namespace's canary either.
	request, inherited := namespace.Labels, namespace
	if s.labels.Has(config.LabelUseWaypoint) {
		request, inherited = s.labels, model.Namespace{}
	}
	b := w.bind(ctx, s, request, forService)
	if b.Bound() {
		ingress, _ := lookup(config.LabelIngressUseWaypoint, s.labels, namespace.Labels)
		b.Ingress, _ = strconv.ParseBool(ingress)
		w.addCanary(ctx, &b, s, inherited)
	}
	return b
}

// addCanary leaves all traffic with the primary if the canary cannot be used.
func (w *Waypoints) addCanary(ctx *krt.Context, b *Binding, s subject, inherited model.Namespace) {
	request := inherited.Labels
	if s.labels.Has(config.LabelCanary) {
		request = s.labels
	}
	canary, asked := named(request, config.LabelCanary, config.LabelCanaryNamespace, s.namespace)
	if !asked || canary.Name == "" {
		return
	}
	address, refused := w.attach(ctx, s, canary, forService)
	text, weighted := lookup(config.AnnotationCanaryWeight, s.annotations, inherited.Annotations)
	weight, err := strconv.Atoi(text)
	switch {
	case canary == b.Gateway:
		refused.cause = "is also the main waypoint"
	case weighted && (err != nil || weight < 0 || weight > 100):
		refused.cause = fmt.Sprintf("has the weight %.20q, which is not a whole number from 0 to 100", text)
	}
	b.CanaryGateway, b.canaryRefused, b.weighted = canary, refused, weighted
	if refused.cause == "" {
		b.Canary, b.CanaryWeight = address, uint32(weight)
	}
}

// bindNamespace finds nothing wrong with a waypoint that is for services alone, which is the usual kind.
func (w *Waypoints) bindNamespace(ctx *krt.Context, key model.Key, namespace model.Namespace) (Binding, bool) {
	b := w.bind(ctx, subject{namespace: key.Name}, namespace.Labels, forWorkload)
	return b, b != Binding{} && b.refused.reason != reasonTrafficType
}

// ForService returns the binding of a Service or a ServiceEntry.
func (w *Waypoints) ForService(ctx *krt.Context, ref model.ServiceRef) Binding {
	bindings := w.Services
	if ref.Entry {
		bindings = w.Entries
	}
	b, _ := bindings.Fetch(ctx, ref.Key)
	return b
}

// ForWorkload returns the binding of a pod or another workload with those labels. One that is itself a waypoint has
// none, and may have an inbound setting instead. A failure that it inherits is left to [Waypoints.DiagnoseNamespace].
func (w *Waypoints) ForWorkload(ctx *krt.Context, namespace string, labels krt.Labels) (Binding, Inbound) {
	return w.forWorkload(ctx, namespace, labels, w.anyDefault.Fetch(ctx))
}

func (w *Waypoints) forWorkload(
	ctx *krt.Context, namespace string, labels krt.Labels, inherit bool,
) (b Binding, in Inbound) {
	if name := labels.Get(config.LabelGatewayName); name != "" {
		if own, is := w.gateways.Fetch(ctx, model.Key{Namespace: namespace, Name: name}); is {
			return b, own.inbound
		}
	}
	if labels.Has(config.LabelUseWaypoint) {
		b = w.bind(ctx, subject{namespace: namespace}, labels, forWorkload)
	} else if inherit {
		b, _ = w.defaults.Fetch(ctx, model.Key{Name: namespace})
	}
	return b, in
}
