// Package reconcile makes the node match each pod's desired state: first the rules in the pod's network namespace, then
// every connected ztunnel, and last the annotation.
//
// It is level-triggered. The plugin's ADD, a watch event, start-up and the audit all call reconcilePod, one at a time
// for each UID, and that reads the kernel and not the annotation. The annotation is written by a queue of its own, so
// an unreachable API server delays nothing else.
package reconcile

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/workqueue"

	"github.com/mizzen-mesh/mizzen/cni/internal/capture"
	"github.com/mizzen-mesh/mizzen/cni/internal/podnetns"
	"github.com/mizzen-mesh/mizzen/cni/internal/zds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// workers is how many pods are worked on at once, which mostly means waiting for the kernel, ztunnel or the API.
const workers = 4

// Options are what a Reconciler works with.
type Options struct {
	Cache  *Cache
	Finder *podnetns.Finder
	Host   *capture.Host
	// HostNetns is the node's own namespace, which is never enrolled.
	HostNetns podnetns.ID
	// HostRoot is where the node's paths are mounted.
	HostRoot string
	Reporter Reporter
	// Patch applies a JSON patch to a pod.
	Patch func(ctx context.Context, pod *Pod, patch []byte) error
}

// Reconciler owns every pod's network namespace handle.
type Reconciler struct {
	options   Options
	ztunnels  *zds.Server
	annotator *annotator
	queue     workqueue.TypedRateLimitingInterface[string]
	phase     atomic.Int32 // A Phase, or 0 before Release.
	audited   atomic.Bool

	mu        sync.Mutex
	podStates map[string]*podState
	changed   chan struct{} // Closed and replaced when the cache changes, or a ztunnel comes or goes.
}

// New must be called before the cache's graph runs.
func New(options Options) *Reconciler {
	r := &Reconciler{
		options: options, queue: newQueue(), podStates: map[string]*podState{}, changed: make(chan struct{}),
	}
	r.annotator = newAnnotator(options)
	r.ztunnels = zds.NewServer(func() {
		for _, want := range options.Cache.all() {
			if want.verdict == enrol.Selected {
				r.queue.Add(want.UID)
			}
		}
		r.broadcastChange()
	})
	options.Cache.desired.Subscribe(func(changes []krt.Change[model.Key, desired]) {
		for _, change := range changes {
			if change.Had {
				r.queue.Add(change.Old.UID)
			}
			if change.Has {
				r.queue.Add(change.New.UID)
			}
		}
		r.broadcastChange()
	})
	return r
}

// Ztunnels is the ZDS server that the reconciler fills. Serve it only after the first Audit.
func (r *Reconciler) Ztunnels() *zds.Server { return r.ztunnels }

// Run follows the cache until ctx ends. It then closes its handles and leaves every pod as it is. Call it after the
// first Audit, and end the other calls before it.
func (r *Reconciler) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { runWorkers(ctx, r.annotator.queue, r.annotator.write) })
	runWorkers(ctx, r.queue, func(ctx context.Context, uid string) error {
		return r.withPodState(uid, func(state *podState) error {
			return r.reconcilePod(ctx, state, trigger{cause: byWatch, since: time.Now()})
		})
	})
	running.Wait()
	for _, state := range r.snapshot() {
		state.mu.Lock()
		state.setNetns(nil)
		state.mu.Unlock()
	}
}

// Audit examines every pod, whatever is believed of it, and repairs what differs. The cache must have synced.
func (r *Reconciler) Audit(ctx context.Context) {
	uids := append(r.options.Host.Pods(), slices.Collect(maps.Keys(r.snapshot()))...)
	for _, want := range r.options.Cache.all() {
		uids = append(uids, want.UID)
	}
	slices.Sort(uids)
	trig := trigger{cause: byAudit, since: time.Now()}
	var group errgroup.Group
	group.SetLimit(workers)
	for _, uid := range slices.Compact(uids) {
		group.Go(func() error {
			if ctx.Err() == nil && r.withPodState(uid, func(state *podState) error {
				return r.reconcilePod(ctx, state, trig)
			}) != nil {
				r.queue.AddRateLimited(uid)
			}
			return nil
		})
	}
	_ = group.Wait() // Failures have been reported and queued.
	r.audited.Store(true)
}

// Inherited reports whether there are signs that an earlier agent enrolled pods here. The cache must have synced.
func (r *Reconciler) Inherited() bool {
	return len(r.options.Host.Pods()) > 0 || r.HasAnnotatedPods()
}

// HasAnnotatedPods reports whether any pod is annotated as enabled or pending. The cache must have synced.
func (r *Reconciler) HasAnnotatedPods() bool {
	return slices.ContainsFunc(r.options.Cache.all(), func(want desired) bool { return want.hasEnrolmentAnnotation() })
}

// Selected lists the pods that belong in the mesh. The cache must have synced.
func (r *Reconciler) Selected() (pods []*Pod) {
	for _, want := range r.options.Cache.all() {
		if want.verdict == enrol.Selected {
			pods = append(pods, want.Pod)
		}
	}
	return pods
}

// releasedVerdict is the verdict on every pod once Release has been called.
const releasedVerdict enrol.Verdict = "the node agent is taking every pod on this node out of the mesh"

// override takes a pod out of the mesh, whatever the cache says, once Release has been called.
func (r *Reconciler) override(want desired) desired {
	if r.phase.Load() != 0 {
		want.verdict = releasedVerdict
	}
	return want
}

// Unreleased names the pods that Release has yet to finish with, annotation included.
func (r *Reconciler) Unreleased() (names []string) {
	podStates := r.snapshot()
	for _, want := range r.options.Cache.all() {
		done := false
		if state := podStates[want.UID]; state != nil {
			state.mu.Lock()
			done = state.verdict == releasedVerdict && state.problem == "" && !want.hasEnrolmentAnnotation()
			state.mu.Unlock()
		}
		if !done {
			names = append(names, want.Namespace+"/"+want.Name)
		}
	}
	slices.Sort(names)
	return names
}

// withPodState runs work while nothing else works on the pod.
func (r *Reconciler) withPodState(uid string, work func(*podState) error) error {
	for {
		r.mu.Lock()
		state := r.podStates[uid]
		if state == nil {
			state = &podState{uid: uid}
			r.podStates[uid] = state
		}
		r.mu.Unlock()
		state.mu.Lock()
		if !state.forgotten {
			defer state.mu.Unlock()
			return work(state)
		}
		state.mu.Unlock()
	}
}

func (r *Reconciler) forget(state *podState) {
	r.annotator.forget(state.uid)
	r.mu.Lock()
	defer r.mu.Unlock()
	state.forgotten = true
	delete(r.podStates, state.uid)
}

func (r *Reconciler) snapshot() map[string]*podState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.podStates)
}

func (r *Reconciler) broadcastChange() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *Reconciler) nextChange() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

func newQueue() workqueue.TypedRateLimitingInterface[string] {
	return workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 5*time.Second))
}

// runWorkers works on the queue's UIDs until ctx ends, and retries failures without limit.
func runWorkers(
	ctx context.Context, queue workqueue.TypedRateLimitingInterface[string], work func(context.Context, string) error,
) {
	context.AfterFunc(ctx, queue.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for {
				uid, closed := queue.Get()
				if closed {
					return
				}
				if ctx.Err() == nil && work(ctx, uid) != nil {
					queue.AddRateLimited(uid)
				} else {
					queue.Forget(uid)
				}
				queue.Done(uid)
			}
		})
	}
	running.Wait()
}
