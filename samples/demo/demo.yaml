# The application of the quick start and the task pages: a web server in two versions, and three callers.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: demo}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: demo}
spec:
  selector: {app: web}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-v1, namespace: demo}
spec:
  selector:
    matchLabels: {app: web, version: v1}
  template:
    metadata:
      labels: {app: web, version: v1}
    spec:
      serviceAccountName: web
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: httpd
        image: docker.io/library/busybox:1.37.0
        command: [sh, -c, "echo hello from v1 > /www/index.html && exec httpd -f -p 8080 -h /www"]
        ports:
        - containerPort: 8080
        readinessProbe:
          httpGet: {port: 8080}
          periodSeconds: 2
          timeoutSeconds: 5
        volumeMounts:
        - {name: www, mountPath: /www}
      volumes:
      - {name: www, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-v2, namespace: demo}
spec:
  selector:
    matchLabels: {app: web, version: v2}
  template:
    metadata:
      labels: {app: web, version: v2}
    spec:
      serviceAccountName: web
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: httpd
        image: docker.io/library/busybox:1.37.0
        command: [sh, -c, "echo hello from v2 > /www/index.html && exec httpd -f -p 8080 -h /www"]
        ports:
        - containerPort: 8080
        readinessProbe:
          httpGet: {port: 8080}
          periodSeconds: 2
          timeoutSeconds: 5
        volumeMounts:
        - {name: www, mountPath: /www}
      volumes:
      - {name: www, emptyDir: {}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: client, namespace: demo}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client, namespace: demo}
spec:
  selector:
    matchLabels: {app: client}
  template:
    metadata:
      labels: {app: client}
    spec:
      serviceAccountName: client
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: curl
        image: docker.io/curlimages/curl:8.16.0
        command: [sleep, 365d]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: stranger, namespace: demo}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stranger, namespace: demo}
spec:
  selector:
    matchLabels: {app: stranger}
  template:
    metadata:
      labels: {app: stranger}
    spec:
      serviceAccountName: stranger
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: curl
        image: docker.io/curlimages/curl:8.16.0
        command: [sleep, 365d]
---
# This namespace stays outside the mesh.
apiVersion: v1
kind: Namespace
metadata:
  name: legacy
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: client, namespace: legacy}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client, namespace: legacy}
spec:
  selector:
    matchLabels: {app: client}
  template:
    metadata:
      labels: {app: client}
    spec:
      serviceAccountName: client
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      containers:
      - name: curl
        image: docker.io/curlimages/curl:8.16.0
        command: [sleep, 365d]
