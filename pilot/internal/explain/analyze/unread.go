package analyze

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports the objects that the control plane does not read, and so has no diagnostics of.

// unread reports the objects that are hidden or are for another revision, and missing parameters.
func (a *analyzer) unread() {
	const remedy = "Label the namespace to match the mesh setting discoverySelectors."
	for id, meta := range a.metadata {
		switch kind := kinds.OfID(id); {
		case kind == kinds.Namespace && !a.Settings.Discovers(a.ctx, id.Key.Name):
			if meta.labels[config.LabelDataplaneMode] == "ambient" {
				a.add(id,
					diag.New(diag.Ignored, diag.Error, "This namespace asks for the mesh, but discoverySelectors "+
						"hides it from the control plane, so its pods get no configuration.").WithRemedy(remedy))
			}
		case a.isMeshObject(kind, id.Key) && !a.Settings.HeedsPolicies(a.ctx, id.Key.Namespace):
			a.add(id, diag.NoEffect("", "This object has no effect, because discoverySelectors hides its namespace "+
				"from the control plane.").WithRemedy(remedy))
		}
	}
	running := map[string]bool{}
	for _, w := range a.labelled[label{krt.Everywhere, "app", "istiod"}] {
		running[w.Labels.Get(config.LabelRevision)] = true
	}
	for id, revision := range a.OtherRevisions {
		if !running[revision] {
			a.add(id,
				diag.NoEffect("", "This object has no effect: its label %s names the revision %q, and no control "+
					"plane of that revision runs.", config.LabelRevision, revision).WithRemedy("Remove the label."))
		}
	}
	for _, key := range a.MissingParameters {
		gateway, _ := a.Gateways.Fetch(a.ctx, key)
		a.add(kinds.Gateway.ID(key), diag.New(diag.NotFound, a.severityOfAbsence(),
			"spec.infrastructure.parametersRef: there is no ConfigMap %q, so its proxies are not deployed or updated.",
			gateway.Parameters))
	}
}

// attached reports the objects of other kinds that are meant for a gateway of Istio's.
func (a *analyzer) attached() {
	for id, object := range a.Attached {
		for _, key := range object.Gateways {
			gateway, exists := a.Gateways.Fetch(a.ctx, key)
			if exists && (a.Bindings.Unserved(a.ctx, gateway) || attach.IsIngress(a.ctx, a.Inputs, gateway) ||
				attach.RoleOf(a.ctx, a.Inputs, gateway) == attach.OwnWaypoint) {
				a.add(id,
					diag.NoEffect("", "This object has no effect on Gateway %s: Mizzen does not implement %s.", key,
						id.Kind).WithRemedy("Attach it to the Gateway of another controller."))
			}
		}
	}
}

// isMeshObject reports whether an object is there for the mesh alone.
func (a *analyzer) isMeshObject(kind *kinds.Kind, key model.Key) bool {
	switch routes := a.routes()[kind]; {
	case routes != nil:
		route, read := routes.Fetch(a.ctx, key)
		return read && (len(route.Parents) > 0 ||
			slices.ContainsFunc(route.OtherParents, func(parent model.OtherParent) bool { return a.isOurs(parent.ID) }))
	case kind == kinds.Gateway || kind == kinds.ListenerSet:
		return a.isOurs(kind.ID(key))
	}
	return kind.Implemented() && kinds.IsIstio(kind.Group())
}

// isOurs reports whether an object is a waypoint or an ingress gateway of Mizzen's, or a ListenerSet of one.
func (a *analyzer) isOurs(id model.ID) bool {
	if set, read := a.ListenerSets.Fetch(a.ctx, id.Key); read && id.Kind == kinds.ListenerSet.Name {
		id = kinds.Gateway.ID(set.Parent)
	}
	gateway, read := a.Gateways.Fetch(a.ctx, id.Key)
	return read && id.Kind == kinds.Gateway.Name &&
		(attach.RoleOf(a.ctx, a.Inputs, gateway) == attach.OwnWaypoint || attach.IsIngress(a.ctx, a.Inputs, gateway))
}

// severityOfAbsence is lower for files, which may well be one team's share of a cluster.
func (a *analyzer) severityOfAbsence() diag.Severity {
	if a.Live() {
		return diag.Error
	}
	return diag.Warning
}
