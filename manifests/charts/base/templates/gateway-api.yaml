{{- /*
Other controllers come to depend on these, so each is created once and then left alone: a later release omits it, and
the resource policy keeps it. Without a cluster to look at, nothing is known to be absent.
*/}}
{{- $v := include "mizzen.values" (list $ "base") | fromJson }}
{{- if and $v.installGatewayAPI (lookup "v1" "Namespace" "" "default") }}
{{- range $path, $_ := .Files.Glob "files/gateway-api/*.yaml" }}
{{- if not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (base $path | trimSuffix ".yaml")) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ omit $crd "status" | toYaml }}
{{- end }}
{{- end }}
{{- end }}
