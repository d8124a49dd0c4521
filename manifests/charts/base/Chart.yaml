apiVersion: v2
name: base
description: The resource definitions of Mizzen, a control plane for Istio's ambient mesh
version: 0.1.0
appVersion: 0.1.0
