package flow

import (
	"net/netip"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Witness says who has written a record, and where.
type Witness uint8

// The witnesses. The caller and the server stand for their ztunnels.
const (
	// Saved is a flow that has its names already, and that counts each call once.
	Saved Witness = iota
	CallerLog
	ServerLog
	// CallerOpen and ServerOpen list the connections that have not ended.
	CallerOpen
	ServerOpen
	CallerCounter
	ServerCounter

	// These are Envoy's.
	RefusalLog
	AccessLog
	WaypointCounter
	GatewayCounter
)

// IsCounter reports whether its records have totals, and no ports.
func (w Witness) IsCounter() bool {
	return w == CallerCounter || w == ServerCounter || w == WaypointCounter || w == GatewayCounter
}

// IsEnvoyLog reports whether its records are lines of a waypoint or a gateway.
func (w Witness) IsEnvoyLog() bool { return w == RefusalLog || w == AccessLog }

// IsServer reports whether it is the ztunnel at which a connection ends.
func (w Witness) IsServer() bool { return w == ServerLog || w == ServerOpen || w == ServerCounter }

// Peer is one end of a connection, in a proxy's words. Any of its fields may be missing.
type Peer struct {
	Address netip.Addr
	// Name is that of a pod, or of its owner.
	Name, Namespace string
	// Identity is a principal, which has no scheme.
	Identity string
}

// Record is what one witness says of a call, or of several. The parties of its flow are empty until it has been named.
type Record struct {
	Flow
	Witness Witness
	// Proxy is the pod that has written it, if that is known and it is no ztunnel.
	Proxy model.Key
	// From is the caller. To is where the witness has sent the call or taken it, which may be a waypoint.
	From, To Peer
	// FromPort tells a caller's connections apart in Envoy's logs.
	FromPort uint16
	// Partial means that the proxy's access log leaves some requests out.
	Partial bool
	// Forwarded means that the caller's address is one from X-Forwarded-For.
	Forwarded bool
	// Called is the address that the caller has asked for, or a server's own. Service is a hostname.
	Called  netip.AddrPort
	Service string
	// ToWaypoint means that To is a waypoint. ToPort is the port at To, if it is not.
	ToWaypoint bool
	ToPort     uint16
}

// Namer knows a mesh. It is for one goroutine.
type Namer interface {
	// Name fills in the parties of a record. It reports false if the record's proxy cannot know of such a call.
	Name(*Record) bool
	// Explain says why a call was refused, where the proxy has not. It goes by the mesh as it is now.
	Explain(*Flow)
	// Aliases lists the names that a workload or a service can have in a flow.
	Aliases(name string) ([]string, error)
	// Proxies lists the pods of waypoints and gateways.
	Proxies() []Proxy
	// Nodes lists the nodes that have a pod in the mesh.
	Nodes() []string
}

// Proxy is a pod of a waypoint or a gateway.
type Proxy struct {
	Pod model.Key
	Party
	// Unlogged means that some of the requests that it lets through leave no line on its standard output.
	Unlogged bool
}

// principal returns nothing for a text that is not an identity in the mesh's form.
func principal(uri string) string {
	if name, is := strings.CutPrefix(uri, identity.Scheme); is {
		return clip(name)
	}
	return ""
}

// address returns the zero value for a text that is not IP:PORT.
func address(text string) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(text)
	return netip.AddrPortFrom(parsed.Addr().Unmap().WithZone(""), parsed.Port())
}

// lasting makes the record that of one call.
func (r *Record) lasting(start time.Time, d time.Duration) {
	r.Count, r.First, r.Last, r.Latency = 1, start, start.Add(d), Took(d)
}
