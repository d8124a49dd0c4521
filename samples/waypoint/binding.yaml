# In a cluster, the Gateway's controller writes its status.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: waypoint
  namespace: shop
spec:
  gatewayClassName: istio-waypoint
  listeners:
  - {name: mesh, port: 15008, protocol: HBONE}
status:
  addresses:
  - {type: Hostname, value: waypoint.shop.svc.cluster.local}
---
apiVersion: v1
kind: Service
metadata:
  name: checkout
  namespace: shop
  labels:
    istio.io/use-waypoint: waypoint
spec:
  clusterIP: 10.96.0.40
  selector:
    app: checkout
  ports:
  - {name: http, port: 80, targetPort: http}
