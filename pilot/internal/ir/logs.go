package ir

import "github.com/mizzen-mesh/mizzen/internal/model"

// Logs says what a proxy writes down of each request or connection. Its formats are in Envoy's syntax, in which users
// write them. Every operator in them has been checked, and none shows a token.
type Logs struct {
	// Refusals is nil if that log is turned off.
	Refusals *RefusalLog
	Access   []AccessLog
}

// RefusalLog has, at a bounded rate, what the proxy refuses or fails itself, and what AUDIT or a dry run marks.
type RefusalLog struct {
	Caller CallerProof
	// Relayed means that a listener within the proxy bounds the rate. Otherwise a token bucket does.
	Relayed bool
	// Authentications are the RequestAuthentications that can refuse a request.
	Authentications []model.Key
}

// CallerProof says how a proxy knows the identity of a caller.
type CallerProof uint8

// The proofs.
const (
	NoProof CallerProof = iota
	// ByTunnel is a waypoint's, and ByCertificate that of a gateway which has verified its client.
	ByTunnel
	ByCertificate
)

// ReceivedPath is the key of the filter state that has a request's path from before any route has rewritten it.
const ReceivedPath = "mizzen.received_path"

// Stdout is the path of a proxy's standard output.
const Stdout = "/dev/stdout"

// AccessLog goes to a file or, if Path is empty, to an OpenTelemetry collector.
type AccessLog struct {
	// Filter is a CEL expression, or empty for everything.
	Filter string
	Path   string
	// Text is the format of a line. In a file, JSON can take its place. That is an object whose strings are formats.
	Text, JSON string
	OmitEmpty  bool
	// NotesPath means that the format has the filter state [ReceivedPath].
	NotesPath bool

	Collector Upstream
	Name      string
	// Attributes has a format for each name.
	Attributes map[string]string
}

// Upstreams lists the collectors.
func (l Logs) Upstreams() (collectors []Upstream) {
	for _, log := range l.Access {
		if log.Path == "" {
			collectors = append(collectors, log.Collector)
		}
	}
	return collectors
}

// Kind implements [Filter].
func (Logs) Kind() FilterKind { return KindLogs }

// LogFile is the file of an access log at one proxy.
type LogFile struct {
	Proxy Proxy
	Path  string
}
