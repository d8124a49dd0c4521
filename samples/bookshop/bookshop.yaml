# A shop of six services with no policy, behind a gateway. A waypoint serves catalog and orders. Each service is a small
# web server, and the script visit makes the calls that the real ones would.
apiVersion: v1
kind: Namespace
metadata:
  name: bookshop
  labels: {istio.io/dataplane-mode: ambient}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: waypoint, namespace: bookshop}
spec:
  gatewayClassName: istio-waypoint
  listeners:
  - {name: mesh, port: 15008, protocol: HBONE}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
  namespace: bookshop
  annotations: {networking.istio.io/service-type: ClusterIP}
spec:
  gatewayClassName: istio
  listeners:
  - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: bookshop}
spec:
  parentRefs:
  - name: edge
  rules:
  - backendRefs:
    - {name: web, port: 80}
  - matches:
    - path: {value: /books}
    backendRefs:
    - {name: catalog, port: 80}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: pages, namespace: bookshop}
data:
  ok: |
    ok
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: bookshop}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: bookshop}
spec:
  selector: {app: web}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: bookshop}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: httpd
        image: docker.io/library/busybox:1.37.0
        command: [httpd, -f, -p, "8080", -h, /www]
        volumeMounts:
        - {name: www, mountPath: /www}
      volumes:
      - name: www
        configMap:
          name: pages
          items:
          - {key: ok, path: index.html}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: catalog, namespace: bookshop}
---
apiVersion: v1
kind: Service
metadata:
  name: catalog
  namespace: bookshop
  labels: {istio.io/use-waypoint: waypoint, istio.io/ingress-use-waypoint: "true"}
spec:
  selector: {app: catalog}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: catalog, namespace: bookshop}
spec:
  selector:
    matchLabels: {app: catalog}
  template:
    metadata:
      labels: {app: catalog}
    spec:
      serviceAccountName: catalog
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: httpd
        image: docker.io/library/busybox:1.37.0
        command: [httpd, -f, -p, "8080", -h, /www]
        volumeMounts:
        - {name: www, mountPath: /www}
      volumes:
      - name: www
        configMap:
          name: pages
          items:
          - {key: ok, path: books/101}
          - {key: ok, path: books/102}
          - {key: ok, path: books/103}
          - {key: ok, path: search}
          - {key: ok, path: admin}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cart, namespace: bookshop}
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: bookshop}
spec:
  selector: {app: cart}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: bookshop}
spec:
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      serviceAccountName: cart
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: httpd
        image: docker.io/library/busybox:1.37.0
        command: [httpd, -f, -p, "8080", -h, /www]
        volumeMounts:
        - {name: www, mountPath: /www}
      volumes:
      - name: www
        configMap:
          name: pages
          items:
          - {key: ok, path: index.html}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: orders, namespace: bookshop}
---
apiVersion: v1
kind: Service
metadata:
  name: orders
  namespace: bookshop
  labels: {istio.io/use-waypoint: waypoint}
spec:
  selector: {app: orders}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: orders, namespace: bookshop}
spec:
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      serviceAccountName: orders
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: httpd
        image: docker.io/library/busybox:1.37.0
        command: [httpd, -f, -p, "8080", -h, /www]
        volumeMounts:
        - {name: www, mountPath: /www}
      volumes:
      - name: www
        configMap:
          name: pages
          items:
          - {key: ok, path: orders/7/status}
          - {key: ok, path: orders/8/status}
          - {key: ok, path: admin}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: payments, namespace: bookshop}
---
apiVersion: v1
kind: Service
metadata: {name: payments, namespace: bookshop}
spec:
  selector: {app: payments}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: payments, namespace: bookshop}
spec:
  selector:
    matchLabels: {app: payments}
  template:
    metadata:
      labels: {app: payments}
    spec:
      serviceAccountName: payments
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: httpd
        image: docker.io/library/busybox:1.37.0
        command: [httpd, -f, -p, "8080", -h, /www]
        volumeMounts:
        - {name: www, mountPath: /www}
      volumes:
      - name: www
        configMap:
          name: pages
          items:
          - {key: ok, path: index.html}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: stock, namespace: bookshop}
---
apiVersion: v1
kind: Service
metadata: {name: stock, namespace: bookshop}
spec:
  selector: {app: stock}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stock, namespace: bookshop}
spec:
  selector:
    matchLabels: {app: stock}
  template:
    metadata:
      labels: {app: stock}
    spec:
      serviceAccountName: stock
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: httpd
        image: docker.io/library/busybox:1.37.0
        command: [httpd, -f, -p, "8080", -h, /www]
        volumeMounts:
        - {name: www, mountPath: /www}
      volumes:
      - name: www
        configMap:
          name: pages
          items:
          - {key: ok, path: index.html}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: visitor, namespace: bookshop}
---
# This stands for a customer, outside the cluster.
apiVersion: apps/v1
kind: Deployment
metadata: {name: visitor, namespace: bookshop}
spec:
  selector:
    matchLabels: {app: visitor}
  template:
    metadata:
      labels: {app: visitor, istio.io/dataplane-mode: none}
    spec:
      serviceAccountName: visitor
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: idle
        image: docker.io/library/busybox:1.37.0
        command: [sleep, 365d]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: reports, namespace: bookshop}
---
# This job was never put in the mesh, so it calls stock in plaintext.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports, namespace: bookshop}
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports, istio.io/dataplane-mode: none}
    spec:
      serviceAccountName: reports
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: idle
        image: docker.io/library/busybox:1.37.0
        command: [sleep, 365d]
