package authn

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Proxies decides whether a caller is a proxy of a Gateway, and so may have its configuration.
type Proxies struct {
	Inputs   *model.Inputs
	Settings *settings.Settings
	// ServesGateway reports whether some ingress gateway has a proxy among its own.
	ServesGateway func(*krt.Context, ir.Proxy) bool
}

// Prove returns the waypoint or the gateway that caller is. Its Gateway, labels and address families come from the Pod
// that the caller's token names. A claim with no name stands for whichever Gateway that is.
//
// A caller with no Pod, such as one that shows a certificate, can only be a waypoint. It has to have the account of the
// Gateway that it claims.
//
// The error is NOT_FOUND if the Pod or the Gateway has not been seen, and otherwise PERMISSION_DENIED. If only the
// Gateway is missing, the result still has what the Pod proves.
func (w Proxies) Prove(caller identity.Caller, claim ir.Proxy) (proved ir.Proxy, err error) {
	w.Inputs.Graph.Read(func(ctx *krt.Context) {
		if claim.Ingress {
			proved, err = w.proveGateway(ctx, caller, claim)
		} else {
			proved, err = w.proveWaypoint(ctx, caller, claim)
		}
	})
	return proved, err
}

func notProxy(claim ir.Proxy, code codes.Code, format string, args ...any) (ir.Proxy, error) {
	role := "a waypoint"
	if claim.Ingress {
		role = "a gateway"
	}
	return ir.Proxy{}, status.Errorf(code, "the caller is not %s: %s", role, fmt.Sprintf(format, args...))
}

// identify replaces what a caller claims with what its Pod says. The Pod is nil if the caller's proof names none.
func (w Proxies) identify(ctx *krt.Context, caller identity.Caller, claim ir.Proxy) (ir.Proxy, *model.Pod, error) {
	proved := claim
	proved.Namespace, proved.Labels = caller.Namespace,
		krt.NewLabels(map[string]string{config.LabelGatewayName: claim.Name})
	if caller.Pod == "" {
		return proved, nil, nil
	}
	var err error
	key := model.Key{Namespace: caller.Namespace, Name: caller.Pod}
	pod, _ := w.Inputs.Pods.Fetch(ctx, key)
	switch {
	case pod == nil || caller.PodUID != "" && pod.UID != caller.PodUID:
		proved, err = notProxy(claim, codes.NotFound, "its token names pod %s, and there is no such pod", key)
	case cmp.Or(pod.ServiceAccount, "default") != caller.ServiceAccount:
		proved, err = notProxy(claim, codes.PermissionDenied,
			"pod %s does not run as %s, the account of its token", key,
			caller.ServiceAccount)
	default:
		proved.Name, proved.Labels = pod.Labels.Get(config.LabelGatewayName), pod.Labels
		if len(pod.IPs) > 0 {
			proved.IPv4, proved.IPv6 = slices.ContainsFunc(pod.IPs, netip.Addr.Is4), slices.ContainsFunc(pod.IPs,
				netip.Addr.Is6)
		}
	}
	return proved, pod, err
}

// proveGateway admits a gateway that a chart has deployed even before a Gateway selects it, so that it can become
// ready. It refuses one whose label names a Gateway that is not ours. To send it nothing would wipe what another
// control plane gave it.
func (w Proxies) proveGateway(ctx *krt.Context, caller identity.Caller, claim ir.Proxy) (ir.Proxy, error) {
	proved := claim
	if caller != (identity.Caller{}) {
		var pod *model.Pod
		var err error
		if proved, pod, err = w.identify(ctx, caller, claim); err != nil {
			return proved, err
		}
		if pod == nil {
			return notProxy(claim, codes.PermissionDenied,
				"a gateway is sent keys, so it needs a token that names its pod")
		}
		proved.Edge.Account, proved.Edge.Ports = caller.ServiceAccount, pod.Ports
		if proved.Meter() == ir.StatsLogger {
			proved.Edge.Workload = pod.WorkloadName(caller.Pod)
		}
	}
	if w.ServesGateway(ctx, proved) || proved.Name == "" && istiogateway.IsGatewayPod(proved.Labels) {
		return proved, nil
	}
	cause := "no Gateway of class " + attach.IngressClass +
		" has its labels and its service account, and no Gateway of " +
		"Istio's selects it. A Gateway of that class names the proxies that it does not deploy in spec.addresses"
	if _, exists := w.Inputs.Gateways.Fetch(ctx, proved.Gateway()); !exists && claim.Edge.NoAgent && proved.Name != "" {
		cause = fmt.Sprintf("there is no Gateway %.320s", proved.Gateway())
	}
	_, err := notProxy(claim, codes.NotFound, "%s", cause)
	return proved, err
}

func (w Proxies) proveWaypoint(ctx *krt.Context, caller identity.Caller, claim ir.Proxy) (ir.Proxy, error) {
	fail := func(code codes.Code, format string, args ...any) (ir.Proxy, error) {
		return notProxy(claim, code, format, args...)
	}
	proved, pod, err := w.identify(ctx, caller, claim)
	if err != nil {
		return proved, err
	}
	if pod != nil && (proved.Name == "" || claim.Name != "" && claim.Name != proved.Name) {
		return fail(codes.PermissionDenied, "pod %s/%s does not have the label %s: %.80q", caller.Namespace, caller.Pod,
			config.LabelGatewayName, claim.Name)
	}
	key := model.Key{Namespace: proved.Namespace, Name: proved.Name}
	gateway, exists := w.Inputs.Gateways.Fetch(ctx, key)
	if !exists || !w.Settings.Discovers(ctx, key.Namespace) {
		_, err := fail(codes.NotFound, "the mesh has no Gateway %.80q in namespace %s", key.Name, key.Namespace)
		return proved, err
	}
	named := gateway.Annotations.Get(config.AnnotationGatewayAccount)
	switch account := cmp.Or(named, key.Name); {
	case attach.IsIngress(ctx, w.Inputs, gateway):
		return fail(codes.PermissionDenied, "Gateway %s is an ingress gateway", key)
	case attach.RoleOf(ctx, w.Inputs, gateway) == attach.NoWaypoint:
		return fail(codes.PermissionDenied, "Gateway %s is not of class %s, and has no HBONE listener", key,
			config.WaypointClass)
	case caller.ServiceAccount == account:
	case named == "" && pod != nil && w.isAtAddress(ctx, key, gateway, pod):
	default:
		return fail(codes.PermissionDenied,
			"it runs as %s, but the service account of Gateway %s is %s; to change that, set the Gateway's "+
				"annotation %s",
			caller.ServiceAccount, key, account, config.AnnotationGatewayAccount)
	}
	return proved, nil
}

// isAtAddress reports whether the Gateway's owner sends its traffic to pod, as with proxies that are deployed by hand.
// The Service that the controller makes selects by the Gateway's label alone, so behind that one the pod has to belong
// to the controller's Deployment, which has the same name.
func (w Proxies) isAtAddress(ctx *krt.Context, key model.Key, gateway *model.Gateway, pod *model.Pod) bool {
	selects := func(name model.Key, s *model.Service) bool {
		return name.Namespace == key.Namespace && !s.Selector.Empty() && s.Selector.Selects(pod.Labels) &&
			(!s.Labels.Has(config.LabelGatewayManaged) || pod.Owner == name.Name)
	}
	return slices.ContainsFunc(gateway.Addresses, func(address model.GatewayAddress) bool {
		name, named := w.Settings.ServiceAt(address.Hostname)
		if !named { // An IP can belong to the Service that has the Gateway's name.
			name = key
		}
		s, exists := w.Inputs.Services.Fetch(ctx, name)
		return slices.Contains(pod.IPs, address.IP) ||
			exists && (named || slices.Contains(s.VIPs, address.IP)) && selects(name, s)
	})
}
