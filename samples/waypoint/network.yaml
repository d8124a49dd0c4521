# The way into network east. A class is optional; its labels are defaults for its Gateways.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: istio-remote
  labels:
    istio.io/waypoint-for: none
spec:
  controllerName: istio.io/unmanaged-gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: east
  namespace: istio-system
  labels:
    topology.istio.io/network: east
spec:
  gatewayClassName: istio-remote
  listeners:
  - {name: mesh, port: 15008, protocol: HBONE}
status:
  addresses:
  - {type: IPAddress, value: 203.0.113.1}
