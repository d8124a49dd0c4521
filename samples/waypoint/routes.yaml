apiVersion: v1
kind: Service
metadata:
  name: checkout-next
  namespace: shop
spec:
  clusterIP: 10.96.0.41
  selector:
    app: checkout-next
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: checkout
  namespace: shop
spec:
  parentRefs:
  - {group: "", kind: Service, name: checkout, port: 80}
  rules:
  - matches:
    - headers:
      - {name: x-beta, value: "yes"}
    backendRefs:
    - {name: checkout-next, port: 80}
  - timeouts:
      request: 10s
    backendRefs:
    - {name: checkout, port: 80, weight: 90}
    - {name: checkout-next, port: 80, weight: 10}
