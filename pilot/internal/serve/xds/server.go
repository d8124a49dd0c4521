package xds

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

// Limits for every caller, beside those of its budget. docs/internals/xds.md states them for operators.
const (
	maxLogNames     = 2_000_000
	maxDerivedNames = 100_000
	maxTypes        = 32
	// maxName is the most bytes in a resource's name or type. maxRest is the most in all of a request but its names and
	// a NACK's reason.
	maxName = 4 << 10
	maxRest = 512 << 10
	// sendTimeout is how long a send may wait for a client that has stopped reading.
	sendTimeout = budget.ClientTimeout
	// policyWait is how long a ztunnel's first addresses wait for its request for policies, which follows at once.
	// One that is reconnecting is carrying traffic, so its wait allows for lost packets.
	policyWait        = 500 * time.Millisecond
	resumedPolicyWait = 3 * time.Second
	// A trusted caller's delta stream takes one of maxFullSyncs slots when its first request begins to arrive, and
	// keeps it until its first addresses have been written or syncLease has passed. So a storm of reconnects needs
	// bounded memory. Other callers never queue here: their budgets bound them.
	maxFullSyncs = 8
	syncLease    = time.Second
)

var errStalled = status.Errorf(codes.ResourceExhausted,
	"the client has read nothing, or has been over its budget, for %v", sendTimeout)

// Options describe the server to its clients.
type Options struct {
	// Name tells this replica from the others.
	Name string
	// Namespace is the system namespace. Its service accounts may see the status of every client.
	Namespace string
	// Budgets bounds what each caller can cost.
	Budgets *budget.Budgets
	// Proxy verifies that a caller is the waypoint or the gateway that it claims to be, and returns the key of its
	// configuration. It takes from the claim only what it cannot look up. Its error is PERMISSION_DENIED, or NOT_FOUND
	// if the caller's Pod or Gateway has not been seen. The zero caller is a gateway on the plaintext port.
	Proxy func(caller identity.Caller, claim ir.Proxy) (ir.Proxy, error)
	// Refused, if set, is told when a refusal begins to stand, and when it ends. It must not block.
	Refused func(r Refusal, stands bool)
	// PlaintextSecrets lets a proxy on loopback have its Secrets over the plaintext port.
	PlaintextSecrets bool
	// Settled, if set, is closed once waypoints and gateways may be answered. Other clients do not wait for it.
	Settled <-chan struct{}
	// Current, if set, reports whether what has been published is up to date.
	Current func() bool
	// Prove, if set, returns once the policies that have been published are at least as new as the cluster's were at
	// since. It fails only when ctx ends.
	Prove func(ctx context.Context, since time.Time) error
}

// Server serves xDS on any number of gRPC servers.
type Server struct {
	options   Options
	store     *store
	syncSlots chan struct{}
	closed    context.Context
	close     context.CancelFunc
	refusals  *budget.Refusals

	mu      sync.Mutex
	clients map[*client]context.CancelCauseFunc // The value ends the client's stream.
	// proxies has the verified waypoints and gateways among the clients, by namespace.
	proxies      map[string]map[*client]context.CancelCauseFunc
	spreadTimers map[*client]*time.Timer
	versions     map[string]int
	lastNumber   uint64
}

// NewServer returns a server that holds its streams back until the first [Server.Publish].
func NewServer(deriver Deriver, options Options) *Server {
	s := &Server{
		options: options, store: newStore(deriver, options.Refused), syncSlots: make(chan struct{}, maxFullSyncs),
		refusals: budget.NewRefusals(),
		clients:  map[*client]context.CancelCauseFunc{}, spreadTimers: map[*client]*time.Timer{},
		versions: map[string]int{},
		proxies:  map[string]map[*client]context.CancelCauseFunc{},
	}
	refusedStreams.WithLabelValues(codes.ResourceExhausted.String()) // Starting at zero lets an alert see the first.
	s.closed, s.close = context.WithCancel(context.Background())
	return s
}

// ServerOptions are those that a gRPC server with these credentials needs for [Server.Register].
func (s *Server) ServerOptions(creds credentials.TransportCredentials) []grpc.ServerOption {
	return append(s.options.Budgets.ServerOptions(creds), grpc.ForceServerCodecV2(newCodec()),
		grpc.WriteBufferSize(256<<10))
}

// Register adds the aggregated discovery service to g. With a nil authenticator, anyone may connect.
func (s *Server) Register(g *grpc.Server, authenticator identity.Authenticator) {
	stream := func(name string, sotw bool) grpc.StreamDesc {
		return grpc.StreamDesc{StreamName: name, ServerStreams: true, ClientStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error { return s.serve(stream, sotw, authenticator) }}
	}
	g.RegisterService(&grpc.ServiceDesc{
		ServiceName: "envoy.service.discovery.v3.AggregatedDiscoveryService",
		Streams: []grpc.StreamDesc{
			stream("StreamAggregatedResources", true), stream("DeltaAggregatedResources", false),
		},
	}, nil)
}

// Publish makes update part of what is served, and takes it over. Calls must not overlap.
func (s *Server) Publish(update *resource.Update) {
	countTriggers(update)
	s.store.publish(update)
}

// Close ends every stream, and refuses new ones, so that clients move to another replica.
func (s *Server) Close() { s.close() }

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

// serve runs the session on another goroutine and only waits, since returning from the handler is the one way to
// interrupt a receive or a send.
func (s *Server) serve(stream grpc.ServerStream, sotw bool, authenticator identity.Authenticator) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	defer context.AfterFunc(s.closed, func() { end(errShuttingDown) })()
	session := &session{
		server: s, stream: stream, sotw: sotw, end: end, releaseSyncSlot: func() {}, watches: map[string]watch{},
	}
	session.resumed.since = time.Now()
	if err := s.admit(ctx, session, authenticator); err != nil {
		end(err)
	} else {
		go func() { end(session.run(ctx)) }()
	}
	<-ctx.Done()

	err := context.Cause(ctx)
	if !clientWentAway(err) {
		refusedStreams.WithLabelValues(status.Code(err).String()).Inc()
		if s.refusals.ShouldLog(stream.Context(), err) {
			slog.Warn("ended an xDS stream", "from", addressOf(stream.Context()), "reason",
				status.Convert(err).Message())
		}
	}
	if errors.Is(err, errStalled) {
		budget.CloseConnection(stream.Context())
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *Server) connect(ctx context.Context, session *session, first *request) (*client, error) {
	node, err := parseNode(first.node)
	if err != nil {
		return nil, err
	}
	first.node = nil // It can be large, and the request may be kept.
	if err := s.verify(ctx, session, &node); err != nil {
		return nil, err
	}
	if err := session.awaitSettled(ctx, &node); err != nil {
		return nil, err
	}
	c := &client{
		Node: node, caller: session.caller, class: session.budget.Class,
		address: addressOf(ctx), connected: time.Now(), wake: make(chan struct{}, 1), types: map[string]*progress{},
	}
	node.warnIfUnsupported()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastNumber++
	c.number = s.lastNumber
	s.clients[c] = session.end
	if c.isEnvoy() && c.caller != nil {
		addTo(s.proxies, c.Namespace, c, session.end)
	}
	s.countLocked(c.Version, 1)
	slog.Debug("a client connected", "proxy", c.ID, "from", c.address)
	return c, nil
}

func (s *Server) disconnect(c *client) {
	s.store.pacers[c.class].forget(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
	removeFrom(s.proxies, c.Namespace, c)
	if timer := s.spreadTimers[c]; timer != nil {
		timer.Stop()
		delete(s.spreadTimers, c)
	}
	s.countLocked(c.Version, -1)
	slog.Debug("a client disconnected", "proxy", c.ID, "from", c.address)
}

// countLocked drops a version's series with its last client, since clients choose the label.
func (s *Server) countLocked(version string, change int) {
	version = strings.ToValidUTF8(version[:min(len(version), 64)], "")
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
