package deployer

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const needsHBONE = "a waypoint listens with protocol HBONE on port 15008"

func validateListener(l gatewayv1.Listener) Fault {
	switch {
	case l.Protocol != protocolHBONE:
		return Fault{
			gatewayv1.GatewayConditionReason(gatewayv1.ListenerReasonUnsupportedProtocol),
			"This listener is ignored: " + needsHBONE,
		}
	case l.Port != portHBONE:
		return Fault{
			gatewayv1.GatewayConditionReason(gatewayv1.ListenerReasonPortUnavailable),
			"This listener is ignored: " + needsHBONE,
		}
	}
	return Fault{}
}

func (g *Gateways) waypointStatus(ctx *krt.Context, key model.Key, gateway claimed) (gatewayv1.GatewayStatus, bool) {
	fault, known := g.faultOf(ctx, key)
	addresses, running := g.observe(ctx, key, gateway)
	acceptance, running := fault.amend(gateway, acceptanceOf(gateway), running)
	status := gatewayv1.GatewayStatus{
		Addresses: addresses, AttachedListenerSets: gateway.Status.AttachedListenerSets,
		Conditions: merged(gateway.Status.Conditions, gateway.Generation, acceptance, running),
	}
	for _, listener := range gateway.Spec.Listeners {
		status.Listeners = append(status.Listeners, listenerStatus(gateway, listener, running))
	}
	return status, known
}

func acceptanceOf(gateway claimed) metav1.Condition {
	reason, message := gatewayv1.GatewayReasonAccepted, "This Gateway is a waypoint."
	for _, listener := range gateway.Spec.Listeners {
		if validateListener(listener) != (Fault{}) {
			reason, message = gatewayv1.GatewayReasonListenersNotValid, fmt.Sprintf("%s Listener %s is ignored.",
				message, listener.Name)
		}
	}
	if used := min(1, len(gateway.hostnames())); len(gateway.Spec.Addresses) > used {
		message += " Only the first Hostname in spec.addresses is used."
	}
	return condition(accepted, true, reason, message)
}

func listenerStatus(
	gateway claimed, listener gatewayv1.Listener, running metav1.Condition,
) gatewayv1.ListenerStatus {
	acceptance := condition(accepted, true, gatewayv1.ListenerReasonAccepted, "")
	if fault := validateListener(listener); fault != (Fault{}) {
		acceptance = condition(accepted, false, fault.Reason, fault.Message)
		running = condition(programmed, false, gatewayv1.ListenerReasonInvalid, fault.Message)
	} else if !holds(running) {
		running.Reason = string(gatewayv1.ListenerReasonPending)
	}
	// Routes attach to the Services behind a waypoint, and never to its listener.
	return gatewayv1.ListenerStatus{Name: listener.Name, SupportedKinds: []gatewayv1.RouteGroupKind{},
		Conditions: merged(conditionsOfListener(gateway.Status.Listeners, listener.Name), gateway.Generation,
			acceptance, running, condition(resolvedRefs, true, gatewayv1.ListenerReasonResolvedRefs, ""),
			condition(conflicted, false, gatewayv1.ListenerReasonNoConflicts, ""))}
}

// observe returns where a waypoint is, and its Programmed condition.
func (g *Gateways) observe(
	ctx *krt.Context, key model.Key, gateway claimed,
) ([]gatewayv1.GatewayStatusAddress, metav1.Condition) {
	install := g.mesh.Settings.Install
	at := model.Key{Namespace: key.Namespace, Name: gateway.objectName()}
	if hostnames := gateway.hostnames(); hostnames != nil {
		at.Name = hostnames[0]
		if named, inCluster := install.ServiceAt(at.Name); inCluster {
			at = named
		}
	}
	service, found := g.mesh.Inputs.Services.Fetch(ctx, at)
	if found && g.deploys(gateway) {
		live, _ := g.Live[services].Fetch(ctx, at)
		found = live.gateway == key.Name && live.uid == service.UID
	}
	if !found {
		// With no address traffic would bypass the waypoint. With one that leads nowhere, it fails.
		return gateway.Status.Addresses, condition(programmed, false, gatewayv1.GatewayReasonAddressNotAssigned,
			fmt.Sprintf("The waypoint has no Service %s.", at))
	}
	var addresses []gatewayv1.GatewayStatusAddress
	for _, ip := range service.VIPs {
		addresses = append(addresses,
			gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.IPAddressType), Value: ip.String()})
	}
	addresses = append(addresses,
		gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.HostnameAddressType), Value: install.Hostname(at)})
	if !service.Selector.Empty() {
		for range g.mesh.Cache.Selected(ctx, krt.Scoped{Scope: at.Namespace, Labels: service.Selector}, false) {
			return addresses, condition(programmed, true, gatewayv1.GatewayReasonProgrammed,
				"A pod of the waypoint is ready.")
		}
	}
	deployment, _ := g.Live[deployments].Fetch(ctx, at)
	return addresses, condition(programmed, false, gatewayv1.GatewayReasonPending,
		strings.TrimSpace("No pod of the waypoint is ready. "+deployment.failure))
}
