package meshtest

import (
	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// WaypointConfig is what a waypoint's Envoy is sent, by name.
type WaypointConfig struct {
	Listeners, Clusters map[string]*resource.Resource
	// Routes and Endpoints have all that those name, and some that they do not.
	Routes, Endpoints map[string]*resource.Resource
}

// WaypointConfig connects a proxy of a Gateway, which stays connected, and returns what it is sent.
func (m *Mesh) WaypointConfig(gateway model.Key) WaypointConfig {
	proxy := waypoint.Sample(gateway)
	m.Configure(proxy, true)
	m.Graph.Flush()
	c := WaypointConfig{
		Listeners: ofType(m.Owned, resource.ListenerType, proxy),
		Clusters:  ofType(m.Owned, resource.ClusterType, proxy),
	}
	keys := []resource.Key{{TypeURL: resource.RouteType, Name: envoy.Direct, Proxy: proxy}}
	for name := range c.Clusters {
		keys = append(keys, resource.Key{TypeURL: resource.RouteType, Name: name, Proxy: proxy},
			resource.Key{TypeURL: resource.EndpointType, Name: name, Proxy: proxy})
	}
	for _, key := range keys {
		m.Want(key, true)
	}
	m.Graph.Flush()
	named := map[resource.Key]*resource.Resource{}
	for _, key := range keys {
		named[key] = m.Subscribed[key]
	}
	c.Routes, c.Endpoints = ofType(named, resource.RouteType, proxy), ofType(named, resource.EndpointType, proxy)
	return c
}

func ofType(all map[resource.Key]*resource.Resource, typeURL string, proxy ir.Proxy) map[string]*resource.Resource {
	found := map[string]*resource.Resource{}
	for key, r := range all {
		if key.TypeURL == typeURL && key.Proxy == proxy && r != nil {
			found[key.Name] = r
		}
	}
	return found
}

// Of returns the diagnostics of one object.
func (m *Mesh) Of(kind *derive.ByObject, namespace, name string) (found []diag.Diagnostic) {
	m.Graph.Read(func(ctx *krt.Context) { found, _ = kind.Fetch(ctx, model.Key{Namespace: namespace, Name: name}) })
	return found
}
