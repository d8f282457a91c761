"""Berth's public names: custom resources, and the marks on pods and nodes."""
