# These add to samples/shop.
apiVersion: v1
kind: Service
metadata:
  name: cart-next
  namespace: shop
spec:
  clusterIP: 10.96.0.21
  selector:
    app: cart-next
  ports:
  - {name: grpc, port: 9000, targetPort: grpc}
---
# Testers get the next version, and so does a tenth of all other calls.
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: cart
  namespace: shop
spec:
  parentRefs:
  - {group: "", kind: Service, name: cart, port: 9000}
  rules:
  - matches:
    - headers:
      - {name: x-tester, value: "true"}
    backendRefs:
    - {name: cart-next, port: 9000}
  - backendRefs:
    - {name: cart, port: 9000, weight: 90}
    - {name: cart-next, port: 9000, weight: 10}
---
# An HTTPRoute can also limit how long a call takes.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: cart-next
  namespace: shop
spec:
  parentRefs:
  - {group: "", kind: Service, name: cart-next}
  rules:
  - timeouts: {request: 2s}
    backendRefs:
    - {name: cart-next, port: 9000}
