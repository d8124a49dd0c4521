package xds

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
)

const (
	// outageHold is how long a stream waits for a replica that has lost the API server, before it is sent to try
	// another.
	outageHold = 5 * time.Second
	// spreadSpacing is the least time for each stream over which [Server.Spread] ends them.
	spreadSpacing = 100 * time.Millisecond
)

// reconnectNow returns an error that ends a stream so that its client comes back at once. ztunnel does that only for a
// few codes, and only once it has had the headers. Any other end doubles its delay, up to 15 s, and a later success
// does not reset that.
func reconnectNow(reason string) error { return status.Error(codes.Canceled, reason) }

var errShuttingDown = reconnectNow("the control plane is shutting down")

// admit holds a stream until it may be read. Answering before the sources have synced would remove live resources,
// and refusing would make ztunnel back off.
func (s *Server) admit(ctx context.Context, session *session, authenticator identity.Authenticator) error {
	select {
	case <-s.store.synced:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if authenticator != nil {
		var caller identity.Caller
		if err := retryUnavailable(ctx, session.stream, 500*time.Millisecond, func() (err error) {
			caller, err = authenticator.Authenticate(ctx)
			return err
		}); err != nil {
			return err
		}
		session.caller = &caller
	}
	var err error
	session.budget, err = s.options.Budgets.Open(ctx, session.caller, s.options.Budgets.ClassOf(ctx, session.caller))
	return err
}

// awaitSettled holds the stream of a waypoint or a gateway until [Options.Settled] is closed.
func (s *session) awaitSettled(ctx context.Context, node *Node) error {
	settled := s.server.options.Settled
	if settled == nil || !node.isEnvoy() {
		return nil
	}
	select {
	case <-settled:
		return nil
	default:
		s.releaseSyncSlot() // So that no ztunnel waits behind it.
	}
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// awaitSyncSlot waits until fewer than maxFullSyncs are in progress, and takes a slot.
func (s *session) awaitSyncSlot(ctx context.Context) error {
	select {
	case s.server.syncSlots <- struct{}{}:
		s.releaseSyncSlot = sync.OnceFunc(func() { <-s.server.syncSlots })
		time.AfterFunc(syncLease, s.releaseSyncSlot)
		context.AfterFunc(ctx, s.releaseSyncSlot)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// retryUnavailable repeats try for as long as it returns UNAVAILABLE, and for outageHold at most.
func retryUnavailable(ctx context.Context, stream grpc.ServerStream, pause time.Duration, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if time.Since(began) >= outageHold {
			_ = stream.SendHeader(nil) // It fails only if the client has gone.
			return reconnectNow(status.Convert(err).Message())
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Spread ends each present stream once, at a random moment, so that its client chooses among the replicas again.
// The moments lie within window, or a longer time if there are many streams, and not in its first tenth, during
// which a new replica's address reaches the nodes.
func (s *Server) Spread(window time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	window = max(window, time.Duration(len(s.clients))*spreadSpacing, spreadSpacing)
	for c, end := range s.clients {
		if s.spreadTimers[c] == nil {
			s.spreadTimers[c] = time.AfterFunc(window/10+rand.N(window-window/10), func() {
				end(reconnectNow("a new replica is ready, so clients are asked to reconnect to spread the load"))
			})
		}
	}
}
