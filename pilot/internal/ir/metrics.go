package ir

import "time"

// Meter is the means by which a proxy counts Istio's standard metrics.
type Meter uint8

// The meters.
const (
	// NoMeter is for a proxy that has neither of the others.
	NoMeter Meter = iota
	// IstioFilters look up the workloads at both ends by their addresses.
	IstioFilters
	// StatsLogger is upstream Envoy's. It has to be told what each label is.
	StatsLogger
)

// Meter returns the best that the proxy has.
func (p Proxy) Meter() Meter {
	switch {
	case p.Telemetry:
		return IstioFilters
	case p.Has.Includes(LogsStats | Wasm):
		return StatsLogger
	}
	return NoMeter
}

// Metric is one of Istio's standard metrics, by its name without the prefix istio_.
type Metric string

// The standard metrics.
const (
	Requests         Metric = "requests_total"
	RequestDuration  Metric = "request_duration_milliseconds"
	RequestBytes     Metric = "request_bytes"
	ResponseBytes    Metric = "response_bytes"
	RequestMessages  Metric = "request_messages_total"
	ResponseMessages Metric = "response_messages_total"
	TCPOpened        Metric = "tcp_connections_opened_total"
	TCPClosed        Metric = "tcp_connections_closed_total"
	TCPSentBytes     Metric = "tcp_sent_bytes_total"
	TCPReceivedBytes Metric = "tcp_received_bytes_total"
)

// Metrics counts requests or connections in Istio's standard metrics.
type Metrics struct {
	Meter Meter
	// Outbound means that the proxy reports as the caller, as an ingress gateway does.
	Outbound  bool
	Overrides map[Metric]MetricOverride

	// Interval is how often [IstioFilters] count the bytes of an open connection. It is nil for their default.
	Interval *time.Duration
	// FindsTCPPeers means that they need another filter in a TCP chain, to look up its workloads.
	FindsTCPPeers bool

	// Reporter is the gateway itself, for a [StatsLogger]. Of a waypoint it has only the cluster.
	Reporter Peer
	// Called is what a waypoint's [StatsLogger] counts under, unless a route leads to another service.
	Called Upstream
}

// Kind implements [Filter].
func (Metrics) Kind() FilterKind { return KindMetrics }

// MetricOverride changes one metric.
type MetricOverride struct {
	Disabled bool
	// Labels is in order of names, of which no two are the same.
	Labels []LabelOverride
}

// LabelOverride adds, replaces or removes a label.
type LabelOverride struct {
	// Name is one that Prometheus takes.
	Name   string
	Remove bool
	// Value is in CEL, and the proxy can compile it. It is empty if the value is always unknown.
	Value string
}

// Peer is a workload as the labels of metrics name it. A field that is not known is empty.
type Peer struct {
	Workload, Namespace, Cluster string
	// Principal is a SPIFFE URI.
	Principal string
	// App and Version are its canonical service and revision.
	App, Version string
}
