{{/* These take the root context. */}}

{{/* The values as JSON, with the names and the selector worked out. */}}
{{- define "gateway.values" -}}
{{- $v := include "mizzen.values" (list $ "gateway") | fromJson -}}
{{- if $v.networkGateway -}}
{{- fail "networkGateway: Mizzen serves one network, and has no gateways between networks" -}}
{{- end -}}
{{- range list "serviceAccount" "rbac" "service" "autoscaling" "labels" "annotations" "selectorLabels" -}}
{{- $_ := set $v . (get $v . | default dict) -}}
{{- end -}}
{{- $name := $v.name | default $.Release.Name | toString -}}
{{- $account := $v.serviceAccount.name | default ($v.serviceAccount.create | empty | ternary "default" $name) | toString -}}
{{- $selector := dict "app" ($v.labels.app | default $name) "istio" ($v.labels.istio | default (trimPrefix "istio-" $name)) -}}
{{- $selector = mergeOverwrite $selector $v.selectorLabels | include "mizzen.strings" | fromYaml -}}
{{- $kind := $v.kind | default "Deployment" -}}
{{- $scaled := and $v.autoscaling.enabled (eq $kind "Deployment") | empty | not -}}
{{- $fewest := $scaled | ternary $v.autoscaling.minReplicas $v.replicaCount | int -}}
{{- /* With one pod, a budget would block every drain of its node. */ -}}
{{- $budgeted := and $v.podDisruptionBudget (gt $fewest 1) | empty | not -}}
{{- range $key, $value := dict "name" $name "kind" $kind "account" $account "selector" $selector "scaled" $scaled "budgeted" $budgeted -}}
{{- $_ := set $v $key $value -}}
{{- end -}}
{{- toJson $v -}}
{{- end -}}

{{- define "gateway.warnings" -}}
{{- $v := include "gateway.values" $ | fromJson -}}
{{- if and $v.replicaCount $v.scaled }}
WARNING: replicaCount is ignored while the autoscaler is on: set autoscaling.minReplicas, or autoscaling.enabled=false.
{{- else if and $v.replicaCount (ne $v.kind "Deployment") }}
WARNING: replicaCount is ignored, because a DaemonSet has one pod on each node.
{{- end -}}
{{- if and $v.podDisruptionBudget (not $v.budgeted) }}
WARNING: podDisruptionBudget is ignored, because there may be only one pod: raise autoscaling.minReplicas or replicaCount.
{{- end -}}
{{- $namespace := lookup "v1" "Namespace" "" $.Release.Namespace -}}
{{- if ne (dig "metadata" "labels" "istio-injection" "enabled" $namespace) "enabled" }}
WARNING: the label istio-injection of namespace {{ $.Release.Namespace }} turns injection off, so the pods cannot start. Remove the label, and restart them.
{{- end -}}
{{- include "mizzen.ignored" (list $ "gateway") -}}
{{- end -}}

{{/* These take (list $ VALUES ...). */}}

{{/* The labels of the pods. */}}
{{- define "gateway.labels" -}}
{{- $v := index . 1 -}}
{{- $common := dict "app.kubernetes.io/name" $v.name "app.kubernetes.io/instance" (index . 0).Release.Name -}}
{{- mergeOverwrite $common $v.labels $v.selector | include "mizzen.strings" -}}
{{- end -}}

{{/* An object's metadata, from (list $ VALUES NAME ANNOTATIONS). */}}
{{- define "gateway.metadata" -}}
{{- $ := index . 0 -}}
metadata:
  name: {{ index . 2 | toString | toJson }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- mergeOverwrite (include "mizzen.labels" $ | fromYaml) (include "gateway.labels" . | fromYaml) | include "mizzen.strings" | nindent 4 }}
  {{- with index . 3 }}
  annotations:
    {{- include "mizzen.strings" . | nindent 4 }}
  {{- end }}
{{- end -}}
