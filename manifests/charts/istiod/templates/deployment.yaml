{{- $v := include "mizzen.values" (list $ "pilot") | fromJson }}
{{- $name := include "istiod.name" $v }}
{{- $revision := $v.revision | default "default" | toString }}
{{- /* Not by detection, which must not take a running ztunnel's trust away. */}}
{{- $namedOpenShift := and (eq $v.global.platform "openshift") (or .Values.platform .Values.global.platform (not (include "mizzen.detectedPlatform" $))) | empty | not }}
{{- $ztunnelNamespace := $v.trustedZtunnelNamespace | default ($namedOpenShift | ternary "kube-system" .Release.Namespace) }}
{{- $env := dict
  "REVISION" $revision
  "POD_NAME" (dict "fieldRef" (dict "fieldPath" "metadata.name"))
  "POD_NAMESPACE" (dict "fieldRef" (dict "fieldPath" "metadata.namespace"))
  "CLUSTER_ID" ($v.global.multiCluster.clusterName | default "Kubernetes")
  "CA_TRUSTED_NODE_ACCOUNTS" (printf "%s/%s" $ztunnelNamespace ($v.trustedZtunnelName | default "ztunnel"))
}}
{{- if $v.taint.enabled }}
{{- $env = merge $env (dict "PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS" true "PILOT_NODE_UNTAINT_CONTROLLERS_TAINT_NAME" $v.taint.name) }}
{{- end }}
{{- $mounts := list (dict "name" "cacerts" "mountPath" "/etc/cacerts" "readOnly" true) }}
{{- $volumes := list (dict "name" "cacerts" "secret" (dict "secretName" "cacerts" "optional" true)) }}
{{- /* Not always, or a Secret that was left behind would replace the certificate from the control plane's own CA. */}}
{{- if or $v.global.caAddress (eq (dig "ENABLE_CA_SERVER" "" ($v.env | default dict) | toString | lower) "false") }}
{{- $mounts = concat $mounts (list
  (dict "name" "istio-csr-dns-cert" "mountPath" "/var/run/secrets/istiod/tls" "readOnly" true)
  (dict "name" "istio-csr-ca-configmap" "mountPath" "/var/run/secrets/istiod/ca" "readOnly" true)) }}
{{- $volumes = concat $volumes (list
  (dict "name" "istio-csr-dns-cert" "secret" (dict "secretName" "istiod-tls" "optional" true))
  (dict "name" "istio-csr-ca-configmap" "configMap" (dict "name" "istio-ca-root-cert" "optional" true))) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ toJson $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "istiod.labels" $ | fromYaml) (dict "istio" "pilot") $v.deploymentLabels | include "mizzen.strings" | nindent 4 }}
  {{- with $v.deploymentAnnotations }}
  annotations:
    {{- include "mizzen.strings" . | nindent 4 }}
  {{- end }}
spec:
  {{- if not $v.autoscaleEnabled }}
  replicas: {{ required "replicaCount: must have a value" $v.replicaCount | int }}
  {{- end }}
  selector:
    matchLabels:
      {{- if $v.revision }}
      {{- include "istiod.selector" $v | nindent 6 }}
      {{- else }}
      istio: pilot
      {{- end }}
  strategy:
    rollingUpdate:
      maxSurge: {{ toJson $v.rollingMaxSurge }}
      maxUnavailable: {{ toJson $v.rollingMaxUnavailable }}
  template:
    metadata:
      labels:
        {{- /* Only the default revision's pods say "pilot": its selector would claim any other's. */}}
        {{- $labels := dict "app" "istiod" "istio.io/rev" $revision "istio" (empty $v.revision | ternary "pilot" "istiod") }}
        {{- merge $labels (include "mizzen.outsideMesh" $ | fromYaml) $v.podLabels | include "mizzen.strings" | nindent 8 }}
      annotations:
        {{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "15014" "checksum/config" (include "istiod.mesh" $ | sha256sum) }}
        {{- mergeOverwrite $annotations $v.podAnnotations | include "mizzen.strings" | nindent 8 }}
    spec:
      serviceAccountName: {{ toJson $name }}
      {{- include "mizzen.pullSecrets" $v.global.imagePullSecrets | indent 6 }}
      {{- dict "affinity" $v.affinity "nodeSelector" $v.nodeSelector "topologySpreadConstraints" $v.topologySpreadConstraints
            "priorityClassName" $v.global.priorityClassName | include "mizzen.optional" | nindent 6 }}
      tolerations:
        {{- /* This pod is what takes the taint off. */}}
        {{- prepend ($v.tolerations | default list) (dict "key" $v.taint.name "operator" "Exists") | toYaml | nindent 8 }}
      containers:
      - name: discovery
        image: {{ include "mizzen.ownImage" (list $ $v) }}
        args:
        - discovery
        - --monitoringAddr=:15014
        - --grpcAddr={{ if $v.plaintextXDS }}:15010{{ end }}
        - {{ print "--domain=" $v.global.proxy.clusterDomain | toJson }}
        - {{ print "--keepaliveMaxServerConnectionAge=" $v.keepaliveMaxServerConnectionAge | toJson }}
        - {{ print "--log_output_level=" $v.global.logging.level | toJson }}
        {{- if $v.global.logAsJson }}
        - --log_as_json
        {{- end }}
        {{- if and $v.taint.enabled $v.taint.namespace }}
        - {{ print "--cniNamespace=" $v.taint.namespace | toJson }}
        {{- end }}
        {{- range $v.extraContainerArgs }}
        - {{ toString . | toJson }}
        {{- end }}
        env:
          {{- range $key, $value := $v.env }}{{ $_ := set $env $key $value }}{{ end }}
          {{- include "mizzen.env" $env | nindent 10 }}
        {{- dict "envFrom" $v.envVarFrom "imagePullPolicy" $v.global.imagePullPolicy "resources" $v.resources | include "mizzen.optional" | nindent 8 }}
        ports:
        - {name: http-debug, containerPort: 8080, protocol: TCP}
        {{- if $v.plaintextXDS }}
        - {name: grpc-xds, containerPort: 15010, protocol: TCP}
        {{- end }}
        - {name: tls-xds, containerPort: 15012, protocol: TCP}
        - {name: https-webhooks, containerPort: 15017, protocol: TCP}
        - {name: http-monitoring, containerPort: 15014, protocol: TCP}
        terminationMessagePolicy: FallbackToLogsOnError
        lifecycle:
          {{- /* Until kube-proxy has heard that the pod is going, the API server's calls to the webhook still come here. */}}
          preStop: {sleep: {seconds: 3}}
        readinessProbe:
          httpGet: {path: /ready, port: 8080}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 9
        securityContext:
          runAsNonRoot: true
          {{- if ne $v.global.platform "openshift" }}
          {{- /* OpenShift assigns the user itself. */}}
          runAsUser: 1337
          runAsGroup: 1337
          {{- end }}
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
          {{- dict "seccompProfile" $v.seccompProfile | include "mizzen.optional" | nindent 10 }}
        volumeMounts:
          {{- concat $mounts $v.volumeMounts | toYaml | nindent 10 }}
      volumes:
        {{- concat $volumes $v.volumes | toYaml | nindent 8 }}
