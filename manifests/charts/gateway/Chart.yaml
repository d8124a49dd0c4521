apiVersion: v2
name: gateway
description: An ingress or egress gateway, whose pods Mizzen's control plane injects
version: 0.1.0
appVersion: 0.1.0
