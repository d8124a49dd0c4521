package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// GatewayClass is a GatewayClass, whose labels and annotations are defaults for its Gateways.
type GatewayClass struct {
	Meta
	Controller    string
	HasParameters bool
}

// NewGatewayClass makes the model of class. It never fails.
func NewGatewayClass(class *gatewayv1.GatewayClass) (GatewayClass, error) {
	return GatewayClass{NewMeta(class), string(class.Spec.ControllerName), class.Spec.ParametersRef != nil}, nil
}

// Gateway is a Gateway of any class.
type Gateway struct {
	Meta
	Class     string
	Listeners []Listener
	// Addresses are those in its status.
	Addresses []GatewayAddress
	// Parameters names the ConfigMap in spec.infrastructure.parametersRef, if there is one.
	Parameters string
	// IngressFields has the path of each field that is set, and that only an ingress gateway would read.
	IngressFields []string
	Ingress       Ingress
	// Conditions holds only [ConfigWarning].
	Conditions []Condition
}

// GatewayAddress has a hostname or an IP, or neither for an address of another type.
type GatewayAddress struct {
	Hostname string
	IP       netip.Addr
}

// Ingress is the part of a Gateway's spec that an ingress gateway reads.
type Ingress struct {
	Listeners []IngressListener
	// Sets says which namespaces' ListenerSets may add listeners.
	Sets Namespaces
	// Clients says how client certificates are checked, by port. Port 0 stands for those that have no entry.
	Clients map[uint16]ClientValidation
	// ClientCertificate is the one that the gateway shows to backends, or zero.
	ClientCertificate ID
	// Services has each Hostname in spec.addresses. They name the Services of proxies that the Gateway's owner deploys.
	Services []string
	// Manual means that its owner deploys its proxies: spec.addresses has a Hostname, or several addresses.
	Manual bool
}

// ClientValidation demands a client certificate, unless it has no Roots.
type ClientValidation struct {
	// Field is where it is written.
	Field string
	Roots []ID
	// Insecure admits a client with no certificate, or with an invalid one.
	Insecure bool
}

func newIngress(gateway *gatewayv1.Gateway) (in Ingress, err error) {
	spec := &gateway.Spec
	in.Listeners, err = newListeners(gateway.Namespace, spec.Listeners)
	allowed := deref(deref(spec.AllowedListeners).Namespaces)
	var setsErr error
	in.Sets, setsErr = newNamespaces(cmp.Or(deref(allowed.From), gatewayv1.NamespacesFromNone), allowed.Selector)
	if setsErr != nil {
		err = errors.Join(err, fmt.Errorf("spec.allowedListeners.namespaces.%w", setsErr))
	}
	for _, address := range spec.Addresses {
		if deref(address.Type) == gatewayv1.HostnameAddressType && address.Value != "" {
			in.Services = append(in.Services, address.Value)
		}
	}
	in.Manual = len(in.Services) > 0 || len(spec.Addresses) > 1
	if ref := deref(deref(spec.TLS).Backend).ClientCertificateRef; ref != nil {
		in.ClientCertificate = secretID(gateway.Namespace, *ref)
	}
	if frontend := deref(spec.TLS).Frontend; frontend != nil {
		in.Clients = map[uint16]ClientValidation{
			0: newClientValidation(gateway.Namespace, "spec.tls.frontend.default", frontend.Default),
		}
		for i, own := range frontend.PerPort {
			if field := fmt.Sprintf("spec.tls.frontend.perPort[%d]", i); isPort(own.Port) {
				in.Clients[uint16(own.Port)] = newClientValidation(gateway.Namespace, field+".tls", own.TLS)
			} else {
				err = errors.Join(err, fmt.Errorf("%s.port: %d is not a port number from 1 to 65535", field, own.Port))
			}
		}
	}
	return in, err
}

func newClientValidation(namespace, field string, config gatewayv1.TLSConfig) ClientValidation {
	written := deref(config.Validation)
	v := ClientValidation{Field: field + ".validation", Insecure: written.Mode == gatewayv1.AllowInsecureFallback}
	for _, ref := range written.CACertificateRefs {
		v.Roots = append(v.Roots, coreID(namespace, ref))
	}
	if config.Validation != nil && v.Roots == nil { // This names nothing, and so admits nobody.
		v.Roots = []ID{{Kind: KindConfigMap, Key: Key{Namespace: namespace}}}
	}
	return v
}

// NewGateway makes the model of gateway. An error describes a field that was left out; the model is usable all the
// same.
func NewGateway(gateway *gatewayv1.Gateway) (*Gateway, error) {
	g := &Gateway{
		Meta: NewMeta(gateway), Class: string(gateway.Spec.GatewayClassName),
		IngressFields: ingressFields(&gateway.Spec),
		Conditions:    conditionsOfTypes(gateway.Status.Conditions, ConfigWarning),
	}
	if ref := deref(gateway.Spec.Infrastructure).ParametersRef; ref != nil && ref.Kind == "ConfigMap" {
		g.Parameters = ref.Name
	}
	var problems []error
	if g.Class == "" {
		problems = append(problems, errors.New("spec.gatewayClassName: is required"))
	}
	var err error
	g.Ingress, err = newIngress(gateway)
	problems = append(problems, err)
	for _, l := range g.Ingress.Listeners {
		g.Listeners = append(g.Listeners, l.Listener)
	}
	for i, written := range gateway.Status.Addresses {
		var address GatewayAddress
		switch cmp.Or(deref(written.Type), gatewayv1.IPAddressType) {
		case gatewayv1.HostnameAddressType:
			address.Hostname = written.Value
		case gatewayv1.IPAddressType:
			address.IP, err = parseIP(fmt.Sprintf("status.addresses[%d].value", i), written.Value)
			problems = append(problems, err)
		}
		g.Addresses = append(g.Addresses, address)
	}
	return g, errors.Join(problems...)
}

// ingressFields leaves out the first Hostname in spec.addresses, which names the Service of a waypoint that its owner
// deploys.
func ingressFields(spec *gatewayv1.GatewaySpec) (paths []string) {
	add := func(set bool, format string, args ...any) {
		if set {
			paths = append(paths, fmt.Sprintf(format, args...))
		}
	}
	own := slices.IndexFunc(spec.Addresses, func(a gatewayv1.GatewaySpecAddress) bool {
		return deref(a.Type) == gatewayv1.HostnameAddressType
	})
	for i := range spec.Addresses {
		add(i != own, "spec.addresses[%d]", i)
	}
	for i, l := range spec.Listeners {
		add(l.Hostname != nil, "spec.listeners[%d].hostname", i)
		add(l.TLS != nil, "spec.listeners[%d].tls", i)
		add(len(deref(l.AllowedRoutes).Kinds) > 0, "spec.listeners[%d].allowedRoutes.kinds", i)
	}
	add(spec.TLS != nil, "spec.tls")
	from := deref(deref(deref(spec.AllowedListeners).Namespaces).From)
	add(from != "" && from != gatewayv1.NamespacesFromNone, "spec.allowedListeners")
	add(spec.DefaultScope == gatewayv1.GatewayDefaultScopeAll, "spec.defaultScope")
	return paths
}

func isPort(number int32) bool { return number >= 1 && number <= 65535 }

// Equal reports whether the two are the same in every field.
func (g *Gateway) Equal(other *Gateway) bool { return reflect.DeepEqual(g, other) }
