package reconcile

import (
	"context"
	"errors"

	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/cni/internal/zds"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// Add answers the plugin's ADD. It returns nil once the pod may start, and waits until ctx ends for the pod to reach
// the cache and for a ztunnel to connect.
func (r *Reconciler) Add(ctx context.Context, request protocol.Request) error {
	want, err := r.awaitVerdict(ctx, request)
	if err != nil {
		return err
	}
	sb, sandboxErr := r.sandboxOf(request)
	return r.withPodState(want.UID, func(state *podState) error {
		// Any change from here on is reconciled after us, and finds the sandbox even before it has a process.
		state.sandbox, state.stopped = sb, false
		if now, exists := r.options.Cache.get(want.UID); exists && r.override(now).verdict != enrol.Selected &&
			now.verdict != enrol.Undecided {
			return nil
		}
		err := r.reconcilePod(ctx, state, trigger{cause: byPlugin})
		if err == nil {
			return nil
		}
		if sandboxErr != nil && errors.Is(err, errNoSandbox) {
			err = r.fail(state, want, PartSandbox, sandboxErr)
		}
		// The runtime discards the sandbox, and may not tell us.
		if !state.forgotten {
			r.annotator.report(state.uid, enrol.Pending)
			err = errors.Join(err, r.dropSandbox(ctx, state))
		}
		return err
	})
}

// Del answers the plugin's DEL, which may come late, twice, or for a sandbox that we never saw.
func (r *Reconciler) Del(ctx context.Context, request protocol.Request) error {
	want, found := r.options.Cache.match(request)
	if !found {
		return nil // Its deletion has done the work.
	}
	sb, _ := r.sandboxOf(request)
	return r.withPodState(want.UID, func(state *podState) error {
		if state.sandbox.id == request.Sandbox || state.ns != nil && state.ns.ID() == sb.netns {
			return r.dropSandbox(ctx, state)
		}
		r.queue.Add(want.UID) // Which also drops this state if the pod has just gone.
		return nil
	})
}

func (r *Reconciler) dropSandbox(ctx context.Context, state *podState) error {
	state.sandbox, state.stopped = sandbox{}, true
	return r.dropProxyAndProbes(ctx, state)
}

// awaitVerdict returns the request's pod once it is decided and, if it is a mesh pod, a ztunnel is there to take it.
func (r *Reconciler) awaitVerdict(ctx context.Context, request protocol.Request) (desired, error) {
	for {
		changed := r.nextChange()
		want, found := r.options.Cache.match(request)
		var blocker error
		want = r.override(want)
		switch {
		case !found:
			blocker = errors.New(
				"the node agent has not seen the pod; the pod may have been deleted, or the API server may be " +
					"unreachable")
		case want.verdict == enrol.Undecided:
			blocker = errors.New(string(want.verdict))
		case want.verdict == enrol.Selected && r.ztunnels.Connected() == 0:
			blocker = zds.ErrNoZtunnel
		default:
			return want, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return want, blocker
		}
	}
}
