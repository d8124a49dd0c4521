# The image is Istio's, so global.hub and global.tag, which name Mizzen's, do not apply to it.
# It is HUB/IMAGE:TAG-VARIANT, or IMAGE alone if that has a slash. variant defaults to the global one.
hub: docker.io/istio
tag: 1.32.0
image: ztunnel
variant: ""
# These default to the global ones.
imagePullPolicy: ""
imagePullSecrets: []
istioNamespace: ""
network: ""
multiCluster:
  clusterName: ""

# The name of the DaemonSet and of its service account, which istiod must trust (its trustedZtunnelName).
resourceName: ztunnel
# The revision of the control plane to connect to, unless the two addresses are given.
revision: ""
xdsAddress: ""
caAddress: ""
peerCaCrl:
  # Whether to refuse peers that ConfigMap istio-ca-crl revokes.
  enabled: false

logLevel: info
logAsJson: false
# How long a ztunnel that is being replaced keeps its connections.
terminationGracePeriodSeconds: 30
# The new pod starts before the old one stops, so that new connections always find a listener.
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}

resources:
  requests: {cpu: 200m, memory: 512Mi}
resourceQuotas:
  # Unset: only on GKE.
  enabled: null
  pods: 5000
env: {}
volumes: []
volumeMounts: []
seLinuxOptions: {}
affinity: {}
nodeSelector: {}
tolerations:
- {effect: NoSchedule, operator: Exists}
- {effect: NoExecute, operator: Exists}
- {key: CriticalAddonsOnly, operator: Exists}
dnsPolicy: ""
dnsConfig: {}
labels: {}
annotations: {}
podLabels: {}
podAnnotations: {}

global:
  variant: distroless
  imagePullPolicy: ""
  imagePullSecrets: []
  # Where istiod runs.
  istioNamespace: istio-system
  platform: ""
  network: ""
  caAddress: ""
  logAsJson: false
  multiCluster:
    clusterName: ""
  proxy:
    clusterDomain: cluster.local
  networkPolicy:
    enabled: false
