package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mizzen-mesh/mizzen/cni/internal/conflist"
	"github.com/mizzen-mesh/mizzen/cni/internal/nodefile"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/cni/internal/reconcile"
)

const credentialsInterval = 10 * time.Second

// runInstaller calls checked after each look at the CNI folders, with nil if the plugin is in place.
func (a *agent) runInstaller(ctx context.Context, checked func(blocker error)) {
	a.readiness.set(stagePlugin, errStarting)
	var credentials sync.WaitGroup
	defer credentials.Wait()
	credentials.Go(func() { a.runCredentialRenewal(ctx) })
	first := true
	a.installer.Watch(ctx, func(round conflist.Round) {
		if round.Err != nil {
			round.Err = errors.New(a.settings.withNodePaths(round.Err.Error()))
		}
		if a.readiness.set(stagePlugin, round.Err) {
			a.reporter.Failed(nil, reconcile.PartPlugin, fmt.Sprintf("Cannot install the CNI plugin: %v.", round.Err))
		}
		switch paths := a.settings.withNodePaths(strings.Join(round.Written, " and ")); {
		case paths != "" && first:
			slog.Info("installed the CNI plugin", "wrote", paths)
		case paths != "":
			a.reporter.Repaired(nil, reconcile.PartPlugin,
				"The CNI plugin or its network had been changed. Wrote "+paths+".")
		}
		first = first && round.Err != nil
		checked(round.Err)
		// Pods may have started while the plugin was out of the chain.
		if round.Disturbed || len(round.Written) > 0 {
			select {
			case a.auditNow <- struct{}{}:
			default:
			}
		}
	})
}

// installPlugin starts to keep the plugin installed, and returns once the agent should serve the node's pods, or ctx
// ends.
//
// Without the plugin, pods start uncaptured. If a ztunnel is there, capturing them a moment late is still better than
// never. If none is, it would cut them off, so they are left alone and told of it.
func (a *agent) installPlugin(ctx context.Context, installing *tasks, ztunnels *net.UnixListener) {
	blockers := make(chan error, 1)
	installing.start(func(ctx context.Context) {
		a.runInstaller(ctx, func(blocker error) {
			select { // Only the latest counts, and nobody reads them once the agent serves.
			case <-blockers: //nolint:errcheck // A newer one takes its place.
			default:
			}
			blockers <- blocker
		})
	})
	// Pods that an earlier agent enrolled need us whatever has become of the CNI configuration.
	if a.reconciler.Inherited() {
		return
	}
	warned := map[string]bool{}
	for {
		select {
		case blocker := <-blockers:
			if blocker == nil || hasPendingConnection(ztunnels) {
				return
			}
			warned = a.warnOutside(blocker, warned)
		case <-ctx.Done():
			return
		}
	}
}

// warnOutside raises an Event on each pod that belongs in the mesh, unless its UID is in warned. It returns all their
// UIDs.
func (a *agent) warnOutside(blocker error, warned map[string]bool) map[string]bool {
	uids := map[string]bool{}
	for _, pod := range a.reconciler.Selected() {
		uids[pod.UID] = true
		if !warned[pod.UID] {
			a.reporter.Failed(pod, reconcile.PartPlugin,
				fmt.Sprintf("The pod is outside the mesh, with no mTLS and no policies, "+
					"because its node has no ztunnel and the agent cannot install the CNI plugin: %v.", blocker))
		}
	}
	return uids
}

// runCredentialRenewal keeps the plugin's token fresh. Without it the plugin still fails closed, so a failure is no
// more than a warning.
func (a *agent) runCredentialRenewal(ctx context.Context) {
	var lastFailure string
	for {
		if err := a.writeCredentials(ctx); err == nil {
			lastFailure = ""
		} else if ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			slog.Warn("cannot renew the plugin's credentials; if they expire, no new pod can start on this node "+
				"while the agent is down", "cause", err)
		}
		if !sleep(ctx, credentialsInterval) {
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
	return nodefile.Write(path, contents, 0o600)
}
