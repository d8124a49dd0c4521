package xds

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

var delays = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 3, 5, 10, 30}

// The names that start with pilot_ are istiod's, which its dashboards read exactly as they are.
var (
	byType = []string{"type"}

	connectedClients = promauto.NewGaugeVec(prometheus.GaugeOpts{Name: "pilot_xds", Help: "Connected xDS clients."},
		[]string{"version"})
	pushes = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "pilot_xds_pushes", Help: "xDS responses sent.",
	}, byType)
	triggers = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "pilot_push_triggers", Help: "Updates that changed what is served.",
	}, byType)
	rejects = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "pilot_total_xds_rejects", Help: "xDS responses that a client rejected.",
	}, byType)
	refusedStreams = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "mizzen_xds_refusals_total", Help: "xDS streams that the server ended with an error.",
	}, []string{"code"})
	internalErrors = promauto.NewCounter(prometheus.CounterOpts{
		Name: "pilot_total_xds_internal_errors", Help: "Internal errors of the xDS server.",
	})

	pushTime = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "pilot_xds_push_time", Help: "Seconds to put a response together and hand it to the transport.",
		Buckets: delays}, byType)
	pushSize = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "pilot_xds_config_size_bytes", Help: "Size of xDS responses.",
		Buckets: prometheus.ExponentialBuckets(100, 10, 7)}, byType)
	queueTime = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "pilot_proxy_queue_time", Help: "Seconds from a change's arrival until its push to a client begins.",
		Buckets: delays})
	convergenceTime = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "pilot_proxy_convergence_time",
		Help: "Seconds from a change's arrival until it has been sent to a client.", Buckets: delays})
	changeToACK = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "mizzen_xds_change_to_ack_seconds",
		Help: "Seconds from a change's arrival until a client has acknowledged it.", Buckets: delays}, byType)
)

// typeMetrics are the series of one type, looked up once for each stream.
type typeMetrics struct {
	pushes, rejects         prometheus.Counter
	time, size, changeToACK prometheus.Observer
}

func metricsOf(typeURL string) *typeMetrics {
	short := shortName(typeURL)
	return &typeMetrics{
		pushes: pushes.WithLabelValues(short), rejects: rejects.WithLabelValues(short),
		time: pushTime.WithLabelValues(short), size: pushSize.WithLabelValues(short),
		changeToACK: changeToACK.WithLabelValues(short),
	}
}

func (m *typeMetrics) sent(r *response, began time.Time) {
	now := time.Now()
	m.pushes.Inc()
	m.time.Observe(now.Sub(began).Seconds())
	m.size.Observe(float64(r.size()))
	if !r.queued.IsZero() {
		queueTime.Observe(max(began.Sub(r.queued), 0).Seconds())
		convergenceTime.Observe(now.Sub(r.queued).Seconds())
	}
}

func countTriggers(update *resource.Update) {
	if len(update.Addresses) > 0 {
		triggers.WithLabelValues("ambient").Inc()
	}
	if len(update.Policies) > 0 {
		triggers.WithLabelValues("config").Inc()
	}
	if len(update.Subscribed) > 0 {
		triggers.WithLabelValues("endpoint").Inc()
	}
}
