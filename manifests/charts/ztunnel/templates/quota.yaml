{{- $v := include "mizzen.values" (list $ "ztunnel") | fromJson }}
{{- include "mizzen.quota" (list $ $v $v.resourceName) }}
