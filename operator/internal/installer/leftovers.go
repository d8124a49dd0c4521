package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

// warnOfLeftovers names what the control plane made or runs and no installation owns, when the last one goes.
func (i *Installer) warnOfLeftovers(ctx context.Context, p *Plan) error {
	isIstiod := func(s *step) bool { return isControlPlane(cmp.Or(s.desired, s.live)) }
	if !slices.ContainsFunc(p.prunes, isIstiod) || slices.ContainsFunc(p.writes, isIstiod) {
		return nil
	}
	var waypoints, injected []string
	class := false
	others, err := i.otherControlPlanes(ctx, p)
	if len(others) > 0 {
		return nil
	}
	if err == nil {
		err = i.client.Each(ctx, cluster.Ref{Group: gatewayAPI, Kind: "Gateway"}, "",
			func(gateway *unstructured.Unstructured) {
				if tree.Get[string](gateway.Object, "spec", "gatewayClassName") == waypointClass {
					waypoints = append(waypoints, gateway.GetNamespace()+"/"+gateway.GetName())
				}
			})
	}
	if err == nil {
		err = i.client.Each(ctx, cluster.Ref{Group: gatewayAPI, Kind: "GatewayClass"}, "",
			func(found *unstructured.Unstructured) {
				class = class || found.GetName() == waypointClass
			})
	}
	if err == nil {
		injected, err = i.injectedGateways(ctx, p)
	}
	if len(injected) > 0 {
		p.Warnings = append(p.Warnings,
			fmt.Sprintf("gateways that this installation does not own keep running with no "+
				"control plane, and their new pods cannot start (%s)", abridge(injected)))
	}
	if err != nil { // This is only advice, so it must not stop a removal.
		p.Warnings = append(p.Warnings, "waypoints are not removed, and istioctl could not list them: "+err.Error())
	}
	if len(waypoints) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf(
			"waypoints are not removed, and their pods keep running with no control plane (%s). Remove them with "+
				"istioctl waypoint delete",
			abridge(waypoints)))
	}
	if class {
		p.Warnings = append(p.Warnings,
			fmt.Sprintf(
				"GatewayClass %[1]s is not removed. Remove it afterwards with kubectl delete gatewayclass %[1]s",
				waypointClass))
	}
	return nil
}
