package proxypod

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// annotationBootstrap names a ConfigMap whose key custom_bootstrap.json Envoy merges into its bootstrap.
const annotationBootstrap = "sidecar.istio.io/bootstrapOverride"

var errNoProxy = errors.New("spec.containers: expected one named " + Container + ", with the image " + AutoImage)

// Inject makes a gateway of a pod that the API server is about to create. Whatever the pod sets wins, except the image
// auto. Lists only ever gain items at their start.
func (m Mesh) Inject(pod *corev1.Pod) error {
	workload, owner := workloadOf(pod)
	whole, err := m.complete(&pod.ObjectMeta, &pod.Spec, workload, owner)
	if err != nil {
		return err
	}
	AddPause(&pod.Spec)
	if wanted := whole.Containers[0].SecurityContext; wanted.RunAsUser != nil {
		proxy := proxyOf(&pod.Spec)
		proxy.SecurityContext = cmp.Or(proxy.SecurityContext, &corev1.SecurityContext{})
		proxy.SecurityContext.RunAsUser = cmp.Or(proxy.SecurityContext.RunAsUser, wanted.RunAsUser)
		proxy.SecurityContext.RunAsGroup = cmp.Or(proxy.SecurityContext.RunAsGroup, wanted.RunAsGroup)
	}
	wanted := whole.SecurityContext.DeepCopy()
	// A profile that nobody asked for could break the pod's other containers.
	if v := m.Values.Gateways; v.SeccompProfile.Type == "" && v.SecurityContext.SeccompProfile == nil {
		wanted.SeccompProfile = nil
	}
	if pod.Spec.SecurityContext, err = underlay(pod.Spec.SecurityContext, wanted); err != nil {
		return err
	}
	// It lists no containers, which istiod would take out and put back without the pod's own settings. Text encodes.
	status, _ := json.Marshal(map[string]string{"revision": m.Install.Revision})
	pod.Annotations[AnnotationStatus] = string(status)
	return nil
}

// Complete gives a Deployment's gateway all that it needs to run with no webhook. Its security contexts stay as they
// are.
func (m Mesh) Complete(template *corev1.PodTemplateSpec, deployment model.Key) error {
	_, err := m.complete(&template.ObjectMeta, &template.Spec, deployment.Name,
		DeploymentPath(deployment.Namespace, deployment.Name))
	return err
}

// complete fills in what a pod lacks of the whole one, which it returns.
func (m Mesh) complete(meta *metav1.ObjectMeta, spec *corev1.PodSpec, workload, owner string) (*corev1.PodSpec, error) {
	proxy := proxyOf(spec)
	if proxy == nil {
		return nil, errNoProxy
	}
	overrides := maps.Clone(meta.Annotations)
	if key := "sidecar.istio.io/proxyImage"; !strings.Contains(overrides[key], "/") {
		delete(overrides, key) // As in Istio.
	}
	whole, err := m.Pod(Proxy{
		Router: true, Workload: workload, Owner: owner, Network: meta.Labels[config.LabelNetwork],
		Overrides: overrides, Config: meta.Annotations[AnnotationProxyConfig],
	})
	if err != nil {
		return nil, err
	}
	wanted := &whole.Containers[0]
	variables, err := proxyMetadata(meta.Annotations[AnnotationProxyConfig])
	if err != nil {
		return nil, err
	}
	if name := meta.Annotations[annotationBootstrap]; name != "" {
		const volume, folder = "custom-bootstrap-volume", "/etc/istio/custom-bootstrap"
		variables["ISTIO_BOOTSTRAP_OVERRIDE"] = folder + "/custom_bootstrap.json"
		wanted.VolumeMounts = append(wanted.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: folder})
		whole.Volumes = append(whole.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		}})
	}
	wanted.Env = slices.DeleteFunc(wanted.Env, func(e corev1.EnvVar) bool {
		_, replaced := variables[e.Name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		wanted.Env = append(wanted.Env, corev1.EnvVar{Name: name, Value: variables[name]})
	}
	// A port's name and number must be unique in the whole pod.
	for _, c := range spec.Containers {
		wanted.Ports = without(wanted.Ports, c.Ports, func(p corev1.ContainerPort) string { return p.Name })
		wanted.Ports = without(wanted.Ports, c.Ports, func(p corev1.ContainerPort) int32 { return p.ContainerPort })
	}
	fillIn(proxy, wanted)
	spec.Volumes = prepend(whole.Volumes, spec.Volumes, func(v corev1.Volume) string { return v.Name })
	spec.ImagePullSecrets = prepend(whole.ImagePullSecrets, spec.ImagePullSecrets,
		func(s corev1.LocalObjectReference) string { return s.Name })
	m.describe(meta, workload)
	return &whole, nil
}

func fillIn(proxy, wanted *corev1.Container) {
	if proxy.Image == AutoImage || proxy.Image == "" {
		proxy.Image = wanted.Image
	}
	if len(proxy.Args) == 0 {
		proxy.Args = wanted.Args
	}
	// There is no startup probe, which would restart a pod that only waits for its control plane.
	if proxy.ReadinessProbe == nil {
		proxy.ReadinessProbe = probe(2, 4)
	}
	proxy.ImagePullPolicy = cmp.Or(proxy.ImagePullPolicy, wanted.ImagePullPolicy)
	proxy.Ports = append(wanted.Ports, proxy.Ports...)
	proxy.Env = prepend(wanted.Env, proxy.Env, func(e corev1.EnvVar) string { return e.Name })
	proxy.VolumeMounts = prepend(wanted.VolumeMounts, proxy.VolumeMounts,
		func(m corev1.VolumeMount) string { return m.MountPath })
}

// WithCanonicalLabels returns the labels that a pod of a workload has once it is injected.
func WithCanonicalLabels(labels map[string]string, workload string) map[string]string {
	name := strings.TrimRight(workload[:min(len(workload), validation.LabelValueMaxLength)], "-.")
	return mergeMaps(map[string]string{
		config.LabelCanonicalName:     cmp.Or(labels["app.kubernetes.io/name"], labels["app"], name),
		config.LabelCanonicalRevision: cmp.Or(labels["app.kubernetes.io/version"], labels["version"], "latest"),
	}, labels)
}

// describe adds the labels and annotations that telemetry and istioctl read.
func (m Mesh) describe(meta *metav1.ObjectMeta, workload string) {
	meta.Labels = WithCanonicalLabels(meta.Labels, workload)
	scrape := ScrapeAnnotations()
	if meta.Annotations["prometheus.io/scrape"] == "false" || meta.Annotations["prometheus.io/port"] != "" {
		scrape = nil
	}
	meta.Annotations = mergeMaps(scrape, meta.Annotations, map[string]string{config.LabelRevision: m.Install.Revision})
}

// AddPause makes a gateway wait for [PauseSeconds] before it drains. A pod with a preStop hook of its own is left
// alone, and so is one whose grace period the pause would mostly use up.
func AddPause(spec *corev1.PodSpec) {
	proxy, seconds := proxyOf(spec), PauseSeconds(true)
	if grace := spec.TerminationGracePeriodSeconds; proxy == nil || grace != nil && *grace < 2*seconds {
		return
	}
	proxy.Lifecycle = cmp.Or(proxy.Lifecycle, &corev1.Lifecycle{})
	proxy.Lifecycle.PreStop = cmp.Or(proxy.Lifecycle.PreStop,
		&corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}})
}

func proxyOf(spec *corev1.PodSpec) *corev1.Container {
	if i := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == Container }); i >= 0 {
		return &spec.Containers[i]
	}
	return nil
}

// workloadOf returns [Proxy.Workload] and [Proxy.Owner].
func workloadOf(pod *corev1.Pod) (name, path string) {
	described, _ := model.NewPod(pod) // Only its addresses can be at fault.
	name, controller := described.Owner, metav1.GetControllerOfNoCopy(pod)
	switch {
	case name == "":
		name = cmp.Or(pod.Name, strings.TrimSuffix(pod.GenerateName, "-"))
		return name, "apis/v1/namespaces/" + pod.Namespace + "/pods/" + name
	case controller.Kind == "ReplicaSet" && name != controller.Name:
		return name, DeploymentPath(pod.Namespace, name)
	}
	return name, fmt.Sprintf("apis/%s/namespaces/%s/%ss/%s", controller.APIVersion, pod.Namespace,
		strings.ToLower(controller.Kind), controller.Name)
}

// underlay returns own, with each field of wanted that it does not set. It may change wanted.
func underlay(own, wanted *corev1.PodSecurityContext) (*corev1.PodSecurityContext, error) {
	if own == nil {
		return wanted, nil
	}
	sysctls := prepend(wanted.Sysctls, own.Sysctls, func(s corev1.Sysctl) string { return s.Name })
	if wanted.Sysctls = nil; own.SeccompProfile != nil {
		wanted.SeccompProfile = nil // Its fields depend on one another.
	}
	text, err := json.Marshal(own)
	if err == nil {
		err = json.Unmarshal(text, wanted)
	}
	wanted.Sysctls = sysctls
	return wanted, err
}

// prepend returns own, after those of wanted whose keys it lacks.
func prepend[T any, K comparable](wanted, own []T, key func(T) K) []T {
	return append(without(wanted, own, key), own...)
}

// without returns the items whose keys are not taken.
func without[T any, K comparable](items, taken []T, key func(T) K) []T {
	keys := make(map[K]bool, len(taken))
	for _, item := range taken {
		keys[key(item)] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return keys[key(item)] })
}
