apiVersion: v2
name: berth-proxy
description: Berth's proxy, which runs this cluster's pods in other clusters
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
