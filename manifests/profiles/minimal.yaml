# The control plane alone: for a second revision, or for proxyless gRPC.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  components:
    base: {enabled: true}
    pilot: {enabled: true}
