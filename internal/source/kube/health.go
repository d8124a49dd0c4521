package kube

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Health knows which watches are failing. Each distinct cause is logged once, however many watches share it.
// The zero value is ready for use.
type Health struct {
	mu     sync.Mutex
	causes map[string]string // By subject.
	lost   map[string]bool   // The resources whose last request did not get through.
	// behindUntil says when each interrupted watch will count as caught up, by resource.
	behindUntil map[string]time.Time
	relists     int
}

const (
	// catchUpTime is how long a resumed watch is given to replay what it missed, including the debounce of policies.
	catchUpTime = debounceMax + 100*time.Millisecond
	// maxBehind is the longest that an interrupted watch counts as behind. Without a limit, one kind that stays
	// unreadable, such as for a missing permission, would make the whole source count as stale.
	maxBehind = 30 * time.Second
)

// Connected reports whether the API server has been reached, and the last request of every watch got through to it.
func (h *Health) Connected() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lost != nil && len(h.lost) == 0
}

// caughtUp reports whether every watch is connected, and has had time to catch up since its last interruption.
func (h *Health) caughtUp() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.behindUntil, func(_ string, until time.Time) bool { return time.Now().After(until) })
	return len(h.lost)+len(h.behindUntil) == 0
}

// Relists counts the watches that could not be resumed.
func (h *Health) Relists() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.relists
}

func (h *Health) expired(resource string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.relists++
	h.fallBehindLocked(resource, maxBehind)
}

func (h *Health) fallBehindLocked(resource string, limit time.Duration) {
	if h.behindUntil == nil {
		h.behindUntil = map[string]time.Time{}
	}
	h.behindUntil[resource] = time.Now().Add(limit)
}

// unreachable reports whether err means that the API server cannot be used at all, and is not about one resource.
func unreachable(err error) bool {
	if errors.Is(err, errNotAPIServer) {
		return true
	}
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		gateway := []int32{http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
		unavailable := slices.Contains(gateway, answer.Status().Code) && !apierrors.IsTimeout(err)
		return unavailable || apierrors.IsUnauthorized(err)
	}
	_, failed := errors.AsType[*url.Error](err)
	return failed || errors.Is(err, errNoAnswer)
}

// Problems returns one line for each distinct cause of failure; none when all is well.
func (h *Health) Problems() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.problemsLocked()
}

func (h *Health) problemsLocked() []string {
	return slices.Compact(slices.Sorted(maps.Values(h.causes)))
}

func (h *Health) observe(resource string, err error) {
	cause := ""
	if err != nil {
		cause = describeFailure(resource, err)
	}
	h.report(resource, cause)

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost == nil {
		h.lost = map[string]bool{}
	}
	delete(h.lost, resource)
	if unreachable(err) {
		h.lost[resource] = true
		h.fallBehindLocked(resource, maxBehind)
	} else if soon := time.Now().Add(catchUpTime); err == nil && h.behindUntil[resource].After(soon) {
		h.behindUntil[resource] = soon
	}
}

// report sets what is wrong with subject; an empty cause means nothing is.
func (h *Health) report(subject, cause string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if cause == "" {
		_, failed := h.causes[subject]
		delete(h.causes, subject)
		if failed && len(h.causes) == 0 {
			slog.Info("the cluster can be read again")
		}
		return
	}
	if !slices.Contains(h.problemsLocked(), cause) {
		slog.Error(cause)
	}
	if h.causes == nil {
		h.causes = map[string]string{}
	}
	h.causes[subject] = cause
}

// describeFailure words an error the same way on each attempt, leaving out the query and the local port.
func describeFailure(resource string, err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok {
		cause := request.Err
		if op, ok := errors.AsType[*net.OpError](cause); ok {
			cause = op.Err
		}
		if target, err := url.Parse(request.URL); err == nil {
			return fmt.Sprintf("cannot reach the Kubernetes API server at %s: %v", target.Host, cause)
		}
	}
	switch {
	case errors.Is(err, errNoAnswer):
		return err.Error()
	case apierrors.IsUnauthorized(err):
		return "the Kubernetes API server rejects the credentials (401 Unauthorized): check the service account " +
			"token or the kubeconfig"
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("missing permission to list and watch %s: %v", resource, err)
	}
	return fmt.Sprintf("cannot watch %s: %v", resource, err)
}
