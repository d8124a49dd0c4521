{{- $v := include "mizzen.values" (list $ "pilot") | fromJson }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "istiod.name" $v | toJson }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    istio: pilot
    {{- include "istiod.labels" $ | nindent 4 }}
  {{- with $v.serviceAnnotations }}
  annotations:
    {{- include "mizzen.strings" . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "istiod.selector" $v | nindent 4 }}
  ports:
  {{- if $v.plaintextXDS }}
  - {name: grpc-xds, port: 15010, protocol: TCP}
  {{- end }}
  - {name: https-dns, port: 15012, protocol: TCP}
  - {name: https-webhook, port: 443, targetPort: 15017, protocol: TCP}
  - {name: http-monitoring, port: 15014, protocol: TCP}
  {{- pick $v "ipFamilies" "ipFamilyPolicy" | include "mizzen.optional" | nindent 2 }}
{{- if $v.global.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "istiod.name" $v | toJson }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "istiod.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "istiod.selector" $v | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports:
    {{- if $v.plaintextXDS }}
    - {port: 15010, protocol: TCP}
    {{- end }}
    - {port: 15012, protocol: TCP}
    - {port: 15014, protocol: TCP}
    - {port: 15017, protocol: TCP}
    - {port: 8080, protocol: TCP}
  # A policy cannot name the API server.
  egress: [{}]
{{- end }}
