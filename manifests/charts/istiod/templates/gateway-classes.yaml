{{- $v := include "mizzen.values" (list $ "pilot") | fromJson }}
{{- range $class, $patches := $v.gatewayClasses }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "istio-%s-gatewayclass-%s" ($v.revision | default "default" | toString) $class | toJson }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
    gateway.istio.io/defaults-for-class: {{ toJson $class }}
data:
  {{- range $kind, $patch := $patches }}
  {{ toJson $kind }}: {{ toYaml $patch | toJson }}
  {{- end }}
{{- end }}
