# An application as a repository holds it: templates and no pods, and no addresses.
apiVersion: v1
kind: Namespace
metadata:
  name: store
  labels:
    istio.io/dataplane-mode: ambient
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
  namespace: store
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: store
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      containers:
      - name: app
        image: example.com/store/web
        ports:
        - {name: http, containerPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: store
spec:
  selector: {app: web}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cart
  namespace: store
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: store
spec:
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      serviceAccountName: cart
      containers:
      - name: app
        image: example.com/store/cart
        ports:
        - {name: http, containerPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: cart
  namespace: store
spec:
  selector: {app: cart}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: payments
  namespace: store
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: payments
  namespace: store
spec:
  selector:
    matchLabels: {app: payments}
  template:
    metadata:
      labels: {app: payments}
    spec:
      serviceAccountName: payments
      containers:
      - name: app
        image: example.com/store/payments
        ports:
        - {name: http, containerPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: payments
  namespace: store
spec:
  selector: {app: payments}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: db
  namespace: store
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: store
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      serviceAccountName: db
      containers:
      - name: app
        image: example.com/store/db
        ports:
        - {name: tcp, containerPort: 5432}
---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: store
spec:
  selector: {app: db}
  ports:
  - {name: tcp, port: 5432, targetPort: tcp}
