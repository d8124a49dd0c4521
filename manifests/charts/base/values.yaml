# The revision whose istiod validates Istio objects that have no istio.io/rev label. Empty: none does.
defaultRevision: default
# Whether to install Istio's CRDs, and the names of any to leave out.
enableCRDTemplates: true
excludedCRDs: []
# Whether to create those Gateway API CRDs that the cluster lacks. None is ever replaced or removed.
installGatewayAPI: true

global:
  # Where istiod runs. Empty: the release's namespace.
  istioNamespace: ""
  platform: ""
