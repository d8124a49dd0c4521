# The name of the objects. Empty: the release's name.
name: ""
# The control plane that injects and serves the pods. Empty: the default revision.
revision: ""
# Deployment or DaemonSet.
kind: Deployment

# For every object and the pods. The labels app and istio select the pods, and cannot change after the install.
# By default app is the name, and istio is the name without a leading "istio-".
labels:
  istio.io/dataplane-mode: none
# More labels of the pods by which every object selects them. These cannot change either.
selectorLabels: {}
# For every object but the service account.
annotations: {}
podAnnotations:
  inject.istio.io/templates: gateway
  sidecar.istio.io/inject: "true"
  prometheus.io/scrape: "true"
  prometheus.io/port: "15020"
  prometheus.io/path: /stats/prometheus

serviceAccount:
  create: true
  # Empty: the name of the objects, or "default" if the account is not created.
  name: ""
  annotations: {}
rbac:
  # Whether the account may read the Secrets of its namespace, which a Gateway's credentialName needs.
  enabled: true
  # The name of the Role and its binding. Empty: the account's name.
  name: ""

service:
  # None makes no Service.
  type: LoadBalancer
  ports:
  - {name: status-port, port: 15021, targetPort: 15021, protocol: TCP}
  - {name: http2, port: 80, targetPort: 80, protocol: TCP}
  - {name: https, port: 443, targetPort: 443, protocol: TCP}
  annotations: {}
  # More labels that a pod needs to be behind the Service.
  selectorLabels: {}
  clusterIP: ""
  externalIPs: []
  externalTrafficPolicy: ""
  internalTrafficPolicy: ""
  healthCheckNodePort:
  ipFamilies: []
  ipFamilyPolicy: ""
  loadBalancerIP: ""
  loadBalancerSourceRanges: []
  # These two are only for the type LoadBalancer.
  loadBalancerClass: ""
  allocateLoadBalancerNodePorts:

autoscaling:
  enabled: true
  minReplicas: 1
  maxReplicas: 5
  targetCPUUtilizationPercentage: 80
  targetMemoryUtilizationPercentage:
  autoscaleBehavior: {}
# Used when autoscaling is off. Empty leaves the number to Kubernetes, which starts with 1.
replicaCount:
# The spec of a PodDisruptionBudget, such as {minAvailable: 1}. It is made only when there are always two pods or more.
podDisruptionBudget: {}
strategy: {}
minReadySeconds:

# For the proxy's container. The control plane adds its image, arguments, variables and volumes.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {cpu: "2", memory: 1Gi}
env: {}
# Whole entries of the container's env, with name and valueFrom.
envVarFrom: []
volumeMounts: []
# Empty: global.imagePullPolicy, or else Always, which is what Kubernetes chooses for the image "auto".
imagePullPolicy: ""
# Empty: port 15021's /healthz/ready.
readinessProbe: {}
# Without a preStop hook here, the proxy waits 5 s before it drains.
lifecycle: {}
# Empty: not root, with no capabilities and a read-only root.
containerSecurityContext: {}

# For the pod.
# Empty: the sysctl that lets the proxy listen on ports below 1024, and the runtime's seccomp profile.
securityContext: {}
# Each is {name: SECRET}.
imagePullSecrets: []
initContainers: []
additionalContainers: []
volumes: []
affinity: {}
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
priorityClassName: ""
dnsPolicy: ""
dnsConfig: {}
terminationGracePeriodSeconds: 30

global:
  imagePullPolicy: ""
  priorityClassName: ""
  platform: ""
  networkPolicy:
    enabled: false
