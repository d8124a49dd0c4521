# The whole mesh. This is the profile of an input that names none.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  components:
    base: {enabled: true}
    pilot: {enabled: true}
    cni: {enabled: true}
    ztunnel: {enabled: true}
