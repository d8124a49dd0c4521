# An ALLOW policy with no rules allows nothing.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: default-deny
  namespace: store
spec: {}
