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

// enrol puts a pod in the mesh. It lets kubelet's probes bypass ztunnel, writes the redirection rules in the pod's
// namespace, and sends that namespace to ztunnel, in that order.
func (r *Reconciler) enrol(ctx context.Context, state *podState, want desired, trig trigger) error {
	// A pod that is new since start-up, and is selected from the first, should arrive through the plugin.
	if state.verdict == "" && r.audited.Load() || want.annotation() == enrol.Enabled && !state.released {
		state.rulesExpected = true
	}
	if state.ns == nil && len(want.ips) == 0 && state.sandbox.path == "" && trig.cause == byWatch {
		return nil // Its ADD is still to come.
	}
	newNetns, err := r.refreshNetns(ctx, state, trig)
	if err != nil {
		r.keepProxy(state, want)
		return r.fail(state, want, PartSandbox, err)
	}
	if state.ns == nil {
		return r.withoutSandbox(state, want, trig)
	}
	kernel, err := capture.Open(state.ns)
	if err != nil {
		r.keepProxy(state, want)
		return r.fail(state, want, PartRules, err)
	}
	defer kernel.Close()

	// Probes go first, so that none is captured. Without them the pod is still safely in the mesh.
	probeErr := r.allowProbes(state, want, kernel)
	istio, istioErr := state.istioRules(state.ns, kernel, trig)
	if err := r.applyRules(state, want, trig, kernel, newNetns, len(istio) > 0); err != nil {
		return r.quarantine(state, want, PartRules, err)
	}
	// If Istio's rules cannot be removed, the pod is still safely in the mesh. It only cannot leave it.
	istioErr = errors.Join(istioErr, removeIstioRules(want, istio))
	switch err := r.addProxy(ctx, state, want, trig, kernel); {
	case errors.Is(err, zds.ErrNoZtunnel):
		// The rules refuse its traffic meanwhile, and a ztunnel's arrival brings us back here.
		r.annotator.report(want.UID, redirection(state.served && !state.blocked))
		// No ztunnel can be there yet during the first audit.
		if !state.served && trig.cause == byAudit && r.audited.Load() {
			_ = r.fail(state, want, PartProxy, err)
		}
		return errors.Join(probeErr, istioErr, errIf(trig.cause == byPlugin, err))
	case err != nil:
		state.served = false
		return r.quarantine(state, want, PartProxy, err)
	}
	if err := kernel.Unblock(); err != nil {
		return r.fail(state, want, PartRules, err)
	}
	if !state.served {
		slog.Info("enrolled", "pod", want.Namespace+"/"+want.Name)
	}
	state.served, state.blocked = true, false
	r.annotator.report(want.UID, enrol.Enabled)
	if probeErr != nil {
		return r.fail(state, want, PartHost, probeErr)
	}
	if istioErr != nil {
		return r.fail(state, want, PartIstio, istioErr)
	}
	r.reportRefusal(state, want)
	r.clearProblem(state, want)
	return nil
}

func redirection(served bool) enrol.Redirection {
	if served {
		return enrol.Enabled
	}
	return enrol.Pending
}

// withoutSandbox deals with a pod that has no namespace. Usually one is being made or has just been taken down, so only
// an audit treats that as a failure.
func (r *Reconciler) withoutSandbox(state *podState, want desired, trig trigger) error {
	if trig.cause == byPlugin {
		return errNoSandbox
	}
	r.keepProxy(state, want)
	if trig.cause == byAudit && !want.terminating && (len(want.ips) > 0 || want.hasEnrolmentAnnotation()) {
		r.annotator.report(want.UID, enrol.Pending)
		if len(want.ips) > 0 && !state.stopped {
			_ = r.fail(state, want, PartSandbox, errNoSandbox) // The next audit or event looks again.
		}
	}
	return nil
}

// allowProbes adds the pod's addresses to the node's table, so that kubelet's probes bypass ztunnel. It takes only
// addresses that the network gave the pod and that the pod really has. Its status can be empty or stale, and a pod may
// give itself any address.
func (r *Reconciler) allowProbes(state *podState, want desired, kernel *capture.Session) error {
	present, err := kernel.Addresses()
	if err != nil {
		return err
	}
	given := slices.Concat(want.ips, state.sandbox.ips, r.options.Host.Addresses(state.uid))
	return r.options.Host.Set(state.uid, slices.DeleteFunc(present, func(ip netip.Addr) bool {
		return !slices.Contains(given, ip) || ip.Is6() && !want.capture.IPv6
	}))
}

func (r *Reconciler) applyRules(
	state *podState, want desired, trig trigger, kernel *capture.Session, newNetns, fromIstio bool,
) error {
	condition, err := kernel.Inspect(want.capture)
	if err != nil {
		return err
	}
	if newNetns && (condition != capture.Absent || fromIstio) && want.annotation() == enrol.Enabled {
		state.served = true // By an earlier agent.
	}
	if condition != capture.Intact {
		if err := kernel.Apply(want.capture); err != nil {
			return err
		}
	}
	switch {
	case trig.cause == byPlugin || fromIstio || !state.rulesExpected || state.failed == PartRules ||
		condition == capture.Intact || condition == capture.Outdated:
	case newNetns && condition == capture.Absent:
		state.problem = "" // The report below replaces it.
		r.options.Reporter.Repaired(want.Pod, PartSandbox,
			"The pod had no capture rules, probably because it started without the CNI plugin. Its traffic now goes "+
				"through ztunnel.")
	default:
		r.options.Reporter.Repaired(want.Pod, PartRules,
			fmt.Sprintf("The pod's capture rules were %s, and have been written again.", condition))
	}
	state.rulesExpected, state.released = true, false
	return nil
}

func (want desired) identity() zds.Pod {
	return zds.Pod{UID: want.UID, Namespace: want.Namespace, Name: want.Name, ServiceAccount: want.serviceAccount}
}

func (r *Reconciler) addProxy(
	ctx context.Context, state *podState, want desired, trig trigger, kernel *capture.Session,
) error {
	pod := want.identity()
	if err := r.ztunnels.Add(ctx, pod, state.ns); err != nil || trig.cause != byAudit {
		return err
	}
	// If the kernel cannot list sockets, we trust ztunnel's ACK.
	if listening, unknown := kernel.Listening(); unknown == nil && !listening {
		if err := r.ztunnels.Restart(ctx, pod, state.ns); err != nil {
			return err
		}
		r.options.Reporter.Repaired(want.Pod, PartProxy,
			"ztunnel was not listening in the pod, so the agent had it start the pod's proxy again.")
	}
	return nil
}

// quarantine blocks the traffic of a pod that belongs in the mesh and cannot be put there.
func (r *Reconciler) quarantine(state *podState, want desired, part Part, cause error) error {
	r.annotator.report(want.UID, enrol.Pending)
	r.keepProxy(state, want)
	kernel, err := capture.Open(state.ns)
	if err == nil {
		defer kernel.Close()
		err = kernel.Block()
	}
	state.blocked = err == nil
	if !state.blocked {
		return r.fail(state, want, part, fmt.Errorf("%w; its traffic could not be blocked either: %w", cause, err))
	}
	return r.fail(state, want, part, fmt.Errorf("%w; its traffic is blocked", cause))
}
