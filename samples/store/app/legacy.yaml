# This namespace is not in the mesh.
apiVersion: v1
kind: Namespace
metadata:
  name: legacy
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reports
  namespace: legacy
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
  namespace: legacy
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      serviceAccountName: reports
      containers:
      - name: app
        image: example.com/legacy/reports
