package authn

import (
	"context"
	"net/netip"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

// A requester that is not trusted may cause this many reviews that fail.
const (
	failureBurst = 20
	failureRate  = 5 // A second.
)

// requester is who has a token reviewed: the account and pod of a signed token, or else the address that it came from.
type requester struct {
	identity.Account
	pod     string
	address netip.Addr
}

// queue bounds the TokenReviews of one class of requester.
type queue struct {
	// slots bounds the reviews in progress.
	slots chan struct{}
	// The limits on waiting callers. Each can make us buffer 128 KiB of headers and request.
	perRequester, perNamespace, total int
	// failures is nil where they are not limited.
	failures *budget.Rates[requester]

	mu      sync.Mutex
	waiting map[requester]int // A key with only a namespace counts that namespace, and the zero key counts all.
}

// queues share nothing, so forged tokens delay no signed one, and no pod delays a ztunnel.
type queues struct{ trusted, signed, unsigned *queue }

func newQueues() queues {
	failures := func() *budget.Rates[requester] {
		return &budget.Rates[requester]{PerSecond: failureRate, Burst: failureBurst}
	}
	return queues{
		trusted: &queue{slots: make(chan struct{}, 32), perRequester: 1024, perNamespace: 4096, total: 4096},
		signed: &queue{
			slots: make(chan struct{}, 16), perRequester: 256, perNamespace: 512, total: 2048, failures: failures(),
		},
		unsigned: &queue{slots: make(chan struct{}, 4), perRequester: 64, total: 512, failures: failures()},
	}
}

// join counts a caller as waiting until leave is called.
func (q *queue) join(who requester) (leave func(), err error) {
	if err := q.checkFailures(who); err != nil {
		return nil, err
	}
	limits := map[requester]int{{}: q.total, who: q.perRequester}
	if who.Namespace != "" {
		limits[requester{Account: identity.Account{Namespace: who.Namespace}}] = q.perNamespace
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, limit := range limits {
		if q.waiting[key] >= limit {
			return nil, status.Errorf(codes.ResourceExhausted,
				"the limit of %d callers waiting for a token review is reached", limit)
		}
	}
	if q.waiting == nil {
		q.waiting = map[requester]int{}
	}
	for key := range limits {
		q.waiting[key]++
	}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		for key := range limits {
			q.waiting[key]--
			if q.waiting[key] == 0 {
				delete(q.waiting, key)
			}
		}
	}, nil
}

func (q *queue) checkFailures(who requester) error {
	if q.failures != nil && q.failures.Spent(who) {
		return status.Errorf(codes.ResourceExhausted,
			"this caller has exceeded its rate limit for failed token reviews (burst %d, %d per second)", failureBurst,
			failureRate)
	}
	return nil
}

// run calls review once a slot is free, unless the requester has used up its failures by then.
func (q *queue) run(ctx context.Context, who requester, review func() error) error {
	select {
	case q.slots <- struct{}{}:
		defer func() { <-q.slots }()
	case <-ctx.Done():
		return status.Error(codes.Unavailable, "too many tokens are waiting for review")
	}
	if err := q.checkFailures(who); err != nil {
		return err
	}
	err := review()
	// An outage of the API server is not the caller's fault.
	if status.Code(err) == codes.Unauthenticated && q.failures != nil {
		q.failures.Allow(who)
	}
	return err
}
