package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/internal/skew"
	"github.com/mizzen-mesh/mizzen/operator/internal/render"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// deployedGateways selects the pods of the ingress gateways that the control plane deploys.
const deployedGateways = config.LabelGatewayManaged + "=istio.io-gateway-controller"

// surveyVersions refuses a takeover if our control plane would serve a proxy that is too old. That includes the
// proxies that the plan replaces, since the control plane goes first.
func (i *Installer) surveyVersions(ctx context.Context, p *Plan) error {
	ztunnels, waypoints := uses{}, uses{} // By image.
	for selector, found := range map[string]uses{
		"app=ztunnel": ztunnels, connect.WaypointSelector: waypoints, deployedGateways: waypoints,
	} {
		err := i.client.Each(ctx, cluster.Ref{Kind: "Pod"}, selector, func(object *unstructured.Unstructured) {
			pod, _ := cluster.As[corev1.Pod](object) // The API server has validated it.
			if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				found.add(istiorelease.ProxyImage(&pod.Spec), pod)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, ref := range p.gatewayPods {
		object, err := i.client.Get(ctx, ref)
		if err != nil {
			return err
		}
		if object != nil {
			pod, _ := cluster.As[corev1.Pod](object)
			waypoints.add(istiorelease.ProxyImage(&pod.Spec), pod)
		}
	}
	for _, write := range p.writes {
		image, found := render.DataPlaneImage(write.desired), waypoints
		if write.ref.Kind == "DaemonSet" {
			found = ztunnels
			if write.live != nil && image != "" {
				found.add(render.DataPlaneImage(write.live), write.live)
			}
		}
		if image != "" {
			found[image] = append(found[image], "the plan")
		}
	}
	p.checkSupported(waypoints)
	return i.checkRisks(ctx, p, p.checkSupported(ztunnels))
}

// checkSupported refuses the images that are too old. It returns the users of each release.
func (p *Plan) checkSupported(images uses) map[istiorelease.Minor][]string {
	releases := map[istiorelease.Minor][]string{}
	for _, image := range slices.Sorted(maps.Keys(images)) {
		release, known := istiorelease.OfImage(image)
		if !known {
			p.Warnings = append(p.Warnings,
				fmt.Sprintf("the tag of %s does not show its Istio version: make sure that it is %s or later (%s)",
					image, istiorelease.Oldest, abridge(images[image])))
			continue
		}
		releases[release] = append(releases[release], images[image]...)
		if release < istiorelease.Oldest {
			p.refuse("%s is older than Istio %s, the oldest that Mizzen supports (%s): move to a later release first",
				image, istiorelease.Oldest, abridge(images[image]))
		}
	}
	return releases
}

// checkRisks refuses ztunnels that would not enforce the cluster's policies as they are written.
func (i *Installer) checkRisks(ctx context.Context, p *Plan, ztunnels map[istiorelease.Minor][]string) error {
	releases := slices.Sorted(maps.Keys(ztunnels))
	if len(releases) == 0 || releases[0] >= skew.Newest {
		return nil
	}
	risks, err := skew.Survey(ctx, i.client, p.intent.namespace)
	for _, risk := range risks {
		var unsafe []string
		for _, release := range releases {
			if release < risk.Since {
				unsafe = append(unsafe, ztunnels[release]...)
			}
		}
		if len(unsafe) > 0 {
			p.refuse("a ztunnel older than %s (%s) %s: %s", risk.Since, abridge(unsafe), risk.Fault,
				abridge(risk.Objects))
		}
	}
	return err
}
