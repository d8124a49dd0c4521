package deployer

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// annotationAddressType chooses what stands for a Service that has no external address: Hostname or IPAddress.
const annotationAddressType = "networking.istio.io/address-type"

// maxAddresses is the limit in the CRD.
const maxAddresses = 16

// exposure is how an ingress gateway runs, and where it can be reached.
type exposure struct {
	// acceptance and running are the conditions Accepted and Programmed.
	acceptance, running metav1.Condition
	addresses           []string
	// ready means that one of its pods is, and ports has those of its Services.
	ready bool
	ports map[uint16]bool
}

func (e *exposure) equal(other *exposure) bool { return reflect.DeepEqual(e, other) }

// fail keeps the reason of the first call, and the messages of all.
func (e *exposure) fail(reason gatewayv1.GatewayConditionReason, format string, args ...any) {
	message := strings.TrimSpace(fmt.Sprintf(format, args...))
	if !holds(e.running) {
		reason, message = gatewayv1.GatewayConditionReason(e.running.Reason), e.running.Message+" "+message
	}
	e.running = condition(programmed, false, reason, message)
}

// exposure has no result until the mesh has seen the same spec, and the first attempt at its plan has been made.
func (g *Gateways) exposure(ctx *krt.Context, key model.Key, gateway claimed) (*exposure, bool) {
	if !gateway.ingress {
		return nil, false
	}
	fault, known := g.faultOf(ctx, key)
	site, served := g.mesh.Ingresses.Sites.Fetch(ctx, key)
	if !known || !served || g.modelOf(ctx, gateway) == nil {
		return nil, false
	}
	e := &exposure{
		ports:   map[uint16]bool{},
		running: condition(programmed, true, gatewayv1.GatewayReasonProgrammed, "A pod of the gateway is ready."),
	}
	for _, refusal := range site.Refused {
		e.fail(gatewayv1.GatewayReasonAddressNotUsable, "%s", refusal.Message)
	}
	listeners, _ := g.mesh.Ingresses.Listeners.Fetch(ctx, key)
	for _, at := range site.Services {
		g.observeService(ctx, e, gateway, at, site.Manual)
	}
	if !e.ready && holds(e.running) {
		deployment, _ := g.Live[deployments].Fetch(ctx, model.Key{Namespace: key.Namespace, Name: gateway.objectName()})
		e.fail(gatewayv1.GatewayReasonPending, "No pod of the gateway is ready. %s", deployment.failure)
	}
	if site.Manual && len(e.ports) > 0 {
		for _, l := range g.mesh.Ingresses.ListenersOf(ctx, model.ID{Kind: gatewayapi.KindGateway, Key: key}) {
			if l.Claims && !e.ports[l.Port] {
				e.fail(gatewayv1.GatewayReasonAddressNotUsable, "No Service in spec.addresses has port %d.", l.Port)
			}
		}
	}
	if e.acceptance = acceptanceOfIngress(listeners); !holds(e.acceptance) {
		e.running = condition(programmed, false, gatewayv1.GatewayReasonInvalid, notAccepted)
	}
	e.acceptance, e.running = fault.amend(gateway, e.acceptance, e.running)
	return e, true
}

// modelOf returns nil while the mesh's watch and the controller's disagree about a Gateway's spec.
func (g *Gateways) modelOf(ctx *krt.Context, gateway claimed) *model.Gateway {
	seen, exists := g.mesh.Inputs.Gateways.Fetch(ctx, model.KeyOf(gateway))
	if !exists || seen.UID != string(gateway.UID) || seen.Generation != gateway.Generation {
		return nil
	}
	return seen
}

func acceptanceOfIngress(listeners []*gatewayapi.Listener) metav1.Condition {
	if !slices.ContainsFunc(listeners, func(l *gatewayapi.Listener) bool { return l.Accepted.Status.Holds }) {
		return condition(accepted, false, gatewayv1.GatewayReasonListenersNotValid, "No listener is valid.")
	}
	reason, message := gatewayv1.GatewayReasonAccepted, "This Gateway is an ingress gateway."
	for _, l := range listeners {
		if l.Key.Parent.Kind == gatewayapi.KindGateway && !l.Usable {
			reason = gatewayv1.GatewayReasonListenersNotValid
			message += " Listener " + l.Name + " serves nothing."
		}
	}
	return condition(accepted, true, reason, message)
}

// observeService adds what one of a gateway's Services shows.
func (g *Gateways) observeService(ctx *krt.Context, e *exposure, gateway claimed, at model.Key, manual bool) {
	service, exists := g.mesh.Inputs.Services.Fetch(ctx, at)
	if !exists {
		reason := gatewayv1.GatewayReasonAddressNotAssigned
		if manual {
			reason = gatewayv1.GatewayReasonAddressNotUsable
		}
		e.fail(reason, "The gateway has no Service %s.", at)
		return
	}
	ready := g.hasReadyProxy(ctx, gateway, at, service, manual)
	if live, _ := g.Live[services].Fetch(ctx, at); !manual && !ready && g.options.Deploy &&
		(live.gateway != gateway.Name || live.uid != service.UID) {
		// It may be any Service that happens to have the name, so its address must not be published.
		e.fail(gatewayv1.GatewayReasonAddressNotAssigned,
			"Service %s does not belong to this Gateway, and selects none of its ready pods.", at)
		return
	}
	e.ready = e.ready || ready
	for _, port := range service.Ports {
		if port.Protocol == corev1.ProtocolTCP {
			e.ports[port.Number] = true
		}
	}
	addresses := service.External
	switch {
	case addresses != nil:
	case service.Balanced:
		e.fail(gatewayv1.GatewayReasonAddressNotAssigned, "The load balancer of Service %s has no address yet.", at)
	case gateway.Annotations[annotationAddressType] == string(gatewayv1.IPAddressType):
		for _, ip := range service.VIPs {
			addresses = append(addresses, ip.String())
		}
	default:
		addresses = []string{g.mesh.Settings.Hostname(at)}
	}
	e.checkRequestedIP(gateway.requestedIP(), at, service)
	for _, address := range addresses {
		if len(e.addresses) < maxAddresses && !slices.Contains(e.addresses, address) {
			e.addresses = append(e.addresses, address)
		}
	}
}

func (g *Gateways) hasReadyProxy(
	ctx *krt.Context, gateway claimed, at model.Key, service *model.Service, manual bool,
) bool {
	if service.Selector.Empty() {
		return false
	}
	for _, pod := range g.mesh.Cache.Selected(ctx, krt.Scoped{Scope: at.Namespace, Labels: service.Selector}, false) {
		if manual || pod.Labels.Get(config.LabelGatewayName) == gateway.Name {
			return true
		}
	}
	return false
}

// checkRequestedIP cannot judge a load balancer that has only a hostname.
func (e *exposure) checkRequestedIP(requested string, at model.Key, service *model.Service) {
	wanted, err := netip.ParseAddr(requested)
	if err != nil || slices.Contains(service.VIPs, wanted) {
		return
	}
	differs := !service.Balanced
	for _, address := range service.External {
		if ip, err := netip.ParseAddr(address); err == nil && ip == wanted {
			return
		} else if err == nil {
			differs = true
		}
	}
	if differs {
		e.fail(gatewayv1.GatewayReasonAddressNotUsable, "Service %s does not have the address %s that spec.addresses "+
			"asks for. Only a load balancer that honours loadBalancerIP can give it that.", at, wanted)
	}
}
