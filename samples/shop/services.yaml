# With no cluster to allocate them, a Service states its own address.
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  clusterIP: 10.96.0.10
  selector:
    app: web
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: cart
  namespace: shop
spec:
  clusterIP: 10.96.0.20
  selector:
    app: cart
  ports:
  - {name: grpc, port: 9000, targetPort: grpc}
---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: shop
spec:
  clusterIP: 10.96.0.30
  selector:
    app: db
  ports:
  - {name: tcp, port: 5432, targetPort: tcp}
