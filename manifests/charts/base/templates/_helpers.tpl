{{/*
The Gateway API's CRDs as JSON: under "create" the files of those to create, and under "warning" why waypoints will
lack them. They are left to a platform or another release that manages them, whose next upgrade would fail on a CRD that
it had not made. Without a cluster to look at, none is known to be absent.
*/}}
{{- define "base.gatewayAPI" -}}
{{- $v := include "mizzen.values" (list $ "base") | fromJson -}}
{{- $absent := list -}}
{{- $owner := "" -}}
{{- if eq $v.global.platform "openshift" -}}
{{- $owner = "OpenShift's Ingress Operator" -}}
{{- else if or (has $v.global.platform (list "k3s" "k3d")) (contains "+k3s" .Capabilities.KubeVersion.Version) -}}
{{- $owner = "k3s's Helm release traefik-crd" -}}
{{- end -}}
{{- if and (ne (toString $v.installGatewayAPI) "false") (lookup "v1" "Namespace" "" "default") -}}
{{- range $path, $_ := .Files.Glob "files/gateway-api/*.yaml" -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (base $path | trimSuffix ".yaml") -}}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" $.Release.Name $live -}}
{{- if not $live -}}
{{- $absent = append $absent $path -}}
{{- else if dig "metadata" "labels" "addonmanager.kubernetes.io/mode" "" $live -}}
{{- $owner = $owner | default "the platform's add-on manager" -}}
{{- else if ne $release $.Release.Name -}}
{{- $owner = $owner | default (print "Helm release " $release) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if or (not $owner) $v.installGatewayAPI -}}
{{- toJson (dict "create" $absent) -}}
{{- else if has "files/gateway-api/gateways.gateway.networking.k8s.io.yaml" $absent -}}
{{- toJson (dict "warning" (print "the Gateway API's CRDs are not installed, because they are managed by " $owner ". Waypoints cannot be created until the CRDs exist. "
  "If nothing else will install them, set base.installGatewayAPI=true.")) -}}
{{- else -}}
{}
{{- end -}}
{{- end -}}

{{- define "base.warnings" -}}
{{- with (include "base.gatewayAPI" $ | fromJson).warning }}
WARNING: {{ . }}
{{- end -}}
{{- include "mizzen.ignored" (list $ "base") -}}
{{- end -}}
