package traffic

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/flow"
)

var errSilent = fmt.Errorf("no answer within %v", connect.PodTimeout)

// startUp is how long a proxy may take to print its first line.
const startUp = 30 * time.Second

// container returns the status of the proxy's own.
func (p proxy) container() corev1.ContainerStatus {
	all := slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses, []corev1.ContainerStatus{{}})
	return all[max(0, slices.IndexFunc(all, func(c corev1.ContainerStatus) bool { return c.Name == "istio-proxy" }))]
}

// lines reads a log. Unless it follows the log, it gives up on a node that falls silent.
func (r *reading) lines(ctx context.Context, p proxy, options corev1.PodLogOptions, use func([]byte)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(connect.PodTimeout, func() { cancel(errSilent) })
	defer watchdog.Stop()
	options.Container = p.container().Name
	stream, err := r.Cluster.Client.CoreV1().Pods(p.Namespace).GetLogs(p.Name, &options).Stream(ctx)
	if err == nil {
		defer stream.Close()
		if options.Follow {
			watchdog.Stop()
		}
		err = flow.Lines(stream, func(line []byte) {
			if use(line); !options.Follow {
				watchdog.Reset(connect.PodTimeout)
			}
		})
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// secondsBack is how long ago the wanted lines began. kubelet then goes by its own clock.
func (r *reading) secondsBack() *int64 {
	return new(int64(math.Ceil((r.Since + time.Since(r.began)).Seconds())))
}

// log reads what a proxy has printed, and what it had before its last restart.
func (r *reading) log(ctx context.Context, p proxy) {
	reader, options := p.reader(r.take), corev1.PodLogOptions{}
	if r.Since > 0 {
		options.SinceSeconds = r.secondsBack()
	}
	if last := p.container().LastTerminationState.Terminated; last != nil && last.FinishedAt.After(r.start()) {
		previous := options
		if previous.Previous = true; r.lines(ctx, p, previous, reader.Line) != nil {
			r.report(rotated, "%s has no log from before its restart at %s", p, stamp(last.FinishedAt.Time))
		}
	}
	if err := r.lines(ctx, p, options, reader.Line); err != nil {
		r.report(noLog, "%s (%v)", p, err)
		return
	}
	r.finish("the log of "+p.String(), reader)
	r.checkDepth(ctx, p)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// stamped splits a line into the time that kubelet has put before it, and the rest.
func stamped(line []byte) (time.Time, []byte) {
	text, rest, _ := bytes.Cut(line, []byte(" "))
	t, _ := time.Parse(time.RFC3339Nano, string(text))
	return t, rest
}

// checkDepth reports a log that does not reach back as far as was asked. kubelet serves only the newest of its files.
func (r *reading) checkDepth(ctx context.Context, p proxy) {
	var first time.Time
	_ = r.lines(ctx, p, corev1.PodLogOptions{Timestamps: true, LimitBytes: new(int64(64))}, func(line []byte) {
		if first.IsZero() {
			first, _ = stamped(line)
		}
	}) // The log has just been read, or is about to be.
	running := p.container().State.Running
	switch first = cmp.Or(first, r.began); {
	case running == nil || !first.After(r.start()):
	case first.Sub(running.StartedAt.Time) > startUp:
		r.report(rotated, "%s has none from before %s", p, stamp(first))
	case p.CreationTimestamp.After(r.start()):
		r.report(young, "%s at %s", p, stamp(p.CreationTimestamp.Time))
	}
}
