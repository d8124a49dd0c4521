package patch

import (
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Table is a route table as patches know it.
type Table struct {
	name, portName, gateway string
	// ports are those that clients call.
	ports []uint32
	// host and domain are set at a waypoint. They are istiod's name for the one virtual host, and the service's host.
	host, domain string
}

// WaypointTable returns that of a port of a service, or that of [ir.CalledWorkload].
func WaypointTable(u ir.Upstream) Table {
	return Table{
		name: istiodsClusterName(u, "http"), ports: []uint32{uint32(u.Port)},
		host: fmt.Sprint("inbound|http|", u.Port), domain: u.Hostname,
	}
}

// EdgeTable returns one of a gateway. The name of one for HTTPS is https.PORT.PORTNAME.GATEWAY.NAMESPACE.
func EdgeTable(name string, called []uint16) Table {
	t := Table{name: name, ports: xdsproto.Each(called, func(port uint16) uint32 { return uint32(port) })}
	if parts := strings.Split(name, "."); len(parts) == 5 {
		t.portName, t.gateway = parts[2], parts[4]+"/"+parts[3]
	}
	return t
}

func (t Table) matches(m *ir.PatchMatch) bool {
	return isOr(m.Name, t.name) && isOrIn(m.Port, t.ports) &&
		(t.host != "" || isOr(m.PortName, t.portName) && isOr(m.Gateway, t.gateway))
}

func (t Table) hasHost(m *ir.PatchMatch, name string, domains []string) bool {
	if t.host != "" {
		name = t.host
	}
	return t.matches(m) && isOr(m.VirtualHost, name) && (isOrIn(m.Domain, domains) || m.Domain == t.domain)
}

func picks(pick *ir.RoutePick, name string, action ir.RouteAction) bool {
	return pick == nil || isOr(pick.Name, name) && isOr(pick.Action, action)
}

func picksRoute(pick *ir.RoutePick, route *routev3.Route) bool {
	action := ir.Answers
	if route.GetRoute() != nil {
		action = ir.Forwards
	} else if route.GetRedirect() != nil {
		action = ir.Redirects
	}
	return picks(pick, route.GetName(), action)
}

// Table patches a waypoint's. One that admits nothing stays so.
func (s Set) Table(t Table, base *resource.Resource) (*resource.Resource, []Hit) {
	if len(s) == 0 {
		return base, nil
	}
	return Apply(base, func(r *Run) *resource.Resource {
		out := &routev3.RouteConfiguration{}
		if must(base.Decode(out)); len(out.GetVirtualHosts()) == 0 {
			return base
		}
		own, policies := out.GetVirtualHosts(), maps.Clone(out.GetVirtualHosts()[0].GetTypedPerFilterConfig())
		out.VirtualHosts = nil
		r.head(s, t, out)
		for _, host := range slices.Backward(own) {
			if host = r.host(s, t, host); host != nil {
				out.VirtualHosts = slices.Insert(out.VirtualHosts, 0, host)
			}
		}
		for _, host := range out.GetVirtualHosts() { // In istiod's, the policies are in the chain, and apply to all.
			all := map[string]*anypb.Any{}
			maps.Copy(all, policies)
			maps.Copy(all, host.GetTypedPerFilterConfig())
			host.TypedPerFilterConfig = all
		}
		return resource.New(resource.Other, base.Name, out)
	})
}

// EdgeHead patches a gateway's table that has no virtual hosts yet.
func (r *Run) EdgeHead(s Set, t Table, head envoy.EdgeHosts) envoy.EdgeHosts {
	out := decode[routev3.RouteConfiguration](string(head))
	r.head(s, t, out)
	return envoy.EdgeHosts(resource.Marshal(nil, out))
}

// takenDomains tells those of the virtual hosts that patches add to a table. Envoy refuses a table that has a domain
// twice, and the owner of the proxy goes before the owner of a route. The hits are those of the table's head.
func (r *Run) takenDomains(s Set, t Table) (isTaken func(string) bool, _ []Hit) {
	apart, head, taken := Run{failed: r.failed}, &routev3.RouteConfiguration{}, map[string]bool{}
	apart.head(s, t, head)
	for _, host := range head.GetVirtualHosts() {
		for _, domain := range host.GetDomains() {
			taken[strings.ToLower(domain)] = true
		}
	}
	return func(domain string) bool { return taken[strings.ToLower(domain)] }, apart.Hits()
}

func editsHeaders(m interface {
	GetRequestHeadersToAdd() []*corev3.HeaderValueOption
	GetResponseHeadersToAdd() []*corev3.HeaderValueOption
	GetRequestHeadersToRemove() []string
	GetResponseHeadersToRemove() []string
}) bool {
	return len(m.GetRequestHeadersToAdd())+len(m.GetResponseHeadersToAdd())+len(m.GetRequestHeadersToRemove())+
		len(m.GetResponseHeadersToRemove()) > 0
}

// head merges into a table, and adds virtual hosts.
func (r *Run) head(set Set, t Table, table *routev3.RouteConfiguration) {
	name := table.GetName()
	// In istiod's tables, a header of the table or of a virtual host replaces a route's. So no route can undo a patch.
	for s := range r.steps(set, ir.PatchTable, t.matches) {
		if !s.failed && editsHeaders(decode[routev3.RouteConfiguration](s.Value)) {
			table.MostSpecificHeaderMutationsWins = false
		}
	}
	for s := range r.steps(set, ir.PatchVirtualHost, t.matches) {
		if !s.failed && editsHeaders(decode[routev3.VirtualHost](s.Value)) {
			table.MostSpecificHeaderMutationsWins = false
		}
	}
	for s := range r.steps(set, ir.PatchTable, t.matches) {
		if s.hitIf(!s.failed); !s.failed {
			merge(table, decode[routev3.RouteConfiguration](s.Value), s.Operation)
		}
	}
	for s := range r.steps(set, ir.PatchVirtualHost, t.matches) {
		if s.Operation.Adds() && !s.failed {
			s.hitIf(true)
			table.VirtualHosts = append(table.VirtualHosts, decode[routev3.VirtualHost](s.Value))
		}
	}
	table.Name = name
}

// EdgeHosts patches some virtual hosts of a gateway. It decodes only those that some patch is for.
func (r *Run) EdgeHosts(s Set, t Table, hosts envoy.EdgeHosts) envoy.EdgeHosts {
	const fieldName, fieldDomains, noRoutes = 1, 2, "blackhole:"
	anyFailed := false
	for step := range r.steps(s, ir.PatchTable, t.matches) {
		anyFailed = anyFailed || step.failed
	}
	for step := range r.steps(s, ir.PatchVirtualHost, t.matches) {
		anyFailed = anyFailed || step.failed && step.Operation.Adds()
	}
	isTaken, takers := r.takenDomains(s, t)
	var out []byte
	for number, encoded := range messagesIn([]byte(hosts)) {
		var name string
		var domains []string
		for field, text := range messagesIn(encoded) {
			switch field {
			case fieldName:
				name = string(text)
			case fieldDomains:
				domains = append(domains, string(text))
			}
		}
		matches := func(m *ir.PatchMatch) bool { return t.hasHost(m, name, domains) }
		yields := slices.ContainsFunc(domains, isTaken)
		if anyFailed || yields || strings.HasPrefix(name, noRoutes) || r.any(s, ir.PatchVirtualHost, matches) ||
			r.any(s, ir.PatchRoute, matches) {
			host := decode[routev3.VirtualHost](string(encoded))
			if yields {
				r.Include(takers...)
				host.Domains = slices.DeleteFunc(host.GetDomains(), isTaken)
			}
			if len(host.GetDomains()) == 0 {
				continue
			}
			if host = r.host(s, t, host); host == nil {
				continue
			}
			encoded = resource.Marshal(nil, host)
		}
		out = protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), encoded)
	}
	return envoy.EdgeHosts(out)
}

// messagesIn yields the fields of an encoded message that are texts or messages.
func messagesIn(encoded []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(encoded) > 0 {
			number, kind, tagSize := protowire.ConsumeTag(encoded)
			size := protowire.ConsumeFieldValue(number, kind, encoded[tagSize:])
			if content, _ := protowire.ConsumeBytes(encoded[tagSize:]); kind == protowire.BytesType &&
				!yield(number, content) {
				return
			}
			encoded = encoded[tagSize+size:]
		}
	}
}

// unavailable answers the requests of a route whose guard has failed. Its name tells the refusal log why.
func unavailable(match *routev3.RouteMatch, cause string) *routev3.Route {
	answer := &routev3.DirectResponseAction{Status: http.StatusServiceUnavailable}
	return &routev3.Route{
		Name: "closed by " + cause, Match: match, Action: &routev3.Route_DirectResponse{DirectResponse: answer},
	}
}

// inherits reports whether a virtual host could get the requests of one that a patch has failed to add.
func inherits(domains []string, from *ir.Patch) bool {
	return slices.ContainsFunc(domains, func(domain string) bool {
		return strings.HasPrefix(domain, "*") || slices.Contains(from.Domains, strings.ToLower(domain))
	})
}

// host returns nil for one that is removed.
func (r *Run) host(set Set, t Table, host *routev3.VirtualHost) *routev3.VirtualHost {
	// Our last route may answer what no other matches. istiod writes none, so patches do not see it. A gateway
	// does without it, since Envoy would add the table's headers to its answer. A waypoint needs it for its policies.
	var rest []*routev3.Route
	if n := len(host.GetRoutes()) - 1; n >= 0 && host.GetRoutes()[n].GetName() == envoy.NoRoute {
		switch status := host.GetRoutes()[n].GetDirectResponse().GetStatus(); {
		case status == http.StatusMisdirectedRequest && n == 0: // A user can give the last of several routes that name.
			return host
		case status == http.StatusNotFound:
			host.Routes, rest = host.GetRoutes()[:n:n], host.GetRoutes()[n:]
		}
	}
	matches := func(m *ir.PatchMatch) bool { return t.hasHost(m, host.GetName(), host.GetDomains()) }
	// These have the cause for which the whole host is closed, and that for each route.
	closed, guarded := "", map[*routev3.Route]string{}
	closeIfGuard := func(s step) {
		if s.closes() {
			closed = r.cause()
		}
	}
	for s := range r.steps(set, ir.PatchTable, t.matches) {
		closeIfGuard(s)
	}
	for s := range r.steps(set, ir.PatchVirtualHost, t.matches) {
		if s.Operation.Adds() && inherits(host.GetDomains(), s.Patch) {
			closeIfGuard(s)
		}
	}
	for s := range r.steps(set, ir.PatchVirtualHost, matches) {
		switch s.hitIf(!s.failed && !s.Operation.Adds()); {
		case s.Operation.Adds():
		case s.failed:
			closeIfGuard(s)
		case s.Operation == ir.Remove:
			return nil
		case s.Operation == ir.Replace:
			host = decode[routev3.VirtualHost](s.Value)
		default:
			merge(host, decode[routev3.VirtualHost](s.Value), s.Operation)
		}
	}
	for s := range r.steps(set, ir.PatchRoute, matches) {
		if !s.Operation.Adds() {
			host.Routes = s.changeRoutes(host.GetRoutes(), guarded)
		}
	}
	for s := range r.steps(set, ir.PatchRoute, matches) {
		if at := s.placeOfRoute(host.GetRoutes()); at >= 0 && s.failed {
			closeIfGuard(s)
		} else if at >= 0 {
			s.hitIf(true)
			host.Routes = slices.Insert(host.GetRoutes(), at, decode[routev3.Route](s.Value))
		}
	}
	if host.Routes = closeRoutes(host.GetRoutes(), closed, guarded); t.host != "" {
		host.Routes = append(host.Routes, rest...)
	}
	return host
}

// closeRoutes takes a cause for all, or for some. It puts a route in front of them, and keeps them for the reason that
// [Run.close] gives.
func closeRoutes(routes []*routev3.Route, all string, some map[*routev3.Route]string) (out []*routev3.Route) {
	if all != "" {
		out = append(out, unavailable(xdsproto.PathPrefix(""), all))
	}
	for _, route := range routes {
		if some[route] != "" {
			out = append(out, unavailable(route.GetMatch(), some[route]))
		}
		out = append(out, route)
	}
	return out
}

// changeRoutes merges into routes, or removes them. It adds to guarded those that have to be closed.
func (s step) changeRoutes(routes []*routev3.Route, guarded map[*routev3.Route]string) (kept []*routev3.Route) {
	value := decode[routev3.Route](s.Value)
	// Settings such as a timeout would turn a redirect into a route with no cluster, which Envoy refuses.
	forOthers := value
	if value.GetRoute() != nil && value.GetRoute().GetClusterSpecifier() == nil {
		forOthers = decode[routev3.Route](s.Value)
		forOthers.Action = nil
	}
	for _, route := range routes {
		picked := picksRoute(s.Match.Route, route)
		switch s.hitIf(picked && !s.failed); {
		case !picked:
		case s.failed:
			if s.closes() {
				guarded[route] = s.run.cause()
			}
		case s.Operation == ir.Remove:
			continue
		case route.GetRoute() != nil:
			merge(route, value, s.Operation)
		default:
			merge(route, forOthers, s.Operation)
		}
		kept = append(kept, route)
	}
	return kept
}

// placeOfRoute says where a patch adds its route, or is negative if it adds none.
func (s step) placeOfRoute(routes []*routev3.Route) int {
	anchor := slices.IndexFunc(routes, func(r *routev3.Route) bool { return picksRoute(s.Match.Route, r) })
	switch named := s.Match.Route != nil; {
	case s.Operation == ir.Append, s.Operation == ir.InsertAfter && !named:
		return len(routes)
	case !s.Operation.Adds(), named && anchor < 0:
		return -1
	case s.Operation == ir.InsertFirst || !named:
		return 0
	case s.Operation == ir.InsertAfter:
		return anchor + 1
	}
	return anchor
}
