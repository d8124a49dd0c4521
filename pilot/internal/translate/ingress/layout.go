package ingress

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Layout says where a proxy serves each listener and each server.
type Layout struct {
	// Ports has the listeners on each port of the pod, in order of precedence.
	Ports map[uint16][]*gatewayapi.Listener
	// Seats has the listeners that can be used.
	Seats map[gatewayapi.ListenerKey]Seat
	// Owners has the listener that each hostname belongs to, whether or not that can be used.
	Owners map[PortHost]gatewayapi.ListenerKey
	// Tables has the route tables, by name.
	Tables map[string]Table
	// Displaced has the HTTP listeners whose port is served under another Gateway's policies, and that Gateway.
	Displaced map[gatewayapi.ListenerKey]model.Key

	// Servers has those of Istio's Gateways on each socket, in order of precedence. A socket with no address is on
	// all of the pod's.
	Servers map[netip.AddrPort][]*Server
	// ServerSeats has the servers that can be used.
	ServerSeats map[istiogateway.ServerKey]ServerSeat
	// Redirected has the hostnames that redirect to HTTPS even with no VirtualService, and the port that they are on.
	Redirected map[TableHost]uint16
	// Notes says what the proxy does not serve of each of Istio's Gateways.
	Notes map[model.ID][]diag.Diagnostic
	// Wants has the credentials of the servers, and Readers the account that has to be allowed to read them.
	Wants   map[model.ID]struct{}
	Readers map[model.Key]struct{}
}

// TableHost is a virtual host.
type TableHost struct{ Table, Hostname string }

// Socket is what shares one address and port of the pod.
type Socket struct {
	Listeners []*gatewayapi.Listener
	// Tables names the route table of each listener that reads HTTP and can be used.
	Tables  map[gatewayapi.ListenerKey]string
	Servers []*Server
}

// Equal reports whether the two are the same in every field.
func (s Socket) Equal(other Socket) bool {
	return slices.Equal(s.Listeners, other.Listeners) && maps.Equal(s.Tables, other.Tables) &&
		slices.EqualFunc(s.Servers, other.Servers, (*Server).equal)
}

// AllAddresses is the socket of a port that is bound to no one address.
func AllAddresses(port uint16) netip.AddrPort { return netip.AddrPortFrom(netip.Addr{}, port) }

// Sockets has each that the proxy listens on.
func (l *Layout) Sockets() map[netip.AddrPort]Socket {
	sockets := make(map[netip.AddrPort]Socket, len(l.Ports)+len(l.Servers))
	for at, servers := range l.Servers {
		sockets[at] = Socket{Servers: servers}
	}
	for number, listeners := range l.Ports {
		tables := make(map[gatewayapi.ListenerKey]string, len(listeners))
		for _, listener := range listeners {
			tables[listener.Key] = l.Seats[listener.Key].Table
		}
		sockets[AllAddresses(number)] = Socket{listeners, tables, l.Servers[AllAddresses(number)]}
	}
	return sockets
}

// PortHost is a listener's hostname on a port of the pod.
type PortHost struct {
	Port uint16
	Host string
}

// Seat is all that the routes of a listener depend on.
type Seat struct {
	// Port is the pod's, and Called the one that clients use.
	Port   uint16
	Called gatewayapi.Port
	// Table is empty for a listener that reads no HTTP.
	Table string
}

// Table is the part of a route table that follows from the listeners alone.
type Table struct {
	Port uint16
	// Own has the hostnames of its listeners. Misdirected has those for which a client has to connect again.
	Own, Misdirected []string
}

// Equal reports whether the two are the same in every field.
func (t Table) Equal(other Table) bool {
	return t.Port == other.Port && slices.Equal(t.Own, other.Own) && slices.Equal(t.Misdirected, other.Misdirected)
}

// Layout places the listeners of a proxy's Gateways, and then the servers of Istio's.
func (t *Translator) Layout(ctx *krt.Context, p ir.Proxy) *Layout {
	l := &Layout{
		Ports: map[uint16][]*gatewayapi.Listener{}, Seats: map[gatewayapi.ListenerKey]Seat{},
		Owners: map[PortHost]gatewayapi.ListenerKey{}, Tables: map[string]Table{},
		Displaced: map[gatewayapi.ListenerKey]model.Key{},
	}
	reserving := map[uint16][]*gatewayapi.Listener{}
	for _, site := range t.Sites(ctx, p) {
		listeners, _ := t.from.Gateways.Listeners.Fetch(ctx, site.Key)
		targets := t.targetPorts(ctx, p, site)
		for _, listener := range listeners {
			port, exposed := targets[listener.Port]
			// A deployed gateway need not wait for its Service to get the port.
			if !exposed && (!site.Manual || p.Edge.Account == "") {
				port = listener.Port
			}
			switch earlier := l.Ports[port]; {
			case !canBind(p, port):
			case listener.Reserves:
				reserving[port] = append(reserving[port], listener)
			case !listener.Claims:
			case len(earlier) > 0 && earlier[0].Protocol == gatewayapi.ProtocolHTTP &&
				listener.Protocol == gatewayapi.ProtocolHTTP && !t.guardedAlike(ctx, earlier[0].Gateway, site.Key):
				l.Displaced[listener.Key] = earlier[0].Gateway
				l.place(listener, port, false)
			default:
				l.place(listener, port, listener.Usable)
			}
		}
	}
	for port, listeners := range l.Ports {
		for _, listener := range reserving[port] {
			l.place(listener, port, false)
		}
		if listeners[0].Family() == gatewayapi.ProtocolTLS {
			l.addMisdirected(port, l.Ports[port])
		}
	}
	t.placeServers(ctx, p, l)
	return l
}

// targetPorts has the pod's port for each port of a Gateway's Services.
func (t *Translator) targetPorts(ctx *krt.Context, p ir.Proxy, site *gatewayapi.Site) map[uint16]uint16 {
	targets, pod := map[uint16]uint16{}, &model.Pod{PodFacts: model.PodFacts{Ports: p.Edge.Ports}}
	for _, key := range slices.Backward(site.Services) {
		service, exists := t.from.Inputs.Services.Fetch(ctx, key)
		if !exists || key.Namespace != p.Namespace || !service.Selector.Selects(p.Labels) {
			continue
		}
		for _, port := range service.Ports {
			if target, found := port.Target(pod); found && port.Protocol == corev1.ProtocolTCP {
				targets[port.Number] = target
			}
		}
	}
	return targets
}

func canBind(p ir.Proxy, port uint16) bool {
	const firstUnprivileged = 1024
	return port != 0 && !slices.Contains(gatewayapi.ProxyPorts, port) &&
		(port >= firstUnprivileged || !p.Edge.Unprivileged)
}

// place leaves out a listener that clashes with an earlier one, as two can whose ports have the same target.
func (l *Layout) place(listener *gatewayapi.Listener, port uint16, served bool) {
	at := PortHost{port, listener.Host()}
	if _, taken := l.Owners[at]; taken || len(l.Ports[port]) > 0 && l.Ports[port][0].Family() != listener.Family() {
		return
	}
	l.Ports[port], l.Owners[at] = append(l.Ports[port], listener), listener.Key
	seat := Seat{
		Port: port, Table: tableName(listener, port),
		Called: gatewayapi.Port{Number: listener.Port, Secure: listener.Protocol == gatewayapi.ProtocolHTTPS},
	}
	if _, taken := l.Tables[seat.Table]; taken && seat.Called.Secure { // Names with dots can run together.
		seat.Table += "|" + at.Host
	}
	if served {
		l.Seats[listener.Key] = seat
	}
	// Plain HTTP has one table for the port, which has to keep even an unserved hostname from the wider ones.
	if seat.Table != "" && (served || !seat.Called.Secure) {
		l.Tables[seat.Table] = Table{Port: port, Own: append(l.Tables[seat.Table].Own, at.Host)}
	}
}

// tableName is istiod's. A connection that is draining after a change of control plane still asks for its table.
func tableName(l *gatewayapi.Listener, port uint16) string {
	switch parent := l.Key.Parent.Key; l.Protocol {
	case gatewayapi.ProtocolHTTP:
		return fmt.Sprint("http.", port)
	case gatewayapi.ProtocolHTTPS:
		return fmt.Sprintf("https.%d.default.%s~istio-autogenerated-k8s-gateway~%s.%s", l.Port, parent.Name, l.Name,
			parent.Namespace)
	}
	return ""
}

// maxListed is how many listeners a port can have while each of its tables lists all the others' hostnames. With more,
// a hostname that no listener has gets 421 too, in place of 404.
const maxListed = 64

// addMisdirected tells each HTTPS listener which hostnames are another's. A browser sends a request over any HTTP/2
// connection whose certificate covers the host, and tries a new connection only after a 421.
func (l *Layout) addMisdirected(port uint16, listeners []*gatewayapi.Listener) {
	add := func(to gatewayapi.ListenerKey, host string) {
		name := l.Seats[to].Table
		if table, reads := l.Tables[name]; reads && host != table.Own[0] {
			table.Misdirected = append(table.Misdirected, host)
			l.Tables[name] = table
		}
	}
	for _, listener := range listeners {
		if len(listeners) <= maxListed {
			for _, other := range listeners {
				add(listener.Key, other.Host())
			}
			continue
		}
		add(listener.Key, gatewayapi.AnyHost)
		for wider := range gatewayapi.Widening(listener.Host()) {
			if owner, claimed := l.Owners[PortHost{port, wider}]; claimed {
				add(owner, listener.Host())
			}
		}
	}
}
