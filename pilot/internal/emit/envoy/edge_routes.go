package envoy

import (
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// A gateway's route table is put together from parts that stay encoded, so that an edit encodes only its own routes.

// fieldVirtualHosts is the number of RouteConfiguration.virtual_hosts.
const fieldVirtualHosts = 2

type (
	// EdgeRoutes is some routes, encoded as a part of a virtual host.
	EdgeRoutes string
	// EdgeHosts is some virtual hosts, encoded as a part of a route table.
	EdgeHosts string
)

// NewEdgeRoutes encodes some.
func NewEdgeRoutes(routes []ir.Route) EdgeRoutes {
	return EdgeRoutes(resource.Marshal(nil, &routev3.VirtualHost{Routes: xdsproto.Each(routes, route)}))
}

// NewEdgeHost encodes a virtual host. More has routes that go after its own.
func NewEdgeHost(host ir.VirtualHost, more ...EdgeRoutes) EdgeHosts {
	written := &routev3.VirtualHost{Name: host.Name, Domains: host.Hostnames, IncludeRequestAttemptCount: true}
	if host.RequireTLS {
		written.RequireTls = routev3.VirtualHost_ALL
	}
	own := string(resource.Marshal(nil, written)) + string(NewEdgeRoutes(host.Routes))
	size := len(own)
	for _, routes := range more {
		size += len(routes)
	}
	head := protowire.AppendVarint(protowire.AppendTag(nil, fieldVirtualHosts, protowire.BytesType), uint64(size))
	var out strings.Builder
	out.Grow(len(head) + size)
	out.Write(head)
	out.WriteString(own)
	for _, routes := range more {
		out.WriteString(string(routes))
	}
	return EdgeHosts(out.String())
}

// EdgeHead encodes the fields of a route table other than its virtual hosts.
func EdgeHead(name string) EdgeHosts {
	head := newTable(name)
	head.IgnorePortInHostMatching = true
	return EdgeHosts(resource.Marshal(nil, head))
}

// EdgeRouteTable joins virtual hosts without encoding them again.
func EdgeRouteTable(name string, hosts []EdgeHosts) *resource.Resource {
	return resource.Join(name, resource.RouteType, append([]EdgeHosts{EdgeHead(name)}, hosts...))
}
