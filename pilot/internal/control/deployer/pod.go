package deployer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// The names of the container and its volumes are Istio's, since users' patches merge by them.
const (
	proxyContainer = "istio-proxy"
	proxyUser      = 1337
)

// pod describes Istio's proxy image, run for a Gateway. Any change to what it returns rolls every gateway.
func (b *blueprint) pod() (corev1.PodTemplateSpec, error) {
	v := b.values
	env, err := b.environment()
	if err != nil {
		return corev1.PodTemplateSpec{}, err
	}
	setting := func(name, value string) string { return cmp.Or(b.gateway.Annotations["sidecar.istio.io/"+name], value) }
	name, account := b.gateway.names()
	domain := "$(POD_NAMESPACE).svc." + b.install.Domain
	args := []string{"proxy", "waypoint", "--domain", domain, "--serviceCluster", account + ".$(POD_NAMESPACE)"}
	spec, resources := v.waypointPod(), v.Waypoint.Resources
	if b.gateway.ingress {
		args, spec, resources = []string{"proxy", "router", "--domain", domain}, v.ingressPod(), v.Proxy.Resources
	}
	spec.ServiceAccountName = account
	proxy := corev1.Container{
		Name: proxyContainer, Image: setting("proxyImage", v.Proxy.Image), ImagePullPolicy: v.ImagePullPolicy,
		Args: append(args,
			"--proxyLogLevel", setting("logLevel", cmp.Or(v.Proxy.LogLevel, "warning")),
			"--proxyComponentLogLevel", setting("componentLogLevel", cmp.Or(v.Proxy.ComponentLogLevel, "misc:error")),
			"--log_output_level", setting("agentLogLevel", cmp.Or(v.Logging.Level, "default:info")),
		),
		Env: env, Resources: resources,
		Ports: []corev1.ContainerPort{
			{Name: "metrics", ContainerPort: 15020, Protocol: corev1.ProtocolTCP},
			{Name: "status-port", ContainerPort: portStatus, Protocol: corev1.ProtocolTCP},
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
	for _, m := range b.mounts() {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: m.name, VolumeSource: m.source})
		proxy.VolumeMounts = append(proxy.VolumeMounts, corev1.VolumeMount{Name: m.name, MountPath: m.path})
	}
	spec.Containers = []corev1.Container{proxy}
	return corev1.PodTemplateSpec{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Labels: mergeMaps(map[string]string{
			"sidecar.istio.io/inject": "false", config.LabelDataplaneMode: "none",
			config.LabelCanonicalName: name, config.LabelCanonicalRevision: "latest",
		}, b.labels(), b.selector),
		Annotations: mergeMaps(map[string]string{
			"prometheus.io/scrape": "true", "prometheus.io/port": "15020", "prometheus.io/path": "/stats/prometheus",
		}, b.annotations(), map[string]string{config.LabelRevision: b.install.Revision}),
	}}, nil
}

func (v *values) waypointPod() corev1.PodSpec {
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
func (v *values) ingressPod() corev1.PodSpec {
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
		HTTPGet: &corev1.HTTPGetAction{Path: "/healthz/ready", Port: intstr.FromInt32(portStatus)},
	}}
}

type mount struct {
	name, path string
	source     corev1.VolumeSource
}

// mounts are where pilot-agent looks for its credentials, and where it writes.
func (b *blueprint) mounts() []mount {
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	token := &corev1.ServiceAccountTokenProjection{
		Audience: "istio-ca", ExpirationSeconds: new(int64(12 * 60 * 60)), Path: "istio-token",
	}
	mounts := []mount{
		{"istio-token", "/var/run/secrets/tokens", corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}},
		}}},
		{"istiod-ca-cert", "/var/run/secrets/istio", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: b.options.RootConfigMap},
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
	if b.gateway.ingress { // Patches fill these two, for credentials from elsewhere.
		mounts = append(mounts, mount{"credential-socket", "/var/run/secrets/credential-uds", scratch},
			mount{"workload-certs", "/var/run/secrets/workload-spiffe-credentials", scratch})
	}
	return mounts
}

func podField(path string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}
}

// environment is sorted by name, with what comes from the pod first, so that the rest can refer to it.
func (b *blueprint) environment() (env []corev1.EnvVar, err error) {
	fields := map[string]string{
		"POD_NAME": "metadata.name", "POD_NAMESPACE": "metadata.namespace", "INSTANCE_IP": "status.podIP",
		"HOST_IP":         "status.hostIP",
		"SERVICE_ACCOUNT": "spec.serviceAccountName", "ISTIO_META_SERVICE_ACCOUNT": "spec.serviceAccountName",
		"ISTIO_META_NODE_NAME": "spec.nodeName",
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		env = append(env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: podField(fields[name])}})
	}
	for _, limit := range [][2]string{{"GOMEMLIMIT", "limits.memory"}, {"ISTIO_CPU_LIMIT", "limits.cpu"}} {
		selector := &corev1.ResourceFieldSelector{Resource: limit[1], Divisor: resource.MustParse("1")}
		env = append(env, corev1.EnvVar{Name: limit[0], ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: selector}})
	}
	texts, err := b.agentSettings()
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if texts[name] != "" && !slices.ContainsFunc(env, func(e corev1.EnvVar) bool { return e.Name == name }) {
			env = append(env, corev1.EnvVar{Name: name, Value: texts[name]})
		}
	}
	return env, err
}

// envoyRuntime has to travel with the pod, since Istio's bootstrap has no runtime layer that xDS could fill.
var envoyRuntime = map[string]string{
	// Otherwise a tunnel is reset when the HTTP connection inside it closes, and a slow caller loses the end of the
	// response.
	"envoy.reloadable_features.enable_send_rst_on_user_space_socket": "false",
}

func (b *blueprint) agentSettings() (map[string]string, error) {
	controlPlane := fmt.Sprintf("%s.%s.svc:15012", b.install.Suffixed("istiod"), b.install.Namespace)
	var known struct {
		Metadata map[string]string `json:"proxyMetadata"`
		Drain    string            `json:"terminationDrainDuration"`
		Runtime  map[string]string `json:"runtimeValues"`
		// RuntimeSnakeCase is the other spelling that protobuf's JSON allows.
		RuntimeSnakeCase map[string]string `json:"runtime_values"`
	}
	var whole map[string]json.RawMessage
	written := []byte(cmp.Or(b.mesh.ProxyConfig, "{}"))
	if err := cmp.Or(json.Unmarshal(written, &known), json.Unmarshal(written, &whole)); err != nil {
		return nil, fmt.Errorf("mesh settings: defaultConfig: %w", err)
	}
	// A string always encodes.
	whole["discoveryAddress"], _ = json.Marshal(cmp.Or(b.mesh.DiscoveryAddress, controlPlane))
	whole["runtimeValues"], _ = json.Marshal(mergeMaps(envoyRuntime, known.RuntimeSnakeCase, known.Runtime))
	delete(whole, "runtime_values")
	setsDrain, err := b.setsDrain()
	if err != nil {
		return nil, err
	}
	proxyConfig, err := json.Marshal(whole)

	defaults := map[string]string{"ISTIO_META_ENABLE_HBONE": "true"}
	if known.Drain == "" && !setsDrain {
		// Otherwise the agent ends Envoy after five seconds, whatever is in flight.
		defaults["EXIT_ON_ZERO_ACTIVE_CONNECTIONS"] = "true"
	}
	name := b.gateway.objectName()
	return mergeMaps(defaults, known.Metadata, map[string]string{
		"PROXY_CONFIG": string(proxyConfig), "CA_ADDR": cmp.Or(b.values.CAAddress, controlPlane),
		"PILOT_CERT_PROVIDER": "istiod",
		"TRUST_DOMAIN":        b.mesh.TrustDomain, "ISTIO_META_MESH_ID": cmp.Or(b.values.MeshID, b.mesh.TrustDomain),
		"ISTIO_META_CLUSTER_ID":        b.install.ClusterID,
		"ISTIO_META_NETWORK":           cmp.Or(b.labels()[config.LabelNetwork], b.mesh.Network),
		"ISTIO_META_INTERCEPTION_MODE": "REDIRECT", "ISTIO_META_WORKLOAD_NAME": name,
		"ISTIO_META_OWNER": "kubernetes://apis/apps/v1/namespaces/" + b.gateway.Namespace + "/deployments/" + name,
	}), err
}
