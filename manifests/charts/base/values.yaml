# The revision whose istiod validates Istio objects that have no istio.io/rev label. Empty: none does.
defaultRevision: default
# Whether to install Istio's CRDs, and the names of any to leave out.
enableCRDTemplates: true
excludedCRDs: []
# Whether to create those Gateway API CRDs that the cluster lacks. None is ever replaced or removed.
# Unset: yes, unless the platform or another Helm release manages them.
installGatewayAPI: null
# What the API server does with an Istio object while the webhook cannot be reached: Fail or Ignore. Empty: Fail.
validationFailurePolicy: ""

gatewayInjection:
  # Whether a defaultRevision other than "default" injects the gateways that name no revision. Match the istiod chart's.
  enabled: true

global:
  # Where istiod runs. Empty: the release's namespace.
  istioNamespace: ""
  platform: ""
