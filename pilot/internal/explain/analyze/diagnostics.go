package analyze

import (
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// diagnostics passes on what the derivation has to say, which in a cluster is in conditions, Events and the log. To
// that it adds what was skipped in reading files.
//
// The checks of this package see more, such as the label that a selector nearly matches. Where one has reported a
// field, the derivation's message about the same field is left out.
func (a *analyzer) diagnostics() {
	type subject struct {
		object model.ID
		field  string
	}
	reported := map[subject]bool{}
	for _, d := range a.found {
		reported[subject{d.Object, d.Field}] = d.Field != ""
	}
	for _, d := range a.Diagnostics.All(a.ctx) {
		if d.Object.Kind == kinds.Pod.Name {
			d.Object = a.Origin(d.Object.Key)
		}
		if d.Severity != diag.None && !reported[subject{d.Object, d.Field}] {
			a.add(d.Object, d)
		}
	}
	for _, notice := range a.Notices {
		text := strings.ToUpper(notice.Text[:1]) + strings.TrimSuffix(notice.Text[1:], ".")
		a.add(notice.ID, diag.NoEffect("", "%s.", text))
	}
}

// unread reports the objects that the control plane does not read, and so has no diagnostics of.
func (a *analyzer) unread() {
	const remedy = "Label the namespace to match the mesh setting discoverySelectors."
	for id, meta := range a.metadata {
		switch kind := kinds.OfID(id); {
		case kind == kinds.Namespace && !a.Settings.Discovers(a.ctx, id.Key.Name):
			if meta.labels[config.LabelDataplaneMode] == "ambient" {
				a.add(id, diag.New(diag.Ignored, diag.Error, "This namespace asks for the mesh, but discoverySelectors "+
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
			a.add(id, diag.NoEffect("", "This object has no effect: its label %s names the revision %q, and no control "+
				"plane of that revision runs.", config.LabelRevision, revision).WithRemedy("Remove the label."))
		}
	}
	for _, key := range a.MissingParameters {
		gateway, _ := a.Gateways.Fetch(a.ctx, key)
		a.add(kinds.Gateway.ID(key), diag.New(diag.NotFound, a.severityOfAbsence(),
			"spec.infrastructure.parametersRef: there is no ConfigMap %q, so the waypoint is not deployed or updated.",
			gateway.Parameters))
	}
}

// isMeshObject reports whether an object is there for the mesh alone.
func (a *analyzer) isMeshObject(kind *kinds.Kind, key model.Key) bool {
	routes := map[*kinds.Kind]*krt.Input[model.Key, *model.Route]{
		kinds.HTTPRoute: a.HTTPRoutes, kinds.GRPCRoute: a.GRPCRoutes,
	}[kind]
	switch {
	case routes != nil:
		route, read := routes.Fetch(a.ctx, key)
		return read && len(route.Parents) > 0
	case kind == kinds.Gateway:
		gateway, read := a.Gateways.Fetch(a.ctx, key)
		return read && attach.RoleOf(a.ctx, a.Inputs, gateway) == attach.OwnWaypoint
	}
	return kind.Implemented() && kinds.IsIstio(kind.Group())
}

// severityOfAbsence is lower for files, which may well be one team's share of a cluster.
func (a *analyzer) severityOfAbsence() diag.Severity {
	if a.Live() {
		return diag.Error
	}
	return diag.Warning
}
