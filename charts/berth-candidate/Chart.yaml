apiVersion: v2
name: berth-candidate
description: Berth's candidate, which runs the pods of other clusters in this one
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
