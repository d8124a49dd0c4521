package deployer

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	needsHBONE = "a waypoint listens with protocol HBONE on port 15008"

	accepted     = string(gatewayv1.GatewayConditionAccepted)
	programmed   = string(gatewayv1.GatewayConditionProgrammed)
	resolvedRefs = string(gatewayv1.ListenerConditionResolvedRefs)
	conflicted   = string(gatewayv1.ListenerConditionConflicted)
)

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

func condition[R ~string](name string, holds bool, reason R, message string) metav1.Condition {
	c := metav1.Condition{
		Type: name, Status: metav1.ConditionFalse, Reason: string(reason), Message: printable.Line(message),
	}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// merged merges the wanted conditions into current, and drops an outdated ResolvedRefs of istiod's. A condition whose
// status changes is left with no time, for the writer to fill in.
func merged(current []metav1.Condition, generation int64, wanted ...metav1.Condition) []metav1.Condition {
	for i := range wanted {
		c := &wanted[i]
		c.ObservedGeneration = generation
		if old := meta.FindStatusCondition(current, c.Type); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	for _, old := range current {
		if meta.FindStatusCondition(wanted, old.Type) == nil && old.Type != resolvedRefs {
			wanted = append(wanted, old)
		}
	}
	return wanted
}

// classStatus leaves alone a class that any revision, or istiod, has accepted.
func classStatus(_ *krt.Context, _ model.Key, class *gatewayv1.GatewayClass) (*gatewayv1.GatewayClass, bool) {
	current := meta.FindStatusCondition(class.Status.Conditions, accepted)
	if class.Spec.ControllerName != attach.Controller ||
		current != nil && current.Status == metav1.ConditionTrue && current.ObservedGeneration == class.Generation {
		return nil, false
	}
	message := "Gateways of this class are deployed as waypoints."
	if class.Spec.ParametersRef != nil {
		message += " spec.parametersRef is ignored: a class's defaults are in a ConfigMap labelled " +
			labelClassDefaults + "."
	}
	class = class.DeepCopy()
	class.Status.Conditions = merged(class.Status.Conditions, class.Generation,
		condition(accepted, true, gatewayv1.GatewayClassReasonAccepted, message))
	return class, true
}

// status waits for the first attempt at a plan, so that it never accepts what the API server is about to refuse.
func (g *Gateways) status(ctx *krt.Context, key model.Key, gateway *gatewayv1.Gateway) (*gatewayv1.Gateway, bool) {
	plan, planned := g.Plans.Fetch(ctx, key)
	if !planned {
		return nil, false
	}
	fault := plan.Fault
	if _, pending := g.Work.Fetch(ctx, key); pending {
		outcome, _ := g.Outcomes.Fetch(ctx, key)
		if outcome.plan != plan.hash {
			return nil, false
		}
		fault = outcome.Fault
	}
	addresses, running := g.observe(ctx, key, gateway)
	status := gatewayv1.GatewayStatus{Addresses: addresses, AttachedListenerSets: gateway.Status.AttachedListenerSets}

	acceptance := acceptanceOf(gateway)
	if fault.Message != "" {
		const leftAlone = ". Objects that are already deployed are left unchanged."
		if fault.Reason != "" {
			acceptance = condition(accepted, false, fault.Reason, fault.Message+leftAlone)
			running = condition(programmed, false, gatewayv1.GatewayReasonInvalid,
				"The Gateway is not accepted. "+running.Message)
		} else {
			running = condition(programmed, running.Status == metav1.ConditionTrue, running.Reason,
				running.Message+" Cannot write the waypoint's objects: "+fault.Message+leftAlone)
		}
	}
	status.Conditions = merged(gateway.Status.Conditions, gateway.Generation, acceptance, running)
	for _, listener := range gateway.Spec.Listeners {
		status.Listeners = append(status.Listeners, listenerStatus(gateway, listener, running))
	}
	if equality.Semantic.DeepEqual(status, gateway.Status) {
		return nil, false
	}
	wanted := *gateway
	wanted.Status = status
	return &wanted, true
}

func acceptanceOf(gateway *gatewayv1.Gateway) metav1.Condition {
	reason, message := gatewayv1.GatewayReasonAccepted, "This Gateway is a waypoint."
	for _, listener := range gateway.Spec.Listeners {
		if validateListener(listener) != (Fault{}) {
			reason, message = gatewayv1.GatewayReasonListenersNotValid, fmt.Sprintf("%s Listener %s is ignored.",
				message, listener.Name)
		}
	}
	if used := min(1, len(ownHostname(gateway))); len(gateway.Spec.Addresses) > used {
		message += " Only the first Hostname in spec.addresses is used."
	}
	return condition(accepted, true, reason, message)
}

func listenerStatus(
	gateway *gatewayv1.Gateway, listener gatewayv1.Listener, running metav1.Condition,
) gatewayv1.ListenerStatus {
	acceptance := condition(accepted, true, gatewayv1.ListenerReasonAccepted, "")
	if fault := validateListener(listener); fault != (Fault{}) {
		acceptance = condition(accepted, false, fault.Reason, fault.Message)
		running = condition(programmed, false, gatewayv1.ListenerReasonInvalid, fault.Message)
	} else if running.Status != metav1.ConditionTrue {
		running.Reason = string(gatewayv1.ListenerReasonPending)
	}
	var current []metav1.Condition
	if i := slices.IndexFunc(gateway.Status.Listeners, func(l gatewayv1.ListenerStatus) bool {
		return l.Name == listener.Name
	}); i >= 0 {
		current = gateway.Status.Listeners[i].Conditions
	}
	// Routes attach to the Services behind a waypoint, and never to its listener.
	return gatewayv1.ListenerStatus{Name: listener.Name, SupportedKinds: []gatewayv1.RouteGroupKind{},
		Conditions: merged(current, gateway.Generation,
			acceptance, running, condition(resolvedRefs, true, gatewayv1.ListenerReasonResolvedRefs, ""),
			condition(conflicted, false, gatewayv1.ListenerReasonNoConflicts, ""))}
}

// observe returns where a waypoint is, and its Programmed condition.
func (g *Gateways) observe(
	ctx *krt.Context, key model.Key, gateway *gatewayv1.Gateway,
) ([]gatewayv1.GatewayStatusAddress, metav1.Condition) {
	install := g.mesh.Settings.Install
	at := model.Key{Namespace: key.Namespace, Name: nameOf(gateway)}
	if hostname := ownHostname(gateway); hostname != "" {
		at.Name = hostname
		if named, inCluster := install.ServiceAt(hostname); inCluster {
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
