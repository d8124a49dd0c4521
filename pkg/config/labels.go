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
	// LabelTunnel lists the tunnels that a pod terminates itself.
	LabelTunnel = "networking.istio.io/tunnel"
	// LabelWorkloadName overrides the workload name that a pod's owner gives it.
	LabelWorkloadName = "service.istio.io/workload-name"
	// LabelCanonicalName overrides the application name in telemetry.
	LabelCanonicalName = "service.istio.io/canonical-name"
	// LabelCanonicalRevision overrides the application version in telemetry.
	LabelCanonicalRevision = "service.istio.io/canonical-revision"
)

// Annotations that shape the mesh.
const (
	// AnnotationRedirection is the node agent's report on whether a pod's traffic is captured.
	AnnotationRedirection = "ambient.istio.io/redirection"
	// AnnotationTrafficDistribution stands in for a Service's spec.trafficDistribution, on it or its namespace.
	AnnotationTrafficDistribution = "networking.istio.io/traffic-distribution"
	// AnnotationDryRun marks a policy that is to be logged and not enforced.
	AnnotationDryRun = "istio.io/dry-run"
)

// RedirectionEnabled is the value of [AnnotationRedirection] on a pod that ztunnel serves.
const RedirectionEnabled = "enabled"
