package simulate

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// Enrolment returns the node agent's rule as a function of a pod and its annotations.
func (w *World) Enrolment() func(model.Key, *model.Pod, map[string]string) enrol.Verdict {
	return w.enrolment().decide
}

// WhyOutside explains the rule's verdict on a pod that is outside the mesh, as a clause that follows "because". It is
// empty if the pod only lacks the label that asks for the mesh.
func WhyOutside(pod *model.Pod, verdict enrol.Verdict) string {
	switch {
	case verdict == enrol.NotSelected && pod.Labels.Get(config.LabelDataplaneMode) == "none":
		return "its pod template has the label " + config.LabelDataplaneMode + "=none, which overrides the namespace's"
	case verdict == enrol.NotSelected || verdict == enrol.Undecided:
		return ""
	case verdict == enrol.Selected:
		return "the node agent has not enrolled it; istioctl x check says why"
	}
	return string(verdict)
}
