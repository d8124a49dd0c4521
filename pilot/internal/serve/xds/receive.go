package xds

import (
	"context"
	"slices"
	"time"

	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

// shortestEntry is about the least that a real name and its version take in a request. A list may have as many names
// as would fill the caller's largest request at that size.
const shortestEntry = 64

// next reads a request, once the caller's budget has room for it.
func (s *session) next(ctx context.Context, first bool) (*request, error) {
	limit := s.budget.Limits.Request
	var announced *budget.Request
	if err := s.withReadTimeout(first, func() (err error) {
		announced, err = s.budget.Next(ctx, limit)
		return err
	}); err != nil {
		return nil, err
	}
	// A ztunnel's later requests never queue. Its addresses wait for its request for policies, and not for long.
	if first || s.budget.Metered() {
		if err := s.budget.ReserveReadBuffer(ctx, announced); err != nil {
			return nil, err
		}
	}
	if first && !s.sotw && !s.budget.Metered() {
		if err := s.awaitSyncSlot(ctx); err != nil {
			return nil, err
		}
	}
	r := &request{sotw: s.sotw, maxNames: min(maxLogNames, limit/shortestEntry), holders: 1, refund: announced.Release}
	if err := s.withReadTimeout(first || announced.Size > budget.Window, func() (err error) {
		r.buffer, err = announced.Read()
		return err
	}); err != nil {
		return nil, err
	}
	return r, s.budget.RunMetered(ctx, func() error {
		err := s.budget.Timed(r.parse)
		if !first {
			r.node = nil
		}
		if err == nil {
			err = s.chargeParsed(r)
		}
		return err
	})
}

// withReadTimeout runs read. If timed is set, it ends the stream when the client takes too long.
func (s *session) withReadTimeout(timed bool, read func() error) error {
	if timed {
		defer time.AfterFunc(budget.ClientTimeout, func() { s.end(budget.ErrRequestTimeout) }).Stop()
	}
	return read()
}

// receive deals with plain ACKs itself, and passes on the requests that may change a subscription. A waypoint's ACKs
// are passed on too, since what it is sent next depends on them.
func (s *session) receive(ctx context.Context, firstType string, requests chan<- *request) error {
	types := []string{firstType}
	for {
		r, err := s.next(ctx, false)
		if err != nil {
			return err
		}
		s.client.answered(r)
		if !slices.Contains(types, r.typeURL) {
			types = append(types, r.typeURL)
		} else if !r.sotw && len(r.subscribe)+len(r.unsubscribe) == 0 && !s.client.isEnvoy() {
			r.release()
			continue
		}
		select {
		case requests <- r:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
