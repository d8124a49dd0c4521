package kube

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	// maxRequests bounds the lookups in flight. One namespace has at most maxNamespaceRequests of them, or of the
	// places in their queue.
	maxRequests, maxNamespaceRequests = 16, 4
	// maxNamespaceWatches bounds one namespace's watches. Its other objects are read again every pollInterval.
	maxNamespaceWatches = 1000
	pollInterval        = time.Minute
	// rereadRate and rereadBurst bound one namespace's retries and polls, per second.
	rereadRate, rereadBurst = 20, 200
	// refusalGrace is how long a 403 must last before it replaces a value. An API server that has just started refuses
	// requests until it has read the Roles.
	refusalGrace = 30 * time.Second
)

// failureBackoff spaces the retries of a lookup that the API server answers with an error.
var failureBackoff = wait.Backoff{
	Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 6, Cap: 5 * time.Second,
}

// LookUp makes the source fill [model.Inputs.Credentials] with the wanted Secrets and ConfigMaps. Each is watched by
// name, and only while it is wanted. It has no entry until the API server has answered for it, and keeps its last one
// through an outage. Call LookUp before the graph first runs.
func (s *Source) LookUp(wanted *krt.Collection[model.ID, struct{}]) {
	s.inputs.LooksUpCredentials = true
	s.watches = append(s.watches, newLookups(s.credentials, s.inputs.Credentials, &s.Health, wanted).run)
}

// credentialReader is a [credentialClient].
type credentialReader interface {
	read(context.Context, model.ID) (_ *model.Credential, version string, _ error)
	watch(_ context.Context, _ model.ID, version string) (watch.Interface, error)
}

// lookups runs a [lookup] for each wanted object.
type lookups struct {
	client   credentialReader
	input    *krt.Input[model.ID, *model.Credential]
	health   *Health
	requests semaphore
	changed  chan struct{}

	mu      sync.Mutex        // Also held to write an entry, so that none is set after its deletion.
	pending map[model.ID]bool // Whether each object whose state has changed is now wanted.
}

// namespaceBudget is what the lookups in one namespace share.
type namespaceBudget struct {
	requests, watches semaphore
	rereads           *rate.Limiter
	warnOfPolling     func()
	stops             map[model.ID]context.CancelFunc // Only [lookups.run] uses it.
}

func newNamespaceBudget(namespace string) *namespaceBudget {
	return &namespaceBudget{
		requests: make(semaphore, maxNamespaceRequests), watches: make(semaphore, maxNamespaceWatches),
		rereads: rate.NewLimiter(rereadRate, rereadBurst), stops: map[model.ID]context.CancelFunc{},
		warnOfPolling: sync.OnceFunc(func() {
			slog.Warn(fmt.Sprintf("more than %d Secrets and ConfigMaps of namespace %s are in use, so the rest are "+
				"polled, and a change to one takes a minute or more to apply", maxNamespaceWatches, namespace))
		}),
	}
}

func newLookups(
	client credentialReader, input *krt.Input[model.ID, *model.Credential], health *Health,
	wanted *krt.Collection[model.ID, struct{}],
) *lookups {
	l := &lookups{
		client: client, input: input, health: health, requests: make(semaphore, maxRequests),
		changed: make(chan struct{}, 1), pending: map[model.ID]bool{},
	}
	wanted.Subscribe(func(changes []krt.Change[model.ID, struct{}]) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, c := range changes {
			l.pending[c.Key] = c.Has
		}
		select {
		case l.changed <- struct{}{}:
		default:
		}
	})
	return l
}

func (l *lookups) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	budgets := map[string]*namespaceBudget{}
	for {
		select {
		case <-l.changed:
		case <-ctx.Done():
			return
		}
		l.mu.Lock()
		for id, wanted := range l.pending {
			budget := budgets[id.Key.Namespace]
			if budget == nil {
				budget = newNamespaceBudget(id.Key.Namespace)
				budgets[id.Key.Namespace] = budget
			}
			switch stop := budget.stops[id]; {
			case wanted && stop == nil:
				ctx, stop := context.WithCancel(ctx)
				budget.stops[id] = stop
				running.Go(func() { (&lookup{lookups: l, budget: budget, id: id}).run(ctx) })
			case !wanted && stop != nil:
				stop()
				delete(budget.stops, id)
				l.input.Delete(id)
				l.health.report(id.String(), "")
			}
			if len(budget.stops) == 0 {
				delete(budgets, id.Key.Namespace)
			}
		}
		l.pending = map[model.ID]bool{}
		l.mu.Unlock()
	}
}

// lookup keeps the entry of one object up to date.
type lookup struct {
	*lookups
	budget *namespaceBudget
	id     model.ID

	answered     bool      // The object has an entry.
	refusedSince time.Time // Zero unless the last answer was a 403.
	problem      string
}

func (l *lookup) run(ctx context.Context) {
	for backoff := failureBackoff; ; {
		var pause time.Duration
		version, err := l.read(ctx)
		if err == nil {
			err = l.follow(ctx, version)
		}
		switch {
		case err == nil:
			backoff, pause = failureBackoff, wait.Jitter(retryBackoff.Duration, retryBackoff.Jitter)
		case unreachable(err): // The watches of the other kinds report an outage.
			pause = wait.Jitter(retryBackoff.Cap, retryBackoff.Jitter)
		default:
			pause = backoff.Step()
		}
		if !sleep(ctx, pause) || l.budget.rereads.Wait(ctx) != nil {
			return
		}
	}
}

// read sets the entry if the API server gives a definite answer.
func (l *lookup) read(ctx context.Context) (version string, err error) {
	var credential *model.Credential
	if !l.request(ctx, func() { credential, version, err = l.client.read(ctx, l.id) }) {
		return "", ctx.Err()
	}
	if !apierrors.IsForbidden(err) {
		l.refusedSince = time.Time{}
		if err == nil {
			l.set(ctx, credential)
		} else {
			l.report(ctx, err)
		}
		return version, err
	}
	// A refusal is the operator's choice, and is reported on the objects that refer to this one.
	l.report(ctx, nil)
	if l.refusedSince.IsZero() {
		l.refusedSince = time.Now()
	}
	if !l.answered || time.Since(l.refusedSince) >= refusalGrace {
		l.set(ctx, &model.Credential{Unavailable: fmt.Sprintf("cannot be read, since the control plane has no "+
			"permission to list and watch %ss in namespace %s", l.id.Kind, l.id.Key.Namespace)})
	}
	return "", err
}

// follow applies changes until the object has to be read again.
func (l *lookup) follow(ctx context.Context, version string) (err error) {
	if !l.budget.watches.tryAcquire() {
		l.budget.warnOfPolling()
		l.report(ctx, nil)
		sleep(ctx, wait.Jitter(pollInterval, 0.2))
		return nil
	}
	defer l.budget.watches.release()
	var events watch.Interface
	if !l.request(ctx, func() { events, err = l.client.watch(ctx, l.id, version) }) {
		return ctx.Err()
	}
	if l.report(ctx, err); err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() { // It closes when ctx ends.
		switch credential := credentialOf(event.Object); {
		case credential == nil: // An error, such as an expired resourceVersion.
			return nil
		case event.Type == watch.Deleted:
			l.set(ctx, model.NotFound)
		case event.Type != watch.Bookmark:
			l.set(ctx, credential)
		}
	}
	return nil
}

// request calls send once it is this lookup's turn. It reports false if ctx ended first.
func (l *lookup) request(ctx context.Context, send func()) bool {
	for _, s := range [...]semaphore{l.budget.requests, l.requests} {
		if !s.acquire(ctx) {
			return false
		}
		defer s.release()
	}
	send()
	return true
}

func (l *lookup) set(ctx context.Context, credential *model.Credential) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() == nil {
		l.input.Set(l.id, credential)
		l.answered = true
	}
}

// report records why the entry may be stale. An outage leaves the record as it is.
func (l *lookup) report(ctx context.Context, err error) {
	problem := ""
	if err != nil {
		problem = describeFailure(fmt.Sprintf("%ss in namespace %s", l.id.Kind, l.id.Key.Namespace), err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() == nil && !unreachable(err) && problem != l.problem {
		l.problem = problem
		l.health.report(l.id.String(), problem)
	}
}

// semaphore admits its waiters in the order of their arrival.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s semaphore) tryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s semaphore) release() { <-s }
