package model

import (
	extensionsapi "istio.io/api/extensions/v1alpha1"
	networkingapi "istio.io/api/networking/v1alpha3"
	securityapi "istio.io/api/security/v1beta1"
	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

type (
	// AuthorizationPolicy says who may connect.
	AuthorizationPolicy = Custom[*securityapi.AuthorizationPolicy]
	// PeerAuthentication says where mTLS is required.
	PeerAuthentication = Custom[*securityapi.PeerAuthentication]
	// RequestAuthentication says which tokens are valid.
	RequestAuthentication = Custom[*securityapi.RequestAuthentication]
	// WorkloadEntry describes an endpoint that is not a pod.
	WorkloadEntry = Custom[*networkingapi.WorkloadEntry]
	// DestinationRule says how clients call a host.
	DestinationRule = Custom[*networkingapi.DestinationRule]
	// VirtualService says how the traffic for some hosts is routed.
	VirtualService = Custom[*networkingapi.VirtualService]
	// IstioGateway is Istio's own Gateway, which opens ports on the gateway pods that it selects.
	IstioGateway = Custom[*networkingapi.Gateway]
	// Telemetry says what proxies count, log and trace.
	Telemetry = Custom[*telemetryapi.Telemetry]
	// EnvoyFilter patches what Envoy is sent.
	EnvoyFilter = Custom[*networkingapi.EnvoyFilter]
	// WasmPlugin adds a Wasm module to proxies.
	WasmPlugin = Custom[*extensionsapi.WasmPlugin]
	// TrafficExtension adds a Wasm module or a Lua script to proxies.
	TrafficExtension = Custom[*extensionsapi.TrafficExtension]
)

// Inputs are the collections that a source fills and the derivation reads.
type Inputs struct {
	Graph *krt.Graph

	// Mesh holds the mesh settings under the key of their ConfigMap, or nothing for the defaults.
	Mesh *krt.Input[Key, *config.Mesh]
	// MeshFile holds settings that overrule those, under the zero Key. It is synced from the start.
	MeshFile *krt.Input[Key, *config.Mesh]

	Namespaces *krt.Input[Key, Namespace]
	Nodes      *krt.Input[Key, Node]
	Pods       *krt.Input[Key, *Pod]
	Services   *krt.Input[Key, *Service]
	Slices     *krt.Input[Key, *EndpointSlice]

	AuthorizationPolicies  *krt.Input[Key, *AuthorizationPolicy]
	PeerAuthentications    *krt.Input[Key, *PeerAuthentication]
	RequestAuthentications *krt.Input[Key, *RequestAuthentication]

	ServiceEntries   *krt.Input[Key, *ServiceEntry]
	WorkloadEntries  *krt.Input[Key, *WorkloadEntry]
	DestinationRules *krt.Input[Key, *DestinationRule]
	VirtualServices  *krt.Input[Key, *VirtualService]
	IstioGateways    *krt.Input[Key, *IstioGateway]

	Telemetries       *krt.Input[Key, *Telemetry]
	EnvoyFilters      *krt.Input[Key, *EnvoyFilter]
	WasmPlugins       *krt.Input[Key, *WasmPlugin]
	TrafficExtensions *krt.Input[Key, *TrafficExtension]

	GatewayClasses *krt.Input[Key, GatewayClass]
	Gateways       *krt.Input[Key, *Gateway]
	ListenerSets   *krt.Input[Key, *ListenerSet]
	// The routes are those that attach to a service, a Gateway or a ListenerSet.
	HTTPRoutes, GRPCRoutes, TLSRoutes, TCPRoutes *krt.Input[Key, *Route]

	ReferenceGrants    *krt.Input[Key, *ReferenceGrant]
	BackendTLSPolicies *krt.Input[Key, *BackendTLSPolicy]

	KubeIngresses  *krt.Input[Key, KubeIngress]
	IngressClasses *krt.Input[Key, IngressClass]

	// Credentials has the certificates in Secrets and ConfigMaps. It is synced from the start.
	Credentials *krt.Input[ID, *Credential]
	// LooksUpCredentials means that the source reads an object only once the derivation wants it, and then sets it in
	// Credentials, if only as unavailable. An object with no entry is then on its way. Otherwise it does not exist.
	// A source sets this before the graph first runs.
	LooksUpCredentials bool
	// SecretReaders says whether a service account may list the Secrets of its own namespace. With LooksUpCredentials,
	// an account with no entry is still being asked about. Without it, every account may. It is synced from the start.
	SecretReaders *krt.Input[Key, bool]
	// AssumesReaders takes every account to have that right. It is for a program that sends no key to any proxy.
	AssumesReaders bool
	// Aliases has the target of each ExternalName Service. It is synced from the start.
	Aliases *krt.Input[Key, string]

	// Issuers has the results of OpenID discovery. An issuer with no entry has not been looked up yet, and a program
	// that serves no proxy looks none up. It is synced from the start.
	Issuers *krt.Input[string, Issuer]

	// Unimplemented holds the objects of the kinds that Mizzen does not implement, if the source reads any. It is
	// synced from the start.
	Unimplemented *krt.Input[ID, struct{}]
}

// NewInputs makes a graph that holds the inputs alone.
func NewInputs() *Inputs {
	g := krt.NewGraph()
	meshFile := krt.NewInput[Key](g, "mesh settings file", (*config.Mesh).Equal)
	meshFile.Replace(nil)
	unimplemented := krt.NewInput[ID](g, "unimplemented objects", krt.Same[struct{}])
	unimplemented.Replace(nil)
	credentials := krt.NewInput[ID](g, "credentials", (*Credential).Equal)
	credentials.Replace(nil)
	readers := krt.NewInput[Key](g, "readers of Secrets", krt.Same[bool])
	readers.Replace(nil)
	aliases := krt.NewInput[Key](g, "ExternalName Services", krt.Same[string])
	aliases.Replace(nil)
	issuers := krt.NewInput[string](g, "OpenID issuers", krt.Same[Issuer])
	issuers.Replace(nil)
	return &Inputs{
		Graph:      g,
		MeshFile:   meshFile,
		Mesh:       krt.NewInput[Key](g, "mesh settings", (*config.Mesh).Equal),
		Namespaces: krt.NewInput[Key](g, "Namespaces", krt.Same[Namespace]),
		Nodes:      krt.NewInput[Key](g, "Nodes", krt.Same[Node]),
		Pods:       krt.NewInput[Key](g, "Pods", (*Pod).Equal),
		Services:   krt.NewInput[Key](g, "Services", (*Service).Equal),
		Slices:     krt.NewInput[Key](g, "EndpointSlices", (*EndpointSlice).Equal),

		AuthorizationPolicies:  krt.NewInput[Key](g, "AuthorizationPolicies", (*AuthorizationPolicy).Equal),
		PeerAuthentications:    krt.NewInput[Key](g, "PeerAuthentications", (*PeerAuthentication).Equal),
		RequestAuthentications: krt.NewInput[Key](g, "RequestAuthentications", (*RequestAuthentication).Equal),

		ServiceEntries:   krt.NewInput[Key](g, "ServiceEntries", (*ServiceEntry).Equal),
		WorkloadEntries:  krt.NewInput[Key](g, "WorkloadEntries", (*WorkloadEntry).Equal),
		DestinationRules: krt.NewInput[Key](g, "DestinationRules", (*DestinationRule).Equal),
		VirtualServices:  krt.NewInput[Key](g, "VirtualServices", (*VirtualService).Equal),
		IstioGateways:    krt.NewInput[Key](g, "Istio's Gateways", (*IstioGateway).Equal),

		Telemetries:       krt.NewInput[Key](g, "Telemetries", (*Telemetry).Equal),
		EnvoyFilters:      krt.NewInput[Key](g, "EnvoyFilters", (*EnvoyFilter).Equal),
		WasmPlugins:       krt.NewInput[Key](g, "WasmPlugins", (*WasmPlugin).Equal),
		TrafficExtensions: krt.NewInput[Key](g, "TrafficExtensions", (*TrafficExtension).Equal),

		GatewayClasses:  krt.NewInput[Key](g, "GatewayClasses", krt.Same[GatewayClass]),
		Gateways:        krt.NewInput[Key](g, "Gateways", (*Gateway).Equal),
		HTTPRoutes:      krt.NewInput[Key](g, "HTTPRoutes", (*Route).Equal),
		GRPCRoutes:      krt.NewInput[Key](g, "GRPCRoutes", (*Route).Equal),
		ReferenceGrants: krt.NewInput[Key](g, "ReferenceGrants", (*ReferenceGrant).Equal),

		ListenerSets:       krt.NewInput[Key](g, "ListenerSets", (*ListenerSet).Equal),
		TLSRoutes:          krt.NewInput[Key](g, "TLSRoutes", (*Route).Equal),
		TCPRoutes:          krt.NewInput[Key](g, "TCPRoutes", (*Route).Equal),
		BackendTLSPolicies: krt.NewInput[Key](g, "BackendTLSPolicies", (*BackendTLSPolicy).Equal),

		KubeIngresses:  krt.NewInput[Key](g, "Ingresses", krt.Same[KubeIngress]),
		IngressClasses: krt.NewInput[Key](g, "IngressClasses", krt.Same[IngressClass]),

		Credentials: credentials, SecretReaders: readers,
		Aliases: aliases, Issuers: issuers, Unimplemented: unimplemented,
	}
}
