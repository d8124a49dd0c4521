package leader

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

var leading = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "mizzen_leader", Help: "1 on the leader, which is the replica that writes to the cluster.",
})

// Run stands for election as replica until ctx ends, and runs the writers for as long as it holds the Lease.
func (w *Writers) Run(ctx context.Context, replica string) error {
	install := w.Mesh.Settings.Install
	lease := &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: install.Namespace, Name: install.Suffixed("mizzen-leader")},
		Client:    w.Client.CoordinationV1(),
		// Two programs outside a cluster can have one name, and would both take the Lease for their own.
		LockConfig: resourcelock.ResourceLockConfig{Identity: replica + "_" + rand.Text()[:8]},
	}
	var term sync.Mutex // The elector does not wait for a term's writers to stop before it begins the next.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lease, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				term.Lock()
				defer term.Unlock()
				if ctx.Err() != nil {
					return
				}
				slog.Info("this replica is now the leader, and writes to the cluster")
				leading.Set(1)
				defer leading.Set(0)
				All(w.jobs)(ctx)
			},
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		elector.Run(ctx)
	}
	term.Lock()
	defer term.Unlock()
	release(context.WithoutCancel(ctx), lease)
	return nil
}

// release lets another replica lead at once. The elector's ReleaseOnCancel is not used: it releases before it stops
// the writers, so they would go on for up to 10 s more after a failed renewal, and it does not look at who holds the
// Lease by then.
func release(ctx context.Context, lease *resourcelock.LeaseLock) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	record, _, err := lease.Get(ctx)
	if err != nil || record.HolderIdentity != lease.Identity() {
		return
	}
	record.HolderIdentity = ""
	if err := lease.Update(ctx, *record); err != nil {
		slog.Warn("cannot give up the Lease, so the next leader has to wait for it to expire", "error", err)
	}
}
