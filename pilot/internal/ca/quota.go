package ca

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/pilot/internal/identity"
)

// A ztunnel that starts asks once for each identity on its node, which is a few hundred times at most.
const (
	callerBurst = 5000
	callerRate  = 100 // A second.
)

// quota keeps one caller from using up the signer. A caller is a pod, or an account if it has not shown which pod it
// is. The zero value is ready for use.
type quota struct {
	mu      sync.Mutex
	callers map[identity.Caller]*rate.Limiter
	swept   time.Time
}

func (q *quota) take(caller identity.Caller) error {
	who := identity.Caller{ID: caller.ID, Pod: caller.Pod}
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.swept) > time.Minute {
		owing := map[identity.Caller]*rate.Limiter{}
		for other, limiter := range q.callers {
			if limiter.Tokens() < callerBurst {
				owing[other] = limiter
			}
		}
		q.callers, q.swept = owing, time.Now()
	}
	if q.callers[who] == nil {
		q.callers[who] = rate.NewLimiter(callerRate, callerBurst)
	}
	if !q.callers[who].Allow() {
		return status.Errorf(codes.ResourceExhausted, "this caller, of account %s, is past its limit of %d certificate requests at once and %d a second",
			who.Account, callerBurst, callerRate)
	}
	return nil
}
