package reconcile

import (
	"fmt"

	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// Part names what was repaired, or could not be.
type Part string

// The parts of a pod's enrolment, and then those of the node.
const (
	PartSandbox    Part = "sandbox"
	PartRules      Part = "rules"
	PartProxy      Part = "proxy"
	PartAnnotation Part = "annotation"
	PartIstio      Part = "takeover"
	PartHost       Part = "host"
	PartPlugin     Part = "plugin"
)

// Reporter tells the operator what happened. Its methods must not block.
type Reporter interface {
	Repaired(pod *Pod, part Part, message string)
	Failed(pod *Pod, part Part, message string)
	// Notice points out something that the pod's owner asked for.
	Notice(pod *Pod, reason, message string)
}

// fail reports a failure once, however often it recurs.
func (r *Reconciler) fail(state *podState, want desired, part Part, err error) error {
	if problem := err.Error(); problem != state.problem {
		state.problem, state.failed = problem, part
		goal := "enrol"
		if want.verdict != enrol.Selected {
			goal = "release"
		} else if part == PartIstio {
			goal = "take over"
		}
		r.options.Reporter.Failed(want.Pod, part, fmt.Sprintf("Cannot %s the pod: %s.", goal, problem))
	}
	return err
}

func (r *Reconciler) clearProblem(state *podState, want desired) {
	if state.problem != "" && want.verdict == enrol.Selected {
		r.options.Reporter.Repaired(want.Pod, state.failed, "The pod is enrolled, after an earlier failure.")
	}
	state.problem, state.failed = "", ""
}

// notify tells the pod's owner, once, of an annotation that may not do what they think.
func (r *Reconciler) notify(state *podState, want desired) {
	var reason, message string
	switch {
	case want.verdict == enrol.OptedOut:
		reason, message = "MeshOptOut", fmt.Sprintf(
			"The pod is outside the mesh because %s. Istio would have enrolled it.",
			want.verdict)
	case want.verdict == enrol.Selected && want.ignored != "":
		reason, message = "MeshAnnotationIgnored", "Ignored "+want.ignored+"."
	}
	if message != "" && message != state.notice {
		r.options.Reporter.Notice(want.Pod, reason, message)
	}
	state.notice = message
}

// reportRefusal tells of a ztunnel that refuses a pod which another serves. During an upgrade, that one may be the
// only one that stays.
func (r *Reconciler) reportRefusal(state *podState, want desired) {
	refusal := r.ztunnels.Refusal(state.uid)
	if refusal != "" && refusal != state.refusal {
		r.options.Reporter.Failed(want.Pod, PartProxy,
			"One of the node's ztunnels serves the pod, but another does not: "+refusal+".")
	}
	state.refusal = refusal
}
