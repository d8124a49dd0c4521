# The node agent with the least that docs/node-agent.md says it needs, and ztunnel.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: istio-cni, namespace: istio-system}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: istio-cni-plugin, namespace: istio-system}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: ztunnel, namespace: istio-system}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: istio-cni}
  rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: istio-cni}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: istio-cni}
  subjects: [{kind: ServiceAccount, name: istio-cni, namespace: istio-system}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: istio-cni, namespace: istio-system}
  rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [istio-cni-node], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [istio-cni-plugin], verbs: [create]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: istio-cni, namespace: istio-system}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: istio-cni}
  subjects: [{kind: ServiceAccount, name: istio-cni, namespace: istio-system}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: istio-cni-plugin}
  rules: [{apiGroups: [""], resources: [pods, namespaces], verbs: [get]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: istio-cni-plugin}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: istio-cni-plugin}
  subjects: [{kind: ServiceAccount, name: istio-cni-plugin, namespace: istio-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: istio-cni-node, namespace: istio-system}
spec:
  selector: {matchLabels: {k8s-app: istio-cni-node}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}
  template:
    metadata: {labels: {k8s-app: istio-cni-node, istio.io/dataplane-mode: none}}
    spec:
      serviceAccountName: istio-cni
      tolerations: [{operator: Exists}]
      containers:
      - name: install-cni
        image: $HUB/install-cni:$TAG
        imagePullPolicy: Never
        command: [install-cni]
        env:
        - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: AMBIENT_ENABLED, value: "true"}
        - {name: AMBIENT_AUDIT_INTERVAL, value: 2s}
        - {name: PLUGIN_SERVICE_ACCOUNT, value: istio-cni-plugin}
        readinessProbe: {httpGet: {path: /readyz, port: 8000}, periodSeconds: 1}
        securityContext:
          readOnlyRootFilesystem: true
          appArmorProfile: {type: Unconfined}
          capabilities: {drop: [ALL], add: [NET_ADMIN, SYS_ADMIN, SYS_PTRACE, DAC_OVERRIDE]}
        volumeMounts:
        - {name: bin, mountPath: /host/opt/cni/bin}
        - {name: conf, mountPath: /host/etc/cni/net.d}
        - {name: proc, mountPath: /host/proc, readOnly: true}
        - {name: netns, mountPath: /host/var/run/netns, mountPropagation: HostToContainer}
        - {name: run, mountPath: /var/run/istio-cni}
        - {name: ztunnel, mountPath: /var/run/ztunnel}
      volumes:
      - {name: bin, hostPath: {path: /opt/cni/bin}}
      - {name: conf, hostPath: {path: /etc/cni/net.d}}
      - {name: proc, hostPath: {path: /proc}}
      - {name: netns, hostPath: {path: /var/run/netns, type: DirectoryOrCreate}}
      - {name: run, hostPath: {path: /var/run/istio-cni, type: DirectoryOrCreate}}
      - {name: ztunnel, hostPath: {path: /var/run/ztunnel, type: DirectoryOrCreate}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ztunnel, namespace: istio-system}
spec:
  selector: {matchLabels: {app: ztunnel}}
  updateStrategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  template:
    metadata: {labels: {app: ztunnel, istio.io/dataplane-mode: none}}
    spec:
      serviceAccountName: ztunnel
      tolerations: [{operator: Exists}]
      hostAliases: [{ip: $ISTIOD_IP, hostnames: [istiod.istio-system.svc]}]
      dnsConfig: {nameservers: [127.0.0.1]} # It does not start without one.
      containers:
      - name: istio-proxy
        image: $HUB/ztunnel:$TAG
        imagePullPolicy: Never
        args: [proxy, ztunnel]
        env:
        - {name: XDS_ADDRESS, value: "istiod.istio-system.svc:15012"}
        - {name: CA_ADDRESS, value: "istiod.istio-system.svc:15012"}
        - {name: RUST_LOG, value: info}
        - {name: ISTIO_META_CLUSTER_ID, value: Kubernetes}
        - {name: ISTIO_META_ENABLE_HBONE, value: "true"}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: INSTANCE_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: SERVICE_ACCOUNT, valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}}
        readinessProbe: {httpGet: {path: /healthz/ready, port: 15021}, periodSeconds: 1}
        securityContext:
          runAsGroup: 1337
          runAsUser: 0
          capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW, SYS_ADMIN]}
        volumeMounts:
        - {name: token, mountPath: /var/run/secrets/tokens}
        - {name: root, mountPath: /var/run/secrets/istio}
        - {name: ztunnel, mountPath: /var/run/ztunnel}
      volumes:
      - {name: token, projected: {sources: [{serviceAccountToken: {path: istio-token, audience: istio-ca}}]}}
      - {name: root, configMap: {name: istio-ca-root-cert}}
      - {name: ztunnel, hostPath: {path: /var/run/ztunnel, type: DirectoryOrCreate}}
