package authn

import (
	"cmp"
	"net/netip"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Waypoints decides whether a caller is a proxy of a Gateway, and so may have its configuration.
type Waypoints struct {
	Inputs   *model.Inputs
	Settings *settings.Settings
}

// Prove returns the waypoint that caller is. Its Gateway, labels and address families come from the Pod that the
// caller's token names. A claim with no name stands for whichever Gateway that is.
//
// A caller with no Pod, such as one that shows a certificate, has to have the account of the Gateway that it claims.
//
// The error is NOT_FOUND if the Pod or the Gateway has not been seen, and otherwise PERMISSION_DENIED.
func (w Waypoints) Prove(caller identity.Caller, claim ir.Waypoint) (proved ir.Waypoint, err error) {
	w.Inputs.Graph.Read(func(ctx *krt.Context) { proved, err = w.prove(ctx, caller, claim) })
	return proved, err
}

func (w Waypoints) prove(ctx *krt.Context, caller identity.Caller, claim ir.Waypoint) (ir.Waypoint, error) {
	fail := func(code codes.Code, format string, args ...any) (ir.Waypoint, error) {
		return ir.Waypoint{}, status.Errorf(code, "the caller is not a waypoint: "+format, args...)
	}
	proved := claim
	proved.Namespace, proved.Labels = caller.Namespace,
		krt.NewLabels(map[string]string{config.LabelGatewayName: claim.Name})
	var pod *model.Pod
	if caller.Pod != "" {
		key := model.Key{Namespace: caller.Namespace, Name: caller.Pod}
		pod, _ = w.Inputs.Pods.Fetch(ctx, key)
		if pod == nil || caller.PodUID != "" && pod.UID != caller.PodUID {
			return fail(codes.NotFound, "its token names pod %s, and there is no such pod", key)
		}
		proved.Name, proved.Labels = pod.Labels.Get(config.LabelGatewayName), pod.Labels
		switch {
		case cmp.Or(pod.ServiceAccount, "default") != caller.ServiceAccount:
			return fail(codes.PermissionDenied, "pod %s does not run as %s, the account of its token", key,
				caller.ServiceAccount)
		case proved.Name == "" || claim.Name != "" && claim.Name != proved.Name:
			return fail(codes.PermissionDenied,
				"pod %s does not have the label %s: %.80q", key, config.LabelGatewayName,
				claim.Name)
		case len(pod.IPs) > 0:
			proved.IPv4, proved.IPv6 = slices.ContainsFunc(pod.IPs, netip.Addr.Is4), slices.ContainsFunc(pod.IPs,
				netip.Addr.Is6)
		}
	}

	key := model.Key{Namespace: proved.Namespace, Name: proved.Name}
	gateway, exists := w.Inputs.Gateways.Fetch(ctx, key)
	if !exists || !w.Settings.Discovers(ctx, key.Namespace) {
		return fail(codes.NotFound, "the mesh has no Gateway %.80q in namespace %s", key.Name, key.Namespace)
	}
	named := gateway.Annotations.Get(config.AnnotationGatewayAccount)
	switch account := cmp.Or(named, key.Name); {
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
func (w Waypoints) isAtAddress(ctx *krt.Context, key model.Key, gateway *model.Gateway, pod *model.Pod) bool {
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
