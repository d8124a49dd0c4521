{{- $v := include "mizzen.values" (list $ "ztunnel") | fromJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ toJson $v.resourceName }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
{{- if eq $v.global.platform "openshift" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ toJson $v.resourceName }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
rules:
- apiGroups: [security.openshift.io]
  resources: [securitycontextconstraints]
  resourceNames: [privileged]
  verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ toJson $v.resourceName }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ toJson $v.resourceName }}}
subjects:
- {kind: ServiceAccount, name: {{ toJson $v.resourceName }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
