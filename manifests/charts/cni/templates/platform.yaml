{{- $v := include "cni.values" $ | fromJson }}
{{- include "mizzen.quota" (list $ $v "istio-cni-resource-quota") }}
{{- if eq $v.provider "multus" }}
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: istio-cni
  namespace: default
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
{{- end }}
