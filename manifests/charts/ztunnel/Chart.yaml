apiVersion: v2
name: ztunnel
description: Istio's stock ztunnel, set up for Mizzen
version: 0.1.0
appVersion: 0.1.0
