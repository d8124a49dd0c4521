{{- $v := include "cni.values" $ | fromJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: istio-cni
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: istio-cni
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
rules:
# Which pods belong in the mesh.
- apiGroups: [""]
  resources: [namespaces, pods]
  verbs: [get, list, watch]
# What was done about them.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# Whether its DaemonSet still selects its node.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
{{- if eq $v.global.platform "openshift" }}
- apiGroups: [security.openshift.io]
  resources: [securitycontextconstraints]
  resourceNames: [privileged]
  verbs: [use]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: istio-cni
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: istio-cni}
subjects:
- {kind: ServiceAccount, name: istio-cni, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: istio-cni
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
rules:
# Whether it is being upgraded or removed.
- apiGroups: [apps]
  resources: [daemonsets]
  resourceNames: [istio-cni-node]
  verbs: [get, list, watch]
# The token that it leaves on the node for the plugin.
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [istio-cni-plugin]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: istio-cni
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: istio-cni}
subjects:
- {kind: ServiceAccount, name: istio-cni, namespace: {{ .Release.Namespace | quote }}}
