# Behind a waypoint, pods see the waypoint's identity. Admitting nothing else also keeps callers from going round it.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: payments
  namespace: store
spec:
  selector:
    matchLabels: {app: payments}
  rules:
  - from:
    - source:
        principals: [cluster.local/ns/store/sa/waypoint]
