# The whole mesh, on OpenShift, whose node-critical pods belong in kube-system.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  components:
    base: {enabled: true}
    pilot: {enabled: true}
    cni: {enabled: true, namespace: kube-system}
    ztunnel: {enabled: true, namespace: kube-system}
  values:
    global: {platform: openshift}
