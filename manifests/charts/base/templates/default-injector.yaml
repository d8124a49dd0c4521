{{- $v := include "mizzen.values" (list $ "base") | fromJson }}
{{- $revision := $v.defaultRevision | default "default" | toString }}
{{- /* The istiod chart of the revision "default" has these webhooks itself. */}}
{{- if and (ne $revision "default") (dig "gatewayInjection" "enabled" true $v) }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mizzen-default-gateway-injector
  labels:
    app: gateway-injector
    istio.io/rev: {{ toJson $revision }}
    {{- include "mizzen.labels" $ | nindent 4 }}
webhooks:
{{- include "mizzen.injection" (list (print "istiod-" $revision) ($v.global.istioNamespace | default $.Release.Namespace) "default") }}
{{- end }}
