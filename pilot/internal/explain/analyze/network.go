package analyze

import (
	"fmt"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
)

// networkPolicies gives each NetworkPolicy one message for each port and direction that it blocks.
func (a *analyzer) networkPolicies() {
	type kind struct {
		policy model.Key
		egress bool
		port   uint16
	}
	first, pods := map[kind]simulate.Blockage{}, map[kind][]string{}
	for _, b := range append(a.Blockages(a.workloads), a.GatewayBlockages(a.gateways.tunnels)...) {
		k := kind{b.Policy, b.Egress, b.Port}
		if pods[k] = append(pods[k], b.Pod.Group); first[k].Pod == nil {
			first[k] = b
		}
	}
	for k, b := range first {
		rule, from, to := "ingress", "from", "to"
		if b.Egress {
			rule, from, to = "egress", "to", "from"
		}
		peer, remedy := "", fmt.Sprintf("Add an %s rule for TCP port %d.", rule, b.Port)
		if b.Peer != nil {
			peer = fmt.Sprintf(" %s %s", from, b.Peer.Group)
			remedy = fmt.Sprintf("Allow TCP port %d%s in an %s rule, and restrict the application's ports with an "+
				"AuthorizationPolicy.", b.Port, peer, rule)
		}
		why := "Traffic in the mesh uses that port, whichever port the application calls."
		switch {
		case b.Port != reach.TunnelPort:
			why = "A waypoint or a gateway gets its configuration and certificate from the control plane on that port."
		case a.gateways.pods[b.Pod] || a.gateways.pods[b.Peer]:
			why = "A gateway reaches its routes' backends in the mesh on that port, whichever port a route names."
		case b.Peer != nil && b.Peer.IsWaypoint():
			why = "Calls to a service with a waypoint pass through the waypoint's pods, on that port."
		}
		a.add(model.ID{Kind: "NetworkPolicy", Key: k.policy}, diag.New(diag.TunnelBlocked, diag.Warning,
			"No %s rule allows port %d%s %s %s. %s", rule, b.Port, peer, to, diag.Some(pods[k]), why).
			WithRemedy(remedy))
	}
}
