package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/cni/internal/capture"
	"github.com/mizzen-mesh/mizzen/cni/internal/zds"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// enrol gives a pod of the mesh its probes, then its rules, then its proxy.
func (r *Reconciler) enrol(ctx context.Context, rec *record, w wanted, v visit) error {
	// A pod that is new since start-up, and is selected from the first, should arrive through the plugin.
	if rec.verdict == "" && r.audited.Load() || w.annotation() == enrol.Enabled {
		rec.expected = true
	}
	if rec.ns == nil && len(w.ips) == 0 && rec.sandbox.path == "" && v.cause == byWatch {
		return nil // Its ADD is still to come.
	}
	arrived, err := r.locate(ctx, rec, v)
	if err != nil {
		r.keep(rec, w)
		return r.fail(rec, w, PartSandbox, err)
	}
	if rec.ns == nil {
		return r.withoutSandbox(rec, w, v)
	}
	kernel, err := capture.Open(rec.ns)
	if err != nil {
		r.keep(rec, w)
		return r.fail(rec, w, PartRules, err)
	}
	defer kernel.Close()

	// Probes go first, so that none is captured. Without them the pod is still safely in the mesh.
	probeErr := r.admitProbes(rec, w, kernel)
	istio, istioErr := rec.istioRules(rec.ns, kernel, v)
	if err := r.applyRules(rec, w, v, kernel, arrived, len(istio) > 0); err != nil {
		return r.quarantine(rec, w, PartRules, err)
	}
	// With both sets of rules the pod is as safely in the mesh. It only could not leave.
	istioErr = errors.Join(istioErr, removeIstioRules(w, istio))
	switch err := r.addProxy(ctx, rec, w, v, kernel); {
	case errors.Is(err, zds.ErrNoZtunnel):
		// The rules refuse its traffic meanwhile, and a ztunnel's arrival brings us back here.
		r.annotator.report(w.UID, redirection(rec.served && !rec.blocked))
		// No ztunnel can be there yet during the first audit.
		if !rec.served && v.cause == byAudit && r.audited.Load() {
			_ = r.fail(rec, w, PartProxy, err)
		}
		return errors.Join(probeErr, istioErr, errIf(v.cause == byPlugin, err))
	case err != nil:
		rec.served = false
		return r.quarantine(rec, w, PartProxy, err)
	}
	if err := kernel.Unblock(); err != nil {
		return r.fail(rec, w, PartRules, err)
	}
	if !rec.served {
		slog.Info("enrolled", "pod", w.Namespace+"/"+w.Name)
	}
	rec.served, rec.blocked = true, false
	r.annotator.report(w.UID, enrol.Enabled)
	if probeErr != nil {
		return r.fail(rec, w, PartHost, probeErr)
	}
	if istioErr != nil {
		return r.fail(rec, w, PartIstio, istioErr)
	}
	r.reportRefusal(rec, w)
	r.clearProblem(rec, w)
	return nil
}

func redirection(served bool) enrol.Redirection {
	if served {
		return enrol.Enabled
	}
	return enrol.Pending
}

// withoutSandbox deals with a pod that has no namespace. Usually one is being made or has just been taken down, so only
// an audit concludes anything.
func (r *Reconciler) withoutSandbox(rec *record, w wanted, v visit) error {
	if v.cause == byPlugin {
		return errNoSandbox
	}
	r.keep(rec, w)
	if v.cause == byAudit && !w.terminating && (len(w.ips) > 0 || w.marked()) {
		r.annotator.report(w.UID, enrol.Pending)
		if len(w.ips) > 0 && !rec.stopped {
			_ = r.fail(rec, w, PartSandbox, errNoSandbox) // The next audit or event looks again.
		}
	}
	return nil
}

// admitProbes takes only addresses that the network gave the pod and that the pod really has. Its status can be empty
// or stale, and a pod may give itself any address.
func (r *Reconciler) admitProbes(rec *record, w wanted, kernel *capture.Session) error {
	present, err := kernel.Addresses()
	if err != nil {
		return err
	}
	given := slices.Concat(w.ips, rec.sandbox.ips, r.options.Host.Addresses(rec.uid))
	return r.options.Host.Set(rec.uid, slices.DeleteFunc(present, func(ip netip.Addr) bool {
		return !slices.Contains(given, ip) || ip.Is6() && !w.capture.IPv6
	}))
}

func (r *Reconciler) applyRules(rec *record, w wanted, v visit, kernel *capture.Session, arrived, fromIstio bool) error {
	condition, err := kernel.Inspect(w.capture)
	if err != nil {
		return err
	}
	if arrived && (condition != capture.Absent || fromIstio) && w.annotation() == enrol.Enabled {
		rec.served = true // By an earlier agent.
	}
	if condition != capture.Intact {
		if err := kernel.Apply(w.capture); err != nil {
			return err
		}
	}
	switch {
	case v.cause == byPlugin || fromIstio || !rec.expected || rec.failed == PartRules || condition == capture.Intact || condition == capture.Outdated:
	case arrived && condition == capture.Absent:
		rec.problem = "" // This says it all.
		r.options.Reporter.Repaired(w.Pod, PartSandbox, "The pod's sandbox had no capture rules, as when it is started without the CNI plugin. It is captured now.")
	default:
		r.options.Reporter.Repaired(w.Pod, PartRules, fmt.Sprintf("The pod's capture rules were %s, and have been written again.", condition))
	}
	rec.expected = true
	return nil
}

func (w wanted) identity() zds.Pod {
	return zds.Pod{UID: w.UID, Namespace: w.Namespace, Name: w.Name, ServiceAccount: w.serviceAccount}
}

func (r *Reconciler) addProxy(ctx context.Context, rec *record, w wanted, v visit, kernel *capture.Session) error {
	pod := w.identity()
	if err := r.ztunnels.Add(ctx, pod, rec.ns); err != nil || v.cause != byAudit {
		return err
	}
	// A kernel that cannot list sockets leaves us with ztunnel's word.
	if listening, unknown := kernel.Listening(); unknown == nil && !listening {
		if err := r.ztunnels.Restart(ctx, pod, rec.ns); err != nil {
			return err
		}
		r.options.Reporter.Repaired(w.Pod, PartProxy, "ztunnel was not listening in the pod, and has started its proxy again.")
	}
	return nil
}

// quarantine is for a pod that belongs in the mesh and cannot be put there.
func (r *Reconciler) quarantine(rec *record, w wanted, part Part, cause error) error {
	r.annotator.report(w.UID, enrol.Pending)
	r.keep(rec, w)
	kernel, err := capture.Open(rec.ns)
	if err == nil {
		defer kernel.Close()
		err = kernel.Block()
	}
	if rec.blocked = err == nil; !rec.blocked {
		return r.fail(rec, w, part, fmt.Errorf("%w; its traffic could not be blocked either: %w", cause, err))
	}
	return r.fail(rec, w, part, fmt.Errorf("%w; its traffic is blocked", cause))
}
