package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// start takes a program's path, which settings for its environment may precede.
func (t *trial) start(program string) error {
	words := strings.Fields(program)
	path, err := filepath.Abs(words[len(words)-1])
	if err != nil {
		return err
	}
	t.plane, err = harness.Launch(harness.PlaneOptions{Program: path, Dir: t.dir, Env: words[:len(words)-1], Args: []string{"--kubeconfig=" + t.Kubeconfig}})
	return err
}

// cpu is the processor time that the control plane has used, by its CPU-time clock.
func (t *trial) cpu() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(int32(^t.plane.PID()<<3|2), &now)
	return time.Duration(now.Nano())
}

// mebibytes reads a memory line of the control plane's status, such as VmRSS.
func (t *trial) mebibytes(field string) float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", t.plane.PID()))
	_, rest, _ := strings.Cut(string(text), field+":")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}

// await polls more often than the tests do, since it ends the phases that are timed.
func await(ctx context.Context, what string, limit time.Duration, done func() bool) error {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(5 * time.Millisecond) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s", limit, what)
		}
	}
	return nil
}
