package simulate

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// Tunnel is one that the pod of an ingress gateway opens. With no To, it stands for its call to the control plane.
type Tunnel struct{ From, To *reach.Workload }

// GatewayBlockages finds the NetworkPolicies that block some tunnels, at either end. A route shows that the traffic is
// meant to pass, so a default-deny counts too.
func (w *World) GatewayBlockages(tunnels []Tunnel) (found []Blockage) {
	policies, seen := map[string][]model.Key{}, map[Tunnel]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(w.NetworkPolicies), model.Key.Compare) {
		policies[key.Namespace] = append(policies[key.Namespace], key)
	}
	for _, t := range tunnels {
		ends := []Blockage{
			{Egress: true, Pod: t.From, Peer: t.To, Port: reach.TunnelPort},
			{Pod: t.To, Peer: t.From, Port: reach.TunnelPort},
		}
		if seen[t] {
			continue
		} else if seen[t] = true; t.To == nil {
			ends = []Blockage{{Egress: true, Pod: t.From, Port: xdsPort}}
		}
		for _, b := range ends {
			if b.Policy = w.blocker(b, policies[b.Pod.Namespace]); b.Policy != (model.Key{}) {
				found = append(found, b)
			}
		}
	}
	return found
}

// blocker returns the first of some policies that isolates a pod, unless one of them lets the traffic through.
func (w *World) blocker(b Blockage, keys []model.Key) (first model.Key) {
	if !b.Pod.Pod || b.Pod.NetworkMode == api.NetworkMode_HOST_NETWORK {
		return first
	}
	direction, server := networkingv1.PolicyTypeIngress, b.Pod
	if b.Egress {
		direction = networkingv1.PolicyTypeEgress
	}
	if b.Egress && b.Peer != nil && b.Peer.Pod {
		server = b.Peer
	}
	admits := func(rule networkingv1.NetworkPolicyIngressRule) bool {
		if b.Peer == nil {
			return w.admitsPort(rule.Ports, server, b.Port)
		}
		ip, _ := b.Peer.IP()
		return w.admitsPort(rule.Ports, server, b.Port) && w.admitsPeer(rule.From, b.Pod.Namespace, b.Peer, ip)
	}
	for _, key := range slices.Backward(keys) {
		policy := w.NetworkPolicies[key]
		if rules, governs := rulesOf(policy, direction); governs && selects(&policy.Spec.PodSelector, b.Pod.Labels) {
			if slices.ContainsFunc(rules, admits) {
				return model.Key{}
			}
			first = key
		}
	}
	return first
}
