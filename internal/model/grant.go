package model

import (
	"fmt"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// ReferenceGrant lets objects of other namespaces refer to some of its own.
type ReferenceGrant struct {
	From []Referrer
	// To has objects of the grant's namespace, with no namespace in their keys. An empty name stands for all of a kind.
	To []ID
}

// Referrer is the objects of one kind in one namespace.
type Referrer struct{ Kind, Namespace string }

// ExtensionsGroup is the API group of WasmPlugin and TrafficExtension.
const ExtensionsGroup = "extensions.istio.io"

// referrerGroups has the API group of each kind whose references can need a grant.
var referrerGroups = map[gatewayv1.Kind]gatewayv1.Group{
	"HTTPRoute": gatewayv1.GroupName, "GRPCRoute": gatewayv1.GroupName, "TLSRoute": gatewayv1.GroupName,
	"TCPRoute": gatewayv1.GroupName, "Gateway": gatewayv1.GroupName, "ListenerSet": gatewayv1.GroupName,
	"Service": "", "ServiceEntry": NetworkingGroup, "RequestAuthentication": "security.istio.io",
	"VirtualService": NetworkingGroup, "EnvoyFilter": NetworkingGroup,
	"WasmPlugin": ExtensionsGroup, "TrafficExtension": ExtensionsGroup,
}

// grantedGroups has the API group of each kind that a grant can open.
var grantedGroups = map[gatewayv1.Kind]gatewayv1.Group{
	"Service": "", "ServiceAccount": "", KindSecret: "", KindConfigMap: "",
	"ServiceEntry": NetworkingGroup, "DestinationRule": NetworkingGroup, "Gateway": gatewayv1.GroupName,
}

func isAmong(groups map[gatewayv1.Kind]gatewayv1.Group, kind gatewayv1.Kind, group gatewayv1.Group) bool {
	wanted, known := groups[kind]
	return known && (group == wanted || wanted == "" && isCore(group))
}

// maxGranted limits the pairs of from and to. The CRD allows only 16 of each, so only a file can exceed it.
const maxGranted = 4096

// NewReferenceGrant makes the model of grant, or nil if it allows no reference that the mesh follows.
func NewReferenceGrant(grant *gatewayv1.ReferenceGrant) (*ReferenceGrant, error) {
	if pairs := len(grant.Spec.From) * len(grant.Spec.To); pairs > maxGranted {
		return nil, fmt.Errorf("spec: from and to make %d pairs, and the limit is %d", pairs, maxGranted)
	}
	g := &ReferenceGrant{}
	for _, from := range grant.Spec.From {
		if isAmong(referrerGroups, from.Kind, from.Group) {
			g.From = append(g.From, Referrer{string(from.Kind), string(from.Namespace)})
		}
	}
	for _, to := range grant.Spec.To {
		if name := string(deref(to.Name)); isAmong(grantedGroups, to.Kind, to.Group) && (to.Name == nil || name != "") {
			g.To = append(g.To, ID{string(to.Kind), Key{Name: name}})
		}
	}
	if len(g.From) == 0 || len(g.To) == 0 {
		return nil, nil
	}
	return g, nil
}

// Equal reports whether the two are the same in every field.
func (g *ReferenceGrant) Equal(other *ReferenceGrant) bool {
	return slices.Equal(g.From, other.From) && slices.Equal(g.To, other.To)
}
