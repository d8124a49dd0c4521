package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mizzen-mesh/mizzen/cni/internal/conflist"
	"github.com/mizzen-mesh/mizzen/cni/internal/enroll"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
)

const (
	credentialsCheck = 10 * time.Second
	// leaveLimit keeps an uninstall within the pod's usual grace period of 30 s.
	leaveLimit = 20 * time.Second
)

// keepInstalled calls installed whenever the plugin is found in place.
func (a *agent) keepInstalled(ctx context.Context, installed func()) {
	a.readiness.set(stagePlugin, errStarting)
	var credentials sync.WaitGroup
	defer credentials.Wait()
	credentials.Go(func() { a.keepCredentials(ctx) })
	first := true
	a.installer.Watch(ctx, func(round conflist.Round) {
		if a.readiness.set(stagePlugin, round.Err) {
			a.reporter.Failed(nil, enroll.PartPlugin, fmt.Sprintf("Cannot install the CNI plugin: %v.", round.Err))
		}
		switch paths := strings.Join(round.Written, " and "); {
		case paths != "" && first:
			slog.Info("installed the CNI plugin", "wrote", paths)
		case paths != "":
			a.reporter.Repaired(nil, enroll.PartPlugin, "The CNI plugin or its network had been changed. Wrote "+paths+".")
		}
		if round.Err == nil {
			first = false
			installed()
		}
		// Pods may have started while the plugin was out of the chain.
		if round.Disturbed || len(round.Written) > 0 {
			select {
			case a.auditNow <- struct{}{}:
			default:
			}
		}
	})
}

// keepCredentials keeps the plugin's token fresh. Without it the plugin still fails closed, so a failure is no more
// than a warning.
func (a *agent) keepCredentials(ctx context.Context) {
	var lastFailure string
	for {
		if err := a.writeCredentials(ctx); err == nil {
			lastFailure = ""
		} else if ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			slog.Warn("cannot renew the plugin's credentials; if they lapse, every new pod waits while the agent is down", "cause", err)
		}
		if !sleep(ctx, credentialsCheck) {
			return
		}
	}
}

func (a *agent) writeCredentials(ctx context.Context) error {
	credentials, err := a.cluster.pluginCredentials(ctx)
	if err != nil {
		return err
	}
	contents, err := json.Marshal(credentials)
	if err != nil {
		return err
	}
	path := filepath.Join(a.settings.runDir, protocol.CredentialsName)
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, contents) {
		return nil
	}
	return conflist.WriteFile(path, contents, 0o600)
}

// keepReleased holds the agent unready while anything of ours is left on the node.
func (a *agent) keepReleased(ctx context.Context) {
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
	if err := conflist.RemoveFile(filepath.Join(a.settings.runDir, protocol.CredentialsName)); err != nil {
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

// leave releases the node if no agent will follow this one. Otherwise it leaves everything, so that mesh pods keep
// their capture and new ones wait. follow starts the reconciler, if start-up did not get that far.
func (a *agent) leave(follow func()) error {
	ctx, cancel := context.WithTimeout(context.Background(), leaveLimit)
	defer cancel()
	proof := a.cluster.proofOfUninstall(ctx)
	if proof == "" {
		slog.Info("stopping, and leaving the plugin and all rules for the next agent")
		return nil
	}
	slog.Info("stopping for good: releasing every pod and removing the plugin", "because", proof)
	a.reconciler.Release()
	a.reconciler.Audit(ctx)
	follow()
	for {
		err := a.finishRelease()
		if err == nil {
			return conflist.RemoveFile(filepath.Join(a.settings.runDir, protocol.SocketName))
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("release the node: %w", err)
		}
	}
}
