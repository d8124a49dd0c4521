// Package xds serves encoded resources over the aggregated discovery service, delta and state of the world.
//
// It promises that no client is answered before the first update, that a client sees whole updates only, that a
// policy reaches a delta client before any Workload that names it and is removed after the last, and that a slow
// client delays nobody else.
package xds

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/pilot/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/resource"
)

// Limits. docs/xds.md states them for operators.
const (
	// maxRequest has room for a reconnect that names two million resources.
	maxRequest      = 256 << 20
	maxLogNames     = 2_000_000
	maxDerivedNames = 100_000
	maxTypes        = 32
	// stallLimit is how long a send may wait for a client that has stopped reading.
	stallLimit = time.Minute
	// policyWait is how long a ztunnel's first addresses wait for its request for policies, which follows at once.
	policyWait = 500 * time.Millisecond
	// A delta stream takes one of fullSyncs places before its first request is read, and keeps it until its first
	// addresses have been written or syncLease has passed. So a storm of reconnects needs bounded memory.
	fullSyncs = 8
	syncLease = time.Second
)

// Options describe the server to its clients.
type Options struct {
	// Name tells this replica from the others.
	Name string
	// Namespace is the system namespace. Its service accounts may see the status of every client.
	Namespace string
}

// Server serves xDS on any number of gRPC servers.
type Server struct {
	options  Options
	store    *store
	syncs    chan struct{}
	closed   context.Context
	close    context.CancelFunc
	refusals rate.Sometimes // A refused client keeps trying.

	mu       sync.Mutex
	clients  map[*client]struct{}
	versions map[string]int
	numbered uint64
}

// NewServer returns a server that holds its streams back until the first [Server.Publish].
func NewServer(deriver Deriver, options Options) *Server {
	s := &Server{
		options: options, store: newStore(deriver), syncs: make(chan struct{}, fullSyncs),
		refusals: rate.Sometimes{First: 20, Interval: 5 * time.Second},
		clients:  map[*client]struct{}{}, versions: map[string]int{},
	}
	s.closed, s.close = context.WithCancel(context.Background())
	return s
}

// ServerOptions are those that a gRPC server needs for [Server.Register].
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(maxRequest),
		// A fixed window keeps a request that waits its turn on the client's side. gRPC widens it for a message
		// that is being read. Windows that adapt would also cost a ping for each ACK.
		grpc.StaticStreamWindowSize(64 << 10),
		grpc.StaticConnWindowSize(4 << 20),
		grpc.WriteBufferSize(256 << 10),
	}
}

// Register adds the aggregated discovery service to g. With a nil authenticator, anyone may connect.
func (s *Server) Register(g *grpc.Server, authenticator identity.Authenticator) {
	stream := func(name string, world bool) grpc.StreamDesc {
		return grpc.StreamDesc{StreamName: name, ServerStreams: true, ClientStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error { return s.serve(stream, world, authenticator) }}
	}
	g.RegisterService(&grpc.ServiceDesc{
		ServiceName: "envoy.service.discovery.v3.AggregatedDiscoveryService",
		Streams:     []grpc.StreamDesc{stream("StreamAggregatedResources", true), stream("DeltaAggregatedResources", false)},
	}, nil)
}

// Publish makes update part of what is served, and takes it over. Calls must not overlap.
func (s *Server) Publish(update *resource.Update) {
	countTriggers(update)
	s.store.publish(update)
}

// Close ends every stream, and refuses new ones, so that clients move to another replica.
func (s *Server) Close() { s.close() }

// Resources returns what is served of one type, sorted by name.
func (s *Server) Resources(typeURL string) []*resource.Resource { return s.store.list(typeURL) }

// Clients returns the state of every stream, oldest first.
func (s *Server) Clients() []Client {
	s.mu.Lock()
	clients := make([]*client, 0, len(s.clients))
	for c := range s.clients {
		clients = append(clients, c)
	}
	s.mu.Unlock()
	slices.SortFunc(clients, func(a, b *client) int { return cmp.Compare(a.number, b.number) })
	states := make([]Client, len(clients))
	for i, c := range clients {
		states[i] = c.state()
	}
	return states
}

// serve only waits, since returning is the one way to interrupt a send to a client that has stopped reading.
func (s *Server) serve(stream grpc.ServerStream, world bool, authenticator identity.Authenticator) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	defer context.AfterFunc(s.closed, func() { end(status.Error(codes.Unavailable, "the control plane is shutting down")) })()
	session := &session{server: s, stream: stream, world: world, end: end, admitted: func() {}, watches: map[string]watch{}}
	if err := s.admit(ctx, session, authenticator); err != nil {
		end(err)
	} else {
		defer session.admitted()
		go func() { end(session.run(ctx)) }()
	}
	<-ctx.Done()

	err := context.Cause(ctx)
	if !ordinaryEnd(err) {
		s.refusals.Do(func() {
			slog.Warn("ended an xDS stream", "from", addressOf(stream.Context()), "reason", status.Convert(err).Message())
		})
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// admit holds a stream until it may be read. Answering before the sources have synced would remove live resources,
// and refusing would make ztunnel back off for up to 15 s.
func (s *Server) admit(ctx context.Context, session *session, authenticator identity.Authenticator) error {
	select {
	case <-s.store.synced:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if authenticator != nil {
		caller, err := authenticator.Authenticate(ctx)
		if err != nil {
			return err
		}
		session.caller = &caller
	}
	if session.world {
		return nil
	}
	select {
	case s.syncs <- struct{}{}:
		session.admitted = sync.OnceFunc(func() { <-s.syncs })
		time.AfterFunc(syncLease, session.admitted)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Server) connect(ctx context.Context, first *request, caller *identity.Caller) (*client, error) {
	node, err := parseNode(first.node)
	if err != nil {
		return nil, err
	}
	c := &client{Node: node, address: addressOf(ctx), connected: time.Now(), wake: make(chan struct{}, 1), types: map[string]*progress{}}
	if caller != nil {
		if caller.Namespace != node.Namespace || node.ServiceAccount != "" && caller.ServiceAccount != node.ServiceAccount {
			return nil, status.Errorf(codes.PermissionDenied, "the caller is %s, but its node metadata has NAMESPACE %.80q and SERVICE_ACCOUNT %.80q",
				caller.Account, node.Namespace, node.ServiceAccount)
		}
		c.identity = caller.String()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.numbered++
	c.number = s.numbered
	s.clients[c] = struct{}{}
	s.countLocked(c.Version, 1)
	slog.Debug("a client connected", "proxy", c.ID, "from", c.address)
	return c, nil
}

func (s *Server) disconnect(c *client) {
	s.store.pacer.forget(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
	s.countLocked(c.Version, -1)
	slog.Debug("a client disconnected", "proxy", c.ID, "from", c.address)
}

// countLocked drops a version's series with its last client, since clients choose the label.
func (s *Server) countLocked(version string, change int) {
	s.versions[version] += change
	connectedClients.WithLabelValues(version).Set(float64(s.versions[version]))
	if s.versions[version] == 0 {
		delete(s.versions, version)
		connectedClients.DeleteLabelValues(version)
	}
}

func addressOf(ctx context.Context) string {
	if p, ok := peer.FromContext(ctx); ok {
		return p.Addr.String()
	}
	return ""
}
