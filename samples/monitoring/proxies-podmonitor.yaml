# Has the Prometheus Operator scrape the waypoints and gateways of all namespaces. Add the labels that your Prometheus
# selects PodMonitors by.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mizzen-proxies
  namespace: istio-system
spec:
  namespaceSelector:
    any: true
  selector:
    matchExpressions:
    - {key: service.istio.io/canonical-name, operator: Exists}
  podMetricsEndpoints:
  - port: http-envoy-prom
    path: /stats/prometheus
