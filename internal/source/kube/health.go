package kube

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Health knows which watches are failing. Each distinct cause is logged once, however many watches share it.
// The zero value is ready for use.
type Health struct {
	mu     sync.Mutex
	causes map[string]string // By subject.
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
		cause = explain(resource, err)
	}
	h.report(resource, cause)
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

// explain leaves out what differs from one attempt to the next, such as the query and the local port.
func explain(resource string, err error) string {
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
	case apierrors.IsUnauthorized(err):
		return "the Kubernetes API server does not accept our credentials"
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("missing permission to list and watch %s: %v", resource, err)
	}
	return fmt.Sprintf("cannot watch %s: %v", resource, err)
}
