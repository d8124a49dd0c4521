package derive

import (
	"net/netip"
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/grpc"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/proxyless"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// grpcClients wires package proxyless to package grpc, as a [generator].
type grpcClients struct {
	*proxyless.Translator
	entries *entries.Entries
}

// grpcVariant has, beside the type and the name, the key that goes with that type.
type grpcVariant struct {
	typeURL, name string
	// target is the host and port that a client's name leads to, or zero.
	target    ir.Upstream
	server    proxyless.Workload
	routes    proxyless.RoutesKey
	cluster   proxyless.ClusterKey
	endpoints proxyless.EndpointsKey
}

func (g grpcClients) variant(ctx *krt.Context, key resource.Key) grpcVariant {
	v := grpcVariant{typeURL: key.TypeURL, name: key.Name}
	if key.TypeURL == resource.ListenerType {
		if strings.HasPrefix(key.Name, grpc.ServerPrefix) {
			v.server = g.Identify(ctx, key.Client)
		} else {
			v.target = g.Dialed(ctx, key.Name, key.Client.Namespace)
		}
		return v
	}
	u, valid := grpc.ParseName(key.Name)
	if !valid || u.Subset != "" && key.TypeURL == resource.RouteType {
		return v
	}
	v.target = u
	u.Service, _ = g.entries.Resolve(ctx, u.Hostname, key.Client.Namespace)
	switch key.TypeURL {
	case resource.RouteType:
		v.routes = g.RoutesKey(ctx, key.Client, u)
	case resource.ClusterType:
		v.cluster = g.ClusterKey(ctx, key.Client, u)
	case resource.EndpointType:
		v.endpoints = g.EndpointsKey(ctx, key.Client, u)
	}
	return v
}

func (g grpcClients) generate(ctx *krt.Context, v grpcVariant) generated {
	address, err := netip.ParseAddrPort(strings.TrimPrefix(v.name, grpc.ServerPrefix))
	switch {
	case v.typeURL == resource.EndpointType:
		// A service that does not exist has no endpoints: a state-of-the-world client has no other way to learn so.
		return generated{resource: grpc.Endpoints(v.name, g.Endpoints(ctx, v.endpoints))}
	case v.server.Known && err == nil:
		listener, notes := g.ServerListener(ctx, v.server, address)
		return generated{grpc.ServerListener(v.name, listener), notes}
	case v.target.Hostname == "":
		return generated{resource: resource.NewMissing(v.name)}
	case v.typeURL == resource.ListenerType:
		return generated{resource: grpc.ClientListener(v.name, v.target)}
	case v.typeURL == resource.RouteType:
		table, notes := g.RouteTable(ctx, v.routes)
		return generated{grpc.RouteTable(v.name, table), notes}
	}
	cluster, notes := g.Cluster(ctx, v.cluster)
	return generated{grpc.Cluster(v.name, cluster), notes}
}
