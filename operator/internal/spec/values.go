package spec

import (
	meshv1alpha1 "istio.io/api/mesh/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mizzen-mesh/mizzen/operator/internal/schema"
)

// values has every setting of the charts, as a test checks, and the names of Istio's others.
type values struct {
	Global          globalValues             `json:"global"`
	Base            baseValues               `json:"base"`
	Pilot           pilotValues              `json:"pilot"`
	CNI             cniValues                `json:"cni"`
	Ztunnel         ztunnelValues            `json:"ztunnel"`
	Profile         string                   `json:"profile"`
	Revision        string                   `json:"revision"`
	DefaultRevision string                   `json:"defaultRevision"`
	MeshConfig      *meshv1alpha1.MeshConfig `json:"meshConfig"`
	Gateways        gatewayValues            `json:"gateways"`
	// GatewayInjection is for the charts base and istiod.
	GatewayInjection toggle                  `json:"gatewayInjection"`
	GatewayClasses   map[string]classPatches `json:"gatewayClasses"`

	_ struct{} `ignored:"compatibilityVersion experimental istio_cni istiodRemote ownerName"`
	_ struct{} `ignored:"revisionTags sidecarInjectorWebhook telemetry"`
}

type globalValues struct {
	Hub                        string             `json:"hub"`
	Tag                        string             `json:"tag"`
	Variant                    string             `json:"variant"`
	ImagePullPolicy            string             `json:"imagePullPolicy" enum:"Always IfNotPresent Never"`
	ImagePullSecrets           []string           `json:"imagePullSecrets"`
	IstioNamespace             string             `json:"istioNamespace"`
	Platform                   string             `json:"platform"`
	PriorityClassName          string             `json:"priorityClassName"`
	Network                    string             `json:"network"`
	CAAddress                  string             `json:"caAddress"`
	Logging                    loggingValues      `json:"logging"`
	LogAsJSON                  bool               `json:"logAsJson"`
	MultiCluster               multiClusterValues `json:"multiCluster"`
	Proxy                      proxyValues        `json:"proxy"`
	Waypoint                   waypointValues     `json:"waypoint"`
	DefaultPodDisruptionBudget toggle             `json:"defaultPodDisruptionBudget"`
	NetworkPolicy              toggle             `json:"networkPolicy"`

	_ struct{} `ignored:"agentgateway arch caName certSigners configCluster configValidation"`
	_ struct{} `ignored:"defaultNodeSelector defaultResources defaultTolerations enableReaderRBAC externalIstiod"`
	_ struct{} `ignored:"ipFamilies ipFamilyPolicy istiod jwtPolicy meshID meshNetworks mountMtlsCerts nativeNftables"`
	_ struct{} `ignored:"omitSidecarInjectorConfigMap operatorManageWebhooks pilotCertProvider podDNSSearchNamespaces"`
	_ struct{} `ignored:"proxy_init readerServiceAccount remotePilotAddress resourceScope revision sds sts tracer"`
	_ struct{} `ignored:"trustBundleName"`
}

type proxyValues struct {
	ClusterDomain     string                      `json:"clusterDomain"`
	Hub               string                      `json:"hub"`
	Tag               string                      `json:"tag"`
	Image             string                      `json:"image"`
	LogLevel          string                      `json:"logLevel"`
	ComponentLogLevel string                      `json:"componentLogLevel"`
	Resources         corev1.ResourceRequirements `json:"resources"`

	_ struct{} `ignored:"autoInject enableCoreDump excludeIPRanges excludeInboundPorts"`
	_ struct{} `ignored:"excludeOutboundPorts holdApplicationUntilProxyStarts includeIPRanges includeInboundPorts"`
	_ struct{} `ignored:"includeOutboundPorts lifecycle outlierLogPath privileged readinessFailureThreshold"`
	_ struct{} `ignored:"readinessInitialDelaySeconds readinessPeriodSeconds seccompProfile startupProbe"`
	_ struct{} `ignored:"statusPort tracer"`
}

type waypointValues struct {
	Resources                 corev1.ResourceRequirements       `json:"resources"`
	Affinity                  corev1.Affinity                   `json:"affinity"`
	NodeSelector              map[string]string                 `json:"nodeSelector"`
	Tolerations               []corev1.Toleration               `json:"tolerations"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
}

type gatewayValues struct {
	// These two are for the pods that the control plane deploys or injects.
	SecurityContext corev1.PodSecurityContext `json:"securityContext"`
	SeccompProfile  corev1.SeccompProfile     `json:"seccompProfile"`

	Ingress gatewayComponentValues `json:"istio-ingressgateway"`
	Egress  gatewayComponentValues `json:"istio-egressgateway"`

	_ struct{} `ignored:"enabled"`
}

// classPatches are strategic merge patches, which the control plane checks.
type classPatches struct {
	Deployment              map[string]any `json:"deployment"`
	Service                 map[string]any `json:"service"`
	ServiceAccount          map[string]any `json:"serviceAccount"`
	HorizontalPodAutoscaler map[string]any `json:"horizontalPodAutoscaler"`
	PodDisruptionBudget     map[string]any `json:"podDisruptionBudget"`
}

type multiClusterValues struct {
	ClusterName string `json:"clusterName"`

	_ struct{} `ignored:"enabled globalDomainSuffix includeEnvoyFilter"`
}

type loggingValues struct {
	Level string `json:"level"`
}

type toggle struct {
	Enabled bool `json:"enabled"`
}

type baseValues struct {
	EnableCRDTemplates bool     `json:"enableCRDTemplates"`
	ExcludedCRDs       []string `json:"excludedCRDs"`
	InstallGatewayAPI  bool     `json:"installGatewayAPI"`
	// ValidationFailurePolicy is for the istiod chart too.
	ValidationFailurePolicy string `json:"validationFailurePolicy" enum:"Fail Ignore"`

	_ struct{} `ignored:"enableIstioConfigCRDs validateGateway validationCABundle validationURL"`
}

// workloadValues are what every chart with pods takes.
type workloadValues struct {
	Hub            string                      `json:"hub"`
	Tag            string                      `json:"tag"`
	Image          string                      `json:"image"`
	Resources      corev1.ResourceRequirements `json:"resources"`
	Affinity       corev1.Affinity             `json:"affinity"`
	Tolerations    []corev1.Toleration         `json:"tolerations"`
	PodLabels      map[string]string           `json:"podLabels"`
	PodAnnotations map[string]string           `json:"podAnnotations"`
}

// daemonValues are what both DaemonSets take.
type daemonValues struct {
	workloadValues
	UpdateStrategy                appsv1.DaemonSetUpdateStrategy `json:"updateStrategy"`
	TerminationGracePeriodSeconds uint32                         `json:"terminationGracePeriodSeconds"`
	SELinuxOptions                corev1.SELinuxOptions          `json:"seLinuxOptions"`
	ResourceQuotas                struct {
		toggle
		Pods uint32 `json:"pods"`
	} `json:"resourceQuotas"`
}

type pilotValues struct {
	workloadValues
	PlaintextXDS                    bool                                          `json:"plaintextXDS"`
	KeepaliveMaxServerConnectionAge metav1.Duration                               `json:"keepaliveMaxServerConnectionAge"`
	TrustedZtunnelNamespace         string                                        `json:"trustedZtunnelNamespace"`
	TrustedZtunnelName              string                                        `json:"trustedZtunnelName"`
	SecretAccess                    secretAccessValues                            `json:"secretAccess"`
	Taint                           taintValues                                   `json:"taint"`
	AutoscaleEnabled                bool                                          `json:"autoscaleEnabled"`
	AutoscaleMin                    uint32                                        `json:"autoscaleMin"`
	AutoscaleMax                    uint32                                        `json:"autoscaleMax"`
	AutoscaleBehavior               autoscalingv2.HorizontalPodAutoscalerBehavior `json:"autoscaleBehavior"`
	CPU                             utilizationValues                             `json:"cpu"`
	Memory                          utilizationValues                             `json:"memory"`
	ReplicaCount                    uint32                                        `json:"replicaCount"`
	RollingMaxSurge                 intstr.IntOrString                            `json:"rollingMaxSurge"`
	RollingMaxUnavailable           intstr.IntOrString                            `json:"rollingMaxUnavailable"`
	Env                             map[string]schema.Text                        `json:"env"`
	EnvVarFrom                      []corev1.EnvFromSource                        `json:"envVarFrom"`
	ExtraContainerArgs              []string                                      `json:"extraContainerArgs"`
	Volumes                         []corev1.Volume                               `json:"volumes"`
	VolumeMounts                    []corev1.VolumeMount                          `json:"volumeMounts"`
	SeccompProfile                  corev1.SeccompProfile                         `json:"seccompProfile"`
	NodeSelector                    map[string]string                             `json:"nodeSelector"`
	TopologySpreadConstraints       []corev1.TopologySpreadConstraint             `json:"topologySpreadConstraints"`
	DeploymentLabels                map[string]string                             `json:"deploymentLabels"`
	DeploymentAnnotations           map[string]string                             `json:"deploymentAnnotations"`
	ServiceAnnotations              map[string]string                             `json:"serviceAnnotations"`
	ServiceAccountAnnotations       map[string]string                             `json:"serviceAccountAnnotations"`
	IPFamilies                      []string                                      `json:"ipFamilies"`
	IPFamilyPolicy                  string                                        `json:"ipFamilyPolicy"`

	_ struct{} `ignored:"cni configMap crlConfigMapName enabled initContainers istiodRemote jwksResolverExtraRootCA pdb"`
	_ struct{} `ignored:"sidecarInjectorWebhookAnnotations traceSampling variant"`
}

type secretAccessValues struct {
	Scope      string   `json:"scope" enum:"Cluster Namespaces None"`
	Namespaces []string `json:"namespaces"`
}

type taintValues struct {
	toggle
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

type utilizationValues struct {
	TargetAverageUtilization uint32 `json:"targetAverageUtilization"`
}

type cniValues struct {
	daemonValues
	PullPolicy                  string                `json:"pullPolicy" enum:"Always IfNotPresent Never"`
	CNIBinDir                   string                `json:"cniBinDir"`
	SkipBinDirCheck             bool                  `json:"skipBinDirCheck"`
	CNIConfDir                  string                `json:"cniConfDir"`
	CNINetnsDir                 string                `json:"cniNetnsDir"`
	CNIConfFileName             string                `json:"cniConfFileName"`
	Chained                     bool                  `json:"chained"`
	Provider                    string                `json:"provider"`
	IstioOwnedCNIConfig         bool                  `json:"istioOwnedCNIConfig"`
	IstioOwnedCNIConfigFileName string                `json:"istioOwnedCNIConfigFileName"`
	ExcludeNamespaces           []string              `json:"excludeNamespaces"`
	Ambient                     ambientValues         `json:"ambient"`
	Logging                     loggingValues         `json:"logging"`
	RollingMaxUnavailable       intstr.IntOrString    `json:"rollingMaxUnavailable"`
	Env                         map[string]string     `json:"env"`
	SeccompProfile              corev1.SeccompProfile `json:"seccompProfile"`
	DaemonSetLabels             map[string]string     `json:"daemonSetLabels"`

	_ struct{} `ignored:"enabled logLevel privileged psp_cluster_role repair resource_quotas useAppArmorAnnotation variant"`
}

type ambientValues struct {
	toggle
	EnablementSelectors []struct {
		PodSelector       metav1.LabelSelector `json:"podSelector"`
		NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
	} `json:"enablementSelectors"`
	DNSCapture                bool `json:"dnsCapture"`
	IPv6                      bool `json:"ipv6"`
	ShareHostNetworkNamespace bool `json:"shareHostNetworkNamespace"`

	_ struct{} `ignored:"configDir enableAmbientDetectionRetry reconcileIptablesOnStartup"`
}

type ztunnelValues struct {
	daemonValues
	Variant          string                 `json:"variant"`
	ImagePullPolicy  string                 `json:"imagePullPolicy" enum:"Always IfNotPresent Never"`
	ImagePullSecrets []string               `json:"imagePullSecrets"`
	IstioNamespace   string                 `json:"istioNamespace"`
	Network          string                 `json:"network"`
	MultiCluster     multiClusterValues     `json:"multiCluster"`
	ResourceName     string                 `json:"resourceName"`
	Revision         string                 `json:"revision"`
	XDSAddress       string                 `json:"xdsAddress"`
	CAAddress        string                 `json:"caAddress"`
	PeerCACRL        toggle                 `json:"peerCaCrl"`
	LogLevel         string                 `json:"logLevel"`
	LogAsJSON        bool                   `json:"logAsJson"`
	Env              map[string]schema.Text `json:"env"`
	Volumes          []corev1.Volume        `json:"volumes"`
	VolumeMounts     []corev1.VolumeMount   `json:"volumeMounts"`
	NodeSelector     map[string]string      `json:"nodeSelector"`
	DNSPolicy        string                 `json:"dnsPolicy"`
	DNSConfig        corev1.PodDNSConfig    `json:"dnsConfig"`
	Labels           map[string]string      `json:"labels"`
	Annotations      map[string]string      `json:"annotations"`

	_ struct{} `ignored:"global meshConfig resourceScope"`
}
