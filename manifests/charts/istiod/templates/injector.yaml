{{- $v := include "mizzen.values" (list $ "pilot") | fromJson }}
{{- if dig "gatewayInjection" "enabled" true $v }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ printf "mizzen-gateway-injector%s-%s" (include "mizzen.suffix" $v) .Release.Namespace | toJson }}
  labels:
    {{- set (include "istiod.labels" $ | fromYaml) "app" "gateway-injector" | toYaml | nindent 4 }}
webhooks:
{{- include "mizzen.injection" (list (include "istiod.name" $v) .Release.Namespace ($v.revision | default "default" | toString)) }}
{{- end }}
