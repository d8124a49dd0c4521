{{- $v := include "mizzen.values" (list $ "pilot") | fromJson }}
{{- $name := print "istiod-secrets" (include "mizzen.suffix" $v) "-" .Release.Namespace }}
{{- $namespaces := dig "secretAccess" "namespaces" list $v }}
{{- $limited := eq (include "istiod.secretScope" $v) "Namespaces" }}
{{- if and $namespaces (not $limited) }}
{{- fail "secretAccess.namespaces has no effect unless secretAccess.scope is Namespaces" }}
{{- else if and $limited (not $namespaces) }}
{{- fail "secretAccess.scope is Namespaces, and secretAccess.namespaces is empty: name some, or set the scope to None" }}
{{- end }}
{{- range $namespaces | default list | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ toJson $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
rules:
# The certificates that Gateways and policies name. Each Secret is watched by name.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ toJson $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ toJson $name }}}
subjects:
- {kind: ServiceAccount, name: {{ include "istiod.name" $v | toJson }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
