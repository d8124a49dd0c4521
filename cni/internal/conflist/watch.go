package conflist

import (
	"context"
	"log/slog"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// recheck covers what notifications miss, such as a folder that appears later or a link's target.
	recheck = 2 * time.Second
	// settle lets an owner that writes in place finish.
	settle = 10 * time.Millisecond
	// conflictRounds is how many rewrites in a row, each within recheck of the last, suggest that another program is
	// undoing our edits.
	conflictRounds = 5
)

// Round is the outcome of one pass over the two folders.
type Round struct {
	Written []string
	// Disturbed says that something in the folders changed since the last round.
	Disturbed bool
	Err       error
}

// Watch runs ensure at once, then on every change to the two folders, until ctx ends.
func (in *Installer) Watch(ctx context.Context, report func(Round)) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		slog.Warn("cannot watch the CNI folders, so they are only polled", "every", recheck, "cause", err)
	} else {
		defer watcher.Close()
		events, overflows = watcher.Events, watcher.Errors
	}
	var round Round
	var rewrites int
	var lastRewrite time.Time
	for {
		if watcher != nil {
			// ensure reports a missing folder.
			_, _ = watcher.Add(in.options.ConfDir), watcher.Add(in.options.BinDir)
		}
		round.Written, round.Err = in.ensure()
		report(round)
		pause := settle
		if len(round.Written) > 0 {
			if time.Since(lastRewrite) > recheck {
				rewrites = 0
			}
			rewrites, lastRewrite = rewrites+1, time.Now()
			if rewrites >= conflictRounds {
				slog.Warn("another program keeps removing Mizzen's plugin from the CNI configuration; for Cilium, " +
					"set cni.exclusive=false")
				pause = time.Second
			}
		}
		round.Disturbed = false
		for next := time.After(recheck); next != nil; {
			select {
			case <-events:
				if !round.Disturbed {
					round.Disturbed, next = true, time.After(pause)
				}
			case err := <-overflows:
				slog.Debug("missed some changes to the CNI folders; the next poll will find them", "cause", err)
			case <-next:
				next = nil
			case <-ctx.Done():
				return
			}
		}
	}
}
