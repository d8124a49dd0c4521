package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// registerGraphMetrics exports what the graph's one writer spends its time on. Every change waits for it.
func registerGraphMetrics(registry prometheus.Registerer, graph *krt.Graph) {
	batches := promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
		Name: "mizzen_graph_batch_seconds", Help: "Seconds taken to compute each batch of configuration changes.",
		Buckets: []float64{.0001, .001, .01, .1, .5, 1, 5, 30},
	})
	slowest := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "mizzen_graph_slowest_collection_seconds_total",
		Help: "Seconds spent in each collection, counting only the batches in which it was the slowest.",
	}, []string{"collection"})
	graph.OnTiming(func(t krt.Timing) {
		batches.Observe(t.Took.Seconds())
		slowest.WithLabelValues(t.Slowest).Add(t.SlowestTook.Seconds())
	})

	busy := prometheus.NewDesc("mizzen_graph_busy_seconds",
		"Seconds that the current batch has been running, labelled with the collection that is being computed.",
		[]string{"collection"}, nil)
	queued := prometheus.NewDesc("mizzen_graph_backlog_changes", "Changes that are waiting to be computed.", nil, nil)
	waited := prometheus.NewDesc("mizzen_graph_backlog_seconds",
		"Seconds that the oldest change has been waiting to be computed.", nil, nil)
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		load := graph.Load()
		out <- prometheus.MustNewConstMetric(busy, prometheus.GaugeValue, load.Busy.Seconds(), load.Collection)
		out <- prometheus.MustNewConstMetric(queued, prometheus.GaugeValue, float64(load.Queued))
		out <- prometheus.MustNewConstMetric(waited, prometheus.GaugeValue, load.Waited.Seconds())
	}))
}
