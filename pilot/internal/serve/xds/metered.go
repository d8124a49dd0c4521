package xds

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

// The bytes that a name is charged beside its own: in a parsed request, in a watch, and in the graph.
const (
	parsedNameSize  = 32
	watchedNameSize = 128
	derivedNameSize = 1 << 10
)

// The processor time that is charged for what the graph's writer derives, and for a NACK, which goes in the log.
const (
	deriveNameCost = 50 * time.Microsecond
	deriveByteCost = 50 * time.Nanosecond
	rejectionCost  = 10 * time.Millisecond
)

// maxHandlingCost is the most that a caller is charged for the handling of r. Anything longer was spent waiting for the
// store's lock, which others held.
func maxHandlingCost(r *request) time.Duration {
	return 200*time.Microsecond + time.Duration(r.buffer.Len())*time.Microsecond
}

// charged is what a stream's watches hold of a metered caller's memory.
type charged struct {
	total int
	// unanswered is for the requests since the last push, which their watches may keep parts of.
	unanswered int
}

// runMetered runs a step of the session once the caller's budget allows. If that takes sendTimeout, the client has
// stopped reading or is far over its budget, and the stream ends.
func (s *session) runMetered(ctx context.Context, step func() error) error {
	if !s.budget.Metered() {
		return step()
	}
	s.stall.Reset(sendTimeout)
	return s.budget.RunMetered(ctx, func() error {
		s.stall.Stop()
		return step()
	})
}

func (s *session) chargeParsed(r *request) error {
	if r.rejected {
		s.budget.Spend(rejectionCost)
	}
	lists := parsedNameSize * (len(r.subscribe) + len(r.unsubscribe))
	if lists == 0 {
		return nil
	}
	stream, rest := s.budget, r.refund
	if err := stream.Hold(budget.Memory, lists); err != nil {
		return err
	}
	r.refund = func() {
		_ = stream.Hold(budget.Memory, -lists) // Giving back cannot fail.
		rest()
	}
	return nil
}

// chargeRequest follows a watch's handling of r. If the watch has kept r itself, that is still paid for.
func (s *session) chargeRequest(r *request) error {
	if r.holders == 1 {
		s.charged.unanswered += r.buffer.Len() + parsedNameSize*r.names
	}
	return s.chargeWatches()
}

func (s *session) chargeWatches() error {
	if !s.budget.Metered() {
		return nil
	}
	total := s.charged.unanswered
	for _, w := range s.order {
		total += derivedNameSize + len(w.typeURL) + len(s.resumed.versions[w.typeURL]) + w.size()
	}
	err := s.budget.Hold(budget.Memory, total-s.charged.total)
	s.charged.total = total
	return err
}

func (s *session) chargePush(push []response) error {
	err := s.chargeWatches()
	for i := 0; i < len(push) && err == nil && s.budget.Metered(); i++ {
		push[i].onWritten = s.budget.Sending(push[i].size())
	}
	return err
}

// releaseUnsent gives back what responses hold that will not be sent.
func releaseUnsent(push []response) {
	for _, r := range push {
		if r.onWritten != nil {
			r.onWritten()
		}
	}
}

// derive has the graph derive what a request has added to w.
func (s *session) derive(ctx context.Context, w watch) error {
	switch w := w.(type) {
	case *fallbackWatch:
		return s.deriveNames(ctx, w.namedWatch)
	case *namedWatch:
		return s.deriveNames(ctx, w)
	case *ownedWatch:
		if s.budget.Metered() && !w.charged {
			w.charged = true
			return s.chargeDerived(func(count func(*resource.Resource)) bool {
				current := w.store.ownedResources.resources[w.key]
				for _, r := range current {
					count(r)
				}
				return len(current) > 0
			})
		}
	}
	return nil
}

// deriveNames gives the graph a metered caller's names a few at a time, and charges for each lot before the next. The
// graph has one writer, so everyone's changes wait behind whatever it has been given.
func (s *session) deriveNames(ctx context.Context, w *namedWatch) error {
	added := w.added
	w.added = nil
	if len(added) == 0 {
		return nil
	}
	if !s.budget.Metered() {
		w.store.resubscribe(w, added, nil)
		return nil
	}
	for names := range slices.Chunk(added, s.budget.Limits.Deriving) {
		w.store.resubscribe(w, names, nil)
		err := s.chargeDerived(func(count func(*resource.Resource)) bool {
			if slices.ContainsFunc(names, func(name string) bool { return w.derived(name) == nil }) {
				return false
			}
			for _, name := range names {
				r := w.derived(name)
				count(r)
				if !w.isOwnCluster(name) {
					w.setSize(name, derivedNameSize+r.Size())
				}
			}
			return true
		})
		if err == nil {
			err = s.chargeWatches()
		}
		if err == nil {
			err = s.budget.Pause(ctx)
		}
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// isOwnCluster reports whether name is one of the waypoint's own clusters, whose routes and endpoints have the same
// name. The namespaces that it serves decide how large they are, so charging it for them would let one of those cut it
// off from xDS. The graph limits each namespace instead. The caller holds the store's read lock.
//
// A gateway's route tables and rules count too. Under any other name than its own, it gets an empty one.
func (w *namedWatch) isOwnCluster(name string) bool {
	return w.client.proxy.Ingress && w.typeURL != endpointType || w.store.ownedResources.resources[resource.Key{
		TypeURL: clusterType, Proxy: w.client.proxy,
	}][name] != nil
}

// chargeDerived calls derived under the store's read lock until that reports true, and charges for the resources that
// it then counts. It keeps waiting after the stream has ended, or else a caller could have work done for nothing by
// leaving early.
func (s *session) chargeDerived(derived func(count func(*resource.Resource)) bool) error {
	store := s.server.store
	for {
		var cost time.Duration
		store.mu.RLock()
		done := derived(func(r *resource.Resource) {
			cost += deriveNameCost + time.Duration(r.Size())*deriveByteCost
		})
		next := store.nextDerived
		store.mu.RUnlock()
		if done {
			s.budget.Spend(cost)
			return nil
		}
		select {
		case <-next:
		case <-s.server.closed.Done():
			return errShuttingDown
		}
	}
}
