// Package agent is the node agent: it wires the cluster, the reconciler, ztunnel and the plugin's installer together,
// in the order that keeps running pods safe.
//
// Nothing is written until the kernel has passed its check and the caches have synced. ztunnel is accepted only once
// every running pod has been found, because its snapshot stops the proxies that it leaves out.
package agent

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mizzen-mesh/mizzen/cni/internal/capture"
	"github.com/mizzen-mesh/mizzen/cni/internal/conflist"
	"github.com/mizzen-mesh/mizzen/cni/internal/podnetns"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/cni/internal/reconcile"
	"github.com/mizzen-mesh/mizzen/internal/netns"
	"github.com/mizzen-mesh/mizzen/internal/version"
)

// hostAuditInterval is short because a few failed probes restart a container.
const hostAuditInterval = 2 * time.Second

type agent struct {
	settings  *Settings
	cluster   *cluster
	reporter  *reporter
	readiness readiness
	auditNow  chan struct{}

	// These are set before serving becomes true.
	hostNetns  *podnetns.Handle
	host       *capture.Host
	installer  *conflist.Installer
	reconciler *reconcile.Reconciler
	serving    atomic.Bool
	released   atomic.Bool
}

// Run runs the agent until ctx ends. Bad settings are an error. A node that it cannot serve is not: it then stays
// unready, says why, and keeps trying.
func Run(ctx context.Context, settings *Settings) error {
	if err := settings.resolve(); err != nil {
		return err
	}
	slog.Info("starting the node agent", "version", version.Get().String(), "node", settings.node)
	cluster, err := connect(settings)
	if err != nil {
		return err
	}
	a := &agent{settings: settings, cluster: cluster, auditNow: make(chan struct{}, 1)}
	a.reporter = newReporter(cluster, settings.node)
	defer a.reporter.close()
	a.readiness.set(stageStart, errStarting)
	stopHTTP, err := a.serveHTTP()
	if err != nil {
		return err
	}
	defer stopHTTP()

	// What the node lacks can come later, as when a kernel module is loaded.
	for {
		a.hostNetns, err = a.openNode()
		if err == nil {
			break
		}
		a.readiness.set(stageStart, err)
		if !sleep(ctx, hostAuditInterval) {
			return nil
		}
	}
	a.readiness.set(stageStart, errStarting)
	defer a.hostNetns.Close()
	defer a.host.Close()
	return a.serve(ctx)
}

func (a *agent) openNode() (*podnetns.Handle, error) {
	// A kernel that cannot capture must not hold up an uninstall.
	if a.settings.enabled {
		if err := capture.CheckKernel(a.settings.capture); err != nil {
			return nil, err
		}
	}
	ns, err := openHostNetns(a.settings.hostRoot)
	if err != nil {
		return nil, err
	}
	if a.host, err = capture.OpenHost(ns, a.settings.capture.Probes); err != nil {
		ns.Close()
		return nil, err
	}
	return ns, nil
}

func openHostNetns(hostRoot string) (*podnetns.Handle, error) {
	ns, err := podnetns.Open(filepath.Join(hostRoot, "proc/1/ns/net"))
	if err != nil {
		return nil,
			fmt.Errorf("cannot open the node's network namespace, which needs the node's /proc mounted and the "+
				"capability SYS_PTRACE: %w", err)
	}
	return ns, nil
}

func (a *agent) serve(ctx context.Context) error {
	s, hostNetns := a.settings, a.hostNetns.ID()
	own, err := podnetns.Identify(netns.ThreadPath)
	if err != nil {
		return err
	}
	install := s.install
	install.OnPodNetwork = own != hostNetns
	a.installer = conflist.New(install)
	cache := reconcile.NewCache(s.install.Entry.Rule, s.capture)
	a.reconciler = reconcile.New(reconcile.Options{
		Cache: cache, Finder: podnetns.NewFinder(filepath.Join(s.hostRoot, "proc"), hostNetns), Host: a.host,
		HostNetns: hostNetns, HostRoot: s.hostRoot, Reporter: a.reporter, Patch: a.cluster.patchPod,
	})
	// They stop in the reverse order, and keep running after ctx ends so that an uninstall can use them.
	core, serving, installing := newTasks(), newTasks(), newTasks()
	defer core.stop()
	defer serving.stop()
	defer installing.stop()
	core.start(cache.Graph.Run)
	core.start(func(ctx context.Context) { a.cluster.watch(ctx, cache) })
	if !await(ctx, cache.Graph.Synced()) {
		return nil
	}

	// A ztunnel that dials waits in the socket's queue until we serve it.
	ztunnels, err := listen("unixpacket", s.zdsSocket)
	if err != nil {
		return err
	}
	defer ztunnels.Close()
	startReconciler := sync.OnceFunc(func() { core.start(a.reconciler.Run) })
	if a.prepare(ctx, installing, ztunnels) {
		startReconciler()
		if err := a.serveSockets(ctx, serving, installing, ztunnels); err != nil {
			return err
		}
	}
	installing.stop()
	return a.shutDown(startReconciler)
}

// prepare installs the plugin and finds every running pod. It reports false if ctx ended first.
func (a *agent) prepare(ctx context.Context, installing *tasks, ztunnels *net.UnixListener) bool {
	if a.settings.enabled {
		a.installPlugin(ctx, installing, ztunnels)
		if ctx.Err() != nil {
			return false
		}
	} else {
		a.reconciler.Release(reconcile.DrainInbound)
	}
	a.reconciler.Audit(ctx)
	return ctx.Err() == nil
}

// serveSockets starts to serve ztunnel and the plugin, and returns when ctx ends or one of their sockets fails.
func (a *agent) serveSockets(ctx context.Context, serving, installing *tasks, ztunnels *net.UnixListener) error {
	plugins, err := listen("unix", filepath.Join(a.settings.runDir, protocol.SocketName))
	if err != nil {
		return err
	}
	broken := make(chan error, 2)
	serving.start(func(ctx context.Context) { broken <- a.reconciler.Ztunnels().Serve(ctx, ztunnels) })
	serving.start(func(ctx context.Context) { broken <- a.servePlugin(ctx, plugins) })
	serving.start(a.runPodAudits)
	serving.start(a.runHostAudits)
	if a.settings.enabled {
		serving.start(a.removeIstioFromHost)
	} else {
		a.readiness.set(stageRelease, errStarting)
		installing.start(a.runRelease)
	}
	a.serving.Store(true)
	a.readiness.set(stageStart, nil)
	slog.Info("serving ztunnel and the CNI plugin")
	select {
	case err := <-broken:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (a *agent) runPodAudits(ctx context.Context) {
	for {
		select {
		case <-time.After(a.settings.auditInterval):
		case <-a.auditNow:
		case <-ctx.Done():
			return
		}
		a.reconciler.Audit(ctx)
		// A busy CNI folder must not keep us auditing without a pause.
		sleep(ctx, 250*time.Millisecond)
	}
}

func (a *agent) runHostAudits(ctx context.Context) {
	for {
		repaired, err := a.host.Audit()
		if a.readiness.set(stageHost, err) {
			a.reporter.Failed(nil, reconcile.PartHost, fmt.Sprintf(
				"Cannot write the node's rules that let kubelet's probes bypass ztunnel: %v.", err))
		}
		if repaired {
			a.reporter.Repaired(nil, reconcile.PartHost,
				"The node's rules for kubelet's probes had been changed or removed, and have been written again.")
		}
		if !sleep(ctx, hostAuditInterval) {
			return
		}
	}
}
