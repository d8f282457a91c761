apiVersion: v2
name: berth-proxy
description: The CRDs, service account and permissions of Berth's proxy, for a source cluster
version: 0.1.0
appVersion: 0.1.0
