package analyze

import (
	"fmt"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

func serviceID(s *reach.Service) model.ID {
	id := model.ID{Kind: "Service", Key: model.Key{Namespace: s.Namespace, Name: s.Name}}
	if s.Entry {
		id.Kind = "ServiceEntry"
	}
	return id
}

// backends has one of each kind among a service's pods, apart from those of waypoints and gateways.
func (a *analyzer) backends(s *reach.Service) (found []*reach.Workload) {
	type likeness struct {
		labels   krt.Labels
		captured bool
	}
	seen := map[likeness]bool{}
	for _, w := range s.Members() {
		if like := (likeness{w.Labels, w.Captured}); !seen[like] && (w.Pod || w.Captured) && !w.IsWaypoint() &&
			!a.isGateway(w) {
			seen[like], found = true, append(found, w)
		}
	}
	return found
}

// services asks the evaluator who gets to each service's pods.
func (a *analyzer) services() {
	shut, anyone, direct := map[model.ID][]string{}, a.mesh.Entrants(true), a.mesh.Entrants(false)
	for _, s := range a.mesh.Services {
		for _, w := range a.backends(s) {
			var closedBy []report.Rule
			open := false
			for _, port := range s.TCPPorts() {
				target := s.Target(w, port)
				if target == 0 {
					continue
				}
				for _, waypoint := range s.Waypoints() {
					a.behindWaypoint(direct, s, waypoint, w, target)
				}
				if !open {
					entrant, rules := anyone.Find(w, target)
					open, closedBy = entrant != "" || a.admitsGateway(s, w, target), rules
				}
			}
			if !open && len(closedBy) > 0 {
				shut[idOf(closedBy[0])] = append(shut[idOf(closedBy[0])], s.Ref())
			}
		}
	}
	a.deniesBehindWaypoints()
	for id, services := range shut {
		a.add(id, diag.New(diag.Unreachable, diag.Warning, "Under this policy, no workload can reach %s.",
			diag.Some(services)).WithRemedy(
			"Unless that is meant, allow the callers. istioctl x can-reach prints the policy that each one needs."))
	}
	for _, workloads := range a.workloads {
		for _, w := range workloads {
			if w.Waypoint == nil {
				continue
			}
			for _, pod := range firstOf(a.mesh.GatewayPods(w.Waypoint)) {
				for _, refusal := range a.mesh.Refusals(a.values.TrustDomain, pod.Account(), []*reach.Workload{w}) {
					a.waypointRefused(pod, w, refusal.Port, refusal.Reason, refusal.Rules)
				}
			}
		}
	}
}

// deniesBehindWaypoints reports a DENY for ztunnel that names callers, on pods whose callers come through a waypoint.
func (a *analyzer) deniesBehindWaypoints() {
	isDeny := func(p *authz.Policy) bool { return p.Action == authz.Deny }
	missed := map[model.Key][]string{}
	for _, s := range a.mesh.Services {
		ref := model.ServiceRef{Key: serviceID(s).Key, Entry: s.Entry}
		binding := a.Bindings.ForService(a.ctx, ref)
		if cause, _ := a.Bindings.Missed(a.ctx, ref); !binding.Bound() || cause != "" ||
			slices.ContainsFunc(a.Policies.OnTargets(a.ctx, a.Bindings.TargetsOf(a.ctx, binding.Gateway, ref)),
				isDeny) {
			continue
		}
		for _, w := range a.backends(s) {
			for _, policy := range a.Policies.Selecting(a.ctx, w.Namespace, w.Labels) {
				if w.Captured && isDeny(policy) && namesCallers(policy) {
					missed[policy.Key] = append(missed[policy.Key], s.Ref())
				}
			}
		}
	}
	for key, services := range missed {
		a.add(kinds.AuthorizationPolicy.ID(key), diag.New(diag.NeverMatches, diag.Warning,
			"The callers that this policy denies can still call %s: those calls pass through a waypoint, "+
				"so the pods see "+
				"the waypoint and not the caller.", diag.Some(services)).
			WithRemedy("Add the same rules to a DENY policy whose targetRefs name that service or its waypoint."))
	}
}

func namesCallers(policy *authz.Policy) bool {
	for _, condition := range policy.Conditions {
		if condition.Attribute.OfCaller() && !condition.Attribute.OfToken() && len(condition.Values) > 0 {
			return true
		}
	}
	return false
}

func firstOf(pods []*reach.Workload) []*reach.Workload { return pods[:min(1, len(pods))] }

func (a *analyzer) waypointRefused(waypoint, w *reach.Workload, port uint16, reason string, rules []report.Rule) {
	where := w.Group
	if port != 0 {
		where = fmt.Sprintf("port %d of %s", port, w.Group)
	}
	a.add(idOf(rules[0]), diag.New(diag.WaypointRefused, diag.Error,
		"Calls through waypoint %s are refused at %s: %s. The pod sees the waypoint's identity, and not the caller's.",
		waypoint.Gateway, where, reason).WithRemedy("Allow the principal "+waypoint.Principal()+
		" here, and move the rules about callers to a policy with targetRefs."))
}

// behindWaypoint checks one port of a service's pod. Direct has the callers that are not waypoints.
func (a *analyzer) behindWaypoint(
	direct *reach.Entrants, s *reach.Service, waypoint *api.GatewayAddress, w *reach.Workload, port uint16,
) {
	pods := a.mesh.GatewayPods(waypoint)
	if len(pods) == 0 {
		a.add(serviceID(s), diag.New(diag.Unbound, diag.Error,
			"Every call from the mesh to this service fails, because its waypoint has no pods.").
			WithRemedy("Run istioctl waypoint status to see why."))
		return
	}
	pod := pods[0]
	if reason, rules := w.Refuses(pod, port); reason != "" {
		a.waypointRefused(pod, w, port, reason, rules)
	}
	if !a.mesh.Guards(s, pod) {
		return
	}
	fix := "Add an AuthorizationPolicy that selects those pods and allows only the principal " + pod.Principal() + "."
	if !w.Captured {
		fix = "Put those pods in the mesh with " + config.LabelDataplaneMode +
			"=ambient, and allow only the principal " + pod.Principal() + " there."
	}
	if entrant, rules := direct.Find(w, port); entrant != "" {
		for _, rule := range rules {
			if policy, is := a.Policies.Authorizations.Fetch(a.ctx, idOf(rule).Key); is &&
				policy.Action == authz.Allow {
				fix = fmt.Sprintf("Narrow %s, so that only the principal %s is allowed.", rule, pod.Principal())
			}
		}
		a.add(serviceID(s), diag.New(diag.WaypointBypass, diag.Warning,
			"The policies at this service's waypoint can be bypassed: %s can call port %d of %s directly.",
			entrant, port,
			w.Group).WithRemedy(fix))
	}
}

// hosts reports those that mean different things in different namespaces. The derivation reports rivals within one.
func (a *analyzer) hosts() {
	byHost := map[string][]*reach.Service{}
	for _, s := range a.mesh.Services {
		if s.Visibility == api.Service_PUBLIC {
			byHost[s.Hostname] = append(byHost[s.Hostname], s)
		}
	}
	for host, rivals := range byHost {
		at := slices.IndexFunc(rivals, func(s *reach.Service) bool { return s.Canonical })
		for i, s := range rivals {
			if at >= 0 && i != at {
				a.add(serviceID(s), diag.New(diag.HostConflict, diag.Warning,
					"%s defines host %s too. Only callers in namespace %s use this entry.", serviceID(rivals[at]), host,
					s.Namespace).WithRemedy("Keep only one of them, or set the mesh setting serviceEntryVisibility."))
			}
		}
	}
}
