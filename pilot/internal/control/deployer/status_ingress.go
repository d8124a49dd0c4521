package deployer

import (
	"fmt"
	"iter"
	"net/netip"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// findLookUps derives which Gateways wait for a certificate to be read. Until then it counts as valid, which is no
// reason to say so in status.
func (g *Gateways) findLookUps() {
	type wanted = krt.Part[model.Key, model.ID]
	unread := krt.Map("credentials that are being looked up", g.mesh.Ingresses.Wanted, krt.Same,
		func(ctx *krt.Context, key wanted, _ struct{}) (struct{}, bool) {
			return struct{}{}, credentials.Fetch(ctx, g.mesh.Inputs, key.Name) == nil
		})
	g.lookingUp = krt.Group("Gateways that wait for credentials",
		krt.NewIndex(unread, func(key wanted, _ struct{}) []model.Key { return []model.Key{key.Of} }), krt.Same,
		func(*krt.Context, model.Key, iter.Seq2[wanted, struct{}]) (struct{}, bool) { return struct{}{}, true })
}

func (g *Gateways) ingressStatus(
	ctx *krt.Context, key model.Key, gateway claimed,
) (status gatewayv1.GatewayStatus, known bool) {
	e, known := g.exposures.Fetch(ctx, key)
	if _, waiting := g.lookingUp.Fetch(ctx, key); !known || waiting {
		return status, false
	}
	// DNS records follow the addresses. So there are none until a pod is ready, and from then on always some.
	status.Addresses = gateway.Status.Addresses
	if e.addresses != nil && (e.ready || len(status.Addresses) > 0) {
		status.Addresses = nil
		for _, address := range e.addresses {
			kind := gatewayv1.HostnameAddressType
			if _, err := netip.ParseAddr(address); err == nil {
				kind = gatewayv1.IPAddressType
			}
			status.Addresses = append(status.Addresses, gatewayv1.GatewayStatusAddress{Type: &kind, Value: address})
		}
	}
	site, _ := g.mesh.Ingresses.Sites.Fetch(ctx, key)
	conditions := []metav1.Condition{e.acceptance, e.running, conditionOf(site.ResolvedRefs)}
	for _, check := range g.modelOf(ctx, gateway).Ingress.Clients {
		if check.Insecure {
			conditions = append(conditions, condition(insecure, true, gatewayv1.GatewayReasonConfigurationChanged,
				"spec.tls.frontend admits clients that have no valid certificate."))
			break
		}
	}
	status.Conditions = merged(gateway.Status.Conditions, gateway.Generation, conditions...)
	status.Listeners = g.listenerStatuses(ctx, model.ID{Kind: gatewayapi.KindGateway, Key: key}, gateway.Generation,
		gateway.Status.Listeners, e)
	// Once it has been written, the count has to stay: a merge patch does not take a field away.
	if sets := g.countSets(ctx, key); sets > 0 || gateway.Status.AttachedListenerSets != nil {
		status.AttachedListenerSets = &sets
	}
	return status, true
}

// countSets counts the ListenerSets that have a usable listener.
func (g *Gateways) countSets(ctx *krt.Context, gateway model.Key) (count int32) {
	listeners, _ := g.mesh.Ingresses.Listeners.Fetch(ctx, gateway)
	var last model.ID
	for _, l := range listeners {
		if l.Usable && l.Key.Parent.Kind == gatewayapi.KindListenerSet && l.Key.Parent != last {
			count, last = count+1, l.Key.Parent
		}
	}
	return count
}

func conditionOf(d diag.Diagnostic) metav1.Condition {
	return condition(d.Status.Type, d.Status.Holds, d.Status.Reason, d.Message)
}

// listenerStatuses is for a Gateway or a ListenerSet.
func (g *Gateways) listenerStatuses(
	ctx *krt.Context, parent model.ID, generation int64, current []gatewayv1.ListenerStatus, e *exposure,
) (statuses []gatewayv1.ListenerStatus) {
	for _, l := range g.mesh.Ingresses.ListenersOf(ctx, parent) {
		status := gatewayv1.ListenerStatus{
			Name: gatewayv1.SectionName(l.Name), SupportedKinds: []gatewayv1.RouteGroupKind{},
			AttachedRoutes: int32(g.mesh.Ingresses.AttachedRoutes(ctx, l.Key)),
		}
		for _, kind := range l.SupportedKinds {
			status.SupportedKinds = append(status.SupportedKinds,
				gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: gatewayv1.Kind(kind)})
		}
		status.Conditions = merged(conditionsOfListener(current, status.Name), generation,
			conditionOf(l.Accepted), e.programming(l), conditionOf(l.ResolvedRefs), conditionOf(l.Conflicted))
		statuses = append(statuses, status)
	}
	return statuses
}

// programming is a listener's condition Programmed.
func (e *exposure) programming(l *gatewayapi.Listener) metav1.Condition {
	switch {
	case l.Conflicted.Status.Holds:
		return condition(programmed, false, l.Conflicted.Status.Reason, l.Conflicted.Message)
	case !l.Accepted.Status.Holds:
		return condition(programmed, false, gatewayv1.ListenerReasonInvalid, l.Accepted.Message)
	case !l.Usable:
		return condition(programmed, false, gatewayv1.ListenerReasonInvalid, l.ResolvedRefs.Message)
	case !e.ready:
		return condition(programmed, false, gatewayv1.ListenerReasonPending, "No pod of the gateway is ready.")
	case !e.ports[l.Port]:
		return condition(programmed, false, gatewayv1.ListenerReasonPending,
			fmt.Sprintf("The gateway's Service has no port %d.", l.Port))
	}
	return condition(programmed, true, gatewayv1.ListenerReasonProgrammed, "A pod of the gateway is ready.")
}

func (g *Gateways) setStatus(
	ctx *krt.Context, key model.Key, set *model.ListenerSet,
) (_ update[gatewayv1.ListenerSet], pending bool) {
	current := set.State.Status()
	var listeners, wantedListeners []gatewayv1.ListenerStatus
	for _, l := range current.Listeners {
		listeners = append(listeners, gatewayv1.ListenerStatus(l))
	}
	var acceptance, running metav1.Condition
	id := model.ID{Kind: gatewayapi.KindListenerSet, Key: key}
	if e, ours := g.exposures.Fetch(ctx, set.Parent); ours && g.mesh.Settings.Discovers(ctx, key.Namespace) &&
		!g.isLookingUp(ctx, id) {
		acceptance = conditionOf(g.mesh.Ingresses.AcceptanceOfSet(ctx, key))
		wantedListeners = g.listenerStatuses(ctx, id, set.State.Generation, listeners, e)
		acceptance, running = e.conditionsOfSet(acceptance, wantedListeners)
	} else if !ours && meta.IsStatusConditionTrue(current.Conditions, accepted) && g.isOrphan(ctx, key, set) {
		message := fmt.Sprintf("Gateway %s does not exist.", set.Parent)
		acceptance = condition(accepted, false, gatewayv1.ListenerSetReasonParentNotAccepted, message)
		running = condition(programmed, false, gatewayv1.ListenerSetReasonParentNotAccepted, message)
	} else {
		return update[gatewayv1.ListenerSet]{}, false
	}
	wanted := &gatewayv1.ListenerSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, ResourceVersion: set.State.Version},
	}
	wanted.Status.Conditions = merged(current.Conditions, set.State.Generation, acceptance, running)
	for _, l := range wantedListeners {
		wanted.Status.Listeners = append(wanted.Status.Listeners, gatewayv1.ListenerEntryStatus(l))
	}
	countsOnly := equality.Semantic.DeepEqual(wanted.Status.Conditions, current.Conditions) &&
		equality.Semantic.DeepEqual(withCounts(listeners, wantedListeners), wantedListeners)
	return update[gatewayv1.ListenerSet]{wanted, countsOnly}, !equality.Semantic.DeepEqual(wanted.Status, current)
}

func (g *Gateways) isOrphan(ctx *krt.Context, key model.Key, set *model.ListenerSet) bool {
	_, exists := g.mesh.Inputs.Gateways.Fetch(ctx, set.Parent)
	return !exists && set.Parent != (model.Key{}) && g.mesh.Settings.Discovers(ctx, key.Namespace)
}

// isLookingUp is [Gateways.findLookUps] for one ListenerSet, so that a new set does not touch the others.
func (g *Gateways) isLookingUp(ctx *krt.Context, set model.ID) bool {
	for _, l := range g.mesh.Ingresses.ListenersOf(ctx, set) {
		if l.TLS == nil {
			continue
		}
		for _, certificate := range l.TLS.Certificates {
			if credentials.Fetch(ctx, g.mesh.Inputs, certificate.KeyPair) == nil {
				return true
			}
		}
	}
	return false
}

// conditionsOfSet returns a ListenerSet's Accepted and Programmed, given whether it is acceptable by itself.
func (e *exposure) conditionsOfSet(
	acceptance metav1.Condition, listeners []gatewayv1.ListenerStatus,
) (_, running metav1.Condition) {
	if holds(acceptance) && !holds(e.acceptance) {
		acceptance = condition(accepted, false, gatewayv1.ListenerSetReasonParentNotAccepted, notAccepted)
	}
	if !holds(acceptance) {
		return acceptance, condition(programmed, false, acceptance.Reason, acceptance.Message)
	}
	for _, l := range listeners {
		if meta.IsStatusConditionTrue(l.Conditions, programmed) {
			return acceptance, condition(programmed, true, gatewayv1.ListenerSetReasonProgrammed,
				"A pod of the gateway is ready.")
		}
	}
	return acceptance, condition(programmed, false, gatewayv1.ListenerSetReasonPending,
		"No listener is programmed yet.")
}
