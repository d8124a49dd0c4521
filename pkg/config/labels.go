// Package config holds what users write and every program must read alike: well-known labels and annotations, the
// mesh settings, and the rules that make an object valid.
package config

// Labels that shape the mesh.
const (
	// LabelDataplaneMode asks for a pod, or a namespace's pods, to be enrolled or left out.
	LabelDataplaneMode = "istio.io/dataplane-mode"
	// LabelRevision ties an Istio object to the control plane of one revision.
	LabelRevision = "istio.io/rev"
	// LabelNetwork, on the system namespace, names the cluster's network.
	LabelNetwork = "topology.istio.io/network"
	// LabelSubzone, on a Node, is the third part of its locality.
	LabelSubzone = "topology.istio.io/subzone"
	// LabelCluster is the cluster's ID, which every endpoint counts as having.
	LabelCluster = "topology.istio.io/cluster"
	// LabelLocality, on a pod, replaces its node's locality for L7 proxies. It is REGION.ZONE.SUBZONE.
	LabelLocality = "topology.istio.io/locality"
	// LabelOldLocality is the earlier name of LabelLocality.
	LabelOldLocality = "istio-locality"
	// LabelTunnel lists the tunnels that a pod terminates itself.
	LabelTunnel = "networking.istio.io/tunnel"
	// LabelWorkloadName overrides the workload name that a pod's owner gives it.
	LabelWorkloadName = "service.istio.io/workload-name"
	// LabelCanonicalName overrides the application name in telemetry.
	LabelCanonicalName = "service.istio.io/canonical-name"
	// LabelCanonicalRevision overrides the application version in telemetry.
	LabelCanonicalRevision = "service.istio.io/canonical-revision"
	// LabelAutoAllocate, set to false, keeps a ServiceEntry from being given addresses.
	LabelAutoAllocate = "networking.istio.io/enable-autoallocate-ip"
	// LabelTLSMode, set to istio, makes a proxyless gRPC server require mTLS where its policy only permits it.
	LabelTLSMode = "security.istio.io/tlsMode"
)

// Labels and annotations that bind traffic to waypoints.
const (
	// LabelUseWaypoint names the Gateway that an object's traffic passes through, or is "none".
	LabelUseWaypoint = "istio.io/use-waypoint"
	// LabelUseWaypointNamespace is that Gateway's namespace, if it is not the object's.
	LabelUseWaypointNamespace = "istio.io/use-waypoint-namespace"
	// LabelCanary names a second Gateway, which gets a share of a service's connections.
	LabelCanary = "istio.io/use-waypoint-canary"
	// LabelCanaryNamespace is that Gateway's namespace, if it is not the service's.
	LabelCanaryNamespace = "istio.io/use-waypoint-canary-namespace"
	// AnnotationCanaryWeight is that share, in percent.
	AnnotationCanaryWeight = "istio.io/use-waypoint-canary-weight"
	// LabelIngressUseWaypoint asks ingress gateways to pass through a service's waypoint too.
	LabelIngressUseWaypoint = "istio.io/ingress-use-waypoint"
	// LabelWaypointFor, on a Gateway or its class, is service, workload, all or none.
	LabelWaypointFor = "istio.io/waypoint-for"
	// AnnotationInboundBinding, on a Gateway or its class, says how ztunnel hands connections to its pods.
	AnnotationInboundBinding = "ambient.istio.io/waypoint-inbound-binding"
	// LabelGatewayName marks the pods of a Gateway.
	LabelGatewayName = "gateway.networking.k8s.io/gateway-name"
	// LabelGatewayManaged names the controller that made an object for a Gateway.
	LabelGatewayManaged = "gateway.istio.io/managed"
)

// WaypointClass is the GatewayClass of waypoints.
const WaypointClass = "istio-waypoint"

// Annotations that shape the mesh. Those that decide and report enrolment are in package enrol.
const (
	// AnnotationTrafficDistribution stands in for a Service's spec.trafficDistribution, on it or its namespace.
	AnnotationTrafficDistribution = "networking.istio.io/traffic-distribution"
	// AnnotationDryRun marks a policy that is to be logged and not enforced.
	AnnotationDryRun = "istio.io/dry-run"
	// AnnotationWorkloadGroup names the group that a WorkloadEntry was registered in.
	AnnotationWorkloadGroup = "istio.io/autoRegistrationGroup"
	// AnnotationConnectStrategy says how a waypoint tries the addresses of a ServiceEntry's host.
	AnnotationConnectStrategy = "istio.io/connect-strategy"
	// AnnotationGatewayAccount is the service account of a Gateway's pods.
	AnnotationGatewayAccount = "gateway.istio.io/service-account"
)
