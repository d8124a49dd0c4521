apiVersion: v1
kind: Namespace
metadata:
  name: legacy
  labels:
    istio.io/dataplane-mode: ambient
