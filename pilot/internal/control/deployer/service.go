package deployer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// port is a listener's port, which an ingress gateway's Service publishes.
type port struct {
	number             uint16
	listener, protocol string
}

// ports includes those of listeners that are not valid, so that a mistake does not cost a port its node port.
func (c claimed) ports() (ports []port) {
	for _, l := range c.Spec.Listeners {
		ports = append(ports, port{uint16(l.Port), string(l.Name), string(l.Protocol)})
	}
	return ports
}

// maxSetPorts is how many ports the ListenerSets of one namespace may add to a Service. Each takes a node port.
const maxSetPorts = 64

// portsOfSets returns the ports that a Gateway's ListenerSets add to its own. A listener that only lacks its
// certificate has one.
func portsOfSets(_ *krt.Context, _ model.Key, listeners []*gatewayapi.Listener) (ports []port, _ bool) {
	seen, added := map[uint16]bool{}, map[string]int{}
	for _, l := range listeners {
		namespace := l.Key.Parent.Key.Namespace
		if l.Key.Parent.Kind == gatewayapi.KindGateway {
			seen[l.Port] = true
		} else if l.Claims && !seen[l.Port] && added[namespace] < maxSetPorts {
			ports, seen[l.Port] = append(ports, port{l.Port, l.Name, l.Protocol}), true
			added[namespace]++
		}
	}
	return ports, ports != nil
}

// service returns the spec of a Gateway's Service. It sets no node port, so those that the Service has stay.
func (b *blueprint) service() *corev1.ServiceSpec {
	spec := &corev1.ServiceSpec{
		Type:           corev1.ServiceType(b.gateway.Annotations[annotationServiceType]),
		IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
		Selector:       map[string]string{config.LabelGatewayName: b.gateway.Name},
		Ports:          []corev1.ServicePort{servicePort("status-port", proxypod.StatusPort, "tcp")},
	}
	if !b.gateway.ingress {
		spec.Type = cmp.Or(spec.Type, corev1.ServiceTypeClusterIP)
		spec.Ports = append(spec.Ports, servicePort("mesh", portHBONE, "hbone"))
		return spec
	}
	if spec.Type = cmp.Or(spec.Type, corev1.ServiceTypeLoadBalancer); spec.Type == corev1.ServiceTypeLoadBalancer {
		spec.LoadBalancerIP = b.gateway.requestedIP()
	}
	taken, published := map[string]bool{spec.Ports[0].Name: true}, map[uint16]bool{}
	for _, p := range b.ports {
		// A listener on one of the proxy's own ports would publish its metrics or its debug pages.
		if !published[p.number] && !slices.Contains(gatewayapi.ProxyPorts, p.number) {
			name := portName(p, taken)
			spec.Ports = append(spec.Ports, servicePort(name, int32(p.number), strings.ToLower(p.protocol)))
			taken[name], published[p.number] = true, true
		}
	}
	return spec
}

// portName makes a listener's name fit for a port of a Service, and adds the port's number if that name is taken.
func portName(p port, taken map[string]bool) string {
	suffix := ""
	for {
		name := strings.ReplaceAll(p.listener, ".", "-")
		name = strings.TrimRight(name[:max(0, min(len(name), validation.DNS1123LabelMaxLength-len(suffix)))],
			"-") + suffix
		if !taken[name] {
			return name
		}
		if suffix == "" {
			suffix = "-" + strconv.Itoa(int(p.number))
		} else {
			suffix += "x"
		}
	}
}

func servicePort(name string, number int32, protocol string) corev1.ServicePort {
	return corev1.ServicePort{
		Name: name, Port: number, TargetPort: intstr.FromInt32(number), Protocol: corev1.ProtocolTCP,
		AppProtocol: &protocol,
	}
}

// requestedIP returns the address that an ingress gateway asks of its load balancer, or nothing.
func (c claimed) requestedIP() string {
	if len(c.Spec.Addresses) == 1 && typeOf(c.Spec.Addresses[0]) == gatewayv1.IPAddressType {
		return c.Spec.Addresses[0].Value
	}
	return ""
}

func typeOf(address gatewayv1.GatewaySpecAddress) gatewayv1.AddressType {
	return *cmp.Or(address.Type, new(gatewayv1.IPAddressType))
}

// checkAddresses allows an ingress gateway one IP, or the names of Services.
func (c claimed) checkAddresses() Fault {
	for i, address := range c.Spec.Addresses {
		kind := typeOf(address)
		named := kind == gatewayv1.HostnameAddressType
		if named && address.Value != "" || len(c.Spec.Addresses) == 1 && (named || kind == gatewayv1.IPAddressType) {
			continue
		}
		return Fault{gatewayv1.GatewayReasonUnsupportedAddress, fmt.Sprintf("spec.addresses[%d]: expected either one "+
			"IPAddress for the load balancer, or only Hostnames that name the Services of your own proxies", i)}
	}
	return Fault{}
}
