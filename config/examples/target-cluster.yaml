# In the target cluster. Each name is the common name of a source's client certificate.
apiVersion: berth.dev/v1alpha1
kind: ClusterSource
metadata:
  name: hub
spec:
  namespaces: [batch, team-*]
  preBindWait: 10s
---
# A Source grants its own namespace alone.
apiVersion: berth.dev/v1alpha1
kind: Source
metadata:
  name: laptop
  namespace: default
