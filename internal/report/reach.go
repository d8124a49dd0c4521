// Package report holds the questions that the mesh can be asked about itself, and its answers. Their JSON forms are
// what istioctl prints, so fields may be added and never renamed.
package report

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Verdict says whether a connection gets through.
type Verdict string

// The verdicts. Unknown means that it depends on something that was not given or cannot be known.
const (
	Allowed Verdict = "allowed"
	Refused Verdict = "refused"
	Unknown Verdict = "unknown"
)

// Internet is the source that stands for a caller at any public address.
const Internet = "internet"

// The schemes of a destination that is written as a URL.
const (
	SchemeHTTP  = "http"
	SchemeHTTPS = "https"
	SchemeTLS   = "tls"
	SchemeTCP   = "tcp"
)

// NoCertificate is the [Query.ClientCertificate] of a client that shows none.
const NoCertificate = "none"

// URL writes one with no path. It leaves out the usual port of HTTP and of HTTPS.
func URL(scheme, host string, port uint16) string {
	return scheme + "://" + Authority(scheme, host, port)
}

// Authority is the Host header that a client sends for a URL.
func Authority(scheme, host string, port uint16) string {
	usual := map[string]string{SchemeHTTP: ":80", SchemeHTTPS: ":443"}[scheme]
	return strings.TrimSuffix(net.JoinHostPort(host, strconv.Itoa(int(port))), usual)
}

// Query asks about one connection, and perhaps about one request on it.
type Query struct {
	// Source is TYPE/NAME[.NAMESPACE], an IP or [Internet]. Destination may also be svc/NAME[.NAMESPACE] or a hostname.
	Source      string `json:"source"`
	Destination string `json:"destination"`
	Port        uint16 `json:"port"`
	Method      string `json:"method,omitempty"`
	Path        string `json:"path,omitempty"`
	// Headers has names in lower case. One that is in neither it nor Absent may or may not be sent. They
	// are never printed, since one may hold a token.
	Headers map[string]string `json:"-"`
	Absent  []string          `json:"-"`
	// NoToken says that no header, query parameter or cookie holds a token, unless Headers or Path shows one.
	NoToken bool `json:"noToken,omitempty"`
	// Scheme is set if the destination is a URL.
	Scheme string `json:"scheme,omitempty"`
	// Gateway is the ingress gateway that DNS is taken to give for the destination, as NAME[.NAMESPACE]. An answer
	// has the one that was chosen.
	Gateway string `json:"gateway,omitempty"`
	// ServerName is the one in the TLS handshake. It defaults to the host of an https or tls URL.
	ServerName string `json:"serverName,omitempty"`
	// ClientCertificate is the name in a valid certificate that the client shows to a gateway, or [NoCertificate].
	ClientCertificate string `json:"clientCertificate,omitempty"`
}

// Condition says on what an answer depends. It is zero if the answer is certain.
type Condition struct {
	// When is the whole condition on one line, to follow the word "if".
	When string `json:"when,omitempty"`
	// Cases is the same as a short list. The condition holds in any of these cases, or with Unless in none of them.
	// It is empty if there are too many cases to list.
	Cases  []string `json:"cases,omitempty"`
	Unless bool     `json:"unless,omitempty"`
	// Flags are those of can-reach that settle the condition. Hints are sentences about the rest.
	Flags []string `json:"flags,omitempty"`
	Hints []string `json:"hints,omitempty"`
}

// Reach is the answer to a [Query].
type Reach struct {
	Query
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	// Condition says when the connection is allowed, if the verdict is unknown.
	Condition
	// Service is the hostname of the service that is called, if one is.
	Service string `json:"service,omitempty"`
	// Hops has one first hop for each way that the connection can take.
	Hops  []Hop    `json:"hops"`
	Notes []string `json:"notes,omitempty"`
	Fixes []Fix    `json:"fixes,omitempty"`
}

// The transports of a [Hop].
const (
	MutualTLS = "mTLS"
	TLS       = "TLS"
	Plaintext = "plaintext"
)

// Hop is one leg of a connection.
type Hop struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Address is empty if it is not known, as for a pod that stands for a template.
	Address  string `json:"address,omitempty"`
	Port     uint16 `json:"port"`
	Waypoint bool   `json:"waypoint,omitempty"`
	// Gateway marks a pod of an ingress gateway. Listener names the one that takes the connection, if that is known.
	Gateway  bool   `json:"gateway,omitempty"`
	Listener string `json:"listener,omitempty"`
	// Route is the waypoint's or the gateway's route that leads to this hop.
	Route string `json:"route,omitempty"`
	// Subset is the DestinationRule's subset that the route names.
	Subset string `json:"subset,omitempty"`
	// Via is the load balancer, external IP, node port or host port that leads to this hop.
	Via string `json:"via,omitempty"`
	// Transport is empty if nothing is sent. Identity is the one that the receiver sees.
	Transport string `json:"transport,omitempty"`
	Identity  string `json:"identity,omitempty"`
	// Verdict, Reason and Rules are those of this hop alone.
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	Rules   []Rule  `json:"decidedBy,omitempty"`
	// Status is the HTTP status with which a waypoint or a gateway surely answers by itself, if it does.
	Status int   `json:"status,omitempty"`
	Next   []Hop `json:"next,omitempty"`
	// MoreRoutes counts the routes of a proxy whose hops are left out of Next, to keep the answer short.
	MoreRoutes int `json:"moreRoutes,omitempty"`
}

// Rule names a user's policy, and one of its rules if one decides.
type Rule struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Index     *int   `json:"rule,omitempty"`
}

// Short leaves out the kind.
func (r Rule) Short() string {
	if r.Index == nil {
		return r.Namespace + "/" + r.Name
	}
	return fmt.Sprintf("%s/%s rules[%d]", r.Namespace, r.Name, *r.Index)
}

func (r Rule) String() string { return r.Kind + " " + r.Short() }

// Fix is a change that lifts a refusal.
type Fix struct {
	Advice string `json:"advice"`
	// Manifest is an object to apply, in YAML, if adding one is enough.
	Manifest string `json:"manifest,omitempty"`
}

// Refusal is a workload whose ztunnel turns a caller away.
type Refusal struct {
	Workload string `json:"workload"`
	// Port is 0 for a workload that is in no service, and refuses the caller on every port.
	Port   uint16 `json:"port,omitempty"`
	Reason string `json:"reason"`
	Rules  []Rule `json:"decidedBy"`
}
