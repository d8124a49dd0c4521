# Pods as a cluster would report them: kubelet writes the status, and the node agent the annotation.
# Try changing a Ready condition to "False", or an IP.
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  namespace: shop
  labels:
    app: web
  annotations:
    ambient.istio.io/redirection: enabled
spec:
  nodeName: node-a
  serviceAccountName: web
  containers:
  - name: app
    image: example.com/shop/web
    ports:
    - {name: http, containerPort: 8080}
status:
  phase: Running
  podIP: 10.1.0.11
  conditions:
  - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-2
  namespace: shop
  labels:
    app: web
  annotations:
    ambient.istio.io/redirection: enabled
spec:
  nodeName: node-b
  serviceAccountName: web
  containers:
  - name: app
    image: example.com/shop/web
    ports:
    - {name: http, containerPort: 8080}
status:
  phase: Running
  podIP: 10.1.1.12
  conditions:
  - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Pod
metadata:
  name: cart-1
  namespace: shop
  labels:
    app: cart
  annotations:
    ambient.istio.io/redirection: enabled
spec:
  nodeName: node-a
  serviceAccountName: cart
  containers:
  - name: app
    image: example.com/shop/cart
    ports:
    - {name: grpc, containerPort: 9000}
status:
  phase: Running
  podIP: 10.1.0.21
  conditions:
  - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: shop
  labels:
    app: db
  annotations:
    ambient.istio.io/redirection: enabled
spec:
  nodeName: node-b
  serviceAccountName: db
  containers:
  - name: app
    image: example.com/shop/db
    ports:
    - {name: tcp, containerPort: 5432}
status:
  phase: Running
  podIP: 10.1.1.31
  conditions:
  - {type: Ready, status: "True"}
