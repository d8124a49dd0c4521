package model

import (
	"fmt"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// ReferenceGrant lets objects of other namespaces refer to some of its own.
type ReferenceGrant struct {
	From []Referrer
	// These name the Services, ServiceEntries, ServiceAccounts and DestinationRules. An empty name stands for all.
	Services, Entries, Accounts, Rules []string
}

// Referrer is the objects of one kind in one namespace.
type Referrer struct{ Kind, Namespace string }

// referrerGroups has the API group of each kind whose references can need a grant.
var referrerGroups = map[gatewayv1.Kind]gatewayv1.Group{
	"HTTPRoute": gatewayv1.GroupName, "GRPCRoute": gatewayv1.GroupName,
	"Service": "", "ServiceEntry": NetworkingGroup, "RequestAuthentication": "security.istio.io",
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
		group, known := referrerGroups[from.Kind]
		if known && (from.Group == group || group == "" && isCore(from.Group)) {
			g.From = append(g.From, Referrer{string(from.Kind), string(from.Namespace)})
		}
	}
	for _, to := range grant.Spec.To {
		switch name := string(deref(to.Name)); {
		case to.Name != nil && name == "":
		case to.Kind == "Service" && isCore(to.Group):
			g.Services = append(g.Services, name)
		case to.Kind == "ServiceEntry" && to.Group == NetworkingGroup:
			g.Entries = append(g.Entries, name)
		case to.Kind == "ServiceAccount" && isCore(to.Group):
			g.Accounts = append(g.Accounts, name)
		case to.Kind == "DestinationRule" && to.Group == NetworkingGroup:
			g.Rules = append(g.Rules, name)
		}
	}
	if len(g.From) == 0 || len(g.Services)+len(g.Entries)+len(g.Accounts)+len(g.Rules) == 0 {
		return nil, nil
	}
	return g, nil
}

// Equal reports whether the two are the same in every field.
func (g *ReferenceGrant) Equal(other *ReferenceGrant) bool {
	return slices.Equal(g.From, other.From) && slices.Equal(g.Services, other.Services) &&
		slices.Equal(g.Entries, other.Entries) && slices.Equal(g.Accounts, other.Accounts) &&
		slices.Equal(g.Rules, other.Rules)
}
