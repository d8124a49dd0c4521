// Package proxypod describes a pod of Istio's proxy image. The Gateway controller makes such pods whole. The injection
// webhook and the installer complete the pods that users have begun. It is pure.
package proxypod

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Container is the name of the proxy's container. It and the volumes have Istio's names, since users' patches merge by
// them.
const Container = "istio-proxy"

// StatusPort answers the readiness probe.
const StatusPort = 15021

const proxyUser = 1337

// Mesh is what all the proxies of one control plane have in common.
type Mesh struct {
	Install  model.Install
	Settings *config.Mesh
	// Network is the cluster's.
	Network string
	Values  *Values
	// RootConfigMap holds the CA's roots in each namespace.
	RootConfigMap string
}

// Proxy is what differs between proxies.
type Proxy struct {
	// Router is true for an ingress or egress gateway, and false for a waypoint.
	Router  bool
	Account string
	// Workload names the Deployment or the like. Owner is the path of that object in the Kubernetes API.
	Workload, Owner string
	// Network, if set, overrides the cluster's.
	Network string
	// Overrides has annotations such as sidecar.istio.io/logLevel.
	Overrides map[string]string
	// Config is the pod's annotation [AnnotationProxyConfig].
	Config string
}

// DeploymentPath is the [Proxy.Owner] of a Deployment's pods.
func DeploymentPath(namespace, name string) string {
	return "apis/apps/v1/namespaces/" + namespace + "/deployments/" + name
}

// Pod returns the whole pod of a proxy. Any change to what it returns rolls every waypoint and gateway.
func (m Mesh) Pod(p Proxy) (corev1.PodSpec, error) {
	v := m.Values
	env, err := m.environment(p)
	if err != nil {
		return corev1.PodSpec{}, err
	}
	setting := func(name, value string) string { return cmp.Or(p.Overrides["sidecar.istio.io/"+name], value) }
	domain := "$(POD_NAMESPACE).svc." + m.Install.Domain
	args := []string{"proxy", "waypoint", "--domain", domain, "--serviceCluster", p.Account + ".$(POD_NAMESPACE)"}
	spec, resources := v.waypointPod(), v.Waypoint.Resources
	if p.Router {
		args, spec, resources = []string{"proxy", "router", "--domain", domain}, v.ingressPod(), v.Proxy.Resources
	}
	spec.ServiceAccountName = p.Account
	proxy := corev1.Container{
		Name: Container, Image: setting("proxyImage", v.Proxy.Image), ImagePullPolicy: v.ImagePullPolicy,
		Args: append(args,
			"--proxyLogLevel", setting("logLevel", cmp.Or(v.Proxy.LogLevel, "warning")),
			"--proxyComponentLogLevel", setting("componentLogLevel", cmp.Or(v.Proxy.ComponentLogLevel, "misc:error")),
			"--log_output_level", setting("agentLogLevel", cmp.Or(v.Logging.Level, "default:info")),
		),
		Env: env, Resources: resources,
		Ports: []corev1.ContainerPort{
			{Name: "metrics", ContainerPort: 15020, Protocol: corev1.ProtocolTCP},
			{Name: "status-port", ContainerPort: StatusPort, Protocol: corev1.ProtocolTCP},
			{Name: "http-envoy-prom", ContainerPort: 15090, Protocol: corev1.ProtocolTCP},
		},
		StartupProbe: probe(1, 120), ReadinessProbe: probe(5, 4),
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	if v.LogAsJSON {
		proxy.Args = append(proxy.Args, "--log_as_json")
	}
	if v.Platform != "openshift" { // OpenShift assigns the user itself.
		proxy.SecurityContext.RunAsUser, proxy.SecurityContext.RunAsGroup = new(int64(proxyUser)), new(int64(proxyUser))
	}
	for _, name := range v.ImagePullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	for _, at := range m.mounts(p) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: at.name, VolumeSource: at.source})
		proxy.VolumeMounts = append(proxy.VolumeMounts, corev1.VolumeMount{Name: at.name, MountPath: at.path})
	}
	spec.Containers = []corev1.Container{proxy}
	return spec, nil
}

// ScrapeAnnotations tell Prometheus where a proxy's metrics are.
func ScrapeAnnotations() map[string]string {
	return map[string]string{
		"prometheus.io/scrape": "true", "prometheus.io/port": "15020", "prometheus.io/path": "/stats/prometheus",
	}
}

// PauseSeconds is how long a terminating proxy waits before its Envoy starts to turn connections away, so that every
// ztunnel has heard. kube-proxy and load balancers, which lead to a router, take longer to hear.
func PauseSeconds(router bool) int64 {
	if router {
		return 5
	}
	return 2
}

func (v *Values) waypointPod() corev1.PodSpec {
	spec := corev1.PodSpec{
		NodeSelector: v.Waypoint.NodeSelector, Tolerations: v.Waypoint.Tolerations,
		TopologySpreadConstraints: v.Waypoint.TopologySpreadConstraints,
		SecurityContext: &corev1.PodSecurityContext{
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	if v.Waypoint.Affinity != (corev1.Affinity{}) {
		spec.Affinity = &v.Waypoint.Affinity
	}
	return spec
}

// ingressPod lets a proxy that is not root listen on ports such as 80 and 443.
func (v *Values) ingressPod() corev1.PodSpec {
	if own := &v.Gateways.SecurityContext; !equality.Semantic.DeepEqual(own, &corev1.PodSecurityContext{}) {
		return corev1.PodSpec{SecurityContext: own}
	}
	seccomp := v.Gateways.SeccompProfile
	seccomp.Type = cmp.Or(seccomp.Type, corev1.SeccompProfileTypeRuntimeDefault)
	return corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{
		Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}, SeccompProfile: &seccomp,
	}}
}

func probe(periodSeconds, failures int32) *corev1.Probe {
	return &corev1.Probe{PeriodSeconds: periodSeconds, FailureThreshold: failures, ProbeHandler: corev1.ProbeHandler{
		HTTPGet: &corev1.HTTPGetAction{Path: "/healthz/ready", Port: intstr.FromInt32(StatusPort)},
	}}
}

type mount struct {
	name, path string
	source     corev1.VolumeSource
}

// mounts are where pilot-agent looks for its credentials, and where it writes.
func (m Mesh) mounts(p Proxy) []mount {
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	token := &corev1.ServiceAccountTokenProjection{
		Audience: "istio-ca", ExpirationSeconds: new(int64(12 * 60 * 60)), Path: "istio-token",
	}
	mounts := []mount{
		{"istio-token", "/var/run/secrets/tokens", corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}},
		}}},
		{"istiod-ca-cert", "/var/run/secrets/istio", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: m.RootConfigMap},
		}}},
		{"istio-podinfo", "/etc/istio/pod",
			corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "labels", FieldRef: podField("metadata.labels")},
				{Path: "annotations", FieldRef: podField("metadata.annotations")},
			}}}},
		{"istio-envoy", "/etc/istio/proxy",
			corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
		{"workload-socket", "/var/run/secrets/workload-spiffe-uds", scratch},
		{"istio-data", "/var/lib/istio/data", scratch},
	}
	if p.Router { // Patches fill these two, for credentials from elsewhere.
		mounts = append(mounts, mount{"credential-socket", "/var/run/secrets/credential-uds", scratch},
			mount{"workload-certs", "/var/run/secrets/workload-spiffe-credentials", scratch})
	}
	return mounts
}

func podField(path string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}
}

// mergeMaps merges maps into one. Later ones win.
func mergeMaps(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}
