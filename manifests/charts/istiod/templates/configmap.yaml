{{- $v := include "mizzen.values" (list $ "pilot") | fromJson }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print "istio" (include "mizzen.suffix" $v) | toJson }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
data:
  mesh: |
    {{- include "istiod.mesh" $ | nindent 4 }}
