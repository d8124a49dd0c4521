{{- $v := include "gateway.values" $ | fromJson }}
{{- if $v.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "gateway.metadata" (list $ $v $v.account $v.serviceAccount.annotations) }}
{{- end }}
{{- if $v.rbac.enabled }}
{{- $role := $v.rbac.name | default $v.account | toString }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "gateway.metadata" (list $ $v $role $v.annotations) }}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "gateway.metadata" (list $ $v $role $v.annotations) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ toJson $role }}}
subjects:
- {kind: ServiceAccount, name: {{ toJson $v.account }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
