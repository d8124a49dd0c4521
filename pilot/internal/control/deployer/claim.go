package deployer

import (
	"cmp"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// claimed is a Gateway that this revision controls.
type claimed struct {
	*gatewayv1.Gateway
	// ingress is false for a waypoint.
	ingress bool
}

// claim keeps the Gateways that this revision is to control. The built-in classes need no object.
func (g *Gateways) claim(ctx *krt.Context, key model.Key, gateway *gatewayv1.Gateway) (claimed, bool) {
	controller := attach.BuiltInController(string(gateway.Spec.GatewayClassName))
	if class, present := g.Classes.Fetch(ctx, model.Key{Name: string(gateway.Spec.GatewayClassName)}); present {
		controller = string(class.Spec.ControllerName)
	}
	c := claimed{gateway, controller == attach.IngressController}
	if controller != attach.Controller && !c.ingress || gateway.DeletionTimestamp != nil {
		return claimed{}, false
	}
	// Until its namespace has been seen, a Gateway's revision is not known.
	namespace, discovered := g.mesh.Settings.Namespaces.Fetch(ctx, model.Key{Name: key.Namespace})
	return c, discovered &&
		g.isThisRevision(ctx, cmp.Or(gateway.Labels[config.LabelRevision], namespace.Labels.Get(config.LabelRevision)))
}

// isThisRevision takes the value of the label [config.LabelRevision], which may be empty.
func (g *Gateways) isThisRevision(ctx *krt.Context, revision string) bool {
	revision = cmp.Or(revision, model.DefaultRevision)
	if revision == model.DefaultRevision {
		for _, claimant := range g.DefaultRevision.All(ctx) {
			revision = claimant
		}
	}
	return revision == g.mesh.Settings.Revision
}

// Control says who writes the status that routes and policies have for a Gateway, under Istio's controller names.
type Control uint8

// The answers.
const (
	// Nobody is for a Gateway that does not exist, or whose class is not one of Istio's. Such status is outdated.
	Nobody Control = iota
	ThisRevision
	// Others are another revision, or an istiod.
	Others
)

// findControls keeps a write to a Gateway from touching each of its routes.
func (g *Gateways) findControls(ours *krt.Collection[model.Key, claimed]) {
	g.controls = krt.Map("who controls each Gateway", g.mesh.Inputs.Gateways.Collection, krt.Same,
		func(ctx *krt.Context, key model.Key, gateway *model.Gateway) (Control, bool) {
			if _, mine := ours.Fetch(ctx, key); mine {
				return ThisRevision, true
			}
			return Others, strings.HasPrefix(attach.ControllerOf(ctx, g.mesh.Inputs, gateway.Class), "istio.io/")
		})
}

// ControlOf takes a Gateway, or a ListenerSet for the Gateway that it names. Until the leader has listed the Gateways,
// none is this revision's.
func (g *Gateways) ControlOf(ctx *krt.Context, parent model.ID) Control {
	if parent.Kind == gatewayapi.KindListenerSet {
		set, exists := g.mesh.Inputs.ListenerSets.Fetch(ctx, parent.Key)
		if !exists {
			return Nobody
		}
		parent.Key = set.Parent
	}
	control, _ := g.controls.Fetch(ctx, parent.Key)
	return control
}

// noun is what messages call it.
func (c claimed) noun() string {
	if c.ingress {
		return "gateway"
	}
	return "waypoint"
}

// managedBy is the value of [config.LabelGatewayManaged] on each of its objects.
func (c claimed) managedBy() string {
	if c.ingress {
		return attach.IngressManagedBy
	}
	return attach.ManagedBy
}

// names returns the name of its service account, and that of all its other objects.
func (c claimed) names() (objects, account string) {
	if c.ingress {
		return attach.IngressNames(c.Name, string(c.Spec.GatewayClassName), krt.NewLabels(c.Annotations))
	}
	return cmp.Or(c.Annotations[attach.AnnotationNameOverride], c.Name),
		cmp.Or(c.Annotations[config.AnnotationGatewayAccount], c.Name)
}

func (c claimed) objectName() string {
	name, _ := c.names()
	return name
}

// hostnames returns each Hostname in spec.addresses. They name the Services of proxies that its owner runs.
func (c claimed) hostnames() (names []string) {
	for _, address := range c.Spec.Addresses {
		if address.Type != nil && *address.Type == gatewayv1.HostnameAddressType && address.Value != "" {
			names = append(names, address.Value)
		}
	}
	return names
}

// deploys is false for a Gateway whose owner runs its proxies.
func (g *Gateways) deploys(c claimed) bool { return g.options.Deploy && c.hostnames() == nil }
