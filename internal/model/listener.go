package model

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Listener is what waypoints and ingress gateways both read of a listener. The zero value admits the Gateway's own
// namespace.
type Listener struct {
	Protocol string
	Port     uint16
	// Namespaces are those of allowedRoutes.
	Namespaces
}

// Namespaces says whose objects may attach to a listener or a Gateway. The zero value admits its own namespace.
type Namespaces struct {
	// UnusedSelector means that there is a namespace selector, without the "from: Selector" that turns it on.
	UnusedSelector bool

	from     gatewayv1.FromNamespaces
	selector string // As text, which == can compare.
}

// Admits reports whether a namespace with those labels is let in. Own marks the parent's namespace.
func (n Namespaces) Admits(namespace labels.Labels, own bool) bool {
	switch n.from {
	case "", gatewayv1.NamespacesFromSame:
		return own
	case gatewayv1.NamespacesFromAll:
		return true
	case gatewayv1.NamespacesFromSelector:
		selector, err := labels.Parse(n.selector)
		return err == nil && selector.Matches(namespace)
	}
	return false
}

// Private reports whether only the parent's own namespace is let in, whatever labels others get.
func (n Namespaces) Private() bool { return n.from == "" || n.from == gatewayv1.NamespacesFromSame }

// ByLabels reports whether a namespace's labels decide.
func (n Namespaces) ByLabels() bool { return n.from == gatewayv1.NamespacesFromSelector }

var noNamespaces = Namespaces{from: gatewayv1.NamespacesFromNone}

// newNamespaces fails closed: with an error, it admits none. The error starts with the name of a field.
func newNamespaces(from gatewayv1.FromNamespaces, written *metav1.LabelSelector) (Namespaces, error) {
	switch from {
	case gatewayv1.NamespacesFromSame, gatewayv1.NamespacesFromAll, gatewayv1.NamespacesFromNone:
		return Namespaces{from: from, UnusedSelector: written != nil}, nil
	case gatewayv1.NamespacesFromSelector:
		if written == nil {
			return noNamespaces, errors.New("selector: is required with from: Selector")
		}
		selector, err := metav1.LabelSelectorAsSelector(written)
		if err != nil {
			return noNamespaces, fmt.Errorf("selector: %w", err)
		}
		return Namespaces{from: from, selector: selector.String()}, nil
	}
	return noNamespaces, fmt.Errorf("from: %q is not Same, All or Selector", from)
}

// IngressListener is all of a listener of a Gateway or a ListenerSet.
type IngressListener struct {
	Listener
	Name string
	// Hostname may start with a wildcard label. It is empty for every host.
	Hostname string
	// Kinds has those of allowedRoutes. One of another API group is written as KIND.GROUP.
	Kinds []string
	// HasTLS means that it has the field tls, from which the next three come.
	HasTLS, Passthrough bool
	Certificates        []ID
	Options             krt.Labels
	// Invalid names a field that cannot be used, and says why.
	Invalid string
}

// HasValidHostname is false for a listener with no hostname too.
func (l *IngressListener) HasValidHostname() bool { return isHostname(l.Hostname) }

// maxListeners is several times the limit in the CRDs, so only a file can exceed it.
const maxListeners = 256

// newListeners converts those of an object in a namespace. An error describes the ones that are invalid.
func newListeners(namespace string, written []gatewayv1.Listener) (list []IngressListener, _ error) {
	var problems []error
	if len(written) > maxListeners {
		problems = append(problems, fmt.Errorf("spec.listeners: has %d items, and the limit is %d", len(written),
			maxListeners))
	}
	names := map[gatewayv1.SectionName]bool{}
	for i := range written[:min(len(written), maxListeners)] {
		l, err := newListener(namespace, &written[i])
		if name := written[i].Name; name != "" && names[name] {
			err = fmt.Errorf("name: an earlier listener is also called %.100q", name)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("spec.listeners[%d].%w", i, err))
			l.Invalid, l.Namespaces = err.Error(), noNamespaces
		}
		list, names[written[i].Name] = append(list, l), true
	}
	return list, errors.Join(problems...)
}

func newListener(namespace string, written *gatewayv1.Listener) (l IngressListener, err error) {
	l.Name, l.Hostname = string(written.Name), string(deref(written.Hostname))
	l.Protocol, l.Port = string(written.Protocol), uint16(written.Port)
	if !isPort(written.Port) {
		return l, fmt.Errorf("port: %d is not a port number from 1 to 65535", written.Port)
	}
	if written.Hostname != nil && !isHostname(l.Hostname) {
		return l, fmt.Errorf("hostname: %.300q "+notHostname, l.Hostname)
	}
	for _, kind := range deref(written.AllowedRoutes).Kinds {
		group := gatewayv1.Group(gatewayv1.GroupName)
		if kind.Group != nil {
			group = *kind.Group
		}
		l.Kinds = append(l.Kinds, qualified(kind.Kind, group, group == gatewayv1.GroupName))
	}
	if tls := written.TLS; tls != nil {
		mode := cmp.Or(deref(tls.Mode), gatewayv1.TLSModeTerminate)
		l.HasTLS, l.Passthrough = true, mode == gatewayv1.TLSModePassthrough
		if mode != gatewayv1.TLSModeTerminate && !l.Passthrough {
			return l, fmt.Errorf("tls.mode: %.100q is not Terminate or Passthrough", mode)
		}
		for _, ref := range tls.CertificateRefs {
			l.Certificates = append(l.Certificates, secretID(namespace, ref))
		}
		l.Options = optionsOf(tls.Options)
	}
	allowed := deref(deref(written.AllowedRoutes).Namespaces)
	l.Namespaces, err = newNamespaces(cmp.Or(deref(allowed.From), gatewayv1.NamespacesFromSame), allowed.Selector)
	if err != nil {
		return l, fmt.Errorf("allowedRoutes.namespaces.%w", err)
	}
	return l, nil
}

func optionsOf(written map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue) krt.Labels {
	options := make(map[string]string, len(written))
	for key, value := range written {
		options[string(key)] = string(value)
	}
	return krt.NewLabels(options)
}

const notHostname = "is not a hostname in lower case, such as shop.example.com or *.example.com"

func isHostname(text string) bool {
	return len(validation.IsDNS1123Subdomain(strings.TrimPrefix(text, "*."))) == 0
}

// qualified writes a kind with its group, unless that is the usual one.
func qualified(kind gatewayv1.Kind, group gatewayv1.Group, usual bool) string {
	if usual {
		return string(kind)
	}
	return string(kind) + "." + cmp.Or(string(group), "core")
}

// coreID names an object that a reference in a namespace leads to. A kind outside the core group is KIND.GROUP.
func coreID(namespace string, ref gatewayv1.ObjectReference) ID {
	return ID{
		qualified(ref.Kind, ref.Group, isCore(ref.Group)),
		Key{cmp.Or(string(deref(ref.Namespace)), namespace), string(ref.Name)},
	}
}

func secretID(namespace string, ref gatewayv1.SecretObjectReference) ID {
	return coreID(namespace, gatewayv1.ObjectReference{
		Group: deref(ref.Group), Kind: cmp.Or(deref(ref.Kind), KindSecret), Name: ref.Name, Namespace: ref.Namespace,
	})
}

// ListenerSet adds listeners to a Gateway.
type ListenerSet struct {
	Meta
	// Parent is zero if parentRef names something other than a Gateway.
	Parent    Key
	Listeners []IngressListener
	State     State[gatewayv1.ListenerSetStatus]
}

// NewListenerSet makes the model of set. An error describes the listeners that are invalid; the model is usable all
// the same.
func NewListenerSet(set *gatewayv1.ListenerSet) (*ListenerSet, error) {
	s := &ListenerSet{Meta: NewMeta(set), State: newState(set, set.Status)}
	if ref := set.Spec.ParentRef; cmp.Or(deref(ref.Kind), "Gateway") == "Gateway" &&
		(ref.Group == nil || *ref.Group == gatewayv1.GroupName) {
		s.Parent = Key{cmp.Or(string(deref(ref.Namespace)), set.Namespace), string(ref.Name)}
	}
	written := make([]gatewayv1.Listener, len(set.Spec.Listeners))
	for i, entry := range set.Spec.Listeners {
		written[i] = gatewayv1.Listener(entry)
	}
	var err error
	s.Listeners, err = newListeners(set.Namespace, written)
	return s, err
}

// Equal reports whether the two are the same in every field.
func (s *ListenerSet) Equal(other *ListenerSet) bool { return reflect.DeepEqual(s, other) }
