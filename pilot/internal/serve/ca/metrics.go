package ca

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// The names are istiod's.
var (
	requests = promauto.NewCounter(prometheus.CounterOpts{
		Name: "citadel_server_csr_count", Help: "Certificate requests received."})
	issued = promauto.NewCounter(prometheus.CounterOpts{
		Name: "citadel_server_success_cert_issuance_count", Help: "Certificates issued."})
	authenticationFailures = promauto.NewCounter(prometheus.CounterOpts{
		Name: "citadel_server_authentication_failure_count", Help: "Certificate requests refused because the caller " +
			"was not authenticated or not allowed."})
	rootExpiry = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "citadel_server_root_cert_expiry_timestamp", Help: "When the signer's root expires, in Unix seconds."})
	chainExpiry = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "citadel_server_cert_chain_expiry_timestamp",
		Help: "The earliest expiry in the signing certificate's chain, including the root, in Unix seconds."})
)

var trustedRoots = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "mizzen_ca_roots", Help: "The number of roots that proxies are told to trust. It is one higher during a " +
		"rotation.",
})
