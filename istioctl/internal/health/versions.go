package health

import (
	"context"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/internal/skew"
)

// proxyRelease is the release of one ztunnel, waypoint or gateway.
type proxyRelease struct {
	name    string
	ztunnel bool
	release istiorelease.Minor
	known   bool
}

// releases believes what a proxy told the control plane, and failing that its image's tag. A waypoint that is too old
// is refused, and so has told it nothing.
func (o *Observation) releases() (all []proxyRelease) {
	reported := map[string]string{}
	for _, proxy := range o.Proxies {
		reported[proxy.Name] = proxy.Version
	}
	gateways := o.gatewayPods()
	for i := range o.Pods {
		pod := &o.Pods[i]
		p := proxyRelease{name: pod.Name + "." + pod.Namespace, ztunnel: o.isZtunnel(pod)}
		if !p.ztunnel && !connect.IsWaypoint(pod) && !gateways[pod] {
			continue
		}
		p.release, p.known = istiorelease.Parse(reported[p.name])
		if !p.known {
			p.release, p.known = istiorelease.OfImage(istiorelease.ProxyImage(&pod.Spec))
		}
		all = append(all, p)
	}
	return all
}

func (p proxyRelease) isZtunnelBefore(release istiorelease.Minor) bool {
	return p.ztunnel && p.known && p.release < release
}

func (o *Observation) surveyRisks(ctx context.Context, mesh *connect.Cluster) ([]skew.Risk, error) {
	if !slices.ContainsFunc(o.releases(), func(p proxyRelease) bool { return p.isZtunnelBefore(skew.Newest) }) {
		return nil, nil
	}
	client, err := cluster.New(mesh.Config())
	if err != nil {
		return nil, err
	}
	return skew.Survey(ctx, client, mesh.System)
}

func (r *results) versions(o *Observation) {
	const fix = "set values.ztunnel.tag or values.global.proxy.tag to a later release"
	releases := o.releases()
	for _, p := range releases {
		if !p.known {
			r.add(Warning, checkVersions, p.name,
				"make sure that it is from Istio "+istiorelease.Oldest.String()+" or later",
				"a proxy's version is unknown: neither the proxy nor its image tag gives one")
		} else if p.release < istiorelease.Oldest {
			r.add(Failure, checkVersions, p.name, fix,
				"a proxy is from Istio %s, but the oldest supported release is %s", p.release, istiorelease.Oldest)
		}
		for _, risk := range o.Risks {
			if p.isZtunnelBefore(risk.Since) {
				r.add(Failure, checkVersions, p.name, fix, "a ztunnel older than %s %s: %s", risk.Since, risk.Fault,
					strings.Join(risk.Objects, ", "))
			}
		}
	}
	if o.RisksError != nil {
		r.add(Failure, checkVersions, "",
			"this needs the right to list AuthorizationPolicies, ServiceEntries and the control plane's ConfigMaps",
			"cannot check whether the older ztunnels can enforce every policy: %v", o.RisksError)
	}
	r.okIfEmpty(checkVersions, "%s from Istio %s or later", counted(len(releases), "proxy is", "proxies are"),
		istiorelease.Oldest)
}
