package analyze

import (
	"cmp"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// enrolment reports the pods that are in the mesh or outside it against what their labels seem to ask for.
func (a *analyzer) enrolment(decide func(model.Key, *model.Pod, map[string]string) enrol.Verdict) {
	for _, w := range a.labelled[label{scope: krt.Everywhere}] {
		pod, exists := a.Pods.Fetch(a.ctx, keyOf(w))
		if !w.Pod || !exists || w.IsWaypoint() {
			continue
		}
		id, annotations := a.Origin(keyOf(w)), a.PodAnnotations[keyOf(w)]
		namespace, _ := a.Namespaces.Fetch(a.ctx, model.Key{Name: w.Namespace})
		mode := cmp.Or(w.Labels.Get(config.LabelDataplaneMode), namespace.Labels.Get(config.LabelDataplaneMode))
		switch verdict := decide(keyOf(w), pod, annotations); {
		case verdict == enrol.Selected && cmp.Or(w.Labels.Get(inject), annotations[inject]) == "false":
			a.add(id,
				diag.New(diag.Ignored, diag.Info, "%s=false does not keep a pod out of the ambient mesh.", inject).
					WithRemedy("If it should stay out, label it "+config.LabelDataplaneMode+"=none."))
		case mode == "ambient" && !slices.Contains(asAsked, verdict):
			a.add(id, diag.New(diag.OutsideMesh, diag.Warning, "%s=ambient has no effect on this pod, because %s.",
				config.LabelDataplaneMode, verdict).
				WithRemedy("If it is meant to stay outside the mesh, label it "+config.LabelDataplaneMode+"=none."))
		}
		if w.Waypoint != nil && w.TunnelProtocol != api.TunnelProtocol_HBONE && !pod.HostNetwork {
			binding, _ := a.Bindings.ForWorkload(a.ctx, w.Namespace, w.Labels)
			a.add(id, attach.NeedsTunnel(binding.Gateway).At(""))
		}
	}
}

// asAsked has the verdicts that surprise nobody.
var asAsked = []enrol.Verdict{enrol.Selected, enrol.OptedOut, enrol.MeshComponent, enrol.Finished}
