package ingress

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file merges the servers of Istio's Gateways on one proxy, by Istio's rules. The oldest Gateway goes first, and a
// server that clashes with an earlier one is left out whole.

// Server is one on a proxy.
type Server struct {
	*istiogateway.Server
	Seat ServerSeat
	// TLS is set if it terminates that and is not Closed.
	TLS    *ir.ServerTLS
	Closed bool
}

func (s *Server) equal(other *Server) bool {
	return s.Server == other.Server && s.Seat == other.Seat && s.Closed == other.Closed &&
		reflect.DeepEqual(s.TLS, other.TLS)
}

// ServerSeat is all that the routes on a server depend on.
type ServerSeat struct {
	Socket netip.AddrPort
	// Table is empty for a server that reads no HTTP.
	Table string
	// Created is its Gateway's.
	Created          int64
	HasTLS, Redirect bool
}

// IstioGateways returns those that a proxy serves, oldest first, and those that select it in vain.
func (t *Translator) IstioGateways(ctx *krt.Context, p ir.Proxy) (served, foreign []*istiogateway.Gateway) {
	// A proxy that belongs to a Gateway of the Gateway API has that API's rules for who may use it.
	local := t.from.Settings.GatewaysSelectLocally ||
		slices.ContainsFunc(t.Sites(ctx, p), func(s *gatewayapi.Site) bool { return s.Account != "" })
	for gateway := range t.from.IstioGateways.Selecting(ctx, krt.Scoped{Scope: p.Namespace, Labels: p.Labels}) {
		if local && gateway.Name.Namespace != p.Namespace {
			foreign = append(foreign, gateway)
		} else {
			served = append(served, gateway)
		}
	}
	slices.SortFunc(served, func(a, b *istiogateway.Gateway) int { return a.Compare(b.Age) })
	return served, foreign
}

// Serves reports whether a proxy has a Gateway of either API.
func (t *Translator) Serves(ctx *krt.Context, p ir.Proxy) bool {
	served, _ := t.IstioGateways(ctx, p)
	return len(served) > 0 || len(t.Sites(ctx, p)) > 0
}

// merger places the servers of one proxy.
type merger struct {
	*Translator

	ctx    *krt.Context
	proxy  ir.Proxy
	layout *Layout
	// targets has the pod's port for each port of its Services, and exposed the pod's ports that those lead to.
	targets map[uint16]uint16
	exposed map[uint16]bool

	// plain has the first server without TLS on each socket. Hosts has the hosts, as written, of the servers that have
	// the field tls, and names the server names of those that terminate TLS.
	plain  map[netip.AddrPort]*Server
	hosts  map[socketHost]*Server
	names  map[socketHost]*Server
	tables map[string]*Server
}

type socketHost struct {
	socket netip.AddrPort
	istiogateway.Host
}

func (t *Translator) placeServers(ctx *krt.Context, p ir.Proxy, l *Layout) {
	served, foreign := t.IstioGateways(ctx, p)
	if len(served)+len(foreign) == 0 {
		return
	}
	l.Servers, l.ServerSeats = map[netip.AddrPort][]*Server{}, map[istiogateway.ServerKey]ServerSeat{}
	l.Redirected, l.Notes = map[TableHost]uint16{}, map[model.ID][]diag.Diagnostic{}
	l.Wants, l.Readers = map[model.ID]struct{}{}, map[model.Key]struct{}{}
	m := &merger{
		Translator: t, ctx: ctx, proxy: p, layout: l, plain: map[netip.AddrPort]*Server{},
		hosts: map[socketHost]*Server{}, names: map[socketHost]*Server{}, tables: map[string]*Server{},
	}
	m.findTargets()
	for _, gateway := range served {
		for _, server := range gateway.Servers {
			m.place(gateway, server)
		}
	}
	for _, gateway := range foreign {
		if !gateway.Selector.Empty() {
			l.Notes[gateway.ID] = []diag.Diagnostic{m.foreign()}
		}
	}
}

func (m *merger) foreign() diag.Diagnostic {
	cause := "they belong to a Gateway of the Gateway API"
	if m.from.Settings.GatewaysSelectLocally {
		cause = "PILOT_SCOPE_GATEWAY_TO_NAMESPACE is set"
	}
	return diag.NoEffect("spec.selector", "The pods that this Gateway selects in namespace %s take only the Gateways "+
		"of that namespace, because %s.", m.proxy.Namespace, cause).
		WithRemedy("Move the Gateway there, or narrow its selector.").Quietly()
}

// labelNoTranslation on a Service keeps its ports from standing for the pod's.
const labelNoTranslation = "experimental.istio.io/disable-gateway-port-translation"

// findTargets lets the oldest Service that has a port decide.
func (m *merger) findTargets() {
	type aged struct {
		model.Age
		*model.Service
	}
	var services []aged
	for key, service := range m.services.Fetch(m.ctx, krt.Scoped{Scope: m.proxy.Namespace, Labels: m.proxy.Labels}) {
		services = append(services, aged{model.Age{Created: service.Created, Key: key}, service})
	}
	slices.SortFunc(services, func(a, b aged) int { return b.Compare(a.Age) })
	m.targets, m.exposed = map[uint16]uint16{}, map[uint16]bool{}
	pod := &model.Pod{PodFacts: model.PodFacts{Ports: m.proxy.Edge.Ports}}
	for _, service := range services {
		for _, port := range service.Ports {
			if target, found := port.Target(pod); found && port.Protocol == corev1.ProtocolTCP {
				if m.exposed[target] = true; !service.Labels.Has(labelNoTranslation) {
					m.targets[port.Number] = target
				}
			}
		}
	}
}

func (m *merger) note(s *Server, d diag.Diagnostic) {
	m.layout.Notes[s.Key.Gateway] = append(m.layout.Notes[s.Key.Gateway], d)
}

func (m *merger) place(gateway *istiogateway.Gateway, server *istiogateway.Server) {
	port := cmp.Or(m.targets[server.Port], server.Port)
	s := &Server{Server: server, Closed: server.Closed, Seat: ServerSeat{
		Socket: netip.AddrPortFrom(server.Bind, port), Created: gateway.Created,
		HasTLS: server.HasTLS, Redirect: server.Redirect,
	}}
	s.Seat.Table = m.tableName(s, gateway.Name)
	field := s.Key.Field()
	if c := m.clashOf(s); c.cause != "" {
		m.note(s,
			diag.New(diag.HostConflict, diag.Error, "%s serves nothing on the proxies in namespace %s, because %s.",
				field, m.proxy.Namespace, c.cause).At(field).WithRemedy(c.remedy).Lacking(c.feature))
		return
	}
	if len(m.exposed) > 0 && !m.exposed[port] && !s.Bind.IsLoopback() {
		m.note(s, diag.New(diag.WrongPort, diag.Warning, "%s listens on port %d, and no Service of the proxies in "+
			"namespace %s leads there.", field, port, m.proxy.Namespace).At(field+".port.number").
			WithRemedy("Add the port to the gateway's Service, or use one of that Service's ports.").Quietly())
	}
	if s.Mode.Terminates() {
		m.addKeys(s)
	}
	m.claim(s)
}

func (m *merger) addKeys(s *Server) {
	keys := m.from.IstioGateways.KeysOf(m.ctx, s.Server, m.proxy)
	for _, id := range keys.Wants {
		m.layout.Wants[id] = struct{}{}
	}
	if keys.Reader.Name != "" {
		m.layout.Readers[keys.Reader] = struct{}{}
	}
	for _, d := range keys.Notes {
		m.note(s, d)
	}
	if s.Closed = keys.TLS == nil || keys.TLS.NeedsAgent() && m.proxy.Edge.NoAgent; !s.Closed {
		s.TLS = keys.TLS
	}
}

// tableName is istiod's.
func (m *merger) tableName(s *Server, gateway model.Key) (name string) {
	switch s.Mode {
	case istiogateway.HTTP:
		name = fmt.Sprint("http.", s.Seat.Socket.Port())
	case istiogateway.HTTPS:
		name = fmt.Sprintf("https.%d.%s.%s.%s", s.Port, s.PortName, gateway.Name, gateway.Namespace)
	default:
		return ""
	}
	if s.Bind.IsValid() {
		name += "." + s.Bind.String()
	}
	// Names with dots can run together, and a port's name can be any text.
	if _, taken := m.layout.Tables[name]; s.Mode == istiogateway.HTTPS && (len(name) > maxTableName ||
		taken && (m.tables[name] == nil || m.tables[name].Key.Gateway != s.Key.Gateway)) {
		return fmt.Sprintf("https|%s|%d", s.Key.Gateway, s.Key.Index)
	}
	return name
}

const maxTableName = 512

func (m *merger) claim(s *Server) {
	l, socket := m.layout, s.Seat.Socket
	l.Servers[socket] = append(l.Servers[socket], s)
	if s.Mode.Plain() {
		m.plain[socket] = cmp.Or(m.plain[socket], s)
	}
	for _, name := range chainNames(s) {
		m.names[socketHost{socket, istiogateway.Host{Name: name}}] = s
	}
	if table := s.Seat.Table; table != "" {
		if _, exists := l.Tables[table]; !exists {
			l.Tables[table], m.tables[table] = Table{Port: socket.Port()}, s
		}
	}
	if s.Closed {
		return
	}
	l.ServerSeats[s.Key] = s.Seat
	for _, name := range s.RedirectedHosts() {
		at := TableHost{s.Seat.Table, name}
		l.Redirected[at] = cmp.Or(l.Redirected[at], s.Port)
	}
}

// chainNames has the server names for which a server has a chain of its own.
func chainNames(s *Server) []string {
	switch {
	case s.Mode.Plain():
		return []string{gatewayapi.AnyHost}
	case s.Mode.Terminates() || s.Closed:
		return s.ServerNames()
	}
	return nil // They come from its VirtualServices.
}

// clash is why a server is left out. Feature is set if Istio would have served it.
type clash struct{ cause, remedy, feature string }

func (m *merger) clashOf(s *Server) clash {
	const otherPort = "Use another port."
	socket, plain := s.Seat.Socket, m.plain[s.Seat.Socket]
	if !canBind(m.proxy, socket.Port()) {
		return clash{cause: fmt.Sprintf("they cannot listen on port %d", socket.Port()), remedy: "Use a port that " +
			"the gateway's Service maps to one above 1023, and that the proxy does not use itself."}
	}
	if c := m.reserveHosts(s); c.cause != "" {
		return c
	}
	if plain != nil && (plain.Mode != istiogateway.HTTP || s.Mode != istiogateway.HTTP) {
		return clash{cause: fmt.Sprintf("%s has that port, and only servers for plain HTTP can share it", plain.Key),
			remedy: otherPort}
	}
	if earlier := m.tables[s.Seat.Table]; earlier != nil && s.Mode == istiogateway.HTTPS {
		return clash{cause: fmt.Sprintf("%s has the same port.name", earlier.Key), remedy: "Give each its own."}
	}
	for _, name := range chainNames(s) {
		if earlier := m.names[socketHost{socket, istiogateway.Host{Name: name}}]; earlier != nil && plain == nil {
			return clash{cause: fmt.Sprintf("%s takes the connections for %s on that port", earlier.Key, name),
				remedy: "List both namespaces in one server's hosts, or use another host or port."}
		}
	}
	return m.clashWithListeners(s)
}

// reserveHosts keeps a server's hosts from younger servers with tls. As in Istio, they stay reserved if the server is
// then left out for another reason.
func (m *merger) reserveHosts(s *Server) (c clash) {
	if !s.HasTLS {
		return c
	}
	for _, host := range s.Hosts {
		if earlier := m.hosts[socketHost{s.Seat.Socket, host}]; earlier != nil {
			return clash{cause: fmt.Sprintf("%s has the host %s with tls on that port", earlier.Key, host.Name),
				remedy: "Remove the host from one of the two."}
		}
	}
	for _, host := range s.Hosts {
		m.hosts[socketHost{s.Seat.Socket, host}] = s
	}
	return c
}

// clashWithListeners lets the Gateway API's listeners go first, since their status says that they are served.
func (m *merger) clashWithListeners(s *Server) (c clash) {
	port := s.Seat.Socket.Port()
	listeners := m.layout.Ports[port]
	if len(listeners) == 0 || s.Bind.IsValid() {
		return c
	}
	first := listeners[0]
	c.remedy = "Use another port or host."
	if site, _ := m.from.Gateways.Sites.Fetch(m.ctx, first.Gateway); s.Seat.Created <= site.Created {
		c.feature = "a server of Istio's Gateway that clashes with a younger listener of the Gateway API"
	}
	switch family := first.Family(); {
	case family == gatewayapi.ProtocolTLS && !s.Mode.Plain():
		for _, name := range chainNames(s) {
			if owner, taken := m.layout.Owners[PortHost{port, name}]; taken {
				c.cause = fmt.Sprintf("a listener of %s has the host %s on that port", owner.Parent, name)
			}
		}
	case family != gatewayapi.ProtocolHTTP || s.Mode != istiogateway.HTTP:
		c.cause = fmt.Sprintf("%.600s has protocol %s on that port", first, first.Protocol)
	case !m.guardedAlike(m.ctx, first.Gateway, m.proxy.Gateway()):
		c.cause = fmt.Sprintf("that port is under the policies whose targetRefs name Gateway %s", first.Gateway)
		c.remedy = "Use another port, or have those policies select the gateway's pods instead."
		c.feature = "Istio's Gateway on a port of plain HTTP that another Gateway's policies guard"
	}
	return c
}
