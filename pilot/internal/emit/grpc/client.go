package grpc

import (
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// ClientListener leads the calls to a target to the route table of u.
func ClientListener(name string, u ir.Upstream) *resource.Resource {
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix: "outbound",
		RouteSpecifier: &hcmv3.HttpConnectionManager_Rds{
			Rds: &hcmv3.Rds{ConfigSource: xdsproto.OverADS(), RouteConfigName: ClusterName(u)},
		},
		HttpFilters: []*hcmv3.HttpFilter{
			xdsproto.HTTPFilter(xdsproto.FaultFilter, &faultv3.HTTPFault{}), xdsproto.Router(),
		},
	}
	l := &listenerv3.Listener{Name: name, ApiListener: &listenerv3.ApiListener{ApiListener: resource.Pack(manager)}}
	return resource.New(resource.Other, name, l)
}

// RouteTable writes a client's routes. Of a route that forwards, gRPC takes the backends, their weights, the
// timeout, the retries and a fault. Any other route fails its calls.
func RouteTable(name string, table ir.RouteTable) *resource.Resource {
	out := &routev3.RouteConfiguration{Name: name}
	for i, host := range table.VirtualHosts {
		out.VirtualHosts = append(out.VirtualHosts, &routev3.VirtualHost{
			Name: xdsproto.VirtualHostName(name, i), Domains: host.Hostnames, Routes: xdsproto.Each(host.Routes, route),
		})
	}
	return resource.New(resource.Other, name, out)
}

func route(r ir.Route) *routev3.Route {
	out := &routev3.Route{Match: xdsproto.RouteMatch(r.Match), Action: &routev3.Route_Route{Route: action(r)}}
	if r.Source != (model.ID{}) {
		out.Name = r.Source.String()
	}
	for _, filter := range r.Filters {
		fault, is := filter.(ir.Fault)
		if !is {
			panic(xdsproto.Unwritable(filter))
		}
		out.TypedPerFilterConfig = map[string]*anypb.Any{xdsproto.FaultFilter: resource.Pack(xdsproto.Fault(fault))}
	}
	return out
}

func action(r ir.Route) *routev3.RouteAction {
	if r.Forward == nil {
		return &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: nowhere}}
	}
	out := &routev3.RouteAction{}
	if upstream, is := r.OnlyUpstream(); is {
		out.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: ClusterName(upstream)}
	} else {
		split := &routev3.WeightedCluster{Clusters: xdsproto.Each(r.Forward.Backends, clusterWeight)}
		out.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: split}
	}
	if timeout := r.Forward.Timeout; timeout > 0 {
		out.MaxStreamDuration = &routev3.RouteAction_MaxStreamDuration{MaxStreamDuration: durationpb.New(timeout)}
	}
	if retry := r.Forward.Retry; retry != nil {
		out.RetryPolicy = &routev3.RetryPolicy{RetryOn: retry.On, NumRetries: wrapperspb.UInt32(retry.Attempts)}
		if retry.Backoff > 0 {
			out.RetryPolicy.RetryBackOff = &routev3.RetryPolicy_RetryBackOff{
				BaseInterval: durationpb.New(retry.Backoff),
			}
		}
	}
	return out
}

func clusterWeight(backend ir.Backend) *routev3.WeightedCluster_ClusterWeight {
	share := &routev3.WeightedCluster_ClusterWeight{Name: nowhere, Weight: wrapperspb.UInt32(backend.Weight)}
	if !backend.Invalid {
		share.Name = ClusterName(backend.Upstream)
	}
	return share
}
