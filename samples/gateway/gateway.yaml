# A gateway that needs no cluster. docs/tasks/gateway-without-cluster.md shows how to run it.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
spec:
  gatewayClassName: istio
  listeners:
  - name: http
    port: 8000
    protocol: HTTP
  - name: https # This refuses connections until the folder has its Secret.
    port: 8443
    protocol: HTTPS
    hostname: localhost
    tls:
      certificateRefs:
      - name: localhost
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: app
spec:
  hosts: [app.internal]
  resolution: STATIC
  ports:
  - {name: http, number: 9000, protocol: HTTP}
  endpoints:
  - address: 127.0.0.1
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: app
spec:
  parentRefs:
  - name: edge
  rules:
  - backendRefs:
    - {group: networking.istio.io, kind: Hostname, name: app.internal, port: 9000}
