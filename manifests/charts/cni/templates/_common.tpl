{{/* Code generated from manifests/common.tpl. DO NOT EDIT. */}}

{{/*
The chart's values, as JSON. Istio's charts also take a component's values under its name, as in
--set pilot.env.A=b, and so do these: the argument is (list $ NAME).
*/}}
{{- define "mizzen.values" -}}
{{- $ := index . 0 -}}
{{- $all := $.Values | deepCopy -}}
{{- $name := index . 1 -}}
{{- $values := mergeOverwrite (omit $all $name) (get $all $name | default dict) -}}
{{- /* istioctl has given each value its type already. */ -}}
{{- if ne $.Release.Service "istioctl" -}}
{{- include "mizzen.unquoteBooleans" (list ($.Files.Get "files/settings.txt" | splitList "\n") "" $values) -}}
{{- end -}}
{{- $platforms := list "" "gke" "k3d" "k3s" "microk8s" "minikube" "openshift" -}}
{{- $_ := set $values.global "platform" ($values.platform | default $values.global.platform | default (include "mizzen.detectedPlatform" $)) -}}
{{- if not (has $values.global.platform $platforms) -}}
{{- fail (printf "global.platform: %q is not one of %s" $values.global.platform (rest $platforms | join ", ")) -}}
{{- end -}}
{{- if hasKey $values.global "istioNamespace" -}}
{{- $_ := set $values.global "istioNamespace" ($values.global.istioNamespace | default $.Release.Namespace) -}}
{{- end -}}
{{- if eq ($values.revision | toString) "default" -}}
{{- $_ := set $values "revision" "" -}}
{{- end -}}
{{- toJson $values -}}
{{- end -}}

{{/* Turns each setting that is the text "true" or "false" into a boolean, from (list KNOWN PREFIX VALUES). */}}
{{- define "mizzen.unquoteBooleans" -}}
{{- $known := index . 0 -}}
{{- $prefix := index . 1 -}}
{{- $values := index . 2 -}}
{{- range $key, $value := $values -}}
{{- if and (kindIs "map" $value) (has (print $prefix $key ".") $known) -}}
{{- include "mizzen.unquoteBooleans" (list $known (print $prefix $key ".") $value) -}}
{{- else if and (kindIs "string" $value) (has (lower $value) (list "true" "false")) -}}
{{- $_ := set $values $key (eq (lower $value) "true") -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The platform, where Helm can see it. istioctl detects it itself, and shows the templates no cluster. */}}
{{- define "mizzen.detectedPlatform" -}}
{{- if contains "-gke" .Capabilities.KubeVersion.Version -}}
gke
{{- else if .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
openshift
{{- end -}}
{{- end -}}

{{/* "-REVISION", or nothing for the default revision. The argument is the values. */}}
{{- define "mizzen.suffix" -}}
{{- with .revision }}-{{ . }}{{ end -}}
{{- end -}}

{{/* The labels of every object. Pods get no version label, which would restart them for nothing. */}}
{{- define "mizzen.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: mizzen
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
{{- end -}}

{{/* The labels that keep one of the mesh's own pods out of the mesh. */}}
{{- define "mizzen.outsideMesh" -}}
istio.io/dataplane-mode: none
sidecar.istio.io/inject: "false"
{{- end -}}

{{/* A map whose values must be strings, as labels and annotations are. */}}
{{- define "mizzen.strings" -}}
{{- $strings := dict -}}
{{- range $key, $value := . }}{{ $_ := set $strings $key (include "mizzen.string" $value) }}{{ end -}}
{{- toYaml $strings -}}
{{- end -}}

{{/* A scalar as text. Helm reads every number as a float, which would print a million as 1e+06. */}}
{{- define "mizzen.string" -}}
{{- if kindIs "float64" . }}{{ toJson . }}{{ else if not (kindIs "invalid" .) }}{{ . }}{{ end -}}
{{- end -}}

{{/* A container's env list, from a map. A value that is itself a map is the variable's valueFrom. */}}
{{- define "mizzen.env" -}}
{{- $list := list -}}
{{- range $name, $value := . -}}
{{- if kindIs "map" $value -}}
{{- $list = append $list (dict "name" $name "valueFrom" ($value.valueFrom | default $value)) -}}
{{- else -}}
{{- $list = append $list (dict "name" $name "value" (include "mizzen.string" $value)) -}}
{{- end -}}
{{- end -}}
{{- toYaml $list -}}
{{- end -}}

{{/*
An image reference, from (dict "hub" "image" "tag" "variant"). An image with a slash in it is one already. A tag that
has a variant or a digest gets no other.
*/}}
{{- define "mizzen.image" -}}
{{- $tag := include "mizzen.string" .tag -}}
{{- if contains "/" .image -}}
{{- toJson .image -}}
{{- else if not .hub -}}
{{- fail (printf "the image %s has no registry: set global.hub" .image) -}}
{{- else if or (not .variant) (regexMatch "-distroless$|-debug$|@" $tag) -}}
{{- printf "%s/%s:%s" .hub .image $tag | toJson -}}
{{- else -}}
{{- printf "%s/%s:%s-%s" .hub .image $tag (toString .variant) | toJson -}}
{{- end -}}
{{- end -}}

{{/*
The image of one of Mizzen's own programs, from (list $ VALUES). istioctl makes the same check after its overlays, and
names the fields of its own input.
*/}}
{{- define "mizzen.ownImage" -}}
{{- $ := index . 0 -}}
{{- $v := index . 1 -}}
{{- $image := dict "hub" ($v.hub | default $v.global.hub) "image" $v.image "tag" ($v.tag | default $v.global.tag | default $.Chart.AppVersion) | include "mizzen.image" -}}
{{- if and (ne $.Release.Service "istioctl") (regexMatch (include "mizzen.istioRegistries" $) (trimAll "\"" $image)) -}}
{{- fail (print $image " is in Istio's registry, so it is Istio's image and not Mizzen's. Remove global.hub and global.tag from the values, "
  "and any hub, tag or image of the " $.Chart.Name " chart; or name the registry that has Mizzen's images. "
  "ztunnel and the waypoints have settings of their own: the ztunnel chart's hub, and global.proxy.hub") -}}
{{- end -}}
{{- $image -}}
{{- end -}}

{{/* A warning if the image of one of Mizzen's own programs looks like a mirror's copy of Istio's, from (list $ VALUES). */}}
{{- define "mizzen.ownImageWarning" -}}
{{- $image := include "mizzen.ownImage" . | trimAll "\"" -}}
{{- if regexMatch (include "mizzen.istioTags" .) $image }}
WARNING: {{ $image }} has the tag of an Istio release. If it comes from a mirror of Istio's registry, it is Istio's image and not Mizzen's: remove hub and tag from the values.
{{- end -}}
{{- end -}}

{{/* Warnings about the image of ztunnel or of the waypoints, from (list IMAGE PREFIX-OF-ITS-SETTINGS). */}}
{{- define "mizzen.dataPlaneWarnings" -}}
{{- $image := index . 0 | trimAll "\"" -}}
{{- $minor := base $image | regexFind ":v?1\\.[0-9]{1,3}($|[.@-])" | regexFind "\\.[0-9]+" | trimPrefix "." -}}
{{- $oldest := include "mizzen.oldestMinor" . -}}
{{- if and $minor (lt (atoi $minor) (atoi $oldest)) }}
WARNING: {{ $image }} is older than Istio 1.{{ $oldest }}, the oldest that Mizzen supports: change {{ index . 1 }}tag.
{{- end -}}
{{- if regexMatch (include "mizzen.retiredRegistries" .) $image }}
WARNING: {{ $image }} is in a registry that Istio no longer publishes to: set {{ index . 1 }}hub=docker.io/istio.
{{- end -}}
{{- end -}}

{{/* The entries of a map that are not empty, as YAML. */}}
{{- define "mizzen.optional" -}}
{{- $given := dict -}}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $given $key $value }}{{ end }}{{ end -}}
{{- if $given }}{{ toYaml $given }}{{ end -}}
{{- end -}}

{{/* A pod's imagePullSecrets, from a list of names. */}}
{{- define "mizzen.pullSecrets" -}}
{{- with . }}
imagePullSecrets:
{{- range . }}
- name: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A DaemonSet's update strategy, without the rolling settings that OnDelete forbids. */}}
{{- define "mizzen.updateStrategy" -}}
{{- eq .type "OnDelete" | ternary (pick . "type") . | toYaml -}}
{{- end -}}

{{/* The quota that GKE wants for node-critical pods outside kube-system, from (list $ VALUES NAME). */}}
{{- define "mizzen.quota" -}}
{{- $ := index . 0 -}}
{{- $v := index . 1 -}}
{{- $wanted := $v.resourceQuotas.enabled -}}
{{- if kindIs "invalid" $wanted -}}
{{- $wanted = and (eq $v.global.platform "gke") (ne $.Release.Namespace "kube-system") -}}
{{- end -}}
{{- if $wanted }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ index . 2 | toJson }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "mizzen.labels" $ | nindent 4 }}
spec:
  hard:
    pods: {{ required "resourceQuotas.pods: must have a value" $v.resourceQuotas.pods | int | quote }}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
{{- end -}}
{{- end -}}

{{/* The annotation that keeps istiod from changing a failure policy that the user chose, from that policy. */}}
{{- define "mizzen.fixedFailurePolicy" -}}
{{- if . -}}
annotations:
  install.mizzen.io/fixed-failure-policy: "true"
{{- end -}}
{{- end -}}

{{/*
What a validating webhook for Istio's kinds says, from (list $ SERVICE NAMESPACE FAILURE-POLICY). istiod adds the CA
bundle. The failure policy is the final one, so that a later apply finds no conflict and no drift. Only an install by
istioctl begins with Ignore, which istiod turns to Fail once the API server has reached it.
*/}}
{{- define "mizzen.validation" -}}
clientConfig:
  service: {name: {{ index . 1 | toJson }}, namespace: {{ index . 2 | toJson }}, path: /validate, port: 443}
rules:
- operations: [CREATE, UPDATE]
  apiGroups: [extensions.istio.io, networking.istio.io, security.istio.io, telemetry.istio.io]
  apiVersions: ["*"]
  resources: ["*"]
sideEffects: None
admissionReviewVersions: [v1]
failurePolicy: {{ index . 3 | default (empty (index . 0).Release.IsPlanned | ternary "Fail" "Ignore") }}
{{- end -}}

{{/*
The webhooks that inject the gateways of a revision, from (list SERVICE NAMESPACE REVISION). istiod adds the CA bundle.
They select by Istio's labels, and their condition keeps every other pod from depending on the control plane.

The API server calls configurations in the order of their names. So an injector that a takeover has left behind comes
first, and these then skip the pod. Istio's installer would refuse to run beside webhooks whose names end in istio.io.
*/}}
{{- define "mizzen.injection" -}}
{{- $service := dict "name" (index . 0) "namespace" (index . 1) "path" "/inject" "port" 443 -}}
{{- $revision := dict "key" "istio.io/rev" "operator" "In" "values" (list (index . 2)) -}}
{{- $noRevision := dict "key" "istio.io/rev" "operator" "DoesNotExist" -}}
{{- $noInjection := dict "key" "istio-injection" "operator" "DoesNotExist" -}}
{{- $willing := dict "key" "sidecar.istio.io/inject" "operator" "NotIn" "values" (list "false") -}}
{{- $selectors := dict
  "namespace-revision" (list (list $revision $noInjection) (list $willing))
  "pod-revision" (list (list $noRevision $noInjection) (list $willing $revision))
-}}
{{- if eq (index . 2) "default" -}}
{{- $enabled := dict "key" "istio-injection" "operator" "In" "values" (list "enabled") -}}
{{- $asking := dict "key" "sidecar.istio.io/inject" "operator" "In" "values" (list "true") -}}
{{- $_ := set $selectors "namespace" (list (list $enabled) (list $willing)) -}}
{{- $_ = set $selectors "pod" (list (list $noRevision $noInjection) (list $asking $noRevision)) -}}
{{- end -}}
{{- range $name, $pair := $selectors }}
- name: {{ $name }}.gateway-injector.mizzen.io
  clientConfig:
    service: {{ toJson $service }}
  rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  namespaceSelector:
    matchExpressions: {{ first $pair | toJson }}
  objectSelector:
    matchExpressions: {{ last $pair | toJson }}
  matchConditions:
  - name: gateway-to-inject
    expression: >-
      has(object.metadata.annotations) && 'inject.istio.io/templates' in object.metadata.annotations &&
      object.metadata.annotations['inject.istio.io/templates'].matches('(^|[, ])gateway([, ]|$)') &&
      (!('sidecar.istio.io/status' in object.metadata.annotations) ||
      object.spec.containers.exists(c, has(c.image) && c.image == 'auto'))
  sideEffects: None
  admissionReviewVersions: [v1]
  failurePolicy: Fail
{{- end -}}
{{- end -}}

{{/*
A line for each setting on which ztunnel's DaemonSet and the Deployment of the istiod that it dials differ, from
(list ZTUNNEL ISTIOD). A variable whose value is kept in another object is not compared.
*/}}
{{- define "mizzen.disagreements" -}}
{{- $ztunnel := index . 0 -}}
{{- $istiod := index . 1 -}}
{{- $proxy := dict "ISTIO_META_CLUSTER_ID" "Kubernetes" "CLUSTER_DOMAIN" "cluster.local" "XDS_ADDRESS" "" "CA_ADDRESS" "" -}}
{{- $plane := dict "CLUSTER_ID" "Kubernetes" "CA_TRUSTED_NODE_ACCOUNTS" (print $istiod.metadata.namespace "/ztunnel") "domain" "cluster.local" -}}
{{- range (first $ztunnel.spec.template.spec.containers).env }}{{ $_ := set $proxy .name (.value | default "") }}{{ end -}}
{{- range $istiod.spec.template.spec.containers -}}
{{- if eq .name "discovery" -}}
{{- range .env }}{{ $_ := set $plane .name (.value | default "") }}{{ end -}}
{{- range regexFindAll "--domain[= ][^ ]+" (join " " .args) -1 }}{{ $_ := set $plane "domain" (substr 9 -1 .) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- $name := $istiod.metadata.name -}}
{{- $host := printf "%s.%s.svc" $name $istiod.metadata.namespace -}}
{{- $xds := trimPrefix "https://" $proxy.XDS_ADDRESS | hasPrefix $host -}}
{{- $ca := trimPrefix "https://" $proxy.CA_ADDRESS | hasPrefix $host -}}
{{- if and (or $xds $ca) $proxy.ISTIO_META_CLUSTER_ID $plane.CLUSTER_ID (ne $proxy.ISTIO_META_CLUSTER_ID $plane.CLUSTER_ID) }}
ztunnel has the cluster name {{ quote $proxy.ISTIO_META_CLUSTER_ID }}, and {{ $name }} has {{ quote $plane.CLUSTER_ID }}: the control plane would refuse ztunnel. Give both charts the same global.multiCluster.clusterName.
{{- end -}}
{{- if and $xds $proxy.CLUSTER_DOMAIN (ne $proxy.CLUSTER_DOMAIN $plane.domain) }}
ztunnel has the cluster domain {{ quote $proxy.CLUSTER_DOMAIN }}, and {{ $name }} has {{ quote $plane.domain }}: ztunnel would not resolve the names of Services. Give both charts the same global.proxy.clusterDomain.
{{- end -}}
{{- if and $ca (eq ($plane.ENABLE_CA_SERVER | toString | lower) "false") }}
ztunnel asks {{ $name }} for certificates, and that has ENABLE_CA_SERVER=false: ztunnel would get none. Give both charts the other CA's address in global.caAddress.
{{- end -}}
{{- $account := printf "%s/%s" $ztunnel.metadata.namespace $ztunnel.spec.template.spec.serviceAccountName -}}
{{- if and $ca $plane.CA_TRUSTED_NODE_ACCOUNTS (not (nospace $plane.CA_TRUSTED_NODE_ACCOUNTS | splitList "," | has $account)) }}
ztunnel runs as {{ $account }}, and {{ $name }} trusts only {{ $plane.CA_TRUSTED_NODE_ACCOUNTS }}: ztunnel would get no certificates. Set the istiod chart's trustedZtunnelNamespace and trustedZtunnelName.
{{- end -}}
{{- end -}}

{{/*
A warning for each value that the chart does not read, from (list $ NAME). Generated files/settings.txt lists
those that it does.
*/}}
{{- define "mizzen.ignored" -}}
{{- $known := (index . 0).Files.Get "files/settings.txt" | splitList "\n" -}}
{{- $values := include "mizzen.values" . | fromJson -}}
{{- $_ := unset $values "platform" -}}
{{- /* A chart that depends on this one switches it on with this. */ -}}
{{- if eq ($values.enabled | toString) "true" }}{{ $_ := unset $values "enabled" }}{{ end -}}
{{- if eq ($values.profile | toString) "ambient" }}{{ $_ := unset $values "profile" }}{{ end -}}
{{- include "mizzen.ignoredUnder" (list $known "" $values) -}}
{{- end -}}

{{- define "mizzen.ignoredUnder" -}}
{{- $known := index . 0 -}}
{{- $prefix := index . 1 -}}
{{- range $key, $value := index . 2 -}}
{{- $path := print $prefix $key -}}
{{- if and (has (print $path ".") $known) (kindIs "map" $value) -}}
{{- include "mizzen.ignoredUnder" (list $known (print $path ".") $value) -}}
{{- else if not (has $path $known) }}
WARNING: {{ $path }} is not a setting of this chart, and is ignored.
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "mizzen.istioRegistries" }}(?i)^(registry\.istio\.io|((us|eu|asia)\.)?gcr\.io/istio-release|(((index\.|registry-1\.)?docker\.io|registry\.hub\.docker\.com|mirror\.gcr\.io|ghcr\.io)(:443)?/)?istio|((us|eu|asia)\.)?gcr\.io/istio-(testing|prerelease-testing)|[a-z0-9-]+-docker\.pkg\.dev/istio-(release|testing|prerelease-testing))/{{ end -}}
{{- define "mizzen.istioTags" }}:1\.(2[2-9]|[3-9][0-9])\.[0-9]+(-distroless|-debug)?(@.*)?${{ end -}}
{{- define "mizzen.retiredRegistries" }}(?i)^(registry\.istio\.io|((us|eu|asia)\.)?gcr\.io/istio-release)/{{ end -}}
{{- define "mizzen.oldestMinor" }}30{{ end -}}
