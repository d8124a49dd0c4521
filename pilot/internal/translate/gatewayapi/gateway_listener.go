package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The protocols of an ingress gateway's listeners.
const (
	ProtocolHTTP  = string(gatewayv1.HTTPProtocolType)
	ProtocolHTTPS = string(gatewayv1.HTTPSProtocolType)
	ProtocolTLS   = string(gatewayv1.TLSProtocolType)
	ProtocolTCP   = string(gatewayv1.TCPProtocolType)
)

// kindsByProtocol has the kinds of route that a listener can take.
var kindsByProtocol = map[string][]string{
	ProtocolHTTP: {KindHTTP, KindGRPC}, ProtocolHTTPS: {KindHTTP, KindGRPC},
	ProtocolTLS: {KindTLS}, ProtocolTCP: {KindTCP},
}

// ProxyPorts are those on which Envoy and pilot-agent serve administration, health and metrics.
var ProxyPorts = []uint16{15000, 15004, 15020, 15021, 15090}

const conflicted = string(gatewayv1.ListenerConditionConflicted)

// ListenerKey names a listener by its place in a Gateway or a ListenerSet.
type ListenerKey struct {
	Parent model.ID
	Index  int
}

// Listener is a listener with its references resolved.
type Listener struct {
	model.IngressListener
	Key     ListenerKey
	Gateway model.Key
	// SupportedKinds are the kinds of route that it takes.
	SupportedKinds []string
	// TLS is set if it is Usable and terminates TLS.
	TLS *ir.ServerTLS

	// Claims means that it has its hostname on its port. Unless it is also Usable, clients that ask for that hostname
	// are refused, and do not fall to a listener with a wider one.
	Claims, Usable bool
	// Reserves marks one that is invalid, or that clashes with a sibling. It has no claim to its port, but still keeps
	// its hostname from wider listeners and from later parents.
	Reserves bool

	// Accepted, ResolvedRefs and Conflicted are its conditions.
	Accepted, ResolvedRefs, Conflicted diag.Diagnostic
	// Notes are its other diagnostics.
	Notes []diag.Diagnostic

	wants []model.ID
}

func (l *Listener) String() string { return fmt.Sprintf("listener %s of %s", l.Name, l.Key.Parent) }

func (l *Listener) field() string { return fmt.Sprintf("spec.listeners[%d]", l.Key.Index) }

// Host is its hostname, or * for every host.
func (l *Listener) Host() string { return cmp.Or(l.Hostname, AnyHost) }

// Family is the same for listeners that can share a port.
func (l *Listener) Family() string {
	if l.Protocol == ProtocolHTTPS {
		return ProtocolTLS
	}
	return l.Protocol
}

// refuse makes the listener serve nothing. Cause is a clause.
func (l *Listener) refuse(reason gatewayv1.ListenerConditionReason, cause, remedy string) {
	l.Usable, l.TLS = false, nil
	l.Accepted = diag.NoEffect(l.field(), "Listener %.253s serves nothing, because %s.", l.Name, cause).
		WithRemedy(remedy).Sets(accepted, false, string(reason))
}

// unresolved reports a reference that cannot be used. The first gives the condition its reason.
func (l *Listener) unresolved(reason gatewayv1.ListenerConditionReason, d diag.Diagnostic) {
	if d = d.At(l.field()); l.ResolvedRefs.Status.Holds {
		l.ResolvedRefs = d.Sets(ResolvedRefs, false, string(reason))
	} else {
		l.Notes = append(l.Notes, d)
	}
}

func (l *Listener) unused(field, cause string) {
	field = l.field() + "." + field
	l.Notes = append(l.Notes, diag.NoEffect(field, "%s has no effect, because %s.", field, cause))
}

// kindsOf splits the kinds that a listener allows into those that it can take, and the rest.
func kindsOf(l *model.IngressListener) (supported, others []string) {
	possible := kindsByProtocol[l.Protocol]
	if len(l.Kinds) == 0 {
		return possible, nil
	}
	for _, kind := range l.Kinds {
		if !slices.Contains(possible, kind) {
			others = append(others, kind)
		} else if !slices.Contains(supported, kind) {
			supported = append(supported, kind)
		}
	}
	return supported, others
}

func (g *Gateways) findListeners() {
	g.checked = krt.Map("checked listeners", g.parents, deepEqual,
		func(ctx *krt.Context, _ parentKey, p *parent) (list []*Listener, _ bool) {
			if p.refused {
				return nil, false
			}
			for i := range p.listeners {
				list = append(list, g.check(ctx, p, i))
			}
			return list, true
		})
	sameListener := func(a, b *Listener) bool { return a == b || deepEqual(a, b) }
	same := func(a, b []*Listener) bool { return slices.EqualFunc(a, b, sameListener) }
	g.Listeners = krt.Map("listeners of ingress gateways", g.Sites, same, g.settle)
	g.settled = krt.Expand("listeners by parent", g.Listeners, same,
		func(_ *krt.Context, _ model.Key, all []*Listener) map[model.ID][]*Listener {
			byParent := map[model.ID][]*Listener{}
			for _, l := range all {
				byParent[l.Key.Parent] = append(byParent[l.Key.Parent], l)
			}
			return byParent
		})
	g.Wanted = krt.Expand("credentials of ingress gateways", g.Listeners, krt.Same,
		func(ctx *krt.Context, key model.Key, all []*Listener) map[model.ID]struct{} {
			wanted := map[model.ID]struct{}{}
			site, _ := g.Sites.Fetch(ctx, key)
			for _, id := range site.wants {
				wanted[id] = struct{}{}
			}
			for _, l := range all {
				for _, id := range l.wants {
					wanted[id] = struct{}{}
				}
			}
			return wanted
		})
}

// check judges one listener by itself.
func (g *Gateways) check(ctx *krt.Context, p *parent, index int) *Listener {
	l := &Listener{
		IngressListener: p.listeners[index], Key: ListenerKey{p.id, index}, Gateway: p.gateway,
		Accepted:     holds(accepted, "The listener is valid."),
		ResolvedRefs: holds(ResolvedRefs, "Every reference is valid."),
		Conflicted:   diag.Fails(conflicted, string(gatewayv1.ListenerReasonNoConflicts), "No other listener clashes."),
	}
	var others []string
	l.SupportedKinds, others = kindsOf(&l.IngressListener)
	const invalid = gatewayv1.ListenerReasonUnsupportedValue
	switch {
	case l.Invalid != "":
		l.refuse(invalid, "of "+l.Invalid, "Correct that field.")
	case kindsByProtocol[l.Protocol] == nil:
		remedy := "Use HTTP, HTTPS, TLS or TCP."
		if upper := strings.ToUpper(l.Protocol); kindsByProtocol[upper] != nil {
			remedy = "Write " + upper + ", in upper case."
		}
		l.refuse(gatewayv1.ListenerReasonUnsupportedProtocol, fmt.Sprintf("its protocol is %.100q", l.Protocol), remedy)
		if l.Protocol == "HBONE" {
			l.Accepted = l.Accepted.Lacking("an ingress gateway with an HBONE listener")
		}
	case slices.Contains(ProxyPorts, l.Port):
		l.refuse(gatewayv1.ListenerReasonPortUnavailable, fmt.Sprintf("the proxy uses port %d itself", l.Port),
			"Use another port.")
	case l.Protocol == ProtocolHTTPS && l.Passthrough:
		l.refuse(invalid, "HTTPS needs tls.mode Terminate", "To pass TLS through, use protocol TLS and a TLSRoute.")
	case l.Family() != ProtocolTLS && l.HasTLS:
		l.refuse(invalid, "it has tls, which protocol "+l.Protocol+" does not use", "Use protocol HTTPS or TLS.")
	case l.Protocol == ProtocolTCP && l.Hostname != "":
		l.refuse(invalid, "a TCP connection has no hostname", "Remove the hostname, or use protocol TLS.")
	default:
		l.Claims, l.Usable = true, true
		if l.Family() == ProtocolTLS {
			g.setTLS(ctx, l)
		}
	}
	if len(others) > 0 {
		l.unresolved(gatewayv1.ListenerReasonInvalidRouteKinds, diag.NoEffect("",
			"Listener %.253s allows %.300s, which protocol %.100s cannot carry.", l.Name, diag.Some(others),
			l.Protocol))
	}
	if l.UnusedSelector {
		l.unused("allowedRoutes.namespaces.selector", "from is not Selector")
	}
	return l
}

// listed returns a Gateway's own listeners, and those of each of its ListenerSets, in order of precedence.
func (g *Gateways) listed(ctx *krt.Context, gateway model.Key) (lists [][]*Listener) {
	var sets []*parent
	for _, set := range g.setsByGateway.Fetch(ctx, gateway) {
		sets = append(sets, set)
	}
	slices.SortFunc(sets, compareParents)
	own, _ := g.checked.Fetch(ctx, parentKey{Of: gateway, Name: KindGateway})
	lists = append(lists, own)
	for _, set := range sets {
		list, _ := g.checked.Fetch(ctx, keyOfParent(set.id))
		lists = append(lists, list)
	}
	return lists
}

// settle resolves the conflicts of a Gateway's listeners: among themselves, and with older Gateways on its proxies.
func (g *Gateways) settle(ctx *krt.Context, key model.Key, s *Site) (all []*Listener, _ bool) {
	var taken claims
	for _, older := range g.sitesSharing(ctx, s) {
		for _, list := range g.listed(ctx, older.Key) {
			taken.admit(list)
		}
	}
	for _, list := range g.listed(ctx, key) {
		all = append(all, taken.admit(list)...)
	}
	return all, true
}

// claims has the listeners that hold ports and hostnames.
type claims struct {
	byPort map[uint16]*Listener
	byHost map[portHost]*Listener
}

type portHost struct {
	port uint16
	host string
}

// admit takes the listeners of one parent. One that clashes with an earlier parent's loses. Two of the others that
// clash both lose, as the Gateway API demands.
func (c *claims) admit(list []*Listener) []*Listener {
	if c.byPort == nil {
		c.byPort, c.byHost = map[uint16]*Listener{}, map[portHost]*Listener{}
	}
	left := withoutClashes(list, func(l *Listener) []*Listener {
		return []*Listener{c.byPort[l.Port], c.byHost[portHost{l.Port, l.Host()}]}
	})
	out := withoutClashes(left, func(*Listener) []*Listener { return left })
	for _, l := range out {
		if l.Claims {
			c.byPort[l.Port], c.byHost[portHost{l.Port, l.Host()}] = cmp.Or(c.byPort[l.Port], l), l
		}
	}
	for i, l := range out {
		if at := (portHost{l.Port, l.Host()}); c.byHost[at] == nil && l.HasValidHostname() {
			reserving := *l
			reserving.Reserves = true
			out[i], c.byHost[at] = &reserving, &reserving
		}
	}
	return out
}

// withoutClashes returns a copy of list in which each listener that clashes with one of its rivals has lost.
func withoutClashes(list []*Listener, rivals func(*Listener) []*Listener) []*Listener {
	out := slices.Clone(list)
	for i, l := range list {
		for _, rival := range rivals(l) {
			if reason, what := clash(l, rival); reason != "" {
				loser := *l
				loser.Claims = false
				loser.refuse(reason, rival.String()+" "+what, "Give one of the two another port or hostname.")
				loser.Conflicted = diag.Holds(conflicted, string(reason), loser.Accepted.Message)
				out[i] = &loser
				break
			}
		}
	}
	return out
}

func clash(l, rival *Listener) (_ gatewayv1.ListenerConditionReason, what string) {
	switch {
	case rival == nil || rival == l || !l.Claims || l.Port != rival.Port:
	case !rival.Claims && (!rival.Reserves || l.Family() != rival.Family()):
	case l.Family() != rival.Family():
		return gatewayv1.ListenerReasonProtocolConflict, "has protocol " + rival.Protocol + " on the same port"
	case l.Host() == rival.Host():
		return gatewayv1.ListenerReasonHostnameConflict, "has the same port and hostname"
	}
	return "", ""
}

// AnyHost stands for every hostname.
const AnyHost = "*"

// Covers reports whether a hostname, which may be a wildcard, stands for all that another does.
func Covers(wide, narrow string) bool {
	return wide == narrow || strings.HasPrefix(wide, "*") && strings.HasSuffix(narrow, wide[1:])
}

// Widening yields a hostname, and then each wildcard that covers it, narrowest first.
func Widening(host string) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		for rest, more := strings.TrimPrefix(host, "*."), host != AnyHost; more; {
			if !yield(host) {
				return
			}
			_, rest, more = strings.Cut(rest, ".")
			host = "*." + rest
		}
		yield(AnyHost)
	}
}
