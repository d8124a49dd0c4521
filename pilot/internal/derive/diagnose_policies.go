package derive

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	ztunnel "github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file decides whose diagnostics a security policy gets: ztunnel's, the waypoints' or the ingress gateways'.

// diagnoseAuthorization gives a policy at a gateway the same type of condition as istiod does, which goes by whether it
// has targetRefs.
func (m *Mesh) diagnoseAuthorization(ctx *krt.Context, key model.Key, policy *authz.Policy) []diag.Diagnostic {
	gateways := m.gateways.Enforcers(ctx, policy.Attachment)
	converted, forZtunnel := m.ZtunnelPolicies.Authorizations.Fetch(ctx, key)
	switch selector := policy.Attachment.Selector; {
	case gateways.Alone:
		return m.gateways.DiagnoseAuthorization(ctx, policy, gateways, waypoint.Accepted)
	case !forZtunnel:
		return m.waypoints.DiagnoseAuthorization(ctx, policy)
	case len(gateways.Gateways) == 0:
		return slices.Concat(converted.Diagnostics, m.selections.Diagnose(ctx, selector),
			m.Policies.DiagnoseOverride(ctx, policy, nil))
	case m.selections.Of(ctx, selector) == attach.SelectsEnrolled:
		return slices.Concat(exceptAtGateways(converted.Diagnostics),
			diag.In(ztunnel.Accepted, m.gateways.Besides(ctx, policy, gateways)...),
			m.Policies.DiagnoseOverride(ctx, policy, nil))
	}
	list := m.gateways.DiagnoseAuthorization(ctx, policy, gateways, ztunnel.Accepted)
	if m.selections.Of(ctx, policy.Attachment.Selector) == attach.SelectsOutsiders {
		list = append(list, diag.New(diag.OutsideMesh, diag.Warning, "This policy is enforced only at %s, because "+
			"the other workloads that it applies to are not in the mesh.", gateways).At("spec.selector").Quietly())
	}
	return list
}

// exceptAtGateways qualifies the diagnostics that ask for a waypoint, of an object that may select gateways.
func exceptAtGateways(list []diag.Diagnostic) []diag.Diagnostic {
	list = slices.Clone(list)
	for i := range list {
		if list[i].Code == diag.NeedsWaypoint {
			list[i].Message += " An ingress gateway that it applies to is the exception, and needs no waypoint."
		}
	}
	return list
}

func (m *Mesh) diagnosePeer(ctx *krt.Context, _ model.Key, policy *authz.PeerPolicy) []diag.Diagnostic {
	if policy.Level == authz.Nowhere {
		return policy.Diagnostics
	}
	return slices.Concat(policy.Diagnostics, m.selections.Diagnose(ctx, policy.Selector),
		m.Policies.DiagnosePeerOverride(ctx, policy))
}

// GatewayProxies tells the proxies of ingress gateways, and the policies that apply there, to explain a mesh.
func (m *Mesh) GatewayProxies() *ingress.Translator { return m.gateways.Translator }
