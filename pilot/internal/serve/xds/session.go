package xds

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// session serves one stream with two goroutines: one receives, and one owns the watches and sends.
type session struct {
	server *Server
	stream grpc.ServerStream
	sotw   bool
	caller *identity.Caller // Nil on the plaintext port.
	budget *budget.Stream
	// releaseSyncSlot gives up the stream's slot for a full sync. It may be called more than once.
	releaseSyncSlot func()
	end             context.CancelCauseFunc

	client  *client
	watches map[string]watch
	// order has the same watches, with that of addresses first: what it sends decides which policies may go.
	order   []typedWatch
	backlog *backlog
	// hold is set while a ztunnel's first addresses wait for its request for policies.
	hold  <-chan time.Time
	stall *time.Timer

	resumed reconnectState
	charged charged
}

type typedWatch struct {
	watch
	typeURL string
}

func (s *session) run(ctx context.Context) error {
	first, err := s.next(ctx, true)
	if err != nil {
		return err
	}
	if s.client, err = s.server.connect(ctx, s, first); err != nil {
		return err
	}
	defer s.close()
	s.backlog = newBacklog(s.server.store, s.client)
	s.stall = time.AfterFunc(sendTimeout, func() { s.end(errStalled) })
	s.stall.Stop()
	requests := make(chan *request)
	go func(typeURL string) { s.end(s.receive(ctx, typeURL, requests)) }(first.typeURL)

	for r := first; ; {
		if r != nil {
			if err := s.handle(ctx, r); err != nil {
				return err
			}
		}
		if err := s.push(ctx); err != nil {
			return err
		}
		r = nil
		select {
		case r = <-requests:
		case <-s.client.wake:
		case <-s.hold:
			s.hold = nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *session) close() {
	for _, w := range s.watches {
		w.close()
	}
	s.server.disconnect(s.client)
}

func (s *session) handle(ctx context.Context, r *request) error {
	defer r.release()
	w := s.watches[r.typeURL]
	if w == nil {
		if err := s.awaitCurrent(r); err != nil {
			return err
		}
	}
	return s.runMetered(ctx, func() error {
		var err error
		began := time.Now()
		if w == nil {
			w, err = s.addWatch(r)
		}
		if err == nil {
			err = w.request(r)
		}
		s.budget.Spend(min(time.Since(began), maxHandlingCost(r)))
		if err == nil {
			err = s.chargeRequest(r)
		}
		if err == nil {
			err = s.derive(ctx, w)
		}
		return err
	})
}

func (s *session) addWatch(r *request) (watch, error) {
	w, err := s.newWatch(r)
	if err != nil {
		return nil, err
	}
	at := len(s.order)
	if r.typeURL == workloadapi.AddressType {
		at = 0
	}
	s.watches[r.typeURL], s.order = w, slices.Insert(s.order, at, typedWatch{w, r.typeURL})
	s.client.subscribed(r.typeURL)
	return w, nil
}

func (s *session) newWatch(r *request) (watch, error) {
	if len(s.watches) == maxTypes {
		return nil, status.Errorf(codes.ResourceExhausted, "more than %d types are subscribed to", maxTypes)
	}
	if err := s.client.checkSupported(r.typeURL, r.sotw); err != nil {
		return nil, err
	}
	store := s.server.store
	if r.typeURL == workloadType || r.typeURL == workloadapi.AddressType {
		if err := s.budget.Hold(budget.AddressWatches, 1); err != nil {
			return nil, err
		}
	}
	if r.typeURL == workloadType {
		store.ensureWorkloadLog()
	}
	l := store.logOf(r.typeURL)
	if l == nil {
		s.releaseSyncSlot()
	} else {
		store.pacers[s.client.class].follow(s.client)
	}
	switch {
	case l != nil && r.sotw:
		return &sotwWatch{store: store, log: l}, nil
	case l != nil:
		if r.typeURL == security.AuthorizationType {
			s.hold = nil
		} else if s.client.Type == typeZtunnel && s.watches[security.AuthorizationType] == nil {
			wait := policyWait
			if r.resumes {
				wait = resumedPolicyWait
			}
			s.hold = time.After(wait)
		}
		w := &deltaWatch{store: store, log: l, client: s.client, backlog: s.backlog}
		if r.typeURL == workloadType { // Nothing waits for these.
			w.backlog = newBacklog(store, s.client)
		}
		return w, nil
	case s.client.isEnvoy() && (r.typeURL == clusterType || r.typeURL == listenerType):
		return newOwnedWatch(store, s.client, r), nil
	case s.client.isEnvoy() && (r.typeURL == routeType || r.typeURL == extensionType):
		w := newFallbackWatch(store, s.client, r)
		w.trusted = s.mayHaveSecrets()
		return w, nil
	case s.client.isEnvoy() && r.typeURL == secretType:
		if !s.mayHaveSecrets() {
			return nil, status.Error(codes.PermissionDenied,
				"the plaintext port serves Secrets only from a folder (--configDir); use the TLS port")
		}
		return &secretWatch{owned: newOwnedWatch(store, s.client, r)}, nil
	case slices.Contains(store.deriver.Types(), r.typeURL), s.client.proxy.Ingress && r.typeURL == bucketType:
		return newNamedWatch(store, s.client, r), nil
	case isDebugType(r.typeURL):
		return s.server.newStatusWatch(r, s.caller)
	}
	return &emptyWatch{typeURL: r.typeURL, sotw: r.sotw}, nil
}

func (s *session) mayHaveSecrets() bool { return s.caller != nil || s.server.options.PlaintextSecrets }

func (s *session) push(ctx context.Context) error {
	var push []response
	began := time.Now()
	if err := s.runMetered(ctx, func() (err error) {
		push, err = s.collect()
		if err == nil {
			err = s.chargePush(push)
		}
		return err
	}); err != nil || len(push) == 0 {
		return err
	}
	defer s.stall.Stop()
	for i := range push {
		r := &push[i]
		if !s.budget.Metered() && r.queued.IsZero() && r.typeURL == workloadapi.AddressType {
			r.onWritten = s.releaseSyncSlot
		}
		metrics := s.client.sending(r, began)
		s.stall.Reset(sendTimeout)
		if err := s.stream.SendMsg(r); err != nil {
			releaseUnsent(push[i:])
			return err
		}
		metrics.sent(r, began)
	}
	return nil
}

func (s *session) collect() (push []response, err error) {
	store := s.server.store
	store.mu.RLock()
	defer store.mu.RUnlock()
	if s.budget.Metered() {
		defer func(began time.Time) { s.budget.Spend(time.Since(began)) }(time.Now())
	}
	if s.heldForProof() {
		return nil, nil
	}
	if s.hold == nil {
		s.charged.unanswered = 0
	}
	push, later := s.collectClusters()
	for _, w := range s.order {
		if s.hold != nil && w.typeURL == workloadapi.AddressType || slices.Contains(later, w.typeURL) {
			continue
		}
		responses, err := w.collect()
		if err != nil {
			return nil, err
		}
		push = append(push, responses...)
	}
	return inOrder(push), nil
}

// clientWentAway reports whether a stream ended because its client went away.
func clientWentAway(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) ||
		slices.Contains([]codes.Code{codes.Canceled, codes.Unavailable, codes.DeadlineExceeded}, status.Code(err))
}
