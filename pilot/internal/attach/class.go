package attach

import (
	"cmp"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/networks"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Controller is the controllerName of the GatewayClasses whose Gateways are Mizzen's waypoints.
const Controller = model.MeshController

// IngressController is the controllerName of the GatewayClasses whose Gateways are ingress gateways.
const IngressController = model.RouteController

// IngressClass is the built-in class of [IngressController].
const IngressClass = "istio"

const (
	// IngressManagedBy is the value of [config.LabelGatewayManaged] on each object of an ingress gateway.
	IngressManagedBy = "istio.io-gateway-controller"
	// AnnotationNameOverride is a Gateway's annotation that names its Deployment and its Service.
	AnnotationNameOverride = "gateway.istio.io/name-override"
	// ManagedBy is the value of [config.LabelGatewayManaged] on each object of a waypoint.
	ManagedBy = "istio.io-mesh-controller"
	// LabelClassDefaults marks a ConfigMap of the system namespace, and names the class whose Gateways that patches.
	LabelClassDefaults = "gateway.istio.io/defaults-for-class"
)

// istioControllers starts the name of each of Istio's controllers.
const istioControllers = "istio.io/"

// builtInClasses has the controller of each of Istio's classes, which need no GatewayClass object.
var builtInClasses = map[string]string{
	config.WaypointClass: Controller,
	IngressClass:         IngressController,
	"istio-east-west":    "istio.io/eastwest-controller",
	networks.RemoteClass: "istio.io/unmanaged-gateway",
}

// BuiltInController returns the controller of a class that has no GatewayClass object, or nothing.
func BuiltInController(class string) string { return builtInClasses[class] }

// ControllerOf returns the controller of a class, or nothing if the class is not known.
func ControllerOf(ctx *krt.Context, in *model.Inputs, class string) string {
	if object, exists := in.GatewayClasses.Fetch(ctx, model.Key{Name: class}); exists {
		return object.Controller
	}
	return BuiltInController(class)
}

// Role says whether a Gateway is a waypoint, and whose.
type Role uint8

// The roles.
const (
	NoWaypoint Role = iota
	// ForeignWaypoint has an HBONE listener and another controller's class. Its proxies get their configuration if they
	// ask for it, but nothing says that they do.
	ForeignWaypoint
	// OwnWaypoint has a class of [Controller]. Mizzen configures its proxies, and deploys them unless its owner does.
	OwnWaypoint
)

// RoleOf says whether a Gateway is a waypoint.
func RoleOf(ctx *krt.Context, in *model.Inputs, gateway *model.Gateway) Role {
	switch {
	case ControllerOf(ctx, in, gateway.Class) == Controller:
		return OwnWaypoint
	case slices.ContainsFunc(gateway.Listeners, func(l model.Listener) bool { return l.Protocol == protocolHBONE }):
		return ForeignWaypoint
	}
	return NoWaypoint
}

// IsIngress reports whether a Gateway is an ingress gateway that Mizzen serves.
func IsIngress(ctx *krt.Context, in *model.Inputs, gateway *model.Gateway) bool {
	return ControllerOf(ctx, in, gateway.Class) == IngressController
}

// IngressNames returns the name of an ingress gateway's Deployment and Service, and that of its service account.
func IngressNames(name, class string, annotations krt.Labels) (objects, account string) {
	usual := name + "-" + class
	return cmp.Or(annotations.Get(AnnotationNameOverride), usual),
		cmp.Or(annotations.Get(config.AnnotationGatewayAccount), usual)
}

// findOwn derives which Gateways are Mizzen's waypoints, and which namespaces have one.
func (w *Waypoints) findOwn() {
	w.own = krt.Map("own waypoints", w.in.Gateways.Collection, krt.Same,
		func(ctx *krt.Context, _ model.Key, gateway *model.Gateway) (struct{}, bool) {
			return struct{}{}, RoleOf(ctx, w.in, gateway) == OwnWaypoint
		})
	byNamespace := krt.NewIndex(w.own, func(key model.Key, _ struct{}) []string {
		return []string{key.Namespace, metav1.NamespaceAll}
	})
	w.ownIn = krt.Group("namespaces with waypoints", byNamespace, krt.Same,
		func(*krt.Context, string, iter.Seq2[model.Key, struct{}]) (struct{}, bool) { return struct{}{}, true })
}

// AnyIn reports whether a namespace, which may be [metav1.NamespaceAll], has one of Mizzen's waypoints.
func (w *Waypoints) AnyIn(ctx *krt.Context, namespace string) bool {
	_, has := w.ownIn.Fetch(ctx, namespace)
	return has
}

// IsOwn reports whether a Gateway is one of Mizzen's waypoints.
func (w *Waypoints) IsOwn(ctx *krt.Context, gateway model.Key) bool {
	_, is := w.own.Fetch(ctx, gateway)
	return is
}

// Own lists the Gateways that are Mizzen's waypoints, in no order.
func (w *Waypoints) Own(ctx *krt.Context) (keys []model.Key) {
	for key := range w.own.All(ctx) {
		keys = append(keys, key)
	}
	return keys
}
