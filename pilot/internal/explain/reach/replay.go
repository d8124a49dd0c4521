package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	meshidentity "github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file follows a call that was really made.

// replay is how to make a call again. It is chosen by one mesh, and can be tried on that mesh after a change.
type replay struct {
	flow.Call
	// plaintext means that the caller has a ztunnel, and that the call has arrived without mTLS all the same.
	plaintext bool
	// routed means that the caller is a gateway with a route to the destination.
	routed bool
	// narrow leaves out the other endpoints than the one that the call has reached.
	narrow       bool
	pastRefusals bool
}

func (m *Mesh) newReplay(c flow.Call) replay {
	r := replay{Call: c}
	if from := m.callerOf(c); from != nil {
		r.plaintext = c.Transport == report.Plaintext && from.Captured &&
			slices.ContainsFunc(m.byName[c.Workload], func(w *Workload) bool { return w.Captured && w != from })
		r.routed = from.Ingress != nil && m.upstreamsOf(from.Ingress, c) != nil
	}
	return r
}

// callerOf returns a pod that could have made a call, or nil.
func (m *Mesh) callerOf(c flow.Call) *Workload {
	pods := m.byName[c.Caller.Name]
	if len(pods) == 0 {
		return nil
	}
	alike := func(w *Workload) bool { return w.Captured == (c.Transport != report.Plaintext) }
	return pods[max(0, slices.IndexFunc(pods, alike))]
}

// ServiceNamed returns the service that a flow has for its destination, or nil.
func (m *Mesh) ServiceNamed(p flow.Party) *Service {
	if word, key, err := parseName(p.Name, ""); err == nil && word == "svc" {
		return m.kubernetesService(key)
	}
	return m.byKey[p.Namespace+"/"+p.Name]
}

// upstreamsOf lists a gateway's clusters for the destination of a call.
func (m *Mesh) upstreamsOf(g *Ingress, c flow.Call) (found []ir.Upstream) {
	if s := m.ServiceNamed(c.Destination); s != nil {
		for u := range g.clusters {
			if u.Hostname == s.Hostname && (u.Port == c.Port || c.Port == 0) {
				found = append(found, u)
			}
		}
	}
	slices.SortFunc(found, func(a, b ir.Upstream) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), strings.Compare(a.Subset, b.Subset))
	})
	return found
}

// party returns nil if it is not known who the caller is. One that has gone is still known by its identity.
func (r replay) party(m *Mesh) *party {
	w := m.callerOf(r.Call)
	ip, notIP := netip.ParseAddr(r.Caller.Name)
	id, noIdentity := meshidentity.Parse(meshidentity.Scheme + r.Identity)
	p := m.outsider(only(StandIns.Addr()))
	switch {
	case w != nil && r.plaintext:
		p.addresses = w.addresses
	case w != nil:
		return &w.party
	case noIdentity == nil && r.Destination.Role != flow.Gateway:
		p.captured, p.identity = true, newIdentity(id.TrustDomain, id.Namespace, id.ServiceAccount)
	case r.Transport == report.MutualTLS:
		return nil
	case notIP == nil:
		return m.outsider(only(ip))
	case r.Caller.IsAddress():
		p = m.anyCaller(false)
	}
	p.name = r.Caller.Name
	return p
}

func (r replay) request(host string) request {
	query := report.Query{Destination: host, Port: r.Port, Method: r.Method}
	if !r.Prefix && !flow.IsCut(r.Path) && strings.HasPrefix(r.Path, "/") {
		query.Path = r.Path
	}
	isHTTP := r.Method != "" || r.Status != 0
	if isHTTP && r.Host != "" {
		query.Headers = map[string]string{"host": r.Host}
	}
	switch {
	case r.Transport == report.TLS && r.Destination.Role == flow.Gateway:
		query.Scheme = map[bool]string{false: report.SchemeTLS, true: report.SchemeHTTPS}[isHTTP]
		query.ServerName, _, _ = strings.Cut(r.Host, ":")
	case isHTTP:
		query.Scheme = report.SchemeHTTP
	}
	made := newRequest(query)
	if made.encrypted() && query.ServerName == "" { // The destination is a workload's name, which no client sends.
		made.serverName = nil
	}
	return made
}

// follow returns no hops, and says why, if the mesh lacks an end of the call.
func (r replay) follow(m *Mesh) (hops []*hop, lacking string) {
	from := r.party(m)
	if from == nil {
		return nil, "its record does not say who the caller is"
	}
	a := attempt{
		Mesh: m, caller: caller{party: from}, request: r.request(r.Destination.Name), onePod: true,
		pastRefusals: r.pastRefusals, byProxy: from.workload != nil && from.workload.IsProxy(),
	}
	s, pods := m.ServiceNamed(r.Destination), m.byName[r.Destination.Name]
	ip, notIP := netip.ParseAddr(r.Destination.Name)
	switch {
	case s != nil && r.routed && a.byProxy && from.workload.Ingress != nil:
		hops = r.fromGateway(a, s)
	case s != nil && a.byProxy && r.Via == "" && m.byName[r.Workload] != nil:
		hops = r.toPods(a, m.byName[r.Workload], r.WorkloadPort)
	case s != nil:
		for _, port := range r.ports(r.Port, s.TCPPorts()) {
			hops = append(hops, a.toService(s, port)...)
		}
	case pods != nil:
		hops = r.toPods(a, pods, r.Port)
	case notIP == nil && r.Port != 0 && r.Destination.Role == "" && r.Via == "":
		hops = a.dial(ip, r.Port)
	}
	if hops == nil {
		return nil, "the mesh has no " + r.Destination.Name
	}
	if r.narrow {
		hops = narrowed(hops, r.Workload)
	}
	return hops, ""
}

// ports has all that a call may have been to, if its record has none.
func (r replay) ports(port uint16, all []uint16) []uint16 {
	if port == 0 {
		return all
	}
	return []uint16{port}
}

// toPods calls one of some replicas, at its own address. That is not the caller itself, if it can be another.
func (r replay) toPods(a attempt, pods []*Workload, called uint16) (hops []*hop) {
	w := pods[max(0, slices.IndexFunc(pods, func(w *Workload) bool { return w != a.party.workload }))]
	if len(w.addresses) == 0 {
		return nil
	}
	for _, port := range r.ports(called, append(a.TargetPorts(w), otherPort(w.guard.ports))) {
		switch ip := a.callable(w.addresses); {
		case w.Ingress != nil && !w.Captured:
			hops = append(hops, a.deliver(w, ip, port, false))
		case a.byProxy:
			hops = append(hops, a.send(w, ip, port)...)
		default:
			hops = append(hops, a.toWorkload(w, port)...)
		}
	}
	return hops
}

// fromGateway follows a gateway's own clusters, which may lead through a waypoint.
func (r replay) fromGateway(a attempt, s *Service) (hops []*hop) {
	g := a.party.workload.Ingress
	for _, u := range a.upstreamsOf(g, r.Call) {
		p := passage{proxy: g.proxy, chain: &chain{}, arrival: arrival{port: u.Port}, request: a.request, onward: a}
		hops = append(hops, p.toCluster(u)...)
	}
	if hops == nil {
		return a.deadEnd(s.Ref(), r.Port, because(no, "the gateway has no route to %s", s.Ref()))
	}
	return hops
}

// narrowed keeps the hops that lead to a workload, wherever some do.
func narrowed(hops []*hop, group string) []*hop {
	var kept []*hop
	for _, h := range hops {
		if next := narrowed(h.next, group); len(next) < len(h.next) {
			h.next, h.onward = next, passAll(next)
		}
		if h.to != nil && h.to.Group == group {
			kept = append(kept, h)
		}
	}
	if kept == nil {
		return hops
	}
	return kept
}

// Cause is why a mesh turns a call away.
type Cause struct {
	Reason string
	// Rules is empty unless policies decide.
	Rules []report.Rule
	// Onward means that it is a proxy on the way that is turned away, and Unsent that there is nowhere to send it.
	Onward, Unsent bool
}

func causeOf(hops []*hop, ok *cond) Cause {
	h := deciding(hops, ok)
	c := Cause{Reason: h.reason(), Rules: h.cited(), Unsent: !h.sent}
	if from := h.from.workload; from != nil && from.IsProxy() && h.to != nil && !slices.Contains(hops, h) {
		c.Onward, c.Reason = true, fmt.Sprintf("%s refuses the %s: %s", h.to.Group, from.role(), c.Reason)
	}
	return c
}

// WhyRefused is zero unless the mesh surely refuses a call.
func (m *Mesh) WhyRefused(c flow.Call) Cause {
	r := m.newReplay(c)
	r.narrow = true
	if hops, _ := r.follow(m); hops != nil && passAll(hops).settled() == no {
		return causeOf(hops, no)
	}
	return Cause{}
}

// Admits reports whether the mesh surely lets a call through.
func (m *Mesh) Admits(c flow.Call) bool {
	hops, _ := m.newReplay(c).follow(m)
	return hops != nil && passAll(hops).settled() == yes
}

// Trial is what a change does to a call that has got through.
type Trial struct {
	// Unjudged says why that is not known.
	Unjudged string
	// Cause is zero if the call still gets through. When is as in [flow.Break].
	Cause
	When string
	// Narrowed means that some endpoints refuse the call already, so only the one that it has reached was tried.
	Narrowed bool
}

// Try makes a call on both sides of a change. What its record does not say, such as a token, is taken to be the same
// on both.
func Try(was, now *Mesh, c flow.Call) Trial {
	r := was.newReplay(c)
	hops, lacking := r.follow(was)
	if hops == nil {
		return Trial{Unjudged: lacking}
	}
	if r.narrow = passAll(hops).settled() == no; r.narrow {
		hops, _ = r.follow(was)
	}
	t := r.retry(was, now, hops)
	t.Narrowed = r.narrow
	return t
}

// retry takes the hops of the call before the change.
func (r replay) retry(was, now *Mesh, hops []*hop) Trial {
	c := r.Call
	passed := passAll(hops).settled()
	if cause := causeOf(hops, passed); passed == no && cause.Rules == nil {
		return Trial{Unjudged: cause.Reason}
	}
	if passed == no || was.callerOf(c) != nil && now.callerOf(c) == nil {
		return Trial{}
	}
	earlier := hops
	if hops, _ = r.follow(now); hops == nil {
		return Trial{Cause: Cause{Reason: "the destination is deleted"}}
	}
	passes := passAll(hops).settled()
	breaks := and(passed, not(passes)).settled()
	if breaks == no || sameOutsideServer(hops, earlier) {
		return Trial{}
	}
	t := Trial{Cause: causeOf(hops, passes)}
	switch {
	case passes != no:
		t.When = breaks.condition().When
	case r.plaintext:
		t.When = "it still arrives in plaintext, though " + c.Caller.Name + " is now in the mesh"
	case c.Port == 0:
		t.When = "it is to the port that is refused, which counters do not say"
	}
	return t
}
