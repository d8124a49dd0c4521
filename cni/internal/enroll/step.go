package enroll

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

var errNoSandbox = errors.New("its network namespace cannot be found")

// step reconciles one pod, whose record is locked. An error asks for a retry.
func (r *Reconciler) step(ctx context.Context, rec *record, v visit) error {
	w, exists := r.options.Cache.get(rec.uid)
	if !exists {
		// The rules stay. If the pod was deleted by force and still runs, they keep it from running unprotected.
		if err := r.letGo(ctx, rec); err != nil {
			return err
		}
		r.forget(rec)
		return errIf(v.cause == byPlugin, errors.New("the pod has been deleted"))
	}
	w = r.override(w)
	r.notify(rec, w)
	var err error
	switch w.verdict {
	case enrol.Undecided:
		r.keep(rec, w)
		return errIf(v.cause == byPlugin, errors.New(string(w.verdict)))
	case enrol.Selected:
		err = r.enrol(ctx, rec, w, v)
	default:
		err = r.release(ctx, rec, w, v)
	}
	rec.verdict = w.verdict
	return err
}

func errIf(condition bool, err error) error {
	if condition {
		return err
	}
	return nil
}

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
		return r.awaitSandbox(rec, w, v)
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
	r.recover(rec, w)
	return nil
}

func redirection(served bool) enrol.Redirection {
	if served {
		return enrol.Enabled
	}
	return enrol.Pending
}

// locate brings rec.ns up to date, and reports whether it is a namespace that we did not hold before.
func (r *Reconciler) locate(ctx context.Context, rec *record, v visit) (arrived bool, err error) {
	if v.cause == byWatch && rec.ns != nil && rec.ns.Reachable() {
		return false, nil
	}
	ns, err := r.find(rec, v)
	switch {
	case err != nil:
		return false, err
	case ns != nil && rec.ns != nil && ns.ID() == rec.ns.ID():
		ns.Close()
		return false, nil
	case rec.ns != nil:
		err = r.letGo(ctx, rec)
	}
	if ns != nil {
		rec.hold(ns)
		rec.stopped = false
	}
	return ns != nil, err
}

// awaitSandbox deals with a pod that has no namespace. Usually one is being made or has just been taken down, so only
// an audit concludes anything.
func (r *Reconciler) awaitSandbox(rec *record, w wanted, v visit) error {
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

// keep spares the proxy of a pod that an earlier agent enrolled and that we cannot hand over yet.
func (r *Reconciler) keep(rec *record, w wanted) {
	if w.marked() && !rec.lost {
		r.ztunnels.Keep(rec.uid)
	}
}

// admitProbes takes only addresses that the network gave the pod and that the pod really has. Its status can be empty
// or stale, and a pod may give itself any address.
func (r *Reconciler) admitProbes(rec *record, w wanted, kernel *capture.Pod) error {
	present, err := kernel.Addresses()
	if err != nil {
		return err
	}
	given := slices.Concat(w.ips, rec.sandbox.ips, r.options.Host.Addresses(rec.uid))
	return r.options.Host.Set(rec.uid, slices.DeleteFunc(present, func(ip netip.Addr) bool {
		return !slices.Contains(given, ip) || ip.Is6() && !w.capture.IPv6
	}))
}

func (r *Reconciler) applyRules(rec *record, w wanted, v visit, kernel *capture.Pod, arrived, fromIstio bool) error {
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

// reportRefusal tells of a ztunnel that refuses a pod which another serves. During an upgrade, that one may be the
// only one that stays.
func (r *Reconciler) reportRefusal(rec *record, w wanted) {
	refusal := r.ztunnels.Refusal(rec.uid)
	if refusal != "" && refusal != rec.refusal {
		r.options.Reporter.Failed(w.Pod, PartProxy, "One of the node's ztunnels serves the pod, but another will not: "+refusal+".")
	}
	rec.refusal = refusal
}

func (r *Reconciler) addProxy(ctx context.Context, rec *record, w wanted, v visit, kernel *capture.Pod) error {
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
	r.recover(rec, w)
	return nil
}

func (r *Reconciler) removeRules(ctx context.Context, rec *record, w wanted, v visit, enrolled bool) (Part, error) {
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

// letGo gives up all that we hold for the pod outside its own namespace.
func (r *Reconciler) letGo(ctx context.Context, rec *record) error {
	r.ztunnels.Remove(ctx, rec.uid)
	rec.hold(nil)
	rec.lost = true
	return r.options.Host.Set(rec.uid, nil)
}

// fail reports a failure once, however often it recurs.
func (r *Reconciler) fail(rec *record, w wanted, part Part, err error) error {
	if problem := err.Error(); problem != rec.problem {
		rec.problem, rec.failed = problem, part
		goal := "enrol"
		if w.verdict != enrol.Selected {
			goal = "release"
		} else if part == PartIstio {
			goal = "take over"
		}
		r.options.Reporter.Failed(w.Pod, part, fmt.Sprintf("Cannot %s the pod: %s.", goal, problem))
	}
	return err
}

func (r *Reconciler) recover(rec *record, w wanted) {
	if rec.problem != "" && w.verdict == enrol.Selected {
		r.options.Reporter.Repaired(w.Pod, rec.failed, "The pod is enrolled, after an earlier failure.")
	}
	rec.problem, rec.failed = "", ""
}

// notify tells the pod's owner, once, of an annotation that may not do what they think.
func (r *Reconciler) notify(rec *record, w wanted) {
	var reason, message string
	switch {
	case w.verdict == enrol.OptedOut:
		reason, message = "MeshOptOut", fmt.Sprintf("The pod is outside the mesh because %s, which Istio would ignore.", w.verdict)
	case w.verdict == enrol.Selected && w.ignored != "":
		reason, message = "MeshAnnotationIgnored", "Ignored "+w.ignored+"."
	}
	if message != "" && message != rec.notice {
		r.options.Reporter.Notice(w.Pod, reason, message)
	}
	rec.notice = message
}
