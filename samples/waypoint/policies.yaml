apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: checkout
  namespace: shop
spec:
  targetRefs:
  - {group: "", kind: Service, name: checkout}
  rules:
  - from:
    - source:
        serviceAccounts: [web]
    to:
    - operation:
        methods: [GET, POST]
        paths: [/orders, /orders/*]
