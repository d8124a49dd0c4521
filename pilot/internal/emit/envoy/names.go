package envoy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

const (
	namePrefix     = "inbound-vip"
	outboundPrefix = "outbound"
	entryPrefix    = "entry/"
)

// ClusterName also names the cluster's endpoints. Entries in two namespaces can have one host.
func ClusterName(u ir.Upstream) string {
	prefix := namePrefix
	if u.Outbound {
		prefix = outboundPrefix
	}
	switch {
	case u == ir.CalledWorkload:
		return encap
	case u.Scheme != "":
		return fmt.Sprintf("jwks|%d|%s|%s", u.Port, u.Scheme, u.Hostname)
	case u.Service.Entry:
		return fmt.Sprintf("%s|%d|%s|%s", prefix, u.Port, entryPrefix+u.Service.Key.Namespace, u.Hostname)
	}
	return fmt.Sprintf("%s|%d||%s", prefix, u.Port, u.Hostname)
}

// routesName names a route table, and starts the names of filter chains.
func routesName(u ir.Upstream) string {
	if u == ir.CalledWorkload {
		return Direct
	}
	return ClusterName(u)
}

// Name is what the name of a route table or a cluster says of its service.
type Name struct {
	Hostname string
	Port     uint16
	// EntryNamespace is set for a ServiceEntry's host.
	EntryNamespace string
	// FromIstiod marks a name of istiod's, which does not say what kind of service it is for. A waypoint that has come
	// from istiod uses its old clusters while it drains connections.
	FromIstiod bool
	// Outbound marks a gateway's.
	Outbound bool
}

// ParseName reports false for a name that is no service's.
func ParseName(text string) (Name, bool) {
	parts := strings.Split(text, "|")
	if len(parts) != 4 || parts[0] != namePrefix && parts[0] != outboundPrefix {
		return Name{}, false
	}
	port, _ := strconv.ParseUint(parts[1], 10, 16)
	if strconv.FormatUint(port, 10) != parts[1] {
		// With other spellings, a client could have one resource derived many times.
		return Name{}, false
	}
	name := Name{Hostname: parts[3], Port: uint16(port), Outbound: parts[0] == outboundPrefix}
	name.FromIstiod = !name.Outbound && (parts[2] == "http" || parts[2] == "tcp")
	if namespace, isEntry := strings.CutPrefix(parts[2], entryPrefix); isEntry {
		name.EntryNamespace = namespace
	}
	return name, parts[2] == "" || name.FromIstiod || name.EntryNamespace != ""
}
