{{- if (include "cni.values" $ | fromJson).global.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: istio-cni
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      k8s-app: istio-cni-node
  policyTypes: [Ingress, Egress]
  ingress:
  - ports:
    - {port: 8000, protocol: TCP}
    - {port: 15014, protocol: TCP}
  # A policy cannot name the API server.
  egress: [{}]
{{- end }}
