{{- /* With this account the plugin proves a pod to be outside the mesh while the agent is down. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: istio-cni-plugin
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: istio-cni-plugin
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [namespaces, pods]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: istio-cni-plugin
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: istio-cni-plugin}
subjects:
- {kind: ServiceAccount, name: istio-cni-plugin, namespace: {{ .Release.Namespace | quote }}}
