{{/* These take the values. */}}

{{- define "istiod.name" -}}
istiod{{ include "mizzen.suffix" . }}
{{- end -}}

{{/* What selects this revision's pods for its Service. */}}
{{- define "istiod.selector" -}}
app: istiod
{{- if .revision }}
istio.io/rev: {{ toString .revision | toJson }}
{{- else }}
istio: pilot
{{- end }}
{{- end -}}

{{- define "istiod.proxyImage" -}}
{{- merge (dict "variant" .global.variant) .global.proxy | include "mizzen.image" -}}
{{- end -}}

{{/* These take the root context. */}}

{{- define "istiod.labels" -}}
{{- $v := include "mizzen.values" (list $ "pilot") | fromJson -}}
app: istiod
istio.io/rev: {{ $v.revision | default "default" | toString | toJson }}
{{ include "mizzen.labels" $ }}
{{- end -}}

{{- define "istiod.mesh" -}}
{{- $v := include "mizzen.values" (list $ "pilot") | fromJson -}}
{{- $address := printf "%s.%s.svc:15012" (include "istiod.name" $v) .Release.Namespace -}}
{{- $mesh := dict "trustDomain" "cluster.local" "rootNamespace" .Release.Namespace "defaultConfig" (dict "discoveryAddress" $address) -}}
{{- mergeOverwrite $mesh ($v.meshConfig | default dict) | toYaml -}}
{{- end -}}

{{- define "istiod.warnings" -}}
{{- $v := include "mizzen.values" (list $ "pilot") | fromJson -}}
{{- $name := include "istiod.name" $v -}}
{{- $validator := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "istiod-default-validator" -}}
{{- range eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $validator) $.Release.Name | ternary list $validator.webhooks -}}
{{- with .clientConfig.service -}}
{{- if and (ne (print .namespace "/" .name) (print $.Release.Namespace "/" $name)) (not (lookup "v1" "Service" .namespace .name)) }}
WARNING: the webhook istiod-default-validator calls {{ .namespace }}/{{ .name }}, which does not exist, so the API server refuses Istio's objects. Upgrade the base chart with defaultRevision={{ $v.revision | default "default" }} and global.istioNamespace={{ $.Release.Namespace }}.
{{- end -}}
{{- end -}}
{{- end -}}
{{- include "mizzen.ownImageWarning" (list $ $v) -}}
{{- include "mizzen.dataPlaneWarnings" (list (include "istiod.proxyImage" $v) "global.proxy.") -}}
{{- include "mizzen.ignored" (list $ "pilot") -}}
{{- end -}}

{{- define "istiod.ztunnelWarnings" -}}
{{- /* Only a warning, since istiod goes first when a setting changes in both charts. */ -}}
{{- $istiod := include (print $.Template.BasePath "/deployment.yaml") $ | fromYaml -}}
{{- range uniq (list $.Release.Namespace "kube-system") -}}
{{- range (lookup "apps/v1" "DaemonSet" . "").items -}}
{{- if and (eq (dig "spec" "template" "metadata" "labels" "app" "" .) "ztunnel") (ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $.Release.Name) -}}
{{- include "mizzen.disagreements" (list . $istiod) | replace "\n" "\nWARNING: " -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Where the control plane may read Secrets. Values that helm upgrade reuses may have no secretAccess. */}}
{{- define "istiod.secretScope" -}}
{{- dig "secretAccess" "scope" "" . | default "Cluster" -}}
{{- end -}}
