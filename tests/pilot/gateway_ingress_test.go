package pilot

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const webListener = "{name: web, port: 80, protocol: HTTP}"

func ingressGateway(name, meta, listeners, spec string) string {
	return fmt.Sprintf(
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: %s, %s},
  spec: {gatewayClassName: istio, listeners: [%s], %s}}`, name, meta, listeners, spec)
}

func listenerSet(name, listeners string) string {
	return fmt.Sprintf(
		`{apiVersion: gateway.networking.k8s.io/v1, kind: ListenerSet, metadata: {namespace: shop, name: %s},
  spec: {parentRef: {name: edge}, listeners: [%s]}}`, name, listeners)
}

func (c controlled) edgeService() (service *corev1.Service) {
	c.t.Helper()
	eventually(c.t, func() (err error) {
		service, err = c.Typed.CoreV1().Services("shop").Get(c.t.Context(), "edge-istio", metav1.GetOptions{})
		return err
	})
	return service
}

func (c controlled) awaitPorts(want string) {
	c.t.Helper()
	eventually(c.t, func() error {
		var got []string
		for _, port := range c.edgeService().Spec.Ports {
			got = append(got, fmt.Sprintf("%s:%d", port.Name, port.Port))
		}
		return unless(strings.Join(got, " ") == want, "the ports are %v, want %s", got, want)
	})
}

// assignLoadBalancer stands in for a cloud. With no address, it takes the load balancer away.
func (c controlled) assignLoadBalancer(ip string) {
	c.t.Helper()
	ingress := "null"
	if ip != "" {
		ingress = fmt.Sprintf(`[{"ip": %q}]`, ip)
	}
	_, err := c.Typed.CoreV1().Services("shop").Patch(c.t.Context(), c.edgeService().Name, types.MergePatchType,
		fmt.Appendf(nil, `{"status": {"loadBalancer": {"ingress": %s}}}`, ingress), metav1.PatchOptions{}, "status")
	must(c.t, err)
}

// runEdge leaves the cluster with the ingress gateway edge, a ready pod for it, and some more objects.
func (c controlled) runEdge(meta, listeners, spec string, more ...string) {
	c.t.Helper()
	c.become(append(more, waypointValues, readyEdge.YAML(), ingressGateway("edge", meta, listeners, spec))...)
}

func TestAnIngressGatewayIsDeployedAndGetsAnAddress(t *testing.T) {
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	c.become(waypointValues, ingressGateway("edge", "", webListener, ""))
	c.awaitStatus("edge", `^\[Accepted True Accepted.*\[Programmed False AddressNotAssigned: The load balancer`)
	eventually(t, func() error {
		class, err := c.Dynamic.Resource(gatewayAPI.WithResource("gatewayclasses")).
			Get(t.Context(), "istio", metav1.GetOptions{})
		if err != nil {
			return err
		}
		got := fmt.Sprint(class.Object["spec"], class.Object["status"])
		return unless(strings.Contains(got, "istio.io/gateway-controller") &&
			strings.Contains(got, "reason:Accepted status:True") && strings.Contains(got, "name:HTTPRoute]"),
			"got %s", got)
	})

	// The address is published once a pod is ready, and is kept from then on.
	c.assignLoadBalancer("192.0.2.1")
	c.awaitStatus("edge", `^\[Accepted True.*\[Programmed False Pending`)
	c.runEdge("", webListener, "")
	c.awaitStatus("edge", `^192.0.2.1 \[Accepted True.*\[Programmed True`)
	c.assignLoadBalancer("")
	c.awaitStatus("edge", `^192.0.2.1 .*\[Programmed False AddressNotAssigned`)
	c.assignLoadBalancer("192.0.2.2")
	c.awaitStatus("edge", `^192.0.2.2 .*\[Programmed True`)
	const internal = "annotations: {networking.istio.io/service-type: ClusterIP"
	c.runEdge(internal+"}", webListener, "")
	c.awaitStatus("edge", `^edge-istio.shop.svc.cluster.local \[Accepted True.*\[Programmed True`)
	c.runEdge(internal+", networking.istio.io/address-type: IPAddress}", webListener, "")
	c.awaitStatus("edge", `^`+strings.Join(c.edgeService().Spec.ClusterIPs, " ")+` \[Accepted True.*\[Programmed True`)
}

func TestEditsToAnIngressGatewayKeepItsPodsAndItsLoadBalancer(t *testing.T) {
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	// A ListenerSet has its port only while the Gateway allows it.
	const allowed = "allowedListeners: {namespaces: {from: Same}}"
	set := listenerSet("more", "{name: web, port: 81, protocol: HTTP}, {name: metrics, port: 15020, protocol: HTTP}")
	c.runEdge("", webListener, allowed, set)
	c.awaitPorts("status-port:15021 web:80 web-81:81")
	c.assignLoadBalancer("192.0.2.2")
	c.awaitStatus("edge", `^192.0.2.2 .*\[Programmed True`)
	first := c.edgeService()
	c.runEdge("", "{name: renamed, port: 80, protocol: HTTP}", "", set)
	c.awaitPorts("status-port:15021 renamed:80")

	// Bad input changes neither the pods nor the load balancer.
	for want, bad := range map[string][3]string{
		`False UnsupportedAddress`: {"", webListener,
			"addresses: [{value: 192.0.2.3}, {value: 192.0.2.4}]"},
		`False Invalid: Service "edge-istio" is invalid: spec.type`: {
			"annotations: {networking.istio.io/service-type: Nonsense}", webListener, "",
		},
		`False ListenersNotValid.* web:UnsupportedProtocol$`: {"", "{name: web, port: 80, protocol: HTPP}", ""},
	} {
		c.runEdge(bad[0], bad[1], bad[2])
		c.awaitStatus("edge", `^192.0.2.2 \[Accepted `+want)
	}
	c.runEdge("", webListener, "addresses: [{value: 192.0.2.3}]")
	c.awaitStatus("edge", `^192.0.2.2 \[Accepted True.*\[Programmed False AddressNotUsable`)
	if now := c.edgeService(); now.UID != first.UID || now.Spec.LoadBalancerIP != "192.0.2.3" ||
		now.Spec.Ports[1].NodePort != first.Spec.Ports[1].NodePort {
		t.Errorf("the Service was\n%v\nand is\n%v", first, now)
	}
	c.awaitDeploymentNamed("edge-istio", func(d *appsv1.Deployment) bool { return d.Generation == 1 })
}

func TestAnIngressGatewayOnItsOwnersObjects(t *testing.T) {
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	manual := func(name, listeners, service string) string {
		return ingressGateway(name, "", listeners, "addresses: [{type: Hostname, value: "+service+"}]")
	}
	ownService := func(name, selector string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %s},
  spec: {selector: {%s}, externalIPs: [192.0.2.7], ports: [{name: own, port: 80}]}}`, name, selector)
	}
	objects := []string{
		waypointValues, webService, webPod("web-1", "10.1.0.1"), readyEdge.YAML(),
		manual("manual", webListener, "web"), manual("lost", webListener, "absent"),
		manual("portless", "{name: web, port: 81, protocol: HTTP}", "web.shop.svc.cluster.local"),
		ingressGateway("canary", "labels: {istio.io/rev: canary}", webListener, ""),
		ownService("clash-istio", "app: web"), ingressGateway("clash", "", webListener, ""),
		harness.ServiceAccount("shop", "edge-istio"), ingressGateway("edge", "", webListener, ""),
	}
	c.become(append([]string{ownService("edge-istio", "gateway.networking.k8s.io/gateway-name: edge")}, objects...)...)
	c.awaitStatus("manual", `^web.shop.svc.cluster.local \[Accepted True.*\[Programmed True`)
	c.awaitStatus("lost",
		`^\[Accepted True.*\[Programmed False AddressNotUsable: The gateway has no Service shop/absent`)
	c.awaitStatus("portless", `\[Programmed False AddressNotUsable: No Service in spec.addresses has port 81`)
	c.awaitStatus("clash", `^\[Accepted True.*\[Programmed False AddressNotAssigned: Service shop/clash-istio does not`)
	c.awaitStatus("edge", `^192.0.2.7 \[Accepted True.*\[Programmed True`)
	c.awaitStatus("canary", "^$")
	c.awaitPorts("own:80")
	for _, name := range []string{"manual", "lost", "portless", "canary"} {
		must(t, c.lacks(waypointObjects[2], name+"-istio"))
	}
	c.become(objects...)
	c.awaitPorts("status-port:15021 web:80")
}
