package write

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var leading = promauto.NewGauge(prometheus.GaugeOpts{Name: "mizzen_leader", Help: "1 on the replica that writes to the cluster."})

// Run stands for election as replica until ctx ends, and runs the writers for as long as it holds the Lease.
func (w *Writers) Run(ctx context.Context, replica string) error {
	install := w.Mesh.Settings.Install
	var term sync.Mutex // The elector does not wait for a term's writers to stop before it begins the next.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: install.Namespace, Name: install.Suffixed("mizzen-leader")},
			Client:    w.Client.CoordinationV1(),
			// Two programs outside a cluster can have one name, and would both take the Lease for their own.
			LockConfig: resourcelock.ResourceLockConfig{Identity: replica + "_" + rand.Text()[:8]},
		},
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				term.Lock()
				defer term.Unlock()
				slog.Info("this replica now writes to the cluster")
				leading.Set(1)
				defer leading.Set(0)
				w.lead(ctx)
			},
			OnStoppedLeading: func() {},
		},
	})
	for err == nil && ctx.Err() == nil {
		elector.Run(ctx)
	}
	return err
}
