package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/version"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/authn"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/ca"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/debug"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/webhook"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// listen opens every port at once, so that start-up fails if one is in use.
func (s *server) listen() error {
	serving := &ca.Serving{Authority: s.authority, External: s.external, Names: s.certificateNames}
	routes := s.routes()
	validator := http.NewServeMux()
	validator.Handle("POST /validate", &webhook.Validator{
		Install: s.mesh.Settings.Install, Policy: s.policy,
		Settings: func() settings.Values { return *s.settings.Load() }, Called: s.webhookCalled,
	})
	injector := &webhook.Injector{Mesh: s.proxyMesh}
	validator.Handle("POST /inject", injector)
	validator.Handle("POST /inject/", injector)
	registerProblemMetrics(s)

	serveSecure := func(ctx context.Context, l net.Listener) error { return s.serveSecure(ctx, l, serving) }
	serveRoutes := func(ctx context.Context, l net.Listener) error {
		return s.serveHTTP(ctx, budget.Listener(l), routes)
	}
	for _, port := range []struct {
		flag, address string
		serve         func(context.Context, net.Listener) error
	}{
		{"grpcAddr", s.grpcAddr, s.servePlaintext},
		{"secureGRPCAddr", s.secureGRPCAddr, serveSecure},
		{"httpAddr", s.httpAddr, serveRoutes},
		{"monitoringAddr", s.monitoringAddr, serveRoutes},
		{"httpsAddr", s.httpsAddr, func(ctx context.Context, l net.Listener) error {
			return s.serveHTTP(ctx, tls.NewListener(budget.Listener(l), serving.Config(s.tlsVersion)), validator)
		}},
	} {
		if port.address == "" {
			continue
		}
		listener, err := net.Listen("tcp", port.address)
		if err != nil {
			return fmt.Errorf("--%s: %w", port.flag, err)
		}
		slog.Info("listening", port.flag, listener.Addr().String())
		s.jobs = append(s.jobs, func(ctx context.Context) error { return port.serve(ctx, listener) })
	}
	return nil
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if reasons := s.unready(); len(reasons) > 0 {
			http.Error(w, strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.HandleFunc("GET /problems", func(w http.ResponseWriter, _ *http.Request) {
		for _, problem := range s.sourceProblems() {
			fmt.Fprintln(w, printable.Line(problem))
		}
	})
	mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, version.Get()) })
	mux.HandleFunc("GET /ca", s.reportCA)
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.Handle("/debug/", debug.Handler(s.mesh, s.xds, s.profile))
	return mux
}

func (s *server) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: budget.Handler(handler), MaxHeaderBytes: budget.MaxHeaders,
		ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	return s.serveUntil(ctx, func() error { return server.Serve(listener) }, func(grace context.Context) {
		if err := server.Shutdown(grace); err != nil {
			_ = server.Close()
		}
	})
}

func (s *server) servePlaintext(ctx context.Context, listener net.Listener) error {
	if address, ok := listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() {
		slog.Warn("plaintext xDS shows the whole mesh to anyone who can reach it", "grpcAddr", address.String())
	}
	g := s.newGRPC(insecure.NewCredentials())
	s.xds.Register(g, nil)
	return s.serveGRPC(ctx, listener, g)
}

func (s *server) serveSecure(ctx context.Context, listener net.Listener, serving *ca.Serving) error {
	authenticator := &authn.Authenticator{
		Tokens: s.tokens, ClusterID: s.install.ClusterID, Mesh: func() *config.Mesh { return s.settings.Load().Mesh },
	}
	g := s.newGRPC(credentials.NewTLS(serving.MutualConfig(s.tlsVersion)))
	s.xds.Register(g, authenticator)
	if s.hasCA {
		(&ca.Service{
			Authority: s.authority, Authenticator: authenticator, Budgets: s.budgets,
			Impersonation: &ca.Impersonation{Trusted: s.trustedAccounts, Mesh: authenticator.Mesh, Views: s.pods},
		}).Register(g)
	}
	// Wait for the first sync. Before it the trust domain is not known, so certificates could get the wrong one.
	select {
	case <-s.mesh.Graph.Synced():
		return s.serveGRPC(ctx, listener, g)
	case <-ctx.Done():
		return listener.Close()
	}
}

func (s *server) newGRPC(creds credentials.TransportCredentials) *grpc.Server {
	return grpc.NewServer(append(s.xds.ServerOptions(creds),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time: s.keepaliveInterval, Timeout: s.keepaliveTimeout,
			MaxConnectionAge: s.connectionAge, MaxConnectionAgeGrace: 10 * time.Second, // gRPC adds the jitter.
		}),
		// gRPC's default would drop ztunnel, which pings every 30 s.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{
			MinTime: 5 * time.Second, PermitWithoutStream: true,
		}),
		grpc.ConnectionTimeout(10*time.Second),
	)...)
}

func (s *server) serveGRPC(ctx context.Context, listener net.Listener, g *grpc.Server) error {
	return s.serveUntil(ctx, func() error { return g.Serve(listener) }, func(grace context.Context) {
		defer context.AfterFunc(grace, g.Stop)()
		g.GracefulStop()
	})
}

// serveUntil runs serve until ctx ends, and then gives stop the time that is allowed for shutting down.
func (s *server) serveUntil(ctx context.Context, serve func() error, stop func(grace context.Context)) error {
	failed := make(chan error, 1)
	go func() { failed <- serve() }()
	select {
	case err := <-failed:
		return errors.Join(errors.New("a listener stopped unexpectedly"), err)
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.shutdown)
		defer cancel()
		stop(grace)
		return nil
	}
}
