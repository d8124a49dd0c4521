package world

import (
	"cmp"
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/reach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	waypointClass      = "istio-waypoint"
	waypointController = "istio.io-mesh-controller"
)

// withStatus gives a Gateway the addresses that it has, or those that its controller would give a waypoint.
func (w *World) withStatus(o object) (object, error) {
	var gateway gatewayv1.Gateway
	if err := o.decode(&gateway); err != nil || len(gateway.Status.Addresses) > 0 {
		return o, err
	}
	var addresses []gatewayv1.GatewayStatusAddress
	add := func(kind gatewayv1.AddressType, value string) {
		addresses = append(addresses, gatewayv1.GatewayStatusAddress{Type: &kind, Value: value})
	}
	if held, has := fetch(w, w.Gateways, o.id.Key); has {
		for _, address := range held.Addresses {
			if address.IP.IsValid() {
				add(gatewayv1.IPAddressType, address.IP.String())
			} else if address.Hostname != "" {
				add(gatewayv1.HostnameAddressType, address.Hostname)
			}
		}
	}
	if addresses == nil && gateway.Spec.GatewayClassName == waypointClass {
		add(gatewayv1.HostnameAddressType, w.install.Hostname(o.id.Key))
	}
	return o.with("status", "addresses", addresses)
}

// runWaypoint gives a waypoint's Gateway the Service and the pod that it lacks.
func (w *World) runWaypoint(o object, pods podIndex) error {
	key := o.id.Key
	gateway, has := fetch(w, w.Gateways, key)
	if o.kind != kindGateway || !has || gateway.Class != waypointClass {
		return nil
	}
	selector := map[string]string{config.LabelGatewayName: key.Name}
	if _, has := fetch(w, w.Services, key); !has {
		w.Services.Set(key, &model.Service{
			ServiceFacts: model.ServiceFacts{
				Labels: krt.NewLabels(map[string]string{config.LabelGatewayManaged: waypointController}), Selector: krt.NewLabels(selector),
			},
			VIPs:  []netip.Addr{w.newAddress()},
			Ports: []model.ServicePort{{Name: "mesh", Number: reach.TunnelPort, TargetNumber: reach.TunnelPort, Protocol: corev1.ProtocolTCP}},
		})
	}
	if len(pods.ofGateway[key]) == 0 {
		labels := map[string]string{config.LabelGatewayManaged: waypointController, config.LabelDataplaneMode: "none"}
		maps.Copy(labels, selector)
		pod := model.Key{Namespace: key.Namespace, Name: "gateway/" + key.Name}
		w.written[pod] = writtenPod{origin: o.id, word: "deploy"}
		w.Pods.Set(pod, &model.Pod{IPs: []netip.Addr{w.newAddress()}, PodFacts: model.PodFacts{
			Labels: krt.NewLabels(labels), Owner: key.Name, Phase: model.Running, Ready: true,
			ServiceAccount: cmp.Or(gateway.Annotations.Get(config.AnnotationGatewayAccount), key.Name),
		}})
	}
	return nil
}

// stopWaypoint removes what the cluster deletes along with a Gateway.
func (w *World) stopWaypoint(key model.Key, pods podIndex) {
	for _, pod := range pods.ofGateway[key] {
		w.Pods.Delete(pod)
	}
	if service, has := fetch(w, w.Services, key); has && service.Labels.Has(config.LabelGatewayManaged) {
		w.Services.Delete(key)
	}
}
