"""The kubelet's endpoints for logs, exec, attach and port-forward, for virtual nodes."""
