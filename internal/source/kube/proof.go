package kube

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

const (
	// auditInterval is how often each policy kind is checked even if no proxy asks.
	auditInterval = 30 * time.Second
	// proofInterval and proofBurst limit the rate of each kind's lists, however many callers wait.
	proofInterval = time.Second
	proofBurst    = 3
	// lagTimeout is how long a watch has to catch up with a list, before it is replaced.
	lagTimeout = time.Second
	lagPoll    = 5 * time.Millisecond
)

// prover checks that the published policies of one kind are up to date, by comparing the watch with a consistent list.
// The watch alone cannot show it: one that lags looks just like one with no changes to report.
type prover struct {
	resource string
	progress progress
	client   Client[*metav1.PartialObjectMetadataList]
	absent   func(ctx context.Context, hadObjects bool) error
	// recent is nil unless the kind may count as empty for lack of permission.
	recent *recentClient
	// published waits until every change that the watch has delivered is published. It is false if ctx ends first.
	published func(context.Context) bool
	health    *Health
	lags      atomic.Int64
	wake      chan struct{}

	mu sync.Mutex
	// Every change made before proven has been published. Wanted is the latest time that a caller has asked about.
	proven, wanted time.Time
	advanced       chan struct{} // Closed and replaced when proven changes.
}

func (s *Source) newProver(d Definition) *prover {
	return &prover{
		resource: d.Resource.GroupResource().String(), client: s.metadata.Resource(d.Resource), absent: d.ConfirmAbsent,
		published: s.published, health: &s.Health,
		wake: make(chan struct{}, 1), advanced: make(chan struct{}), proven: time.Now(),
	}
}

// Prove waits until the graph has published every policy change made before since. It fails only when ctx ends.
func (s *Source) Prove(ctx context.Context, since time.Time) error {
	for _, p := range s.provers {
		p.ask(since)
	}
	for _, p := range s.provers {
		if err := p.await(ctx, since); err != nil {
			return err
		}
	}
	return nil
}

// Proven is the latest time at which every policy kind is known to have been current.
func (s *Source) Proven() time.Time {
	oldest := time.Now()
	for _, p := range s.provers {
		if proven, _ := p.state(); proven.Before(oldest) {
			oldest = proven
		}
	}
	return oldest
}

// Lags counts the watches of policies that were found to lag, and were replaced.
func (s *Source) Lags() (lags int64) {
	for _, p := range s.provers {
		lags += p.lags.Load()
	}
	return lags
}

// published waits for debounced edits, for the batch that applies them, and for the Workloads that the batch deferred.
func (s *Source) published(ctx context.Context) bool {
	queued := make(chan struct{})
	s.policies.pass(func() { close(queued) })
	select {
	case <-queued:
	case <-ctx.Done():
		return false
	}
	for {
		s.inputs.Graph.Flush()
		if !s.behind.Load() {
			return s.inputs.Graph.Flush() // This waits for the other handlers of the batch that caught up.
		}
		if !sleep(ctx, lagPoll) {
			return false
		}
	}
}

func (p *prover) state() (proven time.Time, advanced <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.proven, p.advanced
}

func (p *prover) ask(since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if since.After(p.wanted) {
		p.wanted = since
	}
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *prover) await(ctx context.Context, since time.Time) error {
	for {
		proven, advanced := p.state()
		if !proven.Before(since) {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (p *prover) due() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.proven.Before(p.wanted)
}

// run makes one proof at a time. Each serves all the callers who asked before it began.
func (p *prover) run(ctx context.Context) {
	limit := rate.NewLimiter(rate.Every(proofInterval), proofBurst)
	for {
		select {
		case <-p.wake:
		case <-time.After(auditInterval):
			p.ask(time.Now())
		case <-ctx.Done():
			return
		}
		for p.due() {
			if err := limit.Wait(ctx); err != nil {
				break
			}
			began := time.Now()
			proved := p.prove(ctx)
			if proved {
				p.mu.Lock()
				close(p.advanced)
				p.proven, p.advanced = began, make(chan struct{})
				p.mu.Unlock()
			}
		}
	}
}

func (p *prover) prove(ctx context.Context) bool {
	list, err := p.list(ctx)
	if ctx.Err() != nil {
		return false
	} else if err != nil {
		p.health.report("proof of "+p.resource, describeFailure(p.resource, err))
		return false
	}
	p.health.report("proof of "+p.resource, "")
	if !p.catchUp(ctx, list) {
		restarted := p.progress.relist()
		if restarted {
			p.lags.Add(1)
			slog.Warn("a watch lags behind the API server, so its kind is listed again", "resource", p.resource)
		}
		if !p.catchUp(ctx, list) {
			return false
		}
	}
	return p.published(ctx)
}

func (p *prover) catchUp(ctx context.Context, list snapshot) bool {
	for deadline := time.Now().Add(lagTimeout); !p.progress.reached(list); {
		if time.Now().After(deadline) || !sleep(ctx, lagPoll) {
			return false
		}
	}
	return true
}

// list makes a consistent list of the metadata, by giving no resourceVersion.
func (p *prover) list(ctx context.Context) (snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list, err := List(ctx, p.client, metav1.ListOptions{})
	switch {
	case apierrors.IsForbidden(err) && p.recent != nil &&
		(p.recent.skipped.Load() || p.absent(ctx, p.progress.hasObjects()) == nil):
		return snapshot{}, nil
	case apierrors.IsNotFound(err):
		return snapshot{}, p.absent(ctx, p.progress.hasObjects())
	case err != nil:
		return snapshot{}, err
	}
	listed := snapshot{list.ResourceVersion, make(map[model.Key]string, len(list.Items))}
	for i := range list.Items {
		listed.objects[model.KeyOf(&list.Items[i])] = list.Items[i].ResourceVersion
	}
	return listed, nil
}
