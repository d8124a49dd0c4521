package analyze

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// enrolment reports the pods that are in the mesh or outside it against what their labels seem to ask for.
func (a *analyzer) enrolment() {
	for _, w := range a.labelled[label{scope: krt.Everywhere}] {
		pod, exists := a.Pods.Fetch(a.ctx, keyOf(w))
		if !w.Pod || !exists || w.IsProxy() || proxypod.AsksForGateway(a.PodAnnotations[keyOf(w)]) {
			continue
		}
		id, annotations := a.Origin(keyOf(w)), a.PodAnnotations[keyOf(w)]
		namespace, _ := a.Namespaces.Fetch(a.ctx, model.Key{Name: w.Namespace})
		mode := cmp.Or(w.Labels.Get(config.LabelDataplaneMode), namespace.Labels.Get(config.LabelDataplaneMode))
		switch verdict := a.decide(keyOf(w), pod, annotations); {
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

// whyOutside says what keeps a pod out of the mesh. It is empty if the pod only lacks the label that asks for the mesh.
func (a *analyzer) whyOutside(w *reach.Workload) string {
	pod, exists := a.Pods.Fetch(a.ctx, keyOf(w))
	if !w.Pod || !exists {
		return ""
	}
	return simulate.WhyOutside(pod, a.decide(keyOf(w), pod, a.PodAnnotations[keyOf(w)]))
}

// enrolRemedy says how to bring some workloads into the mesh. It explains the first that a label would not bring in.
func (a *analyzer) enrolRemedy(workloads []*reach.Workload) string {
	for _, w := range workloads {
		if cause := a.whyOutside(w); cause != "" {
			return w.Group + " is left out because " + cause + "."
		}
	}
	return "Label the namespace, or the pod template, " + config.LabelDataplaneMode + "=ambient."
}

// dnsCapture reports the entries whose waypoint some pods miss, since they never learn an automatic address.
func (a *analyzer) dnsCapture() {
	var callers []string
	for _, w := range a.labelled[label{scope: krt.Everywhere}] {
		if w.Pod && w.Captured && !a.capturesDNS(w) {
			callers = append(callers, w.Group)
		}
	}
	if len(callers) == 0 {
		return
	}
	d := diag.New(diag.NeedsWaypoint, diag.Warning,
		"The calls of %s skip this entry's waypoint and its policies: their "+
			"DNS is not captured, so they never get the entry's automatic address.", diag.Some(callers)).
		WithRemedy("Turn DNS capture on, or list the host's addresses in spec.addresses.")
	for key, s := range a.Entries.Services.All(a.ctx) {
		ref := model.ServiceRef{Key: key, Entry: true}
		if cause, _ := a.Bindings.Missed(a.ctx, ref); len(s.Addresses) == 0 && cause == "" &&
			a.Bindings.ForService(a.ctx, ref).Bound() {
			a.add(kinds.ServiceEntry.ID(key), d)
		}
	}
}

func (a *analyzer) capturesDNS(w *reach.Workload) bool {
	if own, err := strconv.ParseBool(a.PodAnnotations[keyOf(w)][annotationDNS]); err == nil {
		return own
	}
	return a.CapturesDNS(keyOf(w))
}
