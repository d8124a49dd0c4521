package kinds

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/validation"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	core       = corev1.GroupName
	discovery  = discoveryv1.GroupName
	security   = "security.istio.io"
	networking = model.NetworkingGroup
	extensions = model.ExtensionsGroup
	telemetry  = "telemetry.istio.io"
	gateway    = gatewayv1.GroupName
)

var (
	v1                 = []string{"v1"}
	securityVersions   = []string{"v1", "v1beta1"}
	networkingVersions = []string{"v1", "v1beta1", "v1alpha3"}
	gatewayVersions    = []string{"v1", "v1beta1"}
)

func resource(group, version, plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: version, Resource: plural}
}

// The built-in kinds that the mesh reads.
var (
	// ConfigMap has an Input for the one that holds the mesh settings. The cluster source converts it, to keep the last
	// good settings.
	ConfigMap = add(Kind{
		Name: "ConfigMap", Resource: resource(core, "v1", "configmaps"), Versions: v1,
		ConfigEvents: "MeshConfig", HoldsCertificates: true,
		Input: bind(builtin(parseMeshConfig, nil, (*config.Mesh).Equal),
			func(in *model.Inputs) *input[*config.Mesh] { return in.Mesh }),
	})
	Secret = add(Kind{
		Name: "Secret", Resource: resource(core, "v1", "secrets"), Versions: v1,
		Support: ByName, HoldsCertificates: true,
	})
	Namespace = add(Kind{
		Name: "Namespace", Resource: resource(core, "v1", "namespaces"), Versions: v1,
		ClusterScoped: true, MetadataOnly: true, RegistryEvents: "Namespaces",
		Input: bind(builtin(parseNamespace, fromTyped(model.NewNamespace), krt.Same),
			func(in *model.Inputs) *input[model.Namespace] { return in.Namespaces }),
	})
	Node = add(Kind{
		Name: "Node", Resource: resource(core, "v1", "nodes"), Versions: v1,
		ClusterScoped: true, MetadataOnly: true, RegistryEvents: "Nodes",
		Input: bind(builtin(parseNode, convertNode, krt.Same),
			func(in *model.Inputs) *input[model.Node] { return in.Nodes }),
	})
	// Pod is converted by the cluster source, which decodes a list of pods as it streams in.
	Pod = add(Kind{
		Name: "Pod", Resource: resource(core, "v1", "pods"), Versions: v1,
		FieldSelector: "status.phase!=Failed,status.phase!=Succeeded", RegistryEvents: "Pods",
		Input: bind(builtin(parsePod, nil, (*model.Pod).Equal),
			func(in *model.Inputs) *input[*model.Pod] { return in.Pods }),
	})
	Service = add(Kind{
		Name: "Service", Resource: resource(core, "v1", "services"), Versions: v1,
		RegistryEvents: "Services",
		Input: either{
			main: bind(builtin(parseService, fromTyped(model.NewService), (*model.Service).Equal),
				func(in *model.Inputs) *input[*model.Service] { return in.Services }),
			fallback: bind(builtin(parseAlias, fromTyped(aliasOf), krt.Same),
				func(in *model.Inputs) *input[string] { return in.Aliases }),
		},
	})
	EndpointSlice = add(Kind{
		Name: "EndpointSlice", Resource: resource(discovery, "v1", "endpointslices"), Versions: v1,
		LabelSelector: discoveryv1.LabelManagedBy + "!=" + model.SliceController, RegistryEvents: "EndpointSlice",
		Input: bind(builtin(parseEndpointSlice, fromTyped(model.NewEndpointSlice), (*model.EndpointSlice).Equal),
			func(in *model.Inputs) *input[*model.EndpointSlice] { return in.Slices }),
	})
	Ingress = add(Kind{
		Name: "Ingress", Resource: resource(networkingv1.GroupName, "v1", "ingresses"), Versions: v1,
		Recent: true, OldestWins: true, ConfigEvents: "Ingress",
		Input: bind(ingressCodec(), func(in *model.Inputs) *input[model.KubeIngress] { return in.KubeIngresses }),
	})
	IngressClass = add(Kind{
		Name: "IngressClass", Resource: resource(networkingv1.GroupName, "v1", "ingressclasses"), Versions: v1,
		ClusterScoped: true, Recent: true, ConfigEvents: "IngressClass",
		Input: bind(builtin(parseIngressClass, fromTyped(model.NewIngressClass), krt.Same),
			func(in *model.Inputs) *input[model.IngressClass] { return in.IngressClasses }),
	})
)

// Istio's kinds that the mesh reads.
var (
	AuthorizationPolicy = add(Kind{
		Name: "AuthorizationPolicy", Resource: resource(security, "v1", "authorizationpolicies"),
		Versions: securityVersions, Optional: true, Policy: true, ConfigEvents: "AuthorizationPolicy",
		Input: bind(istioPolicy(config.ValidateAuthorizationPolicy),
			func(in *model.Inputs) *input[*model.AuthorizationPolicy] { return in.AuthorizationPolicies }),
	})
	PeerAuthentication = add(Kind{
		Name: "PeerAuthentication", Resource: resource(security, "v1", "peerauthentications"),
		Versions: securityVersions, Optional: true, Policy: true, OldestWins: true, ConfigEvents: "PeerAuthentication",
		Input: bind(istioPolicy(config.ValidatePeerAuthentication),
			func(in *model.Inputs) *input[*model.PeerAuthentication] { return in.PeerAuthentications }),
	})
	RequestAuthentication = add(Kind{
		Name: "RequestAuthentication", Resource: resource(security, "v1", "requestauthentications"),
		Versions: securityVersions, Optional: true, Policy: true,
		Input: bind(istioPolicy(config.ValidateRequestAuthentication),
			func(in *model.Inputs) *input[*model.RequestAuthentication] { return in.RequestAuthentications }),
	})
	ServiceEntry = add(Kind{
		Name: "ServiceEntry", Resource: resource(networking, "v1", "serviceentries"), Versions: networkingVersions,
		Optional: true, OldestWins: true, ConfigEvents: "ServiceEntry",
		Input: bind(istio(parseServiceEntry, model.NewServiceEntry),
			func(in *model.Inputs) *input[*model.ServiceEntry] { return in.ServiceEntries }),
	})
	WorkloadEntry = add(Kind{
		Name: "WorkloadEntry", Resource: resource(networking, "v1", "workloadentries"), Versions: networkingVersions,
		Optional: true, ConfigEvents: "WorkloadEntry",
		Input: bind(istioSpec(config.ValidateWorkloadEntry),
			func(in *model.Inputs) *input[*model.WorkloadEntry] { return in.WorkloadEntries }),
	})
	DestinationRule = add(Kind{
		Name: "DestinationRule", Resource: resource(networking, "v1", "destinationrules"), Versions: networkingVersions,
		Optional: true, OldestWins: true, ConfigEvents: "DestinationRule",
		Input: bind(destinationRules(),
			func(in *model.Inputs) *input[*model.DestinationRule] { return in.DestinationRules }),
	})
	VirtualService = add(Kind{
		Name: "VirtualService", Resource: resource(networking, "v1", "virtualservices"), Versions: networkingVersions,
		Optional: true, OldestWins: true, ConfigEvents: "VirtualService",
		Input: bind(istioObject(validation.VirtualService),
			func(in *model.Inputs) *input[*model.VirtualService] { return in.VirtualServices }),
	})
	IstioGateway = add(Kind{
		Name: "Gateway", Resource: resource(networking, "v1", "gateways"), Versions: networkingVersions,
		Optional: true, Recent: true, OldestWins: true, ConfigEvents: "Gateway",
		Input: bind(istioObject(validation.Gateway),
			func(in *model.Inputs) *input[*model.IstioGateway] { return in.IstioGateways }),
	})
	Telemetry = add(Kind{
		Name: "Telemetry", Resource: resource(telemetry, "v1", "telemetries"), Versions: []string{"v1", "v1alpha1"},
		Optional: true, OldestWins: true, ConfigEvents: "Telemetry",
		Input: bind(istioSpec(validation.Telemetry),
			func(in *model.Inputs) *input[*model.Telemetry] { return in.Telemetries }),
	})
	EnvoyFilter = add(Kind{
		Name: "EnvoyFilter", Resource: resource(networking, "v1alpha3", "envoyfilters"), Versions: []string{"v1alpha3"},
		Optional: true, Policy: true, OldestWins: true, ConfigEvents: "EnvoyFilter",
		Input: bind(istioSpec(validation.EnvoyFilter),
			func(in *model.Inputs) *input[*model.EnvoyFilter] { return in.EnvoyFilters }),
	})
	WasmPlugin = add(Kind{
		Name: "WasmPlugin", Resource: resource(extensions, "v1alpha1", "wasmplugins"), Versions: []string{"v1alpha1"},
		Optional: true, Policy: true, OldestWins: true, ConfigEvents: "WasmPlugin",
		Input: bind(istioSpec(validation.WasmPlugin),
			func(in *model.Inputs) *input[*model.WasmPlugin] { return in.WasmPlugins }),
	})
	TrafficExtension = add(Kind{
		Name: "TrafficExtension", Resource: resource(extensions, "v1alpha1", "trafficextensions"),
		Versions: []string{"v1alpha1"}, Optional: true, Recent: true, Policy: true, OldestWins: true,
		ConfigEvents: "TrafficExtension",
		Input: bind(istioSpec(validation.TrafficExtension),
			func(in *model.Inputs) *input[*model.TrafficExtension] { return in.TrafficExtensions }),
	})
)

// The Gateway API's kinds that the mesh reads.
var (
	GatewayClass = add(Kind{
		Name: "GatewayClass", Resource: resource(gateway, "v1", "gatewayclasses"), Versions: gatewayVersions,
		ClusterScoped: true, Optional: true, ConfigEvents: "GatewayClass",
		Input: bind(gatewayAPI(model.NewGatewayClass, krt.Same),
			func(in *model.Inputs) *input[model.GatewayClass] { return in.GatewayClasses }),
	})
	Gateway = add(Kind{
		Name: "Gateway", Resource: resource(gateway, "v1", "gateways"), Versions: gatewayVersions,
		Optional: true, ConfigEvents: "Gateway",
		Input: bind(gatewayAPI(model.NewGateway, (*model.Gateway).Equal),
			func(in *model.Inputs) *input[*model.Gateway] { return in.Gateways }),
	})
	HTTPRoute = add(Kind{
		Name: "HTTPRoute", Resource: resource(gateway, "v1", "httproutes"), Versions: gatewayVersions,
		Optional: true, OldestWins: true, ConfigEvents: "HTTPRoute",
		Input: bind(route(model.NewHTTPRoute),
			func(in *model.Inputs) *input[*model.Route] { return in.HTTPRoutes }),
	})
	GRPCRoute = add(Kind{
		Name: "GRPCRoute", Resource: resource(gateway, "v1", "grpcroutes"), Versions: v1,
		Optional: true, OldestWins: true, ConfigEvents: "GRPCRoute",
		Input: bind(route(model.NewGRPCRoute),
			func(in *model.Inputs) *input[*model.Route] { return in.GRPCRoutes }),
	})
	TLSRoute = add(Kind{
		Name: "TLSRoute", Resource: resource(gateway, "v1", "tlsroutes"),
		Versions: []string{"v1", "v1alpha3", "v1alpha2"},
		Optional: true, Recent: true, OldestWins: true, ConfigEvents: "TLSRoute",
		Input: bind(route(model.NewTLSRoute),
			func(in *model.Inputs) *input[*model.Route] { return in.TLSRoutes }),
	})
	TCPRoute = add(Kind{
		Name: "TCPRoute", Resource: resource(gateway, "v1", "tcproutes"), Versions: []string{"v1", "v1alpha2"},
		Optional: true, Recent: true, OldestWins: true, ConfigEvents: "TCPRoute",
		Input: bind(route(model.NewTCPRoute),
			func(in *model.Inputs) *input[*model.Route] { return in.TCPRoutes }),
	})
	ListenerSet = add(Kind{
		Name: "ListenerSet", Resource: resource(gateway, "v1", "listenersets"), Versions: v1,
		Optional: true, Recent: true, OldestWins: true, ConfigEvents: "ListenerSet",
		Input: bind(aged(model.NewListenerSet, (*model.ListenerSet).Equal),
			func(in *model.Inputs) *input[*model.ListenerSet] { return in.ListenerSets }),
	})
	BackendTLSPolicy = add(Kind{
		Name: "BackendTLSPolicy", Resource: resource(gateway, "v1", "backendtlspolicies"),
		Versions: []string{"v1", "v1alpha3"},
		Optional: true, Recent: true, Essential: true, OldestWins: true, ConfigEvents: "BackendTLSPolicy",
		Input: bind(aged(model.NewBackendTLSPolicy, (*model.BackendTLSPolicy).Equal),
			func(in *model.Inputs) *input[*model.BackendTLSPolicy] { return in.BackendTLSPolicies }),
	})
	// ReferenceGrant is watched as v1beta1, the only version that is served before Gateway API 1.5.
	ReferenceGrant = add(Kind{
		Name: "ReferenceGrant", Resource: resource(gateway, "v1beta1", "referencegrants"), Versions: gatewayVersions,
		Optional: true,
		Input: bind(gatewayAPI(model.NewReferenceGrant, (*model.ReferenceGrant).Equal),
			func(in *model.Inputs) *input[*model.ReferenceGrant] { return in.ReferenceGrants }),
	})
)

// Istio's kinds that are not implemented.
var (
	Sidecar = add(Kind{
		Name: "Sidecar", Resource: resource(networking, "v1", "sidecars"), Versions: networkingVersions,
		Optional: true, Support: Unwatched,
	})
	WorkloadGroup = add(Kind{
		Name: "WorkloadGroup", Resource: resource(networking, "v1", "workloadgroups"), Versions: networkingVersions,
		Optional: true, Support: Unwatched,
	})
	ProxyConfig = add(Kind{
		Name: "ProxyConfig", Resource: resource(networking, "v1beta1", "proxyconfigs"), Versions: []string{"v1beta1"},
		Optional: true, Support: Unwatched,
	})
)

// The Gateway API's kinds that are not implemented.
var (
	XBackendTrafficPolicy = add(Kind{
		Name:     "XBackendTrafficPolicy",
		Resource: resource("gateway.networking.x-k8s.io", "v1alpha1", "xbackendtrafficpolicies"),
		Versions: []string{"v1alpha1"}, Optional: true, Support: Unwatched, InIstio: true, OnlyForWaypoints: true,
		Remedy: "Write its retry budget or session persistence as a DestinationRule.",
	})
	UDPRoute = add(Kind{
		Name: "UDPRoute", Resource: resource(gateway, "v1", "udproutes"), Versions: []string{"v1", "v1alpha2"},
		Optional: true, Support: Unwatched, NeedsServiceParent: true,
	})
)
