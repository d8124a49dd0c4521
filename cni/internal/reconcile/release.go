package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/mizzen-mesh/mizzen/cni/internal/capture"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// release takes from a pod outside the mesh whatever it has of ours. The proxy stays until the rules have gone.
func (r *Reconciler) release(ctx context.Context, rec *record, w wanted, v visit) error {
	enrolled := rec.ns != nil || w.marked() || rec.verdict == enrol.Selected
	if enrolled || rec.problem != "" || v.cause == byAudit {
		if part, err := r.removeRules(ctx, rec, w, v, enrolled); err != nil {
			r.keep(rec, w)
			return r.fail(rec, w, part, err)
		}
		if err := r.letGo(ctx, rec); err != nil {
			return r.fail(rec, w, PartHost, err)
		}
	}
	rec.expected = false
	r.annotator.report(w.UID, enrol.Absent)
	r.clearProblem(rec, w)
	return nil
}

func (r *Reconciler) removeRules(ctx context.Context, rec *record, w wanted, v visit, enrolled bool) (Part, error) {
	// Any other namespace that its processes are seen in is another pod's.
	if w.HostNetwork {
		return "", nil
	}
	ns := rec.ns
	if ns == nil || !ns.Reachable() {
		found, err := r.find(rec, v)
		if err != nil {
			return PartRules, err
		}
		if found != nil {
			defer found.Close()
			ns = found
		}
	}
	if ns == nil {
		// It may be running, unseen, with rules that would outlast its proxy.
		return PartSandbox, errIf(w.marked() && w.running() && !rec.stopped, fmt.Errorf("%w, so it needs a restart", errNoSandbox))
	}
	kernel, err := capture.Open(ns)
	if err != nil {
		return PartRules, err
	}
	defer kernel.Close()
	istio, err := rec.istioRules(ns, kernel, v)
	if err != nil {
		return PartIstio, err
	}
	if err := removeIstioRules(w, istio); err != nil {
		return PartIstio, errors.Join(err, r.keepServing(ctx, rec, w, ns))
	}
	// The routes are not recognisably ours, so they go only from a pod that had rules or that we enrolled.
	if captured, blocked, err := kernel.Tables(); err != nil || !captured && !blocked && len(istio) == 0 && rec.ns == nil {
		return PartRules, err
	}
	if err := kernel.Remove(); err != nil {
		return PartRules, err
	}
	slog.Info("released", "pod", w.Namespace+"/"+w.Name, "because", w.verdict)
	if !enrolled {
		r.options.Reporter.Repaired(w.Pod, PartRules, "The pod is outside the mesh but had capture rules, which have been removed.")
	}
	return "", nil
}
