{{- $v := include "gateway.values" $ | fromJson }}
{{- $service := $v.service }}
{{- if ne (toString $service.type) "None" }}
{{- if not $service.ports }}{{ fail "service.ports: must have a port, unless service.type is None" }}{{ end }}
apiVersion: v1
kind: Service
{{ include "gateway.metadata" (list $ $v $v.name (mergeOverwrite (deepCopy $v.annotations) ($service.annotations | default dict))) }}
spec:
  selector:
    {{- mergeOverwrite (deepCopy $v.selector) ($service.selectorLabels | default dict) | include "mizzen.strings" | nindent 4 }}
  {{- $spec := pick $service "type" "ports" "clusterIP" "externalIPs" "externalTrafficPolicy" "internalTrafficPolicy" "ipFamilies" "ipFamilyPolicy" "loadBalancerIP" "loadBalancerSourceRanges" }}
  {{- set $spec "healthCheckNodePort" (int $service.healthCheckNodePort) | include "mizzen.optional" | nindent 2 }}
  {{- if eq (toString $service.type) "LoadBalancer" }}
  {{- pick $service "loadBalancerClass" | include "mizzen.optional" | nindent 2 }}
  {{- if kindIs "bool" $service.allocateLoadBalancerNodePorts }}
  allocateLoadBalancerNodePorts: {{ $service.allocateLoadBalancerNodePorts }}
  {{- end }}
  {{- end }}
{{- end }}
{{- if dig "networkPolicy" "enabled" false $v.global }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "gateway.metadata" (list $ $v (print $v.name (include "mizzen.suffix" $v)) $v.annotations) }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml $v.selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports:
    - {port: 15020, protocol: TCP}
    - {port: 15021, protocol: TCP}
    - {port: 15090, protocol: TCP}
    {{- range $service.ports }}
    - {port: {{ .targetPort | default .port | toJson }}, protocol: {{ .protocol | default "TCP" | toJson }}}
    {{- end }}
  egress: [{}]
{{- end }}
