package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mizzen-mesh/mizzen/cni/internal/reconcile"
)

// nodeStatus is the answer of /pods.
type nodeStatus struct {
	Node     string             `json:"node"`
	Ztunnels int                `json:"ztunnels"`
	Released bool               `json:"released"`
	Pods     []reconcile.Status `json:"pods"`
}

func (s *Settings) stateAddress() string { return fmt.Sprintf("127.0.0.1:%d", s.statePort) }

func (a *agent) serveHTTP() (stop func(), err error) {
	health, metrics, state := http.NewServeMux(), http.NewServeMux(), http.NewServeMux()
	health.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	health.HandleFunc("GET /readyz", a.serveReadiness)
	metrics.Handle("GET /metrics", promhttp.HandlerFor(a.metrics(), promhttp.HandlerOpts{}))
	state.HandleFunc("GET /pods", a.servePods)

	var servers []*http.Server
	stop = func() {
		for _, server := range servers {
			server.Close()
		}
	}
	for _, server := range []*http.Server{
		{Addr: fmt.Sprintf(":%d", a.settings.readinessPort), Handler: health},
		{Addr: fmt.Sprintf(":%d", a.settings.metricsPort), Handler: metrics},
		{Addr: a.settings.stateAddress(), Handler: state},
	} {
		listener, err := net.Listen("tcp", server.Addr)
		if err != nil {
			stop()
			return nil, err
		}
		server.ReadHeaderTimeout, server.IdleTimeout = 10*time.Second, 2*time.Minute
		servers = append(servers, server)
		go func() { _ = server.Serve(listener) }() // It retries what it can, and ends when closed.
	}
	return stop, nil
}

// serveReadiness counts the API server only during start-up. Later the cache carries us through its outages.
func (a *agent) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	problems := a.readiness.problems()
	if len(problems) == 0 {
		fmt.Fprintln(w, "ready")
		return
	}
	http.Error(w, strings.Join(append(problems, a.cluster.health.Problems()...), "\n"), http.StatusServiceUnavailable)
}

func (a *agent) servePods(w http.ResponseWriter, r *http.Request) {
	if !a.serving.Load() {
		a.serveReadiness(w, r)
		return
	}
	status := nodeStatus{
		a.settings.node, a.reconciler.Ztunnels().Connected(), a.released.Load(), a.reconciler.Statuses(),
	}
	for _, pod := range status.Pods {
		status.Released = status.Released && pod.State == reconcile.StateOutside
	}
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(status) // The caller has gone.
}

func (a *agent) metrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		a.reporter.repairs, a.reporter.failures)
	gauge := func(name, help string, labels prometheus.Labels, read func() int) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels},
			func() float64 {
				if !a.serving.Load() {
					return 0
				}
				return float64(read())
			}))
	}
	gauge("ztunnel_connected", "The number of ztunnels that are connected to the agent.", nil, func() int {
		return a.reconciler.Ztunnels().Connected()
	})
	gauge("istio_cni_install_ready", "Whether the agent is ready.", nil, func() int {
		return 1 - min(1, len(a.readiness.problems()))
	})
	for _, state := range reconcile.States {
		gauge("mizzen_cni_pods", "The node's pods, by enrolment state.",
			prometheus.Labels{"state": string(state)}, func() int { return a.reconciler.Census()[state] })
	}
	return registry
}

// PrintStatus copies /pods of the agent that runs beside us to out.
func PrintStatus(ctx context.Context, settings *Settings, out io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+settings.stateAddress()+"/pods", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return fmt.Errorf("ask the node agent: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body)
		return fmt.Errorf("the node agent is not ready: %s", strings.TrimSpace(string(reason)))
	}
	_, err = io.Copy(out, response.Body)
	return err
}
