package traffic

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/flow"
)

const (
	// tick is how often calls are shown.
	tick = 250 * time.Millisecond
	// The mesh is read again this often, and sooner after a refusal. That takes at most a tenth of the time.
	refreshEvery   = 10 * time.Second
	refreshSoonest = time.Second
	// findWithin bounds the search for proxies, during which nothing is shown.
	findWithin = time.Minute
	// backlog is how many records wait for the next tick before the logs' readers have to.
	backlog = 10_000
)

// Watcher is told what [Sources.Follow] sees.
type Watcher struct {
	// Reopen reads the mesh as it is now.
	Reopen func(context.Context) (flow.Namer, error)
	Show   func([]flow.Flow) error
	// Warn gets each gap once.
	Warn func(flow.Gap)
}

type arrival struct {
	source string
	record flow.Record
}

// follower has the state of [Sources.Follow].
type follower struct {
	*reading
	Watcher
	arrivals chan arrival
	readers  sync.WaitGroup
	// tails has the logs of the pods that there are.
	tails map[types.UID]*tail
	// next is when the mesh is due to be read again, and soonest when it may be.
	next, soonest time.Time
	warned        map[flow.Gap]bool
}

// tail is how far a log has been followed. Only its goroutine uses it until done is closed.
type tail struct {
	done chan struct{}
	// last is kubelet's time of the latest line.
	last   time.Time
	reader *flow.Reader
}

// Follow shows the calls in the cluster's logs as they are made, until the context ends. It finds new proxies, and
// opens a log again if it breaks off.
func (s *Sources) Follow(ctx context.Context, w Watcher) error {
	ctx, cancel := context.WithCancel(ctx)
	var joiner flow.Joiner
	f := &follower{
		Watcher: w, arrivals: make(chan arrival, backlog), tails: map[types.UID]*tail{}, warned: map[flow.Gap]bool{},
	}
	f.reading = s.newReading(func(r *flow.Record) {
		if s.Filter.needs(r) {
			s.Namer.Explain(&r.Flow)
			joiner.Add(r, time.Now())
		}
	})
	defer f.readers.Wait()
	defer cancel()
	if err := f.attach(ctx, true); err != nil {
		return err
	}
	f.next = time.Now().Add(refreshEvery)
	for ticks := time.Tick(tick); ctx.Err() == nil; <-ticks {
		batch := make([]arrival, len(f.arrivals))
		for i := range batch {
			batch[i] = <-f.arrivals
		}
		f.refresh(ctx, slices.ContainsFunc(batch, func(a arrival) bool { return a.record.Verdict != flow.Allowed }))
		for i := range batch {
			f.take(batch[i].source, &batch[i].record)
		}
		f.warn()
		if err := w.Show(s.wanted(joiner.Release(time.Now()))); err != nil {
			return err
		}
	}
	return nil
}

// maxWarned bounds the gaps that are remembered.
const maxWarned = 1000

func (f *follower) warn() {
	f.mu.Lock()
	gaps := f.list()
	f.mu.Unlock()
	for _, gap := range gaps {
		if len(f.warned) > maxWarned {
			clear(f.warned)
		}
		if !f.warned[gap] {
			f.warned[gap] = true
			f.Warn(gap)
		}
	}
}

// refresh reads the mesh again if that is due, or if a refusal is to be explained.
func (f *follower) refresh(ctx context.Context, urgent bool) {
	began := time.Now()
	if began.Before(f.soonest) || !urgent && began.Before(f.next) {
		return
	}
	namer, err := f.Reopen(ctx)
	if err == nil {
		f.Namer = namer
		err = f.attach(ctx, false)
	}
	if err != nil && ctx.Err() == nil {
		f.report(staleMesh, "%v", err)
	}
	f.soonest, f.next = began.Add(max(refreshSoonest, 10*time.Since(began))), began.Add(refreshEvery)
}

// attach follows each log that is not being followed. first is set for the pods that were there at the start.
func (f *follower) attach(ctx context.Context, first bool) error {
	finding, cancel := context.WithTimeout(ctx, findWithin)
	defer cancel()
	ztunnels, envoys, err := f.find(finding)
	if err != nil {
		return err
	}
	// A pod that could not be looked up this time may still be followed.
	tails := maps.Clone(f.tails)
	maps.DeleteFunc(tails, func(_ types.UID, t *tail) bool { return isClosed(t.done) })
	for _, p := range slices.Concat(ztunnels, envoys) {
		t := f.tails[p.UID]
		if t == nil {
			t = &tail{reader: p.reader(func(source string, r *flow.Record) {
				select {
				case f.arrivals <- arrival{source, *r}:
				case <-ctx.Done():
				}
			})}
		} else if !isClosed(t.done) {
			continue
		}
		tails[p.UID], t.done = t, make(chan struct{})
		f.readers.Go(func() {
			defer close(t.done)
			f.follow(ctx, p, t, first)
		})
	}
	f.tails = tails
	return nil
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// follow reads one log until it ends. It goes on from the tail's last line, or else from where the command began.
func (f *follower) follow(ctx context.Context, p proxy, t *tail, first bool) {
	if first && f.Since > 0 {
		f.checkDepth(ctx, p)
	}
	if first && p.author == flow.ByZtunnel {
		f.readers.Go(func() { f.checkLevel(ctx, p) })
	}
	resumed := t.last
	options := corev1.PodLogOptions{SinceSeconds: f.secondsBack()}
	if !resumed.IsZero() {
		options = corev1.PodLogOptions{SinceTime: &metav1.Time{Time: resumed}}
	}
	options.Follow, options.Timestamps = true, true
	var reported time.Time
	err := f.lines(ctx, p, options, func(line []byte) {
		at, rest := stamped(line)
		if !at.IsZero() && !at.After(resumed) { // The API takes only whole seconds.
			return
		}
		if t.reader.Line(rest); at.After(t.last) {
			t.last = at
		}
		if t.reader.Unparsed+t.reader.Skipped > 0 && time.Since(reported) > refreshEvery {
			f.finish("the log of "+p.String(), t.reader)
			reported = time.Now()
		}
	})
	if err != nil && ctx.Err() == nil {
		f.report(noLog, "%s (%v)", p, err)
	}
}
