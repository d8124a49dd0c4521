{{- /* This renders nothing. It refuses settings on which the charts disagree. */}}
{{- with .Subcharts.istiod }}
{{- $istiod := include (print $.Chart.Name "/charts/istiod/templates/deployment.yaml") . | fromYaml }}
{{- $revision := index $istiod.metadata.labels "istio.io/rev" }}
{{- $faults := "" }}
{{- with $.Subcharts.base }}
{{- $v := include "mizzen.values" (list . "base") | fromJson }}
{{- if and $v.defaultRevision (ne (toString $v.defaultRevision) $revision) }}
{{- $faults = printf "%s\nbase.defaultRevision is %q, and istiod's revision is %q: nothing would validate Istio's objects, and the API server would refuse them. Give both the same revision." $faults (toString $v.defaultRevision) $revision }}
{{- end }}
{{- end }}
{{- with $.Subcharts.ztunnel }}
{{- $v := include "mizzen.values" (list . "ztunnel") | fromJson }}
{{- $dialled := printf "istiod%s.%s" (include "mizzen.suffix" $v) ($v.istioNamespace | default $v.global.istioNamespace | toString) }}
{{- $installed := printf "%s.%s" $istiod.metadata.name $.Release.Namespace }}
{{- if and (ne $dialled $installed) (not (and $v.xdsAddress (or $v.caAddress $v.global.caAddress))) }}
{{- $faults = printf "%s\nztunnel would dial %s, and this release installs %s. Give ztunnel.revision the value of istiod.revision and leave global.istioNamespace out, or set ztunnel.xdsAddress and ztunnel.caAddress." $faults $dialled $installed }}
{{- end }}
{{- $ztunnel := include (print $.Chart.Name "/charts/ztunnel/templates/daemonset.yaml") . | fromYaml }}
{{- $faults = print $faults (include "mizzen.disagreements" (list $ztunnel $istiod)) }}
{{- end }}
{{- if $faults }}{{ fail $faults }}{{ end }}
{{- end }}
