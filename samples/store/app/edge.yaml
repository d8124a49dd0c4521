apiVersion: v1
kind: Namespace
metadata:
  name: edge
  labels:
    istio.io/dataplane-mode: ambient
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ingress
  namespace: edge
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingress
  namespace: edge
spec:
  selector:
    matchLabels: {app: ingress}
  template:
    metadata:
      labels: {app: ingress}
    spec:
      serviceAccountName: ingress
      containers:
      - name: app
        image: example.com/edge/ingress
        ports:
        - {name: https, containerPort: 8443}
---
apiVersion: v1
kind: Service
metadata:
  name: ingress
  namespace: edge
spec:
  selector: {app: ingress}
  ports:
  - {name: https, port: 443, targetPort: https}
