// Package waypoint says, in the IR, what a waypoint does for the services and workloads that are bound to it.
//
// It takes routes from the packages gatewayapi and virtualservice, policies from package istioapi and clusters from
// package upstream. It adds what is particular to waypoints: which address leads to which service (addresses.go), where
// a VirtualService may send (destination.go), and how much one service may add (limits.go). What is refused or unused
// is reported in diagnose_*.go.
//
// What changes often is kept out of the listeners, since Envoy drains connections to change one. Pods are in
// endpoints alone. Routes, and the policies for HTTP, are in a route table for each port.
package waypoint

import (
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/telemetry"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Sources are what a waypoint's configuration is derived from.
type Sources struct {
	Inputs          *model.Inputs
	Settings        *settings.Settings
	Cache           *podcache.Cache
	Entries         *entries.Entries
	Endpoints       *endpoints.Endpoints
	Waypoints       *attach.Waypoints
	Policies        *authz.Policies
	Authentications *istioapi.Authentications
	Upstreams       *upstream.Translator
	Routes          *gatewayapi.Routes
	VirtualServices *virtualservice.Services
	Hosts           *virtualservice.Hosts
	Telemetry       *telemetry.Translator
	Extensions      *extension.Translator
	// The rest are for diagnostics alone, since EnvoyFilters and ingress gateways use some of the same objects.
	Patches   *envoyfilter.Translator
	Ingresses *gatewayapi.Gateways
	Gateways  *ingress.Translator
}

// Translator derives each part of a waypoint's configuration when it is asked for that part.
type Translator struct {
	// Wanted has the Secrets and ConfigMaps that each DestinationRule in use refers to.
	Wanted *krt.Collection[krt.Part[model.Key, model.ID], struct{}]

	from Sources

	members         [2]*krt.Index[model.Key, model.Key, *member]
	policySizes     []*krt.Collection[attach.Target, limit.Size]
	loads           *krt.Collection[loadKey, load]
	usage           usage
	guestLoads      *krt.Index[string, loadKey, load]
	loadsByGateway  *krt.Index[model.Key, loadKey, load]
	excesses        *krt.Collection[loadKey, string]
	issuers         *krt.Collection[attach.Target, *istioapi.Issuers]
	effects         *krt.Index[model.Key, effectKey, *effect]
	backendRefusals *krt.Collection[serviceUse, string]
}

// New adds the translator's collections to the graph of its sources.
func New(sources Sources) *Translator {
	t := &Translator{from: sources}
	t.indexMembers()
	t.findExcesses()
	t.findUsage()
	t.findIssuers()
	t.findBackendRefusals()
	return t
}

// Served is what a waypoint stands in front of: one service or, if that is zero, its workloads.
type Served struct {
	ir.Proxy
	Service model.ServiceRef
}

// serviceUse is a service that the proxies of a Gateway send traffic to.
type serviceUse struct {
	gateway model.Key
	service model.ServiceRef
}

func (s Served) use() serviceUse { return serviceUse{s.Gateway(), s.Service} }

// Place is what objects attach to in order to apply there.
func (s Served) Place() attach.Place {
	return attach.Place{
		Pod: krt.Scoped{Scope: s.Namespace, Labels: s.Labels}, Gateway: s.Gateway(), Waypoint: true, Service: s.Service,
	}
}

// Tunnels returns the settings of a waypoint's HBONE tunnels.
func (t *Translator) Tunnels(ctx *krt.Context, w ir.Proxy) ir.Tunnels {
	mesh := t.from.Settings.Fetch(ctx)
	return ir.Tunnels{
		Refusals:     t.from.Telemetry.TunnelRefusals(ctx, w, Served{Proxy: w}.Place()),
		TrustDomains: mesh.TrustDomains(), FlushTimeout: mesh.WaypointFlushTimeout,
		IPv4: w.IPv4, IPv6: w.IPv6, Meter: w.Meter(),
	}
}
