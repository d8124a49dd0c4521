package model

import (
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// ReferenceGrant lets routes of other namespaces have Services and ServiceEntries of its own as backends.
type ReferenceGrant struct {
	From []Referrer
	// Services and Entries name them. An empty name stands for all.
	Services, Entries []string
}

// Referrer is the routes of one kind in one namespace.
type Referrer struct{ Kind, Namespace string }

// NewReferenceGrant makes the model of grant, or nil if it is for something else. It never fails.
func NewReferenceGrant(grant *gatewayv1.ReferenceGrant) (*ReferenceGrant, error) {
	g := &ReferenceGrant{}
	for _, from := range grant.Spec.From {
		if from.Group == gatewayv1.GroupName {
			g.From = append(g.From, Referrer{string(from.Kind), string(from.Namespace)})
		}
	}
	for _, to := range grant.Spec.To {
		switch name := string(valueOf(to.Name)); {
		case to.Name != nil && name == "":
		case to.Kind == "Service" && isCore(to.Group):
			g.Services = append(g.Services, name)
		case to.Kind == "ServiceEntry" && to.Group == NetworkingGroup:
			g.Entries = append(g.Entries, name)
		}
	}
	if len(g.From) == 0 || len(g.Services)+len(g.Entries) == 0 {
		return nil, nil
	}
	return g, nil
}

// Equal reports whether the two are the same in every field.
func (g *ReferenceGrant) Equal(other *ReferenceGrant) bool {
	return slices.Equal(g.From, other.From) && slices.Equal(g.Services, other.Services) && slices.Equal(g.Entries, other.Entries)
}
