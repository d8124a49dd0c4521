apiVersion: v2
name: istiod
description: The control plane of Mizzen, for Istio's ambient mesh
version: 0.1.0
appVersion: 0.1.0
