package simulate

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// This file finds the NetworkPolicies that were written for an application's own ports and peers. In the mesh, a
// connection arrives on the tunnel's port instead, and from the waypoint if there is one.

// Blockage is mesh traffic that the NetworkPolicies of a pod do not let through.
type Blockage struct {
	// Policy is one of those that select the pod.
	Policy model.Key
	Egress bool
	// Peer is nil if no peer at all is allowed on the port.
	Pod, Peer *reach.Workload
	Port      uint16
}

// xdsPort is where a waypoint calls the control plane.
const xdsPort = 15012

// maxPeers is how many of the peers that one rule allows are tried. Only warnings are lost by that.
const maxPeers = 256

type blockageSearch struct {
	*World
	mesh *reach.Mesh
	// meshed has the pods that tunnel, by namespace. Servers has one of them for each port that a service leads to.
	meshed  map[string][]*reach.Workload
	servers []*reach.Workload
	// selected remembers the namespaces of each namespaceSelector.
	selected map[string][]string
}

// Blockages takes one workload for each distinct kind of pod, by namespace.
func (w *World) Blockages(workloads map[string][]*reach.Workload) (found []Blockage) {
	if len(w.NetworkPolicies) == 0 {
		return nil
	}
	s := &blockageSearch{
		World: w, mesh: w.Snapshot(), meshed: map[string][]*reach.Workload{}, selected: map[string][]string{},
	}
	served := map[uint16]bool{}
	for _, namespace := range slices.Sorted(maps.Keys(workloads)) {
		for _, pod := range workloads[namespace] {
			if !pod.Pod || !pod.Captured && !pod.IsWaypoint() {
				continue
			}
			s.meshed[namespace] = append(s.meshed[namespace], pod)
			for _, port := range s.mesh.TargetPorts(pod) {
				if !served[port] && !pod.IsWaypoint() {
					served[port], s.servers = true, append(s.servers, pod)
				}
			}
		}
	}
	policies := map[string][]model.Key{}
	for _, key := range slices.SortedFunc(maps.Keys(w.NetworkPolicies), model.Key.Compare) {
		policies[key.Namespace] = append(policies[key.Namespace], key)
	}
	for namespace, keys := range policies {
		for _, pod := range s.meshed[namespace] {
			found = slices.Concat(found, s.at(pod, keys, networkingv1.PolicyTypeIngress),
				s.at(pod, keys, networkingv1.PolicyTypeEgress))
		}
	}
	return found
}

// policyRule is a rule, and the policy that has it.
type policyRule struct {
	networkingv1.NetworkPolicyIngressRule
	policy model.Key
}

func (s *blockageSearch) at(
	pod *reach.Workload, keys []model.Key, direction networkingv1.PolicyType,
) (found []Blockage) {
	var rules []policyRule
	blocked := Blockage{Egress: direction == networkingv1.PolicyTypeEgress, Pod: pod, Port: reach.TunnelPort}
	for _, key := range keys {
		policy := s.NetworkPolicies[key]
		if own, governs := rulesOf(policy, direction); governs && selects(&policy.Spec.PodSelector, pod.Labels) {
			blocked.Policy = cmp.Or(blocked.Policy, key)
			for _, rule := range own {
				rules = append(rules, policyRule{rule, key})
			}
		}
	}
	if blocked.Policy == (model.Key{}) {
		return nil
	}
	if pod.IsWaypoint() {
		if found = s.atWaypoint(blocked, rules); found != nil {
			return found
		}
	}
	for _, rule := range rules {
		if peer := s.firstBlocked(pod, rule, rules, blocked.Egress); peer != nil {
			blocked.Policy, blocked.Peer = rule.policy, peer
			found = append(found, blocked)
		}
	}
	return found
}

// atWaypoint reports the ports that every waypoint needs, and that no rule has.
func (s *blockageSearch) atWaypoint(blocked Blockage, rules []policyRule) (found []Blockage) {
	ports := []uint16{reach.TunnelPort}
	if blocked.Egress {
		ports = append(ports, xdsPort)
	}
	for _, port := range ports {
		// A waypoint for hosts outside the mesh opens no tunnel.
		needed := port == xdsPort || !blocked.Egress || slices.ContainsFunc(s.meshed[blocked.Pod.Namespace],
			func(server *reach.Workload) bool { return s.waypointOf(server) != nil })
		if needed && !slices.ContainsFunc(rules, func(r policyRule) bool {
			return s.admitsPort(r.Ports, blocked.Pod, port)
		}) {
			blocked.Port = port
			found = append(found, blocked)
		}
	}
	return found
}

// firstBlocked looks at the peers in the mesh that a rule allows. It returns the other end of the first tunnel that one
// of them needs, and that no rule allows.
func (s *blockageSearch) firstBlocked(
	pod *reach.Workload, rule policyRule, all []policyRule, egress bool,
) *reach.Workload {
	tried := 0
	for peer := range s.peers(rule) {
		if tried++; tried > maxPeers {
			break
		}
		server := pod
		if egress {
			server = peer
		}
		if !s.isForApplication(rule, server, egress) {
			continue
		}
		if waypoint := s.waypointOf(server); waypoint != nil && !pod.IsWaypoint() && !peer.IsWaypoint() {
			peer = waypoint
		}
		ip, _ := peer.IP()
		if !slices.ContainsFunc(all, func(r policyRule) bool {
			return s.admitsPort(r.Ports, server, reach.TunnelPort) && s.admitsPeer(r.From, pod.Namespace, peer, ip)
		}) {
			return peer
		}
	}
	return nil
}

// isForApplication reports whether a rule allows a port that callers in the mesh may call at a server. An egress rule
// is often for something else, such as DNS, so there the port has to be one that a service leads to.
func (s *blockageSearch) isForApplication(rule policyRule, server *reach.Workload, egress bool) bool {
	if egress {
		return slices.ContainsFunc(s.mesh.TargetPorts(server), func(port uint16) bool {
			return s.admitsPort(rule.Ports, server, port)
		}) && !server.IsWaypoint()
	}
	// A waypoint's other ports, such as the one for metrics, are called in plaintext.
	return !server.IsWaypoint() && (len(rule.Ports) == 0 ||
		slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
			return p.Protocol == nil || *p.Protocol == corev1.ProtocolTCP
		}))
}

// waypointOf returns a pod of the waypoint that a workload or one of its services is bound to, or nil.
func (s *blockageSearch) waypointOf(server *reach.Workload) *reach.Workload {
	var gateways []*api.GatewayAddress
	for _, key := range slices.Sorted(maps.Keys(server.Services)) {
		if service := s.mesh.Service(key); service != nil && len(service.Addresses) > 0 {
			gateways = append(gateways, service.Waypoints()...)
		}
	}
	if server.Waypoint != nil {
		gateways = append(gateways, server.Waypoint)
	}
	for _, gateway := range gateways {
		for _, pod := range s.mesh.GatewayPods(gateway) {
			return pod
		}
	}
	return nil
}

// peers yields the pods in the mesh that a rule allows by their labels. An ipBlock is taken to be for other callers.
func (s *blockageSearch) peers(rule policyRule) iter.Seq[*reach.Workload] {
	return func(yield func(*reach.Workload) bool) {
		if len(rule.From) == 0 {
			for _, pod := range slices.Concat(s.meshed[rule.policy.Namespace], s.servers) {
				if !yield(pod) {
					return
				}
			}
		}
		for _, peer := range rule.From {
			if peer.IPBlock != nil {
				continue
			}
			for _, namespace := range s.namespaces(peer.NamespaceSelector, rule.policy.Namespace) {
				for _, pod := range s.meshed[namespace] {
					if selects(peer.PodSelector, pod.Labels) && !yield(pod) {
						return
					}
				}
			}
		}
	}
}

func (s *blockageSearch) namespaces(selector *metav1.LabelSelector, own string) []string {
	if selector == nil {
		return []string{own}
	}
	text := selector.String()
	if _, known := s.selected[text]; !known {
		candidates := []string{selector.MatchLabels[corev1.LabelMetadataName]}
		if candidates[0] == "" {
			candidates = slices.Sorted(maps.Keys(s.meshed))
		}
		s.selected[text] = slices.DeleteFunc(candidates, func(name string) bool {
			namespace, _ := fetch(s.World, s.Namespaces, model.Key{Name: name})
			return !selects(selector, namespace.Labels)
		})
	}
	return s.selected[text]
}
