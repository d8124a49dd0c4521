{{- $v := include "mizzen.values" (list $ "ztunnel") | fromJson }}
{{- $istiod := printf "istiod%s.%s.svc:15012" (include "mizzen.suffix" $v) ($v.istioNamespace | default $v.global.istioNamespace) }}
{{- $env := dict
  "XDS_ADDRESS" ($v.xdsAddress | default $istiod)
  "CA_ADDRESS" ($v.caAddress | default $v.global.caAddress | default $istiod)
  "ISTIO_META_CLUSTER_ID" ($v.multiCluster.clusterName | default $v.global.multiCluster.clusterName | default "Kubernetes")
  "ISTIO_META_ENABLE_HBONE" true
  "CLUSTER_DOMAIN" $v.global.proxy.clusterDomain
  "RUST_LOG" $v.logLevel
  "RUST_BACKTRACE" 1
  "TERMINATION_GRACE_PERIOD_SECONDS" $v.terminationGracePeriodSeconds
  "POD_NAME" (dict "fieldRef" (dict "fieldPath" "metadata.name"))
  "POD_NAMESPACE" (dict "fieldRef" (dict "fieldPath" "metadata.namespace"))
  "NODE_NAME" (dict "fieldRef" (dict "fieldPath" "spec.nodeName"))
  "INSTANCE_IP" (dict "fieldRef" (dict "fieldPath" "status.podIP"))
  "SERVICE_ACCOUNT" (dict "fieldRef" (dict "fieldPath" "spec.serviceAccountName"))
  "ZTUNNEL_CPU_LIMIT" (dict "resourceFieldRef" (dict "resource" "limits.cpu" "divisor" "1"))
}}
{{- range $kind, $name := dict "limits" "ZTUNNEL_RESOURCE_CPU_LIMIT" "requests" "ZTUNNEL_RESOURCE_CPU_REQUEST" }}
{{- if dig $kind "cpu" "" ($v.resources | default dict) }}
{{- $_ := set $env $name (dict "resourceFieldRef" (dict "resource" (print $kind ".cpu") "divisor" "1")) }}
{{- end }}
{{- end }}
{{- with $v.network | default $v.global.network }}{{ $_ := set $env "NETWORK" . }}{{ end }}
{{- if or $v.logAsJson $v.global.logAsJson }}{{ $_ := set $env "LOG_FORMAT" "json" }}{{ end }}
{{- if $v.peerCaCrl.enabled }}{{ $_ := set $env "CRL_PATH" "/var/run/secrets/istio/crl/ca-crl.pem" }}{{ end }}
{{- range $key, $value := $v.env }}{{ $_ := set $env $key $value }}{{ end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ toJson $v.resourceName }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "mizzen.labels" $ | fromYaml) $v.labels | include "mizzen.strings" | nindent 4 }}
  {{- with $v.annotations }}
  annotations:
    {{- include "mizzen.strings" . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels:
      app: ztunnel
  updateStrategy:
    {{- include "mizzen.updateStrategy" $v.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- merge (dict "app" "ztunnel") (include "mizzen.outsideMesh" $ | fromYaml) $v.podLabels | include "mizzen.strings" | nindent 8 }}
      annotations:
        {{- mergeOverwrite (dict "prometheus.io/scrape" "true" "prometheus.io/port" "15020") $v.podAnnotations | include "mizzen.strings" | nindent 8 }}
    spec:
      serviceAccountName: {{ toJson $v.resourceName }}
      # It never calls the API server.
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: {{ required "terminationGracePeriodSeconds: must have a value" $v.terminationGracePeriodSeconds | int }}
      nodeSelector:
        {{- mergeOverwrite (dict "kubernetes.io/os" "linux") $v.nodeSelector | include "mizzen.strings" | nindent 8 }}
      {{- include "mizzen.pullSecrets" ($v.imagePullSecrets | default $v.global.imagePullSecrets) | indent 6 }}
      {{- pick $v "affinity" "tolerations" "dnsPolicy" "dnsConfig" | include "mizzen.optional" | nindent 6 }}
      containers:
      - name: istio-proxy
        image: {{ include "ztunnel.image" $v }}
        args: [proxy, ztunnel]
        env:
          {{- include "mizzen.env" $env | nindent 10 }}
        {{- dict "imagePullPolicy" ($v.imagePullPolicy | default $v.global.imagePullPolicy) "resources" $v.resources | include "mizzen.optional" | nindent 8 }}
        ports:
        - {name: ztunnel-stats, containerPort: 15020, protocol: TCP}
        readinessProbe:
          httpGet: {path: /healthz/ready, port: 15021}
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 15
        securityContext:
          runAsUser: 0
          runAsGroup: 1337
          readOnlyRootFilesystem: true
          # Kubernetes refuses SYS_ADMIN without this.
          allowPrivilegeEscalation: true
          capabilities:
            drop: [ALL]
            # To enter pods' network namespaces, and to open marked and transparent sockets there.
            add: [SYS_ADMIN, NET_ADMIN, NET_RAW]
          {{- $selinux := $v.seLinuxOptions | default (eq $v.global.platform "openshift" | ternary (dict "type" "spc_t") dict) }}
          {{- dict "seLinuxOptions" $selinux | include "mizzen.optional" | nindent 10 }}
        volumeMounts:
        - {name: istiod-ca-cert, mountPath: /var/run/secrets/istio}
        - {name: istio-token, mountPath: /var/run/secrets/tokens}
        - {name: cni-ztunnel-sock-dir, mountPath: /var/run/ztunnel}
        - {name: tmp, mountPath: /tmp}
        {{- if $v.peerCaCrl.enabled }}
        - {name: crl-volume, mountPath: /var/run/secrets/istio/crl, readOnly: true}
        {{- end }}
        {{- with $v.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes:
      - name: istiod-ca-cert
        configMap: {name: istio-ca-root-cert}
      - name: istio-token
        projected:
          sources:
          - serviceAccountToken: {path: istio-token, audience: istio-ca, expirationSeconds: 43200}
      # The folder and not the socket, which each agent makes anew.
      - name: cni-ztunnel-sock-dir
        hostPath: {path: /var/run/ztunnel, type: DirectoryOrCreate}
      - name: tmp
        emptyDir: {}
      {{- if $v.peerCaCrl.enabled }}
      - name: crl-volume
        configMap: {name: istio-ca-crl, optional: true}
      {{- end }}
      {{- with $v.volumes }}{{ toYaml . | nindent 6 }}{{ end }}
