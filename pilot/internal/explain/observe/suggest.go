package observe

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// Suggestion is the policies that admit some traffic, and what they leave out.
type Suggestion struct {
	flow.Wish
	mesh *reach.Mesh
	gaps []flow.Gap
	// targets is keyed by the name of a workload's group or of a service.
	targets map[string]*target
	// admitted and refused have the flows that the policies are to let through, and to keep out.
	admitted, refused []flow.Flow
	// leftOut has, under each heading, the flows that get no rule.
	leftOut map[omission][]flow.Flow
	// doubts are about the policies as a whole.
	doubts  []string
	doubted map[string]bool
	logs    accessLogs
	// targetable has the answers of mayTarget.
	targetable map[string]bool
	// onward has where ztunnels have seen waypoints pass calls on to.
	onward map[onwardHop]bool
	// turnedAway has the callers and services with a refused request, and served those with one that was let through.
	turnedAway, served map[flow.Call]bool
}

// target is what one policy is for.
type target struct {
	// at is a workload, or a pod of a proxy. service is set for what a waypoint serves.
	at      *reach.Workload
	service *reach.Service
	grants  map[grantee]*grant
}

func (t *target) namespace() string {
	if t.service != nil {
		return t.service.Namespace
	}
	return t.at.Namespace
}

// grantee is a caller at a port. At a gateway it has no principal.
type grantee struct {
	principal string
	port      uint16
}

// grant is the evidence for a grantee.
type grant struct {
	// seen has the totals of each caller.
	seen map[string]*flow.Flow
	// requests has the patterns of paths, by method. It is empty if any request is admitted.
	requests map[string]map[string]bool
	// unlogged means that the caller has also made requests that no log has.
	unlogged bool
	// call is one that the grant is for.
	call flow.Call
	// note says how the rule is wider than its evidence.
	note string
}

// omission is a reason for having no rule, which heads the list of such flows.
type omission uint8

const (
	inPlaintext omission = iota
	wasRefused
	hasFailed
	isBarred
	isGuarded
	cannotWrite
)

// Suggest works out the rules for some traffic.
func Suggest(m *reach.Mesh, traffic flow.Traffic, wish flow.Wish) *Suggestion {
	s := &Suggestion{
		Wish: wish, mesh: m, gaps: traffic.Gaps, targets: map[string]*target{}, leftOut: map[omission][]flow.Flow{},
		doubted: map[string]bool{}, targetable: map[string]bool{}, logs: newAccessLogs(m),
	}
	s.index(traffic.Flows)
	for _, f := range merged(traffic.Flows, func(c flow.Call) bool {
		return !wasAdmitted(c) && s.covers(c.Destination.Namespace) && c.Destination.Namespace != ""
	}) {
		if f.Verdict == flow.Refused {
			s.refused = append(s.refused, f)
			s.leave(wasRefused, f, f.Reason)
		} else {
			s.leave(hasFailed, f, f.Reason)
		}
	}
	flows := s.attributed(withoutFormerPlaintext(m, merged(traffic.Flows, wasAdmitted)))
	for _, f := range flows {
		s.admit(f)
	}
	s.admitAtGateways(flows)
	s.checkRoutes(flows)
	return s
}

func (s *Suggestion) doubt(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !s.doubted[text] {
		s.doubted[text], s.doubts = true, append(s.doubts, text)
	}
}

func (s *Suggestion) covers(namespace string) bool {
	return s.Namespace == "" || s.Namespace == namespace
}

func (s *Suggestion) leave(why omission, f flow.Flow, reason string) {
	f.Reason = reason
	s.leftOut[why] = append(s.leftOut[why], f)
}

// method matches what a policy takes for the name of one.
var method = regexp.MustCompile(`^[A-Z][A-Z_-]*$`)

// admit adds what a flow needs at each proxy on its way.
func (s *Suggestion) admit(f flow.Flow) {
	inScope := s.covers(f.Destination.Namespace)
	if f.Transport == report.Plaintext && s.isCaptured(f.Workload) && f.Destination.Role != flow.Gateway {
		if inScope {
			s.leave(inPlaintext, f, "")
		}
		return
	}
	// What the rule leaves open is left unknown, since the policies that there are must admit all of it too.
	call := f.Call
	if call.Host = ""; !s.HTTP {
		call.Request = flow.Request{Status: call.Status}
	}
	checkpoints, lacking := s.mesh.Checkpoints(call)
	_, noIdentity := identity.Parse(identity.Scheme + f.Identity)
	switch service := s.mesh.ServiceNamed(f.Destination); {
	case f.Port == 0 && service == nil && checkpoints != nil:
		checkpoints, lacking = nil, "counters have no port, and the call was to no Service"
	case noIdentity != nil && f.Transport == report.MutualTLS:
		checkpoints, lacking = nil, "no record has the caller's identity"
	case s.HTTP && f.Path != "" && f.Via != "" && (exactPattern(f.Request) == "" || !method.MatchString(f.Method)):
		checkpoints, lacking = nil, "a policy cannot name this method and path"
	case checkpoints != nil && checkpoints[0].At.IsWaypoint() && checkpoints[0].Service == nil &&
		s.covers(checkpoints[0].At.Namespace) && !s.mayTarget(checkpoints[0].At):
		checkpoints, lacking = nil, "a rule for a pod's own address would close its waypoint to other namespaces"
	}
	if lacking != "" && inScope && f.Destination.Namespace != "" {
		s.leave(cannotWrite, f, lacking)
	}
	var obstacle reach.Checkpoint
	granted := map[*grant]bool{}
	for _, at := range checkpoints {
		t := target{at: at.At, service: at.Service}
		switch {
		case !s.covers(t.namespace()):
		case at.Proxy != nil && !s.leadsTo(f.Call, at):
			s.doubt("%s has a route from %s to %s, but no call on it was seen, so no rule admits it.", at.Proxy.Group,
				f.Destination.Name, at.At.Group)
		case at.Standing != reach.Free:
			if at.Standing > obstacle.Standing {
				obstacle = at
			}
		case at.At.Ingress != nil || at.Proxy != nil || noIdentity == nil:
			if g := s.grantAt(t, at, f); !granted[g] {
				granted[g] = true
				g.count(f, at, s.HTTP)
				g.unlogged = g.unlogged || f.Verdict == flow.Allowed && f.Path == "" && !s.logs.areWhole(at.At)
			}
		}
	}
	switch obstacle.Standing {
	case reach.Barred:
		s.leave(isBarred, f, obstacle.Reason)
	case reach.Guarded:
		s.leave(isGuarded, f, obstacle.Reason)
	default:
		if inScope && len(granted) > 0 {
			s.admitted = append(s.admitted, f)
			if pair := pairOf(f.Call); f.Via != "" && s.turnedAway[pair] && !s.served[pair] {
				s.doubt("%s has had requests to %s refused, and only its connections say that others got through.",
					f.Caller.Name, f.Destination.Name)
			}
		}
	}
}

func (s *Suggestion) isCaptured(group string) bool {
	return slices.ContainsFunc(s.mesh.Pods(group), func(w *reach.Workload) bool { return w.Captured })
}

func (s *Suggestion) grantAt(t target, at reach.Checkpoint, f flow.Flow) *grant {
	name, who := t.at.Group, grantee{f.Identity, at.Port}
	if t.service != nil {
		name = serviceKey(t.service)
	}
	if at.At.Ingress != nil {
		who.principal = ""
	} else if at.Proxy != nil {
		who.principal = at.Proxy.Principal()
	}
	if s.targets[name] == nil {
		t.grants = map[grantee]*grant{}
		s.targets[name] = &t
	}
	grants := s.targets[name].grants
	if grants[who] == nil {
		grants[who] = &grant{seen: map[string]*flow.Flow{}, requests: map[string]map[string]bool{}, call: f.Call}
	}
	return grants[who]
}

// count adds a flow to the evidence.
func (g *grant) count(f flow.Flow, at reach.Checkpoint, withPaths bool) {
	caller := f.Caller.Name
	switch {
	case at.At.Ingress != nil:
		caller = "anyone"
	case at.Proxy != nil:
		caller = at.Proxy.Group
	case withPaths && at.At.IsWaypoint() && f.Path != "":
		if g.call = f.Call; g.requests[f.Method] == nil {
			g.requests[f.Method] = map[string]bool{}
		}
		g.requests[f.Method][exactPattern(f.Request)] = true
	}
	if f.Port == 0 && len(g.seen) == 0 {
		g.note = "Counters have no port, so every port of the Service is admitted."
	} else if f.Port != 0 {
		g.note = ""
	}
	if g.seen[caller] == nil {
		g.seen[caller] = &flow.Flow{}
	}
	if f.IsOnward() && g.seen[caller].Count > 0 { // Its calls are counted already, as those of their real callers.
		f.Count = 0
	}
	g.seen[caller].Add(&f)
}

// admitAtGateways opens the gateways whose own callers may have left no record.
func (s *Suggestion) admitAtGateways(flows []flow.Flow) {
	for _, f := range unloggedEntries(s.mesh, slices.DeleteFunc(slices.Clone(flows), func(f flow.Flow) bool {
		return f.Verdict != flow.Allowed
	})) {
		if at := s.mesh.Pods(f.Destination.Name)[0].Entrance(f.Port); at.Standing == reach.Free &&
			s.covers(f.Destination.Namespace) {
			g := s.grantAt(target{at: at.At}, at, f)
			g.count(f, at, false)
			g.note = "The gateway does not log every request, so every port that it listens on is admitted."
		}
	}
}

// checkRoutes notes the backends that no gateway was seen to call. No ztunnel sees a gateway's call to a waypoint, so
// logs alone can miss it.
func (s *Suggestion) checkRoutes(flows []flow.Flow) {
	type route struct{ gateway, backend string }
	taken := map[route]bool{}
	for _, f := range flows {
		taken[route{f.Caller.Name, f.Destination.Name}], taken[route{f.Caller.Name, f.Workload}] = true, true
	}
	for _, w := range gatewaysOf(s.mesh) {
		called := func(m *reach.Workload) bool { return taken[route{w.Group, m.Group}] }
		for _, backend := range backends(s.mesh, w) {
			if s.covers(backend.Namespace) && !taken[route{w.Group, backend.Ref()}] &&
				!slices.ContainsFunc(backend.Members(), called) {
				s.doubt("%s has a route to %s, but no call on it was seen, so no rule admits it.",
					w.Group, backend.Ref())
			}
		}
	}
}

// Check tries the traffic on the mesh as it is with the policies and a default-deny, and notes what is not as intended.
func (s *Suggestion) Check(applied *reach.Mesh) {
	for _, f := range s.admitted {
		if trial := reach.Try(s.mesh, applied, f.Call); trial.Reason != "" && trial.When == "" {
			s.doubt("These policies do not admit %s: %s.", callOf(f), trial.Reason)
		}
	}
	for _, f := range s.refused {
		if applied.Admits(f.Call) && !s.mesh.Admits(f.Call) {
			s.doubt("These policies admit %s, which has been refused.", callOf(f))
		}
	}
}
