package installer

import (
	"cmp"
	"context"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/operator/internal/render"
)

// gatewayAPIOwners says who installs the Gateway API's CRDs, on the platforms that do so themselves. OpenShift refuses
// them from anyone else, and k3s could not install Traefik if they were there first.
var gatewayAPIOwners = map[string]string{
	"openshift": "OpenShift's Ingress Operator",
	"k3s":       "k3s's Helm release traefik-crd",
	"k3d":       "k3s's Helm release traefik-crd",
}

// gatewayAPIToCreate returns the Gateway API CRDs that the cluster lacks, or none if something else manages them. Its
// next upgrade would fail on a CRD that it had not created. The base chart decides in the same way.
func (i *Installer) gatewayAPIToCreate(
	ctx context.Context, manifest *render.Manifest,
) (absent []render.Object, warnings []string, err error) {
	owner := gatewayAPIOwners[manifest.Platform]
	for _, crd := range manifest.GatewayAPI {
		live, err := i.client.Get(ctx, cluster.RefOf(crd.Content))
		switch {
		case err != nil:
			return nil, nil, err
		case live == nil:
			absent = append(absent, crd)
		case live.GetLabels()["addonmanager.kubernetes.io/mode"] != "":
			owner = cmp.Or(owner, "the platform's add-on manager")
		case live.GetAnnotations()[helmRelease] != "":
			owner = cmp.Or(owner, "Helm release "+live.GetAnnotations()[helmRelease])
		}
	}
	if owner == "" || manifest.GatewayAPIAskedFor {
		return absent, nil, nil
	}
	if slices.ContainsFunc(absent, func(crd render.Object) bool {
		return crd.Content.GetName() == "gateways."+gatewayAPI
	}) {
		warnings = []string{"the Gateway API's CRDs are not installed, because they are managed by " + owner +
			". Waypoints cannot be created until the CRDs exist. " +
			"If nothing else will install them, set values.base.installGatewayAPI=true"}
	}
	return nil, warnings, nil
}
