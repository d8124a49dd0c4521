{{/* Code generated from manifests/common.tpl. DO NOT EDIT. */}}

{{/*
The chart's values, as JSON. Istio's charts also take a component's values under its name, as in
--set pilot.env.A=b, and so do these: the argument is (list $ NAME).
*/}}
{{- define "mizzen.values" -}}
{{- $all := (index . 0).Values | deepCopy -}}
{{- $name := index . 1 -}}
{{- $values := mergeOverwrite (omit $all $name) (get $all $name | default dict) -}}
{{- $platforms := list "" "gke" "k3d" "k3s" "microk8s" "minikube" "openshift" -}}
{{- $_ := set $values.global "platform" ($values.platform | default $values.global.platform | default "") -}}
{{- if not (has $values.global.platform $platforms) -}}
{{- fail (printf "global.platform: %q is not one of %s" $values.global.platform (rest $platforms | join ", ")) -}}
{{- end -}}
{{- if eq ($values.revision | toString) "default" -}}
{{- $_ := set $values "revision" "" -}}
{{- end -}}
{{- toJson $values -}}
{{- end -}}

{{/* "-REVISION", or nothing for the default revision. The argument is the values. */}}
{{- define "mizzen.suffix" -}}
{{- with .revision }}-{{ . }}{{ end -}}
{{- end -}}

{{/* The labels of every object. Pods get no version label, which would restart them for nothing. */}}
{{- define "mizzen.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: mizzen
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
{{- end -}}

{{/* The labels that keep one of the mesh's own pods out of the mesh. */}}
{{- define "mizzen.outsideMesh" -}}
istio.io/dataplane-mode: none
sidecar.istio.io/inject: "false"
{{- end -}}

{{/* A map whose values must be strings, as labels and annotations are. */}}
{{- define "mizzen.strings" -}}
{{- $strings := dict -}}
{{- range $key, $value := . }}{{ $_ := set $strings $key (include "mizzen.string" $value) }}{{ end -}}
{{- toYaml $strings -}}
{{- end -}}

{{/* A scalar as text. Helm reads every number as a float, which would print a million as 1e+06. */}}
{{- define "mizzen.string" -}}
{{- if kindIs "float64" . }}{{ toJson . }}{{ else if not (kindIs "invalid" .) }}{{ . }}{{ end -}}
{{- end -}}

{{/* A container's env list, from a map. A value that is itself a map is the variable's valueFrom. */}}
{{- define "mizzen.env" -}}
{{- $list := list -}}
{{- range $name, $value := . -}}
{{- if kindIs "map" $value -}}
{{- $list = append $list (dict "name" $name "valueFrom" ($value.valueFrom | default $value)) -}}
{{- else -}}
{{- $list = append $list (dict "name" $name "value" (include "mizzen.string" $value)) -}}
{{- end -}}
{{- end -}}
{{- toYaml $list -}}
{{- end -}}

{{/* An image reference, from (dict "hub" "image" "tag" "variant"). An image with a slash in it is one already. */}}
{{- define "mizzen.image" -}}
{{- if contains "/" .image -}}
{{- toJson .image -}}
{{- else -}}
{{- printf "%s/%s:%s%s" .hub .image (include "mizzen.string" .tag) (empty .variant | ternary "" (print "-" .variant)) | toJson -}}
{{- end -}}
{{- end -}}

{{/* The entries of a map that are not empty, as YAML. */}}
{{- define "mizzen.optional" -}}
{{- $given := dict -}}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $given $key $value }}{{ end }}{{ end -}}
{{- if $given }}{{ toYaml $given }}{{ end -}}
{{- end -}}

{{/* A pod's imagePullSecrets, from a list of names. */}}
{{- define "mizzen.pullSecrets" -}}
{{- with . }}
imagePullSecrets:
{{- range . }}
- name: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A DaemonSet's update strategy, without the rolling settings that OnDelete forbids. */}}
{{- define "mizzen.updateStrategy" -}}
{{- eq .type "OnDelete" | ternary (pick . "type") . | toYaml -}}
{{- end -}}

{{/* The quota that GKE wants for node-critical pods outside kube-system, from (list $ VALUES NAME). */}}
{{- define "mizzen.quota" -}}
{{- $ := index . 0 -}}
{{- $v := index . 1 -}}
{{- $wanted := $v.resourceQuotas.enabled -}}
{{- if kindIs "invalid" $wanted -}}
{{- $wanted = and (eq $v.global.platform "gke") (ne $.Release.Namespace "kube-system") -}}
{{- end -}}
{{- if $wanted }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ index . 2 | toJson }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
spec:
  hard:
    pods: {{ $v.resourceQuotas.pods | int | quote }}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
{{- end -}}
{{- end -}}

{{/* What a validating webhook for Istio's kinds says, from (list $ SERVICE NAMESPACE). */}}
{{- define "mizzen.validation" -}}
clientConfig:
  service: {name: {{ index . 1 | toJson }}, namespace: {{ index . 2 | toJson }}, path: /validate, port: 443}
rules:
- operations: [CREATE, UPDATE]
  apiGroups: [extensions.istio.io, networking.istio.io, security.istio.io, telemetry.istio.io]
  apiVersions: ["*"]
  resources: ["*"]
sideEffects: None
admissionReviewVersions: [v1]
{{- if not (index . 0).Release.IsUpgrade }}
# istiod adds its CA bundle and turns this to Fail once it answers. An upgrade leaves both alone.
failurePolicy: Ignore
{{- end }}
{{- end -}}

{{/*
A warning for each value that the chart does not read, from (list $ NAME). Generated files/settings.txt lists
those that it does.
*/}}
{{- define "mizzen.ignored" -}}
{{- $known := (index . 0).Files.Get "files/settings.txt" | splitList "\n" -}}
{{- $values := include "mizzen.values" . | fromJson -}}
{{- $_ := unset $values "platform" -}}
{{- if eq ($values.profile | toString) "ambient" }}{{ $_ := unset $values "profile" }}{{ end -}}
{{- include "mizzen.ignoredUnder" (list $known "" $values) -}}
{{- end -}}

{{- define "mizzen.ignoredUnder" -}}
{{- $known := index . 0 -}}
{{- $prefix := index . 1 -}}
{{- range $key, $value := index . 2 -}}
{{- $path := print $prefix $key -}}
{{- if and (has (print $path ".") $known) (kindIs "map" $value) -}}
{{- include "mizzen.ignoredUnder" (list $known (print $path ".") $value) -}}
{{- else if not (has $path $known) }}
WARNING: {{ $path }} is not a setting of this chart, and is ignored.
{{- end -}}
{{- end -}}
{{- end -}}
