package traffic

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/ztunnel"
)

// This file finds the proxies of a cluster, and reads their ports. Their logs are read in logs.go.

const (
	ztunnelMetricsPort = 15020
	// maxEnvoyPage bounds the counters of a waypoint or a gateway, since a tenant decides what its pod answers.
	maxEnvoyPage = 32 << 20
)

// proxy is the pod of a ztunnel, a waypoint or a gateway.
type proxy struct {
	*corev1.Pod
	author flow.Author
}

func (p proxy) String() string {
	if p.author == flow.ByZtunnel {
		return "the ztunnel on " + p.Spec.NodeName
	}
	return "pod/" + p.Name + "." + p.Namespace
}

// reader passes the proxy's records to use.
func (p proxy) reader(use func(source string, r *flow.Record)) *flow.Reader {
	source := p.String()
	return &flow.Reader{Author: p.author, Use: func(r *flow.Record) {
		if p.author == flow.ByEnvoy {
			r.Proxy = model.Key{Namespace: p.Namespace, Name: p.Name}
		}
		use(source, r)
	}}
}

// each calls a function for several items at once.
func each[T any](items []T, do func(int, T)) {
	var group errgroup.Group
	group.SetLimit(connect.MaxForwards)
	for i, item := range items {
		group.Go(func() error {
			do(i, item)
			return nil
		})
	}
	_ = group.Wait() // Nothing fails.
}

// find returns the running proxies of the namer's mesh, and reports those that are missing or log too little.
func (r *reading) find(ctx context.Context) (ztunnels, envoys []proxy, err error) {
	pods, err := r.Cluster.Ztunnels(ctx, "")
	if err != nil {
		return nil, nil, err
	}
	served := map[string]bool{}
	for i := range pods {
		ztunnels, served[pods[i].Spec.NodeName] = append(ztunnels, proxy{&pods[i], flow.ByZtunnel}), true
	}
	r.mu.Lock()
	nodes, known := r.Namer.Nodes(), r.Namer.Proxies()
	r.mu.Unlock()
	for _, node := range nodes {
		if !served[node] {
			r.report(noZtunnel, "%s", node)
		}
	}
	envoys = make([]proxy, len(known))
	each(known, func(i int, p flow.Proxy) {
		switch pod, err := r.Cluster.Client.CoreV1().Pods(p.Pod.Namespace).Get(ctx, p.Pod.Name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
		case err != nil:
			r.report(noLog, "pod/%s.%s (%v)", p.Pod.Name, p.Pod.Namespace, err)
		case pod.Status.Phase == corev1.PodRunning:
			envoys[i] = proxy{pod, flow.ByEnvoy}
			if r.Logs && p.Unlogged {
				r.report(unlogged, "%s", p.Name)
			}
		}
	})
	return ztunnels, slices.DeleteFunc(envoys, func(p proxy) bool { return p.Pod == nil }), nil
}

// cluster reads open connections before logs, so that one that closes meanwhile is not missed. It reads ztunnels before
// Envoys, since their lines say which pod had an address.
func (r *reading) cluster(ctx context.Context) error {
	ztunnels, envoys, err := r.find(ctx)
	if err != nil {
		return err
	}
	for _, proxies := range [][]proxy{ztunnels, envoys} {
		each(proxies, func(_ int, p proxy) {
			if r.Connections && p.author == flow.ByZtunnel {
				r.connections(ctx, p)
			}
			if r.Logs {
				r.log(ctx, p)
			}
			if r.Counters {
				r.counters(ctx, p)
			}
		})
	}
	return context.Cause(ctx)
}

func (r *reading) ask(ctx context.Context, p proxy, port int, method, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, connect.PodTimeout, errSilent)
	defer cancel()
	if p.author == flow.ByEnvoy {
		return r.Cluster.LimitedHTTP(ctx, p.Pod, port, method, path, maxEnvoyPage)
	}
	return r.Cluster.HTTP(ctx, p.Pod, port, method, path)
}

func (r *reading) connections(ctx context.Context, p proxy) {
	var dump *ztunnel.Dump
	text, err := r.ask(ctx, p, connect.ProxyAdminPort, http.MethodGet, "/config_dump")
	if err == nil {
		dump, err = ztunnel.Parse(text)
	}
	if err != nil {
		r.report(noConnections, "%s (%v)", p, err)
		return
	}
	for _, record := range dump.Open(time.Now()) {
		r.take(p.String(), &record)
	}
	if r.Logs {
		r.checkLevel(ctx, p)
	}
}

// checkLevel asks a ztunnel for its log level. A POST with no level changes nothing.
func (r *reading) checkLevel(ctx context.Context, p proxy) {
	text, _ := r.ask(ctx, p, connect.ProxyAdminPort, http.MethodPost, "/logging")
	if _, levels, found := strings.Cut(string(text), "current log level is "); found && !logsAccess(levels) {
		r.report(quietZtunnel, "%s", p)
	}
}

// logsAccess takes directives such as "access=info,warn".
func logsAccess(directives string) bool {
	levels := map[string]string{}
	for directive := range strings.SplitSeq(strings.TrimSpace(directives), ",") {
		at := strings.LastIndexByte(directive, '=')
		levels[directive[:max(at, 0)]] = directive[at+1:]
	}
	level, own := levels["access"]
	if !own {
		level = levels[""]
	}
	return slices.Contains([]string{"info", "debug", "trace"}, level)
}

func (r *reading) counters(ctx context.Context, p proxy) {
	port, path := ztunnelMetricsPort, "/metrics"
	if p.author == flow.ByEnvoy { // The filter saves the histograms, which are most of the page.
		port = connect.ProxyAdminPort
		path = "/stats/prometheus?filter=" + url.QueryEscape("istio_(requests|tcp_connections)")
	}
	text, err := r.ask(ctx, p, port, http.MethodGet, path)
	if err != nil {
		r.report(noCounters, "%s (%v)", p, err)
		return
	}
	reader := p.reader(r.take)
	_ = flow.Lines(bytes.NewReader(text), reader.Line) // It is in memory.
	r.finish("the counters of "+p.String(), reader)
}
