package deployer

import (
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Sketch returns the objects that a Gateway of a controller would be made of, with no image and no patches: enough to
// tell its names, labels, ports and identity. It has none for a Gateway that would not be deployed.
func Sketch(
	gateway *gatewayv1.Gateway, controller string, install model.Install, mesh settings.Values,
) ([]Object, error) {
	c := claimed{gateway, controller == attach.IngressController}
	if c.check() != (Fault{}) || c.ingress && c.hostnames() != nil {
		return nil, nil
	}
	b := &blueprint{
		gateway: c, install: install, mesh: mesh, values: &proxypod.Values{}, options: Options{CopyMetadata: true},
		selector: map[string]string{config.LabelGatewayName: gateway.Name}, ports: c.ports(),
	}
	return b.build(nil)
}
