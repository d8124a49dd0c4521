apiVersion: v1
kind: Namespace
metadata: {name: istio-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: istiod, namespace: istio-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: istiod}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: istiod, namespace: istio-system}]
---
apiVersion: v1
kind: Service
metadata: {name: istiod, namespace: istio-system}
spec:
  selector: {app: istiod}
  ports: [{name: https-dns, port: 15012}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: istiod, namespace: istio-system}
spec:
  selector: {matchLabels: {app: istiod}}
  template:
    metadata: {labels: {app: istiod, istio.io/dataplane-mode: none}}
    spec:
      serviceAccountName: istiod
      containers:
      - name: discovery
        image: $HUB/pilot:$TAG
        imagePullPolicy: Never
        args: [discovery]
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: PILOT_ENABLE_AMBIENT, value: "true"}
        - {name: CA_TRUSTED_NODE_ACCOUNTS, value: istio-system/ztunnel}
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1}
