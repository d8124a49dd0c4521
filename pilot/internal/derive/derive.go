// Package derive wires the stages of the derivation into one graph, which the server and istioctl both run.
//
// An object from a source enters [model.Inputs]. The registry says what exists, and attach and authz say what applies
// to what. From there, emit/ztunnel writes ztunnel's resources directly. For a waypoint, a gateway or a gRPC client, a
// translator writes the IR and an emitter turns that into xDS: see waypoint.go, ingress.go and grpc.go. [Mesh.OnUpdate]
// hands the encoded resources of each batch to the xDS server, and [Diagnostics] has what each stage could not honour.
package derive

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/networks"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/kubeingress"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/proxyless"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/telemetry"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Mesh is the graph of one mesh. Fill its inputs, and run or flush its graph.
type Mesh struct {
	*model.Inputs
	Settings        *settings.Settings
	Cache           *podcache.Cache
	Entries         *entries.Entries
	Bindings        *attach.Waypoints
	Policies        *authz.Policies
	ZtunnelPolicies *policy.Policies
	Ingresses       *gatewayapi.Gateways
	BackendTLS      *gatewayapi.BackendTLS
	// IstioRoutes has the VirtualServices, parsed.
	IstioRoutes *virtualservice.Services
	// IstioServers has the Gateways of Istio, parsed.
	IstioServers *istiogateway.Gateways
	// KubeIngress has the Kubernetes Ingresses that the mesh serves.
	KubeIngress *kubeingress.Ingresses
	Diagnostics Diagnostics
	// WantedCredentials has the Secrets and ConfigMaps that the derivation reads from [model.Inputs.Credentials].
	WantedCredentials *krt.Collection[model.ID, struct{}]
	// WantedReaders has the service accounts that it reads from [model.Inputs.SecretReaders].
	WantedReaders *krt.Collection[model.Key, struct{}]
	// WantedIssuers has the issuers that it reads from [model.Inputs.Issuers].
	WantedIssuers *krt.Collection[string, struct{}]

	networks      *networks.Networks
	selections    *attach.Selections
	addresses     *ztunnel.Addresses
	waypoints     *waypoints
	upstreams     *upstream.Translator
	telemetry     *telemetry.Translator
	patches       *patches
	gateways      *gateways
	clusters      clusters
	secrets       *krt.Collection[resource.Key, *resource.Resource]
	forGateways   subscriptions[resource.Key]
	forExtensions subscriptions[resource.Key]
	forClusters   subscriptions[endpointsVariant]
	forGRPC       subscriptions[grpcVariant]
	forWaypoints  subscriptions[waypointVariant]
}

// New builds the graph.
func New(install model.Install, options policy.Options) *Mesh { return newMesh(install, options, true) }

// newMesh can leave out ztunnel's Workloads and Services, which cost the most and give no standalone diagnostics.
func newMesh(install model.Install, options policy.Options, withAddresses bool) *Mesh {
	in := model.NewInputs()
	m := &Mesh{Inputs: in, Settings: settings.New(in, install)}
	m.Cache = podcache.New(in.Pods.Collection, m.Settings)
	m.Entries = entries.New(in, m.Settings)
	m.Bindings = attach.New(in, m.Settings, m.Cache, m.Entries)
	m.networks = networks.New(in, m.Settings)
	m.Policies = authz.New(in, m.Settings)

	m.ZtunnelPolicies = policy.New(m.Policies, m.Settings, options)

	services, grants := endpoints.New(in, m.Settings, m.Cache, m.Entries), attach.NewGrants(in)
	routes := gatewayapi.New(in, m.Settings, m.Entries, services, grants)
	m.IstioRoutes = virtualservice.New(in, m.Settings, m.Entries, services)
	m.KubeIngress = kubeingress.New(in, m.Settings)
	m.IstioServers = istiogateway.New(in, m.Settings, m.IstioRoutes, m.KubeIngress.Derived)
	m.Ingresses, m.BackendTLS = gatewayapi.NewGateways(routes), gatewayapi.NewBackendTLS(routes)
	m.upstreams = upstream.New(upstream.Sources{
		Inputs: in, Settings: m.Settings, Cache: m.Cache, Entries: m.Entries, Endpoints: services,
		Waypoints: m.Bindings, Grants: grants, BackendTLS: m.BackendTLS,
	})
	sources := waypoint.Sources{
		Inputs: in, Settings: m.Settings, Cache: m.Cache, Entries: m.Entries, Endpoints: services,
		Waypoints: m.Bindings, Routes: routes, Ingresses: m.Ingresses, Upstreams: m.upstreams,
		VirtualServices: m.IstioRoutes, Hosts: virtualservice.NewHosts(m.IstioRoutes),
		Policies: m.Policies, Authentications: istioapi.NewAuthentications(in, m.Settings),
		Telemetry: telemetry.New(in, m.Settings, m.upstreams), Extensions: extension.New(in, m.Settings, grants),
	}
	m.WantedIssuers, m.telemetry = sources.Authentications.WantedIssuers, sources.Telemetry
	m.patches = &patches{
		Translator: envoyfilter.New(in, m.Settings, grants), names: clusterNames{m.Settings, m.Entries},
		upstreams: m.upstreams, services: services,
	}
	m.gateways = newGateways(m.patches, ingress.Sources{
		Inputs: in, Settings: m.Settings, Cache: m.Cache, Endpoints: services, Waypoints: m.Bindings,
		Policies: m.Policies, Authentications: sources.Authentications, Routes: routes, Gateways: m.Ingresses,
		IstioGateways: m.IstioServers, VirtualServices: m.IstioRoutes, Upstreams: m.upstreams,
		Telemetry: sources.Telemetry, Extensions: sources.Extensions,
	})
	sources.Gateways, sources.Patches = m.gateways.Translator, m.patches.Translator
	m.waypoints = newWaypoints(m.patches, sources)
	m.patches.summaries = m.summarizePatches()
	m.clusters = m.newClusters()
	m.secrets = krt.Join("Secrets", m.gateways.secrets, m.clusters.secrets)
	m.WantedCredentials = krt.Join("wanted credentials", wantedBy("Gateways", m.Ingresses.Wanted),
		wantedBy("BackendTLSPolicies", m.BackendTLS.Wanted), wantedBy("DestinationRules", m.waypoints.Wanted),
		m.clusters.wanted, wantedBy("extensions", sources.Extensions.Wanted),
		wantedByServers(m.gateways, "credentials", func(l *ingress.Layout) map[model.ID]struct{} { return l.Wants }))
	m.WantedReaders = krt.Join("wanted readers", m.clusters.readers,
		wantedByServers(m.gateways, "readers", func(l *ingress.Layout) map[model.Key]struct{} { return l.Readers }))
	m.forClusters = newSubscriptions(in.Graph, "endpoint", endpointLists{m.upstreams, m.waypoints.names})
	m.forGateways = newSubscriptions(in.Graph, "gateway", m.gateways)
	m.forExtensions = newSubscriptions(in.Graph, "extension", extensions{m})
	m.forWaypoints = newSubscriptions(in.Graph, "waypoint", m.waypoints)
	m.forGRPC = newSubscriptions(in.Graph, "gRPC",
		grpcClients{entries: m.Entries, Translator: proxyless.New(proxyless.Sources{
			Inputs: in, Settings: m.Settings, Entries: m.Entries, Endpoints: services, Routes: routes,
			Policies: m.Policies, Rules: m.upstreams.Rules, VirtualServices: m.IstioRoutes, Hosts: sources.Hosts,
		})})
	if withAddresses {
		m.addresses = ztunnel.New(ztunnel.Sources{
			Inputs: in, Settings: m.Settings, Cache: m.Cache, Policies: m.ZtunnelPolicies,
			Entries: m.Entries, Waypoints: m.Bindings, Networks: m.networks,
		})
	}
	m.addDiagnostics(sources)
	return m
}
