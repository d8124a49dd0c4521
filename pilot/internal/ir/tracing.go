package ir

import "time"

// Tracing reports a span for some of a chain's requests.
type Tracing struct {
	// Exporter is nil for the one in the proxy's bootstrap.
	Exporter *SpanExporter
	// Percent is for the requests that come with no decision on sampling.
	Percent float64
	// Operation is the format of a span's name, as in [Logs]. It is empty for the proxy's default.
	Operation string
	// Tags are in order of their names.
	Tags []SpanTag
	// DryRunTags adds those for the verdicts of dry runs.
	DryRunTags bool
	// UpstreamSpan adds a span for each attempt to reach a backend.
	UpstreamSpan bool
	// IgnoreRequestID samples at random. NoPropagation keeps the trace's headers from the backend.
	IgnoreRequestID, NoPropagation bool
}

// SpanTag has the value of a format, of a request's header or of a variable of the proxy's. Failing those, it has Text.
type SpanTag struct{ Name, Format, Header, Variable, Text string }

// SpanExporter sends spans to a collector.
type SpanExporter struct {
	Collector Upstream
	Protocol  SpanProtocol
	// Path is empty for gRPC. Only gRPC can have no Timeout.
	Path    string
	Timeout time.Duration
	Headers map[string]string

	// Service is OpenTelemetry's name for the proxy. FromEnvironment adds to that from OTEL_RESOURCE_ATTRIBUTES.
	Service         string
	FromEnvironment bool
	// ShortIDs and W3C are for Zipkin: trace ids of 64 bits, and the header traceparent beside those of B3.
	ShortIDs, W3C bool
}

// SpanProtocol is what a collector speaks.
type SpanProtocol uint8

// The protocols.
const (
	OTLPOverGRPC SpanProtocol = iota
	OTLPOverHTTP
	Zipkin
)

// Upstreams lists the collector.
func (t Tracing) Upstreams() []Upstream {
	if t.Exporter == nil {
		return nil
	}
	return []Upstream{t.Exporter.Collector}
}

// Kind implements [Filter].
func (Tracing) Kind() FilterKind { return KindTracing }
