apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: web
  namespace: store
spec:
  selector:
    matchLabels: {app: web}
  rules:
  - from:
    - source:
        principals: [cluster.local/ns/edge/sa/ingress]
    to:
    - operation:
        ports: ["8080"]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: cart
  namespace: store
spec:
  selector:
    matchLabels: {app: cart}
  rules:
  - from:
    - source:
        principals: [cluster.local/ns/store/sa/web]
    to:
    - operation:
        ports: ["8080"]
---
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
        principals: [cluster.local/ns/store/sa/cart]
    to:
    - operation:
        ports: ["8080"]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: db
  namespace: store
spec:
  selector:
    matchLabels: {app: db}
  rules:
  - from:
    - source:
        principals: [cluster.local/ns/store/sa/cart, cluster.local/ns/store/sa/payments]
    to:
    - operation:
        ports: ["5432"]
