package report

// Subject is what a [Description] is asked for.
type Subject struct {
	// Name is [TYPE/]NAME[.NAMESPACE] for a pod. For a service it is NAME[.NAMESPACE] or a hostname.
	Name    string
	Service bool
}

// Description says what the mesh does with one pod or one service.
type Description struct {
	// Pod is nil for a service.
	Pod *PodFacts `json:"pod,omitempty"`
	// Services has the one that was asked about, or those that select the pod.
	Services []ServiceFacts `json:"services"`
	// Messages are those of an analysis that concern any of this.
	Messages []Message `json:"messages"`
}

// Member is a pod, or another endpoint of a service.
type Member struct {
	// Name is TYPE/NAME.NAMESPACE. Address is empty if it is not known, as for a pod that stands for a template.
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	Ready   bool   `json:"ready"`
	// InMesh means that a ztunnel has its traffic, or that it is a waypoint's or a gateway's.
	InMesh bool `json:"inMesh"`
	// MTLS is nil unless a proxy of the mesh takes its connections.
	MTLS *MTLS `json:"mtls,omitempty"`
}

// MTLS is the mode that is in force at a workload.
type MTLS struct {
	// Mode is STRICT or PERMISSIVE. SetBy is the PeerAuthentication that it comes from, if one does.
	Mode  string `json:"mode"`
	SetBy string `json:"setBy,omitempty"`
	// Ports has those with another mode.
	Ports map[uint16]string `json:"ports,omitempty"`
}

// PodFacts describes a pod.
type PodFacts struct {
	Member
	// Workload is its Deployment or the like.
	Workload string `json:"workload"`
	Node     string `json:"node,omitempty"`
	// Reason says why it is in the mesh or outside it, as a clause that follows "because".
	Reason string `json:"reason"`
	// Identity is empty outside the mesh.
	Identity string `json:"identity,omitempty"`
	// Policies are those that its ztunnel enforces or, for a gateway's pod, those that the gateway does.
	Policies []Applied `json:"policies,omitempty"`
	// Waypoint gets the calls to the pod's own address.
	Waypoint *WaypointFacts `json:"waypoint,omitempty"`
}

// ServiceFacts describes a Service, or one host of a ServiceEntry.
type ServiceFacts struct {
	// Object is KIND NAMESPACE/NAME.
	Object    string          `json:"object"`
	Hostname  string          `json:"hostname"`
	Addresses []string        `json:"addresses,omitempty"`
	Ports     []ServicePort   `json:"ports,omitempty"`
	Waypoints []WaypointFacts `json:"waypoints,omitempty"`
	// Unused has the policies and routes that name the service, and that no waypoint applies to it.
	Unused   []Applied      `json:"unused,omitempty"`
	Gateways []GatewayRoute `json:"gateways,omitempty"`
	// Endpoints, and the Policies that the ztunnels of any of them enforce, are left out for a pod's services.
	Endpoints []Member  `json:"endpoints,omitempty"`
	Policies  []Applied `json:"policies,omitempty"`
	// Ready and Total count the endpoints.
	Ready int `json:"readyEndpoints"`
	Total int `json:"totalEndpoints"`
}

// ServicePort is a port of a service, and those of its endpoints that it leads to.
type ServicePort struct {
	Port    uint16   `json:"port"`
	Targets []uint16 `json:"targetPorts,omitempty"`
	// Protocol is how a waypoint treats it: HTTP, TCP, or detected. It is empty if there is no waypoint.
	Protocol string `json:"protocol,omitempty"`
}

// WaypointFacts describes a waypoint, as far as it concerns one pod or service.
type WaypointFacts struct {
	// Gateway is NAMESPACE/NAME.
	Gateway string `json:"gateway"`
	// Bound is false if a label asks for the waypoint and it cannot be used. Traffic then skips it.
	Bound bool `json:"bound"`
	// Percent is set for a canary.
	Percent *uint32 `json:"percent,omitempty"`
	// Ready and Total count its pods.
	Ready   int       `json:"readyPods"`
	Total   int       `json:"totalPods"`
	Applies []Applied `json:"applies,omitempty"`
}

// Applied is a policy, a route or an extension.
type Applied struct {
	// Object is KIND NAMESPACE/NAME. Detail is an AuthorizationPolicy's action, and says if it is a dry run.
	Object string `json:"object"`
	Detail string `json:"detail,omitempty"`
}

// GatewayRoute is a route by which an ingress gateway sends to a service.
type GatewayRoute struct {
	// Gateway is a Gateway, or else the workload that Istio's Gateways select. Route is KIND NAMESPACE/NAME.
	Gateway   string   `json:"gateway"`
	Route     string   `json:"route"`
	Hostnames []string `json:"hostnames,omitempty"`
}
