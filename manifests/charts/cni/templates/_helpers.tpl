{{/* The values as JSON, with what they leave open settled by the platform. */}}
{{- define "cni.values" -}}
{{- $v := include "mizzen.values" (list $ "cni") | fromJson -}}
{{- $k3s := "/var/lib/rancher/k3s/agent/etc/cni/net.d" -}}
{{- $platforms := dict
  "k3d" (dict "cniConfDir" $k3s "cniBinDir" "/bin")
  "k3s" (dict "cniConfDir" $k3s "cniBinDir" "/var/lib/rancher/k3s/data/cni")
  "microk8s" (dict "cniConfDir" "/var/snap/microk8s/current/args/cni-network" "cniBinDir" "/var/snap/microk8s/current/opt/cni/bin")
  "minikube" (dict "cniNetnsDir" "/var/run/docker/netns")
  "gke" (dict "cniBinDir" "/home/kubernetes/bin")
  "openshift" (dict "cniConfDir" "/etc/cni/multus/net.d" "cniBinDir" "/var/lib/cni/bin" "cniConfFileName" "istio-cni.conf"
    "provider" "multus" "seLinuxOptions" (dict "type" "spc_t"))
-}}
{{- $usual := dict "cniConfDir" "/etc/cni/net.d" "cniBinDir" "/opt/cni/bin" "cniNetnsDir" "/var/run/netns" -}}
{{- $v = merge $v (get $platforms $v.global.platform | default dict) $usual -}}
{{- if kindIs "invalid" $v.chained }}{{ $_ := set $v "chained" (ne $v.global.platform "openshift") }}{{ end -}}
{{- toJson $v -}}
{{- end -}}

{{/* The agent's settings, from the values. */}}
{{- define "cni.config" -}}
{{- $config := dict
  "SYSTEM_NAMESPACE" .global.istioNamespace
  "PLUGIN_SERVICE_ACCOUNT" "istio-cni-plugin"
  "EXCLUDE_NAMESPACES" (join "," .excludeNamespaces)
  "AMBIENT_DNS_CAPTURE" .ambient.dnsCapture
  "AMBIENT_IPV6" .ambient.ipv6
  "CHAINED_CNI_PLUGIN" .chained
  "ISTIO_OWNED_CNI_CONFIG" .istioOwnedCNIConfig
-}}
{{- with .ambient.enablementSelectors }}{{ $_ := set $config "AMBIENT_ENABLEMENT_SELECTOR" (toYaml .) }}{{ end -}}
{{- with .cniConfFileName }}{{ $_ := set $config "CNI_CONF_NAME" . }}{{ end -}}
{{- with .istioOwnedCNIConfigFileName }}{{ $_ := set $config "ISTIO_OWNED_CNI_CONFIG_FILENAME" . }}{{ end -}}
{{- if hasKey (.env | default dict) "AMBIENT_ENABLED" }}{{ fail "env.AMBIENT_ENABLED: set ambient.enabled instead" }}{{ end -}}
{{- range $key, $value := .env }}{{ $_ := set $config $key $value }}{{ end -}}
{{- include "mizzen.strings" $config -}}
{{- end -}}
