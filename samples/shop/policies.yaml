# Only cart may reach the database, and only over mutual TLS.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: db-clients
  namespace: shop
spec:
  selector:
    matchLabels:
      app: db
  rules:
  - from:
    - source:
        serviceAccounts: [cart]
    to:
    - operation:
        ports: ["5432"]
