"""Pods that are placed together, in one cluster, or not at all."""
