apiVersion: v2
name: berth-candidate
description: The CRDs, service account and permissions of Berth's candidate, for a target cluster
version: 0.1.0
appVersion: 0.1.0
