package agent

import (
	"context"
	"sync"
	"time"
)

// tasks are goroutines that stop together.
type tasks struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newTasks() *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel}
}

func (t *tasks) start(run func(context.Context)) { t.running.Go(func() { run(t.ctx) }) }

func (t *tasks) stop() {
	t.cancel()
	t.running.Wait()
}

// await reports false if ctx ended first.
func await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}
