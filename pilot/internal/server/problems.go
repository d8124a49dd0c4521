package server

import (
	"context"
	"log/slog"
	"strings"
	"time"
)

// reminderInterval is how often a fault that lasts is logged again.
const reminderInterval = time.Minute

// remind logs why the replica is not ready, or what is wrong with a ready one, for as long as that lasts. Each fault
// is also logged when it begins, but that line may have been rotated away by the time that someone looks.
func remind(ctx context.Context, log *slog.Logger, unready, problems func() []string) {
	ticker := time.NewTicker(reminderInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if reasons := unready(); len(reasons) > 0 {
			log.Warn("this replica is still not ready", "because", strings.Join(reasons, "; "))
		} else if faults := problems(); len(faults) > 0 {
			log.Warn("this replica is ready, but still has a fault", "fault", strings.Join(faults, "; "))
		}
	}
}
