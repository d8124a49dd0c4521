package reconcile

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/mizzen-mesh/mizzen/cni/internal/capture"
	"github.com/mizzen-mesh/mizzen/cni/internal/podnetns"
)

// istioRules returns what Istio's agent left in the pod's namespace ns. Only one agent runs on a node, so a namespace
// that was found clean is not searched again, nor one that the plugin is only now announcing.
func (state *podState) istioRules(
	ns *podnetns.Handle, kernel *capture.Session, trig trigger,
) (capture.IstioRules, error) {
	if trig.cause == byPlugin || state.noIstioRules == ns.ID() {
		return nil, nil
	}
	rules, err := kernel.IstioRules()
	if err != nil {
		return nil, fmt.Errorf("look for Istio's rules: %w", err)
	}
	if len(rules) == 0 {
		state.noIstioRules = ns.ID()
	}
	return rules, nil
}

// removeIstioRules must be called only once the pod has our rules, or if it is leaving the mesh.
func removeIstioRules(want desired, rules capture.IstioRules) error {
	if len(rules) == 0 {
		return nil
	}
	if err := rules.Remove(); err != nil {
		return fmt.Errorf("%w; the pod needs a restart, and ztunnel serves it until then", err)
	}
	slog.Info("removed Istio's rules", "pod", want.Namespace+"/"+want.Name, "backends", rules.Backends())
	return nil
}

// keepServing gives ztunnel a pod outside the mesh whose rules still redirect to it.
func (r *Reconciler) keepServing(ctx context.Context, state *podState, want desired, ns *podnetns.Handle) error {
	if state.ns == nil {
		own, err := ns.Clone()
		if err != nil {
			return err
		}
		state.setNetns(own)
	}
	// A ztunnel that comes later gets it, and the reconcile is retried.
	_ = r.ztunnels.Add(ctx, want.identity(), state.ns)
	kernel, err := capture.Open(state.ns)
	if err != nil {
		return err
	}
	defer kernel.Close()
	return r.allowProbes(state, want, kernel)
}

// AdmitsAllProbes reports whether the node's table has every running pod that is annotated as captured. Until then
// some pod's probes may depend on the rule that Istio's agent left on the node.
func (r *Reconciler) AdmitsAllProbes() bool {
	admitted := r.options.Host.Pods()
	return !slices.ContainsFunc(r.options.Cache.all(), func(want desired) bool {
		return want.hasEnrolmentAnnotation() && want.running() && !slices.Contains(admitted, want.UID)
	})
}
