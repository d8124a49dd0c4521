package ir

import (
	"net/netip"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Cluster says how to reach an upstream.
type Cluster struct {
	Upstream Upstream
	// Discovery is nil for a cluster that must not be used. That has no endpoints, and no other settings.
	Discovery Discovery
	// Policy is nil for the proxy's defaults.
	Policy *TrafficPolicy
	// TLS is what the proxy originates, inside any tunnel.
	TLS *ClientTLS
	// MeshTLS, if not nil, asks for mTLS under the proxy's own identity, with a server that proves one of these.
	MeshTLS []string
	// ProxyProtocol is the version of the PROXY protocol header to send first, or 0 for none.
	ProxyProtocol int
	// Meter is the proxy's, which has to be told of the service. FindsTCPPeers is as in [Metrics].
	Meter         Meter
	FindsTCPPeers bool
	// NoAgent is as in [Edge].
	NoAgent bool
}

// Discovery is how a cluster finds its endpoints. It is one of the four types below.
type Discovery interface{ discovery() }

type (
	// Listed endpoints come from the control plane, under the same [Upstream].
	Listed struct{}
	// DNS endpoints are names that the proxy looks up, and perhaps some IPs beside them.
	DNS struct {
		Hosts []DNSHost
		// Race takes all the addresses of the one name as one endpoint, and connects to whichever answers first.
		Race bool
		// IPv4 says whether the proxy has such an address, and so prefers those.
		IPv4 bool
	}
	// OriginalDestination is the address that was called, at another port unless Port is 0.
	OriginalDestination struct{ Port uint16 }
	// RequestHost is the host of each request, as [ForwardProxy] looks it up.
	RequestHost struct{ Cache DNSCache }
)

func (Listed) discovery()              {}
func (DNS) discovery()                 {}
func (OriginalDestination) discovery() {}
func (RequestHost) discovery()         {}

// DNSHost is a name or an IP.
type DNSHost struct {
	Host   string
	Port   uint16
	Weight uint32
	// Peer is as in [Endpoint].
	Peer *Peer
	// The rest is as in [Locality], and is zero unless localities count. The hosts of a locality are adjacent.
	Locality                 model.Locality
	Priority, LocalityWeight uint32
}

// DNSCache holds the hosts that requests have named.
type DNSCache struct {
	// Tenant is the namespace that has the cache to itself. It is empty for the proxy's own.
	Tenant string
	// Refused are addresses that a name may not lead to.
	Refused []netip.Prefix
	IPv4    bool
}

// Locality is the endpoints in one place. A lower priority is tried first, and priorities have no gaps.
type Locality struct {
	model.Locality
	Priority uint32
	// Weight is its share among the localities of its priority. 0 means the sum of its endpoints' weights.
	Weight    uint32
	Endpoints []Endpoint
}

// Endpoint is one server of a cluster.
type Endpoint struct {
	// IPs has at least one. No other endpoint of the cluster has any of them with the same port.
	IPs  []netip.Addr
	Port uint16
	// Weight is above 0.
	Weight uint32
	// Tunnel is nil for one that takes no HBONE.
	Tunnel *Tunnel
	// Peer is nil if the workload is not known, or the proxy has no [Meter].
	Peer *Peer
}

// Tunnel is the far end of an HBONE tunnel.
type Tunnel struct {
	// Identities are the SPIFFE URIs of which the server has to prove one.
	Identities []string
	// UID tells a pod from an earlier one at the same address, so that they share no pooled connection.
	UID string
	// Target is set if the far end is a waypoint. It is the address of the service that the tunnel is for.
	Target netip.AddrPort
}

// Workload is an address that [CalledWorkload] can stand for.
type Workload struct {
	IP netip.Addr
	Tunnel
	// Peer is nil unless the proxy has a [StatsLogger].
	Peer *Peer
}

// ClientTLS is TLS that a proxy originates.
type ClientTLS struct {
	// SNI is empty for none. SNIFromHost takes it from each request instead.
	SNI         string
	SNIFromHost bool
	// Certificate and PrivateKey are files, or both empty.
	Certificate, PrivateKey string
	// CertificateSecret and RootsSecret, if set, stand in for the files.
	CertificateSecret, RootsSecret *Secret
	// Withheld is as in [ServerTLS].
	Withheld bool

	SkipVerify bool
	// Roots is a file, or empty for the system's.
	Roots string
	// Names are those of which the server's certificate must have one. VerifyHost asks for each request's host.
	Names      []SubjectAltName
	VerifyHost bool
}

// SubjectAltName tests the names of one type in a certificate.
type SubjectAltName struct {
	Type  NameType
	Match StringMatch
}

// NameType is the type of a subject alternative name.
type NameType uint8

// The types of name.
const (
	NameDNS NameType = iota
	NameIP
	NameURI
	NameEmail
)

// TrafficPolicy is how a cluster balances, pools and ejects. A number that is 0 sets no limit, or leaves the proxy's
// default.
type TrafficPolicy struct {
	Balancer Balancer
	// PanicPercent is the share of healthy endpoints below which the ejected ones are used too.
	PanicPercent float64
	Outliers     *OutlierDetection
	// ByLocality has the proxy pick a locality by its weight first, and then an endpoint there.
	ByLocality bool

	MaxConnections, MaxPendingRequests, MaxRequests, MaxRetries uint32
	RetryBudget                                                 *RetryBudget

	ConnectTimeout, MaxConnectionDuration time.Duration
	// IdleTimeout is nil for the proxy's default, and 0 for none.
	IdleTimeout              *time.Duration
	MaxRequestsPerConnection uint32
	TCPKeepalive             *TCPKeepalive

	Protocol Protocol
	// MaxConcurrentStreams and Ping are for HTTP/2.
	MaxConcurrentStreams uint32
	Ping                 *Ping
}

// Protocol is the version of HTTP that a proxy speaks to an upstream.
type Protocol uint8

// The protocols.
const (
	SameAsClient Protocol = iota
	HTTP1
	HTTP2
)

// Balancer picks an endpoint.
type Balancer struct {
	Algorithm Algorithm
	// TableSize is the least size of a hash ring, or the size of a Maglev table.
	TableSize uint64
	// Warmup is for LeastRequest and RoundRobin.
	Warmup *Warmup
}

// Algorithm is a way to balance.
type Algorithm uint8

// The algorithms.
const (
	LeastRequest Algorithm = iota
	RoundRobin
	Random
	RingHash
	Maglev
)

// Warmup gives a new endpoint a share that grows over a window.
type Warmup struct {
	Window     time.Duration
	MinPercent *float64
	Aggression float64
}

// OutlierDetection ejects an endpoint that passes a threshold. A threshold of 0 is off.
type OutlierDetection struct {
	Interval, BaseEjectionTime time.Duration
	MaxEjectionPercent         uint32

	Consecutive5xx, ConsecutiveGatewayErrors, FailurePercent uint32
	// ConsecutiveLocalFailures, unless it is 0, counts failures to connect apart from the server's answers.
	ConsecutiveLocalFailures uint32
}

// RetryBudget limits retries to a share of the requests under way.
type RetryBudget struct {
	Percent        *float64
	MinConcurrency uint32
}

// TCPKeepalive has its times in seconds.
type TCPKeepalive struct{ Probes, Time, Interval uint32 }

// Ping finds a dead HTTP/2 connection.
type Ping struct{ Interval, Timeout time.Duration }
