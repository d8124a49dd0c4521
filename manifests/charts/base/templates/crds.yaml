{{- $v := include "mizzen.values" (list $ "base") | fromJson }}
{{- if $v.enableCRDTemplates }}
{{- range $path, $_ := .Files.Glob "files/istio/*.yaml" }}
{{- if not (has (base $path | trimSuffix ".yaml") $v.excludedCRDs) }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
{{- end }}
