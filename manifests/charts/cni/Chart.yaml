apiVersion: v2
name: cni
description: The node agent and CNI plugin of Mizzen, for Istio's ambient mesh
version: 0.1.0
appVersion: 0.1.0
