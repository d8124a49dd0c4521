{{- $v := include "gateway.values" $ | fromJson }}
apiVersion: apps/v1
kind: {{ toJson $v.kind }}
{{ include "gateway.metadata" (list $ $v $v.name $v.annotations) }}
spec:
  {{- if and (eq $v.kind "Deployment") (not $v.scaled) (regexMatch "^[0-9]+$" (include "mizzen.string" $v.replicaCount)) }}
  replicas: {{ int $v.replicaCount }}
  {{- end }}
  {{- dict (eq $v.kind "Deployment" | ternary "strategy" "updateStrategy") $v.strategy "minReadySeconds" (int $v.minReadySeconds) | include "mizzen.optional" | nindent 2 }}
  selector:
    matchLabels:
      {{- toYaml $v.selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $injection := dict "sidecar.istio.io/inject" "true" }}
        {{- with $v.revision }}{{ $_ := set $injection "istio.io/rev" . }}{{ end }}
        {{- mergeOverwrite $injection (include "gateway.labels" (list $ $v) | fromYaml) | include "mizzen.strings" | nindent 8 }}
      annotations:
        {{- include "mizzen.strings" $v.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ toJson $v.account }}
      {{- if regexMatch "^[0-9]+$" (include "mizzen.string" $v.terminationGracePeriodSeconds) }}
      terminationGracePeriodSeconds: {{ int $v.terminationGracePeriodSeconds }}
      {{- end }}
      securityContext:
        {{- $lowPorts := dict "name" "net.ipv4.ip_unprivileged_port_start" "value" "0" }}
        {{- $v.securityContext | default (dict "sysctls" (list $lowPorts) "seccompProfile" (dict "type" "RuntimeDefault")) | toYaml | nindent 8 }}
      {{- $pod := pick $v "imagePullSecrets" "initContainers" "volumes" "affinity" "tolerations" "topologySpreadConstraints" "dnsPolicy" "dnsConfig" }}
      {{- $_ := set $pod "nodeSelector" (include "mizzen.strings" $v.nodeSelector | fromYaml) }}
      {{- set $pod "priorityClassName" ($v.priorityClassName | default $v.global.priorityClassName) | include "mizzen.optional" | nindent 6 }}
      containers:
      - name: istio-proxy
        image: auto
        ports:
        - {name: http-envoy-prom, containerPort: 15090, protocol: TCP}
        securityContext:
          {{- $confined := dict "runAsNonRoot" true "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          {{- $v.containerSecurityContext | default $confined | toYaml | nindent 10 }}
        {{- $proxy := pick $v "resources" "volumeMounts" "readinessProbe" "lifecycle" }}
        {{- $_ = set $proxy "env" (concat (include "mizzen.env" $v.env | fromYamlArray) ($v.envVarFrom | default list)) }}
        {{- set $proxy "imagePullPolicy" ($v.imagePullPolicy | default $v.global.imagePullPolicy) | include "mizzen.optional" | nindent 8 }}
      {{- with $v.additionalContainers }}{{ toYaml . | nindent 6 }}{{ end }}
