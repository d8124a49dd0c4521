package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/mizzen-mesh/mizzen/cni/internal/capture"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// release removes our rules, proxy and annotation from a pod that is outside the mesh. The proxy stays until the rules
// have gone.
func (r *Reconciler) release(ctx context.Context, state *podState, want desired, trig trigger) error {
	enrolled := state.ns != nil || want.hasEnrolmentAnnotation() || state.verdict == enrol.Selected
	if enrolled || state.problem != "" || trig.cause == byAudit {
		if part, err := r.removeRules(ctx, state, want, trig, enrolled); err != nil {
			r.keepProxy(state, want)
			return r.fail(state, want, part, err)
		}
		if err := r.dropProxyAndProbes(ctx, state); err != nil {
			return r.fail(state, want, PartHost, err)
		}
	}
	state.rulesExpected, state.released = false, true
	r.annotator.report(want.UID, enrol.Absent)
	r.clearProblem(state, want)
	return nil
}

func (r *Reconciler) removeRules(
	ctx context.Context, state *podState, want desired, trig trigger, enrolled bool,
) (Part, error) {
	// Any other namespace that its processes are seen in is another pod's.
	if want.HostNetwork {
		return "", nil
	}
	ns := state.ns
	if ns == nil || !ns.Reachable() {
		found, err := r.findNetns(state, trig)
		if err != nil {
			return PartRules, err
		}
		if found != nil {
			defer found.Close()
			ns = found
		}
	}
	if ns == nil {
		// It may be running, unseen, with rules that would stay after its proxy has gone.
		return PartSandbox, errIf(want.hasEnrolmentAnnotation() && want.running() && !state.stopped,
			fmt.Errorf("%w, so the pod needs a restart", errNoSandbox))
	}
	kernel, err := capture.Open(ns)
	if err != nil {
		return PartRules, err
	}
	defer kernel.Close()
	istio, err := state.istioRules(ns, kernel, trig)
	if err != nil {
		return PartIstio, err
	}
	if err := removeIstioRules(want, istio); err != nil {
		return PartIstio, errors.Join(err, r.keepServing(ctx, state, want, ns))
	}
	// The routes are not recognisably ours, so they go only from a pod that had rules or that we enrolled.
	if captured, blocked, err := kernel.Tables(); err != nil ||
		!captured && !blocked && len(istio) == 0 && state.ns == nil {
		return PartRules, err
	}
	if err := kernel.Remove(); err != nil {
		return PartRules, err
	}
	slog.Info("released", "pod", want.Namespace+"/"+want.Name, "because", want.verdict)
	if !enrolled {
		r.options.Reporter.Repaired(want.Pod, PartRules,
			"The pod is outside the mesh but had capture rules, which have been removed.")
	}
	return "", nil
}
