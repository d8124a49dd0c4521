# A host outside the cluster. It has no addresses, so it is given one of each family.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: payments
  namespace: shop
spec:
  hosts: [payments.example.com]
  resolution: DNS
  ports:
  - {name: tls, number: 443, protocol: TLS}
---
# A service whose endpoints are the WorkloadEntries and pods that it selects.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: stock
  namespace: shop
spec:
  hosts: [stock.example.com]
  addresses: [198.51.100.1]
  location: MESH_INTERNAL
  resolution: STATIC
  ports:
  - {name: http, number: 80, protocol: HTTP, targetPort: 8080}
  workloadSelector:
    labels:
      app: stock
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata:
  name: stock-vm
  namespace: shop
  labels:
    app: stock
spec:
  address: 192.0.2.10
  serviceAccount: stock
  locality: west/west-1
