package ir

import (
	"net/netip"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Listener picks the filter chain for each connection. One that matches nothing is closed.
type Listener struct {
	// Address is zero for a listener that takes its connections out of HBONE tunnels.
	Address netip.AddrPort
	// Lookups are tried in order, by the address that was called. Within one, the longest block wins, and among equal
	// blocks the first. A match whose Destination lacks the port is passed over, unless that is Exclusive.
	Lookups [][]AddressMatch
	// Destinations has each Destination of the lookups once, in a stable order.
	Destinations []*Destination
	// Default takes every connection of a listener that has no lookups.
	Default *Port

	// NoHTTPDetection has the ports on which the listener does not wait to see whether the client speaks HTTP.
	NoHTTPDetection []uint16
	// ServerNameDetection has the ports on which it reads the server name from a TLS handshake.
	ServerNameDetection []uint16

	// Logs are for its connections. The access logs among them get only those that it closes at once.
	Logs Logs
}

// AddressMatch leads the connections to some addresses to a destination.
type AddressMatch struct {
	Blocks []netip.Prefix
	// CallerNamespace, if set, limits the match to the callers of that namespace.
	CallerNamespace string
	// Destination is nil if the connections are closed.
	Destination *Destination
}

// Destination is one host of a service.
type Destination struct {
	Ports []Port
	// Exclusive means that no other destination may have its addresses, so connections to other ports are closed.
	Exclusive bool
}

// Port has a chain for HTTP, one for TCP, or both. With both, the first bytes of each connection decide.
type Port struct {
	Number uint16
	HTTP   *HTTPChain
	TCP    *TCPChain
}

// HTTPChain handles the requests on a connection.
type HTTPChain struct {
	// Routes is the key of its route table. It is zero for a server, which handles requests itself.
	Routes Upstream
	// Filters is in the order of their kinds. Only extensions can be several of one kind.
	Filters []Filter
	// MutualTLS means that the chain itself demands a certificate of the mesh from the caller.
	MutualTLS bool
	Paths     PathNormalization
	// CloseDelay is how long a closing connection waits for a caller that has stopped reading. 0 is the proxy's
	// default.
	CloseDelay time.Duration
}

// PathNormalization says how a request's path is changed before filters and routes see it.
type PathNormalization struct {
	// DecodeSlashes turns %2F and %5C into the characters, Normalize applies RFC 3986, and MergeSlashes turns runs of
	// slashes into one. They apply in that order.
	DecodeSlashes, Normalize, MergeSlashes bool
}

// Split shares connections among the backends of a route. With none, they are closed.
type Split struct {
	// Source is the user's route.
	Source   model.ID
	Backends []Backend
}

// NamedSplit is for one server name, which may start with a wildcard. An exact name wins, and then the longest.
type NamedSplit struct {
	ServerName string
	*Split
}

// TCPChain passes a connection on unread.
type TCPChain struct {
	// Upstream is the port that was called, or zero at an ingress gateway. Connections go there unless Split is set.
	Upstream Upstream
	Split    *Split
	// ByServerName has the splits for some server names in TLS, which go before those two. It is in order of names.
	ByServerName []NamedSplit

	Authorization Authorization
	// Extensions are in order, and none has a Refusal.
	Extensions []Extension
	// Extended is as in the filters of an HTTP chain.
	Extended []Extended
	// ReadsServerName means that the rules or ByServerName test the server name in TLS, so the client has to speak
	// first.
	ReadsServerName bool
	// IdleTimeout is nil for the proxy's default, and 0 for none. MaxDuration is 0 for no limit.
	IdleTimeout *time.Duration
	MaxDuration time.Duration
	// HashSourceIP keeps each caller to one endpoint.
	HashSourceIP bool
	AccessLogs   []AccessLog
	// Metrics is nil if connections are not counted.
	Metrics *Metrics
}
