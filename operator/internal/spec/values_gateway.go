package spec

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/schema"
)

// gatewayComponentValues are for all the gateways of one kind in an IstioOperator.
type gatewayComponentValues struct {
	Enabled                  bool                        `json:"enabled"`
	InjectionTemplate        string                      `json:"injectionTemplate"`
	RunAsRoot                bool                        `json:"runAsRoot"`
	Type                     string                      `json:"type"`
	CustomService            bool                        `json:"customService"`
	Ports                    []corev1.ServicePort        `json:"ports"`
	IngressPorts             []corev1.ServicePort        `json:"ingressPorts"`
	ServiceAnnotations       map[string]string           `json:"serviceAnnotations"`
	LoadBalancerIP           string                      `json:"loadBalancerIP"`
	LoadBalancerSourceRanges []string                    `json:"loadBalancerSourceRanges"`
	ExternalTrafficPolicy    string                      `json:"externalTrafficPolicy"`
	IPFamilies               []string                    `json:"ipFamilies"`
	IPFamilyPolicy           string                      `json:"ipFamilyPolicy"`
	AutoscaleEnabled         bool                        `json:"autoscaleEnabled"`
	AutoscaleMin             uint32                      `json:"autoscaleMin"`
	AutoscaleMax             uint32                      `json:"autoscaleMax"`
	CPU                      utilizationValues           `json:"cpu"`
	Memory                   utilizationValues           `json:"memory"`
	ReplicaCount             uint32                      `json:"replicaCount"`
	RollingMaxSurge          intstr.IntOrString          `json:"rollingMaxSurge"`
	RollingMaxUnavailable    intstr.IntOrString          `json:"rollingMaxUnavailable"`
	Resources                corev1.ResourceRequirements `json:"resources"`
	Env                      map[string]schema.Text      `json:"env"`
	PodAnnotations           map[string]string           `json:"podAnnotations"`
	NodeSelector             map[string]string           `json:"nodeSelector"`
	Tolerations              []corev1.Toleration         `json:"tolerations"`
	AdditionalContainers     []corev1.Container          `json:"additionalContainers"`
	SecretVolumes            []struct {
		Name       string `json:"name"`
		SecretName string `json:"secretName"`
		MountPath  string `json:"mountPath"`
	} `json:"secretVolumes"`
	ConfigVolumes []struct {
		Name          string `json:"name"`
		ConfigMapName string `json:"configMapName"`
		MountPath     string `json:"mountPath"`
	} `json:"configVolumes"`
	ServiceAccount struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"serviceAccount"`

	// Istio's installer also replaces name and labels with the component's.
	_ struct{} `ignored:"labels name podAntiAffinityLabelSelector podAntiAffinityTermLabelSelector zvpn"`
}

// gatewayChartValues has every setting of the gateway chart but the global ones, as a test checks. The API server
// checks the maps that are passed on as they are.
type gatewayChartValues struct {
	Name           string            `json:"name"`
	Revision       string            `json:"revision"`
	Kind           string            `json:"kind" enum:"Deployment DaemonSet"`
	Labels         map[string]string `json:"labels"`
	SelectorLabels map[string]string `json:"selectorLabels"`
	Annotations    map[string]string `json:"annotations"`
	PodAnnotations map[string]string `json:"podAnnotations"`
	ServiceAccount struct {
		Create      bool              `json:"create"`
		Name        string            `json:"name"`
		Annotations map[string]string `json:"annotations"`
	} `json:"serviceAccount"`
	RBAC struct {
		toggle
		Name string `json:"name"`
	} `json:"rbac"`
	Service     gatewayServiceValues `json:"service"`
	Autoscaling struct {
		toggle
		MinReplicas uint32                                        `json:"minReplicas"`
		MaxReplicas uint32                                        `json:"maxReplicas"`
		CPU         uint32                                        `json:"targetCPUUtilizationPercentage"`
		Memory      uint32                                        `json:"targetMemoryUtilizationPercentage"`
		Behavior    autoscalingv2.HorizontalPodAutoscalerBehavior `json:"autoscaleBehavior"`
	} `json:"autoscaling"`
	ReplicaCount                  uint32                      `json:"replicaCount"`
	PodDisruptionBudget           tree.Map                    `json:"podDisruptionBudget"`
	Strategy                      appsv1.DeploymentStrategy   `json:"strategy"`
	MinReadySeconds               uint32                      `json:"minReadySeconds"`
	Resources                     corev1.ResourceRequirements `json:"resources"`
	Env                           map[string]schema.Text      `json:"env"`
	EnvVarFrom                    []tree.Map                  `json:"envVarFrom"`
	VolumeMounts                  []corev1.VolumeMount        `json:"volumeMounts"`
	ImagePullPolicy               string                      `json:"imagePullPolicy" enum:"Always IfNotPresent Never"`
	ReadinessProbe                tree.Map                    `json:"readinessProbe"`
	Lifecycle                     tree.Map                    `json:"lifecycle"`
	ContainerSecurityContext      tree.Map                    `json:"containerSecurityContext"`
	SecurityContext               tree.Map                    `json:"securityContext"`
	ImagePullSecrets              []tree.Map                  `json:"imagePullSecrets"`
	InitContainers                []tree.Map                  `json:"initContainers"`
	AdditionalContainers          []tree.Map                  `json:"additionalContainers"`
	Volumes                       []corev1.Volume             `json:"volumes"`
	Affinity                      corev1.Affinity             `json:"affinity"`
	NodeSelector                  map[string]string           `json:"nodeSelector"`
	Tolerations                   []corev1.Toleration         `json:"tolerations"`
	TopologySpreadConstraints     []tree.Map                  `json:"topologySpreadConstraints"`
	PriorityClassName             string                      `json:"priorityClassName"`
	DNSPolicy                     string                      `json:"dnsPolicy"`
	DNSConfig                     corev1.PodDNSConfig         `json:"dnsConfig"`
	TerminationGracePeriodSeconds uint32                      `json:"terminationGracePeriodSeconds"`
}

type gatewayServiceValues struct {
	Type  string `json:"type" enum:"LoadBalancer NodePort ClusterIP None"`
	Ports []struct {
		Name       string      `json:"name"`
		Port       int32       `json:"port"`
		TargetPort schema.Text `json:"targetPort"`
		NodePort   int32       `json:"nodePort"`
		Protocol   string      `json:"protocol" enum:"TCP UDP SCTP"`
	} `json:"ports"`
	Annotations                   map[string]string `json:"annotations"`
	SelectorLabels                map[string]string `json:"selectorLabels"`
	ClusterIP                     string            `json:"clusterIP"`
	ExternalIPs                   []string          `json:"externalIPs"`
	ExternalTrafficPolicy         string            `json:"externalTrafficPolicy" enum:"Cluster Local"`
	InternalTrafficPolicy         string            `json:"internalTrafficPolicy" enum:"Cluster Local"`
	HealthCheckNodePort           uint32            `json:"healthCheckNodePort"`
	IPFamilies                    []string          `json:"ipFamilies"`
	IPFamilyPolicy                string            `json:"ipFamilyPolicy"`
	LoadBalancerIP                string            `json:"loadBalancerIP"`
	LoadBalancerSourceRanges      []string          `json:"loadBalancerSourceRanges"`
	LoadBalancerClass             string            `json:"loadBalancerClass"`
	AllocateLoadBalancerNodePorts bool              `json:"allocateLoadBalancerNodePorts"`
}
