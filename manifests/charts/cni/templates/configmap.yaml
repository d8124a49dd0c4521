apiVersion: v1
kind: ConfigMap
metadata:
  name: istio-cni-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
data:
  {{- include "cni.values" $ | fromJson | include "cni.config" | nindent 2 }}
