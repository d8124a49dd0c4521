package envoy

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// fieldVirtualHosts is the number of RouteConfiguration.virtual_hosts.
const fieldVirtualHosts = 2

// EdgeHost is a virtual host, encoded as a part of a route table.
type EdgeHost string

// NewEdgeHost encodes one.
func NewEdgeHost(host ir.VirtualHost) EdgeHost {
	encoded := resource.Marshal(nil, &routev3.VirtualHost{
		Name: host.Name, Domains: host.Hostnames, Routes: xdsproto.Each(host.Routes, route),
		IncludeRequestAttemptCount: true,
	})
	return EdgeHost(protowire.AppendBytes(protowire.AppendTag(nil, fieldVirtualHosts, protowire.BytesType), encoded))
}

// EdgeRouteTable joins virtual hosts without encoding them again.
func EdgeRouteTable(name string, hosts []EdgeHost) *resource.Resource {
	size := len(name) + 16
	for _, host := range hosts {
		size += len(host)
	}
	head := newTable(name)
	head.IgnorePortInHostMatching = true
	body := resource.Marshal(make([]byte, 0, size), head)
	for _, host := range hosts {
		body = append(body, host...)
	}
	return resource.Frame(resource.Other, name, resource.RouteType, body)
}
