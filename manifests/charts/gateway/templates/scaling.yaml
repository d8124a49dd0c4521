{{- $v := include "gateway.values" $ | fromJson }}
{{- if $v.scaled }}
{{- $scaling := $v.autoscaling }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "gateway.metadata" (list $ $v $v.name $v.annotations) }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ toJson $v.name }}}
  minReplicas: {{ required "autoscaling.minReplicas: must have a value" $scaling.minReplicas | int }}
  maxReplicas: {{ required "autoscaling.maxReplicas: must have a value" $scaling.maxReplicas | int }}
  metrics:
  {{- range $resource, $target := dict "cpu" $scaling.targetCPUUtilizationPercentage "memory" $scaling.targetMemoryUtilizationPercentage }}
  {{- if $target }}
  - type: Resource
    resource:
      name: {{ $resource }}
      target: {type: Utilization, averageUtilization: {{ int $target }}}
  {{- end }}
  {{- end }}
  {{- dict "behavior" $scaling.autoscaleBehavior | include "mizzen.optional" | nindent 2 }}
{{- end }}
{{- if $v.budgeted }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "gateway.metadata" (list $ $v $v.name $v.annotations) }}
spec:
  {{- merge (dict "selector" (dict "matchLabels" $v.selector)) $v.podDisruptionBudget | toYaml | nindent 2 }}
{{- end }}
