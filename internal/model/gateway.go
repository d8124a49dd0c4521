package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	// Conditions holds only [ConfigWarning].
	Conditions []Condition
}

// GatewayAddress has a hostname or an IP, or neither for an address of another type.
type GatewayAddress struct {
	Hostname string
	IP       netip.Addr
}

// Listener is a listener of a Gateway. The zero value admits the Gateway's own namespace.
type Listener struct {
	Protocol string
	Port     uint16
	// UnusedSelector means that allowedRoutes has a namespace selector, without the "from: Selector" that turns it on.
	UnusedSelector bool

	from     gatewayv1.FromNamespaces
	selector string // As text, which == can compare.
}

// Admits reports whether allowedRoutes lets in a namespace with those labels. Own marks the Gateway's namespace.
func (l Listener) Admits(namespace labels.Labels, own bool) bool {
	switch l.from {
	case "", gatewayv1.NamespacesFromSame:
		return own
	case gatewayv1.NamespacesFromAll:
		return true
	case gatewayv1.NamespacesFromSelector:
		selector, err := labels.Parse(l.selector)
		return err == nil && selector.Matches(namespace)
	}
	return false
}

// Private reports whether allowedRoutes lets in the Gateway's own namespace alone, whatever labels others get.
func (l Listener) Private() bool { return l.from == "" || l.from == gatewayv1.NamespacesFromSame }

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
	for i := range gateway.Spec.Listeners {
		listener, err := newListener(&gateway.Spec.Listeners[i])
		if err != nil {
			problems = append(problems, fmt.Errorf("spec.listeners[%d].%w", i, err))
		}
		g.Listeners = append(g.Listeners, listener)
	}
	for i, written := range gateway.Status.Addresses {
		var address GatewayAddress
		switch cmp.Or(deref(written.Type), gatewayv1.IPAddressType) {
		case gatewayv1.HostnameAddressType:
			address.Hostname = written.Value
		case gatewayv1.IPAddressType:
			var err error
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

// newListener fails closed: with an error, the listener admits no namespace.
func newListener(written *gatewayv1.Listener) (Listener, error) {
	l := Listener{Protocol: string(written.Protocol), Port: uint16(written.Port), from: gatewayv1.NamespacesFromNone}
	if !isPort(written.Port) {
		return l, fmt.Errorf("port: %d is not a port number from 1 to 65535", written.Port)
	}
	allowed := deref(deref(written.AllowedRoutes).Namespaces)
	from := cmp.Or(deref(allowed.From), gatewayv1.NamespacesFromSame)
	switch from {
	case gatewayv1.NamespacesFromSame, gatewayv1.NamespacesFromAll:
		l.UnusedSelector = allowed.Selector != nil
	case gatewayv1.NamespacesFromSelector:
		if allowed.Selector == nil {
			return l, errors.New("allowedRoutes.namespaces.selector: is required with from: Selector")
		}
		selector, err := metav1.LabelSelectorAsSelector(allowed.Selector)
		if err != nil {
			return l, fmt.Errorf("allowedRoutes.namespaces.selector: %w", err)
		}
		l.selector = selector.String()
	default:
		return l, fmt.Errorf("allowedRoutes.namespaces.from: %q is not Same, All or Selector", from)
	}
	l.from = from
	return l, nil
}

func isPort(number int32) bool { return number >= 1 && number <= 65535 }

// Equal reports whether the two are the same in every field.
func (g *Gateway) Equal(other *Gateway) bool {
	return g.Meta == other.Meta && g.Class == other.Class && g.Parameters == other.Parameters &&
		slices.Equal(g.IngressFields, other.IngressFields) && slices.Equal(g.Conditions, other.Conditions) &&
		slices.Equal(g.Listeners, other.Listeners) && slices.Equal(g.Addresses, other.Addresses)
}
