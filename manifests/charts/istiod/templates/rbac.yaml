{{- $v := include "mizzen.values" (list $ "pilot") | fromJson }}
{{- $name := include "istiod.name" $v }}
{{- $scope := printf "%s-%s" (include "mizzen.suffix" $v) .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ toJson $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
  {{- with $v.serviceAccountAnnotations }}
  annotations:
    {{- include "mizzen.strings" . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print "istiod-clusterrole" $scope | toJson }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
rules:
# What the mesh is derived from.
- apiGroups: [""]
  resources: [namespaces, nodes, services]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses, ingresses]
  verbs: [list, watch]
- apiGroups: [security.istio.io]
  resources: [authorizationpolicies, peerauthentications, requestauthentications]
  verbs: [list, watch]
- apiGroups: [networking.istio.io]
  resources: [destinationrules, envoyfilters, gateways, serviceentries, virtualservices, workloadentries]
  verbs: [list, watch]
- apiGroups: [telemetry.istio.io]
  resources: [telemetries]
  verbs: [list, watch]
- apiGroups: [extensions.istio.io]
  resources: [trafficextensions, wasmplugins]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [backendtlspolicies, gatewayclasses, gateways, grpcroutes, httproutes, listenersets, referencegrants,
    tcproutes, tlsroutes]
  verbs: [list, watch]
{{- if eq (include "istiod.secretScope" $v) "Cluster" }}
# The certificates that Gateways and policies name. Each Secret is watched by name.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
{{- end }}
# Whether a kind that answers 404 is really gone.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list]
# The mesh settings, the root certificate in every namespace, and the CAs that Gateways and policies name.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch, create, update]
# Reports on users' objects.
- apiGroups: [""]
  resources: [services/status]
  verbs: [patch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: [patch]
- apiGroups: [security.istio.io]
  resources: [authorizationpolicies/status, peerauthentications/status, requestauthentications/status]
  verbs: [patch]
- apiGroups: [networking.istio.io]
  resources: [destinationrules/status, envoyfilters/status, gateways/status, serviceentries/status,
    virtualservices/status, workloadentries/status]
  verbs: [patch]
- apiGroups: [telemetry.istio.io]
  resources: [telemetries/status]
  verbs: [patch]
- apiGroups: [extensions.istio.io]
  resources: [trafficextensions/status, wasmplugins/status]
  verbs: [patch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [backendtlspolicies/status, grpcroutes/status, httproutes/status, listenersets/status, tcproutes/status,
    tlsroutes/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# Waypoints and ingress gateways.
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses/status, gateways/status]
  verbs: [patch]
{{- if ne (toString $v.env.PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER) "false" }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses]
  verbs: [create]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, list, watch, create, patch]
{{- range $group, $resource := dict "" "services" "apps" "deployments" "autoscaling" "horizontalpodautoscalers" "policy" "poddisruptionbudgets" }}
- apiGroups: [{{ toJson $group }}]
  resources: [{{ $resource }}]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- end }}
# Who is calling.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
# Whether a gateway's service account may read the Secret that a credentialName names.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# The CA bundle of its own webhooks.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames:
  - istiod-default-validator
  - {{ $v.env.VALIDATION_WEBHOOK_CONFIG_NAME | default (print "istio-validator" $scope) | toJson }}
  verbs: [update]
{{- if dig "gatewayInjection" "enabled" true $v }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames:
  - mizzen-default-gateway-injector
  - {{ print "mizzen-gateway-injector" $scope | toJson }}
  # A takeover leaves these of Istio's in place. With an outdated bundle they would refuse every gateway's pod.
  - istio-revision-tag-default{{ ne .Release.Namespace "istio-system" | ternary (print "-" .Release.Namespace) "" }}
  - {{ print "istio-sidecar-injector" (ne .Release.Namespace "istio-system" | ternary $scope (include "mizzen.suffix" $v)) | toJson }}
  verbs: [update]
{{- end }}
{{- if $v.taint.enabled }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ print "istiod-clusterrole" $scope | toJson }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ print "istiod-clusterrole" $scope | toJson }}}
subjects:
- {kind: ServiceAccount, name: {{ toJson $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ toJson $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
rules:
# The self-signed root.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create]
# The election of the replica that writes.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ toJson $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ toJson $name }}}
subjects:
- {kind: ServiceAccount, name: {{ toJson $name }}, namespace: {{ .Release.Namespace | quote }}}
