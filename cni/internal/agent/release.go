package agent

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/mizzen-mesh/mizzen/cni/internal/nodefile"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/cni/internal/reconcile"
)

// shutdownTimeout keeps an uninstall within the pod's usual grace period of 30 s.
const shutdownTimeout = 20 * time.Second

// drain takes the node through the rest of the release's phases. It reports false if ctx ended first.
func (a *agent) drain(ctx context.Context) bool {
	for _, next := range []reconcile.Phase{reconcile.DrainOutbound, reconcile.Released} {
		if a.reconciler.HasAnnotatedPods() && !sleep(ctx, a.settings.releaseDrain/2) {
			return false
		}
		a.reconciler.Release(next)
		a.reconciler.Audit(ctx)
	}
	return true
}

// runRelease holds the agent unready while anything of ours is left on the node.
func (a *agent) runRelease(ctx context.Context) {
	_ = a.installer.Remove() // New pods need not wait for the drain. A failure is reported below.
	if !a.drain(ctx) {
		return
	}
	for {
		err := a.finishRelease()
		a.readiness.set(stageRelease, err)
		a.released.Store(err == nil)
		pause := hostAuditInterval
		if err != nil {
			pause = 200 * time.Millisecond
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// finishRelease removes the plugin, and returns nil if the reconciler has released every pod too.
func (a *agent) finishRelease() error {
	if err := a.installer.Remove(); err != nil {
		return fmt.Errorf("remove the CNI plugin: %w", err)
	}
	if err := nodefile.Remove(filepath.Join(a.settings.runDir, protocol.CredentialsName)); err != nil {
		return err
	}
	if left := a.reconciler.Unreleased(); len(left) > 0 {
		return fmt.Errorf("%w: %d pods are not released yet, such as %s", errStarting, len(left), left[0])
	}
	if len(a.host.Pods()) > 0 {
		return fmt.Errorf("%w: the node's table still has addresses", errStarting)
	}
	if err := a.removeIstioRule(); err != nil {
		return err
	}
	_, err := a.host.Audit()
	return err
}

// shutDown releases the node if no agent will follow this one. Otherwise it leaves everything, so that mesh pods keep
// their capture and new ones wait. It calls startReconciler in case start-up did not get that far.
func (a *agent) shutDown(startReconciler func()) error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	proof := a.cluster.proofOfUninstall(ctx)
	if proof == "" {
		slog.Info("stopping, and leaving the plugin and all rules for the next agent")
		return nil
	}
	slog.Info("stopping permanently: taking every pod out of the mesh and removing the plugin", "because", proof)
	a.reconciler.Release(reconcile.Released)
	a.reconciler.Audit(ctx)
	startReconciler()
	for {
		err := a.finishRelease()
		if err == nil {
			return nodefile.Remove(filepath.Join(a.settings.runDir, protocol.SocketName))
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("release the node: %w", err)
		}
	}
}
