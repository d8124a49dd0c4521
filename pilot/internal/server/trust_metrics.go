package server

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mizzen-mesh/mizzen/internal/source/kube"
)

func registerPolicyMetrics(source *kube.Source) {
	promauto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "mizzen_policy_proof_age_seconds",
		Help: "Seconds since this replica's policies were last confirmed to be up to date. It is usually under 35.",
	}, func() float64 { return time.Since(source.Proven()).Seconds() })
	promauto.NewCounterFunc(prometheus.CounterOpts{
		Name: "mizzen_policy_watch_lags_total",
		Help: "Watches of policies that lagged behind the API server, and were replaced.",
	}, func() float64 { return float64(source.Lags()) })
}

func registerCAMetrics(problems func() []string) {
	promauto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "mizzen_ca_problems", Help: "Faults of the CA or of a serving certificate from another: it has " +
			"expired, or its Secret or files are missing or invalid.",
	}, func() float64 { return float64(len(problems())) })
}
