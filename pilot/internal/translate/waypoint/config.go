package waypoint

import (
	"maps"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Config is all the parts of one waypoint's configuration. It is for explaining a mesh: the server never derives one.
type Config struct {
	// A connection to an address of Bound goes to the listener Workloads, and any other to Services.
	Services, Workloads ir.Listener
	Bound               []ir.Workload

	Routes   map[ir.Upstream]ir.RouteTable
	Clusters map[ir.Upstream]ir.Cluster
	// Endpoints are those of the clusters whose discovery is [ir.Listed], for a proxy in no particular locality.
	Endpoints map[ir.Upstream][]ir.Locality
}

// Sample describes a proxy of a Gateway that is not connected.
func Sample(gateway model.Key) ir.Proxy {
	labels := krt.NewLabels(map[string]string{config.LabelGatewayName: gateway.Name})
	return ir.Proxy{Namespace: gateway.Namespace, Name: gateway.Name, Labels: labels, IPv4: true, Has: ir.AllFeatures}
}

// Config derives the whole of a waypoint's configuration, by the functions that the server derives its parts with.
func (t *Translator) Config(ctx *krt.Context, w ir.Proxy) Config {
	c := Config{
		Workloads: t.WorkloadListener(ctx, w), Bound: t.Workloads(ctx, w),
		Routes:   map[ir.Upstream]ir.RouteTable{ir.CalledWorkload: t.RouteTable(ctx, w, ir.CalledWorkload)},
		Clusters: map[ir.Upstream]ir.Cluster{}, Endpoints: map[ir.Upstream][]ir.Locality{},
	}
	var parts []*ListenerPart
	upstreams := map[ir.Upstream]struct{}{}
	maps.Copy(upstreams, t.Upstreams(ctx, Served{Proxy: w}))
	for key := range t.loadsByGateway.Fetch(ctx, w.Gateway()) {
		s := Served{w, key.Name.service}
		if part, served := t.ListenerPart(ctx, s); served {
			parts = append(parts, part)
		}
		maps.Copy(upstreams, t.Upstreams(ctx, s))
	}
	c.Services = t.ServiceListener(ctx, w, parts)
	for _, destination := range c.Services.Destinations {
		for _, port := range destination.Ports {
			if port.HTTP != nil {
				c.Routes[port.HTTP.Routes] = t.RouteTable(ctx, w, port.HTTP.Routes)
			}
		}
	}
	for u := range upstreams {
		c.Clusters[u] = t.from.Upstreams.Cluster(ctx, w, u, nil)
		if _, listed := c.Clusters[u].Discovery.(ir.Listed); listed {
			c.Endpoints[u] = t.from.Upstreams.Endpoints(ctx, t.from.Upstreams.EndpointsKey(ctx, w, ir.Client{}, u))
		}
	}
	return c
}
