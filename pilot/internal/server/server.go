// Package server puts pilot-discovery together: a source, the derivation, and what serves and writes it.
package server

import (
	"context"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mizzen-mesh/mizzen/internal/source/openid"
	"github.com/mizzen-mesh/mizzen/internal/version"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/status"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/authn"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/ca"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/xds"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// job runs until its context ends. An error stops the whole server.
type job func(context.Context) error

type server struct {
	*Options
	mesh      *derive.Mesh
	xds       *xds.Server
	budgets   *budget.Budgets
	authority *ca.Authority
	external  *ca.External // Nil unless the serving certificate comes from files.
	settings  atomic.Pointer[settings.Values]
	stopping  atomic.Bool

	// What differs between a cluster and a folder.
	tokens        authn.Tokens
	pods          []ca.Pods
	ownCA         job // Finds or makes a root, when none is mounted.
	problems      []func() []string
	current       func() bool
	prove         func(context.Context, time.Time) error
	webhookCalled func()
	proxyValues   *valuesReader
	refusals      *status.Refusals

	jobs      []job
	afterSync []job
}

// Run serves until ctx ends.
func Run(ctx context.Context, o *Options) error {
	s := &server{Options: o, mesh: derive.New(o.install, o.policy), authority: &ca.Authority{}}
	current := func() bool { return s.current == nil || s.current() }
	prove := func(ctx context.Context, since time.Time) error {
		if s.prove == nil {
			return nil
		}
		return s.prove(ctx, since)
	}
	s.budgets = budget.New(budget.Defaults, s.classify)
	issuers := openid.New(s.mesh.Inputs, s.mesh.WantedIssuers)
	s.jobs = append(s.jobs, issuers.Run)
	s.xds = xds.NewServer(s.mesh, xds.Options{
		Name: o.replica, Namespace: o.install.Namespace, Current: current, Prove: prove, Settled: issuers.Settled(),
		Budgets: s.budgets, Proxy: s.proxies().Prove, PlaintextSecrets: s.configDir != "",
		Refused: s.noteRefusal,
	})
	s.verifyProxiesOnChange()
	s.pods = []ca.Pods{ca.WatchedPods{Inputs: s.mesh.Inputs, ByNode: s.mesh.Cache.ByNode}}
	s.settings.Store(&settings.Values{Mesh: config.DefaultMesh(), Root: o.install.Namespace})
	s.mesh.Settings.Subscribe(func(values settings.Values) { s.settings.Store(&values) })
	s.warnOfNewTrustDomain()
	s.mesh.OnUpdate(s.xds.Publish)
	s.mesh.OnWarning(warn)
	registerMeshMetrics(s.mesh)
	s.findServingFiles()
	registerCAMetrics(s.certificateProblems)

	useSource := s.useCluster
	if o.configDir != "" {
		useSource = s.useFolder
	}
	for _, step := range []func() error{useSource, s.useMeshFile, s.useCA, s.listen} {
		if err := step(); err != nil {
			return err
		}
	}
	slog.Info("Mizzen is starting", "version", version.Get().String(), "revision", o.install.Revision)
	return s.run(ctx)
}

func warn(text string) { slog.Warn(text) }

func (s *server) run(ctx context.Context) error {
	began := time.Now()
	running, ctx := errgroup.WithContext(ctx)
	start := func(jobs []job) {
		for _, job := range jobs {
			running.Go(func() error { return job(ctx) })
		}
	}
	start(s.jobs)
	running.Go(func() error {
		s.mesh.Graph.Run(ctx)
		return nil
	})
	running.Go(func() error {
		remind(ctx, slog.Default(), s.unready, s.sourceProblems)
		return nil
	})
	select {
	case <-s.mesh.Graph.Synced():
		slog.Info("synced, and serving", "took", time.Since(began).Round(time.Millisecond))
		start(s.afterSync)
		debug.FreeOSMemory() // Start-up leaves more garbage than the next hours will.
	case <-ctx.Done():
	}
	<-ctx.Done()
	s.stopping.Store(true)
	s.xds.Close()
	return running.Wait()
}

// unready returns the reasons why the server is not ready. After the first sync a failing source is not one of them,
// since the server goes on serving the last known state.
func (s *server) unready() []string {
	select {
	case <-s.mesh.Graph.Synced():
	default:
		return append(s.sourceProblems(), "waiting for: "+strings.Join(s.mesh.Graph.Unsynced(), ", "))
	}
	switch {
	case s.stopping.Load():
		return []string{"shutting down"}
	case s.usesTLS():
		return s.unusableCertificates()
	}
	return nil
}

func (s *server) sourceProblems() (lines []string) {
	for _, problems := range s.problems {
		lines = append(lines, problems()...)
	}
	return lines
}
