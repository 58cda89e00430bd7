apiVersion: v2
name: upsweep
description: A gRPC service for prefix scans and histograms on GPUs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
