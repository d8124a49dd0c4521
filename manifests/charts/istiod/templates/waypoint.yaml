{{- $v := include "mizzen.values" (list $ "pilot") | fromJson }}
{{- $global := pick $v.global "imagePullPolicy" "imagePullSecrets" "platform" "network" "logging" "logAsJson" "waypoint" }}
{{- with $v.global.caAddress }}{{ $_ := set $global "caAddress" . }}{{ end }}
{{- $image := include "istiod.proxyImage" $v | trimAll "\"" }}
{{- $_ := set $global "proxy" (set (pick $v.global.proxy "logLevel" "componentLogLevel" "resources") "image" $image) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print "mizzen-waypoint" (include "mizzen.suffix" $v) | toJson }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
data:
  values: |
    {{- dict "global" $global "gateways" (pick ($v.gateways | default dict) "securityContext" "seccompProfile") | toYaml | nindent 4 }}
