package attach

import (
	"fmt"

	typeapi "istio.io/api/type/v1beta1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The kinds that a policy can target, or a ReferenceGrant open.
const (
	KindGatewayClass    = "GatewayClass"
	KindGateway         = "Gateway"
	KindService         = "Service"
	KindServiceEntry    = "ServiceEntry"
	KindServiceAccount  = "ServiceAccount"
	KindDestinationRule = "DestinationRule"
)

// ServiceID names a Service or a ServiceEntry by its kind.
func ServiceID(service model.ServiceRef) model.ID {
	if service.Entry {
		return model.ID{Kind: KindServiceEntry, Key: service.Key}
	}
	return model.ID{Kind: KindService, Key: service.Key}
}

// Target is an object that a policy is attached to. The namespace is the policy's, even for a GatewayClass.
type Target model.ID

func (t Target) String() string { return t.Kind + " " + t.Key.Name }

// Service returns the target as a service, if it is one.
func (t Target) Service() (model.ServiceRef, bool) {
	return model.ServiceRef{Key: t.Key, Entry: t.Kind == KindServiceEntry}, t.Kind == KindService ||
		t.Kind == KindServiceEntry
}

// Attachment is what a policy applies to: the targets of its references or, if it has none, what its selector matches.
type Attachment struct {
	References []Reference
	// Selector is for every namespace if the policy is in the root one.
	Selector krt.Scoped
}

// Reference is a targetRef. If it has an Err, it attaches to nothing.
type Reference struct {
	Target
	Err error
}

// Spec is that of a kind that attaches as a policy does.
type Spec interface {
	GetSelector() *typeapi.WorkloadSelector
	GetTargetRef() *typeapi.PolicyTargetReference
	GetTargetRefs() []*typeapi.PolicyTargetReference
}

// Of returns the attachment of a policy in a namespace. Root is the mesh's root namespace.
func Of(namespace string, spec Spec, root string) Attachment {
	refs := append([]*typeapi.PolicyTargetReference{spec.GetTargetRef()}, spec.GetTargetRefs()...)
	return To(namespace, spec.GetSelector().GetMatchLabels(), refs, root)
}

// To is [Of] for a kind whose fields have other names.
func To(namespace string, selector map[string]string, refs []*typeapi.PolicyTargetReference, root string) Attachment {
	a := Attachment{Selector: krt.Scoped{Scope: namespace, Labels: krt.NewLabels(selector)}}
	if namespace == root {
		a.Selector.Scope = krt.Everywhere
	}
	for _, ref := range refs {
		if ref != nil {
			a.References = append(a.References, parseReference(namespace, ref))
		}
	}
	return a
}

var targetGroups = map[string]string{
	KindGatewayClass: gatewayv1.GroupName, KindGateway: gatewayv1.GroupName,
	KindService: "", KindServiceEntry: model.NetworkingGroup,
}

func parseReference(namespace string, ref *typeapi.PolicyTargetReference) Reference {
	r := Reference{Target: Target{ref.GetKind(), model.Key{Namespace: namespace, Name: ref.GetName()}}}
	switch group, known := targetGroups[r.Kind]; {
	case !known:
		r.Err = fmt.Errorf("%.100q is not Gateway, GatewayClass, Service or ServiceEntry", r.Kind)
	case ref.GetGroup() != group && (group != "" || ref.GetGroup() != "core"):
		r.Err = fmt.Errorf("a %s needs group %q", r.Kind, group)
	case ref.GetNamespace() != "" && ref.GetNamespace() != namespace:
		r.Err = fmt.Errorf("%s is in another namespace", r.Target)
	}
	return r
}

// ForWaypoints reports whether the policy has references. Only waypoints and ingress gateways enforce such a one.
func (a Attachment) ForWaypoints() bool { return len(a.References) > 0 }

// Targets lists those of the valid references.
func (a Attachment) Targets() (targets []Target) {
	for _, ref := range a.References {
		if ref.Err == nil {
			targets = append(targets, ref.Target)
		}
	}
	return targets
}

// TargetsOf lists what a policy has to target in order to apply to a service at a waypoint, narrowest first. The zero
// service stands for the waypoint's workloads.
func (w *Waypoints) TargetsOf(ctx *krt.Context, gateway model.Key, service model.ServiceRef) []Target {
	return Place{Gateway: gateway, Waypoint: true, Service: service}.Targets(w.mesh.Fetch(ctx).Root)
}

// Enforcers lists the waypoints that a target leads to. It leaves out the GatewayClass, which leads to all.
func (w *Waypoints) Enforcers(ctx *krt.Context, target Target) []model.Key {
	if service, isService := target.Service(); isService {
		return w.ForService(ctx, service).Gateways()
	} else if target.Kind == KindGateway {
		return []model.Key{target.Key}
	}
	return nil
}
