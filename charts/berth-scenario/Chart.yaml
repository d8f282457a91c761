apiVersion: v2
name: berth-scenario
description: The kind Scenario, and the controller that runs Scenarios on this cluster and its targets
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
