package reconcile

import (
	"context"
	"errors"

	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/cni/internal/zds"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// Add answers the plugin's ADD. It returns nil once the pod may start, and waits until ctx ends for what it lacks.
func (r *Reconciler) Add(ctx context.Context, request protocol.Request) error {
	w, err := r.awaitVerdict(ctx, request)
	if err != nil {
		return err
	}
	box, unusable := r.sandboxOf(request)
	return r.withRecord(w.UID, func(rec *record) error {
		// Any change from here on is reconciled after us, and finds the sandbox even before it has a process.
		rec.sandbox, rec.stopped = box, false
		if now, exists := r.options.Cache.get(w.UID); exists && r.override(now).verdict != enrol.Selected && now.verdict != enrol.Undecided {
			return nil
		}
		err := r.step(ctx, rec, visit{cause: byPlugin})
		if err == nil {
			return nil
		}
		if unusable != nil && errors.Is(err, errNoSandbox) {
			err = r.fail(rec, w, PartSandbox, unusable)
		}
		// The runtime discards the sandbox, and may not tell us.
		if !rec.forgotten {
			r.annotator.report(rec.uid, enrol.Pending)
			err = errors.Join(err, r.dropSandbox(ctx, rec))
		}
		return err
	})
}

// Del answers the plugin's DEL, which may come late, twice, or for a sandbox that we never saw.
func (r *Reconciler) Del(ctx context.Context, request protocol.Request) error {
	w, found := r.options.Cache.match(request)
	if !found {
		return nil // Its deletion has done the work.
	}
	box, _ := r.sandboxOf(request)
	return r.withRecord(w.UID, func(rec *record) error {
		if rec.sandbox.id == request.Sandbox || rec.ns != nil && rec.ns.ID() == box.netns {
			return r.dropSandbox(ctx, rec)
		}
		r.queue.Add(w.UID) // Which also drops this record if the pod has just gone.
		return nil
	})
}

func (r *Reconciler) dropSandbox(ctx context.Context, rec *record) error {
	rec.sandbox, rec.stopped = sandbox{}, true
	return r.letGo(ctx, rec)
}

// awaitVerdict returns the request's pod once it is decided and, if it is a mesh pod, a ztunnel is there to take it.
func (r *Reconciler) awaitVerdict(ctx context.Context, request protocol.Request) (wanted, error) {
	for {
		changed := r.nextChange()
		w, found := r.options.Cache.match(request)
		var obstacle error
		switch w = r.override(w); {
		case !found:
			obstacle = errors.New("the node agent has not seen it; it may have been deleted, or the API server may be unreachable")
		case w.verdict == enrol.Undecided:
			obstacle = errors.New(string(w.verdict))
		case w.verdict == enrol.Selected && r.ztunnels.Connected() == 0:
			obstacle = zds.ErrNoZtunnel
		default:
			return w, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return w, obstacle
		}
	}
}
