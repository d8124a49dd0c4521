# The image is HUB/IMAGE:TAG, or IMAGE alone if that has a slash. hub and tag default to the global ones.
hub: ""
tag: ""
image: pilot

# A name for this control plane, so that it can run beside another.
revision: ""
# Mesh settings, merged over trustDomain, rootNamespace and defaultConfig.discoveryAddress.
meshConfig: {}

# Whether to serve xDS on port 15010, with neither TLS nor authentication.
plaintextXDS: false
# How long a proxy may stay connected before it is made to choose a replica again.
keepaliveMaxServerConnectionAge: 30m
# The service account that may ask for the certificates of the pods on its node.
# Empty: ztunnel, in the release's namespace (with global.platform set to openshift, in kube-system).
trustedZtunnelNamespace: ""
trustedZtunnelName: ""
secretAccess:
  # Where the control plane may read the Secrets that Gateways and policies name: Cluster, Namespaces or None.
  scope: Cluster
  # The namespaces for the scope Namespaces. Each must exist, and gets a Role.
  namespaces: []
taint:
  # Whether to take this taint off a node once its agent and ztunnel are ready.
  enabled: false
  name: cni.istio.io/not-ready
  # Where the agent runs. Empty: the release's namespace.
  namespace: ""

autoscaleEnabled: true
autoscaleMin: 1
autoscaleMax: 5
autoscaleBehavior: {}
cpu:
  targetAverageUtilization: 80
memory: {}
# Used when autoscaleEnabled is false.
replicaCount: 1
rollingMaxSurge: 100%
rollingMaxUnavailable: 25%

resources:
  requests: {cpu: 250m, memory: 256Mi}
env: {}
envVarFrom: []
extraContainerArgs: []
volumes: []
volumeMounts: []
seccompProfile: {type: RuntimeDefault}
affinity: {}
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
deploymentLabels: {}
deploymentAnnotations: {}
serviceAnnotations: {}
serviceAccountAnnotations: {}
ipFamilies: []
ipFamilyPolicy: ""

base:
  # What the API server does with an Istio object while the webhook cannot be reached: Fail or Ignore. Empty: Fail.
  validationFailurePolicy: ""

gatewayInjection:
  # Whether a webhook completes gateway pods with "image: auto". The control plane may edit its configuration.
  enabled: true
# For the pods of ingress gateways.
gateways:
  # Empty: the sysctl that lets the proxy listen on ports below 1024, and the seccomp profile.
  securityContext: {}
  # Empty: RuntimeDefault.
  seccompProfile: {}
# Patches for every Gateway of a class, such as istio: {service: {spec: {type: ClusterIP}}}.
gatewayClasses: {}

global:
  hub: localhost/mizzen
  # Empty: the chart's appVersion.
  tag: ""
  imagePullPolicy: ""
  imagePullSecrets: []
  priorityClassName: ""
  platform: ""
  logging:
    level: default:info
  logAsJson: false
  multiCluster:
    clusterName: ""
  # The HOST:PORT of another CA, for waypoints and gateways. Set env.ENABLE_CA_SERVER to false with it.
  caAddress: ""
  # The cluster's network, as a label on waypoints.
  network: ""
  variant: distroless
  proxy:
    clusterDomain: cluster.local
    # The waypoints' image is Istio's, so global.hub and global.tag, which name Mizzen's, do not apply to it.
    # It is HUB/IMAGE:TAG-VARIANT, or IMAGE alone if that has a slash.
    hub: docker.io/istio
    tag: 1.32.0
    image: proxyv2
    logLevel: warning
    componentLogLevel: misc:error
    # For the proxies of ingress gateways.
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {cpu: "2", memory: 1Gi}
  waypoint:
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {cpu: "2", memory: 1Gi}
    affinity: {}
    nodeSelector: {}
    tolerations: []
    topologySpreadConstraints: []
  defaultPodDisruptionBudget:
    # A budget is made only when there are always two replicas or more.
    enabled: true
  networkPolicy:
    enabled: false
