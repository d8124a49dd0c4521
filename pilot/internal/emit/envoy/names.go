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
	// At a waypoint, a subset named http or tcp would otherwise have the name of one of istiod's clusters.
	subsetPrefix = "subset/"
)

// ClusterName also names the cluster's endpoints. Entries in two namespaces can have one host.
func ClusterName(u ir.Upstream) string {
	prefix, middle := namePrefix, u.Subset
	if u.Outbound {
		prefix = outboundPrefix
	}
	switch {
	case u == ir.CalledWorkload:
		return encap
	case u.Scheme != "":
		return fmt.Sprintf("jwks|%d|%s|%s", u.Port, u.Scheme, u.Hostname)
	case u.Service.Entry && u.Subset != "":
		middle = entryPrefix + u.Service.Key.Namespace + "/" + u.Subset
	case u.Service.Entry:
		middle = entryPrefix + u.Service.Key.Namespace
	case !u.Outbound && u.Subset != "":
		middle = subsetPrefix + u.Subset
	}
	return fmt.Sprintf("%s|%d|%s|%s", prefix, u.Port, middle, u.Hostname)
}

// RoutesName names a route table, and starts the names of filter chains.
func RoutesName(u ir.Upstream) string {
	if u == ir.CalledWorkload {
		return Direct
	}
	return ClusterName(u)
}

// Name is what the name of a route table or a cluster says of its service.
type Name struct {
	Hostname string
	Port     uint16
	Subset   string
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
	kind, rest, hasRest := strings.Cut(parts[2], "/")
	switch {
	case parts[2] == "":
		return name, true
	case kind+"/" == entryPrefix && hasRest:
		name.EntryNamespace, name.Subset, hasRest = strings.Cut(rest, "/")
		return name, name.EntryNamespace != "" && (!hasRest || name.Subset != "")
	case name.Outbound:
		name.Subset = parts[2]
		return name, !hasRest
	case kind == "http" || kind == "tcp":
		name.FromIstiod, name.Subset = true, rest
		return name, !hasRest || rest != ""
	}
	name.Subset = rest
	return name, kind+"/" == subsetPrefix && rest != ""
}
