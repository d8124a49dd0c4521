# A waypoint in front of payments, and a policy that only it can enforce.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: waypoint
  namespace: store
spec:
  gatewayClassName: istio-waypoint
  listeners:
  - {name: mesh, port: 15008, protocol: HBONE}
---
apiVersion: v1
kind: Service
metadata:
  name: payments
  namespace: store
  labels:
    istio.io/use-waypoint: waypoint
spec:
  selector: {app: payments}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: charges
  namespace: store
spec:
  targetRefs:
  - {group: "", kind: Service, name: payments}
  rules:
  - from:
    - source:
        principals: [cluster.local/ns/store/sa/cart]
    to:
    - operation:
        methods: [POST]
        paths: [/charges]
