package observe

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// namer implements [flow.Namer].
type namer struct {
	directory
	// namespace is that of a name that gives none. It is empty for any.
	namespace string
	causes    map[flow.Call]reach.Cause
	logs      accessLogs
}

// NewNamer takes the namespace of a user's name that gives none.
func NewNamer(m *reach.Mesh, namespace string) flow.Namer {
	return &namer{newDirectory(m), namespace, map[flow.Call]reach.Cause{}, newAccessLogs(m)}
}

func (n *namer) Name(r *flow.Record) bool {
	author := n.pods[r.Proxy]
	switch {
	case r.Witness == flow.Saved:
		return true
	case r.Witness == flow.WaypointCounter:
		return n.atWaypoint(r, author)
	case r.Witness.IsEnvoyLog():
		if author == nil {
			author = n.at(r.Called.Addr(), r.First).workload
		}
		if author != nil && author.Ingress != nil || author == nil && r.Service == "" && r.From.Identity == "" &&
			n.byVIP[r.Called.Addr()] == nil && n.hosts[r.Called.Addr()] == "" {
			n.atGateway(r, author)
			return true
		}
		return n.atWaypoint(r, n.pods[r.Proxy])
	}
	from := n.peer(r.From, r)
	if r.Witness == flow.ServerLog && r.To.Name != "" && r.From.Name == "" { // No workload had that address then.
		from = addressEnd(r.From.Address).proving(r.From.Identity)
	}
	if r.Witness == flow.CallerCounter && (author != nil || from.Role == flow.Gateway) {
		r.Witness = flow.GatewayCounter
	}
	if r.Witness == flow.GatewayCounter && author != nil && from.Name != author.Group {
		return false
	}
	n.connection(r, from)
	return true
}

// connection names a record of ztunnel's, or of what a gateway has sent.
func (n *namer) connection(r *flow.Record, from end) {
	to := n.peer(r.To, r)
	r.Caller, r.Identity = from.Party, from.identity
	switch {
	case r.Witness == flow.GatewayCounter: // The label is only the gateway's own word, and does not say if it tunnels.
		r.Identity, r.Transport = "", ""
		if to.workload != nil && (to.workload.Captured || to.Role == flow.Waypoint) {
			r.Transport = report.MutualTLS
		}
	case r.Open > 0 && r.Transport == report.MutualTLS && from.workload != nil:
		r.Identity = from.workload.Principal()
	}
	s := cmp.Or(n.service(r.Service, from.Namespace), n.byVIP[r.Called.Addr()])
	r.Port = r.Called.Port()
	switch {
	case r.ToWaypoint || to.Role == flow.Waypoint && r.Transport == report.MutualTLS && !r.Witness.IsServer():
		r.Via, r.Destination = to.Name, n.called(r, s).Party
		if to.workload == nil {
			remember(n.waypoints, to.Name, true)
		}
		if s == nil && r.Service != "" && r.Called.Addr().IsValid() {
			remember(n.hosts, r.Called.Addr(), r.Service)
		}
	case to.Namespace == "":
		if r.Destination = n.called(r, s).Party; s != nil && n.byVIP[r.Called.Addr()] != s {
			r.Port = cmp.Or(servicePort(s, nil, r.Port), r.Port)
		}
	default:
		n.direct(r, s, to)
	}
	if r.Port == 0 && s != nil && r.Destination.Name == s.Ref() {
		r.Port = onlyPort(s)
	}
	if r.Witness == flow.GatewayCounter && r.Destination.Name == flow.Unknown { // It has answered by itself.
		if r.Caller, r.Destination = r.Destination, r.Caller; r.Verdict == flow.Allowed {
			r.Count = 0
		}
	}
}

// called names the service or the address that a caller has asked for. s may be nil.
func (n *namer) called(r *flow.Record, s *reach.Service) end {
	if host := cmp.Or(n.hosts[r.Called.Addr()], r.Service); s != nil || host != "" {
		return end{Party: n.serviceParty(s, host)}
	}
	return n.at(r.Called.Addr(), r.First)
}

// direct names a connection that goes straight to a workload.
func (n *namer) direct(r *flow.Record, s *reach.Service, to end) {
	r.Workload, r.WorkloadPort = to.Name, r.ToPort
	if s != nil && r.ToPort == 0 && to.workload != nil {
		r.WorkloadPort = s.Target(to.workload, cmp.Or(r.Port, onlyPort(s)))
	}
	r.WorkloadPort = cmp.Or(r.WorkloadPort, r.Port)
	r.Destination, r.Port = to.Party, r.WorkloadPort

	// The server's ztunnel only guesses the service, or has the caller's word for it. A caller in the mesh would have
	// been sent to its waypoint.
	wrongGuess := s != nil && r.Witness.IsServer() && (!n.serves(to, s) ||
		r.Transport == report.MutualTLS && r.Caller.Role != flow.Gateway && len(s.Waypoints()) > 0)
	if s == nil || wrongGuess || r.IsOnward() || len(s.Addresses) == 0 && !s.Entry {
		return
	}
	port := servicePort(s, to.workload, r.WorkloadPort)
	if n.byVIP[r.Called.Addr()] == s {
		port = r.Called.Port()
	}
	if port != 0 || r.WorkloadPort == 0 {
		r.Destination, r.Port = n.serviceParty(s, ""), port
	}
}

// serves reports whether an end can be one of a service's endpoints.
func (n *namer) serves(e end, s *reach.Service) bool {
	return e.Namespace == s.Namespace && (e.workload == nil || len(s.Members()) == 0 ||
		e.workload.Services[s.Key()] != nil ||
		slices.ContainsFunc(n.Pods(e.Name), func(w *reach.Workload) bool { return w.Services[s.Key()] != nil }))
}

// servicePort returns the port of a service that leads to a port of an endpoint, or 0. w may be nil.
func servicePort(s *reach.Service, w *reach.Workload, target uint16) uint16 {
	if w == nil && len(s.Members()) > 0 {
		w = s.Members()[0]
	}
	for _, port := range s.TCPPorts() {
		if w != nil && s.Target(w, port) == target {
			return port
		}
	}
	return 0
}

// onlyPort returns 0 for a service with several.
func onlyPort(s *reach.Service) uint16 {
	if ports := s.TCPPorts(); len(ports) == 1 {
		return ports[0]
	}
	return 0
}

// reached names the endpoint that a proxy has tried.
func (n *namer) reached(r *flow.Record) end {
	to := n.peer(r.To, r)
	if to.Namespace != "" && to.Role != flow.Waypoint {
		r.Workload, r.WorkloadPort = to.Name, r.ToPort
	}
	return to
}

// atGateway names a request from a gateway's log. pod is nil if the mesh does not have it.
func (n *namer) atGateway(r *flow.Record, pod *reach.Workload) {
	from := n.at(r.From.Address, r.First)
	if r.Forwarded {
		from = addressEnd(r.From.Address)
	}
	r.Caller, r.Port, r.Transport = from.Party, r.Called.Port(), cmp.Or(r.Transport, report.Plaintext)
	if pod == nil {
		r.Destination = flow.Party{Name: r.Called.Addr().String(), Role: flow.Gateway}
	} else if r.Destination = endOf(pod).Party; pod.Ingress.Encrypts(r.Port) {
		r.Transport = report.TLS
	}
	n.reached(r)
}

// atWaypoint names a waypoint's record. author is its pod, or nil if that is not known.
func (n *namer) atWaypoint(r *flow.Record, author *reach.Workload) bool {
	if r.Forwarded { // Any caller can send that header.
		r.From = flow.Peer{Identity: r.From.Identity}
	}
	from, to := n.peer(r.From, r), n.reached(r)
	s := cmp.Or(n.byVIP[r.Called.Addr()], n.service(cmp.Or(n.hosts[r.Called.Addr()], r.Service), from.Namespace))
	called := n.called(r, s)
	if r.Witness == flow.WaypointCounter && r.Service == "" {
		called = to
	}
	r.Caller, r.Identity, r.Transport = from.Party, from.identity, report.MutualTLS
	if r.Destination, r.Port = called.Party, r.Called.Port(); r.Port == 0 && s != nil {
		r.Port = onlyPort(s)
	}
	bound := waypointsOf(n.Mesh, s, called.workload)
	switch {
	case author != nil:
		r.Via, r.Partial = author.Group, r.Witness == flow.AccessLog && !n.logs.areWhole(author)
		// Whoever runs a waypoint decides what it prints.
		return author.IsWaypoint() && (called.Namespace == "" || called.Namespace == author.Namespace ||
			slices.ContainsFunc(bound, func(w *reach.Workload) bool { return w.Gateway == author.Gateway }))
	case bound != nil:
		r.Via = bound[0].Group
	default:
		r.Via = flow.Unknown
	}
	return true
}

func (n *namer) Explain(f *flow.Flow) {
	if f.Verdict == flow.Allowed {
		return
	}
	cause, known := n.causes[f.Call]
	if !known {
		cause = n.WhyRefused(f.Call)
		remember(n.causes, f.Call, cause)
	}
	samePolicy := func(r report.Rule) bool { return r.Namespace == f.Rules[0].Namespace && r.Name == f.Rules[0].Name }
	switch {
	case f.Reason == flow.NoEndpoint:
		if !cause.Unsent {
			return
		}
	case !slices.ContainsFunc(cause.Rules, func(r report.Rule) bool { return !n.isYounger(r, f) }):
		return
	case f.Verdict == flow.Failed: // A proxy cannot tell a tunnel that is refused from one that fails.
		if !cause.Onward || f.Status != 0 && f.Status < 500 {
			return
		}
		f.Verdict = flow.Refused
	case cause.Onward, f.Reason == flow.RateLimited, f.Rules != nil && !slices.ContainsFunc(cause.Rules, samePolicy):
		return
	}
	f.Reason, f.Rules = cause.Reason, cause.Rules
}

// isYounger reports whether a policy was created after a flow, which it therefore cannot have decided.
func (n *namer) isYounger(r report.Rule, f *flow.Flow) bool {
	return r.Kind == reach.KindAuthorization && !f.Last.IsZero() &&
		n.Created[model.Key{Namespace: r.Namespace, Name: r.Name}].After(f.Last.Add(flow.Skew))
}

func (n *namer) Proxies() (proxies []flow.Proxy) {
	for _, w := range n.Workloads {
		if !w.Pod || !w.IsProxy() {
			continue
		}
		proxies = append(proxies, flow.Proxy{
			Pod: model.Key{Namespace: w.Namespace, Name: w.Name}, Party: endOf(w).Party, Unlogged: !n.logs.areWhole(w),
		})
	}
	return proxies
}

func (n *namer) Nodes() []string {
	nodes := map[string]bool{}
	for _, w := range n.Workloads {
		if w.Pod && w.Captured && w.Node != "" {
			nodes[w.Node] = true
		}
	}
	return slices.Sorted(maps.Keys(nodes))
}
