// Package grpc turns the IR of proxyless gRPC clients and servers into xDS resources. Its functions read nothing but
// their arguments, and each takes the name that a client has asked for.
package grpc

import (
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// nowhere is a cluster that never has endpoints, since no service has port 0. Calls sent there fail at once.
var nowhere = ClusterName(ir.Upstream{Hostname: "unroutable.invalid"})

// ClusterName also names the cluster's endpoints, and the route table of that port.
func ClusterName(u ir.Upstream) string {
	return "outbound|" + strconv.Itoa(int(u.Port)) + "|" + u.Subset + "|" + u.Hostname
}

// ParseName reads a [ClusterName]. The result has no service: which one a host means depends on who asks.
func ParseName(text string) (ir.Upstream, bool) {
	parts := strings.Split(text, "|")
	if len(parts) != 4 {
		return ir.Upstream{}, false
	}
	port, _ := strconv.ParseUint(parts[1], 10, 16)
	u := ir.Upstream{Hostname: parts[3], Port: uint16(port), Subset: parts[2]}
	if ClusterName(u) != text { // With other spellings, a client could have one resource derived many times.
		return ir.Upstream{}, false
	}
	return u, true
}

// ServerPrefix is the bootstrap file's server_listener_resource_name_template, up to the address.
const ServerPrefix = "xds.istio.io/grpc/lds/inbound/"
