package enroll

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/mizzen-mesh/mizzen/cni/internal/netns"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/cni/internal/zds"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// Add answers the plugin's ADD. It returns nil once the pod may start, and waits until ctx ends for what it lacks.
func (r *Reconciler) Add(ctx context.Context, request protocol.Request) error {
	w, err := r.await(ctx, request)
	if err != nil {
		return err
	}
	box, unusable := r.describe(request)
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
			err = errors.Join(err, r.stop(ctx, rec))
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
	box, _ := r.describe(request)
	return r.withRecord(w.UID, func(rec *record) error {
		if rec.sandbox.id == request.Sandbox || rec.ns != nil && rec.ns.ID() == box.netns {
			return r.stop(ctx, rec)
		}
		r.queue.Add(w.UID) // Which also drops this record if the pod has just gone.
		return nil
	})
}

func (r *Reconciler) stop(ctx context.Context, rec *record) error {
	rec.sandbox, rec.stopped = sandbox{}, true
	return r.letGo(ctx, rec)
}

// await returns the request's pod once it is decided and, if it is a mesh pod, a ztunnel is there to take it.
func (r *Reconciler) await(ctx context.Context, request protocol.Request) (wanted, error) {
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

// describe gives the sandbox a path only if that leads to a namespace that we may enrol.
func (r *Reconciler) describe(request protocol.Request) (sandbox, error) {
	box := sandbox{id: request.Sandbox, ips: request.IPs}
	ns, path, err := r.openSandbox(request.Netns)
	if err != nil {
		return box, fmt.Errorf("open its network namespace: %w", err)
	}
	defer ns.Close()
	if ns.ID() == r.options.HostNetns {
		return box, fmt.Errorf("%s is the node's own network namespace", request.Netns)
	}
	box.path, box.netns = path, ns.ID()
	return box, nil
}

func (r *Reconciler) openSandbox(onNode string) (*netns.Handle, string, error) {
	path := filepath.Join(r.options.HostRoot, filepath.Join("/", onNode))
	ns, err := netns.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Charts mount the runtime's folder of namespaces here, whatever its path on the node.
		usual := filepath.Join(r.options.HostRoot, "var/run/netns", filepath.Base(path))
		if ns, err := netns.Open(usual); err == nil {
			return ns, usual, nil
		}
	}
	return ns, path, err
}
