{{- $v := include "mizzen.values" (list $ "ztunnel") | fromJson }}
{{- if $v.global.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ toJson $v.resourceName }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app: ztunnel
  policyTypes: [Ingress, Egress]
  ingress:
  - ports:
    - {port: 15008, protocol: TCP}
    - {port: 15020, protocol: TCP}
    - {port: 15021, protocol: TCP}
  egress: [{}]
{{- end }}
