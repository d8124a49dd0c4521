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
	"github.com/mizzen-mesh/mizzen/cni/internal/nodefile"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/cni/internal/reconcile"
)

const credentialsCheck = 10 * time.Second

// keepInstalled calls installed whenever the plugin is found in place.
func (a *agent) keepInstalled(ctx context.Context, installed func()) {
	a.readiness.set(stagePlugin, errStarting)
	var credentials sync.WaitGroup
	defer credentials.Wait()
	credentials.Go(func() { a.keepCredentials(ctx) })
	first := true
	a.installer.Watch(ctx, func(round conflist.Round) {
		if a.readiness.set(stagePlugin, round.Err) {
			a.reporter.Failed(nil, reconcile.PartPlugin, fmt.Sprintf("Cannot install the CNI plugin: %v.", round.Err))
		}
		switch paths := strings.Join(round.Written, " and "); {
		case paths != "" && first:
			slog.Info("installed the CNI plugin", "wrote", paths)
		case paths != "":
			a.reporter.Repaired(nil, reconcile.PartPlugin, "The CNI plugin or its network had been changed. Wrote "+paths+".")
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
	return nodefile.Write(path, contents, 0o600)
}
