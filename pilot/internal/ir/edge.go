package ir

import (
	"net/netip"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Edge is what is particular to one ingress gateway's proxy.
type Edge struct {
	// Account is the service account that it has proved. It is empty on the plaintext port, where it is taken at its
	// word.
	Account string
	// Workload is what metrics call its pod. It is empty unless it has a [StatsLogger] and has proved a pod.
	Workload string
	// Ports has the numbers of its pod's named ports.
	Ports krt.Labels

	Forwarding
	// ProxyProtocol means that every connection starts with a PROXY protocol header.
	ProxyProtocol bool
	// DualStack means that its settings have ISTIO_DUAL_STACK, with which istiod has one listener take both families.
	DualStack bool
	// Unprivileged means that it cannot listen on a port below 1024.
	Unprivileged bool
	// NoAgent means that it runs without pilot-agent. It then has no identity, and cannot open a tunnel.
	NoAgent bool
}

// Forwarding says what a gateway believes and passes on about a request's client.
type Forwarding struct {
	// TrustedProxies is how many of the last addresses in X-Forwarded-For come from proxies that are in front of it.
	TrustedProxies     uint32
	ClientCertificates CertificateHeader
}

// CertificateHeader says what becomes of the header X-Forwarded-Client-Cert.
type CertificateHeader uint8

// What can become of it. All but the first two and the last depend on the client having shown a certificate, and
// remove the header if it has not.
const (
	// CertificateSet replaces it with the client's certificate, or removes it if there is none.
	CertificateSet CertificateHeader = iota
	CertificateRemove
	CertificateForward
	CertificateAppend
	CertificateAlwaysForward
)

// EdgeListener takes the connections to one port of an ingress gateway.
type EdgeListener struct {
	Port uint16
	// Bind is zero for all of the pod's addresses, in the families that IPv4 and IPv6 give.
	Bind                      netip.Addr
	IPv4, IPv6, ProxyProtocol bool
	// NoAgent is as in [Edge].
	NoAgent bool
	// ByServerName means that the server name in the TLS handshake picks the chain: an exact name first, and then the
	// longest wildcard. Otherwise there is one chain.
	ByServerName bool
	// Chains are in order of their server names, of which no two are the same. A connection that matches none is
	// closed.
	Chains []EdgeChain
	// Logs is as in [Listener].
	Logs Logs
}

// EdgeChain handles the connections for one server name. With neither HTTP nor TCP, it closes them.
type EdgeChain struct {
	// ServerName may start with a wildcard, and "*" stands for all.
	ServerName string
	// TLS is nil unless the gateway terminates it.
	TLS  *ServerTLS
	HTTP *EdgeHTTP
	TCP  *TCPChain
}

// EdgeHTTP handles the requests on a connection.
type EdgeHTTP struct {
	// Table names its route table.
	Table string
	// Filters is as in [HTTPChain].
	Filters []Filter
	Paths   PathNormalization
	Forwarding
}

// EdgeRules is the key of the [Authorization] of an ingress gateway's HTTP chains. Those rules are sent apart from the
// listener, so that an edit applies to open connections at once, and closes none.
type EdgeRules struct {
	// Gateway is the one whose policies apply. It is zero on a port with no TLS, which has one chain for all.
	Gateway model.Key
	// OfProxy, in place of Gateway, marks the servers of Istio's Gateways, to which the proxy's own policies apply.
	OfProxy bool
	Port    uint16
	// Verified means that the chain has verified any certificate that a client shows.
	Verified bool
}
