package kube

import (
	"context"
	"sync"

	"golang.org/x/time/rate"
)

const (
	// maxRequests bounds the lookups in flight. One namespace has at most maxNamespaceRequests of them, or of the
	// places in their queue.
	maxRequests, maxNamespaceRequests = 16, 4
	// maxNamespaceWatches bounds one namespace's watches.
	maxNamespaceWatches = 1000
	// rereadRate and rereadBurst bound one namespace's retries and polls, per second.
	rereadRate, rereadBurst = 20, 200
)

// budgets share the API server among namespaces, so that one with many lookups does not delay the others.
type budgets struct {
	requests semaphore

	mu          sync.Mutex
	byNamespace map[string]*namespaceBudget
}

// namespaceBudget is what the lookups in one namespace share.
type namespaceBudget struct {
	all, requests, watches semaphore
	rereads                *rate.Limiter
	warnedOfPolling        sync.Once
	users                  int // Guarded by [budgets.mu].
}

func newBudgets() *budgets {
	return &budgets{requests: make(semaphore, maxRequests), byNamespace: map[string]*namespaceBudget{}}
}

// join returns a namespace's budget, which lasts until all who joined have left.
func (b *budgets) join(namespace string) (_ *namespaceBudget, leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	budget := b.byNamespace[namespace]
	if budget == nil {
		budget = &namespaceBudget{
			all: b.requests, requests: make(semaphore, maxNamespaceRequests),
			watches: make(semaphore, maxNamespaceWatches), rereads: rate.NewLimiter(rereadRate, rereadBurst),
		}
		b.byNamespace[namespace] = budget
	}
	budget.users++
	return budget, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if budget.users--; budget.users == 0 {
			delete(b.byNamespace, namespace)
		}
	}
}

// request calls send once it is the caller's turn. It reports false if ctx ended first.
func (b *namespaceBudget) request(ctx context.Context, send func()) bool {
	for _, s := range [...]semaphore{b.requests, b.all} {
		if !s.acquire(ctx) {
			return false
		}
		defer s.release()
	}
	send()
	return true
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
